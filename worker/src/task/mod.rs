//! One task, from its assignment to its last report.
//!
//! A task has a thread for blocking work and a future for the network. The two never call each other: both look at
//! the task's [`status`] and act on what they find there. The thread exists only while it has something to do.
//!
//! ```text
//!                the task's thread                       the task's future
//!
//! Kafka -> reader: decodes to a boundary, --> status --> publisher: uploads each block --> warehouse
//!          and seals a block                   ^   |     and offers it                 --> leader
//!                                              |   |
//! worker's session <------> handle <-----------+   +---> reporter: sends phases and    --> leader
//!                     assignments, progress              new fields
//! ```
//!
//! A task that works on published files runs one of the [`jobs`] in place of the reader and publisher.
//!
//! Start reading at [`run`], which starts those stages and ends the task. [`lifecycle`] decides how it ends, and
//! [`suspend`] keeps its blocks over a restart of the worker. [`leader`] and [`transfer`] hold its calls to the leader
//! and the warehouse, [`permits`] bounds how many are under way, and [`retry`] repeats one that fails. [`look_ahead`]
//! gives a busy reader a start on its next block.

mod erased;
mod handle;
mod hash_key;
mod jobs;
mod leader;
mod lifecycle;
mod look_ahead;
mod permits;
mod progress;
mod publisher;
mod reader;
mod reporter;
mod retry;
mod run;
mod salt;
mod status;
mod store;
mod suspend;
mod transfer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use stoplog_catalog::Catalogs;
use stoplog_config::connection::Registry;
use stoplog_decode::Setup;
use stoplog_erase::Erased;
use stoplog_kafka::Topic;
use stoplog_model::protocol::Assignment;
use stoplog_model::{ClusterId, TaskId};
use stoplog_warehouse::Warehouse;
use tokio_util::sync::CancellationToken;

pub(crate) use self::handle::TaskHandle;
use self::lifecycle::Lifecycle;
pub(crate) use self::permits::Permits;
pub(crate) use self::progress::ChangedTasks;
use self::status::SharedStatus;
use crate::block::BlockBuilder;
use crate::health::Health;
use crate::link::Link;
use crate::scratch::Scratch;
use crate::shares::{MemoryBudget, Shares};
use crate::{Config, Engine, Metrics, Parts, Waker};

/// A call or a transfer that takes longer than this shows in the supervisor's status.
const DELAY_SHOWN_AFTER: Duration = Duration::from_secs(5);

/// What all of a worker's tasks share while it is joined to one cluster.
pub(crate) struct WorkerContext {
    pub cluster: ClusterId,
    pub warehouse: Warehouse,
    pub catalogs: Catalogs,
    pub link: Link,
    pub config: Arc<Config>,
    pub parts: Parts,
    pub metrics: Metrics,
    pub scratch: Arc<Scratch>,
    pub health: Arc<Health>,
    pub shares: Arc<Shares>,
    pub permits: Permits,
    pub changed: ChangedTasks,
}

struct Task {
    id: TaskId,
    worker: Arc<WorkerContext>,
    /// Where its files are until they are published.
    directory: PathBuf,
    status: SharedStatus,
    lifecycle: Arc<Lifecycle>,
    worker_exiting: CancellationToken,
    next_number: AtomicU64,
}

impl Task {
    fn new(worker: Arc<WorkerContext>, assignment: Assignment) -> Self {
        Self {
            id: assignment.task,
            directory: worker.scratch.task_directory(worker.cluster, assignment.task),
            status: SharedStatus::new(assignment, worker.changed.clone()),
            worker,
            lifecycle: Lifecycle::new(),
            worker_exiting: CancellationToken::new(),
            next_number: AtomicU64::new(1),
        }
    }

    /// The newest assignment that the task has heard.
    fn assignment(&self) -> Arc<Assignment> {
        self.status.borrow().assignment.clone()
    }

    fn topic(&self) -> Result<Topic, String> {
        Topic::of(&self.assignment().spec.source, &self.worker.config.connections)
    }

    /// That of a full share, which every job has.
    fn memory_budget(&self) -> MemoryBudget {
        self.worker.shares.full_budget()
    }

    fn waker(&self) -> Waker {
        let lifecycle = self.lifecycle.clone();
        Arc::new(move || lifecycle.wake_threads())
    }

    /// A number for a report or an uploaded file, higher than any that the task has used.
    fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    fn decoder_setup<'a>(&'a self, registry: Option<&'a Registry>) -> Setup<'a> {
        Setup { registry, hash_key: self.worker.config.hash_key.as_ref(), ..Setup::default() }
    }

    fn new_block_builder(&self, erased: Option<Erased>) -> Result<BlockBuilder, String> {
        let registry = self.topic()?.connection.schema_registry;
        let setup = self.decoder_setup(registry.as_ref());
        BlockBuilder::new(&self.assignment(), setup, erased, &self.directory, self.memory_budget().files)
    }

    fn spawn_thread(&self, engine: impl Engine + 'static) {
        self.lifecycle.spawn(&*self.worker.parts.runner, self.id.to_string(), engine);
    }
}
