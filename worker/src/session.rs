//! Joins the cluster, holds the lease, and reconciles the running tasks with those that the leader assigns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use stoplog_catalog::Catalogs;
use stoplog_client::{Client, Error};
use stoplog_model::format::worker_version;
use stoplog_model::protocol::{Answer, Ask, Assignment};
use stoplog_model::{Code, Incarnation, Seq, TaskId};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use crate::backoff::Backoff;
use crate::health::{Fault, Health};
use crate::link::Link;
use crate::polls::Polls;
use crate::scratch::Scratch;
use crate::shares::Shares;
use crate::task::{Permits, TaskHandle, WorkerContext};
use crate::{Config, Metrics, Parts};

const RETRY_MAX: Duration = Duration::from_millis(200);
const WARN_EVERY: Duration = Duration::from_secs(10);

/// How long an exiting worker tries to tell the leader. If it is not heard, its lease runs out instead.
const LEAVE_TIMEOUT: Duration = Duration::from_millis(500);

/// A restarted worker that is not given its partitions back by then will not be.
const SUSPENDED_KEPT: Duration = Duration::from_secs(10 * 60);

pub struct Worker {
    config: Arc<Config>,
    parts: Parts,
    metrics: Metrics,
    scratch: Arc<Scratch>,
    health: Arc<Health>,
    shares: Arc<Shares>,
    link: Link,
    polls: Polls,
    tasks: BTreeMap<TaskId, TaskHandle>,
    /// Also holds the tasks that have been dismissed and are still cleaning up.
    tracker: TaskTracker,
    warned_at: Option<Instant>,
}

impl Worker {
    pub fn new(config: Config, parts: Parts) -> anyhow::Result<Self> {
        let token = config.token.as_ref().or(config.tokens.for_worker()).cloned();
        let client = Client::new(parts.transport.clone(), parts.host.clone(), config.coordinators.clone(), token);
        let metrics = Metrics::new(config.slots)?;
        Ok(Self {
            link: Link::new(client, config.name.clone(), Incarnation(parts.host.random())),
            polls: Polls::new(),
            shares: Arc::new(Shares::new(&config, &metrics.waiting_tasks)),
            metrics,
            scratch: Arc::new(Scratch::open(&config.data_dir)?),
            health: Arc::new(Health::new(config.data_dir.clone(), parts.host.clone())),
            config: Arc::new(config),
            parts,
            tasks: BTreeMap::new(),
            tracker: TaskTracker::new(),
            warned_at: None,
        })
    }

    pub fn metrics(&self) -> Metrics {
        self.metrics.clone()
    }

    /// Works until `exit` is cancelled, and then suspends its tasks. An error means that it may not go on.
    pub async fn run(mut self, exit: CancellationToken) -> anyhow::Result<()> {
        let outcome = exit.run_until_cancelled(self.serve()).await.unwrap_or(Ok(()));
        self.tracker.close();
        if outcome.is_err() {
            self.dismiss_all();
        }
        self.tasks.values().for_each(TaskHandle::suspend);
        self.tracker.wait().await;
        if outcome.is_ok() && self.link.cluster.is_some() {
            self.leave().await;
        }
        outcome
    }

    async fn leave(&mut self) {
        let ask_until_heard = async {
            let mut backoff = Backoff::up_to(RETRY_MAX);
            while self.link.ask(Ask::Leave).await.is_err_and(|error| error.is_passing()) {
                backoff.wait().await;
            }
        };
        if timeout(LEAVE_TIMEOUT, ask_until_heard).await.is_err() {
            warn!("no coordinator heard that this worker is leaving; its lease will run out");
        }
    }

    async fn serve(&mut self) -> anyhow::Result<()> {
        let mut joined_at = None;
        loop {
            let context = self.join(joined_at.is_some()).await?;
            let joined_at = *joined_at.get_or_insert_with(Instant::now);
            let lost = tokio::select! {
                biased;
                lost = self.keep_polling(&context, joined_at) => lost?,
                () = context.health.watch(&context.warehouse, &context.link) => unreachable!("it never returns"),
            };
            warn!(reason = %lost, "the cluster no longer knows this worker; dropping its tasks and joining again");
            self.dismiss_all();
        }
    }

    /// Returns why the worker has to join again.
    async fn keep_polling(&mut self, context: &Arc<WorkerContext>, joined_at: Instant) -> anyhow::Result<Error> {
        let mut seen = 0;
        loop {
            match self.poll(context, seen).await? {
                Ok(seq) => seen = seq,
                Err(lost) => return Ok(lost),
            }
            if joined_at.elapsed() > SUSPENDED_KEPT {
                self.scratch.discard_suspended();
            }
        }
    }

    /// Comes before the join, since tasks may follow that at once.
    async fn check_health(&mut self) -> anyhow::Result<()> {
        let mut backoff = Backoff::up_to(RETRY_MAX);
        let warehouse = loop {
            match self.link.hello(None).await {
                Ok(Answer::Joined { warehouse, .. }) => break (self.parts.open_warehouse)(&warehouse)?,
                Err(error) if error.is_passing() || error.code() == Some(Code::NotInitialized) => {
                    self.warn_unreachable(&error)
                }
                // The leader does not know this call, or the join is about to be refused too.
                _ => return Ok(()),
            }
            backoff.wait().await;
        };
        match self.health.check(&warehouse, &self.link).await {
            Err(Fault::OtherWarehouse(cause)) => bail!("the coordinator refused this worker: {cause}"),
            checked => self.health.set(checked.err()),
        }
        Ok(())
    }

