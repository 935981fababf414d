//! Reads a table's newest rows from its files.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, RecordBatch};
use serde_json::{Map, Value};
use stoplog_model::schema::{Origin, Schema, TOPIC_COLUMN};
use stoplog_model::state::{StoredSegment, Supervisor};
use stoplog_model::{Offset, Refusal, Time};

use crate::segments::{Columns, SegmentCopies};
use crate::{TableFiles, cell};

/// Once there are enough rows, at most this many more files are read in search of newer ones.
const MORE_FILES_MAX: usize = 16;

/// Files that were merged are large and mostly old, so none is begun once this much has been read.
const MERGED_BYTES_MAX: u64 = 64 << 20;

/// Rows beyond this size in all are left out, the oldest first.
const ROWS_BYTES_MAX: usize = 16 << 20;

/// Up to `limit` live rows, the latest Kafka timestamp first. A fan-in's child has those of its topic.
pub async fn newest_rows(
    copies: &SegmentCopies,
    files: &TableFiles,
    supervisor: &Supervisor,
    limit: usize,
) -> Result<Vec<Map<String, Value>>, Refusal> {
    let table = &supervisor.table;
    let mut newest_first: Vec<_> = table.rows.segments.values().collect();
    newest_first.sort_unstable_by_key(|stored| Reverse((stored.seq, stored.segment.partition.until)));
    let topic = supervisor.fan_in().map(|_| supervisor.spec.source.topic.clone());
    let mut newest = Newest::new(&table.schema, topic, limit);
    let (mut more_files, mut bytes_read) = (0, 0);
    for stored in newest_first.into_iter().filter(|_| limit > 0) {
        // A topic may have no rows at all in a table that it shares.
        if newest.is_full() || (newest.topic.is_some() && bytes_read > MERGED_BYTES_MAX) {
            if more_files == MORE_FILES_MAX || newest.is_all_later_than(stored) {
                break;
            }
            if stored.level > 0 && bytes_read > MERGED_BYTES_MAX {
                continue;
            }
            more_files += 1;
        }
        bytes_read += stored.segment.bytes;
        let deleted = files.deleted_positions(copies, table.deletes_of(&stored.segment.path)).await?;
        let add = move |(newest, first): &mut (Newest, u32), batch: &RecordBatch| {
            let live = (0..batch.num_rows()).filter(|row| !deleted.contains(*first + *row as u32));
            newest.add(batch, live.collect())?;
            *first += batch.num_rows() as u32;
            Ok(())
        };
        let (store, path) = files.find(&stored.segment.path);
        (newest, _) = copies.fold(&store, &path, table.schema.clone(), Columns::All, (newest, 0), add).await?;
    }
    Ok(newest.rows.into_values().rev().map(|(row, _)| row).collect())
}

/// A row's Kafka timestamp in microseconds, its offset, and how many rows were seen before it.
type Rank = (Option<i64>, Offset, usize);

/// The newest of the rows that have been seen.
struct Newest {
    /// Each with about its size.
    rows: BTreeMap<Rank, (Map<String, Value>, usize)>,
    bytes: usize,
    seen: usize,
    limit: usize,
    topic: Option<String>,
    time_column: Option<usize>,
    offset_column: Option<usize>,
}

impl Newest {
    fn new(schema: &Schema, topic: Option<String>, limit: usize) -> Self {
        let column = |origin| schema.fields.iter().position(|field| field.origin == origin);
        let (time_column, offset_column) = (column(Origin::Timestamp), column(Origin::Offset));
        Self { rows: BTreeMap::new(), bytes: 0, seen: 0, limit, topic, time_column, offset_column }
    }

    fn is_full(&self) -> bool {
        self.rows.len() == self.limit
    }

    /// A file has no record from after it was added.
    fn is_all_later_than(&self, stored: &StoredSegment) -> bool {
        let oldest = self.rows.keys().next().and_then(|(micros, _, _)| *micros);
        oldest.is_some_and(|micros| Time(micros / 1_000) > stored.time)
    }

    fn add(&mut self, batch: &RecordBatch, mut live: Vec<usize>) -> Result<(), String> {
        if let Some(topic) = &self.topic {
            let topics = batch[TOPIC_COLUMN].as_string::<i32>();
            live.retain(|row| topics.value(*row) == topic);
        }
        let times = self.time_column.and_then(|at| batch.column(at).as_primitive_opt::<TimestampMicrosecondType>());
        let offsets = self.offset_column.and_then(|at| batch.column(at).as_primitive_opt::<Int64Type>());
        let rank = |row: usize| {
            let time = times.filter(|times| times.is_valid(row)).map(|times| times.value(row));
            (time, offsets.map_or(0, |offsets| offsets.value(row)), self.seen + row)
        };
        let mut ranked: Vec<_> = live.into_iter().map(|row| (rank(row), row)).collect();
        ranked.sort_unstable();
        self.seen += batch.num_rows();

        let row_bytes = batch.get_array_memory_size() / batch.num_rows().max(1);
        for (rank, row) in ranked.into_iter().rev() {
            if self.is_full() && self.rows.keys().next().is_some_and(|oldest| rank < *oldest) {
                break;
            }
            let object = cell::whole_row(batch, row).map_err(|error| error.to_string())?;
            self.insert(rank, object, row_bytes);
        }
        Ok(())
    }

    fn insert(&mut self, rank: Rank, row: Map<String, Value>, bytes: usize) {
        self.rows.insert(rank, (row, bytes));
        self.bytes += bytes;
        if self.bytes > ROWS_BYTES_MAX {
            self.limit = self.limit.min(self.rows.len() - 1).max(1);
        }
        while self.rows.len() > self.limit {
            self.bytes -= self.rows.pop_first().map_or(0, |(_, (_, bytes))| bytes);
        }
    }
}
