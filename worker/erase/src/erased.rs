//! All that has been erased or discarded from one table: a bitmap of the places, and salted digests of the keys.
//!
//! Keys are needed besides places, since compaction forgets where a key's earlier versions were.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use arrow_array::RecordBatch;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use stoplog_model::erase::{Covers, Place, Rereads};
use stoplog_model::schema::Schema;
use stoplog_model::{Epoch, Hash, Partition, Seq, codec};

use crate::rows::{Keys, Places};

/// The first byte of the file.
const VERSION: u8 = 1;

/// Why a record is in no file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    /// The erase with this id matched it.
    Erase(Seq),
    /// It was a dead letter, and went while an erase was unfinished. So it may have matched.
    DiscardDuringErase(Seq),
    Discard(Seq),
    /// It was a dead letter past `keep_dead_letters`.
    Expiry,
}

impl Cause {
    /// Whether the record stays out when Kafka is read again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Erase(_) | Self::DiscardDuringErase(_))
    }
}

/// What is to become of a record that is read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Kept,
    Erased,
    /// Some of the rows that it was split into are erased.
    PartlyErased,
    /// It is erased if its key is.
    DependsOnKey,
}

/// The offsets of one partition in one epoch.
#[derive(Default)]
struct Lane {
    /// By their cause, and by their item if only that one row of a split record is gone.
    marks: BTreeMap<(Cause, Option<i32>), RoaringTreemap>,
    /// The offsets of the marks whose cause is final, and those of the others.
    final_ones: RoaringTreemap,
    discarded: RoaringTreemap,
}

impl Lane {
    fn offsets_like(&mut self, cause: Cause) -> &mut RoaringTreemap {
        if cause.is_final() { &mut self.final_ones } else { &mut self.discarded }
    }

    fn has(&self, offset: u64) -> bool {
        self.final_ones.contains(offset) || self.discarded.contains(offset)
    }
}

#[derive(Default)]
pub struct Erased {
    /// The secret in the keys' digests.
    salt: Hash,
    lanes: BTreeMap<String, BTreeMap<(Partition, Epoch), Lane>>,
    /// For each key, the erases that matched it.
    keys: BTreeMap<Hash, BTreeSet<Seq>>,
    /// For each of those erases, the versions that it removes.
    covers: BTreeMap<Seq, Covers>,
    rereads: Rereads,
}

/// The file's contents. They are positional, so these fields keep their order and types.
#[derive(Serialize, Deserialize)]
struct Stored {
    salt: Hash,
    marks: Vec<StoredMark>,
    keys: BTreeMap<Hash, BTreeSet<Seq>>,
    covers: BTreeMap<Seq, Covers>,
}

#[derive(Serialize, Deserialize)]
struct StoredMark {
    topic: String,
    partition: Partition,
    epoch: Epoch,
    cause: Cause,
    item: Option<i32>,
    /// In Roaring's portable format.
    offsets: Vec<u8>,
}

impl Erased {
    /// For a table from which nothing has been erased.
    pub fn new(salt: Hash, rereads: Rereads) -> Self {
        Self { salt, rereads, ..Self::default() }
    }

    pub fn decode(bytes: &[u8], rereads: Rereads) -> Result<Self> {
        let Stored { salt, marks, keys, covers } = codec::decode(VERSION, bytes)?;
        let mut erased = Self { salt, keys, covers, rereads, lanes: BTreeMap::new() };
        for StoredMark { topic, partition, epoch, cause, item, offsets } in marks {
            let offsets = RoaringTreemap::deserialize_from(offsets.as_slice())?;
            let lane = erased.lanes.entry(topic).or_default().entry((partition, epoch)).or_default();
            *lane.offsets_like(cause) |= &offsets;
            lane.marks.insert((cause, item), offsets);
        }
        Ok(erased)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut marks = Vec::new();
        for (topic, lanes) in &self.lanes {
            for (&(partition, epoch), lane) in lanes {
                for (&(cause, item), bitmap) in &lane.marks {
                    let (mut packed, mut offsets) = (bitmap.clone(), Vec::new());
                    packed.optimize();
                    packed.serialize_into(&mut offsets)?;
                    marks.push(StoredMark { topic: topic.clone(), partition, epoch, cause, item, offsets });
                }
            }
        }
        let stored = Stored { salt: self.salt, marks, keys: self.keys.clone(), covers: self.covers.clone() };
        Ok(codec::try_encode(VERSION, &stored)?)
    }

    /// How many places it has.
    pub fn count(&self) -> u64 {
        self.lanes.values().flat_map(BTreeMap::values).map(|lane| lane.final_ones.union_len(&lane.discarded)).sum()
    }

    pub(crate) fn salt(&self) -> Hash {
        self.salt
    }

