//! Encodes one top-level column of the row group that is being written.
//!
//! The `parquet` crate's encoders cost half a megabyte for each leaf, and handle each value several times. These cost only
//! their open page. The crate still writes the pages' headers and the file's footer.
//!
//! ```text
//! arrays --choice--> plain or dictionary
//! array --leaves--> levels and values --chunk--> pages, with a dictionary and bounds
//! ```

mod bounds;
mod choice;
mod chunk;
mod compress;
mod dictionary;
mod hybrid;
mod leaves;
mod slots;
mod values;

use std::io::Write;

use arrow_array::{Array, ArrayRef};
use arrow_schema::FieldRef;
use parquet::errors::Result;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescPtr;

use choice::{Choice, LONG_SAMPLE};
use chunk::Chunk;

/// A column keeps its first arrays as a sample to choose encodings from, up to this much for each leaf.
const SAMPLE_BYTES_MAX: usize = 512 << 10;

/// The allocations behind an array that Arrow does not count. They matter when batches have few rows.
const ARRAY_OVERHEAD_BYTES: usize = 256;

/// A wide table's row groups are so short that sampling each would cost as much as encoding it.
const ROW_GROUPS_PER_CHOICE: usize = 16;

/// How many times smaller rows are guessed to become, until they are compressed.
const COMPRESSION_GUESS: usize = 8;

/// A column in Arrow's terms and in Parquet's.
pub struct ColumnType {
    pub field: FieldRef,
    pub leaves: Vec<ColumnDescPtr>,
}

#[derive(Default)]
pub struct Column {
    sample: Sample,
    /// One for each leaf, or none while it is sampled.
    chunks: Vec<Chunk>,
    choices: Vec<Choice>,
    row_groups: usize,
}

#[derive(Default)]
struct Sample {
    arrays: Vec<ArrayRef>,
    rows: usize,
    bytes: usize,
}

impl Column {
    pub fn write(&mut self, ty: &ColumnType, array: &ArrayRef) -> Result<()> {
        if !self.chunks.is_empty() {
            return self.encode(ty, array);
        }
        self.sample.arrays.push(array.clone());
        self.sample.rows += array.len();
        self.sample.bytes += array.get_array_memory_size() + ARRAY_OVERHEAD_BYTES * ty.leaves.len();
        let is_enough = self.sample.rows >= LONG_SAMPLE || self.sample.bytes >= SAMPLE_BYTES_MAX * ty.leaves.len();
        if is_enough || !self.needs_choice() {
            self.start_chunks(ty)?;
        }
        Ok(())
    }

    fn needs_choice(&self) -> bool {
        self.row_groups.is_multiple_of(ROW_GROUPS_PER_CHOICE)
    }

    fn start_chunks(&mut self, ty: &ColumnType) -> Result<()> {
        let sample = std::mem::take(&mut self.sample);
        if self.needs_choice() {
            self.choices = choice::choose(&sample.arrays);
        }
        self.row_groups += 1;
        self.chunks = ty.leaves.iter().zip(&self.choices).map(|(leaf, choice)| Chunk::new(leaf, *choice)).collect();
        sample.arrays.iter().try_for_each(|array| self.encode(ty, array))
    }

    fn encode(&mut self, ty: &ColumnType, array: &ArrayRef) -> Result<()> {
        let leaves = leaves::of(&ty.field, array)?;
        self.chunks.iter_mut().zip(leaves).try_for_each(|(chunk, leaf)| chunk.write(&leaf))
    }

    pub fn memory(&self) -> usize {
        self.sample.bytes + self.chunks.iter().map(Chunk::memory).sum::<usize>()
    }

    /// About what it will add to the file.
    pub fn bytes(&self) -> usize {
        self.sample.bytes / COMPRESSION_GUESS + self.chunks.iter().map(Chunk::bytes).sum::<usize>()
    }

    /// Moves the column into `group`, and is empty again.
    pub fn flush<W: Write + Send>(&mut self, ty: &ColumnType, group: &mut SerializedRowGroupWriter<W>) -> Result<()> {
        if self.chunks.is_empty() {
            self.start_chunks(ty)?;
        }
        for (choice, chunk) in self.choices.iter_mut().zip(&self.chunks) {
            *choice = chunk.distinct_values().map_or(*choice, |values| Choice::Dictionary { values });
        }
        std::mem::take(&mut self.chunks).into_iter().try_for_each(|chunk| chunk.append_to(group))
    }
}
