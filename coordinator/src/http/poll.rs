//! Holds a worker's poll until there is news of its tasks.

use std::sync::Arc;
use std::time::Duration;

use imbl::OrdSet;
use stoplog_model::protocol::{Answer, Assignment, Progress};
use stoplog_model::state::{State, Worker};
use stoplog_model::{Incarnation, Refusal, Seq, TaskId};

use super::internal::member;
use crate::Node;

/// A poll is also the heartbeat, so it is held for no more than this share of a lease.
const POLLS_PER_LEASE: u32 = 7;
const POLL_MAX: Duration = Duration::from_millis(500);

pub(super) struct Poll<'a> {
    pub node: &'a Node,
    pub worker: &'a str,
    pub incarnation: Incarnation,
    /// The event that the worker's tasks are as of.
    pub seen: Seq,
}

impl Poll<'_> {
    /// `running` has every task of the worker, and so does the answer.
    pub async fn answer_in_full(&self, running: Vec<Progress>) -> Result<Answer, Refusal> {
        let had = running.iter().map(|progress| progress.task).collect();
        self.node.soft_state.lock().hear_tasks(running);
        let state = self.await_news(&had).await?;
        let worker = member(&state, self.worker, self.incarnation)?;
        let tasks = worker.tasks.iter().copied().collect();
        Ok(Answer::Tasks { seq: state.head.seq, tasks, changed: self.assignments(&state, worker) })
    }

    /// `running` has the tasks that have changed since the poll that got `former`, or with none, all.
    pub async fn answer_with_changes(&self, running: Vec<Progress>, former: Option<u64>) -> Result<Answer, Refusal> {
        let receipt = self.node.host.random();
        let had = {
            let mut soft_state = self.node.soft_state.lock();
            let had = match former {
                Some(former) => soft_state.receipts.redeem(self.worker, former),
                None => Some(running.iter().map(|progress| progress.task).collect()),
            };
            let Some(had) = had else {
                let (ended, changed, scrubs) = <_>::default();
                return Ok(Answer::Changes { seq: self.seen, ended, changed, receipt: None, scrubs });
            };
            soft_state.note_seen(self.worker, self.incarnation, self.seen);
            soft_state.hear_tasks(running);
            soft_state.receipts.reserve(self.worker, receipt);
            had
        };
        let state = self.await_news(&had).await?;
        let worker = member(&state, self.worker, self.incarnation)?;
        self.node.soft_state.lock().receipts.issue(self.worker, receipt, &state);
        let ended = if has_just(worker, &had) {
            Vec::new()
        } else {
            had.iter().copied().filter(|task| !worker.tasks.contains(task)).collect()
        };
        let changed = self.assignments(&state, worker);
        let scrubs = state.scrubs_after(self.seen);
        Ok(Answer::Changes { seq: state.head.seq, ended, changed, receipt: Some(receipt), scrubs })
    }

    /// Returns the state once the worker's tasks are no longer just `had` as of `seen`, or after a moment.
    async fn await_news(&self, had: &OrdSet<TaskId>) -> Result<Arc<State>, Refusal> {
        let consensus = &self.node.consensus;
        consensus.current().await?;
        let has_news = |state: &State| match member(state, self.worker, self.incarnation) {
            Ok(_) if !state.scrubs_after(self.seen).is_empty() => true,
            Ok(worker) => !has_just(worker, had) || self.changed(state, worker).next().is_some(),
            Err(_) => true,
        };
        Ok(consensus.await_state((self.node.config.lease.0 / POLLS_PER_LEASE).min(POLL_MAX), has_news).await)
    }

    fn assignments(&self, state: &State, worker: &Worker) -> Vec<Assignment> {
        self.changed(state, worker).filter_map(|task| Assignment::of(state, task)).collect()
    }

    /// The worker's tasks whose supervisors have had an event since `seen`. None is looked at while the log stands still.
    fn changed<'a>(&self, state: &'a State, worker: &'a Worker) -> impl Iterator<Item = TaskId> + 'a {
        let seen = self.seen;
        let has_news =
            move |name: &String| state.supervisors.get(name).is_some_and(|supervisor| supervisor.changed > seen);
        let tasks = state.tasks_of(&worker.tasks).take_while(move |_| state.head.seq > seen);
        tasks.filter(move |task| has_news(&task.supervisor)).map(|task| task.id)
    }
}

/// A set that has not changed is still the very same one, so that need not be compared.
fn has_just(worker: &Worker, tasks: &OrdSet<TaskId>) -> bool {
    worker.tasks.ptr_eq(tasks) || worker.tasks.iter().eq(tasks)
}
