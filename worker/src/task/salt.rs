//! Salts the digest of a table partition's values, so that the log alone does not give them away.

use stoplog_erase::new_salt;
use stoplog_model::Hash;
use stoplog_model::protocol::Wait;
use stoplog_model::segment::TablePartition;

use super::Task;
use super::retry::Failure;

impl Task {
    /// The partition to record for a file of today's layout. A file that replaces another takes that one's partition
    /// instead, which may be of an earlier layout, or from before the salt.
    pub(super) async fn salted(&self, partition: TablePartition) -> Result<TablePartition, String> {
        // The log has a partition's time anyway, and a cluster in format 1 may have workers that know no salt.
        let has_values = self.assignment().layout.fields.iter().any(|field| !field.transform.is_time());
        if partition.digest == 0 || !has_values || !self.worker.link.has_format_2() {
            return Ok(partition);
        }
        Ok(partition.salted(self.salt().await?))
    }

    pub(super) async fn salt(&self) -> Result<Hash, String> {
        let attempt = || async {
            let salt = self.worker.warehouse.salt(new_salt(&*self.worker.parts.host)).await;
            salt.map_err(|error| Failure::Transient(error.to_string()))
        };
        self.with_retries(Wait::Warehouse, attempt).await
    }
}
