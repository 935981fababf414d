//! Applies an event to the state. Nothing else changes the state.
//!
//! `decide` emits only events that fit the state. Each step checks that again, in release builds too: a node that went
//! on from a wrong state would spread it.

mod cluster;
mod erase;
mod family;
mod group;
mod keyed;
mod outside;
mod reread;
mod slots;
mod source;
mod supervisor;
mod table;
mod task;

use std::sync::Arc;
use std::time::Duration;

use imbl::Vector;

use crate::event::Event;
use crate::state::{Changes, Gap, Leap, Phase, Scale, Source, Stage, State, Supervisor, Table};
use crate::{Record, Time};

/// How long an `Idempotency-Key` is recognised, unless more than [`REQUESTS_MAX`] follow it.
const REQUESTS_KEPT: Duration = Duration::from_secs(24 * 60 * 60);
const REQUESTS_MAX: usize = 100_000;
/// The latest keys stay however old they look, so that a clock which jumps ahead lets no retry through.
const REQUESTS_MIN: usize = 1_000;

/// How long an ended task stays in the state, unless more than [`ENDED_TASKS_MAX`] follow it.
const ENDED_TASKS_KEPT: Duration = Duration::from_secs(6 * 60 * 60);
const ENDED_TASKS_MAX: usize = 10_000;

/// An event does not fit the state. It says what should have held.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it breaks the rule that {0}")]
pub struct BrokenInvariant(&'static str);

type Checked<T = ()> = Result<T, BrokenInvariant>;

fn require(holds: bool, rule: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(BrokenInvariant(rule)) }
}

/// # Panics
/// If the event does not fit the state.
pub fn evolve(state: &mut State, record: &Record) {
    if let Err(broken) = try_evolve(state, record) {
        panic!("event {} ({}) cannot be applied: {broken}", record.seq, record.kind());
    }
}

/// For a log that may have been forged. After an error the state is of no further use.
pub fn try_evolve(state: &mut State, record: &Record) -> Result<(), BrokenInvariant> {
    require(record.seq == state.head.seq + 1, "events are numbered without a hole")?;
    state.head = record.head();
    if state.format >= 2 {
        state.leap = Leap::after_step(state.leap, state.time, record.time);
    }
    state.time = record.time;
    apply(state, record)?;
    if let Ok(supervisor) = supervisor_of(state, record) {
        supervisor.changed = record.seq;
    }
    if let Some(request) = record.request {
        state.requests.insert(request.key, request.content);
        state.request_order.push_back((record.time, request.key));
    }
    forget_old_keys_and_tasks(state, record.time);
    Ok(())
}

