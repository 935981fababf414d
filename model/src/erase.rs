//! What the log says of an erase, and of a discard of dead letters, which is carried out in the same way.
//!
//! ```text
//! requested --> jobs search the files, and rewrite those that match --> settled --> cleared --> ended
//! ```
//!
//! The log never holds an erase's condition. That lies in the warehouse, as a *request*, until the erase has ended.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::is_default;
use crate::segment::Segment;
use crate::text::words;
use crate::{Epoch, Hash, Offset, Offsets, Partition, Seq, TaskId, Time};

/// The warehouse's directory of requests.
pub const REQUESTS_DIRECTORY: &str = "erases";

/// What is to be removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// The rows and dead letters that the condition in this file matches.
    Rows { request: String, digest: Hash },
    /// The dead letters that an operator has chosen.
    DeadLetters(LetterFilter),
    /// The dead letters that are past `keep_dead_letters`.
    Expired { before: Time },
}

/// Chooses the dead letters for which all that it gives holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LetterFilter {
    /// A part of the reason, in any letter case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub partition: Option<Partition>,
    /// The record's Kafka timestamp is not before this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub since: Option<Time>,
    /// It is before this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Option<Time>,
}

impl LetterFilter {
    pub fn matches(&self, reason: &str, partition: Partition, timestamp: Option<Time>) -> bool {
        let is_in = |reason: &str, part: &str| reason.to_lowercase().contains(&part.to_lowercase());
        self.reason.as_ref().is_none_or(|part| is_in(reason, part) || is_in(&general_reason(reason), part))
            && self.partition.is_none_or(|wanted| wanted == partition)
            && self.since.is_none_or(|since| timestamp.is_some_and(|time| time >= since))
            && self.before.is_none_or(|before| timestamp.is_some_and(|time| time < before))
    }
}

/// The reason with `#` in place of each number, such as a position in the record. Digits in a name stay.
pub fn general_reason(reason: &str) -> String {
    let mut general = String::new();
    for (index, part) in reason.split('`').enumerate() {
        let is_name = index % 2 == 1;
        general.extend((index > 0).then_some('`'));
        for character in part.chars() {
            match character.is_ascii_digit() && !is_name {
                true if general.ends_with('#') => {}
                true => general.push('#'),
                false => general.push(character),
            }
        }
    }
    general
}

/// Where a record is in Kafka.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    pub topic: &'a str,
    pub epoch: Epoch,
    pub partition: Partition,
    pub offset: Offset,
}

/// Where each topic's cursor stood at a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Covers(pub BTreeMap<String, Covered>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Covered {
    pub epoch: Epoch,
    pub cursor: Offsets,
}

impl Covers {
    /// Whether the record had been read, or was owed, at the request.
    pub fn includes(&self, place: Place, rereads: &Rereads) -> bool {
        self.0.get(place.topic).is_some_and(|Covered { epoch, cursor }| {
            let is_below = cursor.get(&place.partition).is_some_and(|cursor| place.offset < *cursor);
            place.epoch < *epoch || (is_below && rereads.is_same_record(place, *epoch))
        })
    }
}

/// For each topic, the epochs that read the same records as the epoch before them. After a truncation that holds only
/// below the offsets that come with the epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rereads(pub BTreeMap<String, BTreeMap<Epoch, Offsets>>);

impl Rereads {
    pub fn has(&self, topic: &str, epoch: Epoch) -> bool {
        self.0.get(topic).is_some_and(|epochs| epochs.contains_key(&epoch))
    }

    /// Whether epoch `other` has the same record at the place's offset.
    pub fn is_same_record(&self, place: Place, other: Epoch) -> bool {
        let is_reread = |epoch: Epoch| {
            let limits = self.0.get(place.topic).and_then(|epochs| epochs.get(&epoch));
            limits.is_some_and(|limits| limits.get(&place.partition).is_none_or(|limit| place.offset < *limit))
        };
        (place.epoch.min(other) + 1..=place.epoch.max(other)).all(is_reread)
    }
}

/// A file's place in the order of a search: the event that added it, and then its path. A file that is written during a
/// search therefore comes after all that have been searched.
pub type Bookmark = (Seq, String);

/// What one job found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    pub removals: Vec<Removal>,
    /// The table's new file of erased places, if there is a removal.
    pub places: Option<Segment>,
    /// How many dead letters could not be judged, by the path of their file.
    pub undecoded: BTreeMap<String, u64>,
    /// Files that were searched before may hold other versions of a key that it has found, or copies of a record.
    #[serde(rename = "has_new_keys")]
    pub needs_another_pass: bool,
}

/// A file, and the same without what matched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub input: String,
    /// Not counting the rows that position deletes hid.
    pub removed: u64,
    /// None if nothing is left.
    pub output: Option<Segment>,
}

/// Tells each worker to remove what it has left of a table's tasks up to `last_task`, and the table's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scrub {
    pub table: u64,
    pub last_task: TaskId,
}

words!(
    /// How far an erase or a discard has come.
    EraseState, "kebab-case", {
        /// For a backfill, or for changes to be resolved.
        Waiting,
        Searching,
        /// No current file matches. Old snapshots, their files and the workers' disks are next.
        Clearing,
        /// All else is done, and some dead letters cannot be judged.
        Held,
        Erased,
        /// Its table is in an outside catalog, whose old snapshots are not Stoplog's to remove.
        Rewritten,
        Discarded,
        Cancelled,
    }
);

/// What has been removed so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removed {
    pub rows: u64,
    pub dead_letters: u64,
    /// The files that were rewritten or dropped.
    pub files: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub outcome: EraseState,
    /// Of an erase's condition, with a salt that only its requester has kept.
    pub digest: Option<Hash>,
    pub removed: Removed,
    /// Those that have cleared their disks.
    pub workers: Vec<String>,
    /// What it could not reach, in words.
    pub unreached: Vec<String>,
}
