//! Bounds on what all of a worker's tasks do at once, however many they are.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::Task;
use super::transfer::UPLOADS_AT_ONCE;
use crate::Config;

const CALLS_AT_ONCE: usize = 64;

pub(crate) struct Permits {
    /// One for each small file that is in memory on its way to the warehouse. A large file takes several.
    pub(super) uploads: Semaphore,
    /// One for each call to the leader, which takes a socket.
    pub(super) calls: Semaphore,
}

impl Permits {
    /// Each slot can upload at full speed, and the small shares together as fast as one slot.
    pub fn new(config: &Config) -> Self {
        let uploads = (config.slots as usize + 1) * UPLOADS_AT_ONCE;
        Self { uploads: Semaphore::new(uploads), calls: Semaphore::new(CALLS_AT_ONCE) }
    }
}

/// Counts a task as queued until it is dropped.
struct Queued<'a>(&'a Task);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.status.leave_queue();
    }
}

impl Task {
    /// Waits for `count` of the permits that all of the worker's tasks share.
    pub(super) async fn queue_for<'a>(&self, permits: &'a Semaphore, count: u32) -> SemaphorePermit<'a> {
        self.status.enter_queue();
        let _queued = Queued(self);
        permits.acquire_many(count).await.expect("the worker never closes a semaphore")
    }
}
