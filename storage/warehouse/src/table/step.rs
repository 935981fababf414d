//! Groups the log's changes into snapshots.
//!
//! An incremental reader takes the rows that `append` snapshots add, and passes over `replace` snapshots.
//! So new rows and rewritten rows never share one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use iceberg::spec::Operation;
use stoplog_model::segment::{FileKind, Segment, TableChange};
use stoplog_model::{Offsets, Seq, Time};

use crate::error::Cause;

pub type Summary = BTreeMap<String, String>;

/// The name of a counter in a summary, the word for what it has lost, and what a file adds to it.
type Counter = (&'static str, &'static str, fn(&Segment) -> u64);

const COUNTERS: [Counter; 6] = [
    ("data-files", "deleted", |file| (!is_deletes(file)).into()),
    ("records", "deleted", |file| if is_deletes(file) { 0 } else { file.rows }),
    ("files-size", "removed", |file| file.bytes),
    ("delete-files", "removed", |file| is_deletes(file).into()),
    ("position-deletes", "removed", |file| if is_deletes(file) { file.rows } else { 0 }),
    ("equality-deletes", "removed", |_| 0),
];

fn is_deletes(segment: &Segment) -> bool {
    FileKind::of(&segment.path) == FileKind::PositionDeletes
}

/// What one snapshot does.
pub struct Step<'a> {
    pub operation: Operation,
    pub added: Vec<&'a Segment>,
    /// By path.
    pub removed: BTreeMap<&'a str, &'a Segment>,
    /// Every manifest that has an entry for a file which was removed earlier is written anew without it.
    pub drops_removed_entries: bool,
}

/// All new data comes first, which is safe because adding a file depends on no other change. The rest keep
/// their order, and neighbours of one kind share a snapshot.
///
/// A keyed table takes them all in one, since only together they are the last record of each key.
pub fn steps(changes: &[Arc<TableChange>], is_keyed: bool) -> Vec<Step<'_>> {
    if is_keyed {
        return Vec::from_iter(net_effect(&changes.iter().map(Arc::as_ref).collect::<Vec<_>>()));
    }
    let (appends, rewrites): (Vec<&TableChange>, Vec<_>) =
        changes.iter().map(Arc::as_ref).partition(|change| change.removed.is_empty());
    let runs = std::iter::once(&appends[..]).chain(rewrites.chunk_by(|one, other| one.same_rows == other.same_rows));
    runs.filter_map(net_effect).collect()
}

/// What these changes do together, if anything. A file that comes and goes within the run is left out.
pub fn net_effect<'a>(run: &[&'a TableChange]) -> Option<Step<'a>> {
    let mut added: Vec<_> = run.iter().flat_map(|change| &change.added).collect();
    let mut removed: BTreeMap<_, _> =
        run.iter().flat_map(|change| &change.removed).map(|segment| (segment.path.as_str(), segment)).collect();
    added.retain(|segment| removed.remove(segment.path.as_str()).is_none());
    let adds_rows = added.iter().any(|segment| !is_deletes(segment));
    let removes_rows = !removed.is_empty() || added.iter().any(|segment| is_deletes(segment));
    let operation = match (adds_rows, removes_rows) {
        (false, false) => return None,
        _ if run.iter().all(|change| change.same_rows) => Operation::Replace,
        (true, false) => Operation::Append,
        (false, true) => Operation::Delete,
        (true, true) => Operation::Overwrite,
    };
    Some(Step { operation, added, removed, drops_removed_entries: false })
}

impl Step<'_> {
    pub fn empty() -> Self {
        Self { operation: Operation::Append, added: Vec::new(), removed: BTreeMap::new(), drops_removed_entries: false }
    }

    /// Iceberg's standard summary of the snapshot, given that of its parent.
    pub fn summary(&self, parent: Option<&Summary>) -> Summary {
        // A total that another writer has left out stays unknown.
        let before = |total: &str| parent.map_or(Some(0), |parent| parent.get(total)?.parse::<u64>().ok());
        let mut counters = BTreeMap::new();
        for (name, gone, count) in COUNTERS {
            let added: u64 = self.added.iter().map(|segment| count(segment)).sum();
            let removed: u64 = self.removed.values().map(|segment| count(segment)).sum();
            let total = format!("total-{name}");
            counters.extend(before(&total).map(|before| (total, (before + added).saturating_sub(removed))));
            let moved = [(format!("added-{name}"), added), (format!("{gone}-{name}"), removed)];
            counters.extend(moved.into_iter().filter(|(_, count)| *count > 0));
        }
        let changed = self.added.iter().chain(self.removed.values()).map(|segment| segment.partition);
        counters.insert("changed-partition-count".into(), changed.collect::<BTreeSet<_>>().len() as u64);
        let mut summary: Summary = counters.into_iter().map(|(name, count)| (name, count.to_string())).collect();
        summary.insert("operation".into(), self.operation.as_str().into());
        summary
    }
}

/// What a snapshot's summary says of how far it has followed the log and the topic.
pub fn progress_summary(seq: Seq, offsets: Option<&Offsets>, complete_through: Option<Time>) -> Result<Summary, Cause> {
    let mut summary = Summary::from([("stoplog.seq".into(), seq.to_string())]);
    if let Some(offsets) = offsets {
        summary.insert("stoplog.offsets".into(), serde_json::to_string(offsets)?);
    }
    summary.extend(complete_through.map(|time| ("stoplog.complete-through".into(), time.to_string())));
    Ok(summary)
}
