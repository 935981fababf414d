//! openraft's own suite for log stores and state machines, on RocksDB.

use std::sync::Arc;

use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use stoplog_log::{Machine, RaftLog, Rocks, Runtime, Types};
use tempfile::TempDir;

struct OnRocks;

impl StoreBuilder<Types, RaftLog, Machine, TempDir> for OnRocks {
    async fn build(&self) -> Result<(TempDir, RaftLog, Machine), StorageError<Types>> {
        let directory = TempDir::new().expect("a directory");
        let disk = Arc::new(Rocks::open(directory.path()).expect("RocksDB opens"));
        Ok((directory, RaftLog::new(disk.clone()), Machine::open(disk).expect("an empty machine opens")))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn passes_the_openraft_storage_suite() {
    assert_eq!(Runtime::scope(1, Suite::test_all(OnRocks)).await, Ok(()));
}
