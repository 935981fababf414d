//! The only ways to change a task's status, and to wait for a change.

use std::sync::Arc;

use stoplog_model::protocol::{Assignment, Ending, Verdict, Wait};
use stoplog_model::schema::Field;
use stoplog_model::{Offsets, TaskId};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{AheadLimit, ReaderState, Rewinds, Status};
use crate::block::Block;
use crate::task::ChangedTasks;

pub(in crate::task) struct SharedStatus {
    status: watch::Sender<Status>,
    task: TaskId,
    /// Told of every change, so that the worker's next poll has the task's progress.
    changed: ChangedTasks,
}

/// Reading and waiting.
impl SharedStatus {
    pub fn new(assignment: Assignment, changed: ChangedTasks) -> Self {
        let task = assignment.task;
        changed.add(task);
        Self { status: watch::Sender::new(Status::new(assignment)), task, changed }
    }

    /// Holds a lock, so drop it before any change or `await`.
    pub fn borrow(&self) -> watch::Ref<'_, Status> {
        self.status.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    /// Waits until `find` finds something, and returns that.
    pub async fn wait_for<T>(&self, mut find: impl FnMut(&Status) -> Option<T>) -> T {
        let mut changes = self.subscribe();
        loop {
            if let Some(found) = find(&changes.borrow_and_update()) {
                return found;
            }
            // This cannot fail while `self` holds the sender.
            let _ = changes.changed().await;
        }
    }

    pub async fn wait_until(&self, condition: impl Fn(&Status) -> bool) {
        self.wait_for(|status| condition(status).then_some(())).await;
    }

    /// Makes a change, and wakes all that wait.
    fn change(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_modify(change);
        self.changed.add(self.task);
    }

    /// Makes a change that nothing waits for.
    fn change_quietly(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_if_modified(|status| {
            change(status);
            false
        });
        self.changed.add(self.task);
    }
}

/// What the task's future changes.
impl SharedStatus {
    /// Takes an assignment unless it is older than the one in hand.
    pub fn assign(&self, assignment: Assignment) {
        self.change(|status| {
            if assignment.seq >= status.assignment.seq {
                status.assignment = Arc::new(assignment);
            }
            status.follow_floor();
        });
    }

    /// Takes the blocks of a suspended task, before the reader starts. It will read on from their end.
    pub fn adopt_blocks(&self, blocks: Vec<Block>) {
        let Some(end) = blocks.last().map(Block::end) else { return };
        self.change(|status| {
            status.blocks = blocks.into_iter().map(Arc::new).collect();
            status.start_open_block_at(end);
            status.follow_floor();
        });
    }

    /// Keeps `block` until [`Self::finish_offer`], wherever the floor moves. False if it has been dropped already.
    pub fn begin_offer(&self, block: &Arc<Block>) -> bool {
        let mut begun = false;
        self.change_quietly(|status| {
            begun = status.is_oldest_block(block);
            status.offer_in_flight = begun;
        });
        begun
    }

    /// Drops the offered block, unless it was told to wait.
    pub fn finish_offer(&self, verdict: Option<Verdict>) {
        self.change(|status| {
            if verdict != Some(Verdict::Wait)
                && let Some(block) = status.blocks.pop_front()
            {
                block.discard();
            }
            status.offer_in_flight = false;
            status.steps += 1;
            status.follow_floor();
        });
    }

    /// The limit is no part of the task's progress, so the task is not marked as changed.
    pub fn allow_reading_ahead(&self, limit: AheadLimit) {
        self.status.send_modify(|status| status.ahead = Some(Arc::new(limit)));
    }

    /// The leader has answered, and the assignment has the schema that it chose.
    pub fn finish_proposal(&self) {
        self.change(|status| status.proposed_fields = None);
    }
}

/// What the task's thread changes.
impl SharedStatus {
    pub fn propose_fields(&self, fields: Vec<Field>) {
        self.change(|status| status.proposed_fields = Some(fields));
    }

    /// Hands a sealed block to the publisher.
    pub fn add_block(&self, rewinds: Rewinds, block: Block) {
        self.change(|status| {
            if status.rewinds != rewinds {
                block.discard();
                return;
            }
            status.start_open_block_at(block.end());
            status.blocks.push_back(Arc::new(block));
            status.steps += 1;
        });
    }

    pub fn resume_reader(&self) {
        self.change(|status| status.reader = ReaderState::Reading);
    }

    /// Records that the reader waits at `position`. Saying the same again wakes nothing, so the reader can sleep.
    pub fn pause_reader(&self, rewinds: Rewinds, state: ReaderState, position: Offsets) {
        let is_news = self.status.send_if_modified(|status| {
            let already_known = status.reader == state && status.position == position;
            if status.rewinds != rewinds || already_known {
                return false;
            }
            status.reader = state;
            status.position = position;
            // With nothing to read or to publish, the broker and the registry hold nothing up.
            if status.blocks.is_empty() {
                status.obstacles.retain(|wait, _| *wait == Wait::Warehouse);
            }
            true
        });
        if is_news {
            self.changed.add(self.task);
        }
    }

    /// Ends the task once its sealed blocks are published.
    pub fn end_reader(&self, rewinds: Rewinds, ending: Ending) {
        self.change(|status| {
            if status.rewinds == rewinds {
                status.ending = Some(ending);
            }
        });
    }
}

/// Progress, which the worker sends with its next poll. None of these wakes anything.
impl SharedStatus {
    pub fn count_step(&self) {
        self.change_quietly(|status| status.steps += 1);
    }

    /// A poll calls this as it collects the task's progress, so the task is not marked as changed for the next poll.
    pub fn count_step_if_waiting(&self) {
        self.status.send_if_modified(|status| {
            status.steps += u64::from(status.is_waiting());
            false
        });
    }

    pub fn set_awaiting_share(&self, is_awaiting: bool) {
        self.change_quietly(|status| {
            status.awaits_share_since = is_awaiting.then(|| status.awaits_share_since.unwrap_or_else(Instant::now));
        });
    }

    pub fn enter_queue(&self) {
        self.change_quietly(|status| status.queued += 1);
    }

    pub fn leave_queue(&self) {
        self.change_quietly(|status| status.queued -= 1);
    }

    pub fn set_position(&self, rewinds: Rewinds, position: Offsets) {
        self.change_quietly(|status| {
            if status.rewinds == rewinds {
                status.position = position;
            }
        });
    }

    pub fn set_obstacle(&self, wait: Wait, error: String) {
        self.change_quietly(|status| {
            status.obstacles.insert(wait, error);
        });
    }

    pub fn set_broker_obstacle(&self, error: &str) {
        self.set_obstacle(Wait::Broker, format!("cannot read from the Kafka broker: {error}"));
    }

    pub fn clear_obstacle(&self, wait: Wait) {
        self.change_quietly(|status| {
            status.obstacles.remove(&wait);
        });
    }

    /// Clears the delay too.
    pub fn clear_all_obstacles(&self) {
        self.change_quietly(|status| status.obstacles.clear());
        self.set_delay(None);
    }

    pub fn set_delay(&self, delay: Option<String>) {
        self.change_quietly(|status| status.delay = delay);
    }
}
