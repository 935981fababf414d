//! Questions put to the event log.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{SupervisorStatus, WorkerStatus};
use crate::event::Event;
use crate::state::State;
use crate::status::Soft;
use crate::text::words;
use crate::{ClusterId, Epoch, Hash, Head, Offset, Partition, Record, Seq, Span, TaskId, Time};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct EventQuery {
    /// Only events after this sequence number.
    pub after: Option<Seq>,
    /// At most this many: 1,000 by default, and 10,000 at most.
    pub limit: Option<usize>,
    pub supervisor: Option<String>,
    pub task: Option<TaskId>,
    /// One type, or several separated by commas.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub since: Option<Time>,
    /// When there is nothing to return, waits this many milliseconds (5,000 at most) for an event.
    pub wait: Option<u64>,
    /// Only events before this time.
    pub until: Option<Time>,
    /// Only events before this sequence number.
    pub before: Option<Seq>,
    /// Who asked: a token's name, `leader NAME` or `worker NAME`.
    pub actor: Option<String>,
    /// Which events come first: the oldest by default.
    pub order: Option<Order>,
}

words!(Order, "kebab-case", { Oldest, Newest });

/// Whether `asked`, as a person typed it, names the event type `kind`.
fn is_kind(asked: &str, kind: &str) -> bool {
    asked.trim().eq_ignore_ascii_case(kind)
}

impl EventQuery {
    /// Refuses a type that no event has, which would otherwise look like a quiet log.
    pub fn check(&self) -> Result<(), String> {
        let known = Event::kinds();
        match self.asked_kinds().find(|kind| !known.iter().any(|known| is_kind(kind, known))) {
            Some(kind) => Err(format!("there is no event type {kind:?}. Known: {}", known.join(", "))),
            None => Ok(()),
        }
    }

    /// The types that it asks for. Empty for all.
    pub fn kinds(&self) -> BTreeSet<&'static str> {
        let is_asked = |known: &&'static str| self.asked_kinds().any(|kind| is_kind(kind, known));
        Event::kinds().iter().copied().filter(is_asked).collect()
    }

    fn asked_kinds(&self) -> impl Iterator<Item = &str> {
        self.kind.iter().flat_map(|kinds| kinds.split(','))
    }

    pub fn matches(&self, record: &Record) -> bool {
        self.supervisor.as_ref().is_none_or(|name| record.supervisor.as_ref() == Some(name))
            && self.task.is_none_or(|task| record.event.tasks().contains(&task))
            && (self.kind.is_none() || self.asked_kinds().any(|kind| is_kind(kind, record.kind())))
            && self.since.is_none_or(|since| record.time >= since)
            && self.until.is_none_or(|until| record.time < until)
            && self.actor.as_ref().is_none_or(|actor| actor.trim().eq_ignore_ascii_case(&record.actor))
    }
}

/// The state as of one event, without soft state such as lag.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StateSummary {
    pub seq: Seq,
    pub time: Time,
    /// The hash of that event.
    pub hash: Hash,
    /// The hash of the whole state.
    pub digest: Hash,
    pub cluster: Option<ClusterId>,
    pub workers: Vec<WorkerStatus>,
    pub supervisors: Vec<SupervisorStatus>,
}

impl StateSummary {
    pub fn of(state: &State) -> Self {
        let soft = Soft { now: state.time, ..Soft::default() };
        Self {
            seq: state.head.seq,
            time: state.time,
            hash: state.head.hash,
            digest: state.digest(),
            cluster: state.cluster,
            workers: WorkerStatus::all(state),
            supervisors: state
                .supervisors
                .values()
                .filter(|supervisor| supervisor.fan_in().is_none())
                .map(|supervisor| SupervisorStatus::with_children(state, supervisor, &mut |_| soft.clone()))
                .collect(),
        }
    }
}

words!(
    /// What became of a Kafka offset.
    Fate, "kebab-case", {
        Row,
        DeadLetter,
        /// Published, and no row: a counted tombstone, a transaction marker, or an aborted or compacted record.
        NoRecord,
        /// Published, and in no current file; `retain` has dropped files that held its span. Or Kafka dropped it unread.
        Expired,
        Gap,
        Owed,
        NotYetRead,
        BeforeStart,
        /// Published, and its key has since been deleted; or another writer has deleted it from its outside table.
        Deleted,
        /// Published, and no row: `where` kept none, or `split` found none.
        Filtered,
        /// Published, and a later record of its key is the row of its keyed table.
        Replaced,
        /// Published, and yet to be applied to its keyed table.
        Unresolved,
        /// Published, and then removed by an erase.
        Erased,
        /// A dead letter that an operator has dropped.
        Discarded,
    }
);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub supervisor: String,
    pub epoch: Epoch,
    pub partition: Partition,
    pub offset: Offset,
    pub fate: Fate,
    /// The fate in a sentence.
    pub summary: String,
    /// The file that holds it now.
    pub file: Option<String>,
    /// The span that accounted for it.
    pub span: Option<Span>,
    pub task: Option<TaskId>,
    pub worker: Option<String>,
    pub spec_version: Option<u32>,
    /// The events that moved it, oldest first.
    pub events: Vec<Value>,
    /// In a keyed table, the record that is now the last of its key, if that is another one.
    #[serde(default)]
    pub by: Option<RecordPlace>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordPlace {
    pub topic: String,
    pub partition: Partition,
    pub offset: Offset,
}

/// The result of `stoplog verify`, to be stored as an event.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verification {
    /// The last event that was checked.
    pub head: Head,
    /// What was checked, in words.
    pub scope: String,
    pub fault: Option<String>,
}
