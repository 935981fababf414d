//! Frozen: the events of format 1.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::parts::*;
use super::spec::Spec;
use crate::{ClusterId, GroupId, Hash, Incarnation, TaskId, Time};

/// What an event's hash covers. The stored form is this, and then the hash.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Content {
    pub seq: u64,
    pub time: Time,
    pub actor: String,
    pub request: Option<RequestKey>,
    pub supervisor: Option<String>,
    pub event: Event,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Event {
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
        through: u64,
        head: Hash,
        scope: String,
        fault: Option<String>,
    },
    SupervisorCreated {
        id: u64,
        spec: Spec,
    },
    SpecChanged {
        spec: Spec,
    },
    SchemaChanged {
        schema: Schema,
        layout: Layout,
    },
    SupervisorSuspended {},
    SupervisorResumed {},
    SupervisorDeleted {},
    Halted {
        cause: HaltCause,
        error: String,
    },
    EpochOpened {
        epoch: u32,
        topic_id: String,
        start: Offsets,
        reason: String,
    },
    PartitionsAdded {
        start: Offsets,
    },
    StopResolved {
        offsets: Offsets,
    },
    GapRecorded {
        flow: Flow,
        partition: i32,
        start: i64,
        end: i64,
        cause: GapCause,
        reason: String,
    },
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
        spans: BTreeMap<i32, CountedSpan>,
        segments: Vec<Segment>,
        dead_letters: Vec<Segment>,
    },
    Stopped {
        task: TaskId,
        outcome: Outcome,
        reason: String,
    },
    OffsetsMissed {
        task: TaskId,
    },
    Skipped {
        spans: BTreeMap<i32, Span>,
    },
    BackfillCompleted {},
    BackfillPaused {
        retriggered: bool,
    },
    BackfillResumed {},
    BreakersChanged {
        open: Vec<Breaker>,
    },
    Projected {
        table: TableKind,
        version: u64,
        parent: Option<String>,
        metadata: String,
        through: u64,
        complete_through: Option<Time>,
        next_expiry: Option<Time>,
    },
    Compacted {
        task: TaskId,
        table: TableKind,
        merges: Vec<Merge>,
    },
    RetryRequested {},
    DeadLettersRetried {
        task: TaskId,
        inputs: Vec<String>,
        segments: Vec<Segment>,
        dead_letters: Vec<Segment>,
    },
    SegmentsExpired {
        paths: Vec<String>,
    },
    FilesCondemned {
        paths: Vec<String>,
    },
    FilesDeleted {
        through: u64,
    },
}