    fn warn_unreachable(&mut self, error: &Error) {
        if self.warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            warn!(%error, "cannot reach the cluster; trying on");
            self.warned_at = Some(Instant::now());
        }
    }

    async fn join(&mut self, again: bool) -> anyhow::Result<Arc<WorkerContext>> {
        self.link.forget_cluster();
        self.check_health().await?;
        let join = |worker: &mut Self| Ask::Join {
            slots: worker.config.slots,
            version: worker_version(),
            again,
            fault: worker.health.fault(),
        };
        let answer = self.ask_until_answered(join).await?;
        let Ok(Answer::Joined { cluster, warehouse }) = answer else {
            bail!("the coordinator did not understand a join")
        };
        self.link.cluster = Some(cluster);
        info!(worker = self.config.name, %cluster, warehouse, "joined");
        Ok(Arc::new(WorkerContext {
            cluster,
            warehouse: (self.parts.open_warehouse)(&warehouse)?,
            catalogs: Catalogs::new(self.config.catalogs.clone(), self.parts.catalogs.clone()),
            link: self.link.clone(),
            config: self.config.clone(),
            parts: self.parts.clone(),
            metrics: self.metrics.clone(),
            scratch: self.scratch.clone(),
            health: self.health.clone(),
            shares: self.shares.clone(),
            permits: Permits::new(&self.config),
            changed: self.polls.changed.clone(),
        }))
    }

    /// The sequence number that the tasks are now as of, or why the worker has to join again.
    async fn poll(&mut self, context: &Arc<WorkerContext>, seen: Seq) -> anyhow::Result<Result<Seq, Error>> {
        let poll = |worker: &mut Self| {
            let (running, receipt) = worker.polls.next(&worker.tasks);
            let fault = worker.health.fault();
            if worker.link.has_format_2() {
                Ask::PollChanges { seen, running, fault, receipt }
            } else {
                Ask::Poll { seen, running, fault }
            }
        };
        match self.ask_until_answered(poll).await? {
            Ok(Answer::Tasks { seq, tasks, changed }) if seq >= seen => {
                let ended: Vec<_> = self.tasks.keys().copied().filter(|id| tasks.binary_search(id).is_err()).collect();
                self.reconcile(context, &ended, changed);
                Ok(Ok(seq))
            }
            Ok(Answer::Changes { seq, ended, changed, receipt, scrubs }) if seq >= seen => {
                self.reconcile(context, &ended, changed);
                for scrub in scrubs {
                    let is_resolving = self.tasks.values().any(|task| task.resolves(scrub.table));
                    self.scratch.scrub(context.cluster, scrub, is_resolving, |task| self.tasks.contains_key(&task));
                }
                self.polls.receipt = receipt;
                Ok(Ok(seq))
            }
            Ok(_) => Ok(Ok(seen)),
            Err(lost) => Ok(Err(lost)),
        }
    }

    /// Asks until the cluster answers, or says that it does not know this worker.
    async fn ask_until_answered(&mut self, ask: impl Fn(&mut Self) -> Ask) -> anyhow::Result<Result<Answer, Error>> {
        let mut backoff = Backoff::up_to(RETRY_MAX);
        loop {
            let ask = ask(self);
            let answer = self.link.ask(ask).await;
            self.metrics.joined.set(answer.is_ok().into());
            match answer.as_ref().map_err(|error| (error.code(), error)) {
                Ok(_) | Err((Some(Code::UnknownWorker | Code::WrongCluster), _)) => return Ok(answer),
                Err((Some(Code::Replaced), error)) => bail!("this worker was replaced: {error}"),
                // A token that is wrong from the start is a mistake in the config. Later it may be a rotation.
                Err((Some(Code::Unauthenticated | Code::Forbidden | Code::BadRequest), error))
                    if self.link.cluster.is_none() =>
                {
                    bail!("the coordinator refused this worker: {error}");
                }
                Err((_, error)) => self.warn_unreachable(error),
            }
            backoff.wait().await;
        }
    }

    fn reconcile(&mut self, context: &Arc<WorkerContext>, ended: &[TaskId], changed: Vec<Assignment>) {
        // A task that has ended here stays in the map until the leader drops it, so that it never starts twice.
        ended.iter().filter_map(|id| self.tasks.remove(id)).for_each(|task| task.dismiss());
        for assignment in changed {
            match self.tasks.get(&assignment.task) {
                Some(task) => task.assign(assignment),
                None => {
                    let id = assignment.task;
                    let task = TaskHandle::start(context.clone(), assignment, &self.tracker);
                    self.tasks.insert(id, task);
                }
            }
        }
        self.metrics.tasks.set(self.tasks.len() as i64);
    }

    fn dismiss_all(&mut self) {
        std::mem::take(&mut self.tasks).values().for_each(TaskHandle::dismiss);
        self.polls.receipt = None;
        self.metrics.tasks.set(0);
    }
}
