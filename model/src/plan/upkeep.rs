//! Table upkeep: which files to compact, which dead letters to retry and which partitions to drop.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{keyed, staff};
use crate::Time;
use crate::decide::Decision;
use crate::event::{Event, Outcome, Work};
use crate::segment::{TableKind, TablePartition};
use crate::state::{Files, StoredSegment, Supervisor, Table};

/// Files of one level are merged this many at a time, so a row is rewritten once for each tenfold growth.
pub(super) const FILES_PER_LEVEL: usize = 10;

/// A table partition that has had no new file for this long has its leftovers merged.
const QUIET: Duration = Duration::from_secs(60 * 60);

const JOB_FILES_MAX: usize = 1_000;
const JOB_TARGET_FILES_MAX: u64 = 4;
const RETRY_BYTES_MAX: u64 = 64 << 20;
const EXPIRED_PER_EVENT_MAX: usize = 5_000;

pub(crate) fn upkeep(decision: &mut Decision, name: &str, steady_now: Time) {
    let (supervisor, now) = (decision.supervisor(name), decision.now());
    let job = supervisor.table.job.and_then(|job| decision.state.tasks.get(&job));
    if let Some(job) = job.filter(|job| decision.state.drained.contains(&job.worker)) {
        decision.end_task(job.id, Outcome::Stopped, "its worker is drained");
    }
    // A running job's inputs stay in the table until it ends.
    if decision.table(name).job.is_some() || supervisor.spec.problem().is_some() {
        return;
    }
    if is_open_to_upkeep(&supervisor, now) {
        // Mends a schema that release 0.1.0 tangled, and takes up a layout that had to wait for the cluster's format.
        decision.change_schema(name, supervisor.table.schema.untangled());
        expire(decision, &supervisor, now.min(steady_now));
    }
    let supervisor = decision.supervisor(name);
    if supervisor.table.job_failures.allow_retry(now)
        && let Some(work) = due_job(&supervisor, now.min(steady_now))
    {
        staff::assign_spare(decision, name, work);
    }
}

/// An outside catalog may refuse a rewrite, so no second one is built on the files of the first.
fn is_open_to_upkeep(supervisor: &Supervisor, now: Time) -> bool {
    let is_waiting = |kind| {
        let files = supervisor.table.files(kind);
        // Another writer's change to a keyed table halts it, so none of its rewrites is ever given up.
        !files.is_claimed() || (supervisor.table.keyed.is_none() && files.has_unprojected_removal())
    };
    !supervisor.has_outside_table() || (supervisor.table_is_ready(now) && !TableKind::ALL.into_iter().any(is_waiting))
}

pub(crate) fn due_job(supervisor: &Supervisor, now: Time) -> Option<Work> {
    let tidying = || {
        let is_open = is_open_to_upkeep(supervisor, now);
        is_open
            .then(|| retry(&supervisor.table).or_else(|| compaction(supervisor, now)).or_else(|| rewrite(supervisor)))?
    };
    let is_ready = supervisor.table.halt.is_none() && supervisor.table_is_ready(now);
    let resolution = || keyed::resolution(supervisor, now).filter(|_| is_ready);
    // A keyed table's two kinds of job take turns, so that neither waits for ever.
    match supervisor.table.keyed.as_ref().is_some_and(|keyed| keyed.has_just_resolved) {
        true => tidying().or_else(resolution),
        false => resolution().or_else(tidying),
    }
}

/// Each file becomes one file. Compaction comes first, and has merged those that it can.
fn rewrite(supervisor: &Supervisor) -> Option<Work> {
    let job_bytes = supervisor.spec.table.target_file_size.as_u64() * JOB_TARGET_FILES_MAX;
    TableKind::ALL.into_iter().find_map(|table| {
        let waiting: Vec<_> = supervisor.table.to_rewrite(table).take(JOB_FILES_MAX).collect();
        let inputs: Vec<_> = paths(first_bytes(&waiting, job_bytes)).into_iter().map(|path| vec![path]).collect();
        (!inputs.is_empty()).then_some(Work::Compact { table, inputs })
    })
}

