//! Repeats a call to the warehouse or the broker until it works, and shows its error in the task's progress meanwhile.

use std::time::Duration;

use stoplog_model::protocol::Wait;
use tracing::warn;

use super::Task;
use crate::backoff::Backoff;

const BACKOFF_MAX: Duration = Duration::from_secs(5);

/// How long the task's thread sleeps before it tries the schema registry again.
pub(super) const REGISTRY_BACKOFF: Duration = Duration::from_millis(500);

/// Why one attempt failed.
pub(super) enum Failure {
    /// Another attempt may work.
    Transient(String),
    Permanent(String),
}

impl Task {
    /// Calls `attempt` until it works or fails permanently. `target` is what it calls.
    pub(super) async fn with_retries<T, F>(&self, target: Wait, attempt: impl Fn() -> F) -> Result<T, String>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut backoff = Backoff::up_to(BACKOFF_MAX);
        let mut has_failed = false;
        let outcome = loop {
            let error = match attempt().await {
                Ok(value) => break Ok(value),
                Err(Failure::Permanent(error)) => break Err(error),
                Err(Failure::Transient(error)) => error,
            };
            if !has_failed {
                warn!(error, "the {target} is failing; trying on");
                has_failed = true;
            }
            self.worker.metrics.retries.with_label_values(&[target.to_string()]).inc();
            self.status.set_obstacle(target, error);
            if target == Wait::Warehouse {
                self.worker.health.recheck_warehouse();
            }
            backoff.wait().await;
        };
        self.status.count_step();
        if has_failed {
            self.status.clear_obstacle(target);
        }
        outcome
    }
}
