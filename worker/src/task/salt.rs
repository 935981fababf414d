//! Salts the digest of a table partition's values, so that the log alone does not give them away.

use std::collections::{BTreeMap, BTreeSet};

use stoplog_erase::new_salt;
use stoplog_model::Hash;
use stoplog_model::protocol::Wait;
use stoplog_model::segment::{Segment, TablePartition};

use super::Task;
use super::retry::Failure;

impl Task {
    /// The partition to record for a new file. A file that replaces another takes that one's partition instead, which may
    /// be from before the salt.
    pub(super) async fn salted(&self, partition: TablePartition) -> Result<TablePartition, String> {
        // The task no longer knows the layout of a file that was written before `partition_by` changed.
        let layout = &self.assignment().layout;
        let is_only_time = layout.id == partition.layout && layout.fields.iter().all(|field| field.transform.is_time());
        // The log has a partition's time anyway, and a cluster in format 1 may have workers that know no salt.
        if partition.digest == 0 || is_only_time || !self.worker.link.has_format_2() {
            return Ok(partition);
        }
        Ok(partition.salted(self.salt().await?))
    }

    /// Those of `files` whose partition has a salted digest in another of them, each with that digest.
    pub(super) async fn find_joined(&self, files: &[Segment]) -> Result<BTreeMap<String, TablePartition>, String> {
        let partitions: BTreeSet<_> = files.iter().map(|file| file.partition).collect();
        let mut joined = BTreeMap::new();
        for file in files {
            let salted = file.partition.salted(self.salt().await?);
            if partitions.contains(&salted) {
                joined.insert(file.path.clone(), salted);
            }
        }
        Ok(joined)
    }

    pub(super) async fn salt(&self) -> Result<Hash, String> {
        let attempt = || async {
            let salt = self.worker.warehouse.salt(new_salt(&*self.worker.parts.host)).await;
            salt.map_err(|error| Failure::Transient(error.to_string()))
        };
        self.with_retries(Wait::Warehouse, attempt).await
    }
}
