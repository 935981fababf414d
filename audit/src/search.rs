//! Looks in a table's files for the row or the dead letter of one record.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use stoplog_model::schema::Schema;
use stoplog_model::segment::{TableKind, file_name};
use stoplog_model::state::Table;
use stoplog_model::{Epoch, Offset, Partition, Refusal};
use stoplog_warehouse::TableFile;

use crate::TableFiles;
use crate::segments::{Columns, SegmentCopies};
use crate::table_files::OutsideFiles;

pub(crate) struct Search<'a> {
    pub table: &'a Table,
    pub files: &'a TableFiles,
    pub copies: &'a SegmentCopies,
    pub wanted: Place,
}

#[derive(Clone)]
pub(crate) struct Place {
    /// In a table of several topics.
    pub topic: Option<String>,
    pub epoch: Epoch,
    pub partition: Partition,
    pub offset: Offset,
}

pub(crate) enum Found {
    /// At this path of the log's.
    InOwnFile(String),
    /// At this location, in a file that Stoplog no longer tracks. Deletes that were not read may hide it.
    InOtherFile {
        kind: TableKind,
        location: String,
        may_be_hidden: bool,
    },
    /// Nowhere, and another writer has changed the files that may have held it.
    Disturbed,
    Nowhere,
}

impl Place {
    /// `batch` has the coordinates alone, and then the topic if the table has several.
    fn is_in(&self, batch: &RecordBatch) -> bool {
        let lanes = batch.column(0).as_primitive::<Int32Type>().iter().zip(batch.column(1).as_primitive::<Int32Type>());
        let places = lanes.zip(batch.column(2).as_primitive::<Int64Type>());
        let wanted = ((Some(self.epoch.cast_signed()), Some(self.partition)), Some(self.offset));
        let is_of_topic =
            |row| self.topic.as_ref().is_none_or(|topic| batch.column(3).as_string::<i32>().value(row) == topic);
        places.enumerate().any(|(row, place)| place == wanted && is_of_topic(row))
    }
}

impl Search<'_> {
    /// `paths` are the files that the log says may hold it.
    pub async fn among(&self, paths: &[&String]) -> Result<Found, Refusal> {
        let mut outcome = Found::Nowhere;
        for kind in TableKind::ALL {
            let paths: Vec<_> = paths.iter().copied().filter(|path| TableKind::of(path) == kind).collect();
            let found = match self.files.outside_table(kind).filter(|_| !paths.is_empty()) {
                Some(outside) => self.in_outside_table(kind, outside, &paths).await?,
                None => self.in_own_files(kind, &paths).await?,
            };
            match found {
                Found::Nowhere => {}
                Found::Disturbed => outcome = found,
                Found::InOwnFile(_) | Found::InOtherFile { .. } => return Ok(found),
            }
        }
        Ok(outcome)
    }

    fn schema(&self, kind: TableKind) -> Arc<Schema> {
        match kind {
            TableKind::Rows => self.table.schema.clone(),
            TableKind::DeadLetters => self.table.schema.of_dead_letters().into(),
        }
    }

    fn note_if_there(&self) -> impl Fn(&mut bool, &RecordBatch) -> Result<(), String> + Send + use<> {
        let wanted = self.wanted.clone();
        move |is_found, batch| {
            *is_found |= wanted.is_in(batch);
            Ok(())
        }
    }

    async fn in_own_files(&self, kind: TableKind, paths: &[&String]) -> Result<Found, Refusal> {
        for path in paths {
            let ((store, there), schema) = (self.files.find(path), self.schema(kind));
            if self.copies.fold(&store, &there, schema, Columns::Coordinates, false, self.note_if_there()).await? {
                return Ok(Found::InOwnFile((*path).clone()));
            }
        }
        Ok(Found::Nowhere)
    }

    async fn in_outside_table(
        &self,
        kind: TableKind,
        outside: &OutsideFiles,
        paths: &[&String],
    ) -> Result<Found, Refusal> {
        let contents = outside.contents().await?;
        let whole: BTreeSet<_> =
            contents.iter().filter(|file| !file.has_foreign_deletes()).map(|file| file_name(&file.location)).collect();
        let tracked = &self.table.files(kind).segments;
        let is_intact = |path: &String| {
            tracked.get(path).is_some_and(|stored| stored.seq > outside.through() || whole.contains(file_name(path)))
        };
        let intact: Vec<_> = paths.iter().copied().filter(|path| is_intact(path)).collect();
        let found = self.in_own_files(kind, &intact).await?;
        if intact.len() == paths.len() || matches!(found, Found::InOwnFile(_)) {
            return Ok(found);
        }
        let known: BTreeSet<_> = tracked.keys().filter(|path| is_intact(path)).map(|path| file_name(path)).collect();
        let schema = self.schema(kind);
        for file in
            contents.iter().filter(|file| !known.contains(file_name(&file.location)) && self.may_hold(file, &schema))
        {
            if outside.fold_live_rows(self.copies, file, schema.clone(), false, self.note_if_there()).await? {
                return Ok(Found::InOtherFile {
                    kind,
                    location: file.location.clone(),
                    may_be_hidden: file.has_other_deletes,
                });
            }
        }
        Ok(Found::Disturbed)
    }

    fn may_hold(&self, file: &TableFile, schema: &Schema) -> bool {
        let bounds = schema.column("_offset").and_then(|column| file.bounds(column.id));
        file.is_parquet && bounds.is_none_or(|bounds| bounds.contains(&self.wanted.offset))
    }
}
