//! The Raft node, the decider, the leader's duties and the HTTP API.

mod config;
mod consensus;
mod decider;
mod erase_requests;
mod event_log;
mod explain;
mod http;
mod leader;
mod matches;
mod members;
mod network;
mod newest;
mod node;
mod preview;
mod refusals;
mod sample;
mod store;
mod topics;
mod trends;
mod watchdog;

use std::sync::Arc;

use stoplog_client::Transport;
use stoplog_host::Host;
use stoplog_kafka::Kafka;
use stoplog_log::Disk;
use stoplog_warehouse::Warehouse;

pub use config::Config;
pub use http::access::{authenticate, unauthenticated};
pub use http::{InProcess, router};
pub use node::Node;

/// Everything that a coordinator touches.
#[derive(Clone)]
pub struct Parts {
    pub host: Arc<dyn Host>,
    pub disk: Arc<dyn Disk>,
    pub transport: Arc<dyn Transport>,
    pub kafka: Arc<dyn Kafka>,
    pub open_warehouse: Arc<OpenWarehouse>,
    pub catalogs: stoplog_catalog::Parts,
}

pub type OpenWarehouse = dyn Fn(&str) -> Result<Warehouse, stoplog_warehouse::Error> + Send + Sync;
