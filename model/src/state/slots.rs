//! How much of a worker each task takes. A slot is a core's worth of work, which quiet tasks share.

use serde::{Deserialize, Serialize};

use super::{State, Supervisor, Worker};
use crate::TaskId;

/// A slot, in the least share that a task can have of one.
pub const SLOT: u32 = 256;

/// What `count = "auto"` has come to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub count: u32,
    /// The most that one task has been seen to read.
    pub offsets_per_second: u64,
}

impl Worker {
    pub fn share_of(&self, task: TaskId) -> u32 {
        self.shares.get(&task).copied().unwrap_or(SLOT)
    }

    /// The shares of all of its tasks.
    pub fn taken(&self) -> u32 {
        let whole = (self.tasks.len() - self.shares.len()) as u32;
        whole * SLOT + self.shares.values().sum::<u32>()
    }

    pub fn free(&self) -> u32 {
        self.slots.saturating_mul(SLOT).saturating_sub(self.taken())
    }

    /// It may go over its slots by half of one, so that a few quiet tasks and a compaction never keep each other out.
    pub fn has_room(&self, share: u32) -> bool {
        (self.taken() + share).saturating_sub(SLOT / 2) <= self.slots.saturating_mul(SLOT)
    }

    pub fn has_free_slot(&self) -> bool {
        self.has_room(SLOT)
    }
}

impl State {
    pub fn has_room(&self, share: u32) -> bool {
        self.serving().any(|(_, worker)| worker.has_room(share))
    }

    pub fn has_spare_slot(&self) -> bool {
        self.has_room(SLOT)
    }

    /// Of the workers that take tasks.
    pub fn slots(&self) -> usize {
        self.serving().map(|(_, worker)| worker.slots as usize).sum()
    }
}

impl Supervisor {
    /// What each of its live tasks takes of a slot.
    pub fn share(&self) -> u32 {
        SLOT / self.source.tasks_per_slot.unwrap_or(1)
    }

    /// The number of groups that its partitions are cut into, unless they are fewer.
    pub fn task_count(&self) -> u32 {
        let tasks = &self.spec.tasks;
        if tasks.is_auto() { self.source.scale.map_or(1, |scale| scale.count.min(tasks.most())) } else { tasks.count }
    }
}
