//! Removes from the data directory whatever may hold something that has been erased.

use std::fs;
use std::path::Path;

use stoplog_model::erase::Scrub;
use stoplog_model::{ClusterId, TaskId};

use super::{Scratch, remove_directory};

impl Scratch {
    /// The table's index goes, and the files of every task up to the scrub's last that is not running. A directory
    /// does not say which table its task fed, and losing another's suspended blocks only has them read again.
    ///
    /// An index that is in use stays, since its resolver starts by removing what the table no longer has.
    pub fn scrub(&self, cluster: ClusterId, scrub: Scrub, is_resolving: bool, is_running: impl Fn(TaskId) -> bool) {
        let index = self.index_directory(cluster, scrub.table);
        let is_stale = |directory: &Path| {
            let name = directory.file_name().unwrap_or_default().to_string_lossy();
            match name.strip_prefix(&format!("{cluster}-")).map(str::parse::<TaskId>) {
                Some(Ok(task)) => task <= scrub.last_task && !is_running(task),
                Some(Err(_)) => directory == index && !is_resolving,
                // It has another cluster's id, as after a restore.
                None => true,
            }
        };
        self.suspended().retain(|suspended| !is_stale(&suspended.directory));
        let entries = fs::read_dir(&self.tasks_directory).into_iter().flatten().flatten();
        for directory in entries.map(|entry| entry.path()).filter(|path| path.is_dir() && is_stale(path)) {
            remove_directory(&directory);
        }
    }
}
