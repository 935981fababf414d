//! Places tasks on workers. Live work comes first, and takes a slot from other work if it must.

use std::cmp::Reverse;

use crate::decide::Decision;
use crate::event::{AtEnd, Event, Flow, Outcome, Work};
use crate::state::{SLOT, State, Supervisor, Task, Worker};
use crate::{GroupId, TaskId};

/// What a task of this flow takes of a slot.
pub(super) fn share(supervisor: &Supervisor, flow: Flow) -> u32 {
    if flow == Flow::Live { supervisor.share() } else { SLOT }
}

/// The shares of the live tasks that a worker will still have once the rollovers under way are over.
pub(super) fn load(state: &State, worker: &Worker) -> u32 {
    let stays = |task: &Task| state.group_of(task).is_some_and(|group| group.then != AtEnd::Finish);
    let staying = state.tasks_of(&worker.tasks).filter(|task| task.is_live_reader() && stays(task));
    staying.map(|task| worker.share_of(task.id)).sum()
}

/// The least busy worker that has room and is not one of `taken`. Those that the supervisor avoids come last.
fn free_worker(state: &State, supervisor: &str, taken: &[&String], live: bool) -> Option<String> {
    let supervisor = &state.supervisors[supervisor];
    let share = if live { supervisor.share() } else { SLOT };
    let free: Vec<_> =
        state.serving().filter(|(name, worker)| worker.has_room(share) && !taken.contains(name)).collect();
    // Working out a load looks at every task of the worker.
    let goes_by_load = live && free.len() > 1;
    let busy = |worker: &Worker| (if goes_by_load { load(state, worker) } else { 0 }, worker.taken());
    let best = free.into_iter().min_by_key(|(name, worker)| (supervisor.avoids(name, worker), busy(worker)));
    best.map(|(name, _)| name.clone())
}

/// Whether a worker with room has yet to fail at this task's work, and runs no replica of it.
pub(crate) fn has_better_worker(state: &State, task: &Task) -> bool {
    let supervisor = &state.supervisors[&task.supervisor];
    let share = state.workers.get(&task.worker).map_or(SLOT, |worker| worker.share_of(task.id));
    let replicas = || state.group_of(task).into_iter().flat_map(|group| state.tasks_of(&group.tasks));
    let is_taken = |name: &String| *name == task.worker || replicas().any(|replica| replica.worker == *name);
    state.serving().any(|(name, worker)| worker.has_room(share) && !is_taken(name) && !supervisor.avoids(name, worker))
}

/// Assigns work that may wait, if a slot is free.
pub(super) fn assign_spare(decision: &mut Decision, name: &str, work: Work) {
    let state = &decision.state;
    // A worker of release 0.1.0 would take a dead letter that a later one has cut short for the whole record.
    let needs_format_2 =
        matches!(work, Work::Retry { .. }) && state.workers.values().any(|worker| worker.format() >= 2);
    let unfit = state.workers.iter().filter(|(_, worker)| needs_format_2 && worker.format() < 2);
    let unfit: Vec<_> = unfit.map(|(name, _)| name).collect();
    let indexed = matches!(work, Work::Resolve { .. }).then(|| worker_with_index(state, name)).flatten();
    if let Some(worker) = indexed.or_else(|| free_worker(state, name, &unfit, false)) {
        assign(decision, name, worker, work);
    }
}

/// The worker that last resolved a keyed table, if it can again. Another would first have to read every key.
fn worker_with_index(state: &State, name: &str) -> Option<String> {
    let supervisor = &state.supervisors[name];
    let last = supervisor.table.keyed.as_ref()?.resolver.as_ref()?;
    let (_, worker) = state.serving().find(|(name, _)| *name == last)?;
    (worker.has_free_slot() && !supervisor.avoids(last, worker)).then(|| last.clone())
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
        let Some(worker) = free_worker(&decision.state, name, &taken, true)
            .or_else(|| take_slot(decision, &taken, supervisor.share()))
        else {
            return;
        };
        assign(decision, name, worker, work);
    }
}

/// Frees a slot by stopping upkeep, else a backfill, else, for a group with no task, another group's spare replica.
fn take_slot(decision: &mut Decision, taken: &[&String], share: u32) -> Option<String> {
    let state = &decision.state;
    let rank = |task: &Task| match &task.work {
        Work::Compact { .. } | Work::Erase { .. } | Work::Reread {} | Work::Retry { .. } => Some(0),
        Work::Resolve { .. } => None,
        Work::Read { flow: Flow::Backfill, .. } => Some(1),
        Work::Read { .. } => {
            let is_spare = state.group_of(task)?.tasks.len() > 1 && task.pause.is_none();
            let frees_enough = state.workers[&task.worker].share_of(task.id) >= share;
            (taken.is_empty() && is_spare && frees_enough).then_some(2)
        }
    };
    let tasks =
        state.serving().filter(|(name, _)| !taken.contains(name)).flat_map(|(_, worker)| state.tasks_of(&worker.tasks));
    let ranked = tasks.filter_map(|task| Some((rank(task)?, task.clone())));
    // Among equals, the newest task has the least work to lose.
    let (_, victim) = ranked.min_by_key(|(rank, task)| (*rank, Reverse(task.id)))?;
    decision.end_task(victim.id, Outcome::Stopped, "live work needed its slot");
    Some(victim.worker.clone())
}
