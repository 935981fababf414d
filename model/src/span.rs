//! Offsets, and ranges of them.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::is_default;

/// A Kafka partition.
pub type Partition = i32;

/// A place in a partition. As a position or an end it is always the next offset to read.
pub type Offset = i64;

/// One offset for each of some partitions.
pub type Offsets = BTreeMap<Partition, Offset>;

/// Offsets `start..end` of one partition. `end` is the next offset to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Span {
    pub start: Offset,
    pub end: Offset,
}

impl Span {
    pub fn len(self) -> u64 {
        (self.end - self.start).try_into().unwrap_or(0)
    }

    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    pub fn contains(self, offset: Offset) -> bool {
        (self.start..self.end).contains(&offset)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start, self.end)
    }
}

/// A span, and what became of its committed records. Its other offsets are holes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CountedSpan {
    pub start: Offset,
    pub end: Offset,
    pub rows: u64,
    pub dead_letters: u64,
    pub tombstones: u64,
    /// Records that gave no row, since `where` kept none or `split` found none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filtered: u64,
    /// Those of `rows` that are not the first of their record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra_rows: u64,
}

impl CountedSpan {
    pub fn empty_at(offset: Offset) -> Self {
        Self { start: offset, end: offset, ..Self::default() }
    }

    pub fn span(self) -> Span {
        Span { start: self.start, end: self.end }
    }

    pub fn records(self) -> u64 {
        let without_rows = self.dead_letters.saturating_add(self.tombstones).saturating_add(self.filtered);
        self.records_with_rows().saturating_add(without_rows)
    }

    pub fn records_with_rows(self) -> u64 {
        self.rows.saturating_sub(self.extra_rows)
    }

    /// Whether any of its records was filtered or split.
    pub fn is_shaped(self) -> bool {
        self.filtered > 0 || self.extra_rows > 0
    }

    /// Adds the counts of `more`, and leaves the offsets alone.
    pub fn add_counts(&mut self, more: Self) {
        self.rows += more.rows;
        self.dead_letters += more.dead_letters;
        self.tombstones += more.tombstones;
        self.filtered += more.filtered;
        self.extra_rows += more.extra_rows;
    }
}

/// The record just below an offset, as it was read. If Kafka shows another one there, its log was truncated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landmark {
    pub leader_epoch: Option<i32>,
    /// Kafka's timestamp of it. A broker that is restored from a backup goes through the same leader epochs again.
    pub timestamp: Option<i64>,
}

/// A partition whose landmark is unknown is left out.
pub type Landmarks = BTreeMap<Partition, Landmark>;

/// Whether `position` is at or past every offset of `ends`.
pub fn reaches(position: &Offsets, ends: &Offsets) -> bool {
    ends.iter().all(|(partition, end)| position.get(partition).is_some_and(|offset| offset >= end))
}

/// Spells offsets as the command line takes them: `0=120,1=87`.
pub fn spell(offsets: &Offsets) -> String {
    offsets.iter().map(|(partition, offset)| format!("{partition}={offset}")).collect::<Vec<_>>().join(",")
}
