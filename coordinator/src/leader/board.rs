//! The leader's soft state: what it has lately seen in Kafka and heard from workers. It is outside the log,
//! and starts empty in each term.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use stoplog_model::api::NodeStatus;
use stoplog_model::observation::Observation;
use stoplog_model::protocol::{Progress, Wait};
use stoplog_model::state::{State, Supervisor};
use stoplog_model::status::Soft;
use stoplog_model::{Incarnation, Refusal, Seq, TaskId, Time};
use tokio::sync::{Notify, watch};

use super::completeness::Timeline;

#[derive(Clone, Default)]
pub(crate) struct SharedBoard(Arc<Mutex<Board>>);

impl SharedBoard {
    pub fn lock(&self) -> MutexGuard<'_, Board> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Board {
    /// How long this leader has been running with a quorum. Leases are measured in it.
    pub(super) uptime: Duration,
    /// When each worker was last heard.
    pub(super) leases: BTreeMap<(String, Incarnation), Duration>,
    pub(super) tasks: BTreeMap<TaskId, Heard>,
    supervisors: BTreeMap<String, Watch>,
    /// The members that answered the last probe.
    pub members: BTreeMap<u64, NodeStatus>,
    pub archived: Seq,
    pub archive_error: Option<String>,
    pub founding_error: Option<Refusal>,
}

#[derive(Default)]
pub(super) struct Heard {
    pub progress: Option<Progress>,
    /// When it last got on, or last had no work.
    pub busy_since: Duration,
}

/// Soft state about one supervisor.
#[derive(Default)]
pub(crate) struct Watch {
    id: u64,
    pub news: watch::Sender<()>,
    /// Asks for a look at Kafka now.
    pub look: Arc<Notify>,
    pub seen: Option<Arc<Observation>>,
    pub(super) timeline: Timeline,
    pub troubles: BTreeMap<Wait, String>,
    /// The metadata version that each table's pointer is known to be at.
    pub pointed: [u64; 2],
}

impl Board {
    /// What is known of the archive stays true.
    pub(super) fn begin_term(&mut self) {
        *self = Self { archived: self.archived, ..Self::default() };
    }

    pub fn of(&mut self, name: &str, id: u64) -> &mut Watch {
        let watch = self.supervisors.entry(name.into()).or_default();
        if watch.id < id {
            *watch = Watch { id, ..Watch::default() };
        }
        watch
    }

    pub(super) fn keep_supervisors(&mut self, state: &State) {
        self.supervisors.retain(|name, watch| state.supervisors.contains_key(name) || watch.id > state.last_supervisor);
    }

    /// Tells the supervisors that some events concern. An event about the cluster concerns all.
    pub fn wake(&self, mut concerned: Vec<Option<String>>) {
        concerned.sort();
        concerned.dedup();
        let all = concerned.first() == Some(&None);
        let named = concerned.iter().flatten().filter_map(|name| self.supervisors.get(name));
        self.supervisors.values().take_while(|_| all).chain(named).for_each(|watch| watch.news.send_replace(()));
    }

    pub fn hear(&mut self, worker: &str, incarnation: Incarnation, running: Vec<Progress>) {
        self.leases.insert((worker.into(), incarnation), self.uptime);
        for progress in running {
            let heard = self.tasks.entry(progress.task).or_default();
            if heard.progress.as_ref().is_none_or(|before| before.steps != progress.steps) || progress.trouble.is_some()
            {
                heard.busy_since = self.uptime;
            }
            heard.progress = Some(progress);
        }
    }

    pub fn progress(&self, task: TaskId) -> Option<&Progress> {
        self.tasks.get(&task)?.progress.as_ref()
    }

    pub fn soft(&mut self, supervisor: &Supervisor, now: Time) -> Soft {
        let tasks = supervisor.source.task_ids().chain(&supervisor.table.job);
        let heard = tasks.filter_map(|task| Some((*task, self.progress(*task)?.clone()))).collect();
        let watch = self.of(supervisor.name(), supervisor.id);
        let shown = supervisor.table.rows.shows_all_rows();
        Soft {
            now,
            seen: watch.seen.clone(),
            unread_since: watch.timeline.unread_since(supervisor),
            complete_through: watch.timeline.shown_through(supervisor, shown),
            troubles: watch.troubles.clone().into_iter().collect(),
            heard,
        }
    }
}

impl Watch {
    /// Whether that is news.
    pub(super) fn set_trouble(&mut self, wait: Wait, error: Option<String>) -> bool {
        match error {
            Some(error) => self.troubles.insert(wait, error).is_none(),
            None => self.troubles.remove(&wait).is_some(),
        }
    }
}
