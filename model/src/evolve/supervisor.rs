//! Events about a supervisor's spec, cursors, groups and backfill.

use std::sync::Arc;

use super::{table, task};
use crate::event::{AtEnd, Event, Flow};
use crate::schema::Layout;
use crate::span::reaches;
use crate::spec::StoredSpec;
use crate::state::{Backfill, Gap, Group, Halt, State, Supervisor, Table};
use crate::{GroupId, Offset, Offsets, Partition, Record};

pub(super) fn evolve(state: &mut State, name: &str, record: &Record) {
    match &record.event {
        Event::SupervisorCreated { id, spec } => {
            state.last_supervisor = *id;
            state.supervisors.insert(name.into(), Arc::new(created(*id, spec, record)));
        }
        Event::SupervisorDeleted {} => {
            state.supervisors.remove(name);
            state.backfilling.remove(name);
        }
        Event::Skipped { .. } => drop(state.backfilling.insert(name.into())),
        Event::BackfillCompleted {} => drop(state.backfilling.remove(name)),
        Event::GroupOpened { group, .. } => state.last_group = *group,
        _ => task::evolve(state, name, record),
    }
    if let Some(supervisor) = state.supervisors.get_mut(name).map(Arc::make_mut) {
        supervisor.changed = record.seq;
        evolve_spec(supervisor, record);
        evolve_cursors(supervisor, record);
        evolve_groups(supervisor, record);
        table::evolve(supervisor, record);
    }
}

fn created(id: u64, spec: &StoredSpec, record: &Record) -> Supervisor {
    let table = Table { changed: record.seq, ..Table::default() };
    Supervisor {
        id,
        created_at: record.time,
        changed: record.seq,
        spec: spec.clone(),
        spec_version: 1,
        schema: Arc::default(),
        layouts: Arc::new(vec![Layout::default()]),
        layout: 0,
        suspended: false,
        halt: None,
        epoch: 0,
        topic_id: String::new(),
        start: Offsets::new(),
        cursor: Offsets::new(),
        stop: None,
        look_after: 0,
        gaps: <_>::default(),
        groups: <_>::default(),
        job: None,
        job_failures: <_>::default(),
        retry_through: None,
        backfill: None,
        backfill_paused: false,
        breakers: Vec::new(),
        rows: table.clone(),
        dead_letters: table,
        condemned: <_>::default(),
        counts: <_>::default(),
    }
}

fn evolve_spec(supervisor: &mut Supervisor, record: &Record) {
    match &record.event {
        Event::SpecChanged { spec } => {
            if spec.source.stop != supervisor.spec.source.stop {
                supervisor.stop = None;
            }
            supervisor.spec = spec.clone();
            supervisor.spec_version += 1;
            supervisor.halt = None;
            supervisor.job_failures = <_>::default();
        }
        Event::SchemaChanged { schema, layout } => {
            supervisor.schema = Arc::new(schema.clone());
            if layout.id as usize == supervisor.layouts.len() {
                Arc::make_mut(&mut supervisor.layouts).push(layout.clone());
            }
            if (layout.id as usize) < supervisor.layouts.len() {
                supervisor.layout = layout.id;
            }
            supervisor.rows.changed = record.seq;
        }
        Event::SupervisorSuspended {} => supervisor.suspended = true,
        Event::SupervisorResumed {} => {
            (supervisor.suspended, supervisor.halt, supervisor.look_after) = (false, None, record.seq);
        }
        Event::Halted { cause, error } => supervisor.halt = Some(Halt { cause: *cause, error: error.clone() }),
        Event::BackfillPaused { retriggered } => {
            supervisor.backfill_paused = true;
            supervisor.counts.retriggers += u64::from(*retriggered);
        }
        Event::BackfillResumed {} => supervisor.backfill_paused = false,
        Event::BreakersChanged { open } => supervisor.breakers = open.clone(),
        _ => {}
    }
}

