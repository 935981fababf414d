//! One Parquet file that is being written.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef, SchemaRef};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, TypePtr};
use stoplog_model::Hasher;
use stoplog_model::schema::Schema;

use super::encode::{Column, ColumnType};
use super::footer::Footer;
use super::partition::PartitionValues;
use super::{LocalSegment, field_id, parquet_schema};
use crate::create_anew;
use crate::error::{Cause, Error};

const ROW_GROUP_ROWS_MAX: usize = 1 << 20;
const ROW_GROUP_BYTES_MAX: usize = 128 << 20;
const WRITE_BYTES: usize = 64 << 10;

/// About what the footer's entry for one leaf of one row group takes in memory, at its peak.
const CHUNK_METADATA_BYTES: usize = 1 << 10;

/// A table's schema, converted once for all of its files.
pub struct Shape {
    pub arrow: SchemaRef,
    parquet: TypePtr,
    columns: Vec<ColumnType>,
}

impl Shape {
    pub fn new(schema: &Schema) -> Result<Arc<Self>, Cause> {
        let arrow = schema.to_arrow();
        let parquet = parquet_schema::of(&arrow)?;
        let without_leaves = |field: &FieldRef| ColumnType { field: field.clone(), leaves: Vec::new() };
        let mut columns: Vec<_> = arrow.fields().iter().map(without_leaves).collect();
        let descriptor = SchemaDescriptor::new(parquet.clone());
        for (at, leaf) in descriptor.columns().iter().enumerate() {
            columns[descriptor.get_column_root_idx(at)].leaves.push(leaf.clone());
        }
        Ok(Arc::new(Self { arrow, parquet, columns }))
    }
}

pub struct SegmentFile {
    path: PathBuf,
    shape: Arc<Shape>,
    output: SerializedFileWriter<Hashed>,
    footer: Footer,
    rows: u64,
    /// The open row group.
    columns: Vec<Column>,
    group_rows: usize,
}

impl SegmentFile {
    pub fn create(path: PathBuf, shape: &Arc<Shape>, partition: PartitionValues) -> Result<Self, Error> {
        let open = || -> Result<_, Cause> {
            let file = BufWriter::with_capacity(WRITE_BYTES, create_anew(&path)?);
            let file = Hashed { file, hasher: Hasher::default(), bytes: 0 };
            let properties = WriterProperties::builder().set_offset_index_disabled(true).build();
            Ok(SerializedFileWriter::new(file, shape.parquet.clone(), properties.into())?)
        };
        Ok(Self {
            output: open().map_err(|cause| Error::new("create", path.display(), cause))?,
            path,
            shape: shape.clone(),
            footer: Footer { partition, nans: BTreeMap::new(), deletes_from: None },
            rows: 0,
            columns: shape.columns.iter().map(|_| Column::default()).collect(),
            group_rows: 0,
        })
    }

    pub fn note_deletes_from(&mut self, location: &str) {
        self.footer.deletes_from = Some(location.into());
    }

    /// Ends the row group when it is full, or holds more than `memory`.
    pub fn write(&mut self, batch: &RecordBatch, memory: usize) -> Result<(), Error> {
        for ((column, ty), array) in self.columns.iter_mut().zip(&self.shape.columns).zip(batch.columns()) {
            column.write(ty, array).map_err(|cause| Error::new("write", self.path.display(), cause))?;
            count_nans(&ty.field, array, None, &mut self.footer.nans);
        }
        self.rows += batch.num_rows() as u64;
        self.group_rows += batch.num_rows();
        if self.group_rows >= ROW_GROUP_ROWS_MAX || self.memory() > memory.min(ROW_GROUP_BYTES_MAX) {
            self.end_row_group()?;
        }
        Ok(())
    }

    /// What ending the row group would free.
    pub fn memory(&self) -> usize {
        self.columns.iter().map(Column::memory).sum()
    }

    /// What only finishing the file would free. It is large for a wide table with many row groups.
    pub fn footer_memory(&self) -> usize {
        self.output.flushed_row_groups().len() * self.output.schema_descr().num_columns() * CHUNK_METADATA_BYTES
    }

    /// About how large the file would be if it were finished now.
    pub fn bytes(&self) -> u64 {
        (self.output.bytes_written() + self.columns.iter().map(Column::bytes).sum::<usize>()) as u64
    }

    pub fn end_row_group(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.group_rows) == 0 {
            return Ok(());
        }
        let flushed = self.output.next_row_group().and_then(|mut group| {
            for (column, ty) in self.columns.iter_mut().zip(&self.shape.columns) {
                column.flush(ty, &mut group)?;
            }
            group.close().map(drop)
        });
        flushed.map_err(|cause| Error::new("write", self.path.display(), cause))
    }

    pub fn finish(mut self) -> Result<LocalSegment, Error> {
        self.end_row_group()?;
        let Self { path, mut output, footer, rows, .. } = self;
        let close = || -> Result<_, Cause> {
            output.append_key_value_metadata(footer.to_key_value()?);
            let Hashed { mut file, hasher, bytes } = output.into_inner()?;
            file.flush()?;
            let (checksum, partition) = (hasher.finish(), footer.partition.without_values()?);
            Ok(LocalSegment { file: path.clone(), rows, bytes, checksum, partition })
        };
        close().map_err(|cause| Error::new("write", path.display(), cause))
    }
}

fn count_nans(field: &Field, array: &ArrayRef, parents: Option<&NullBuffer>, nans: &mut BTreeMap<i32, u64>) {
    fn count(is_nan: impl Iterator<Item = bool>, present: Option<NullBuffer>) -> u64 {
        let is_present = |row| present.as_ref().is_none_or(|present| present.is_valid(row));
        is_nan.enumerate().filter(|(row, is_nan)| *is_nan && is_present(*row)).count() as u64
    }
    let present = || NullBuffer::union(parents, array.nulls());
    let found = match field.data_type() {
        DataType::Float32 => count(array.as_primitive::<Float32Type>().values().iter().map(|x| x.is_nan()), present()),
        DataType::Float64 => count(array.as_primitive::<Float64Type>().values().iter().map(|x| x.is_nan()), present()),
        DataType::Struct(members) => {
            let present = present();
            for (member, values) in members.iter().zip(array.as_struct().columns()) {
                count_nans(member, values, present.as_ref(), nans);
            }
            return;
        }
        _ => return,
    };
    if let Some(id) = field_id(field) {
        *nans.entry(id).or_default() += found;
    }
}

/// Hashes a file as it is written, so that nobody has to read it back.
struct Hashed {
    file: BufWriter<File>,
    hasher: Hasher,
    bytes: u64,
}

impl Write for Hashed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
