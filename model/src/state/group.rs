//! Partitions that are read together, and the failures that make their next task wait.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::{AtEnd, Flow};
use crate::spec::StoredSpec;
use crate::{GroupId, Offsets, TaskId, Time};

const BACKOFF_FIRST: Duration = Duration::from_millis(250);
const BACKOFF_MAX: Duration = Duration::from_secs(30);

/// Partitions that are read together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub id: GroupId,
    pub flow: Flow,
    pub spec: StoredSpec,
    pub spec_version: u32,
    pub opened_at: Time,
    /// When its ends were last set, or its predecessors'.
    pub cut_at: Time,
    /// The furthest assigned ends. Its keys are the group's partitions.
    pub ends: Offsets,
    /// The assigned ends that the cursor has not reached, nearest first.
    pub boundaries: Vec<Offsets>,
    pub then: AtEnd,
    /// Its unfinished tasks.
    pub tasks: BTreeSet<TaskId>,
    pub last_publisher: Option<TaskId>,
    pub failures: Failures,
}

impl Group {
    pub fn shares_partitions(&self, partitions: &Offsets) -> bool {
        self.ends.keys().any(|partition| partitions.contains_key(partition))
    }
}

/// Tasks that failed one after the other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failures {
    pub count: u32,
    pub at: Time,
    pub reason: String,
}

impl Failures {
    pub fn allow_retry(&self, now: Time) -> bool {
        let wait = || BACKOFF_FIRST.saturating_mul(2u32.saturating_pow(self.count - 1)).min(BACKOFF_MAX);
        self.count == 0 || now >= self.at + wait() || self.at.is_far_after(now)
    }
}
