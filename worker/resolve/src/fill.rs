//! Puts in the values that changes leave out because they stay as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_select::interleave::interleave;
use stoplog_model::schema::Schema;
use stoplog_warehouse::{read_segment, rows_at};

use crate::choose::{Choice, Donor, Donors, RowAt};

/// The values of all donors, in the columns that any change leaves out.
pub(crate) struct Donations {
    /// Those columns.
    columns: Schema,
    batches: Vec<RecordBatch>,
    /// Each donor's batch, and its row there.
    places: BTreeMap<Donor, (usize, usize)>,
}

impl Donations {
    /// `of_table` has copies of [`Choice::donor_files`].
    pub fn read(
        choice: &Choice,
        schema: &Schema,
        changes: &[PathBuf],
        of_table: &BTreeMap<usize, PathBuf>,
    ) -> Result<Self> {
        let ids: BTreeSet<_> = choice.donors.values().flat_map(Donors::keys).collect();
        let fields = schema.fields.iter().filter(|field| ids.contains(&field.id)).cloned().collect();
        let mut donations =
            Self { columns: Schema { fields, ..Schema::default() }, batches: Vec::new(), places: BTreeMap::new() };
        let donors: BTreeSet<_> = choice.donors.values().flat_map(Donors::values).flatten().copied().collect();
        for (file, copy) in changes.iter().enumerate() {
            donations.read_file(copy, &donors, |row| Donor::Change(RowAt { file: file as u32, row }))?;
        }
        for (file, copy) in of_table {
            donations.read_file(copy, &donors, |row| Donor::Table(RowAt { file: *file as u32, row }))?;
        }
        Ok(donations)
    }

    /// `donor_at` says what each of the file's rows would be called as a donor.
    fn read_file(&mut self, copy: &Path, donors: &BTreeSet<Donor>, donor_at: impl Fn(u32) -> Donor) -> Result<()> {
        if donors.range(donor_at(0)..donor_at(u32::MAX)).next().is_none() {
            return Ok(());
        }
        let mut first = 0;
        for batch in read_segment(copy, &self.columns, None)? {
            let batch = batch?;
            let end = first + batch.num_rows() as u32;
            let places = (0..).map(|row| (self.batches.len(), row));
            self.places.extend(donors.range(donor_at(first)..donor_at(end)).copied().zip(places));
            self.batches.push(rows_at(&batch, first, |row| donors.contains(&donor_at(row)))?);
            first = end;
        }
        Ok(())
    }

    /// `columns` are of `schema`, and hold the changes that `first` is the first of.
    pub fn fill(&self, columns: &mut [ArrayRef], schema: &Schema, first: RowAt, choice: &Choice) -> Result<()> {
        let rows = columns.first().map_or(0, |column| column.len());
        let lacking = choice.donors.range(first..RowAt { row: first.row + rows as u32, ..first });
        for (at, field) in self.columns.fields.iter().enumerate() {
            let Some(position) = schema.fields.iter().position(|other| other.id == field.id) else { continue };
            // The first array is the change's own, and the donors' batches follow.
            let mut picks: Vec<_> = (0..rows).map(|row| (0, row)).collect();
            for (change, donors) in lacking.clone() {
                if let Some(Some(donor)) = donors.get(&field.id) {
                    let (batch, row) = self.places[donor];
                    picks[(change.row - first.row) as usize] = (batch + 1, row);
                }
            }
            let donated = self.batches.iter().map(|batch| batch.column(at).as_ref());
            let arrays: Vec<&dyn Array> = std::iter::once(columns[position].as_ref()).chain(donated).collect();
            columns[position] = interleave(&arrays, &picks)?;
        }
        Ok(())
    }
}
