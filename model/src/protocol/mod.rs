//! What workers and coordinators say to each other. Workers dial; no coordinator calls a worker.

mod assignment;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::assignment::{Assignment, Duty, ErasedPlaces, OutsideTable, Reading, Resolving, Searching};
use crate::erase::{Findings, Scrub};
use crate::event::{PauseReason, Rescued, Resolution, Truncate};
use crate::format::is_default;
use crate::reread::RereadAsk;
use crate::schema::Field;
use crate::segment::Segment;
use crate::span::Landmarks;
use crate::text::words;
use crate::{ClusterId, Code, CountedSpan, Incarnation, Offsets, Partition, Seq, TaskId};

pub const WORKER_ROUTE: &str = "/internal/worker";

/// Refuses a call whose version is older than the cluster's format, from a worker that can say it again in a later one.
/// The codes are part of format 1, and no worker's call has this one for any other reason.
pub const CALL_TOO_OLD: Code = Code::IncompatibleChange;

/// The file that a node writes, to learn whether it can and whether another node sees the same warehouse.
pub fn probe_path(name: &str) -> String {
    format!("{name}.probe")
}

/// The most files that one block may bring.
pub const SEGMENTS_PER_PUBLISH_MAX: usize = 20_480;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerCall {
    /// None only for a join.
    pub cluster: Option<ClusterId>,
    pub worker: String,
    pub incarnation: Incarnation,
    pub ask: Ask,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ask {
    /// `again` after a lost lease; such a join never replaces another incarnation.
    Join {
        slots: u32,
        version: String,
        again: bool,
        /// Why it can take no tasks.
        #[serde(default, skip_serializing_if = "is_default")]
        fault: Option<String>,
    },
    /// Renews the lease, and waits a moment for tasks that differ from those the worker had at `seen`.
    Poll {
        seen: Seq,
        running: Vec<Progress>,
        #[serde(default, skip_serializing_if = "is_default")]
        fault: Option<String>,
    },
    /// The worker is exiting and has stopped its tasks.
    Leave,
    Task(TaskId, TaskAsk),
    /// Asks for the cluster and its warehouse without joining. With `probe`, the worker has written that probe file
    /// there, and is refused with `WrongCluster` if the leader does not see it.
    /// Only version 2 has this call.
    Hello {
        probe: Option<String>,
    },
    /// As `Poll`, but `running` has only the tasks that have news since the poll that got `receipt`. With no receipt it
    /// has all. Only version 2 has this call.
    PollChanges {
        seen: Seq,
        running: Vec<Progress>,
        #[serde(default, skip_serializing_if = "is_default")]
        fault: Option<String>,
        receipt: Option<u64>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskAsk {
    Report {
        number: u64,
        report: Report,
    },
    Publish(Offer),
    /// Fields that the task found in records.
    Propose(Vec<Field>),
    Reread(RereadAsk),
    Searched(Findings),
    Resolved(Resolution),
    /// One output for each list of inputs, in their order.
    Compacted(Vec<Segment>),
    Retried {
        segments: Vec<Segment>,
        dead_letters: Vec<Segment>,
        #[serde(default, skip_serializing_if = "is_default")]
        filtered: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        extra_rows: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Started(Offsets),
    Reading,
    /// `obeys` names the operator's request, if that is the reason.
    Paused {
        reason: PauseReason,
        offsets: Offsets,
        obeys: Option<Seq>,
    },
    Publishing(Offsets),
    /// The task has ended early and cleaned up.
    Ended(Ending),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Failed(String),
    /// The spec says to halt on what it read.
    Halt(String),
    /// Kafka does not have the offsets that it was to read.
    OffsetsMissing(String),
    /// Its worker is exiting.
    Suspended,
    /// Kafka has other records below its position than those that were read. Only version 2 has this.
    Truncated(String),
    /// The next record says that a keyed table's source table was truncated.
    AtTruncate(Truncate),
}

/// A block, uploaded and offered whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Rises with each of the task's blocks.
    pub number: u64,
    /// One for each of the group's partitions, empty or not.
    pub spans: BTreeMap<Partition, CountedSpan>,
    pub segments: Vec<Segment>,
    pub dead_letters: Vec<Segment>,
    /// It is where the task stood when it was told to stop.
    pub last: bool,
    /// Of the ends of `spans`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub landmarks: Landmarks,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rescued: Rescued,
}

words!(
    /// How a block was judged. None of these is a failure.
    Verdict, "kebab-case", {
        Accepted,
        AlreadyYours,
        /// A predecessor is still to publish.
        Wait,
        /// Drop it, and read from the floor.
        Rewind,
    }
);

words!(
    /// What a supervisor or a task is held up by.
    Wait, "kebab-case", { Transaction, Slot, Broker, Warehouse, Registry, Catalog }
);

/// Soft state, sent with each poll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub task: TaskId,
    pub offsets: Offsets,
    /// Changes whenever the task gets on with its work.
    pub steps: u64,
    /// What it is retrying, and the error.
    pub trouble: Option<(Wait, String)>,
    /// What has been taking long without failing for good, such as a slow upload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Joined {
        cluster: ClusterId,
        warehouse: String,
    },
    /// All of the worker's tasks as of `seq`, and the assignments of those that may have changed.
    Tasks {
        seq: Seq,
        tasks: Vec<TaskId>,
        changed: Vec<Assignment>,
    },
    Left,
    /// The task's assignment after the call; None once it has ended.
    Task {
        verdict: Option<Verdict>,
        assignment: Option<Box<Assignment>>,
    },
    /// Answers `PollChanges`. There is no receipt if the leader did not know the poll's own, and so took nothing from it.
    Changes {
        seq: Seq,
        ended: Vec<TaskId>,
        changed: Vec<Assignment>,
        receipt: Option<u64>,
        /// To be carried out before the next poll.
        #[serde(default, skip_serializing_if = "is_default")]
        scrubs: Vec<Scrub>,
    },
}

/// The error of a supervisor that halts because Kafka's log was cut, with the way on.
pub fn truncation_error(name: &str, what: &str) -> String {
    format!(
        "{what}. Kafka has lost records that the table holds, and may put others at their offsets. Read on from where \
         the log was cut with `stoplog supervisor reset {name} --to PARTITION=OFFSET --reason \"...\" --yes`"
    )
}
