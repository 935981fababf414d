//! What a task's thread and its future share. Each looks at all of it and acts on what it finds, so no order of
//! messages matters.
//!
//! Anything may read the [`Status`]. Only the methods of [`SharedStatus`] change it.

mod shared;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use stoplog_model::protocol::{Assignment, Duty, Ending, Reading, Wait};
use stoplog_model::schema::Field;
use stoplog_model::span::Landmarks;
use stoplog_model::state::Phase;
use stoplog_model::{Offsets, Seq};
use tokio::time::Instant;

pub(super) use self::shared::SharedStatus;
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
    fn new(assignment: Assignment) -> Self {
        let floor = floor_of(&assignment);
        Self {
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
        }
    }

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
