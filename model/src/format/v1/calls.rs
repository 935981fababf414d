//! Frozen: the calls of format 1 between a worker and the leader, and what a coordinator says of itself.
//!
//! What a later worker adds to an offer or to its progress is left out, not refused: a cluster in format 1 does
//! without it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::parts::*;
use super::spec::Spec;
use crate::{ClusterId, Incarnation, TaskId};

#[derive(Serialize, Deserialize)]
pub struct WorkerCall {
    pub cluster: Option<ClusterId>,
    pub worker: String,
    pub incarnation: Incarnation,
    pub ask: Ask,
}

#[derive(Serialize, Deserialize)]
pub enum Ask {
    Join { slots: u32, version: String, again: bool },
    Poll { seen: u64, running: Vec<Progress> },
    Leave,
    Task(TaskId, TaskAsk),
}

#[derive(Serialize, Deserialize)]
pub enum TaskAsk {
    Report { number: u64, report: Report },
    Publish(Offer),
    Propose(Vec<Field>),
    Compacted(Vec<Segment>),
    Retried { segments: Vec<Segment>, dead_letters: Vec<Segment> },
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Started(Offsets),
    Reading,
    Paused { reason: PauseReason, offsets: Offsets, obeys: Option<u64> },
    Publishing(Offsets),
    Ended(Ending),
}

#[derive(Serialize, Deserialize)]
pub enum Ending {
    Failed(String),
    Halt(String),
    OffsetsMissing(String),
    Suspended,
}

#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub number: u64,
    pub spans: BTreeMap<i32, CountedSpan>,
    pub segments: Vec<Segment>,
    pub dead_letters: Vec<Segment>,
    pub last: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Accepted,
    AlreadyYours,
    Wait,
    Rewind,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    Transaction,
    Slot,
    Broker,
    Warehouse,
    Registry,
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub task: TaskId,
    pub offsets: Offsets,
    pub steps: u64,
    pub trouble: Option<(Wait, String)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Answer {
    Joined { cluster: ClusterId, warehouse: String },
    Tasks { seq: u64, tasks: Vec<TaskId>, changed: Vec<Assignment> },
    Left,
    Task { verdict: Option<Verdict>, assignment: Option<Box<Assignment>> },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub task: TaskId,
    pub seq: u64,
    pub supervisor_id: u64,
    pub epoch: u32,
    pub topic_id: String,
    pub spec: Spec,
    pub spec_version: u32,
    pub schema: Schema,
    pub layout: Layout,
    pub phase: Phase,
    pub duty: Duty,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Duty {
    Read(Reading),
    Compact { table: TableKind, inputs: Vec<Vec<Segment>> },
    Retry { inputs: Vec<Segment> },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    pub flow: Flow,
    pub floor: Offsets,
    pub boundaries: Vec<Offsets>,
    pub then: AtEnd,
    pub follows: bool,
    pub recorded: Offsets,
    pub pause: Option<u64>,
    pub stop: bool,
}

#[derive(Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: String,
    pub address: String,
    pub id: u64,
    pub cluster: Option<ClusterId>,
    pub version: String,
    pub format: u32,
    pub leader: Option<String>,
}
