//! Whether this worker can work at all: it can write to its disk, and to the warehouse that the leader sees.
//!
//! It is checked before the worker joins and whenever a task runs into trouble. While there is a fault the leader
//! gives the worker no tasks, and the check is repeated.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use stoplog_host::Host;
use stoplog_model::Code;
use stoplog_model::protocol::probe_path;
use stoplog_warehouse::Warehouse;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::link::Link;

const DISK_PROBE_BYTES: usize = 1 << 20;
const WAREHOUSE_TIMEOUT: Duration = Duration::from_secs(5);
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// A warehouse that fails for less than this is no fault of the worker's.
const FAILING_MAX: Duration = Duration::from_secs(5);

/// A task that fills the disk frees it again by failing, so a check right afterwards would prove little.
const REST_AFTER_FULL_DISK: Duration = Duration::from_secs(10);

pub(crate) struct Health {
    data_dir: PathBuf,
    host: Arc<dyn Host>,
    fault: Mutex<Option<Fault>>,
    check_requested: Notify,
}

#[derive(Clone)]
pub(crate) enum Fault {
    Disk(String),
    Warehouse(String),
    /// The leader does not see what this worker writes.
    OtherWarehouse(String),
}

impl Fault {
    fn cause(&self) -> &String {
        let (Self::Disk(cause) | Self::Warehouse(cause) | Self::OtherWarehouse(cause)) = self;
        cause
    }
}

impl Health {
    pub fn new(data_dir: PathBuf, host: Arc<dyn Host>) -> Self {
        Self { data_dir, host, fault: Mutex::default(), check_requested: Notify::new() }
    }

    /// Why the worker can take no tasks.
    pub fn fault(&self) -> Option<String> {
        self.current().map(|fault| fault.cause().clone())
    }

    fn current(&self) -> Option<Fault> {
        self.fault.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, fault: Option<Fault>) {
        let former = std::mem::replace(&mut *self.fault.lock().unwrap_or_else(PoisonError::into_inner), fault.clone());
        match (former, fault) {
            (None, Some(fault)) => warn!(fault = fault.cause(), "this worker takes no tasks until that is mended"),
            (Some(_), None) => info!("this worker can take tasks again"),
            _ => {}
        }
    }

    /// Has [`Self::watch`] check again, since a task's call to the warehouse has failed.
    pub fn recheck_warehouse(&self) {
        self.check_requested.notify_one();
    }

    /// A task has failed. Call it while the task's files are still there.
    pub fn recheck_disk(&self) {
        if let Err(fault) = self.check_disk() {
            self.set(Some(fault));
            self.check_requested.notify_one();
        }
    }

    /// After a fault or a request to check again, it checks until a check passes. It never returns.
    pub async fn watch(&self, warehouse: &Warehouse, link: &Link) {
        loop {
            if self.current().is_none() {
                self.check_requested.notified().await;
            }
            let began = Instant::now();
            loop {
                let is_disk_full = matches!(self.current(), Some(Fault::Disk(_)));
                sleep(if is_disk_full { REST_AFTER_FULL_DISK } else { CHECK_EVERY }).await;
                match self.check(warehouse, link).await {
                    Ok(()) => break,
                    Err(Fault::Warehouse(_)) if began.elapsed() < FAILING_MAX => {}
                    Err(fault) => self.set(Some(fault)),
                }
            }
            self.set(None);
        }
    }

    pub async fn check(&self, warehouse: &Warehouse, link: &Link) -> Result<(), Fault> {
        self.check_disk()?;
        let silent = || Fault::Warehouse(format!("the warehouse {} does not answer", warehouse.url()));
        timeout(WAREHOUSE_TIMEOUT, self.check_warehouse(warehouse, link)).await.unwrap_or_else(|_| Err(silent()))
    }

    fn check_disk(&self) -> Result<(), Fault> {
        let probe = self.data_dir.join("tasks").join("probe");
        let written = std::fs::write(&probe, vec![0; DISK_PROBE_BYTES]);
        let _ = std::fs::remove_file(&probe);
        written.map_err(|error| {
            Fault::Disk(format!("cannot write to the data directory {}: {error}", self.data_dir.display()))
        })
    }

    async fn check_warehouse(&self, warehouse: &Warehouse, link: &Link) -> Result<(), Fault> {
        let name = format!("{:016x}", self.host.random());
        let path = probe_path(&name);
        warehouse.create(&path, <_>::default()).await.map_err(|error| Fault::Warehouse(error.to_string()))?;
        let is_conditional = warehouse.check_not_overwritten(&path).await;
        let answer = link.hello(Some(name)).await;
        // A worker never needs to delete anything else, so it may well not be allowed to.
        let _ = warehouse.delete(&[path]).await;
        match answer {
            Err(error) if error.code() == Some(Code::WrongCluster) => Err(Fault::OtherWarehouse(error.to_string())),
            _ => is_conditional.map_err(|error| Fault::Warehouse(error.to_string())),
        }
    }
}
