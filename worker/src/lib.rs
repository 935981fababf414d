//! Runs tasks: reads spans, seals blocks, uploads and publishes them.
//!
//! ```text
//! Kafka -> decode into Arrow -> Parquet block on local disk -> upload -> publish
//! ```

mod backoff;
mod block;
mod config;
mod cores;
mod health;
mod link;
mod metrics;
mod polls;
mod runner;
mod scratch;
mod session;
mod shares;
mod task;

use std::sync::Arc;

use stoplog_client::Transport;
use stoplog_host::Host;
use stoplog_kafka::Kafka;
use stoplog_warehouse::Warehouse;

pub use config::Config;
pub use cores::BusyCore;
pub use metrics::Metrics;
pub use runner::{Engine, Runner, Step, Threads, Waker};
pub use session::Worker;

/// Everything that a worker touches besides its data directory.
#[derive(Clone)]
pub struct Parts {
    pub host: Arc<dyn Host>,
    pub transport: Arc<dyn Transport>,
    pub kafka: Arc<dyn Kafka>,
    pub runner: Arc<dyn Runner>,
    pub open_warehouse: Arc<OpenWarehouse>,
    pub catalogs: stoplog_catalog::Parts,
}

pub type OpenWarehouse = dyn Fn(&str) -> Result<Warehouse, stoplog_warehouse::Error> + Send + Sync;
