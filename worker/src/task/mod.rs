//! One task, from its assignment to its last report.

mod calls;
mod desk;
mod intake;
mod jobs;
mod lifecycle;
mod pace;
mod publisher;
mod reader;
mod reporter;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use stoplog_kafka::Topic;
use stoplog_model::protocol::{Assignment, Duty, Ending, Progress, Report};
use stoplog_model::{ClusterId, TaskId};
use stoplog_warehouse::Warehouse;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, debug, info, info_span, warn};

use self::desk::Desk;
use self::lifecycle::{Deadlines, Lifecycle, Signal};
use crate::block::{Block, Builder};
use crate::link::Link;
use crate::scratch::{self, Scratch};
use crate::{Config, Metrics, Parts};

const DEADLINES: Deadlines = Deadlines { suspend: Duration::from_millis(1_200), other: Duration::from_secs(30) };

const REGISTRY_RETRY: Duration = Duration::from_millis(500);

/// How long an exiting worker tries to report a failure.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_millis(250);

/// What all of a worker's tasks share while it is joined to one cluster.
pub(crate) struct Site {
    pub cluster: ClusterId,
    pub warehouse: Warehouse,
    pub link: Link,
    pub config: Arc<Config>,
    pub parts: Parts,
    pub metrics: Metrics,
    pub scratch: Arc<Scratch>,
}

struct Task {
    id: TaskId,
    site: Arc<Site>,
    directory: PathBuf,
    desk: watch::Sender<Desk>,
    lifecycle: Arc<Lifecycle>,
    /// Its worker is exiting.
    exiting: CancellationToken,
    /// Numbers its reports and its uploaded files.
    counter: AtomicU64,
}

pub(crate) struct Handle(Arc<Task>);

impl Handle {
    pub fn start(site: Arc<Site>, assignment: Assignment, owners: &TaskTracker) -> Self {
        let span = info_span!("task", id = %assignment.task, supervisor = assignment.spec.name);
        let task = Arc::new(Task {
            id: assignment.task,
            directory: site.scratch.directory(site.cluster, assignment.task),
            site,
            desk: watch::Sender::new(Desk::new(assignment)),
            lifecycle: Lifecycle::new(),
            exiting: CancellationToken::new(),
            counter: AtomicU64::new(1),
        });
        owners.spawn(task.clone().own().instrument(span));
        Self(task)
    }

    pub fn assign(&self, assignment: Assignment) {
        self.0.desk.send_modify(|desk| desk.assign(assignment));
    }

    pub fn dismiss(&self) {
        self.0.lifecycle.signal(Signal::Dismiss);
    }

    pub fn suspend(&self) {
        self.0.exiting.cancel();
        self.0.lifecycle.signal(Signal::End(Ending::Suspended));
    }

    pub fn progress(&self) -> Progress {
        let desk = self.0.desk.borrow();
        let trouble = desk.troubles.iter().next().map(|(wait, error)| (*wait, error.clone()));
        Progress { task: self.0.id, offsets: desk.position.clone(), steps: desk.steps, trouble }
    }
}

