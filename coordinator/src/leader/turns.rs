//! Makes the duties of all supervisors take turns.
//!
//! A new term or a lost worker wakes thousands of them at once. The runtime would run them all before the next Raft
//! heartbeat, and the leader would be deposed for it. Waiting for a turn costs next to nothing.

use std::pin::pin;
use std::sync::Arc;

use futures::{pending, poll};
use tokio::sync::Semaphore;
use tokio::task::yield_now;

/// So many steps of duties may lie ahead of any other work.
const TURNS: usize = 4;

#[derive(Clone)]
pub(super) struct Turns(Arc<Semaphore>);

impl Default for Turns {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(TURNS)))
    }
}

impl Turns {
    /// A turn lasts until `duty` next waits, so one that waits for a slow broker or warehouse holds up no other.
    pub async fn run(self, duty: impl Future<Output = ()>) {
        let mut duty = pin!(duty);
        loop {
            let turn = self.0.acquire().await;
            yield_now().await;
            if poll!(duty.as_mut()).is_ready() {
                return;
            }
            drop(turn);
            pending!();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn other_work_does_not_wait_for_every_duty() {
        let (turns, steps) = (Turns::default(), Arc::new(AtomicUsize::new(0)));
        let duty = |steps: Arc<AtomicUsize>| async move { _ = steps.fetch_add(1, Ordering::Relaxed) };
        let duties: Vec<_> = (0..1_000).map(|_| tokio::spawn(turns.clone().run(duty(steps.clone())))).collect();
        let counted = steps.clone();
        let steps_before = tokio::spawn(async move { counted.load(Ordering::Relaxed) }).await.unwrap();
        assert!(steps_before < 100, "{steps_before}");
        futures::future::try_join_all(duties).await.unwrap();
        assert_eq!(steps.load(Ordering::Relaxed), 1_000);
    }
}
