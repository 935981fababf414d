//! A table: its schema, its files, how far their Iceberg projection has followed, its upkeep and its garbage.

use std::sync::Arc;

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};

use super::{Erasing, Failures, Keyed, Outside, Repairs, Segments};
use crate::event::Rescued;
use crate::format::{Format, is_default};
use crate::schema::{Field, Layout, Origin, Schema, partition_warnings};
use crate::segment::{Segment, TableChange, TableKind};
use crate::spec::Spec;
use crate::{Seq, TaskId, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// With its name, this gives its directories.
    pub id: u64,
    pub name: String,
    pub schema: Arc<Schema>,
    /// Every layout that it has had, by id.
    pub layouts: Arc<Vec<Layout>>,
    pub layout: i32,
    pub rows: Files,
    pub dead_letters: Files,
    /// The one unfinished task that works on its files.
    pub job: Option<TaskId>,
    pub job_failures: Failures,
    /// Dead letters up to this event are to be decoded again.
    pub retry_through: Option<Seq>,
    /// Files up to this event are to be written anew.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewrite_through: Option<Seq>,
    /// Over its life.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rescued: Rescued,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_rescued: Option<Time>,
    pub condemned: OrdMap<String, Condemned>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repairs: Repairs,
    #[serde(default, skip_serializing_if = "is_default")]
    pub erasing: Erasing,
    /// The event that asked for all of its files to be removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub purge: Option<Seq>,
    pub counts: TableCounts,
    /// Its outside catalog has the columns and the partitioning that the current spec asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_fitted: bool,
    /// Why nothing more is read, resolved or committed to an outside catalog until a person acts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub halt: Option<String>,
    /// An operator has said to take its tables as they now are, and the leader has yet to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_accepted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub keyed: Option<Keyed>,
}

/// Totals over a table's life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableCounts {
    pub rows: u64,
    pub bytes: u64,
    pub dead_letters: u64,
    /// Dead letters that a retry turned into rows, which `rows` includes, or filtered; and those that a reread took away.
    pub repaired: u64,
    /// Rows that `retain` dropped, or that a reread took away.
    pub expired: u64,
    /// Records that gave no row, since `where` kept none or `split` found none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filtered: u64,
    /// Those of `rows` that are not the first of their record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra_rows: u64,
    /// Rows that an erase removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub erased: u64,
    /// Dead letters that were erased or discarded, or have expired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub discarded: u64,
}

impl Table {
    pub fn files(&self, kind: TableKind) -> &Files {
        match kind {
            TableKind::Rows => &self.rows,
            TableKind::DeadLetters => &self.dead_letters,
        }
    }

    pub(crate) fn files_mut(&mut self, kind: TableKind) -> &mut Files {
        match kind {
            TableKind::Rows => &mut self.rows,
            TableKind::DeadLetters => &mut self.dead_letters,
        }
    }

    pub fn directory(&self, kind: TableKind) -> String {
        kind.directory(&self.name, self.id)
    }

    /// Of rows and of dead letters.
    pub fn segment_count(&self) -> usize {
        self.rows.segments.len() + self.dead_letters.segments.len()
    }

    pub fn current_layout(&self) -> &Layout {
        &self.layouts[self.layout as usize]
    }

    /// Whether a declared column takes the values of the inferred `column`, so that those it rescues are not missed.
    pub fn has_declared_copy(&self, column: &str) -> bool {
        let takes_them = |field: &Field| match &field.origin {
            Origin::Value { path, inferred: false, .. } => field.name != column && path.join(".") == column,
            _ => false,
        };
        self.schema.fields.iter().any(takes_them)
    }

    /// What is odd about the `partition_by` of `spec`, going by the rows that the table has.
    pub fn partition_warnings(&self, spec: &Spec, format: Format) -> Vec<String> {
        let partitions = self.rows.segments.latest_partitions();
        let mut warnings = partition_warnings(spec, &self.schema, self.current_layout(), partitions);
        for by in spec.table.partition_by.iter().filter(|by| by.awaits_upgrade(&self.schema, format)) {
            warnings.push(format!("table.partition_by: `{by}` has no effect until you run `stoplog cluster upgrade`"));
        }
        warnings
    }

    /// The files that a rewrite has yet to replace.
    pub fn to_rewrite(&self, kind: TableKind) -> impl Iterator<Item = &StoredSegment> {
        let older = move |through| self.files(kind).segments.values().filter(move |stored| stored.seq <= through);
        self.rewrite_through.into_iter().flat_map(older).map(Arc::as_ref)
    }

    /// Whether Iceberg shows all that the log has, of rows and of dead letters.
    pub fn is_projected(&self) -> bool {
        self.rows.is_projected() && self.dead_letters.is_projected() && self.unresolved_blocks() == 0
    }
}

/// The segments of a table's rows, or of its dead letters. Each is an Iceberg table of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    pub segments: Segments,
    /// The changes that the projection lacks, oldest first.
    pub unprojected: Vector<(Seq, Arc<TableChange>)>,
    /// The last event that the projection has to show.
    pub changed: Seq,
    /// The last event that it does show.
    pub projected: Seq,
    /// The current metadata file and its version; None and 0 before the first projection.
    pub metadata: Option<String>,
    pub version: u64,
    /// When the metadata next has a snapshot to expire.
    pub next_expiry: Option<Time>,
    pub complete_through: Option<Time>,
    /// Set once it is in an outside catalog. `segments` then has only the files that no other writer has touched.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outside: Option<Outside>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSegment {
    pub segment: Segment,
    /// The event that added it.
    pub seq: Seq,
    pub time: Time,
    /// How often its rows have been merged.
    pub level: u8,
}

/// When a file was found to be of no more use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condemned {
    pub seq: Seq,
    pub time: Time,
}

impl Files {
    pub fn is_projected(&self) -> bool {
        self.projected >= self.changed
    }

    /// Whether a reader of the projection sees every row that has been published.
    pub fn shows_all_rows(&self) -> bool {
        self.metadata.is_some() && self.unprojected.iter().all(|(_, change)| change.same_rows)
    }

    /// The segments at `paths`, if all of them are still in the table.
    pub fn current(&self, paths: &[String]) -> Option<Vec<Segment>> {
        paths.iter().map(|path| Some(self.segments.get(path)?.segment.clone())).collect()
    }
}