fn evolve_cursors(supervisor: &mut Supervisor, record: &Record) {
    match &record.event {
        Event::EpochOpened { epoch, topic_id, start, .. } => {
            (supervisor.epoch, supervisor.topic_id, supervisor.stop) = (*epoch, topic_id.clone(), None);
            (supervisor.start, supervisor.cursor) = (start.clone(), start.clone());
        }
        Event::PartitionsAdded { start } => {
            supervisor.start.extend(start);
            supervisor.cursor.extend(start);
        }
        Event::StopResolved { offsets } => supervisor.stop = Some(offsets.clone()),
        Event::OffsetsMissed { .. } => supervisor.look_after = record.seq,
        Event::GapRecorded { flow, partition, start, end, cause, reason } => {
            let (epoch, partition, start, end, cause) = (supervisor.epoch, *partition, *start, *end, *cause);
            supervisor.gaps.push_back(Gap { epoch, partition, start, end, cause, reason: reason.clone() });
            advance(supervisor, *flow, partition, end);
        }
        Event::Published { flow, spans, .. } => {
            for (partition, span) in spans {
                advance(supervisor, *flow, *partition, span.end);
                supervisor.counts.rows += span.rows;
                supervisor.counts.dead_letters += span.dead_letters;
                supervisor.counts.tombstones += span.tombstones;
            }
            supervisor.counts.published_at = Some(record.time);
        }
        Event::Skipped { spans } => {
            supervisor.cursor.extend(spans.iter().map(|(partition, span)| (*partition, span.end)));
            let total = spans.values().map(|span| span.len()).sum();
            supervisor.backfill = Some(Backfill { owed: spans.clone(), total, since: record.time });
            supervisor.counts.skips += 1;
        }
        Event::BackfillCompleted {} => supervisor.backfill = None,
        _ => {}
    }
}

fn advance(supervisor: &mut Supervisor, flow: Flow, partition: Partition, to: Offset) {
    let cursor = match flow {
        Flow::Live => supervisor.cursor.get_mut(&partition),
        Flow::Backfill => {
            supervisor.backfill.as_mut().and_then(|b| b.owed.get_mut(&partition)).map(|span| &mut span.start)
        }
    };
    if let Some(cursor) = cursor {
        *cursor = to;
    }
}

pub(super) fn group_mut(supervisor: &mut Supervisor, id: GroupId) -> Option<&mut Group> {
    supervisor.groups.get_mut(&id).map(Arc::make_mut)
}

fn evolve_groups(supervisor: &mut Supervisor, record: &Record) {
    match &record.event {
        Event::GroupOpened { group, flow, start } => {
            let mut group = Group {
                id: *group,
                flow: *flow,
                spec: supervisor.spec.clone(),
                spec_version: supervisor.spec_version,
                opened_at: record.time,
                cut_at: record.time,
                ends: start.clone(),
                boundaries: Vec::new(),
                then: AtEnd::Pause,
                tasks: <_>::default(),
                last_publisher: None,
                failures: <_>::default(),
            };
            group.cut_at = supervisor.predecessors(&group).map(|before| before.cut_at).min().unwrap_or(record.time);
            supervisor.groups.insert(group.id, Arc::new(group));
        }
        Event::EndOffsetsSet { group, offsets, then, .. } => {
            let Some(floor) = supervisor.groups.get(group).map(|group| supervisor.floor(group)) else { return };
            let Some(group) = group_mut(supervisor, *group) else { return };
            if group.ends != *offsets {
                group.cut_at = record.time;
            }
            // Lowered ends lower the boundaries before them.
            for (partition, end) in group.boundaries.iter_mut().flatten() {
                *end = offsets.get(partition).map_or(*end, |furthest| (*end).min(*furthest));
            }
            group.boundaries.push(offsets.clone());
            group.boundaries.dedup();
            group.boundaries.retain(|boundary| !reaches(&floor, boundary));
            (group.ends, group.then) = (offsets.clone(), *then);
        }
        Event::HoldLifted { group } => {
            if let Some(group) = group_mut(supervisor, *group) {
                group.then = AtEnd::Pause;
            }
        }
        Event::GroupClosed { group } => drop(supervisor.groups.remove(group)),
        Event::Published { task, .. } => {
            let Some(group) = supervisor.groups.values().find(|group| group.tasks.contains(task)) else { return };
            let (id, cursors) = (group.id, supervisor.cursors(group));
            if let Some(group) = group_mut(supervisor, id) {
                group.boundaries.retain(|boundary| !reaches(&cursors, boundary));
                (group.last_publisher, group.failures) = (Some(*task), <_>::default());
            }
        }
        _ => {}
    }
}
