//! A table's metadata file, in Iceberg's format version 2.
//!
//! The `iceberg` crate's builder is not used for it: that assigns ids of its own and reads the wall clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::{MAIN_BRANCH, MetadataLog, PartitionSpec, SchemaRef, SnapshotLog, SortOrder};
use serde::{Deserialize, Serialize};
use stoplog_model::{Hash, Time};

use super::Projection;
use super::types::TableTypes;
use crate::error::Cause;

/// The snapshots that a table keeps, however young they are. Every commit and every reader pays for each.
pub const SNAPSHOTS_MAX: usize = 100;

/// The earlier metadata files that a table lists, and so keeps.
const METADATA_LOG_MAX: usize = 10;

/// What Iceberg records for a table that has never had a partition field.
const NO_PARTITION_FIELD: i32 = 999;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    format_version: u8,
    table_uuid: String,
    location: String,
    pub last_sequence_number: i64,
    last_updated_ms: i64,
    last_column_id: i32,
    current_schema_id: i32,
    schemas: Vec<SchemaRef>,
    default_spec_id: i32,
    partition_specs: Vec<PartitionSpec>,
    last_partition_id: i32,
    default_sort_order_id: i64,
    sort_orders: Vec<SortOrder>,
    properties: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_snapshot_id: Option<i64>,
    refs: BTreeMap<String, Branch>,
    /// Oldest first, each the parent of the next. The last is the current one.
    pub snapshots: Vec<Arc<Snapshot>>,
    snapshot_log: Vec<SnapshotLog>,
    pub metadata_log: Vec<MetadataLog>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_snapshot_id: Option<i64>,
    sequence_number: i64,
    timestamp_ms: i64,
    schema_id: i32,
    pub manifest_list: String,
    pub summary: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Branch {
    snapshot_id: i64,
    r#type: String,
}

impl Metadata {
    pub fn new(projection: &Projection, location: String) -> Self {
        let Hash(seed) = Hash::of(&[&projection.cluster.0.to_le_bytes(), projection.directory.as_bytes()]);
        let uuid = uuid::Builder::from_random_bytes(std::array::from_fn(|at| seed[at])).into_uuid();
        Self {
            format_version: 2,
            table_uuid: uuid.to_string(),
            location,
            sort_orders: vec![SortOrder::unsorted_order()],
            properties: [("write.parquet.compression-codec".into(), "zstd".into())].into(),
            ..Self::default()
        }
    }

    /// The start of the next version, given where this one is.
    pub fn successor(&self, location: String) -> Self {
        let mut next = self.clone();
        next.metadata_log.push(MetadataLog { metadata_file: location, timestamp_ms: self.last_updated_ms });
        next.metadata_log.drain(..next.metadata_log.len().saturating_sub(METADATA_LOG_MAX));
        next
    }

    /// Takes on the projection's time, schema and layouts. A table's time never steps back.
    pub fn update(&mut self, projection: &Projection, types: &TableTypes) -> Result<(), Cause> {
        types.manifest_spec(projection.layout)?;
        self.last_updated_ms = self.last_updated_ms.max(projection.now.0);
        self.last_column_id = self.last_column_id.max(projection.schema.last_field_id);
        self.current_schema_id = projection.schema.id;
        self.schemas.retain(|schema| schema.schema_id() != projection.schema.id);
        self.schemas.push(types.schema.clone());
        self.default_spec_id = projection.layout;
        self.partition_specs = types.specs.values().cloned().collect();
        let highest = types.specs.values().filter_map(PartitionSpec::highest_field_id).max();
        self.last_partition_id = highest.unwrap_or(NO_PARTITION_FIELD);
        Ok(())
    }

    pub fn current(&self) -> Option<&Snapshot> {
        self.snapshots.last().map(Arc::as_ref)
    }

    pub fn push(&mut self, snapshot_id: i64, manifest_list: String, summary: BTreeMap<String, String>) {
        // No two snapshots share a time, so that travelling to one has a single answer.
        let earliest = self.current().map_or(i64::MIN, |parent| parent.timestamp_ms + 1);
        self.last_updated_ms = self.last_updated_ms.max(earliest);
        self.last_sequence_number += 1;
        self.snapshots.push(Arc::new(Snapshot {
            snapshot_id,
            parent_snapshot_id: self.current_snapshot_id.replace(snapshot_id),
            sequence_number: self.last_sequence_number,
            timestamp_ms: self.last_updated_ms,
            schema_id: self.current_schema_id,
            manifest_list,
            summary,
        }));
        self.snapshot_log.push(SnapshotLog { snapshot_id, timestamp_ms: self.last_updated_ms });
        self.refs.insert(MAIN_BRANCH.into(), Branch { snapshot_id, r#type: "branch".into() });
    }

    /// Drops old snapshots and the schemas that only they used. Returns when the next is due to go.
    pub fn expire(&mut self, now: Time, keep: Duration) -> Option<Time> {
        let expiry = |snapshot: &Arc<Snapshot>| Time(snapshot.timestamp_ms) + keep;
        let past = &self.snapshots[..self.snapshots.len().saturating_sub(1)];
        let too_old = past.iter().take_while(|snapshot| expiry(snapshot) <= now).count();
        let expired = too_old.max(self.snapshots.len().saturating_sub(SNAPSHOTS_MAX));
        let next = past.get(expired).map(expiry);
        self.snapshots.drain(..expired);
        self.snapshot_log.drain(..self.snapshot_log.len().saturating_sub(self.snapshots.len()));
        let used: BTreeSet<_> = self.snapshots.iter().map(|snapshot| snapshot.schema_id).collect();
        self.schemas
            .retain(|schema| schema.schema_id() == self.current_schema_id || used.contains(&schema.schema_id()));
        next
    }
}
