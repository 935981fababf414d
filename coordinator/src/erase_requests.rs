//! The files that hold erases' conditions. Each is written before its erase is decided, so some never get one.

use std::collections::BTreeSet;

use stoplog_model::Refusal;
use stoplog_model::erase::REQUESTS_DIRECTORY;

use crate::consensus::Consensus;
use crate::refusals::warehouse_unavailable;
use crate::store::Store;

impl Store {
    /// Removes the requests that no unfinished erase has, and `spent`, whose erase is about to end.
    pub async fn remove_requests(&self, consensus: &Consensus, spent: Option<&str>) -> Result<(), Refusal> {
        let (warehouse, _none_is_written) = (self.warehouse()?, self.writing_requests.lock().await);
        // The listing comes first, so that a deposed leader has seen none of its successor's files.
        let mut paths = warehouse.list(REQUESTS_DIRECTORY, None).await.map_err(warehouse_unavailable)?;
        let state = consensus.current_with_proposed().await?;
        let erases = state.supervisors.values().flat_map(|supervisor| supervisor.table.erasing.unfinished.values());
        let needed: BTreeSet<_> =
            erases.filter_map(|erase| erase.request()).filter(|path| Some(*path) != spent).collect();
        paths.retain(|path| !needed.contains(path.as_str()));
        warehouse.delete(&paths).await.map_err(warehouse_unavailable)?;
        warehouse.remove_staging(REQUESTS_DIRECTORY, |_| true).await.map_err(warehouse_unavailable)?;
        Ok(())
    }
}
