//! What the Raft log relies on in RocksDB.

use std::fs;
use std::path::{Path, PathBuf};

use stoplog_log::{Disk, Rocks, Write};
use tempfile::TempDir;

fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).expect("it is listed").map(|entry| entry.expect("it is read").path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
fn an_unsynced_write_that_is_found_at_a_start_survives_the_loss_of_the_write_ahead_log() {
    let directory = TempDir::new().unwrap();
    let open = || Rocks::open(directory.path()).unwrap();
    open().write(vec![Write::Put(b"key".into(), b"value".into())]).unwrap();
    assert!(files(directory.path(), "sst").is_empty(), "only the write-ahead log has it");

    drop(open());
    for unsynced in files(directory.path(), "log") {
        fs::write(unsynced, b"").unwrap();
    }
    assert_eq!(open().get(b"key").unwrap(), Some(b"value".into()));
}
