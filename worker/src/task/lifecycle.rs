//! The one owner of a task's lifecycle. Everything else sends it signals.
//!
//! It gives a task's ending only once the task's threads are gone. An error outranks a stop that it races, in
//! either order, and threads that outlast the deadline are a failure that says so.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use stoplog_model::protocol::Ending;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{Engine, Runner, Step, Waker};

/// How long threads get to end.
#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    pub suspend: Duration,
    pub other: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    /// The log has ended the task, so there is nothing to keep or to report.
    Dismiss,
    End(Ending),
}

impl Signal {
    fn rank(&self) -> u8 {
        match self {
            Self::End(Ending::Suspended) => 0,
            Self::End(_) => 1,
            Self::Dismiss => 2,
        }
    }
}

pub(crate) struct Lifecycle {
    /// The highest-ranking signal so far; of equals, the first. A task never runs again once it has one.
    signal: watch::Sender<Option<Signal>>,
    threads: TaskTracker,
    wakers: Mutex<Vec<Waker>>,
}

impl Lifecycle {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { signal: watch::Sender::new(None), threads: TaskTracker::new(), wakers: Mutex::default() })
    }

    pub fn signal(&self, new: Signal) {
        self.signal.send_if_modified(|signal| {
            let outranks = signal.as_ref().is_none_or(|signal| new.rank() > signal.rank());
            outranks.then(|| *signal = Some(new)).is_some()
        });
        self.wake();
    }

    pub fn fail(&self, error: impl ToString) {
        self.signal(Signal::End(Ending::Failed(error.to_string())));
    }

    /// What the task's threads look at between steps.
    pub fn signalled(&self) -> Option<Signal> {
        self.signal.borrow().clone()
    }

    pub async fn dismissed(&self) {
        let _ = self.signal.subscribe().wait_for(|signal| *signal == Some(Signal::Dismiss)).await;
    }

    pub fn wake(&self) {
        self.wakers.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(|wake| wake());
    }

    /// Starts a thread of this task. The engine ends once [`Self::signalled`] says so.
    pub fn spawn(self: &Arc<Self>, runner: &dyn Runner, name: String, engine: impl Engine + 'static) {
        let watched = Watched { engine, _exit: Exit { lifecycle: self.clone(), _running: self.threads.token() } };
        match runner.spawn(name, Box::new(watched)) {
            Ok(waker) => self.wakers.lock().unwrap_or_else(PoisonError::into_inner).push(waker),
            Err(error) => self.fail(format!("cannot start a thread: {error}")),
        }
        // A signal may have come before the waker was there.
        self.wake();
    }

    /// Runs `work` until it or anything else signals, waits for the task's threads, and gives the final signal.
    /// A task that has been signalled already never starts.
    pub async fn run(&self, work: impl Future<Output = Signal>, deadlines: Deadlines) -> Signal {
        let mut signals = self.signal.subscribe();
        tokio::select! {
            biased;
            _ = signals.wait_for(Option::is_some) => {}
            signal = work => self.signal(signal),
        }
        self.threads.close();
        let suspending = self.signalled() == Some(Signal::End(Ending::Suspended));
        let deadline = if suspending { deadlines.suspend } else { deadlines.other };
        if tokio::time::timeout(deadline, self.threads.wait()).await.is_err() {
            self.fail(format!("the task did not shut down within {deadline:?}"));
        }
        self.signalled().unwrap_or(Signal::Dismiss)
    }
}

/// The fields are dropped in this order, so a thread counts as running until its engine has cleaned up.
struct Watched<E> {
    engine: E,
    _exit: Exit,
}

impl<E: Engine> Engine for Watched<E> {
    fn step(&mut self) -> Step {
        self.engine.step()
    }
}

struct Exit {
    lifecycle: Arc<Lifecycle>,
    _running: TaskTrackerToken,
}

impl Drop for Exit {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.lifecycle.fail("the task's thread panicked; the worker's log has the message");
        }
    }
}

#[cfg(test)]
#[path = "lifecycle_tests.rs"]
mod tests;
