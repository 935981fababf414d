//! One top-level column of the row group that is being written.
//!
//! An encoder costs half a megabyte for each leaf, which a table of a thousand columns cannot afford. So a
//! column keeps its Arrow arrays until they cost as much. By then they are also a good sample to choose its
//! encodings from. A column that stays small is encoded when its row group ends, one column after another.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::{FieldRef, Schema};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::SchemaDescriptor;

use super::encoding::{self, Choice};
use super::footer::BOUND_BYTES_MAX;
use super::parquet_schema;

/// What a leaf's encoder holds and does not report, which is mostly its zstd context.
const ENCODER_BYTES: usize = 512 << 10;

/// The allocations behind an array that Arrow does not count. They matter when batches have few rows.
const ARRAY_OVERHEAD_BYTES: usize = 256;

/// The window of zstd at level 1. A longer page would compress no better.
const PAGE_BYTES_MAX: usize = 512 << 10;

/// A wide table's row groups are so short that sampling each would cost as much as encoding it.
const ROW_GROUPS_PER_CHOICE: usize = 16;

/// How many times smaller rows are guessed to become, until they are encoded.
const COMPRESSION_GUESS: usize = 8;

pub fn properties() -> Result<WriterPropertiesBuilder> {
    Ok(WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
        .set_data_page_size_limit(PAGE_BYTES_MAX)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_statistics_truncate_length(Some(BOUND_BYTES_MAX))
        .set_offset_index_disabled(true))
}

/// A column in Arrow's terms and in Parquet's.
pub struct ColumnType {
    pub field: FieldRef,
    parquet: SchemaDescriptor,
}

impl ColumnType {
    pub fn new(field: &FieldRef) -> Result<Self> {
        let parquet = parquet_schema::of(&Schema::new([field.clone()]))?;
        Ok(Self { field: field.clone(), parquet: SchemaDescriptor::new(parquet) })
    }

    /// Parquet makes encoders only for a whole file, so this describes a file that has just this column.
    fn encoders(&self, choices: &[Choice]) -> Result<Vec<ArrowColumnWriter>> {
        let mut properties = properties()?.set_dictionary_enabled(false);
        for (leaf, choice) in self.parquet.columns().iter().zip(choices) {
            properties = match choice {
                Choice::Plain => properties,
                Choice::Dictionary => properties.set_column_dictionary_enabled(leaf.path().clone(), true),
            };
        }
        let file = SerializedFileWriter::new(io::sink(), self.parquet.root_schema_ptr(), properties.build().into())?;
        ArrowRowGroupWriterFactory::new(&file, Arc::new(Schema::new([self.field.clone()]))).create_column_writers(0)
    }
}

#[derive(Default)]
pub struct Column {
    waiting: Vec<ArrayRef>,
    waiting_bytes: usize,
    /// One for each leaf, or none yet.
    encoders: Vec<ArrowColumnWriter>,
    choices: Vec<Choice>,
    row_groups: usize,
}

impl Column {
    pub fn write(&mut self, ty: &ColumnType, array: &ArrayRef) -> Result<()> {
        self.waiting.push(array.clone());
        self.waiting_bytes += array.get_array_memory_size() + ARRAY_OVERHEAD_BYTES * ty.parquet.num_columns();
        if !self.encoders.is_empty() || self.waiting_bytes >= ENCODER_BYTES * ty.parquet.num_columns() {
            self.encode(ty)?;
        }
        Ok(())
    }

    fn encode(&mut self, ty: &ColumnType) -> Result<()> {
        if self.encoders.is_empty() {
            if self.row_groups.is_multiple_of(ROW_GROUPS_PER_CHOICE) {
                self.choices = encoding::choose(&self.waiting);
            }
            self.encoders = ty.encoders(&self.choices)?;
            self.row_groups += 1;
        }
        for array in self.waiting.drain(..) {
            for (encoder, leaf) in self.encoders.iter_mut().zip(compute_leaves(&ty.field, &array)?) {
                encoder.write(&leaf)?;
            }
        }
        self.waiting_bytes = 0;
        Ok(())
    }

    pub fn memory(&self) -> usize {
        self.waiting_bytes + self.encoders.iter().map(|encoder| ENCODER_BYTES + encoder.memory_size()).sum::<usize>()
    }

    /// About what it will add to the file.
    pub fn bytes(&self) -> usize {
        let encoded: usize = self.encoders.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum();
        encoded + self.waiting_bytes / COMPRESSION_GUESS
    }

    /// Moves the column into `group`, and is empty again.
    pub fn flush<W: Write + Send>(&mut self, ty: &ColumnType, group: &mut SerializedRowGroupWriter<W>) -> Result<()> {
        self.encode(ty)?;
        self.encoders.drain(..).try_for_each(|encoder| encoder.close()?.append_to_row_group(group))
    }
}
