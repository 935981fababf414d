//! Coordinators and workers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::state::{SLOT, State};
use crate::{ClusterId, Head, Seq, TaskId};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClusterStatus {
    pub id: ClusterId,
    /// The leader's name.
    pub leader: String,
    pub term: u64,
    pub members: Vec<MemberStatus>,
    pub workers: Vec<WorkerStatus>,
    pub warehouse: String,
    /// What it stores and sends. `stoplog cluster upgrade` raises it.
    pub format: u32,
    /// The last event.
    pub head: Head,
    /// The last event that is in the warehouse's archive.
    pub archived: Seq,
    /// Why the archive is behind, if it is failing.
    pub archive_error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemberStatus {
    pub name: String,
    pub address: String,
    /// False for a learner.
    pub voter: bool,
    /// Whether it answered the leader's last probe.
    pub reachable: bool,
    pub version: Option<String>,
    /// The newest format that it supports. Below the cluster's, it takes no part.
    #[serde(default)]
    pub format: Option<u32>,
    /// The Raft entries that it lacks.
    pub lag: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkerStatus {
    pub name: String,
    pub version: String,
    /// The newest format that it supports.
    #[serde(default)]
    pub format: Option<u32>,
    pub slots: u32,
    /// What its tasks take. Quiet ones share a slot.
    #[serde(default)]
    pub slots_used: Option<f64>,
    pub tasks: Vec<TaskId>,
    pub drained: bool,
    /// Why it takes no tasks, if its disk or its way to the warehouse fails.
    #[serde(default)]
    pub fault: Option<String>,
}

impl WorkerStatus {
    /// A coordinator of release 0.1.0 gives each task a whole slot, and does not say.
    pub fn used(&self) -> f64 {
        self.slots_used.unwrap_or(self.tasks.len() as f64)
    }

    pub fn all(state: &State) -> Vec<Self> {
        let status = |(name, worker): (&String, &crate::state::Worker)| Self {
            name: name.clone(),
            version: worker.release().into(),
            format: Some(worker.format()),
            slots: worker.slots,
            slots_used: Some(f64::from(worker.taken()) / f64::from(SLOT)),
            tasks: worker.tasks.iter().copied().collect(),
            drained: state.drained.contains(name),
            fault: worker.fault.clone(),
        };
        state.workers.iter().map(status).collect()
    }
}

/// What one coordinator says of itself, with or without a quorum.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NodeStatus {
    pub name: String,
    /// Where its peers reach it.
    pub address: String,
    /// Its Raft id, drawn with its data directory.
    pub id: u64,
    pub cluster: Option<ClusterId>,
    pub version: String,
    /// The newest format version that it supports.
    pub format: u32,
    /// Who it takes for the leader, which may be out of date.
    pub leader: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InitRequest {
    /// An absolute directory, or an `s3://`, `gs://` or `abfss://` URL.
    pub warehouse: String,
    /// Every founding coordinator, including the one that is asked.
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddMember {
    pub address: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TransferLeader {
    pub name: String,
}