fn expire(decision: &mut Decision, supervisor: &Supervisor, now: Time) {
    let Some(retain) = supervisor.spec.table.retain else { return };
    let segments = supervisor.table.rows.segments.values().map(|stored| &stored.segment);
    let expired = segments.filter(|segment| segment.partition.until.is_some_and(|until| until <= now - retain.0));
    let paths: Vec<_> = expired.take(EXPIRED_PER_EVENT_MAX).map(|segment| segment.path.clone()).collect();
    if !paths.is_empty() {
        decision.emit(supervisor.name(), Event::SegmentsExpired { paths });
    }
}

fn retry(table: &Table) -> Option<Work> {
    let through = table.retry_through?;
    let waiting: Vec<_> =
        table.dead_letters.segments.values().map(AsRef::as_ref).filter(|stored| stored.seq <= through).collect();
    let inputs = paths(first_bytes(&waiting, RETRY_BYTES_MAX));
    (!inputs.is_empty()).then_some(Work::Retry { inputs })
}

fn compaction(supervisor: &Supervisor, now: Time) -> Option<Work> {
    let spec = &supervisor.spec.table;
    if !spec.compact || !supervisor.spec.has_upkeep() {
        return None;
    }
    let of_small_files = |table| {
        let inputs = merges(supervisor.table.files(table), spec.target_file_size.as_u64(), now);
        (!inputs.is_empty()).then_some(Work::Compact { table, inputs })
    };
    TableKind::ALL.into_iter().find_map(of_small_files).or_else(|| keyed::fold_deletes(supervisor))
}

fn merges(files: &Files, target: u64, now: Time) -> Vec<Vec<String>> {
    let mut partitions = BTreeMap::<TablePartition, Vec<&StoredSegment>>::new();
    for stored in files.segments.values().filter(|stored| stored.segment.bytes < target / 2) {
        partitions.entry(stored.segment.partition).or_default().push(stored);
    }
    let (mut merges, mut files, mut size) = (Vec::new(), 0, 0);
    for mut small in partitions.into_values() {
        small.sort_by_key(|stored| (stored.level, stored.seq));
        let due = full_level(&small, target).or_else(|| leftovers(&small, now));
        let Some(inputs) = due.map(|due| first_bytes(due, target)).filter(|inputs| inputs.len() > 1) else { continue };
        (files, size) = (files + inputs.len(), size + bytes(inputs));
        merges.push(paths(inputs));
        if files >= JOB_FILES_MAX || size >= target * JOB_TARGET_FILES_MAX {
            break;
        }
    }
    merges
}

/// The lowest level that has enough files, or enough bytes for a file of the target size.
fn full_level<'a, 'b>(small: &'a [&'b StoredSegment], target: u64) -> Option<&'a [&'b StoredSegment]> {
    small
        .chunk_by(|one, other| one.level == other.level)
        .find(|level| level.len() >= FILES_PER_LEVEL || bytes(level) >= target)
}

/// All of a quiet partition, less its highest levels where late rows are too few to be worth rewriting them for.
fn leftovers<'a, 'b>(mut small: &'a [&'b StoredSegment], now: Time) -> Option<&'a [&'b StoredSegment]> {
    if small.iter().any(|stored| now.since(stored.time) < QUIET) {
        return None;
    }
    while let Some((largest, rest)) = small.split_last()
        && largest.level > 0
        && largest.segment.bytes > bytes(rest) * FILES_PER_LEVEL as u64
    {
        small = rest;
    }
    Some(small)
}

/// The first files, up to the one that brings them to `most` bytes.
pub(super) fn first_bytes<'a, 'b>(files: &'a [&'b StoredSegment], most: u64) -> &'a [&'b StoredSegment] {
    let mut before = 0;
    let has_room = |stored: &&&StoredSegment| {
        let room = before < most;
        before += stored.segment.bytes;
        room
    };
    &files[..files.iter().take(JOB_FILES_MAX).take_while(has_room).count()]
}

fn bytes(files: &[&StoredSegment]) -> u64 {
    files.iter().map(|stored| stored.segment.bytes).sum()
}

pub(super) fn paths(files: &[&StoredSegment]) -> Vec<String> {
    files.iter().map(|stored| stored.segment.path.clone()).collect()
}
