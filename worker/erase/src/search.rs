//! Goes through a file's batches, and notes the rows that an erase or a discard removes.

use std::sync::Arc;

use anyhow::{Error, Result};
use arrow_array::RecordBatch;
use roaring::RoaringBitmap;
use stoplog_decode::DeadLetter;
use stoplog_model::erase::{Covers, LetterFilter, Place};
use stoplog_model::schema::Schema;
use stoplog_model::segment::{FileKind, TableKind};
use stoplog_model::{Seq, Time};

use crate::rows::{Keys, Places};
use crate::{Cause, Condition, Erased, Letters, Verdict};

pub enum Sought {
    Rows(Condition, Box<Letters>),
    DeadLetters(LetterFilter, Cause),
}

pub struct Search {
    /// The id of the erase or the discard.
    pub id: Seq,
    pub sought: Sought,
    pub covers: Covers,
    pub schema: Arc<Schema>,
    /// For a table of one topic.
    pub topic: String,
    /// It gains all that is found.
    pub erased: Erased,
}

/// What the search of one file has come to.
#[derive(Default)]
pub struct Found {
    /// The rows that position deletes hide.
    pub hidden: RoaringBitmap,
    /// The rows to remove, hidden or not.
    pub positions: RoaringBitmap,
    /// The dead letters of which it could not tell whether they match.
    pub undecoded: u64,
    /// Files that were searched before may hold other versions or copies of what it has found.
    pub needs_another_pass: bool,
    /// The rows that have been searched.
    searched: u32,
}

impl Found {
    pub fn among(hidden: RoaringBitmap) -> Self {
        Self { hidden, ..Self::default() }
    }

    /// How many rows are neither hidden nor to be removed.
    pub fn left(&self) -> u64 {
        u64::from(self.searched) - self.positions.union_len(&self.hidden)
    }

    /// How many of the rows to remove a reader sees.
    pub fn visible(&self) -> u64 {
        self.positions.difference_len(&self.hidden)
    }
}

impl Search {
    pub fn is_for_rows(&self) -> bool {
        matches!(self.sought, Sought::Rows(..))
    }

    /// The schema of the file at `path`.
    pub fn schema_of(&self, path: &str) -> Schema {
        match (TableKind::of(path), FileKind::of(path)) {
            (TableKind::DeadLetters, _) => self.schema.of_dead_letters(),
            (TableKind::Rows, FileKind::DeletedKeys) => self.schema.of_deleted_keys(),
            (TableKind::Rows, _) => Schema::clone(&self.schema),
        }
    }

    /// The columns that it has to read of the file at `path`.
    pub fn columns(&self, path: &str) -> Schema {
        let mut schema = self.schema_of(path);
        if let (Sought::Rows(condition, _), TableKind::Rows) = (&self.sought, TableKind::of(path)) {
            let (places, item) = (self.schema.place_columns(), self.schema.item_column());
            schema.fields.retain(|field| {
                let is_named = places.iter().copied().chain(condition.columns()).any(|name| name == field.name);
                is_named || self.schema.key.contains(&field.id) || item == Some(field)
            });
        }
        schema
    }

    /// Takes the next batch of the file at `path`.
    pub fn add(&mut self, path: &str, batch: &RecordBatch, found: &mut Found) -> Result<()> {
        match (TableKind::of(path), &self.sought) {
            (TableKind::DeadLetters, _) => self.add_letters(batch, found)?,
            (TableKind::Rows, Sought::Rows(condition, _)) => {
                self.add_rows(&condition.clone(), FileKind::of(path), batch, found)?;
            }
            (TableKind::Rows, Sought::DeadLetters(..)) => {}
        }
        found.searched += batch.num_rows() as u32;
        Ok(())
    }

    fn add_rows(
        &mut self,
        condition: &Condition,
        kind: FileKind,
        batch: &RecordBatch,
        found: &mut Found,
    ) -> Result<()> {
        let (schema, topic, first) = (self.schema.clone(), self.topic.clone(), found.searched);
        let places = Places::of(batch, &schema, &topic);
        let keys = (!schema.key.is_empty()).then(|| Keys::of(batch, &schema, self.erased.salt())).transpose()?;
        let is_about_key = condition.columns().all(|name| schema.key_columns().any(|key| key.name == name));
        // A deleted key has none of its other columns.
        if kind == FileKind::Records || is_about_key {
            let matches = condition.matches(batch, |row| self.includes(places.place(row)))?;
            for row in matches.values().set_indices() {
                let place = places.place(row);
                if !self.includes(place) {
                    continue;
                }
                self.erased.add(place, places.item(row), Cause::Erase(self.id));
                found.needs_another_pass |= self.may_have_uncovered_copy(place);
                // What a key once was says nothing of its live row.
                let is_current = is_about_key || !found.hidden.contains(first + row as u32);
                if let Some(keys) = keys.as_ref().filter(|_| is_current) {
                    found.needs_another_pass |= self.erased.add_key(keys.digest(row), self.id, &self.covers, place);
                }
            }
        }
        // These include the other versions of a key, and what was read again after a reset.
        for (row, cause) in self.erased.causes(batch, &schema, &topic)?.into_iter().enumerate() {
            if let Some(cause) = cause {
                self.erased.add(places.place(row), places.item(row), cause);
                found.positions.insert(first + row as u32);
            }
        }
        Ok(())
    }

    fn add_letters(&mut self, batch: &RecordBatch, found: &mut Found) -> Result<()> {
        let topic = self.topic.clone();
        let letters = stoplog_decode::dead_letters(batch).map_err(Error::msg)?;
        for (letter, position) in letters.iter().zip(found.searched..) {
            let (partition, offset) = (letter.message.partition, letter.message.offset);
            let place = Place { topic: letter.topic.unwrap_or(&topic), epoch: letter.epoch, partition, offset };
            if let Some(cause) = self.judge(letter, place, found)? {
                self.erased.add(place, None, cause);
                found.needs_another_pass |= self.is_for_rows() && self.may_have_uncovered_copy(place);
                found.positions.insert(position);
            }
        }
        Ok(())
    }

    /// Why the dead letter is to go, if it is.
    fn judge(&mut self, letter: &DeadLetter, place: Place, found: &mut Found) -> Result<Option<Cause>> {
        let (is_included, verdict) = (self.includes(place), self.erased.verdict(place));
        match &mut self.sought {
            Sought::DeadLetters(filter, cause) => {
                let matches = filter.matches(letter.reason, place.partition, letter.message.timestamp.map(Time));
                Ok((is_included && matches).then_some(*cause))
            }
            Sought::Rows(..) if verdict == Verdict::Erased => Ok(self.erased.removal_at(place)),
            Sought::Rows(..) if !is_included => Ok(None),
            Sought::Rows(condition, letters) => {
                let matches = letters.matches(letter, condition)?;
                found.undecoded += u64::from(matches.is_none());
                Ok((matches == Some(true)).then_some(Cause::Erase(self.id)))
            }
        }
    }

    fn includes(&self, place: Place) -> bool {
        self.covers.includes(place, self.erased.rereads())
    }

    /// After a reset backwards, a record of an earlier epoch may be read again since the request. That copy is known
    /// only by its place, once the first is erased.
    fn may_have_uncovered_copy(&self, place: Place) -> bool {
        self.covers.0.get(place.topic).is_some_and(|covered| {
            let is_read_again =
                place.epoch < covered.epoch && self.erased.rereads().is_same_record(place, covered.epoch);
            is_read_again && !self.includes(Place { epoch: covered.epoch, ..place })
        })
    }
}
