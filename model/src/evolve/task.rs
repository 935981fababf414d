//! Events about a task.

use std::sync::Arc;

use super::supervisor::group_mut;
use crate::event::{Event, Outcome, PauseReason, Work};
use crate::state::{Failures, PauseRequest, Phase, State, Supervisor, Task};
use crate::{Record, TaskId};

pub(super) fn evolve(state: &mut State, name: &str, record: &Record) {
    let (Some(id), false) = (record.event.tasks().first(), matches!(record.event, Event::EndOffsetsSet { .. })) else {
        return;
    };
    if let Event::Assigned { worker, work, .. } = &record.event {
        return assign(state, name, *id, worker, work, record);
    }
    let Some(task) = state.tasks.get_mut(id).map(Arc::make_mut) else { return };
    let Some(supervisor) = state.supervisors.get_mut(name).map(Arc::make_mut) else { return };
    let mut enter = |phase, report: u64| (task.phase, task.last_report) = (phase, task.last_report.max(report));
    match &record.event {
        Event::Started { report, offsets, .. } => {
            enter(Phase::Reading, *report);
            (task.started_at, task.offsets) = (Some(record.time), offsets.clone());
        }
        Event::Paused { report, reason, offsets, .. } => {
            enter(Phase::Paused(*reason), *report);
            task.offsets = offsets.clone();
            // It has read and published all that it was given, so whatever failed before is over.
            if let Some(failures) = failures_of(supervisor, task).filter(|_| *reason != PauseReason::Operator) {
                *failures = Failures::default();
            }
        }
        Event::Resumed { report, .. } => enter(Phase::Reading, *report),
        Event::Publishing { report, offsets, .. } => {
            enter(Phase::Publishing, *report);
            task.offsets = offsets.clone();
        }
        Event::PauseRequested { until, .. } => {
            task.pause =
                Some(PauseRequest { since: task.pause.map_or(record.seq, |pause| pause.since), until: *until });
        }
        Event::PauseLifted { .. } => task.pause = None,
        Event::StopRequested { reason, .. } => (task.stop_requested, task.reason) = (true, Some(reason.clone())),
        Event::Published { block, spans, .. } => {
            task.last_block = *block;
            for (partition, span) in spans {
                task.offsets.entry(*partition).and_modify(|offset| *offset = span.end.max(*offset));
            }
        }
        Event::Stopped { outcome, reason, .. } => {
            end(supervisor, task, *outcome, reason, record);
            if let Some(worker) = state.workers.get_mut(&task.worker) {
                worker.tasks.remove(id);
            }
            state.ended.push_back((record.time, *id));
        }
        _ => {}
    }
}

fn assign(state: &mut State, name: &str, id: TaskId, worker: &str, work: &Work, record: &Record) {
    let Some(supervisor) = state.supervisors.get_mut(name).map(Arc::make_mut) else { return };
    let mut task = Task {
        id,
        supervisor: name.into(),
        worker: worker.into(),
        work: work.clone(),
        spec_version: supervisor.spec_version,
        phase: Phase::NotStarted,
        assigned_at: record.time,
        started_at: None,
        ended_at: None,
        reason: None,
        pause: None,
        stop_requested: false,
        offsets: <_>::default(),
        final_ends: <_>::default(),
        last_block: 0,
        last_report: 0,
    };
    match task.group().and_then(|group| supervisor.groups.get(&group).cloned()) {
        Some(group) => {
            (task.offsets, task.spec_version) = (supervisor.floor(&group), group.spec_version);
            group_mut(supervisor, group.id).map(|group| group.tasks.insert(id));
        }
        None => supervisor.job = Some(id),
    }
    state.workers.get_mut(worker).map(|worker| worker.tasks.insert(id));
    state.last_task = id;
    state.tasks.insert(id, Arc::new(task));
}

fn end(supervisor: &mut Supervisor, task: &mut Task, outcome: Outcome, reason: &str, record: &Record) {
    (task.phase, task.ended_at, task.reason) = (Phase::Ended(outcome), Some(record.time), Some(reason.into()));
    (task.pause, task.stop_requested) = (None, false);
    supervisor.counts.outcomes[outcome as usize] += 1;
    if let Some(failures) = failures_of(supervisor, task) {
        match outcome {
            Outcome::Failed => {
                *failures = Failures { count: failures.count + 1, at: record.time, reason: reason.into() }
            }
            Outcome::Succeeded => *failures = Failures::default(),
            Outcome::Stopped | Outcome::Lost => {}
        }
    }
    match &mut task.work {
        Work::Read { group, .. } => {
            let Some(group) = supervisor.groups.get(group).cloned() else { return };
            // What it read and did not publish is dropped, so it stands where the group's data does.
            (task.offsets, task.final_ends) = (supervisor.cursors(&group), group.ends.clone());
            group_mut(supervisor, group.id).map(|group| group.tasks.remove(&task.id));
        }
        // The history keeps a job's inputs.
        Work::Compact { inputs, .. } => (supervisor.job, *inputs) = (None, Vec::new()),
        Work::Retry { inputs } => (supervisor.job, *inputs) = (None, Vec::new()),
    }
}

fn failures_of<'a>(supervisor: &'a mut Supervisor, task: &Task) -> Option<&'a mut Failures> {
    match task.group() {
        Some(group) => group_mut(supervisor, group).map(|group| &mut group.failures),
        None => Some(&mut supervisor.job_failures),
    }
}
