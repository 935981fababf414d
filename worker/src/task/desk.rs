//! What a task's thread and its async side share. Each looks at all of it and acts on what it finds, so no
//! order of messages matters.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use stoplog_model::protocol::{Assignment, Duty, Ending, Reading, Wait};
use stoplog_model::schema::Field;
use stoplog_model::{Offsets, Seq};

use crate::block::Block;

pub(crate) struct Desk {
    /// The newest one that has been heard.
    pub assignment: Arc<Assignment>,
    /// Sealed and not yet judged, oldest first. Each starts where the one before ends.
    pub blocks: VecDeque<Arc<Block>>,
    /// Where the reader's open block starts.
    pub open_start: Offsets,
    /// Rises when the reader is to drop its open block and go on from `open_start`.
    pub generation: u64,
    /// The oldest block has been offered, and its verdict is unknown.
    pub offering: bool,
    /// Exact while the reader stands; otherwise recent.
    pub position: Offsets,
    pub stand: Option<Stand>,
    /// Why the reader cannot go on. The task ends with it once `blocks` are published.
    pub ending: Option<Ending>,
    /// Fields that the thread waits to hear the leader's answer to.
    pub proposal: Option<Vec<Field>>,
    pub steps: u64,
    pub troubles: BTreeMap<Wait, String>,
}

/// Why the reader is not reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stand {
    /// It obeys the operator's request that this event began.
    Paused(Seq),
    /// It has sealed all that it was given, or all that it holds after a stop.
    Through,
}

impl Desk {
    pub fn new(assignment: Assignment) -> Self {
        let floor = reading(&assignment).map(|reading| reading.floor.clone()).unwrap_or_default();
        Self {
            assignment: Arc::new(assignment),
            blocks: VecDeque::new(),
            open_start: floor.clone(),
            generation: 0,
            offering: false,
            position: floor,
            stand: None,
            ending: None,
            proposal: None,
            steps: 0,
            troubles: BTreeMap::new(),
        }
    }

    /// Takes an assignment unless it is older than the one in hand.
    pub fn assign(&mut self, assignment: Assignment) {
        if assignment.seq >= self.assignment.seq {
            self.assignment = Arc::new(assignment);
        }
        self.follow_floor();
    }

    /// Drops what no longer chains from the floor, which moves when a replica publishes or a predecessor falls short.
    /// While an offer is open, the floor may have moved because that very block was accepted.
    pub fn follow_floor(&mut self) {
        let Some(reading) = reading(&self.assignment).filter(|_| !self.offering) else { return };
        while let Some(block) = self.blocks.pop_front_if(|block| block.start() != reading.floor) {
            block.discard();
        }
        if self.blocks.is_empty() && self.open_start != reading.floor {
            (self.open_start, self.position) = (reading.floor.clone(), reading.floor.clone());
            (self.stand, self.ending) = (None, None);
            self.generation += 1;
        }
    }

    pub fn set_trouble(&mut self, wait: Wait, error: Option<String>) {
        match error {
            Some(error) => self.troubles.insert(wait, error),
            None => self.troubles.remove(&wait),
        };
    }
}

pub(crate) fn reading(assignment: &Assignment) -> Option<&Reading> {
    match &assignment.duty {
        Duty::Read(reading) => Some(reading),
        _ => None,
    }
}
