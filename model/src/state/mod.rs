//! What replaying the events gives. Its maps are persistent, so a copy is cheap and a change costs only what
//! it touches.

mod erase;
mod family;
mod group;
mod keyed;
mod leap;
mod outside;
mod repairs;
mod segments;
mod slots;
mod source;
mod supervisor;
mod table;
mod task;

use std::sync::Arc;

use imbl::{OrdMap, OrdSet, Vector};
use serde::{Deserialize, Serialize};

pub use erase::{Ended, Erase, Erasing, Stage};
pub use family::{Child, Children, Parent};
pub use group::{Failures, Group};
pub use keyed::{CHANGES_PER_RESOLUTION, Changes, Keyed, Recreations};
pub use leap::Leap;
pub use outside::{Home, Outside, UNCOMMITTED_MAX, Watermark};
pub use repairs::Repairs;
pub use segments::{FILES_PER_LEVEL, Segments};
pub use slots::{SLOT, Scale};
pub use source::{Backfill, Gap, Halt, Source, SourceCounts};
pub use supervisor::Supervisor;
pub use table::{Condemned, Files, StoredSegment, Table, TableCounts};
pub use task::{PauseRequest, Phase, Task};

use crate::erase::Scrub;
use crate::format::{Format, is_default, split_worker_version};
use crate::{ClusterId, Code, GroupId, Hash, Head, Incarnation, Refusal, RequestKey, Seq, TaskId, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub head: Head,
    /// The last event's time.
    pub time: Time,
    /// What expires goes by the time before it, while it is doubted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leap: Option<Leap>,
    /// None until the first event.
    pub cluster: Option<ClusterId>,
    /// The clusters that this one was restored from.
    pub former_clusters: Vec<ClusterId>,
    pub warehouse: String,
    pub format: Format,
    /// The coordinators' names, as last recorded. Raft's own membership is the authority.
    pub members: Vec<String>,
    pub workers: OrdMap<String, Worker>,
    /// Workers that get no tasks, whether or not they are running.
    pub drained: OrdSet<String>,
    pub supervisors: OrdMap<String, Arc<Supervisor>>,
    /// Deleted supervisors by id. Their tables are still tidied, and they can be taken up again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: OrdMap<u64, Arc<Supervisor>>,
    /// The supervisors that owe a backfill.
    pub backfilling: OrdSet<String>,
    /// Unfinished tasks, and those that ended lately.
    pub tasks: OrdMap<TaskId, Arc<Task>>,
    /// The ended tasks in `tasks`, oldest first.
    pub ended: Vector<(Time, TaskId)>,
    /// What each remembered `Idempotency-Key` asked for.
    pub requests: OrdMap<Hash, Hash>,
    /// The keys of `requests`, oldest first.
    pub request_order: Vector<(Time, Hash)>,
    /// The latest of each table's, by the event that asked for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scrubs: OrdMap<Seq, Scrub>,
    pub last_supervisor: u64,
    pub last_group: GroupId,
    pub last_task: TaskId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub incarnation: Incarnation,
    /// The incarnation that this one replaced, whose late join must not replace it back.
    pub replaced: Option<Incarnation>,
    pub slots: u32,
    /// As it was stated; see [`split_worker_version`].
    pub version: String,
    pub tasks: OrdSet<TaskId>,
    /// Those of its tasks that take less than a [`SLOT`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub shares: OrdMap<TaskId, u32>,
    /// Why it takes no tasks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fault: Option<String>,
}

impl Worker {
    pub fn release(&self) -> &str {
        split_worker_version(&self.version).0
    }

    /// The newest format that it supports.
    pub fn format(&self) -> Format {
        split_worker_version(&self.version).1
    }
}

impl State {
    pub fn supervisor(&self, name: &str) -> Result<&Arc<Supervisor>, Refusal> {
        self.supervisors.get(name).ok_or_else(|| {
            Code::UnknownSupervisor.because(format!("there is no supervisor {name:?}; `stoplog status` lists them"))
        })
    }

    /// The supervisor with this name and id, whether or not it has been deleted.
    pub fn supervisor_or_deleted(&self, name: &str, id: u64) -> Option<&Arc<Supervisor>> {
        self.supervisors.get(name).filter(|supervisor| supervisor.id == id).or_else(|| self.deleted.get(&id))
    }

    /// The deleted supervisors of this name, oldest first.
    pub fn deleted_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Arc<Supervisor>> {
        self.deleted.values().filter(move |supervisor| supervisor.name() == name)
    }

    /// How many segments its tables have.
    pub fn segment_count(&self) -> u64 {
        let tables = self.supervisors.values().chain(self.deleted.values()).map(|supervisor| &supervisor.table);
        tables.map(|table| table.segment_count() as u64).sum()
    }

    /// How many segments, tasks and request keys it holds. Writing the whole state takes time in proportion.
    pub fn item_count(&self) -> u64 {
        self.segment_count() + (self.tasks.len() + self.requests.len()) as u64
    }

    /// The workers that take tasks.
    pub fn serving(&self) -> impl Iterator<Item = (&String, &Worker)> {
        self.workers.iter().filter(|(name, worker)| !self.drained.contains(*name) && worker.fault.is_none())
    }

    pub fn task(&self, id: TaskId) -> Result<&Arc<Task>, Refusal> {
        self.tasks.get(&id).ok_or_else(|| {
            if self.has_assigned(id) {
                Code::TaskEnded.because(format!("task {id} has ended"))
            } else {
                Code::UnknownTask.because(format!("there is no task {id}; `stoplog task list` lists them"))
            }
        })
    }

    pub fn live_task(&self, id: TaskId) -> Result<&Arc<Task>, Refusal> {
        let task = self.task(id)?;
        match task.outcome() {
            None => Ok(task),
            Some(outcome) => Err(Code::TaskEnded.because(format!("task {id} has ended {outcome}"))),
        }
    }

    /// Whether a call with this key has taken effect.
    pub fn has_answered(&self, request: Option<RequestKey>) -> bool {
        request.is_some_and(|request| self.requests.contains_key(&request.key))
    }

    pub fn has_assigned(&self, id: TaskId) -> bool {
        (TaskId(1)..=self.last_task).contains(&id)
    }

    /// The tasks with these ids.
    pub fn tasks_of<'a>(&'a self, ids: impl IntoIterator<Item = &'a TaskId>) -> impl Iterator<Item = &'a Arc<Task>> {
        ids.into_iter().filter_map(|id| self.tasks.get(id))
    }

    /// The group that an unfinished task reads for.
    pub fn group_of(&self, task: &Task) -> Option<&Arc<Group>> {
        self.supervisors.get(&task.supervisor)?.source.groups.get(&task.group()?)
    }
}
