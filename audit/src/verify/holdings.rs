//! The offsets that a table's files hold, and whether they are as many as the published spans count.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use roaring::RoaringTreemap;
use stoplog_model::schema::Schema;
use stoplog_model::segment::TableKind;
use stoplog_model::{Offset, Span};

use super::ledger::{LaneId, Ledger, Run};

/// The offsets of one lane that are in files.
#[derive(Default)]
pub struct Held {
    pub rows: RoaringTreemap,
    pub dead_letters: RoaringTreemap,
    /// Those of `rows` that were split, and those that have a row with each `_item`.
    split: RoaringTreemap,
    by_item: BTreeMap<i32, RoaringTreemap>,
    /// The rows that are not the first of their offset, by the index of their run.
    extra_rows: BTreeMap<usize, u64>,
}

impl Held {
    /// False for a duplicate.
    fn add_row(&mut self, offset: u64, item: Option<i32>, run: usize) -> bool {
        let is_first = self.rows.insert(offset);
        let Some(item) = item else { return is_first };
        let is_first_item = self.split.insert(offset);
        if !is_first {
            *self.extra_rows.entry(run).or_default() += 1;
        }
        is_first == is_first_item && self.by_item.entry(item).or_default().insert(offset)
    }

    /// How many rows a split record has.
    pub fn items_at(&self, offset: Offset) -> usize {
        self.by_item.values().filter(|offsets| offsets.contains(offset.cast_unsigned())).count()
    }

    pub fn row_count(&self) -> u64 {
        self.rows.len() + self.extra_rows.values().sum::<u64>()
    }

    pub fn pack(&mut self) {
        let all = [&mut self.rows, &mut self.split].into_iter().chain(self.by_item.values_mut());
        all.for_each(|offsets| _ = offsets.optimize());
    }

    /// `run` is the one at `index` in the lane `id`.
    fn check_run(&self, id: LaneId, index: usize, run: &Run, ledger: &Ledger) -> Result<(), String> {
        let (counted, (published, _)) = (run.counted, run.events);
        let records = self.rows.range_cardinality(bits(counted.span()));
        let letters = self.dead_letters.range_cardinality(bits(counted.span()));
        let may_be_short = ledger.may_lack_records_of(published) || ledger.absences.may_be_short(id, counted.span());
        if may_be_short && records + letters <= counted.records_with_rows() + counted.dead_letters {
            return Ok(());
        }
        let removed = ledger.erasures.count_within(id, counted.span());
        if removed > 0 && lacks_only(removed, records + letters, run, ledger) {
            return Ok(());
        }
        let repaired = counted.dead_letters.checked_sub(letters).filter(|n| *n == 0 || ledger.last_retry > published);
        let rows = records + self.extra_rows.get(&index).copied().unwrap_or(0);
        let may_have_expired = ledger.last_expiry > published;
        let agrees = repaired.is_some_and(|repaired| {
            let lacking = (counted.records_with_rows() + repaired).checked_sub(records);
            let may_be_filtered = repaired.min(ledger.retry_filtered);
            // A retry does not say which of its records it split.
            let has_its_rows = repaired > 0 || rows == counted.rows || (may_have_expired && rows < counted.rows);
            has_its_rows && lacking.is_some_and(|lacking| may_have_expired || lacking <= may_be_filtered)
        });
        if agrees {
            return Ok(());
        }
        Err(format!(
            "the files hold {rows} rows and {letters} dead letters of {} with {} and {}",
            run.place(id),
            counted.rows,
            counted.dead_letters
        ))
    }
}

/// Whether a run whose files have `held` records lacks no more than were `removed`, filtered by a retry, or have expired.
fn lacks_only(removed: u64, held: u64, run: &Run, ledger: &Ledger) -> bool {
    let lacking = (run.counted.records_with_rows() + run.counted.dead_letters).checked_sub(held);
    let may_be_filtered = run.counted.dead_letters.min(ledger.retry_filtered);
    lacking.is_some_and(|lacking| lacking <= removed + may_be_filtered || ledger.last_expiry > run.events.0)
}

#[derive(Default)]
pub struct Holdings(pub BTreeMap<LaneId, Held>);

impl Holdings {
    pub fn has(&self, lane: LaneId, table: TableKind, offset: Offset) -> bool {
        let offsets =
            self.0.get(&lane).map(|held| if table == TableKind::Rows { &held.rows } else { &held.dead_letters });
        offsets.is_some_and(|offsets| offsets.contains(offset.cast_unsigned()))
    }

    /// Whether the offset is new.
    pub fn insert(&mut self, lane: LaneId, table: TableKind, offset: Offset) -> bool {
        let held = self.0.entry(lane).or_default();
        let offsets = if table == TableKind::Rows { &mut held.rows } else { &mut held.dead_letters };
        offsets.insert(offset.cast_unsigned())
    }

    pub fn add(
        &mut self,
        batch: &RecordBatch,
        schema: &Schema,
        table: TableKind,
        ledger: &Ledger,
    ) -> Result<(), String> {
        let places: Vec<_> = coordinates(batch, schema).collect();
        let items = schema.item_column().map(|field| batch[field.name.as_str()].as_primitive::<Int32Type>());
        let mut items = items.into_iter().flatten();
        for places in places.chunk_by(|one, next| one.0 == next.0) {
            let id @ (epoch, partition) = places[0].0;
            let (lane, held) = (ledger.lanes.get(&id), self.0.entry(id).or_default());
            for (_, offset) in places {
                let problem =
                    |how| Err(format!("holds offset {offset} of partition {partition} in epoch {epoch}, {how}"));
                let Some(run) = lane.and_then(|lane| lane.find(*offset)) else {
                    return problem("which no published span covers");
                };
                let (bit, item) = (offset.cast_unsigned(), items.next().flatten());
                let is_new = match table {
                    TableKind::Rows => !held.dead_letters.contains(bit) && held.add_row(bit, item, run),
                    TableKind::DeadLetters => !held.rows.contains(bit) && held.dead_letters.insert(bit),
                };
                if !is_new {
                    return problem("which is a duplicate");
                }
            }
        }
        Ok(())
    }

    /// Each file's rows have been counted, so once no run has too many, the runs lack exactly what has expired or
    /// been filtered by a retry.
    pub fn check_counts(&mut self, ledger: &Ledger) -> Result<(), String> {
        for (id, lane) in &ledger.lanes {
            let held = self.0.entry(*id).or_default();
            for (index, run) in lane.runs.iter().enumerate() {
                held.check_run(*id, index, run, ledger)?;
            }
        }
        Ok(())
    }
}

/// The span's offsets as a bitmap has them. The ledger admits no negative offset.
pub fn bits(span: Span) -> Range<u64> {
    span.start.cast_unsigned()..span.end.cast_unsigned()
}

/// The epoch, partition and offset of each row. A null gives a place that no span has.
pub fn coordinates<'a>(batch: &'a RecordBatch, schema: &Schema) -> impl Iterator<Item = (LaneId, Offset)> + use<'a> {
    let [epochs, partitions, offsets] = schema.coordinate_columns().map(|name| &batch[name]);
    let lanes = epochs.as_primitive::<Int32Type>().iter().zip(partitions.as_primitive::<Int32Type>());
    let lanes = lanes.map(|(epoch, partition)| (epoch.unwrap_or(0).cast_unsigned(), partition.unwrap_or(-1)));
    lanes.zip(offsets.as_primitive::<Int64Type>().iter().map(|offset| offset.unwrap_or(-1)))
}
