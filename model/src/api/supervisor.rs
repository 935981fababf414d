//! Supervisors and their tables.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CatalogStatus, DamagedFile, EraseStatus, RereadStatus, TaskStatus};
use crate::event::Breaker;
use crate::protocol::Wait;
use crate::spec::{Identifier, Position};
use crate::state::Gap;
use crate::text::words;
use crate::{Epoch, Hash, Offset, Offsets, Partition, Seq, Span, Time};

words!(SupervisorState, "kebab-case", { Pending, Running, Suspended, Completed, Unhealthy, Halted });
words!(BackfillState, "kebab-case", { Waiting, Running });
words!(Change, "kebab-case", { Created, Updated, Unchanged, Deleted });

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SupervisorStatus {
    pub name: String,
    pub id: u64,
    /// Or its pattern, or its list with commas.
    pub topic: String,
    /// For a spec with `topics` or `pattern`: each topic that it has a child for. Its totals are theirs together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<TopicStatus>,
    /// Whether its spec has `topics` or `pattern`.
    #[serde(default)]
    pub several_topics: bool,
    /// Whether it makes a table per topic, and has none itself.
    #[serde(default)]
    pub template: bool,
    /// The supervisor whose `topics` or `pattern` made it.
    #[serde(default)]
    pub parent: Option<String>,
    pub state: SupervisorState,
    /// The cause, when it is unhealthy or halted.
    pub error: Option<String>,
    pub waiting_on: Vec<Wait>,
    /// Every lasting fault, the gravest first.
    #[serde(default)]
    pub problems: Vec<Problem>,
    /// What does not hold it up, but may not be what its owner wants.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub spec_version: u32,
    pub epoch: Epoch,
    /// Offsets between the cursor and the last stable offset. Null until Kafka has been seen.
    pub lag: Option<u64>,
    /// The age of the oldest unread record.
    pub lag_seconds: Option<f64>,
    /// When Kafka was last seen, which is what `lag` is as of.
    pub observed_at: Option<Time>,
    pub cursor: Offsets,
    pub partitions: Vec<PartitionStatus>,
    /// Rows published, less those that `retain` dropped or an erase removed. Of a keyed table, its live rows.
    pub rows: u64,
    /// Dead letters that no retry has repaired, and nobody has discarded.
    pub dead_letters: u64,
    pub tombstones: u64,
    /// Records that gave no row, since `where` kept none or `split` found none.
    #[serde(default)]
    pub filtered: u64,
    /// Rows that `split` has published beyond one for each record.
    #[serde(default)]
    pub extra_rows: u64,
    /// Rows that erases have removed.
    #[serde(default)]
    pub erased: u64,
    /// Its unfinished erases, and discards of dead letters.
    #[serde(default)]
    pub erases: Vec<EraseStatus>,
    /// Values that went to `_rescued`.
    #[serde(default)]
    pub rescued: u64,
    /// The same, by the column that they did not fit.
    #[serde(default)]
    pub rescued_by_column: BTreeMap<String, u64>,
    /// Bytes of Parquet published.
    pub bytes: u64,
    pub published_at: Option<Time>,
    /// Everything committed in Kafka before this time is accounted for, and its rows are in the Iceberg table.
    pub complete_through: Option<Time>,
    /// `tasks.count`, or what "auto" has come to.
    #[serde(default)]
    pub task_count: u32,
    /// How many of its live tasks make a slot.
    #[serde(default)]
    pub tasks_per_slot: u32,
    /// Unfinished live and backfill tasks.
    pub tasks: Vec<TaskStatus>,
    /// Unfinished work on its files, such as a compaction.
    pub jobs: Vec<TaskStatus>,
    pub retrying_dead_letters: bool,
    pub backfills: Vec<BackfillStatus>,
    pub backfill_paused: bool,
    /// The open breakers.
    pub breakers: Vec<Breaker>,
    pub gaps: Vec<Gap>,
    pub columns: Vec<ColumnStatus>,
    pub table: TableStatus,
}

