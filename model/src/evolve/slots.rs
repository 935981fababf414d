//! Keeps each worker's record of the tasks that take less than a slot.

use super::{Checked, cluster, require, source_of, supervisor_of};
use crate::state::{SLOT, State};
use crate::{Record, TaskId};

pub(super) fn share(state: &mut State, tasks_per_slot: u32, record: &Record) -> Checked {
    require((1..=SLOT).contains(&tasks_per_slot), "a task has some share of a slot")?;
    let source = source_of(state, record)?;
    source.tasks_per_slot = Some(tasks_per_slot);
    let tasks: Vec<_> = source.task_ids().copied().collect();
    tasks.into_iter().try_for_each(|task| note_share(state, task, record))
}

pub(super) fn note_share(state: &mut State, id: TaskId, record: &Record) -> Checked {
    let share = supervisor_of(state, record)?.share();
    let Some(task) = state.tasks.get(&id).filter(|task| task.is_live_reader()).cloned() else { return Ok(()) };
    let shares = &mut cluster::worker(state, &task.worker)?.shares;
    if share < SLOT {
        shares.insert(id, share);
    } else {
        shares.remove(&id);
    }
    Ok(())
}
