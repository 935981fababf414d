//! How long a source's plan stays as it is, if it has no event and its topic does not change.

use std::time::Duration;

use super::groups::{lifetime, partition_sets};
use crate::Time;
use crate::event::{AtEnd, Flow};
use crate::state::{State, Supervisor};

impl Supervisor {
    /// Until its next rollover. None if it waits for something that is no event of its own, such as a free slot.
    pub fn rest(&self, state: &State, now: Time) -> Option<Duration> {
        let source = &self.source;
        if !self.is_active() || source.has_read_to_stop() {
            return source.groups.is_empty().then_some(Duration::MAX);
        }
        let is_staffed = source.groups.len() == partition_sets(self, Flow::Live).len()
            && source.groups.values().all(|group| group.tasks.len() == self.spec.tasks.replicas as usize);
        let is_waiting = source.groups.values().all(|group| group.then == AtEnd::Pause)
            && state.tasks_of(source.task_ids()).all(|task| task.pause.is_none());
        if !is_staffed || !is_waiting || source.backfill.is_some() {
            return None;
        }
        let left = source.groups.values().map(|group| lifetime(group).saturating_sub(now.since(group.opened_at)));
        left.min()
    }
}