    pub(crate) fn rereads(&self) -> &Rereads {
        &self.rereads
    }

    pub(crate) fn add(&mut self, place: Place, item: Option<i32>, cause: Cause) {
        let lanes = self.lanes.entry(place.topic.into()).or_default();
        let lane = lanes.entry((place.partition, place.epoch)).or_default();
        let offset = place.offset.cast_unsigned();
        lane.marks.entry((cause, item)).or_default().insert(offset);
        lane.offsets_like(cause).insert(offset);
    }

    /// Says whether the key is new to this erase. `place` is that of the version which matched.
    pub(crate) fn add_key(&mut self, key: Hash, erase: Seq, covers: &Covers, place: Place) -> bool {
        let covers = self.covers.entry(erase).or_insert_with(|| covers.clone());
        // After a reset backwards, that version may lie past the cursor, with earlier ones on the way there.
        if let Some(covered) = covers.0.get_mut(place.topic)
            && self.rereads.is_same_record(place, covered.epoch)
        {
            let cursor = covered.cursor.entry(place.partition).or_default();
            *cursor = (place.offset + 1).max(*cursor);
        }
        self.keys.entry(key).or_default().insert(erase)
    }

    /// The marks on this record. One that is final counts in every epoch that reads the record.
    fn marks(&self, place: Place) -> Vec<(Cause, Option<i32>)> {
        let (offset, mut found) = (place.offset.cast_unsigned(), Vec::new());
        let Some(lanes) = self.lanes.get(place.topic) else { return found };
        for (&(_, epoch), lane) in lanes.range((place.partition, 0)..=(place.partition, Epoch::MAX)) {
            if lane.has(offset) && self.rereads.is_same_record(place, epoch) {
                let marks = lane.marks.iter().filter(|(_, offsets)| offsets.contains(offset)).map(|(mark, _)| *mark);
                found.extend(marks.filter(|(cause, _)| cause.is_final() || epoch == place.epoch));
            }
        }
        found
    }

    /// Why the record, or any row of it, was removed.
    pub fn removal_at(&self, place: Place) -> Option<Cause> {
        self.marks(place).into_iter().map(|(cause, _)| cause).min()
    }

    /// How many removals there were at these offsets of one partition in one epoch. A record has two if its dead letter
    /// was discarded, and a reprocessing then gave it a row that was erased.
    pub fn removals_within(&self, topic: &str, epoch: Epoch, partition: Partition, offsets: Range<u64>) -> u64 {
        let Some(lane) = self.lanes.get(topic).and_then(|lanes| lanes.get(&(partition, epoch))) else { return 0 };
        lane.final_ones.range_cardinality(offsets.clone()) + lane.discarded.range_cardinality(offsets)
    }

    pub fn verdict(&self, place: Place) -> Verdict {
        let mut marks = self.marks(place);
        marks.retain(|(cause, _)| cause.is_final());
        // Later erases mostly cover more, so they are tried first.
        let is_covered = || self.covers.values().rev().any(|covers| covers.includes(place, &self.rereads));
        if marks.iter().any(|(_, item)| item.is_none()) {
            Verdict::Erased
        } else if !marks.is_empty() {
            Verdict::PartlyErased
        } else if is_covered() {
            Verdict::DependsOnKey
        } else {
            Verdict::Kept
        }
    }

    /// For each row or change, the cause that keeps it out of the table, if any. `topic` is for a table of one topic.
    pub fn causes(&self, batch: &RecordBatch, schema: &Schema, topic: &str) -> Result<Vec<Option<Cause>>> {
        let places = Places::of(batch, schema, topic);
        let keys = (!self.keys.is_empty() && !schema.key.is_empty()).then(|| Keys::of(batch, schema, self.salt));
        let keys = keys.transpose()?;
        let cause_of = |row| {
            let (place, item) = (places.place(row), places.item(row));
            // A record that is no longer split holds all of its items in one row.
            let is_its_mark = |(cause, marked): &(Cause, Option<i32>)| {
                cause.is_final() && (marked.is_none() || item.is_none() || *marked == item)
            };
            let of_place = self.marks(place).into_iter().find(is_its_mark).map(|(cause, _)| cause);
            of_place.or_else(|| self.erase_of_key(keys.as_ref()?.digest(row), place))
        };
        Ok((0..batch.num_rows()).map(cause_of).collect())
    }

    fn erase_of_key(&self, key: Hash, place: Place) -> Option<Cause> {
        let covers_it =
            |erase: &&Seq| self.covers.get(erase).is_some_and(|covers| covers.includes(place, &self.rereads));
        self.keys.get(&key)?.iter().find(covers_it).map(|erase| Cause::Erase(*erase))
    }
}
