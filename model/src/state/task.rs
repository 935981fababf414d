//! One replica of a group on one worker, or one job of table upkeep.

use serde::{Deserialize, Serialize};

use crate::event::{Flow, Outcome, PauseReason, Work};
use crate::{GroupId, Offsets, Seq, TaskId, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub supervisor: String,
    pub worker: String,
    pub work: Work,
    pub spec_version: u32,
    pub phase: Phase,
    pub assigned_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// Why it was told to stop, or why it ended.
    pub reason: Option<String>,
    pub pause: Option<PauseRequest>,
    /// It is to publish where it stands, and end.
    pub stop_requested: bool,
    /// Exact while it is paused or ended; otherwise as of its last event.
    pub offsets: Offsets,
    /// Its group's furthest ends when it ended.
    pub final_ends: Offsets,
    /// The number of its last accepted block.
    pub last_block: u64,
    /// The number of its last recorded report.
    pub last_report: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    NotStarted,
    Reading,
    Paused(PauseReason),
    Publishing,
    Ended(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PauseRequest {
    /// The event that began it. A report names this, so that it cannot answer a later pause.
    pub since: Seq,
    pub until: Option<Time>,
}

impl Task {
    pub fn outcome(&self) -> Option<Outcome> {
        match self.phase {
            Phase::Ended(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub fn group(&self) -> Option<GroupId> {
        match self.work {
            Work::Read { group, .. } => Some(group),
            _ => None,
        }
    }

    pub fn is_live_reader(&self) -> bool {
        matches!(self.work, Work::Read { flow: Flow::Live, .. })
    }
}
