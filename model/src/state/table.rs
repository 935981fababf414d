//! A table's files, and how far its Iceberg projection has followed them.

use std::sync::Arc;

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};

use crate::segment::{Segment, TableChange};
use crate::{Seq, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub segments: OrdMap<String, Arc<StoredSegment>>,
    /// The changes that the projection lacks, oldest first.
    pub unprojected: Vector<(Seq, Arc<TableChange>)>,
    /// The last event that the projection has to show.
    pub changed: Seq,
    /// The last event that it does show.
    pub projected: Seq,
    /// The current metadata file and its version; None and 0 before the first projection.
    pub metadata: Option<String>,
    pub version: u64,
    /// When the metadata next has a snapshot to expire.
    pub next_expiry: Option<Time>,
    pub complete_through: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSegment {
    pub segment: Segment,
    /// The event that added it.
    pub seq: Seq,
    pub time: Time,
    /// How often its rows have been merged.
    pub level: u8,
}

/// When a file was found to be of no more use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condemned {
    pub seq: Seq,
    pub time: Time,
}

impl Table {
    pub fn is_projected(&self) -> bool {
        self.projected >= self.changed
    }

    /// Whether a reader of the projection sees every row that has been published.
    pub fn shows_all_rows(&self) -> bool {
        self.metadata.is_some() && self.unprojected.iter().all(|(_, change)| change.same_rows)
    }

    /// The segments at `paths`, if all of them are still in the table.
    pub fn current(&self, paths: &[String]) -> Option<Vec<Segment>> {
        paths.iter().map(|path| Some(self.segments.get(path)?.segment.clone())).collect()
    }
}
