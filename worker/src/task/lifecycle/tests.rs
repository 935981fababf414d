//! Every ordering of start, stop, failure, a new assignment and the deadline, against real threads.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;

use futures::FutureExt;

use super::*;
use crate::Threads;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Happening {
    Start,
    Suspend,
    Dismiss,
    Fail,
    /// A new assignment wakes the task's threads.
    Assign,
    /// The deadline passes while the thread is still cleaning up.
    Deadline,
}
use Happening::*;

/// Reads until it is signalled, and then takes until `gate` closes to clean up.
struct Slow {
    lifecycle: Arc<Lifecycle>,
    gate: mpsc::Receiver<()>,
    running: Arc<AtomicUsize>,
}

impl Engine for Slow {
    fn step(&mut self) -> Step {
        if self.lifecycle.is_ending() { Step::Done } else { Step::Idle }
    }
}

impl Drop for Slow {
    fn drop(&mut self) {
        let _ = self.gate.recv();
        self.running.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Every ordering of every subset of `all`.
fn orderings(all: &[Happening]) -> Vec<Vec<Happening>> {
    let starting_with = |first: &Happening| {
        let rest: Vec<_> = all.iter().copied().filter(|other| other != first).collect();
        orderings(&rest).into_iter().map(|tail| [vec![*first], tail].concat()).collect::<Vec<_>>()
    };
    all.iter().flat_map(starting_with).chain([Vec::new()]).collect()
}

/// What the rules call for, worked out from the ordering alone. The second is whether a thread starts.
fn expected(ordering: &[Happening]) -> (Signal, bool) {
    let at = |happening| ordering.iter().position(|other| *other == happening).unwrap_or(usize::MAX);
    let first_signal = at(Suspend).min(at(Dismiss)).min(at(Fail));
    let starts = at(Start) < first_signal;
    // The outcome is final at the start if the task never ran, and else when the deadline passes.
    let overruns = starts && at(Deadline) > first_signal && at(Deadline) != usize::MAX;
    let decided = if !starts {
        at(Start)
    } else if overruns {
        at(Deadline)
    } else {
        ordering.len()
    };
    let signal = if at(Dismiss) < decided {
        Signal::Dismiss
    } else if at(Fail) < decided {
        Signal::End(Ending::Failed("disk full".into()))
    } else if overruns {
        Signal::End(Ending::Failed("the task did not shut down within 1.2s".into()))
    } else {
        Signal::End(Ending::Suspended)
    };
    (signal, starts)
}

async fn play(ordering: &[Happening]) {
    let lifecycle = Lifecycle::new();
    let running = Arc::new(AtomicUsize::new(0));
    let started = AtomicBool::new(false);
    let (release, gate) = mpsc::channel::<()>();
    let work = async {
        started.store(true, Ordering::SeqCst);
        running.fetch_add(1, Ordering::SeqCst);
        lifecycle.spawn(
            &Threads::at_most(1),
            "slow".into(),
            Slow { lifecycle: lifecycle.clone(), gate, running: running.clone() },
        );
        std::future::pending().await
    };
    let mut run = Box::pin(lifecycle.run(work));
    let mut polled = false;
    let mut outcome = None;
    for happening in ordering {
        match happening {
            Start => polled = true,
            Suspend => lifecycle.signal(Signal::End(Ending::Suspended)),
            Dismiss => lifecycle.signal(Signal::Dismiss),
            Fail => lifecycle.fail("disk full"),
            Assign => lifecycle.wake_threads(),
            Deadline => tokio::time::advance(SHUTDOWN_TIMEOUT * 2).await,
        }
        if polled && outcome.is_none() {
            outcome = tokio::task::unconstrained(&mut run).now_or_never();
            let early = outcome.is_some() && running.load(Ordering::SeqCst) > 0;
            assert!(!early || *happening == Deadline, "{ordering:?}: it ended while its thread was cleaning up");
        }
    }
    drop(release);
    lifecycle.threads.wait().await;
    let outcome = match outcome {
        Some(outcome) => outcome,
        None => run.await,
    };
    assert_eq!((outcome, started.load(Ordering::SeqCst)), expected(ordering), "{ordering:?}");
    assert_eq!(running.load(Ordering::SeqCst), 0, "{ordering:?}: a thread is left");
}

#[tokio::test(start_paused = true)]
async fn each_ordering_has_one_outcome_and_leaves_no_thread() {
    // A blocking task keeps the paused clock from jumping ahead while a real thread is awaited.
    let (_hold_clock, held) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || held.recv());
    let mut all = orderings(&[Start, Suspend, Dismiss, Fail, Assign, Deadline]);
    all.retain(|ordering| {
        ordering.contains(&Start) && [Suspend, Dismiss, Fail].iter().any(|end| ordering.contains(end))
    });
    assert_eq!(all.len(), 1_620);
    for ordering in all {
        play(&ordering).await;
    }
}

#[tokio::test]
async fn a_panic_in_a_thread_is_a_failure() {
    struct Panicking;
    impl Engine for Panicking {
        fn step(&mut self) -> Step {
            panic!("on purpose")
        }
    }
    let lifecycle = Lifecycle::new();
    let work = async {
        lifecycle.spawn(&Threads::at_most(1), "panicking".into(), Panicking);
        std::future::pending().await
    };
    let outcome = lifecycle.run(work).await;
    assert!(matches!(outcome, Signal::End(Ending::Failed(error)) if error.contains("panicked")));
}
