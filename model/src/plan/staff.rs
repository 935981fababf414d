//! Places tasks on workers. Live work comes first, and takes a slot from other work if it must.

use super::groups;
use crate::decide::Decision;
use crate::event::{AtEnd, Event, Flow, Outcome, Work};
use crate::state::{State, Task, Worker};
use crate::{GroupId, TaskId};

/// The live tasks that a worker will still have once the rollovers under way are over.
fn load(state: &State, worker: &Worker) -> usize {
    let stays = |task: &Task| state.group_of(task).is_some_and(|group| group.then != AtEnd::Finish);
    state.tasks_of(&worker.tasks).filter(|task| task.is_live_reader() && stays(task)).count()
}

/// The least busy worker that has a free slot and is not one of `taken`. Those that the supervisor avoids come last.
fn free_worker(state: &State, supervisor: &str, taken: &[&String], live: bool) -> Option<String> {
    let free = state.serving().filter(|(name, worker)| worker.has_free_slot() && !taken.contains(name));
    let busy = |worker: &Worker| (if live { load(state, worker) } else { 0 }, worker.tasks.len());
    let supervisor = &state.supervisors[supervisor];
    free.min_by_key(|(name, worker)| (supervisor.avoids(name, worker), busy(worker))).map(|(name, _)| name.clone())
}

/// Whether a worker with a free slot has yet to fail at this task's work, and runs no replica of it.
pub(crate) fn has_better_worker(state: &State, task: &Task) -> bool {
    let supervisor = &state.supervisors[&task.supervisor];
    let replicas = || state.group_of(task).into_iter().flat_map(|group| state.tasks_of(&group.tasks));
    let is_taken = |name: &String| *name == task.worker || replicas().any(|replica| replica.worker == *name);
    state.serving().any(|(name, worker)| worker.has_free_slot() && !is_taken(name) && !supervisor.avoids(name, worker))
}

/// Assigns work that may wait, if a slot is free.
pub(super) fn assign_spare(decision: &mut Decision, name: &str, work: Work) {
    let state = &decision.state;
    // A worker of release 0.1.0 would take a dead letter that a later one has cut short for the whole record.
    let needs_format_2 =
        matches!(work, Work::Retry { .. }) && state.workers.values().any(|worker| worker.format() >= 2);
    let unfit = state.workers.iter().filter(|(_, worker)| needs_format_2 && worker.format() < 2);
    let unfit: Vec<_> = unfit.map(|(name, _)| name).collect();
    if let Some(worker) = free_worker(state, name, &unfit, false) {
        assign(decision, name, worker, work);
    }
}

fn assign(decision: &mut Decision, name: &str, worker: String, work: Work) {
    decision.emit(name, Event::Assigned { task: TaskId(decision.state.last_task.0 + 1), worker, work });
}

pub(super) fn staff(decision: &mut Decision, name: &str, flow: Flow, replicas: usize) {
    for group in decision.groups(name, flow).iter().filter(|group| group.tasks.len() < replicas) {
        staff_group(decision, name, group.id, replicas);
    }
}

pub(super) fn staff_group(decision: &mut Decision, name: &str, id: GroupId, replicas: usize) {
    while let Some(group) = decision.group(name, id).filter(|group| group.tasks.len() < replicas) {
        let supervisor = decision.supervisor(name);
        let winding_up = supervisor.source.has_successors(&group) || group.spec_version != supervisor.spec_version;
        if winding_up || decision.is_stopping(&group) || !group.failures.allow_retry(decision.now()) {
            return;
        }
        let work = Work::Read { group: id, flow: group.flow };
        if group.flow == Flow::Backfill {
            return assign_spare(decision, name, work);
        }
        let replicas = decision.replicas(&group);
        let taken: Vec<_> = replicas.iter().map(|task| &task.worker).collect();
        let Some(worker) = free_worker(&decision.state, name, &taken, true).or_else(|| take_slot(decision, &taken))
        else {
            return;
        };
        assign(decision, name, worker, work);
    }
}

/// Frees a slot by stopping upkeep, else a backfill, else, for a group with no task, another group's spare replica.
fn take_slot(decision: &mut Decision, taken: &[&String]) -> Option<String> {
    let state = &decision.state;
    let rank = |task: &Task| match &task.work {
        Work::Compact { .. } | Work::Retry { .. } => Some(0),
        Work::Read { flow: Flow::Backfill, .. } => Some(1),
        Work::Read { .. } => {
            (taken.is_empty() && state.group_of(task)?.tasks.len() > 1 && task.pause.is_none()).then_some(2)
        }
    };
    let tasks =
        state.serving().filter(|(name, _)| !taken.contains(name)).flat_map(|(_, worker)| state.tasks_of(&worker.tasks));
    let (_, victim) =
        tasks.filter_map(|task| Some((rank(task)?, task.clone()))).min_by_key(|(rank, task)| (*rank, !task.id.0))?;
    decision.end_task(victim.id, Outcome::Stopped, "live work needed its slot");
    Some(victim.worker.clone())
}

/// Rolls over one group from the busiest worker, if the idlest has two tasks fewer and room for it.
pub(crate) fn spread(decision: &mut Decision) {
    let state = &decision.state;
    let mut workers: Vec<_> = state.serving().map(|(name, worker)| (load(state, worker), name, worker)).collect();
    workers.sort_by_key(|(load, ..)| *load);
    let Some(&(least, idlest, worker)) = workers.iter().find(|(.., worker)| worker.has_free_slot()) else { return };
    let busy = workers.iter().rev().take_while(|(load, ..)| *load >= least + 2);
    let movable = busy.flat_map(|(.., worker)| state.tasks_of(&worker.tasks)).find_map(|task| {
        let group = state.group_of(task).filter(|_| task.is_live_reader())?;
        let gains = state.tasks_of(&group.tasks).all(|replica| replica.worker != *idlest)
            && !state.supervisors[&task.supervisor].avoids(idlest, worker);
        let free_to_go = !decision.is_steered(group) && groups::can_finish(decision, &task.supervisor, group);
        (gains && free_to_go).then(|| (task.supervisor.clone(), group.clone()))
    });
    if let Some((name, group)) = movable {
        groups::finish(decision, &name, &group);
    }
}
