//! What the log knows of a table in a catalog other than Stoplog's own.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Files, Supervisor, Table};
use crate::schema::Field;
use crate::segment::{FileKind, TableKind, file_name};
use crate::{Head, Time};

/// Other writers remove files that no snapshot has, by their age. Reading stops once a file has waited this long.
pub const UNCOMMITTED_MAX: Duration = Duration::from_secs(60 * 60);

/// Which table it is, and where its files go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    pub uuid: String,
    pub location: String,
}

/// How far a table has followed the log. Each commit writes it into the table's properties.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    /// As [`Table::writer`] spells it.
    pub supervisor: String,
    /// The last event that the table shows.
    pub event: Head,
    /// The snapshot that the same commit added.
    pub snapshot_id: i64,
    pub sequence_number: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outside {
    pub home: Home,
    /// The last one that the table is known to have had.
    pub watermark: Option<Watermark>,
    /// Whether a commit has set that watermark. Until then it is what the table came with.
    pub is_claimed: bool,
    /// Since when there have been changes to commit, and no commit.
    pub waiting_since: Option<Time>,
}

impl Home {
    /// Where a segment lies below the table's location, given its path in the log.
    pub fn path_of(segment: &str) -> String {
        format!("data/{}", file_name(segment))
    }

    pub fn location_of(&self, segment: &str) -> String {
        format!("{}/{}", self.location.trim_end_matches('/'), Self::path_of(segment))
    }
}

impl Files {
    pub fn home(&self) -> Option<&Home> {
        self.outside.as_ref().map(|outside| &outside.home)
    }

    /// Whether its outside table has had a first commit, which brings all the files from before.
    pub fn is_claimed(&self) -> bool {
        self.outside.as_ref().is_some_and(|outside| outside.is_claimed)
    }

    /// The paths of the files of records that its table should have, before the changes that wait.
    pub fn projected_paths(&self) -> BTreeSet<String> {
        let mut paths: BTreeSet<_> = self.segments.keys().cloned().collect();
        for (_, change) in self.unprojected.iter().rev() {
            change.added.iter().for_each(|segment| _ = paths.remove(&segment.path));
            paths.extend(change.removed.iter().map(|segment| segment.path.clone()));
        }
        paths.retain(|path| FileKind::of(path) == FileKind::Records);
        paths
    }

    /// Whether a compaction, a retry or an expiry has yet to reach the table.
    pub fn has_unprojected_removal(&self) -> bool {
        self.unprojected.iter().any(|(_, change)| !change.removed.is_empty())
    }
}

impl Table {
    /// What a watermark calls its supervisor.
    pub fn writer(&self) -> String {
        format!("{}-{}", self.name, self.id)
    }

    /// Whether its catalog has taken nothing for so long that more files would be at risk.
    pub fn is_overdue(&self, now: Time) -> bool {
        let waits = TableKind::ALL.into_iter().filter_map(|kind| self.files(kind).outside.as_ref()?.waiting_since);
        waits.min().is_some_and(|since| now.since(since) > UNCOMMITTED_MAX)
    }
}

impl Supervisor {
    pub fn has_outside_table(&self) -> bool {
        self.spec.table.catalog.is_some()
    }

    /// Whether its table would take any of these fields, and has not yet.
    pub fn lacks(&self, fields: &[Field]) -> bool {
        self.table.schema.extend_for(&self.spec.table.partition_by, fields) != *self.table.schema
    }

    /// Whether tasks may be given more to write for its table.
    pub fn table_is_ready(&self, now: Time) -> bool {
        !self.has_outside_table() || (self.table.is_fitted && self.table.halt.is_none() && !self.table.is_overdue(now))
    }
}
