//! Frozen: the state in format 1, where a supervisor holds the fields of its source and its table side by side.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::parts::*;
use super::spec::Spec;
use crate::{ClusterId, GroupId, Hash, Incarnation, TaskId, Time};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    pub head: Head,
    pub time: Time,
    pub cluster: Option<ClusterId>,
    pub former_clusters: Vec<ClusterId>,
    pub warehouse: String,
    pub format: u32,
    pub members: Vec<String>,
    pub workers: BTreeMap<String, Worker>,
    pub drained: BTreeSet<String>,
    pub supervisors: BTreeMap<String, Supervisor>,
    pub backfilling: BTreeSet<String>,
    pub tasks: BTreeMap<TaskId, Task>,
    pub ended: Vec<(Time, TaskId)>,
    pub requests: BTreeMap<Hash, Hash>,
    pub request_order: Vec<(Time, Hash)>,
    pub last_supervisor: u64,
    pub last_group: GroupId,
    pub last_task: TaskId,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    pub seq: u64,
    pub hash: Hash,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Worker {
    pub incarnation: Incarnation,
    pub replaced: Option<Incarnation>,
    pub slots: u32,
    pub version: String,
    pub tasks: BTreeSet<TaskId>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Supervisor {
    pub id: u64,
    pub created_at: Time,
    pub changed: u64,
    pub spec: Spec,
    pub spec_version: u32,
    pub schema: Schema,
    pub layouts: Vec<Layout>,
    pub layout: i32,
    pub suspended: bool,
    pub halt: Option<Halt>,
    pub epoch: u32,
    pub topic_id: String,
    pub start: Offsets,
    pub cursor: Offsets,
    pub stop: Option<Offsets>,
    pub look_after: u64,
    pub gaps: Vec<Gap>,
    pub groups: BTreeMap<GroupId, Group>,
    pub job: Option<TaskId>,
    pub job_failures: Failures,
    pub retry_through: Option<u64>,
    pub backfill: Option<Backfill>,
    pub backfill_paused: bool,
    pub breakers: Vec<Breaker>,
    pub rows: Files,
    pub dead_letters: Files,
    pub condemned: BTreeMap<String, Condemned>,
    pub counts: Counts,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Halt {
    pub cause: HaltCause,
    pub error: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gap {
    pub epoch: u32,
    pub partition: i32,
    pub start: i64,
    pub end: i64,
    pub cause: GapCause,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Counts {
    pub rows: u64,
    pub bytes: u64,
    pub dead_letters: u64,
    pub repaired: u64,
    pub tombstones: u64,
    pub expired: u64,
    pub outcomes: [u64; 4],
    pub skips: u64,
    pub retriggers: u64,
    pub published_at: Option<Time>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    pub owed: BTreeMap<i32, Span>,
    pub total: u64,
    pub since: Time,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub id: GroupId,
    pub flow: Flow,
    pub spec: Spec,
    pub spec_version: u32,
    pub opened_at: Time,
    pub cut_at: Time,
    pub ends: Offsets,
    pub boundaries: Vec<Offsets>,
    pub then: AtEnd,
    pub tasks: BTreeSet<TaskId>,
    pub last_publisher: Option<TaskId>,
    pub failures: Failures,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Failures {
    pub count: u32,
    pub at: Time,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    pub segments: BTreeMap<String, StoredSegment>,
    pub unprojected: Vec<(u64, TableChange)>,
    pub changed: u64,
    pub projected: u64,
    pub metadata: Option<String>,
    pub version: u64,
    pub next_expiry: Option<Time>,
    pub complete_through: Option<Time>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredSegment {
    pub segment: Segment,
    pub seq: u64,
    pub time: Time,
    pub level: u8,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableChange {
    pub added: Vec<Segment>,
    pub removed: Vec<Segment>,
    pub same_rows: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condemned {
    pub seq: u64,
    pub time: Time,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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
    pub reason: Option<String>,
    pub pause: Option<PauseRequest>,
    pub stop_requested: bool,
    pub offsets: Offsets,
    pub final_ends: Offsets,
    pub last_block: u64,
    pub last_report: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PauseRequest {
    pub since: u64,
    pub until: Option<Time>,
}
