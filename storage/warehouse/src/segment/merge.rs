//! Compaction: many segments of one table partition into one.

use std::path::{Path, PathBuf};

use roaring::RoaringBitmap;
use stoplog_model::schema::Schema;

use super::LocalSegment;
use super::deletes::rows_at;
use super::file::{SegmentFile, Shape};
use super::read::{BATCH_BYTES, SegmentReader, read_footer};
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

/// The same, less the rows at the positions that come with each input.
pub fn merge_live_rows(
    inputs: &[(PathBuf, RoaringBitmap)],
    output: &Path,
    schema: &Schema,
    memory: usize,
    progress: &mut dyn FnMut() -> bool,
) -> Result<LocalSegment, Error> {
    let failed = |cause: Cause| Error::new("compact into", output.display(), cause);
    let (first, _) = inputs.first().ok_or_else(|| failed("there are no inputs".into()))?;
    let partition = read_footer(first)?.partition;
    let shape = Shape::new(schema).map_err(failed)?;
    let mut merged = SegmentFile::create(output.into(), &shape, partition.clone())?;
    let copy = || {
        for (input, deleted) in inputs {
            // The caller knows partitions only by their digests, and two could share one.
            if read_footer(input)?.partition != partition {
                let (one, other) = (first.display(), input.display());
                return Err(failed(format!("{one} and {other} are in different table partitions").into()));
            }
            let mut position = 0;
            // The reader needs the other half, for a page and a dictionary of every column.
            for batch in SegmentReader::open(input, shape.arrow.clone(), BATCH_BYTES.min(memory / 16))? {
                let batch = batch?;
                let live = if deleted.is_empty() {
                    batch.clone()
                } else {
                    rows_at(&batch, position, |row| !deleted.contains(row))?
                };
                position += batch.num_rows() as u32;
                merged.write(&live, memory / 2)?;
                if !progress() {
                    return Err(failed("it was told to stop".into()));
                }
            }
        }
        merged.finish()
    };
    copy().inspect_err(|_| _ = std::fs::remove_file(output))
}
