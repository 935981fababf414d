//! Compaction: many segments of one table partition into one.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use roaring::RoaringBitmap;
use stoplog_model::schema::{Schema, SortKey};

use super::LocalSegment;
use super::deletes::rows_except;
use super::file::{SegmentFile, Shape};
use super::partition::PartitionValues;
use super::read::{BATCH_BYTES, SegmentReader, read_footer};
use super::sort::Sorter;
use crate::error::{Cause, Error};

/// Streams the inputs, in order, into one file in `schema`'s shape, within `memory`. Parquet's reader needs
/// about 100 KiB for each column whatever that is, and the footers of an input and the output come on top.
///
/// It calls `progress` after each batch, and gives up if that returns false. A failure leaves no output.
pub fn merge_segments(
    inputs: &[PathBuf],
    output: &Path,
    schema: &Schema,
    memory: usize,
    progress: &mut dyn FnMut() -> bool,
) -> Result<LocalSegment, Error> {
    let whole: Vec<_> = inputs.iter().map(|input| (input.clone(), RoaringBitmap::new())).collect();
    merge_live_rows(&whole, output, schema, memory, progress)
}

/// As [`merge_segments`], less the rows at the positions that come with each input.
pub fn merge_live_rows(
    inputs: &[(PathBuf, RoaringBitmap)],
    output: &Path,
    schema: &Schema,
    memory: usize,
    progress: &mut dyn FnMut() -> bool,
) -> Result<LocalSegment, Error> {
    merge_sorted(inputs, output, schema, &[], memory, progress)
}

/// As [`merge_live_rows`], with the rows in `order`. What does not fit in memory waits in the output's directory.
pub fn merge_sorted(
    inputs: &[(PathBuf, RoaringBitmap)],
    output: &Path,
    schema: &Schema,
    order: &[SortKey],
    memory: usize,
    progress: &mut dyn FnMut() -> bool,
) -> Result<LocalSegment, Error> {
    let progress = RefCell::new(progress);
    let go_on = || progress.borrow_mut()().then_some(()).ok_or_else(|| Cause::from("it was told to stop"));
    let merge = || -> Result<_, Cause> {
        let shape = Shape::new(schema)?;
        let mut merged = SegmentFile::create(output.into(), &shape, common_partition(inputs)?)?;
        // The reader needs the other half, for a page and a dictionary of every column, and the sorter shares it.
        let mut write = |batch: &RecordBatch| {
            merged.write(batch, memory / 2)?;
            go_on()
        };
        let batch_bytes = BATCH_BYTES.min(memory / 16);
        if order.is_empty() {
            visit_live_rows(inputs, schema, batch_bytes, &mut |batch| write(&batch))?;
        } else {
            let directory = output.parent().unwrap_or(Path::new("."));
            let mut sorter = Sorter::new(order, shape.arrow.clone(), directory, memory / 2)?;
            visit_live_rows(inputs, schema, batch_bytes, &mut |batch| sorter.add(batch).and_then(|()| go_on()))?;
            sorter.finish(&mut write, &go_on)?;
        }
        Ok(merged.finish()?)
    };
    merge().map_err(|cause| {
        let _ = std::fs::remove_file(output);
        Error::new("compact into", output.display(), cause)
    })
}

/// The caller knows partitions only by their digests, and two could share one.
fn common_partition(inputs: &[(PathBuf, RoaringBitmap)]) -> Result<PartitionValues, Cause> {
    let ((first, _), others) = inputs.split_first().ok_or("there are no inputs")?;
    let partition = read_footer(first)?.partition;
    for (other, _) in others {
        if read_footer(other)?.partition != partition {
            return Err(format!("{} and {} are in different table partitions", first.display(), other.display()).into());
        }
    }
    Ok(partition)
}

fn visit_live_rows(
    inputs: &[(PathBuf, RoaringBitmap)],
    schema: &Schema,
    batch_bytes: usize,
    visit: &mut dyn FnMut(RecordBatch) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let wanted = schema.to_arrow();
    for (input, deleted) in inputs {
        let mut position = 0;
        for batch in SegmentReader::open(input, wanted.clone(), &schema.conversions, batch_bytes)? {
            let (batch, first) = (batch?, position);
            position += batch.num_rows() as u32;
            visit(if deleted.is_empty() { batch } else { rows_except(&batch, first, deleted)? })?;
        }
    }
    Ok(())
}
