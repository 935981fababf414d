//! The cluster's warehouse and its archive and index. They are opened on first use, since a new node has none.

use std::sync::{Arc, OnceLock};

use stoplog_audit::index::Index;
use stoplog_log::Identity;
use stoplog_model::Refusal;
use stoplog_warehouse::{Archive, Warehouse};
use tokio::sync::{Mutex, watch};

use crate::OpenWarehouse;
use crate::refusals::{not_initialized, warehouse_unavailable};

pub(crate) struct Store {
    identity: watch::Receiver<Identity>,
    open: Arc<OpenWarehouse>,
    opened: OnceLock<(Warehouse, Archive, Index)>,
    /// Held from the writing of an erase's request until the log has it, and while requests are removed.
    pub writing_requests: Mutex<()>,
}

impl Store {
    pub fn new(identity: watch::Receiver<Identity>, open: Arc<OpenWarehouse>) -> Self {
        Self { identity, open, opened: OnceLock::new(), writing_requests: Mutex::default() }
    }

    pub fn warehouse(&self) -> Result<&Warehouse, Refusal> {
        self.opened().map(|(warehouse, _, _)| warehouse)
    }

    pub fn archive(&self) -> Result<&Archive, Refusal> {
        self.opened().map(|(_, archive, _)| archive)
    }

    pub fn index(&self) -> Result<&Index, Refusal> {
        self.opened().map(|(_, _, index)| index)
    }

    pub fn forget_metadata(&self) {
        if let Some((warehouse, ..)) = self.opened.get() {
            warehouse.forget_metadata();
        }
    }

    /// Any warehouse, such as one that a cluster is about to be founded on.
    pub fn open(&self, url: &str) -> Result<Warehouse, Refusal> {
        (self.open)(url).map_err(warehouse_unavailable)
    }

    fn opened(&self) -> Result<&(Warehouse, Archive, Index), Refusal> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let founding = self.identity.borrow().founding.clone().ok_or_else(not_initialized)?;
        let warehouse = self.open(&founding.warehouse)?;
        Ok(self.opened.get_or_init(|| (warehouse.clone(), Archive::new(warehouse.clone()), Index::new(warehouse))))
    }
}