fn apply(state: &mut State, record: &Record) -> Checked {
    match &record.event {
        Event::ClusterCreated { cluster, warehouse, format } => cluster::create(state, *cluster, warehouse, *format)?,
        Event::ClusterRestored { cluster, warehouse } => cluster::restore(state, *cluster, warehouse),
        Event::FormatRaised { format } => cluster::raise_format(state, *format)?,
        Event::MembersChanged { members } => state.members = members.clone(),
        Event::WorkerJoined { worker, incarnation, slots, version, fault } => {
            cluster::join(state, worker, *incarnation, *slots, version)?;
            cluster::worker(state, worker)?.fault = fault.clone();
        }
        Event::WorkerFaulted { worker, fault } => cluster::worker(state, worker)?.fault = Some(fault.clone()),
        Event::WorkerRecovered { worker } => cluster::worker(state, worker)?.fault = None,
        Event::WorkerLeft { worker, cause: _ } => cluster::leave(state, worker)?,
        Event::WorkerDrained { worker } => drop(state.drained.insert(worker.clone())),
        Event::WorkerUndrained { worker } => drop(state.drained.remove(worker)),
        Event::Verified { .. } => {}

        Event::SupervisorCreated { id, spec, parent, reason: _ } => {
            supervisor::create(state, *id, spec, parent.as_deref(), record)?
        }
        Event::FirstMatchesFound {} => supervisor_of(state, record)?.children.has_first_matches = true,
        Event::SpecChanged { spec, differences: _, reason: _ } => supervisor::change_spec(state, spec, record)?,
        Event::SupervisorSuspended {} => supervisor_of(state, record)?.suspended = true,
        Event::SupervisorResumed {} => supervisor::resume(supervisor_of(state, record)?, record.seq),
        Event::SupervisorDeleted { reason: _ } => supervisor::delete(state, record)?,
        Event::SupervisorUndeleted { id } => supervisor::undelete(state, *id, record)?,

        Event::Halted { cause, error, truncate } => source_of(state, record)?.halt(*cause, error, *truncate),
        Event::EpochOpened { epoch, topic_id, start, reason: _, landmarks } => {
            supervisor::open_epoch(state, *epoch, topic_id, start, landmarks, record)?;
        }
        Event::PartitionsAdded { start } => source_of(state, record)?.add_partitions(start)?,
        Event::StopResolved { offsets } => source_of(state, record)?.stop = Some(offsets.clone()),
        Event::GapRecorded { flow, partition, start, end, cause, reason } => {
            let source = source_of(state, record)?;
            let (partition, start, end, cause) = (*partition, *start, *end, *cause);
            source
                .record_gap(*flow, Gap { epoch: source.epoch, partition, start, end, cause, reason: reason.clone() })?;
        }
        Event::OffsetsMissed { task: _ } => source_of(state, record)?.look_after = record.seq,
        Event::Skipped { spans } => {
            source_of(state, record)?.skip(spans, record.time)?;
            state.backfilling.insert(name_in(record)?.into());
        }
        Event::BackfillCompleted {} => {
            source_of(state, record)?.complete_backfill()?;
            state.backfilling.remove(name_in(record)?);
        }
        Event::BackfillPaused { retriggered } => source_of(state, record)?.pause_backfill(*retriggered),
        Event::BackfillResumed {} => source_of(state, record)?.backfill_paused = false,
        Event::BreakersChanged { open } => source_of(state, record)?.breakers = open.clone(),
        Event::ShareChanged { tasks_per_slot, reason: _ } => slots::share(state, *tasks_per_slot, record)?,
        Event::TasksScaled { from: _, count, offsets_per_second, reason: _ } => {
            require(*count > 0, "a source has a task")?;
            source_of(state, record)?.scale = Some(Scale { count: *count, offsets_per_second: *offsets_per_second });
        }

        Event::GroupOpened { group, flow, start } => group::open(state, *group, *flow, start, record)?,
        Event::EndOffsetsSet { group, tasks: _, offsets, then } => {
            source_of(state, record)?.set_ends(*group, offsets, *then, record.time)?;
        }
        Event::HoldLifted { group } => source_of(state, record)?.lift_hold(*group)?,
        Event::GroupClosed { group } => source_of(state, record)?.close_group(*group)?,

        Event::Assigned { task, worker, work } => task::assign(state, *task, worker, work, record)?,
        Event::Started { task, report, offsets } => task::live(state, *task)?.start(*report, offsets, record.time),
        Event::PauseRequested { task, until } => task::live(state, *task)?.request_pause(*until, record.seq),
        Event::PauseLifted { task } => task::live(state, *task)?.pause = None,
        Event::Paused { task, report, reason, offsets } => {
            task::pause(state, *task, *report, *reason, offsets, record)?
        }
        Event::Resumed { task, report } => task::live(state, *task)?.enter(Phase::Reading, *report),
        Event::StopRequested { task, reason } => task::live(state, *task)?.request_stop(reason),
        Event::Publishing { task, report, offsets } => task::live(state, *task)?.begin_publishing(*report, offsets),
        Event::Stopped { task, outcome, reason, stuck } => task::end(state, *task, *outcome, reason, *stuck, record)?,

        // The one event that changes a source and its table together.
        Event::Published { task, block, flow, spans, segments, dead_letters, landmarks, rescued } => {
            let group = task::live(state, *task)?.publish(*block, spans)?;
            task::trust_worker(state, *task, record)?;
            let source = source_of(state, record)?;
            source.publish(*task, group, *flow, spans, record.time)?;
            source.landmarks.extend(landmarks);
            let table = table_of(state, record)?;
            table.publish(spans, segments, dead_letters, record)?;
            table.count_rescued(rescued, record.time);
            if table.keyed.is_some() {
                let changes = Changes::published(supervisor_of(state, record)?, spans, segments, record.seq);
                table_of(state, record)?.queue(changes)?;
            }
            family::count_published(supervisor_of(state, record)?, spans, segments);
        }

        Event::SchemaChanged { schema, layout } => {
            table_of(state, record)?.change_schema(schema, layout, record.seq)?
        }
        Event::Projected {
            table,
            version,
            parent: _,
            metadata,
            through,
            complete_through,
            next_expiry,
            deleted_supervisor: _,
        } => {
            let may_step_back = state.format >= 2;
            let files = table_of(state, record)?.files_mut(*table);
            files.project(*version, metadata, *through)?;
            // It steps back after a leader's clock was ahead.
            files.complete_through = files.complete_through.filter(|_| !may_step_back).max(*complete_through);
            files.next_expiry = *next_expiry;
        }
        Event::Compacted { task: _, table, merges } => table_of(state, record)?.compact(*table, merges, record)?,
        Event::Resolved { task: _, through, resolution, merged, expired } => {
            table_of(state, record)?.resolve(*through, resolution, merged, expired, record)?;
        }
        Event::TableEmptied {} => {
            let next_epoch = source_of(state, record)?.epoch + 1;
            table_of(state, record)?.empty(next_epoch, record)?;
        }
        Event::RetryRequested {} => table_of(state, record)?.retry_through = Some(record.seq),
        Event::RewriteRequested {} => table_of(state, record)?.rewrite_through = Some(record.seq),
        Event::DeadLettersRetried { task: _, inputs, segments, dead_letters, filtered, extra_rows } => {
            table_of(state, record)?.count_repaired(segments, *filtered, *extra_rows)?;
            table_of(state, record)?.retry(inputs, segments, dead_letters, record)?;
        }
        Event::SegmentsExpired { paths } => table_of(state, record)?.expire(paths, record)?,
        Event::FilesCondemned { paths, deleted_supervisor: _ } => table_of(state, record)?.condemn(paths, record)?,
        Event::FilesDeleted { through, deleted_supervisor: _ } => table_of(state, record)?.forget_deleted(*through),

        Event::FilesChecked { damaged, intact } => table_of(state, record)?.note_checked(damaged, intact),
        Event::RereadRequested { plan } => table_of(state, record)?.request_reread(plan, record.seq)?,
        Event::RereadFinished { task: _, purpose: _, replacement } => reread::finish(state, replacement, record)?,
        Event::RereadAbandoned { error } => table_of(state, record)?.abandon_reread(error, record.seq)?,
        Event::PurgeRequested { deleted_supervisor: _ } => table_of(state, record)?.purge = Some(record.seq),
        Event::Purged { deleted_supervisor } => {
            require(state.deleted.remove(deleted_supervisor).is_some(), "only a deleted supervisor is purged")?;
        }

        Event::EraseRequested { target, covers } => table_of(state, record)?.request_erase(target, covers, record),
        Event::FilesSearched { task: _, erase, findings, bookmark, is_last } => {
            let last_task = is_last.then_some(state.last_task);
            table_of(state, record)?.take_findings(*erase, findings, bookmark, last_task, record)?;
        }
        Event::EraseSettled { erase } => erase::settle(state, *erase, record)?,
        Event::EraseHeld { erase, dead_letters: _ } => table_of(state, record)?.erase_mut(*erase)?.stage = Stage::Held,
        Event::EraseEnded { erase, receipt } => table_of(state, record)?.end_erase(*erase, receipt, record)?,

        Event::TableAttached { table, home, watermark } => {
            table_of(state, record)?.attach(*table, home, watermark, record)
        }
        Event::TableFitted {} => table_of(state, record)?.note_fitted(),
        Event::Committed { table, watermark, metadata, complete_through, deleted_supervisor: _ } => {
            table_of(state, record)?.files_mut(*table).commit(watermark, metadata, *complete_through, record.time)?;
        }
        Event::FilesReleased { table, paths, unused, deleted_supervisor: _ } => {
            table_of(state, record)?.release(*table, paths, unused)?;
        }
        Event::TableHalted { error, deleted_supervisor: _ } => table_of(state, record)?.halt = Some(error.clone()),
        Event::TableAccepted { reason: _ } => table_of(state, record)?.accept(),
    }
    Ok(())
}

