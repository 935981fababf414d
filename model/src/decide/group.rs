//! Steps that many decisions share: setting a group's ends, and ending tasks and groups.

use std::sync::Arc;

use super::{Decision, brief};
use crate::event::{AtEnd, Event, Flow, HaltCause, Outcome, PauseReason};
use crate::protocol::truncation_error;
use crate::span::reaches;
use crate::state::{Group, Phase, Table, Task};
use crate::{GroupId, Offsets, TaskId};

impl Decision<'_> {
    pub fn group(&self, name: &str, id: GroupId) -> Option<Arc<Group>> {
        self.state.supervisors.get(name)?.source.groups.get(&id).cloned()
    }

    /// The supervisor's groups of one flow, as they are now.
    pub fn groups(&self, name: &str, flow: Flow) -> Vec<Arc<Group>> {
        self.state.supervisors[name].source.groups_of(flow).cloned().collect()
    }

    pub fn replicas(&self, group: &Group) -> Vec<Arc<Task>> {
        self.state.tasks_of(&group.tasks).cloned().collect()
    }

    /// Whether an operator has paused one of the group's tasks, or holds the group.
    pub fn is_steered(&self, group: &Group) -> bool {
        group.then == AtEnd::Hold || self.state.tasks_of(&group.tasks).any(|task| task.pause.is_some())
    }

    /// Whether one of the group's tasks is about to publish where it stands, which ends the group.
    pub fn is_stopping(&self, group: &Group) -> bool {
        self.state.tasks_of(&group.tasks).any(|task| task.stop_requested)
    }

    /// New ends lift a pause after reading, and no other.
    pub fn set_ends(&mut self, name: &str, group: &Group, offsets: Offsets, then: AtEnd) {
        let (tasks, moved) = (group.tasks.iter().copied().collect(), offsets != group.ends);
        self.emit(name, Event::EndOffsetsSet { group: group.id, tasks, offsets, then });
        for task in self.replicas(group).iter().filter(|_| moved) {
            if task.phase == Phase::Paused(PauseReason::AfterRead) && task.pause.is_none() {
                self.emit(name, Event::Resumed { task: task.id, report: 0 });
            }
        }
        self.settle(name, group.id);
    }

    pub fn lift_pause(&mut self, task: &Task) {
        if task.pause.is_some() {
            self.emit(&task.supervisor, Event::PauseLifted { task: task.id });
            if task.phase == Phase::Paused(PauseReason::Operator) {
                self.emit(&task.supervisor, Event::Resumed { task: task.id, report: 0 });
            }
        }
    }

    /// Tells a group's tasks to publish where they stand. A group without tasks just closes.
    pub fn request_stop(&mut self, name: &str, group: &Group, reason: &str) {
        for task in self.replicas(group).iter().filter(|task| !task.stop_requested) {
            self.emit(name, Event::StopRequested { task: task.id, reason: reason.into() });
        }
        if group.tasks.is_empty() {
            self.close_group(name, group.id, None, reason);
        }
    }

    /// Ends a group that has published up to its final ends.
    pub(super) fn settle(&mut self, name: &str, id: GroupId) {
        let (supervisor, Some(group)) = (self.supervisor(name), self.group(name, id)) else { return };
        if group.then == AtEnd::Finish
            && !supervisor.source.has_predecessors(&group)
            && reaches(&supervisor.source.cursors(&group), &group.ends)
        {
            let started = self.state.tasks_of(&group.tasks).find(|task| task.started_at.is_some()).map(|task| task.id);
            let winner = group.last_publisher.filter(|task| group.tasks.contains(task)).or(started);
            self.close_group(name, id, winner, "its group reached its final ends");
        }
    }

    /// Closes a group. `winner` has succeeded, and every other replica is stopped.
    pub fn close_group(&mut self, name: &str, id: GroupId, winner: Option<TaskId>, reason: &str) {
        let Some(group) = self.group(name, id) else { return };
        if let Some(task) = winner {
            self.emit(name, Event::Stopped { task, outcome: Outcome::Succeeded, reason: brief(reason), stuck: false });
        }
        for task in group.tasks.iter().copied().filter(|task| Some(*task) != winner) {
            let reason = winner.map_or_else(|| brief(reason), |winner| format!("replica {winner} finished first"));
            self.emit(name, Event::Stopped { task, outcome: Outcome::Stopped, reason, stuck: false });
        }
        self.emit(name, Event::GroupClosed { group: id });
        for successor in self.groups(name, group.flow).iter().filter(|other| other.shares_partitions(&group.ends)) {
            self.settle(name, successor.id);
        }
        self.complete_backfill(name);
    }

    /// Closes, with nothing published, the groups of `flow` that read any of `partitions`.
    pub fn close_groups(&mut self, name: &str, flow: Flow, partitions: &Offsets, reason: &str) {
        // Successors go first, so that none is settled as a success when its predecessor closes.
        for group in self.groups(name, flow).iter().rev().filter(|group| group.shares_partitions(partitions)) {
            self.close_group(name, group.id, None, reason);
        }
    }

    pub fn close_all_groups(&mut self, name: &str, reason: &str) {
        let partitions = self.source(name).cursor.clone();
        Flow::ALL.iter().for_each(|flow| self.close_groups(name, *flow, &partitions, reason));
    }

    pub fn complete_backfill(&mut self, name: &str) {
        let source = self.source(name);
        let paid = source.backfill.as_ref().is_some_and(|backfill| backfill.remaining() == 0);
        if paid && source.groups_of(Flow::Backfill).next().is_none() {
            self.emit(name, Event::BackfillCompleted {});
        }
    }

    /// Ends a task early, unless it has ended. A group with successors is never restaffed, so it closes with
    /// its last task, and the successors start from the cursor.
    pub fn end_task(&mut self, id: TaskId, outcome: Outcome, reason: &str) {
        self.end_task_early(id, outcome, reason, false);
    }

    /// Stops the job that `table` has, if any.
    pub(super) fn end_job(&mut self, table: &Table, reason: &str) {
        if let Some(job) = table.job {
            self.end_task(job, Outcome::Stopped, reason);
        }
    }

    /// Ends a task that cannot get on where it is. Format 1 cannot remember that.
    pub(super) fn end_stuck_task(&mut self, id: TaskId, outcome: Outcome, reason: &str) {
        self.end_task_early(id, outcome, reason, self.state.format >= 2);
    }

    fn end_task_early(&mut self, id: TaskId, outcome: Outcome, reason: &str, stuck: bool) {
        let Ok(task) = self.state.live_task(id).cloned() else { return };
        let name = &task.supervisor;
        self.emit(name, Event::Stopped { task: id, outcome, reason: brief(reason), stuck });
        if let Some(group) = task.group().and_then(|group| self.group(name, group))
            && group.tasks.is_empty()
            && self.source(name).has_successors(&group)
        {
            self.close_group(name, group.id, None, reason);
        }
    }

    /// Stops all reading until a person acts.
    pub fn halt(&mut self, name: &str, cause: HaltCause, error: &str) {
        if self.source(name).halt.is_none() {
            self.emit(name, Event::Halted { cause, error: brief(error), truncate: None });
        }
        match cause {
            // What they hold may come from either topic.
            HaltCause::TopicRecreated => self.close_all_groups(name, "the topic was recreated"),
            HaltCause::DataLoss | HaltCause::BadData | HaltCause::Truncated => {
                self.wind_down(name, "its supervisor halted")
            }
        }
    }

    /// `what` names the partition and the offsets. The next reset opens an epoch, since offsets have been used twice.
    pub(super) fn halt_as_truncated(&mut self, name: &str, what: &str) {
        let cause = if self.state.format >= 2 { HaltCause::Truncated } else { HaltCause::BadData };
        self.halt(name, cause, &truncation_error(name, what));
    }

    /// Has every reading task publish what it holds, and end.
    pub fn wind_down(&mut self, name: &str, reason: &str) {
        for id in self.source(name).groups.keys() {
            if let Some(group) = self.group(name, *id) {
                self.request_stop(name, &group, reason);
            }
        }
    }
}
