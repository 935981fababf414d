//! Tasks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{Flow, Outcome, PauseReason, Work};
use crate::protocol::Progress;
use crate::state::{Phase, State, Task};
use crate::text::words;
use crate::{GroupId, Offsets, TaskId, Time};

words!(Status, "SCREAMING_SNAKE_CASE", { NotStarted, Starting, Reading, Paused, Publishing, Succeeded, Stopped, Lost, Failed });
words!(TaskKind, "kebab-case", { Live, Backfill, Compaction, Retry, Reread, Resolver, Erase });

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskStatus {
    pub id: TaskId,
    pub supervisor: String,
    pub worker: String,
    pub kind: TaskKind,
    pub group: Option<GroupId>,
    pub spec_version: u32,
    pub status: Status,
    pub outcome: Option<Outcome>,
    /// Why it ended, or was told to stop.
    pub reason: Option<String>,
    pub pause_reason: Option<PauseReason>,
    /// When an operator's pause runs out.
    pub paused_until: Option<Time>,
    /// Exact while it is paused or ended; otherwise as of its last heartbeat.
    pub current: Offsets,
    /// The furthest assigned ends.
    pub end: Offsets,
    pub assigned_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
}

impl TaskStatus {
    /// `heard` is the task's last heartbeat, if there has been one.
    pub fn of(state: &State, task: &Task, heard: Option<&Progress>) -> Self {
        let status = match task.phase {
            Phase::NotStarted if heard.is_some() => Status::Starting,
            Phase::NotStarted => Status::NotStarted,
            Phase::Reading => Status::Reading,
            Phase::Paused(_) => Status::Paused,
            Phase::Publishing => Status::Publishing,
            Phase::Ended(Outcome::Succeeded) => Status::Succeeded,
            Phase::Ended(Outcome::Stopped) => Status::Stopped,
            Phase::Ended(Outcome::Lost) => Status::Lost,
            Phase::Ended(Outcome::Failed) => Status::Failed,
        };
        let kind = match task.work {
            Work::Read { flow: Flow::Live, .. } => TaskKind::Live,
            Work::Read { flow: Flow::Backfill, .. } => TaskKind::Backfill,
            Work::Compact { .. } => TaskKind::Compaction,
            Work::Retry { .. } => TaskKind::Retry,
            Work::Erase { .. } => TaskKind::Erase,
            Work::Reread {} => TaskKind::Reread,
            Work::Resolve { .. } => TaskKind::Resolver,
        };
        let mut current = task.offsets.clone();
        for (partition, offset) in heard.iter().filter(|_| status == Status::Reading).flat_map(|heard| &heard.offsets) {
            current.entry(*partition).and_modify(|recorded| *recorded = *offset.max(recorded));
        }
        let group = state.group_of(task).filter(|_| task.outcome().is_none());
        Self {
            id: task.id,
            supervisor: task.supervisor.clone(),
            worker: task.worker.clone(),
            kind,
            group: task.group(),
            spec_version: task.spec_version,
            status,
            outcome: task.outcome(),
            reason: task.reason.clone(),
            pause_reason: if let Phase::Paused(reason) = task.phase { Some(reason) } else { None },
            paused_until: task.pause.and_then(|pause| pause.until),
            current,
            end: group.map_or(&task.final_ends, |group| &group.ends).clone(),
            assigned_at: task.assigned_at,
            started_at: task.started_at,
            ended_at: task.ended_at,
        }
    }
}
