//! Decides how a task ends. Everything else only sends signals.
//!
//! It gives a task's ending only once the task's threads are gone. An error outranks a stop that it races, in
//! either order, and threads that outlast the deadline are a failure that says so.

#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use stoplog_model::protocol::Ending;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{Engine, Runner, Step, Waker};

/// How long a task's threads get to end when its worker is exiting, and at any other time.
const SUSPEND_TIMEOUT: Duration = Duration::from_millis(1_200);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

/// A reason for the task to end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Signal {
    /// The log has ended the task, so there is nothing to keep or to report.
    Dismiss,
    /// The task ends before the log says so.
    End(Ending),
}

impl Signal {
    pub fn failure(error: String) -> Self {
        Self::End(Ending::Failed(error))
    }

    fn rank(&self) -> u8 {
        match self {
            Self::End(Ending::Suspended) => 0,
            Self::End(_) => 1,
            Self::Dismiss => 2,
        }
    }
}

pub(super) struct Lifecycle {
    /// The highest-ranking signal so far; of equals, the first. A task never runs again once it has one.
    signal: watch::Sender<Option<Signal>>,
    threads: TaskTracker,
    wakers: Mutex<Vec<Waker>>,
}

impl Lifecycle {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { signal: watch::Sender::new(None), threads: TaskTracker::new(), wakers: Mutex::default() })
    }

    /// Runs `work` until it or anything else signals, waits for the task's threads, and gives the final signal.
    /// A task that has been signalled already never starts.
    pub async fn run(&self, work: impl Future<Output = Signal>) -> Signal {
        let mut signals = self.signal.subscribe();
        tokio::select! {
            biased;
            _ = signals.wait_for(Option::is_some) => {}
            signal = work => self.signal(signal),
        }
        self.wait_for_threads().await;
        self.current_signal().unwrap_or(Signal::Dismiss)
    }

    async fn wait_for_threads(&self) {
        self.threads.close();
        let timeout = match self.current_signal() {
            Some(Signal::End(Ending::Suspended)) => SUSPEND_TIMEOUT,
            _ => SHUTDOWN_TIMEOUT,
        };
        let waited = tokio::time::timeout(timeout, self.threads.wait()).await;
        if waited.is_err() {
            self.fail(format!("the task did not shut down within {timeout:?}"));
        }
    }

    pub fn signal(&self, new: Signal) {
        self.signal.send_if_modified(|current| {
            let outranks = current.as_ref().is_none_or(|current| new.rank() > current.rank());
            if outranks {
                *current = Some(new);
            }
            outranks
        });
        self.wake_threads();
    }

    pub fn fail(&self, error: impl ToString) {
        self.signal(Signal::failure(error.to_string()));
    }

    /// What the task's threads look at between steps.
    pub fn current_signal(&self) -> Option<Signal> {
        self.signal.borrow().clone()
    }

    pub fn is_ending(&self) -> bool {
        self.signal.borrow().is_some()
    }

    /// Waits until the task is dismissed.
    pub async fn dismissed(&self) {
        let mut signals = self.signal.subscribe();
        // This cannot fail while `self` holds the sender.
        let _ = signals.wait_for(|signal| *signal == Some(Signal::Dismiss)).await;
    }

    /// Starts a thread of this task. The engine must end once there is a [`Self::current_signal`].
    pub fn spawn(self: &Arc<Self>, runner: &dyn Runner, name: String, engine: impl Engine + 'static) {
        let guard = ThreadGuard { lifecycle: self.clone(), _running: self.threads.token() };
        let guarded = GuardedEngine { engine, _guard: guard };
        match runner.spawn(name, Box::new(guarded)) {
            Ok(waker) => self.wakers().push(waker),
            Err(error) => self.fail(format!("cannot start a thread: {error}")),
        }
        // A signal may have come before the waker was there.
        self.wake_threads();
    }

    pub fn wake_threads(&self) {
        for wake in self.wakers().iter() {
            wake();
        }
    }

    fn wakers(&self) -> MutexGuard<'_, Vec<Waker>> {
        self.wakers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The fields are dropped in this order, so a thread counts as running until its engine has cleaned up.
struct GuardedEngine<E> {
    engine: E,
    _guard: ThreadGuard,
}

impl<E: Engine> Engine for GuardedEngine<E> {
    fn step(&mut self) -> Step {
        self.engine.step()
    }
}

/// Counts a thread as running, and fails the task if the thread panics.
struct ThreadGuard {
    lifecycle: Arc<Lifecycle>,
    _running: TaskTrackerToken,
}

impl Drop for ThreadGuard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.lifecycle.fail("the task's thread panicked; the worker's log has the message");
        }
    }
}
