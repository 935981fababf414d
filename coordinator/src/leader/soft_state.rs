//! The leader's soft state: what it has lately seen in Kafka and heard from workers. It is outside the log,
//! and starts empty in each term.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use stoplog_model::api::NodeStatus;
use stoplog_model::event::Flow;
use stoplog_model::protocol::Progress;
use stoplog_model::state::{State, Supervisor};
use stoplog_model::status::Soft;
use stoplog_model::{Incarnation, Offset, Offsets, Refusal, Seq, TaskId, Time};
use tokio::sync::Notify;

use super::receipts::Receipts;
use super::soft_supervisor::SoftSupervisor;
use super::steady_clock::SteadyClock;

/// A task whose position has moved within this time is reading.
const ADVANCING_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(crate) struct SharedSoftState(Arc<Mutex<SoftState>>);

impl SharedSoftState {
    pub fn lock(&self) -> MutexGuard<'_, SoftState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct SoftState {
    /// How long this leader has been running with a quorum. Leases are measured in it.
    pub(super) uptime: Duration,
    /// When each worker was last heard.
    pub(super) leases: BTreeMap<(String, Incarnation), Duration>,
    /// The event that each worker's latest poll was as of.
    pub(super) seen: BTreeMap<String, (Incarnation, Seq)>,
    pub(super) tasks: BTreeMap<TaskId, Heard>,
    pub receipts: Receipts,
    /// By name and id. A deleted supervisor's table has duties too.
    supervisors: BTreeMap<(String, u64), SoftSupervisor>,
    pub(super) clock: SteadyClock,
    /// The members that answered the last probe.
    pub members: BTreeMap<u64, NodeStatus>,
    pub archived: Seq,
    pub archive_error: Option<String>,
    /// Asks for the events so far to be archived without waiting for `archive_every`.
    pub(super) archive_now: Arc<Notify>,
    pub founding_error: Option<Refusal>,
}

#[derive(Default)]
pub(super) struct Heard {
    pub progress: Option<Progress>,
    /// When it last got on, or last had no work.
    pub busy_since: Duration,
    advanced_at: Option<Duration>,
    /// Since when it has been retrying something.
    pub troubled_since: Option<Duration>,
}

impl SoftState {
    /// What is known of the archive stays true.
    pub(super) fn begin_term(&mut self) {
        *self = Self { archived: self.archived, ..Self::default() };
    }

    pub fn of(&mut self, name: &str, id: u64) -> &mut SoftSupervisor {
        self.supervisors.entry((name.into(), id)).or_default()
    }

    pub(super) fn existing(&mut self, name_and_id: &(String, u64)) -> Option<&mut SoftSupervisor> {
        self.supervisors.get_mut(name_and_id)
    }

    /// The time through which the log accounts for every topic that feeds the supervisor's table.
    pub(super) fn complete_through(&mut self, state: &State, supervisor: &Supervisor, now: Time) -> Option<Time> {
        let soft = self.of(supervisor.name(), supervisor.id);
        if !supervisor.is_parent() {
            return soft.timeline.complete_through(supervisor, now);
        }
        let matched = soft.matched_through(supervisor, now);
        let children = state
            .matching_children(supervisor)
            .map(|child| self.complete_through(state, &state.with_table(child), now));
        children.fold(matched, Option::min)
    }

    /// How far a source's live tasks have read, and whether any is retrying something.
    pub(super) fn positions(&self, supervisor: &Supervisor) -> (Offsets, bool) {
        let (source, mut is_troubled) = (&supervisor.source, false);
        let mut positions = source.cursor.clone();
        let foremost = source.groups_of(Flow::Live).filter(|group| !source.has_predecessors(group));
        for progress in foremost.flat_map(|group| &group.tasks).filter_map(|task| self.progress(*task)) {
            is_troubled |= progress.trouble.is_some();
            for (partition, offset) in &progress.offsets {
                positions.entry(*partition).and_modify(|position| *position = *offset.max(position));
            }
        }
        (positions, is_troubled)
    }

    pub(super) fn keep_supervisors(&mut self, state: &State) {
        self.supervisors
            .retain(|(name, id), _| state.supervisor_or_deleted(name, *id).is_some() || *id > state.last_supervisor);
    }

    /// Tells the supervisors that some events concern. An event about the cluster concerns all.
    pub fn wake(&self, mut concerned: Vec<Option<String>>) {
        concerned.sort();
        concerned.dedup();
        if concerned.contains(&None) {
            self.supervisors.values().for_each(|soft| soft.news.send_replace(()));
            return;
        }
        for name in concerned.into_iter().flatten() {
            let of_name = self.supervisors.range((name.clone(), 0)..=(name, u64::MAX));
            of_name.for_each(|(_, soft)| soft.news.send_replace(()));
        }
    }

    /// Any call of a worker's renews its lease, so one that is busy publishing keeps it.
    pub fn hear_worker(&mut self, worker: &str, incarnation: Incarnation) {
        self.leases.insert((worker.into(), incarnation), self.uptime);
    }

    pub fn note_seen(&mut self, worker: &str, incarnation: Incarnation, seq: Seq) {
        self.seen.insert(worker.into(), (incarnation, seq));
    }

    pub(super) fn has_seen(&self, worker: &str, incarnation: Incarnation, seq: Seq) -> bool {
        self.seen.get(worker).is_some_and(|seen| seen.0 == incarnation && seen.1 >= seq)
    }

    pub fn hear_tasks(&mut self, running: Vec<Progress>) {
        for progress in running {
            self.tasks.entry(progress.task).or_default().update(progress, self.uptime);
        }
    }

    pub fn progress(&self, task: TaskId) -> Option<&Progress> {
        self.tasks.get(&task)?.progress.as_ref()
    }

    pub fn soft(&mut self, supervisor: &Supervisor, now: Time) -> Soft {
        let job = supervisor.table.job.iter().filter(|_| supervisor.has_table());
        let tasks = supervisor.source.task_ids().chain(job);
        let heard: BTreeMap<_, _> = tasks.filter_map(|task| Some((*task, self.progress(*task)?.clone()))).collect();
        let uptime = self.uptime;
        let is_advancing =
            |task: &TaskId| self.tasks[task].advanced_at.is_some_and(|at| uptime - at < ADVANCING_WITHIN);
        let advancing = heard.keys().copied().filter(is_advancing).collect();
        let clock_warning =
            self.clock.warning(now).filter(|_| supervisor.has_table() && supervisor.spec.table.retain.is_some());
        let mut soft = self.of(supervisor.name(), supervisor.id).soft(supervisor, now, uptime);
        soft.warnings.extend(clock_warning);
        Soft { heard, advancing, ..soft }
    }
}

impl Heard {
    pub fn since(uptime: Duration) -> Self {
        Self { busy_since: uptime, ..Self::default() }
    }

    fn update(&mut self, progress: Progress, uptime: Duration) {
        let before = self.progress.as_ref();
        if before.is_none_or(|before| before.steps != progress.steps) || progress.trouble.is_some() {
            self.busy_since = uptime;
        }
        let has_advanced = |before: &Progress| {
            let is_past =
                |(partition, offset): (_, &Offset)| before.offsets.get(partition).is_some_and(|was| offset > was);
            progress.offsets.iter().any(is_past)
        };
        if before.is_some_and(has_advanced) {
            self.advanced_at = Some(uptime);
        }
        self.troubled_since = progress.trouble.as_ref().map(|_| self.troubled_since.unwrap_or(uptime));
        self.progress = Some(progress);
    }
}
