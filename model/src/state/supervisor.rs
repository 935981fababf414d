//! A supervisor: the spec that ties a source to a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Children, Parent, Source, Table, Worker};
use crate::format::is_default;
use crate::spec::StoredSpec;
use crate::{Incarnation, Seq, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supervisor {
    pub id: u64,
    pub created_at: Time,
    /// The last event about it.
    pub changed: Seq,
    pub spec: StoredSpec,
    pub spec_version: u32,
    pub suspended: bool,
    /// Its ended tasks, in the order of [`crate::event::Outcome::ALL`].
    pub outcomes: [u64; 4],
    pub source: Arc<Source>,
    pub table: Arc<Table>,
    /// Where its tasks have failed or got stuck, until that worker is restarted or gets one of them done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub avoided_workers: BTreeMap<String, Incarnation>,
    /// Its consumer group was named in format 2, so offsets there that lack Stoplog's mark are someone else's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spares_foreign_offsets: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<Parent>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub children: Children,
}

impl Supervisor {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn is_active(&self) -> bool {
        !self.suspended && !self.is_halted()
    }

    pub fn avoids(&self, name: &str, worker: &Worker) -> bool {
        self.avoided_workers.get(name) == Some(&worker.incarnation)
    }

    pub fn is_halted(&self) -> bool {
        self.source.halt.is_some() || self.table.halt.is_some() || self.spec.problem().is_some()
    }

    /// Why it reads nothing until a person acts.
    pub fn halt_reason(&self) -> Option<String> {
        match self.spec.problem() {
            Some(problem) => Some(format!("its stored spec cannot be read: {problem}; apply a corrected spec")),
            None => self.table.halt.clone().or_else(|| self.source.halt.as_ref().map(|halt| halt.error.clone())),
        }
    }
}
