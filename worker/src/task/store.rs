//! Which store a task's files go to: the cluster's warehouse, or the location of a table in an outside catalog.

use std::time::Duration;

use stoplog_model::protocol::{OutsideTable, Wait};
use stoplog_model::segment::{FileKind, TableKind};
use stoplog_model::state::Home;
use stoplog_warehouse::Warehouse;
use tokio::time::sleep;

use super::Task;
use super::retry::Failure;

/// How often a long transfer sees whether its credentials are due.
const RENEWAL_CHECK_EVERY: Duration = Duration::from_secs(1);

impl Task {
    /// Makes one attempt at `work`, which gets the store and the path there of the file that the log calls `path`.
    pub(super) async fn in_store<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        table: TableKind,
        path: &str,
        work: impl FnOnce(Warehouse, String) -> F,
    ) -> Result<T, Failure> {
        let assignment = self.assignment();
        let Some(outside) = assignment.homes.get(&table).filter(|_| FileKind::of(path).is_in_snapshots()) else {
            return work(self.worker.warehouse.clone(), path.into()).await;
        };
        let store =
            self.with_retries(Wait::Catalog, || self.outside_store(outside)).await.map_err(Failure::Permanent)?;
        let outcome = tokio::select! {
            biased;
            outcome = work(store, Home::path_of(path)) => outcome,
            () = self.keep_credentials_fresh(outside) => unreachable!("it loops"),
        };
        if outcome.is_err() {
            self.worker.catalogs.doubt_store(&outside.catalog, &outside.home.location);
        }
        outcome
    }

    /// Where readers find the file of rows that the log calls `path`.
    pub(super) fn location_of(&self, path: &str) -> String {
        let outside = self.assignment().homes.get(&TableKind::Rows).map(|outside| outside.home.location_of(path));
        outside.unwrap_or_else(|| self.worker.warehouse.location(path))
    }

    async fn outside_store(&self, table: &OutsideTable) -> Result<Warehouse, Failure> {
        let store = self.worker.catalogs.store(&table.catalog, &table.identifier, &table.home.location).await;
        store.map(|store| store.home).map_err(|error| Failure::Transient(error.to_string()))
    }

    /// An open store takes new credentials in place, so a transfer can outlast those that it began with.
    async fn keep_credentials_fresh(&self, table: &OutsideTable) {
        loop {
            sleep(RENEWAL_CHECK_EVERY).await;
            // If they cannot be renewed, the transfer fails and says so.
            let _ = self.outside_store(table).await;
        }
    }
}
