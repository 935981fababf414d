//! Moves work from the busiest workers to the idlest, such as one that has just joined.

use std::sync::Arc;

use super::groups;
use super::staff::load;
use crate::decide::Decision;
use crate::state::{Group, SLOT, Task, Worker};

/// One round moves a slot's worth of work, in at most this many groups.
const MOVES_MAX: usize = 32;

/// Rolls groups over from each worker that is at least two of their tasks busier than the idlest, if that has room.
pub(crate) fn spread(decision: &mut Decision) {
    let state = decision.state.clone();
    if state.serving().count() < 2 {
        return;
    }
    let mut workers: Vec<_> = state.serving().map(|(name, worker)| (load(&state, worker), name, worker)).collect();
    workers.sort_by_key(|(load, ..)| *load);
    let Some(&(least, idlest, target)) = workers.iter().find(|(.., worker)| worker.has_free_slot()) else { return };
    let (mut moved, mut moves) = (0, 0);
    for (mut load, _, worker) in workers.into_iter().rev() {
        for task in state.tasks_of(&worker.tasks) {
            if moved >= SLOT || moves == MOVES_MAX || load < least + moved + 2 {
                break;
            }
            let share = worker.share_of(task.id);
            if load >= least + moved + 2 * share
                && let Some(group) = movable(decision, task, idlest, target)
            {
                groups::finish(decision, &task.supervisor, &group);
                load -= share;
                moved += share;
                moves += 1;
            }
        }
    }
}

/// The task's group, if it is free to roll over and could then be on the worker `name`.
fn movable(decision: &Decision, task: &Task, name: &str, worker: &Worker) -> Option<Arc<Group>> {
    let state = &decision.state;
    let group = state.group_of(task).filter(|_| task.is_live_reader())?;
    let gains = state.tasks_of(&group.tasks).all(|replica| replica.worker != name)
        && !state.supervisors[&task.supervisor].avoids(name, worker);
    let free_to_go = !decision.is_steered(group) && groups::can_finish(decision, &task.supervisor, group);
    (gains && free_to_go).then(|| group.clone())
}
