//! A task's progress, and which tasks have any that the leader has not heard.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use stoplog_model::TaskId;
use stoplog_model::protocol::Progress;

use super::{DELAY_SHOWN_AFTER, Task};

/// The tasks whose status has changed since the session last looked.
#[derive(Clone, Default)]
pub(crate) struct ChangedTasks(Arc<Mutex<BTreeSet<TaskId>>>);

impl ChangedTasks {
    pub fn add(&self, task: TaskId) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(task);
    }

    pub fn take(&self) -> BTreeSet<TaskId> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Task {
    /// Waiting behind the worker's other tasks is not a stall, so each report of it counts as a step.
    pub(super) fn progress(&self) -> Progress {
        self.status.count_step_if_waiting();
        let status = self.status.borrow();
        let has_waited_long = status.awaits_share_since.is_some_and(|since| since.elapsed() > DELAY_SHOWN_AFTER);
        let for_share = has_waited_long.then(|| {
            format!(
                "task {} waits for a share of memory, since all slots of {} are busy",
                self.id, self.worker.config.name
            )
        });
        Progress {
            task: self.id,
            offsets: status.position.clone(),
            steps: status.steps,
            trouble: status.first_obstacle(),
            delay: status.delay.clone().or(for_share),
        }
    }
}
