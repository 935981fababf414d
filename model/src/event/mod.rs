//! What can happen. A stored event keeps its meaning for ever, so a variant or a field is only ever added; see
//! [`crate::format`].

mod about;
mod parts;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use parts::{
    AtEnd, Breaker, Departure, Flow, GapCause, HaltCause, Merge, Outcome, PauseReason, Rescued, Resolution, Truncate,
    Work,
};

use crate::erase::{Bookmark, Covers, Findings, Receipt, Target};
use crate::format::is_default;
use crate::reread::{Damage, Plan, Purpose, Replacement};
use crate::schema::{Layout, Schema};
use crate::segment::{Segment, TableKind};
use crate::span::Landmarks;
use crate::spec::StoredSpec;
use crate::state::{Home, Watermark};
use crate::{
    ClusterId, CountedSpan, Epoch, GroupId, Hash, Incarnation, Offset, Offsets, Partition, Seq, Span, TaskId, Time,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    // The cluster.
    ClusterCreated {
        cluster: ClusterId,
        warehouse: String,
        format: u32,
    },
    ClusterRestored {
        cluster: ClusterId,
        warehouse: String,
    },
    FormatRaised {
        format: u32,
    },
    MembersChanged {
        members: Vec<String>,
    },
    WorkerJoined {
        worker: String,
        incarnation: Incarnation,
        slots: u32,
        version: String,
        /// Why it can take no tasks yet.
        #[serde(default, skip_serializing_if = "is_default")]
        fault: Option<String>,
    },
    /// Its disk or its way to the warehouse has failed, so it takes no tasks.
    WorkerFaulted {
        worker: String,
        fault: String,
    },
    WorkerRecovered {
        worker: String,
    },
    WorkerLeft {
        worker: String,
        cause: Departure,
    },
    WorkerDrained {
        worker: String,
    },
    WorkerUndrained {
        worker: String,
    },
    Verified {
        through: Seq,
        head: Hash,
        scope: String,
        fault: Option<String>,
    },

    // A supervisor, which the record names.
    SupervisorCreated {
        id: u64,
        spec: StoredSpec,
        /// The supervisor whose `topics` or `pattern` names its topic.
        #[serde(default, skip_serializing_if = "is_default")]
        parent: Option<String>,
        /// As the operator gave it.
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<String>,
    },
    /// A parent has a child for each topic that it first found. Any later one starts at its beginning.
    FirstMatchesFound {},
    SpecChanged {
        spec: StoredSpec,
        /// From the spec before, in words. Only the first are kept.
        #[serde(default, skip_serializing_if = "is_default")]
        differences: Vec<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<String>,
    },
    SchemaChanged {
        schema: Schema,
        layout: Layout,
    },
    SupervisorSuspended {},
    SupervisorResumed {},
    /// From format 2 on, the state keeps its source and its table.
    SupervisorDeleted {
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<String>,
    },
    SupervisorUndeleted {
        id: u64,
    },
    Halted {
        cause: HaltCause,
        error: String,
        /// The record that halted it, if that says that its source table was truncated.
        #[serde(default, skip_serializing_if = "is_default")]
        truncate: Option<Truncate>,
    },
    EpochOpened {
        epoch: Epoch,
        topic_id: String,
        start: Offsets,
        reason: String,
        /// Of the partitions whose cursors a reset leaves alone, so that a truncation of theirs is still noticed.
        #[serde(default, skip_serializing_if = "is_default")]
        landmarks: Landmarks,
    },
    PartitionsAdded {
        start: Offsets,
    },
    StopResolved {
        offsets: Offsets,
    },
    /// The span starts at the cursor of `flow`, and moves it.
    GapRecorded {
        flow: Flow,
        partition: Partition,
        start: Offset,
        end: Offset,
        cause: GapCause,
        reason: String,
    },

    /// So many of its live tasks now make a slot.
    ShareChanged {
        tasks_per_slot: u32,
        reason: String,
    },
    /// Under `count = "auto"`. `offsets_per_second` is the most that one task has been seen to read.
    TasksScaled {
        from: u32,
        count: u32,
        offsets_per_second: u64,
        reason: String,
    },

    // Groups and tasks. `report` is the number of the task's report, or 0 where the leader acted.
    GroupOpened {
        group: GroupId,
        flow: Flow,
        start: Offsets,
    },
    EndOffsetsSet {
        group: GroupId,
        tasks: Vec<TaskId>,
        offsets: Offsets,
        then: AtEnd,
    },
    HoldLifted {
        group: GroupId,
    },
    GroupClosed {
        group: GroupId,
    },
    Assigned {
        task: TaskId,
        worker: String,
        work: Work,
    },
    Started {
        task: TaskId,
        report: u64,
        offsets: Offsets,
    },
    PauseRequested {
        task: TaskId,
        until: Option<Time>,
    },
    PauseLifted {
        task: TaskId,
    },
    Paused {
        task: TaskId,
        report: u64,
        reason: PauseReason,
        offsets: Offsets,
    },
    Resumed {
        task: TaskId,
        report: u64,
    },
    StopRequested {
        task: TaskId,
        reason: String,
    },
    Publishing {
        task: TaskId,
        report: u64,
        offsets: Offsets,
    },
    Published {
        task: TaskId,
        block: u64,
        flow: Flow,
        spans: BTreeMap<Partition, CountedSpan>,
        segments: Vec<Segment>,
        dead_letters: Vec<Segment>,
        /// Of the ends of `spans`.
        #[serde(default, skip_serializing_if = "is_default")]
        landmarks: Landmarks,
        #[serde(default, skip_serializing_if = "is_default")]
        rescued: Rescued,
    },
    Stopped {
        task: TaskId,
        outcome: Outcome,
        reason: String,
        /// It could not get on where it was, so the next task waits, and goes to another worker if one is free.
        #[serde(default, skip_serializing_if = "is_default")]
        stuck: bool,
    },
    /// A task found that Kafka lacks the offsets it was to read. The leader looks before it reads there again.
    OffsetsMissed {
        task: TaskId,
    },

    // Skip and backfill.
    Skipped {
        spans: BTreeMap<Partition, Span>,
    },
    BackfillCompleted {},
    BackfillPaused {
        retriggered: bool,
    },
    BackfillResumed {},
    BreakersChanged {
        open: Vec<Breaker>,
    },

    // Tables. Those of a deleted supervisor are still tidied, and their events name it by its id.
    Projected {
        table: TableKind,
        version: u64,
        parent: Option<String>,
        metadata: String,
        through: Seq,
        complete_through: Option<Time>,
        next_expiry: Option<Time>,
        #[serde(default, skip_serializing_if = "is_default")]
        deleted_supervisor: Option<u64>,
    },
    Compacted {
        task: TaskId,
        table: TableKind,
        merges: Vec<Merge>,
    },
    RetryRequested {},
    /// Every current file is to be compacted, alone if need be.
    RewriteRequested {},
    DeadLettersRetried {
        task: TaskId,
        inputs: Vec<String>,
        segments: Vec<Segment>,
        dead_letters: Vec<Segment>,
        /// Dead letters that now decode, and gave no row.
        #[serde(default, skip_serializing_if = "is_default")]
        filtered: u64,
        /// The rows of `segments` that are not the first of their record.
        #[serde(default, skip_serializing_if = "is_default")]
        extra_rows: u64,
    },
    SegmentsExpired {
        paths: Vec<String>,
    },
    FilesCondemned {
        paths: Vec<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        deleted_supervisor: Option<u64>,
    },
    /// The files condemned by events up to `through` are gone.
    FilesDeleted {
        through: Seq,
        #[serde(default, skip_serializing_if = "is_default")]
        deleted_supervisor: Option<u64>,
    },

    // Damaged files, and rereads; see [`crate::reread`].
    /// `intact` are files that had been taken for damaged.
    FilesChecked {
        damaged: BTreeMap<String, Damage>,
        intact: Vec<String>,
    },
    RereadRequested {
        plan: Arc<Plan>,
    },
    RereadFinished {
        task: TaskId,
        purpose: Purpose,
        replacement: Replacement,
    },
    RereadAbandoned {
        error: String,
    },

    // Erases, and discards of dead letters; see [`crate::erase`]. The event that requests one is its id.
    EraseRequested {
        target: Target,
        covers: Covers,
    },
    /// `is_last` says that the job had every file that was left to search.
    FilesSearched {
        task: TaskId,
        erase: Seq,
        findings: Findings,
        bookmark: Option<Bookmark>,
        is_last: bool,
    },
    /// No current file and no unfinished task holds a match. Every snapshot from before this event is to go.
    EraseSettled {
        erase: Seq,
    },
    /// All is done, but for so many dead letters that cannot be judged.
    EraseHeld {
        erase: Seq,
        dead_letters: u64,
    },
    EraseEnded {
        erase: Seq,
        receipt: Receipt,
    },

    // A deleted supervisor, whose files are to go; and once they have, the end of it.
    PurgeRequested {
        deleted_supervisor: u64,
    },
    Purged {
        deleted_supervisor: u64,
    },

    // Tables in an outside catalog.
    /// From here on its files go to `home`. Those of a table with another UUID are forgotten, and those in Stoplog's own
    /// catalog are to be committed anew.
    TableAttached {
        table: TableKind,
        home: Home,
        /// What the table came with.
        watermark: Option<Watermark>,
    },
    /// The catalog has the columns and the partitioning that the spec asks for.
    TableFitted {},
    Committed {
        table: TableKind,
        watermark: Watermark,
        metadata: String,
        complete_through: Option<Time>,
        #[serde(default, skip_serializing_if = "is_default")]
        deleted_supervisor: Option<u64>,
    },
    /// Stoplog no longer tracks these files, since another writer has removed some of them or deleted rows in them.
    FilesReleased {
        table: TableKind,
        paths: Vec<String>,
        /// Files that were never committed, and never will be.
        unused: Vec<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        deleted_supervisor: Option<u64>,
    },
    TableHalted {
        error: String,
        #[serde(default, skip_serializing_if = "is_default")]
        deleted_supervisor: Option<u64>,
    },
    TableAccepted {
        reason: String,
    },

    /// A keyed table has taken the changes that events up to `through` published.
    Resolved {
        task: TaskId,
        through: Seq,
        resolution: Resolution,
        /// The files of deleted keys that the new ones include, and those that are past `keep_deletes`.
        merged: Vec<String>,
        expired: Vec<String>,
    },
    /// A keyed table has lost all of its rows and changes, as its source table did. The next epoch begins after that.
    TableEmptied {},
}