fn name_in(record: &Record) -> Checked<&str> {
    record.supervisor.as_deref().ok_or(BrokenInvariant("an event about a supervisor names it"))
}

fn supervisor_of<'a>(state: &'a mut State, record: &Record) -> Checked<&'a mut Supervisor> {
    let supervisor = match record.event.deleted_supervisor() {
        Some(id) => state.deleted.get_mut(&id),
        None => state.supervisors.get_mut(name_in(record)?),
    };
    supervisor.map(Arc::make_mut).ok_or(BrokenInvariant("an event's supervisor exists"))
}

fn source_of<'a>(state: &'a mut State, record: &Record) -> Checked<&'a mut Source> {
    Ok(Arc::make_mut(&mut supervisor_of(state, record)?.source))
}

/// The table that the event's supervisor feeds. That of a fan-in changes with its children's events too.
fn table_of<'a>(state: &'a mut State, record: &Record) -> Checked<&'a mut Table> {
    let Some(parent) = supervisor_of(state, record)?.fan_in().cloned() else {
        return Ok(Arc::make_mut(&mut supervisor_of(state, record)?.table));
    };
    let parent = state.supervisors.get_mut(&parent.name).filter(|found| found.id == parent.id);
    let parent = parent.map(Arc::make_mut).ok_or(BrokenInvariant("a fan-in lasts as long as its children"))?;
    parent.changed = record.seq;
    Ok(Arc::make_mut(&mut parent.table))
}

fn forget_old_keys_and_tasks(state: &mut State, now: Time) {
    while state.request_order.len() > REQUESTS_MIN
        && let Some(key) = pop_expired(&mut state.request_order, now - REQUESTS_KEPT, REQUESTS_MAX)
    {
        state.requests.remove(&key);
    }
    while let Some(task) = pop_expired(&mut state.ended, now - ENDED_TASKS_KEPT, ENDED_TASKS_MAX) {
        state.tasks.remove(&task);
    }
}

fn pop_expired<T: Clone>(queue: &mut Vector<(Time, T)>, before: Time, max: usize) -> Option<T> {
    let expired = queue.front()?.0 < before || queue.len() > max;
    expired.then(|| queue.pop_front()).flatten().map(|(_, item)| item)
}