/// One of several topics. The status of `supervisor` has the rest.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TopicStatus {
    pub topic: String,
    /// The child that reads it.
    pub supervisor: String,
    /// False once the spec no longer names it.
    pub matches: bool,
    pub state: SupervisorState,
    pub error: Option<String>,
    pub epoch: Epoch,
    pub lag: Option<u64>,
    pub lag_seconds: Option<f64>,
    /// Offsets owed to a backfill.
    pub owed: u64,
    /// In a table of several topics, these two are as published, before any retry or `retain`.
    pub rows: u64,
    pub dead_letters: u64,
    pub complete_through: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The worker or coordinator that has it, if it is one node's.
    pub node: Option<String>,
    pub cause: String,
    /// The way on.
    pub help: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartitionStatus {
    pub partition: Partition,
    /// Where this epoch began.
    pub start: Offset,
    pub cursor: Offset,
    /// The furthest end assigned to a live group.
    pub assigned: Offset,
    pub low_watermark: Option<Offset>,
    pub last_stable: Option<Offset>,
    pub high_watermark: Option<Offset>,
    pub lag: Option<u64>,
    pub lag_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BackfillStatus {
    /// In the status of several topics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    pub state: BackfillState,
    pub since: Time,
    pub owed: BTreeMap<Partition, Span>,
    /// Offsets still owed, of `total` skipped.
    pub remaining: u64,
    pub total: u64,
    /// At the pace so far.
    pub seconds_left: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ColumnStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    /// The spec no longer fills it, so it is null in every new row.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retired: bool,
}

/// The Iceberg projection, which trails the log.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableStatus {
    /// The table's directory. In Stoplog's own catalog, its `metadata/version-hint.text` points at the current metadata.
    /// In another it is empty until the table has been found or created.
    pub location: String,
    pub metadata: Option<String>,
    pub segments: usize,
    /// The last event that the projection shows.
    pub projected: Seq,
    /// The changes to its files that the projection does not show yet.
    pub behind: usize,
    /// The S3 service as the leader reaches it, unless that is Amazon's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub s3_endpoint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub s3_region: Option<String>,
    /// The files that a rewrite has yet to replace.
    #[serde(default)]
    pub to_rewrite: usize,
    /// How many of both tables' files are known to be missing or altered, and the first hundred of them.
    #[serde(default)]
    pub damaged: usize,
    #[serde(default)]
    pub damaged_files: Vec<DamagedFile>,
    /// Its latest repair, reprocessing or removal of doubles.
    #[serde(default)]
    pub reread: Option<RereadStatus>,
    /// Its supervisor is deleted, and its files are being removed.
    #[serde(default)]
    pub purging: bool,
    /// The directory of its dead letters.
    #[serde(default)]
    pub dead_letters_location: String,
    /// The outside catalog that has both tables. Null for Stoplog's own.
    #[serde(default)]
    pub catalog: Option<CatalogStatus>,
    /// Their names in the catalog.
    #[serde(default)]
    pub identifier: Identifier,
    #[serde(default)]
    pub dead_letters_identifier: Identifier,
    /// The columns of a keyed table's key, once they are known.
    #[serde(default)]
    pub key: Vec<String>,
    /// Changes that are published, and wait to be applied to a keyed table.
    #[serde(default)]
    pub unresolved: u64,
    /// Rows that its files still hold, and that position deletes hide.
    #[serde(default)]
    pub deleted_rows: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SegmentStatus {
    /// A path or URL that a reader can open.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    pub checksum: Hash,
    /// The event that added it.
    pub seq: Seq,
    #[serde(default)]
    pub added_at: Option<Time>,
    /// Those of its `rows` that a keyed table has since deleted or replaced.
    #[serde(default)]
    pub deleted_rows: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    /// In a table of several topics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    pub epoch: Epoch,
    pub partition: Partition,
    pub offset: Offset,
    pub timestamp: Option<Time>,
    pub reason: String,
    /// The record's size.
    pub bytes: usize,
    /// Its first kilobyte, as text. The dead-letter table has all of it.
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub name: String,
    pub change: Change,
    pub dry_run: bool,
    pub differences: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResetRequest {
    pub to: Position,
    #[serde(default)]
    pub reason: String,
    /// Confirms a reset that opens a new epoch.
    #[serde(default)]
    pub yes: bool,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AcceptTruncateRequest {
    /// The first offset after the truncate, in each other partition where Kafka's timestamps leave it in doubt.
    pub after: Offsets,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reset {
    pub dry_run: bool,
    /// The epoch afterwards.
    pub epoch: Epoch,
    pub from: Offsets,
    pub to: Offsets,
    pub gaps: Vec<Gap>,
    pub warning: Option<String>,
}
