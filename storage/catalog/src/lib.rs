//! Tables in an Iceberg REST catalog, which other writers may share.
//!
//! `client` makes the calls, through a `connection` that logs in. `catalogs` has a node's clients, and opens each table's
//! store. The other modules do no I/O: they read a `table` as it was loaded, and make the `commit` that changes it.

mod catalogs;
mod client;
mod columns;
mod commit;
mod connection;
mod credentials;
mod error;
mod fit;
mod partitioning;
mod table;
mod watermark;

use std::sync::Arc;

use stoplog_client::Transport;
use stoplog_host::Host;
use stoplog_warehouse::{FileIoProperties, Warehouse};

pub use catalogs::Catalogs;
pub use client::Catalog;
pub use commit::Commit;
pub use error::Error;
pub use fit::{Shape, check_fit};
pub use table::{LoadedTable, Metadata, Snapshot};
pub use watermark::Lineage;

/// Everything that a catalog's client touches.
#[derive(Clone)]
pub struct Parts {
    pub host: Arc<dyn Host>,
    pub connect: Arc<Connect>,
    pub open_store: Arc<OpenStore>,
}

pub type Connect = dyn Fn(&stoplog_config::catalog::Catalog) -> Result<Arc<dyn Transport>, String> + Send + Sync;
pub type OpenStore = dyn Fn(&str, &FileIoProperties) -> Result<Warehouse, stoplog_warehouse::Error> + Send + Sync;

impl Parts {
    pub fn real(host: Arc<dyn Host>) -> Self {
        Self { host, connect: Arc::new(connection::connect), open_store: Arc::new(Warehouse::open_table) }
    }
}
