//! What a transcript's resolver offers.

use serde_json::Value;
use stoplog_model::TaskId;
use stoplog_model::event::Resolution;
use stoplog_model::protocol::Resolving;
use stoplog_model::segment::{FileKind, Segment, TableKind};

use crate::world::World;

pub fn named(segment: Segment, kind: FileKind) -> Segment {
    Segment { path: segment.path.replace(".parquet", kind.ending()), ..segment }
}

/// `words` are the number of new rows, and then how many rows of the table's first file are deleted afterwards.
pub fn resolution(world: &mut World, task: TaskId, duty: &Resolving, words: &[&str]) -> Resolution {
    let [rows, deleted] = [0, 1].map(|at| words.get(at).map_or(0, |word| word.parse().expect("a number")));
    let mut file = |kind, rows| world.segment(task, TableKind::Rows, rows).pop().map(|segment| named(segment, kind));
    let mut resolution =
        Resolution { segments: Vec::from_iter(file(FileKind::Records, rows)), ..Resolution::default() };
    match duty.rows.first() {
        Some((first, _)) if first.rows == deleted => resolution.emptied.push(first.path.clone()),
        Some((first, _)) => {
            resolution.deletes.extend(file(FileKind::PositionDeletes, deleted).map(|file| (first.path.clone(), file)))
        }
        None => {}
    }
    resolution.deleted_keys.extend(file(FileKind::DeletedKeys, deleted.min(1)));
    resolution
}

/// How many files of each kind a resolution's JSON has.
pub fn describe(resolution: &Value) -> String {
    let count = |files: &Value| files.as_array().map(Vec::len).or(files.as_object().map(|files| files.len()));
    let kinds = resolution.as_object().into_iter().flatten();
    kinds.map(|(kind, files)| format!("{kind}={}", count(files).unwrap_or(0))).collect::<Vec<_>>().join(",")
}
