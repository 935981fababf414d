//! One task, from its assignment to its last report.
//!
//! A task has a thread for blocking work and a future for the network. The two never call each other: both look at
//! the task's [`status`] and act on what they find there.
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
//! A task that compacts files or retries dead letters runs one of the [`jobs`] in place of the reader and publisher.
//!
//! Start reading at [`run`], which starts those stages and ends the task. [`lifecycle`] decides how it ends, and
//! [`suspend`] keeps its blocks over a restart of the worker. [`leader`] and [`transfer`] hold its calls to the leader
//! and the warehouse, and [`retry`] repeats a call that fails.

mod handle;
mod jobs;
mod leader;
mod lifecycle;
mod publisher;
mod reader;
mod reporter;
mod retry;
mod run;
mod status;
mod store;
mod suspend;
mod transfer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use stoplog_catalog::Catalogs;
use stoplog_decode::Setup;
use stoplog_kafka::Topic;
use stoplog_model::protocol::Assignment;
use stoplog_model::{ClusterId, TaskId};
use stoplog_warehouse::Warehouse;
use tokio_util::sync::CancellationToken;

pub(crate) use self::handle::TaskHandle;
use self::lifecycle::Lifecycle;
use self::status::SharedStatus;
use crate::block::BlockBuilder;
use crate::health::Health;
use crate::link::Link;
use crate::scratch::Scratch;
use crate::{Config, Engine, Metrics, Parts};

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

/// A task's share of the worker's memory, in bytes. The rest of its slot is for uploads and for the process itself.
struct MemoryBudget {
    /// For records that are fetched and not yet decoded.
    prefetch: usize,
    /// For the Parquet files that are being written.
    files: usize,
}

impl Task {
    fn new(worker: Arc<WorkerContext>, assignment: Assignment) -> Self {
        Self {
            id: assignment.task,
            directory: worker.scratch.task_directory(worker.cluster, assignment.task),
            worker,
            status: SharedStatus::new(assignment),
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

    fn memory_budget(&self) -> MemoryBudget {
        let eighth = self.worker.config.memory_per_slot() / 8;
        MemoryBudget { prefetch: 3 * eighth, files: 3 * eighth }
    }

    /// A number for a report or an uploaded file, higher than any that the task has used.
    fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    fn new_block_builder(&self) -> Result<BlockBuilder, String> {
        let registry = self.topic()?.connection.schema_registry;
        let setup =
            Setup { registry: registry.as_ref(), hash_key: self.worker.config.hash_key.as_ref(), ..Setup::default() };
        BlockBuilder::new(&self.assignment(), setup, &self.directory, self.memory_budget().files)
    }

    fn spawn_thread(&self, engine: impl Engine + 'static) {
        self.lifecycle.spawn(&*self.worker.parts.runner, self.id.to_string(), engine);
    }
}
