//! Events about a supervisor's files.

use std::sync::Arc;

use crate::Record;
use crate::event::Event;
use crate::segment::{Segment, TableChange, TableKind};
use crate::state::{Condemned, StoredSegment, Supervisor, Table};

pub(super) fn evolve(supervisor: &mut Supervisor, record: &Record) {
    match &record.event {
        Event::Published { segments, dead_letters, .. } => {
            supervisor.counts.bytes += segments.iter().map(|segment| segment.bytes).sum::<u64>();
            change(&mut supervisor.rows, segments, &[], false, record);
            change(&mut supervisor.dead_letters, dead_letters, &[], false, record);
        }
        Event::Compacted { table, merges, .. } => {
            for merge in merges {
                change(table_mut(supervisor, *table), std::slice::from_ref(&merge.output), &merge.inputs, true, record);
            }
        }
        Event::RetryRequested {} => supervisor.retry_through = Some(record.seq),
        Event::DeadLettersRetried { inputs, segments, dead_letters, .. } => {
            let repaired: u64 = segments.iter().map(|segment| segment.rows).sum();
            supervisor.counts.rows += repaired;
            supervisor.counts.repaired += repaired;
            change(&mut supervisor.rows, segments, &[], false, record);
            change(&mut supervisor.dead_letters, dead_letters, inputs, false, record);
            let waiting = |through: &_| supervisor.dead_letters.segments.values().any(|stored| stored.seq <= *through);
            supervisor.retry_through = supervisor.retry_through.filter(waiting);
        }
        Event::SegmentsExpired { paths } => {
            let expired = paths.iter().filter_map(|path| supervisor.rows.segments.get(path));
            supervisor.counts.expired += expired.map(|stored| stored.segment.rows).sum::<u64>();
            change(&mut supervisor.rows, &[], paths, false, record);
        }
        Event::Projected { table, version, metadata, through, complete_through, next_expiry, .. } => {
            let table = table_mut(supervisor, *table);
            while table.unprojected.front().is_some_and(|(seq, _)| seq <= through) {
                table.unprojected.pop_front();
            }
            (table.metadata, table.version, table.projected) = (Some(metadata.clone()), *version, *through);
            table.next_expiry = *next_expiry;
            table.complete_through = table.complete_through.max(*complete_through);
        }
        Event::FilesCondemned { paths } => {
            let condemned = Condemned { seq: record.seq, time: record.time };
            supervisor.condemned.extend(paths.iter().map(|path| (path.clone(), condemned)));
        }
        Event::FilesDeleted { through } => {
            let all = std::mem::take(&mut supervisor.condemned);
            supervisor.condemned = all.into_iter().filter(|(_, condemned)| condemned.seq > *through).collect();
        }
        _ => {}
    }
}

fn table_mut(supervisor: &mut Supervisor, kind: TableKind) -> &mut Table {
    match kind {
        TableKind::Rows => &mut supervisor.rows,
        TableKind::DeadLetters => &mut supervisor.dead_letters,
    }
}

fn change(table: &mut Table, added: &[Segment], removed: &[String], same_rows: bool, record: &Record) {
    if added.is_empty() && removed.is_empty() {
        return;
    }
    let removed: Vec<_> = removed.iter().filter_map(|path| table.segments.remove(path)).collect();
    let level = removed.iter().filter(|_| same_rows).map(|stored| stored.level.saturating_add(1)).max().unwrap_or(0);
    for segment in added {
        let stored = StoredSegment { segment: segment.clone(), seq: record.seq, time: record.time, level };
        table.segments.insert(segment.path.clone(), Arc::new(stored));
    }
    let removed = removed.iter().map(|stored| stored.segment.clone()).collect();
    table.unprojected.push_back((record.seq, Arc::new(TableChange { added: added.to_vec(), removed, same_rows })));
    table.changed = record.seq;
}
