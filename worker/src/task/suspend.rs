//! Keeps a task's unpublished blocks when its worker exits, and gives them to a new task after the restart.

use std::io;

use stoplog_model::protocol::{Assignment, Reading};
use tracing::info;

use super::Task;
use super::status::reading_of;
use crate::scratch::{self, Manifest, Origin};

impl Task {
    pub(super) fn keep_blocks_for_restart(&self) -> io::Result<()> {
        let assignment = self.assignment();
        let blocks = self.status.borrow().non_empty_blocks();
        match reading_of(&assignment) {
            Some(reading) if !blocks.is_empty() => {
                info!(blocks = blocks.len(), "keeping what was read for the restart");
                let origin = Origin::of(self.worker.cluster, &assignment, reading);
                Manifest { origin, blocks }.write(&self.directory)
            }
            _ => {
                scratch::remove_directory(&self.directory);
                Ok(())
            }
        }
    }

    pub(super) fn adopt_suspended_blocks(&self, assignment: &Assignment, reading: &Reading) {
        let origin = Origin::of(self.worker.cluster, assignment, reading);
        let blocks = self.worker.scratch.adopt(origin, reading, &self.directory);
        let Some(newest) = blocks.last() else { return };
        info!(blocks = blocks.len(), through = ?newest.end(), "adopted what was read before the restart");
        self.status.adopt_blocks(blocks);
    }
}
