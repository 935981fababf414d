//! What a task's thread and its future share. Each looks at all of it and acts on what it finds, so no order of
//! messages matters.
//!
//! Anything may read the [`Status`]. Only the methods of [`SharedStatus`] change it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use stoplog_model::protocol::{Assignment, Duty, Ending, Reading, Verdict, Wait};
use stoplog_model::schema::Field;
use stoplog_model::span::Landmarks;
use stoplog_model::state::Phase;
use stoplog_model::{Offsets, Seq, TaskId};
use tokio::sync::watch;
use tokio::time::Instant;

use super::ChangedTasks;
use crate::block::Block;

pub(super) struct Status {
    /// The newest one that has been heard.
    pub assignment: Arc<Assignment>,
    /// Sealed and without a final verdict, oldest first. Each starts where the one before ends.
    pub blocks: VecDeque<Arc<Block>>,
    /// The oldest block has been offered, and its verdict is unknown.
    offer_in_flight: bool,
    /// Where the reader's open block starts.
    pub open_block_start: Offsets,
    /// Rises when the reader is to drop its open block and go on from `open_block_start`.
    pub rewinds: Rewinds,
    /// How far the reader has come: recent while it is `Reading`, and otherwise exact.
    pub position: Offsets,
    pub reader: ReaderState,
    pub ahead: Option<Arc<AheadLimit>>,
    /// Why the reader cannot go on. The task ends with it once `blocks` are published.
    pub ending: Option<Ending>,
    /// New fields, for which the thread waits to hear the leader's answer.
    pub proposed_fields: Option<Vec<Field>>,
    /// Rises whenever the task gets on with its work. The leader ends a task whose count stalls.
    pub steps: u64,
    /// What the task is retrying, each with its latest error.
    obstacles: BTreeMap<Wait, String>,
    /// What has been taking long.
    pub delay: Option<String>,
    /// Since when it has had work for its thread, and no share of memory for that.
    pub awaits_share_since: Option<Instant>,
    /// How many of its uploads and calls wait behind those of other tasks.
    queued: u32,
}

/// While the task's ends are `past`, its reader may read ahead as far as `to`.
pub(super) struct AheadLimit {
    pub past: Offsets,
    pub to: Offsets,
}

/// How often the reader has been sent back to the floor. The reader passes the count that it knows with each change,
/// so what it did before it heard of a rewind is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rewinds(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReaderState {
    Reading,
    /// It obeys the operator's request that this event began.
    Paused(Seq),
    /// It has sealed all that it was assigned, or after a stop, all that it had read.
    AllSealed,
}

/// None for a task that runs a job.
pub(super) fn reading_of(assignment: &Assignment) -> Option<&Reading> {
    match &assignment.duty {
        Duty::Read(reading) => Some(reading),
        Duty::Compact { .. } | Duty::Reread(_) | Duty::Search(_) | Duty::Retry { .. } | Duty::Resolve(_) => None,
    }
}

/// Empty for a task that runs a job.
pub(super) fn floor_of(assignment: &Assignment) -> Offsets {
    reading_of(assignment).map(|reading| reading.floor.clone()).unwrap_or_default()
}

impl Status {
    /// Whether the log has the task's first report.
    pub fn has_started(&self) -> bool {
        self.assignment.phase != Phase::NotStarted
    }

    pub fn is_oldest_block(&self, block: &Arc<Block>) -> bool {
        self.blocks.front().is_some_and(|oldest| Arc::ptr_eq(oldest, block))
    }

    pub fn non_empty_blocks(&self) -> Vec<Block> {
        let non_empty = self.blocks.iter().filter(|block| !block.is_empty());
        non_empty.map(|block| Block::clone(block)).collect()
    }

    /// Those of `position`, as far as the newest block or the log knows them.
    pub fn landmarks_at(&self, position: &Offsets) -> Landmarks {
        if let Some(block) = self.blocks.back().filter(|block| block.end() == *position) {
            return block.notes.landmarks.clone();
        }
        let Some(reading) = reading_of(&self.assignment) else { return Landmarks::new() };
        let mut landmarks = reading.landmarks.clone();
        landmarks.retain(|partition, _| position.get(partition) == reading.floor.get(partition));
        landmarks
    }

    /// Whether it waits for something that the worker's other tasks are using.
    pub fn is_waiting(&self) -> bool {
        self.awaits_share_since.is_some() || self.queued > 0
    }

    pub fn first_obstacle(&self) -> Option<(Wait, String)> {
        let (wait, error) = self.obstacles.first_key_value()?;
        Some((*wait, error.clone()))
    }

    /// Drops what no longer chains from the floor, which moves when a replica publishes or a predecessor falls short.
    fn follow_floor(&mut self) {
        // The floor may have moved because that very offer was accepted.
        if self.offer_in_flight {
            return;
        }
        let Some(reading) = reading_of(&self.assignment) else { return };
        while let Some(block) = self.blocks.pop_front_if(|block| block.start() != reading.floor) {
            block.discard();
        }
        if self.blocks.is_empty() && self.open_block_start != reading.floor {
            self.rewind_reader(reading.floor.clone());
        }
    }

    fn rewind_reader(&mut self, floor: Offsets) {
        self.start_open_block_at(floor);
        self.reader = ReaderState::Reading;
        self.ending = None;
        self.rewinds.0 += 1;
    }

    fn start_open_block_at(&mut self, start: Offsets) {
        self.position = start.clone();
        self.open_block_start = start;
    }
}

pub(super) struct SharedStatus {
    status: watch::Sender<Status>,
    task: TaskId,
    /// Told of every change, so that the worker's next poll has the task's progress.
    changed: ChangedTasks,
}

/// Reading and waiting.
impl SharedStatus {
    pub fn new(assignment: Assignment, changed: ChangedTasks) -> Self {
        let (task, floor) = (assignment.task, floor_of(&assignment));
        changed.add(task);
        let status = watch::Sender::new(Status {
            assignment: Arc::new(assignment),
            blocks: VecDeque::new(),
            offer_in_flight: false,
            open_block_start: floor.clone(),
            rewinds: Rewinds(0),
            position: floor,
            reader: ReaderState::Reading,
            ahead: None,
            ending: None,
            proposed_fields: None,
            steps: 0,
            obstacles: BTreeMap::new(),
            delay: None,
            awaits_share_since: None,
            queued: 0,
        });
        Self { status, task, changed }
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

    /// It is called for a poll, and so asks for no other.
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

    pub fn clear_obstacle(&self, wait: Wait) {
        self.change_quietly(|status| {
            status.obstacles.remove(&wait);
        });
    }

    pub fn clear_all_obstacles(&self) {
        self.change_quietly(|status| status.obstacles.clear());
        self.set_delay(None);
    }

    pub fn set_delay(&self, delay: Option<String>) {
        self.change_quietly(|status| status.delay = delay);
    }
}
