//! Files of position deletes. Each names rows of one data file, and is in that file's table partition.

use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow_buffer::BooleanBufferBuilder;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use stoplog_model::schema::Schema;

use super::file::{SegmentFile, Shape};
use super::partition::PartitionValues;
use super::read::{read_footer, read_segment};
use super::{LocalSegment, deletion_vector};
use crate::error::{Cause, Error};

const BATCH_ROWS: usize = 8_192;

/// The table partition of a data file, with its values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FilePartition(pub(super) PartitionValues);

impl FilePartition {
    pub fn of(file: &Path) -> Result<Self, Error> {
        Ok(Self(read_footer(file)?.partition))
    }
}

/// `location` is the data file's, as its manifest has it.
pub fn write_position_deletes(
    output: &Path,
    location: &str,
    partition: &FilePartition,
    positions: &RoaringBitmap,
    memory: usize,
) -> Result<LocalSegment, Error> {
    let failed = |cause| Error::new("write", output.display(), cause);
    let shape = Shape::new(&Schema::of_position_deletes()).map_err(failed)?;
    let mut file = SegmentFile::create(output.into(), &shape, partition.0.clone())?;
    file.note_deletes_from(location);
    let locations: ArrayRef = Arc::new(StringArray::from_iter_values(std::iter::repeat_n(location, BATCH_ROWS)));
    let mut positions = positions.iter().map(i64::from).peekable();
    while positions.peek().is_some() {
        let some = Int64Array::from_iter_values(positions.by_ref().take(BATCH_ROWS).collect::<Vec<_>>());
        let columns = vec![locations.slice(0, some.len()), Arc::new(some)];
        let batch = RecordBatch::try_new(shape.arrow.clone(), columns).map_err(|cause| failed(cause.into()))?;
        file.write(&batch, memory)?;
    }
    file.finish()
}

/// The positions in a file of position deletes, or in a deletion vector, that Stoplog wrote.
pub fn read_position_deletes(file: &Path) -> Result<RoaringBitmap, Error> {
    let failed = |cause| Error::new("read", file.display(), cause);
    if deletion_vector::has_puffin_magic(file).map_err(failed)? {
        return deletion_vector::read_positions(file).map_err(failed);
    }
    let mut positions = RoaringBitmap::new();
    for batch in read_segment(file, &Schema::of_position_deletes(), Some(&["pos"]))? {
        positions.extend(batch?.column(0).as_primitive::<Int64Type>().values().iter().map(|position| *position as u32));
    }
    Ok(positions)
}

/// The rows of `batch` whose positions `is_kept` accepts. `first` is the position of its first row in its file.
pub fn rows_at(batch: &RecordBatch, first: u32, is_kept: impl Fn(u32) -> bool) -> Result<RecordBatch, Error> {
    let mask = BooleanArray::from((first..).take(batch.num_rows()).map(is_kept).collect::<Vec<_>>());
    arrow_select::filter::filter_record_batch(batch, &mask).map_err(|cause| Error::new("choose", "rows", cause))
}

/// The rows of `batch` that are not at `deleted` positions. It looks at each of those, and not at each row.
pub(super) fn rows_except(batch: &RecordBatch, first: u32, deleted: &RoaringBitmap) -> Result<RecordBatch, Cause> {
    let mut mask = BooleanBufferBuilder::new(batch.num_rows());
    mask.append_n(batch.num_rows(), true);
    for position in deleted.range(first..first + batch.num_rows() as u32) {
        mask.set_bit((position - first) as usize, false);
    }
    Ok(arrow_select::filter::filter_record_batch(batch, &BooleanArray::new(mask.finish(), None))?)
}
