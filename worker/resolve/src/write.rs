//! Writes the rows and the deleted keys that a choice comes to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use stoplog_model::schema::{Layout, Schema};
use stoplog_warehouse::{LocalSegment, SegmentWriter, WriterLimits, read_segment, rows_at};

use crate::choose::RowAt;
use crate::fill::Donations;
use crate::{Choice, Progress};

/// Where and how a resolution's files are written.
pub struct Output<'a> {
    pub directory: &'a Path,
    pub schema: &'a Schema,
    pub layout: &'a Layout,
    pub limits: WriterLimits,
    pub progress: Progress<'a>,
}

impl Choice {
    /// `changes` are the copies that it was made from, and `donors` are copies of its [`Self::donor_files`].
    pub fn write_rows(
        &self,
        changes: &[PathBuf],
        donors: &BTreeMap<usize, PathBuf>,
        output: &Output,
    ) -> Result<Vec<LocalSegment>> {
        let Output { directory, schema, layout, limits, progress } = *output;
        let donations = Donations::read(self, schema, changes, donors)?;
        let mut writer = SegmentWriter::new(directory, "rows", schema, layout, limits)?;
        for ((copy, kept), file) in changes.iter().zip(&self.kept).zip(0..).filter(|((_, kept), _)| !kept.is_empty()) {
            let mut first = 0;
            for batch in read_segment(copy, schema, None)? {
                let (arrow, mut columns, rows) = batch?.into_parts();
                donations.fill(&mut columns, schema, RowAt { file, row: first }, self)?;
                let chosen = rows_at(&RecordBatch::try_new(arrow, columns)?, first, |row| kept.contains(row))?;
                if chosen.num_rows() > 0 {
                    writer.write(&chosen)?;
                }
                first += rows as u32;
                progress()?;
            }
        }
        Ok(writer.finish()?)
    }

    /// The new files also hold the deleted keys of the files that `merged` are copies of.
    pub fn write_deleted_keys(
        &self,
        changes: &[PathBuf],
        merged: &[PathBuf],
        output: &Output,
    ) -> Result<Vec<LocalSegment>> {
        let schema = output.schema.of_deleted_keys();
        let mut writer = SegmentWriter::new(output.directory, "keys", &schema, &Layout::default(), output.limits)?;
        for copy in merged {
            for batch in read_segment(copy, &schema, None)? {
                writer.write(&batch?)?;
                (output.progress)()?;
            }
        }
        for (copy, file) in changes.iter().zip(0..) {
            if self.deletes.range(RowAt { file, row: 0 }..RowAt { file, row: u32::MAX }).next().is_none() {
                continue;
            }
            let mut first = RowAt { file, row: 0 };
            for batch in read_segment(copy, &schema, None)? {
                let batch = batch?;
                let deleted = self.deleted_keys_in(&batch, first)?;
                if deleted.num_rows() > 0 {
                    writer.write(&deleted)?;
                }
                first.row += batch.num_rows() as u32;
            }
        }
        Ok(writer.finish()?)
    }

    /// The last column of `batch` is for the values of `order_by`, which a file of changes has elsewhere.
    fn deleted_keys_in(&self, batch: &RecordBatch, first: RowAt) -> Result<RecordBatch> {
        let end = RowAt { row: first.row + batch.num_rows() as u32, ..first };
        let orders: Vec<_> = self.deletes.range(first..end).map(|(_, order)| *order).collect();
        let chosen = rows_at(batch, first.row, |row| self.deletes.contains_key(&RowAt { row, ..first }))?;
        let (arrow, mut columns, _) = chosen.into_parts();
        columns.pop();
        columns.push(Arc::new(Int64Array::from(orders)) as ArrayRef);
        Ok(RecordBatch::try_new(arrow, columns)?)
    }
}
