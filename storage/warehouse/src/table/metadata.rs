//! A table's metadata file, in Iceberg's format version 2 or 3.
//!
//! The `iceberg` crate's builder is not used for it: that assigns ids of its own and reads the wall clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::{
    MAIN_BRANCH, MetadataLog, NullOrder, PartitionSpec, SchemaRef, SnapshotLog, SortDirection, SortField, SortOrder,
    Transform,
};
use serde::{Deserialize, Serialize};
use stoplog_model::schema::SortKey;
use stoplog_model::segment::is_misnamed;
use stoplog_model::spec::IcebergVersion;
use stoplog_model::{Hash, Time};

use super::Projection;
use super::clock::Clock;
use super::expiry;
use super::snapshot::NewList;
use super::types::TableTypes;
use crate::error::Cause;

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
    /// Only version 3 numbers its rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<u64>,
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
    /// Oldest first. The last is the current one.
    pub snapshots: Vec<Arc<Snapshot>>,
    snapshot_log: Vec<SnapshotLog>,
    pub metadata_log: Vec<MetadataLog>,
    /// The table's time in the version before.
    #[serde(skip)]
    time_before: Time,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_snapshot_id: Option<i64>,
    sequence_number: i64,
    timestamp_ms: i64,
    schema_id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_row_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    added_rows: Option<u64>,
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
    pub fn new(projection: &Projection) -> Self {
        let Hash(seed) = Hash::of(&[&projection.cluster.0.to_le_bytes(), projection.directory.as_bytes()]);
        let uuid = uuid::Builder::from_random_bytes(std::array::from_fn(|at| seed[at])).into_uuid();
        Self {
            table_uuid: uuid.to_string(),
            last_updated_ms: projection.now.0,
            sort_orders: vec![SortOrder::unsorted_order()],
            ..Self::default()
        }
    }

    /// The start of the next version, given where this one is.
    pub fn successor(&self, location: String) -> Self {
        let mut next = self.clone();
        next.metadata_log.push(MetadataLog { metadata_file: location, timestamp_ms: self.last_updated_ms });
        // Unlisted, they are swept. ClickHouse cannot open the table by its path while one is left.
        next.metadata_log.retain(|entry| !is_misnamed(&entry.metadata_file));
        next.metadata_log.drain(..next.metadata_log.len().saturating_sub(METADATA_LOG_MAX));
        next
    }

    /// Takes on the projection's version, time, schema and layouts.
    pub fn update(&mut self, projection: &Projection, types: &TableTypes, location: String) -> Result<(), Cause> {
        types.manifest_spec(projection.layout)?;
        // Manifests and segments keep their plain paths, since release 0.1.0 cannot go on from any others.
        self.location = location;
        self.format_version = self.format_version.max(projection.iceberg_version.number());
        if projection.iceberg_version == IcebergVersion::V3 {
            self.next_row_id.get_or_insert(0);
        }
        self.set_properties(&projection.properties);
        self.set_sort_order(&projection.sort_order);
        self.set_time(projection.now, projection.keep_snapshots);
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

    /// Stoplog's own are the only ones that outlast their removal from the spec.
    fn set_properties(&mut self, of_spec: &BTreeMap<String, String>) {
        self.properties.retain(|key, _| key.starts_with("stoplog."));
        self.properties.insert("write.parquet.compression-codec".into(), "zstd".into());
        self.properties.extend(of_spec.clone());
    }

    /// No file names an order, so only the current one is kept.
    fn set_sort_order(&mut self, keys: &[SortKey]) {
        let field = |key: &SortKey| SortField {
            source_id: key.column_id,
            transform: Transform::Identity,
            direction: if key.is_descending { SortDirection::Descending } else { SortDirection::Ascending },
            null_order: if key.is_descending { NullOrder::Last } else { NullOrder::First },
        };
        let fields: Vec<_> = keys.iter().map(field).collect();
        let known = self.sort_orders.iter().find(|order| order.fields == fields).map(|order| order.order_id);
        self.default_sort_order_id = known.unwrap_or(self.default_sort_order_id + 1);
        self.sort_orders = vec![SortOrder::unsorted_order()];
        if !fields.is_empty() {
            self.sort_orders.push(SortOrder { order_id: self.default_sort_order_id, fields });
        }
    }

    pub fn current(&self) -> Option<&Snapshot> {
        self.snapshots.last().map(Arc::as_ref)
    }

    pub fn push(&mut self, snapshot_id: i64, list: NewList, summary: BTreeMap<String, String>) {
        // No two snapshots share a time, so that travelling to one has a single answer.
        let earliest = self.current().map_or(i64::MIN, |parent| parent.timestamp_ms + 1);
        self.last_updated_ms = self.last_updated_ms.max(earliest);
        self.last_sequence_number += 1;
        self.next_row_id = list.row_ids.as_ref().map(|ids| ids.end);
        self.snapshots.push(Arc::new(Snapshot {
            snapshot_id,
            parent_snapshot_id: self.current_snapshot_id.replace(snapshot_id),
            sequence_number: self.last_sequence_number,
            timestamp_ms: self.last_updated_ms,
            schema_id: self.current_schema_id,
            first_row_id: list.row_ids.as_ref().map(|ids| ids.start),
            added_rows: list.row_ids.map(|ids| ids.end - ids.start),
            manifest_list: list.location,
            summary,
        }));
        self.refs.insert(MAIN_BRANCH.into(), Branch { snapshot_id, r#type: "branch".into() });
    }

    pub fn expire_all_but_current(&mut self) {
        self.snapshots.drain(..self.snapshots.len().saturating_sub(1));
    }

    /// Drops old snapshots and the schemas that only they used. Returns when the next is due to go.
    pub fn expire(&mut self, now: Time, keep: Duration) -> Option<Time> {
        let mut clock = Clock::from_properties(&self.properties);
        // The newest snapshot has this version's time, which says nothing about whether the clock has leapt.
        let due = self.next_expiry(keep).map(|due| due.min(self.time_before + keep));
        if let Some(horizon) = clock.expired_through(due, self.time_before, now, keep) {
            // The last one from before the horizon stays, since a query as of the horizon reads it.
            let older = self.snapshots.partition_point(|snapshot| snapshot.time() <= horizon);
            self.snapshots.drain(..older.saturating_sub(1));
        }
        expiry::thin(&mut self.snapshots, keep);
        clock.store_in(&mut self.properties);

        let entry = |snapshot: &Arc<Snapshot>| SnapshotLog {
            snapshot_id: snapshot.snapshot_id,
            timestamp_ms: snapshot.timestamp_ms,
        };
        self.snapshot_log = self.snapshots.iter().map(entry).collect();
        let used: BTreeSet<_> = self.snapshots.iter().map(|snapshot| snapshot.schema_id).collect();
        self.schemas
            .retain(|schema| schema.schema_id() == self.current_schema_id || used.contains(&schema.schema_id()));
        clock.next_look(self.next_expiry(keep), keep)
    }

    /// A snapshot expires `keep` after the next one has taken its place.
    fn next_expiry(&self, keep: Duration) -> Option<Time> {
        Some(self.snapshots.get(1)?.time() + keep)
    }

    /// Moves the table's time on to `now`. It steps back only once it has proved to be ahead.
    fn set_time(&mut self, now: Time, keep: Duration) {
        let mut clock = Clock::from_properties(&self.properties);
        if clock.proves_ahead(Time(self.last_updated_ms), now, keep) {
            self.stamp_no_later_than(now);
        }
        clock.store_in(&mut self.properties);
        self.time_before = Time(self.last_updated_ms);
        self.last_updated_ms = self.last_updated_ms.max(now.0);
    }

    /// Readers refuse a table whose times are out of order, so all that lie ahead move back together.
    fn stamp_no_later_than(&mut self, now: Time) {
        self.last_updated_ms = now.0;
        for entry in &mut self.metadata_log {
            entry.timestamp_ms = entry.timestamp_ms.min(now.0);
        }
        for (snapshot, latest) in self.snapshots.iter_mut().rev().zip((i64::MIN..now.0).rev()) {
            if snapshot.timestamp_ms > latest {
                Arc::make_mut(snapshot).timestamp_ms = latest;
            }
        }
    }
}

impl Snapshot {
    pub fn time(&self) -> Time {
        Time(self.timestamp_ms)
    }
}
