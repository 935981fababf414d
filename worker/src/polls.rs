//! What each poll says of the worker's tasks. In format 2 it leaves out those that the leader knows all about.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use stoplog_model::TaskId;
use stoplog_model::protocol::Progress;
use tokio::time::Instant;

use crate::task::{ChangedTasks, TaskHandle};

/// How often the leader hears again of a task that is held up, which would otherwise look stalled.
const REMIND_EVERY: Duration = Duration::from_millis(200);

pub(crate) struct Polls {
    pub changed: ChangedTasks,
    /// From the answer to the latest poll. Without it the leader may have missed something.
    pub receipt: Option<u64>,
    held_up: BTreeSet<TaskId>,
    reminded_at: Instant,
}

impl Polls {
    pub fn new() -> Self {
        Self { changed: ChangedTasks::default(), receipt: None, held_up: BTreeSet::new(), reminded_at: Instant::now() }
    }

    /// The progress to send, and the receipt that it follows. With no receipt it is that of every task.
    pub fn next(&mut self, tasks: &BTreeMap<TaskId, TaskHandle>) -> (Vec<Progress>, Option<u64>) {
        let (mut due, receipt) = (self.changed.take(), self.receipt.take());
        if self.reminded_at.elapsed() >= REMIND_EVERY {
            self.reminded_at = Instant::now();
            due.append(&mut self.held_up);
        }
        if receipt.is_none() {
            due.extend(tasks.keys());
        }
        let mut running = Vec::new();
        for (id, task) in due.iter().filter_map(|id| tasks.get_key_value(id)) {
            running.push(task.progress());
            if task.is_held_up() {
                self.held_up.insert(*id);
            }
        }
        (running, receipt)
    }
}