impl Task {
    async fn own(self: Arc<Self>) {
        debug!("starting");
        let work = async { self.work().await.unwrap_or_else(|error| Signal::End(Ending::Failed(error))) };
        let signal = self.lifecycle.run(work, DEADLINES).await;
        let ending = match signal {
            Signal::End(Ending::Suspended) => match self.persist() {
                // The worker's leaving reports all of its suspended tasks at once, so none is assigned to it again.
                Ok(()) => return,
                Err(error) => Some(Ending::Failed(format!("cannot keep its block for the restart: {error}"))),
            },
            Signal::End(ending) => Some(ending),
            Signal::Dismiss => None,
        };
        scratch::remove(&self.directory);
        let Some(ending) = ending else { return debug!("ended") };
        warn!(?ending, "ended early");
        let given_up = async {
            self.exiting.cancelled().await;
            tokio::time::sleep(LAST_REPORT_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            _ = self.report(Report::Ended(ending)) => {}
            () = self.lifecycle.dismissed() => {}
            () = given_up => {}
        }
    }

    /// An error fails the task.
    async fn work(self: &Arc<Self>) -> Result<Signal, String> {
        let created = std::fs::create_dir_all(&self.directory);
        created.map_err(|error| format!("cannot create {}: {error}", self.directory.display()))?;
        let assignment = self.assignment();
        let duty = async {
            match &assignment.duty {
                Duty::Read(reading) => {
                    let adopted = self.site.scratch.adopt(self.site.cluster, &assignment, reading, &self.directory);
                    self.adopt(adopted);
                    self.lifecycle.spawn(
                        &*self.site.parts.runner,
                        self.id.to_string(),
                        reader::Reader::new(self.clone())?,
                    );
                    self.publish_blocks().await
                }
                Duty::Compact { table, inputs } => self.compact(*table, inputs).await,
                Duty::Retry { inputs } => self.retry(inputs).await,
            }
        };
        tokio::select! {
            biased;
            ended = self.report_phases() => ended,
            ended = self.propose_fields() => ended,
            ended = duty => ended,
            () = self.wake_threads() => unreachable!("the task holds the desk"),
        }
    }

    async fn wake_threads(&self) {
        let mut desk = self.desk.subscribe();
        while desk.changed().await.is_ok() {
            self.lifecycle.wake();
        }
    }

    fn adopt(&self, blocks: Vec<Block>) {
        let Some(end) = blocks.last().map(Block::end) else { return };
        info!(blocks = blocks.len(), through = ?end, "adopted what was read before the restart");
        self.desk.send_modify(|desk| {
            desk.blocks = blocks.into_iter().map(Arc::new).collect();
            (desk.open_start, desk.position) = (end.clone(), end);
            desk.follow_floor();
        });
    }

    fn persist(&self) -> std::io::Result<()> {
        let (assignment, mut blocks) = (self.assignment(), Vec::new());
        blocks.extend(
            self.desk
                .borrow()
                .blocks
                .iter()
                .filter(|block| block.start() != block.end())
                .map(|block| Block::clone(block)),
        );
        match desk::reading(&assignment) {
            Some(reading) if !blocks.is_empty() => {
                info!(blocks = blocks.len(), "keeping what was read for the restart");
                scratch::suspend(self.site.cluster, &assignment, reading, &self.directory, blocks)
            }
            _ => {
                scratch::remove(&self.directory);
                Ok(())
            }
        }
    }

    fn assignment(&self) -> Arc<Assignment> {
        self.desk.borrow().assignment.clone()
    }

    fn topic(&self) -> Result<Topic, String> {
        Topic::of(&self.assignment().spec.source, &self.site.config.connections)
    }

    /// Of a slot's memory, the rest being for uploads and for the process itself.
    fn memory(&self) -> Memory {
        let slot = self.site.config.memory_per_slot();
        Memory { prefetch: slot / 8 * 3, files: slot / 8 * 3 }
    }

    fn builder(&self) -> Result<Builder, String> {
        let registry = self.topic()?.connection.schema_registry;
        Builder::new(&self.assignment(), registry.as_ref(), &self.directory, self.memory().files)
    }

    /// Waits until `find` finds something on the desk.
    async fn await_desk<T>(&self, mut find: impl FnMut(&Desk) -> Option<T>) -> T {
        let mut desk = self.desk.subscribe();
        loop {
            if let Some(found) = find(&desk.borrow_and_update()) {
                return found;
            }
            let _ = desk.changed().await;
        }
    }

    /// Changes what only the heartbeat looks at, and so wakes nothing.
    fn note(&self, change: impl FnOnce(&mut Desk)) {
        self.desk.send_if_modified(|desk| {
            change(desk);
            false
        });
    }
}

struct Memory {
    prefetch: usize,
    files: usize,
}
