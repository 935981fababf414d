//! One topic into one table: its cursors, and the groups that read on from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use imbl::{OrdMap, Vector};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condemned, Table};
use crate::event::{AtEnd, Breaker, Flow, GapCause, HaltCause};
use crate::schema::{Layout, Schema};
use crate::segment::TableKind;
use crate::span::reaches;
use crate::spec::StoredSpec;
use crate::{Epoch, GroupId, Offset, Offsets, Partition, Seq, Span, TaskId, Time};

const BACKOFF_FIRST: Duration = Duration::from_millis(250);
const BACKOFF_MAX: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supervisor {
    pub id: u64,
    pub created_at: Time,
    /// The last event about it.
    pub changed: Seq,
    pub spec: StoredSpec,
    pub spec_version: u32,
    pub schema: Arc<Schema>,
    /// Every layout that the table has had, by id.
    pub layouts: Arc<Vec<Layout>>,
    pub layout: i32,
    pub suspended: bool,
    pub halt: Option<Halt>,
    /// 0 until the start offsets are recorded.
    pub epoch: Epoch,
    pub topic_id: String,
    /// Where this epoch began.
    pub start: Offsets,
    pub cursor: Offsets,
    /// The spec's `stop`, once it is known in offsets.
    pub stop: Option<Offsets>,
    /// No group opens on a look at Kafka that was taken before this event.
    pub look_after: Seq,
    pub gaps: Vector<Gap>,
    pub groups: OrdMap<GroupId, Arc<Group>>,
    /// The unfinished compaction or retry.
    pub job: Option<TaskId>,
    pub job_failures: Failures,
    /// Dead letters up to this event are to be decoded again.
    pub retry_through: Option<Seq>,
    pub backfill: Option<Backfill>,
    pub backfill_paused: bool,
    /// The open breakers.
    pub breakers: Vec<Breaker>,
    pub rows: Table,
    pub dead_letters: Table,
    pub condemned: OrdMap<String, Condemned>,
    pub counts: Counts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub cause: HaltCause,
    pub error: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub epoch: Epoch,
    pub partition: Partition,
    pub start: Offset,
    pub end: Offset,
    pub cause: GapCause,
    pub reason: String,
}

/// Totals over a supervisor's life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub rows: u64,
    pub bytes: u64,
    pub dead_letters: u64,
    /// Dead letters that a retry turned into rows, which `rows` includes.
    pub repaired: u64,
    pub tombstones: u64,
    /// Rows that `retain` dropped.
    pub expired: u64,
    /// Ended tasks, in the order of [`crate::event::Outcome::ALL`].
    pub outcomes: [u64; 4],
    pub skips: u64,
    pub retriggers: u64,
    pub published_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backfill {
    /// What is still owed. A span's start is the backfill's cursor; a span that is paid stays, empty.
    pub owed: BTreeMap<Partition, Span>,
    pub total: u64,
    pub since: Time,
}

impl Backfill {
    pub fn remaining(&self) -> u64 {
        self.owed.values().map(|span| span.len()).sum()
    }
}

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

impl Supervisor {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn is_active(&self) -> bool {
        !self.suspended && self.halt.is_none()
    }

    pub fn table(&self, kind: TableKind) -> &Table {
        match kind {
            TableKind::Rows => &self.rows,
            TableKind::DeadLetters => &self.dead_letters,
        }
    }

    pub fn directory(&self, kind: TableKind) -> String {
        kind.directory(self.name(), self.id)
    }

    pub fn current_layout(&self) -> &Layout {
        &self.layouts[self.layout as usize]
    }

    pub fn owed(&self) -> impl Iterator<Item = (Partition, Span)> {
        let spans = self.backfill.iter().flat_map(|backfill| &backfill.owed);
        spans.map(|(partition, span)| (*partition, *span)).filter(|(_, span)| !span.is_empty())
    }

    /// The first offset of `partition` that `flow` has not accounted for.
    pub fn cursor_of(&self, flow: Flow, partition: Partition) -> Option<Offset> {
        match flow {
            Flow::Live => self.cursor.get(&partition).copied(),
            Flow::Backfill => Some(self.backfill.as_ref()?.owed.get(&partition)?.start),
        }
    }

    /// The offset that `flow` may not read past, if there is one.
    pub fn limit_of(&self, flow: Flow, partition: Partition) -> Option<Offset> {
        match flow {
            Flow::Live => self.stop.as_ref().map(|stop| stop.get(&partition).copied().unwrap_or(0)),
            Flow::Backfill => Some(self.backfill.as_ref()?.owed.get(&partition)?.end),
        }
    }

    /// The cursors of a group's partitions.
    pub fn cursors(&self, group: &Group) -> Offsets {
        group.ends.keys().filter_map(|partition| Some((*partition, self.cursor_of(group.flow, *partition)?))).collect()
    }

    /// The offsets below which everything is accounted for, owed spans being not.
    pub fn frontier(&self) -> Offsets {
        self.cursor.clone().into_iter().chain(self.owed().map(|(partition, span)| (partition, span.start))).collect()
    }

    pub fn groups_of(&self, flow: Flow) -> impl Iterator<Item = &Arc<Group>> {
        self.groups.values().filter(move |group| group.flow == flow)
    }

    /// The groups that must end before this one publishes.
    pub fn predecessors<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a Arc<Group>> {
        let finishing = self.groups_of(group.flow).filter(|other| other.then == AtEnd::Finish);
        finishing.filter(|other| other.id < group.id && other.shares_partitions(&group.ends))
    }

    pub fn has_predecessors(&self, group: &Group) -> bool {
        self.predecessors(group).next().is_some()
    }

    pub fn has_successors(&self, group: &Group) -> bool {
        group.then == AtEnd::Finish
            && self.groups_of(group.flow).any(|other| other.id > group.id && other.shares_partitions(&group.ends))
    }

    /// Where a group's unpublished data starts: at its predecessors' final ends, and otherwise at the cursor.
    /// So when a predecessor closes early, its successors' start moves back with no further event.
    pub fn floor(&self, group: &Group) -> Offsets {
        let mut floor = self.cursors(group);
        for (partition, end) in self.predecessors(group).flat_map(|predecessor| &predecessor.ends) {
            floor.entry(*partition).and_modify(|start| *start = *end);
        }
        floor
    }

    /// Whether everything up to the spec's `stop` is accounted for.
    pub fn has_read_to_stop(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| reaches(&self.cursor, stop))
            && self.backfill.is_none()
            && self.groups.is_empty()
    }

    /// Its unfinished reading tasks.
    pub fn task_ids(&self) -> impl Iterator<Item = &TaskId> {
        self.groups.values().flat_map(|group| &group.tasks)
    }
}
