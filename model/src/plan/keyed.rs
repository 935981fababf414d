//! A keyed table's jobs: resolving its changes, and rewriting the files that have lost many rows.

use std::cmp::Reverse;

use super::upkeep::{first_bytes, paths};
use crate::Time;
use crate::event::Work;
use crate::segment::TableKind;
use crate::state::{CHANGES_PER_RESOLUTION, FILES_PER_LEVEL, Keyed, StoredSegment, Supervisor};

/// A file is rewritten once one in this many of its rows is deleted. Readers pay for each such row, and a rewrite pays
/// for all the others.
const ROWS_PER_DELETED_ROW: u64 = 5;

const BLOCKS_PER_RESOLUTION_MAX: usize = 500;

/// `now` is the time that deleted keys expire by.
pub(super) fn resolution(supervisor: &Supervisor, now: Time) -> Option<Work> {
    let keyed = supervisor.table.keyed.as_ref()?;
    if supervisor.table.damaged_files().any(|(file, _)| TableKind::of(&file.path) == TableKind::Rows) {
        return None;
    }
    let (mut through, mut changes) = (None, 0);
    for block in keyed.changes.iter().take(BLOCKS_PER_RESOLUTION_MAX) {
        if changes >= CHANGES_PER_RESOLUTION {
            break;
        }
        (through, changes) = (Some(block.seq), changes + block.count());
    }
    let (merged, expired) = tidy_deleted_keys(keyed, now - supervisor.spec.keep_deletes().0);
    Some(Work::Resolve { through: through?, merged, expired })
}

/// The files of a level that has enough to merge, and those that were written before `since`.
fn tidy_deleted_keys(keyed: &Keyed, since: Time) -> (Vec<String>, Vec<String>) {
    let all = keyed.deleted_keys.values().map(AsRef::as_ref);
    let (expired, mut kept): (Vec<&StoredSegment>, Vec<_>) = all.partition(|stored| stored.time < since);
    kept.sort_by_key(|stored| stored.level);
    let full = kept.chunk_by(|one, other| one.level == other.level).find(|level| level.len() >= FILES_PER_LEVEL);
    (paths(full.unwrap_or_default()), paths(&expired))
}

/// Changes wait meanwhile, so it takes no more than one file's worth.
pub(super) fn fold_deletes(supervisor: &Supervisor) -> Option<Work> {
    let table = &supervisor.table;
    let deletes = &table.keyed.as_ref()?.deletes;
    let files =
        deletes.iter().filter_map(|(path, deletes)| Some((table.rows.segments.get(path)?.as_ref(), deletes.rows)));
    let mut due: Vec<_> =
        files.filter(|(stored, deleted)| deleted * ROWS_PER_DELETED_ROW >= stored.segment.rows).collect();
    due.sort_by_key(|(_, deleted)| Reverse(*deleted));
    due.retain(|(stored, _)| table.is_intact(stored));
    let due: Vec<_> = due.into_iter().map(|(stored, _)| stored).collect();
    let taken = first_bytes(&due, supervisor.spec.table.target_file_size.as_u64());
    let inputs: Vec<_> = paths(taken).into_iter().map(|path| vec![path]).collect();
    (!inputs.is_empty()).then_some(Work::Compact { table: TableKind::Rows, inputs })
}
