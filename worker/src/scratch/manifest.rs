//! The file that lists a suspended task's blocks, so that they outlast the process.
//!
//! A worker reads what an earlier release wrote. The bytes are positional, so these fields keep their order and types.
//! Blocks with filtered or split records have counts that those bytes have no room for, and are listed in JSON.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use stoplog_model::event::Flow;
use stoplog_model::protocol::{Assignment, Reading};
use stoplog_model::{ClusterId, Epoch, codec};

use crate::block::{Block, BlockNotes};

/// Written last, so a directory without it holds nothing worth keeping.
const FILE_NAME: &str = "suspended";

/// The notes of each block. They have a file of their own, which release 0.1.0 neither writes nor reads.
const NOTES_FILE_NAME: &str = "notes";

/// The first byte of each file.
const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub origin: Origin,
    /// Oldest first.
    pub blocks: Vec<Block>,
}

/// What blocks were written for. Only a task with the same origin may adopt them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    cluster: ClusterId,
    supervisor: u64,
    epoch: Epoch,
    spec_version: u32,
    flow: Flow,
}

impl Origin {
    pub fn of(cluster: ClusterId, assignment: &Assignment, reading: &Reading) -> Self {
        Self {
            cluster,
            supervisor: assignment.supervisor_id,
            epoch: assignment.epoch,
            spec_version: assignment.spec_version,
            flow: reading.flow,
        }
    }
}

impl Manifest {
    /// None if `directory` has no manifest that can be read.
    pub fn read(directory: &Path) -> Option<Self> {
        let bytes = fs::read(directory.join(FILE_NAME)).ok()?;
        let mut manifest: Self = codec::decode(VERSION, &bytes).or_else(|_| serde_json::from_slice(&bytes)).ok()?;
        let notes = fs::read(directory.join(NOTES_FILE_NAME)).unwrap_or_default();
        let notes: Vec<BlockNotes> = codec::decode(VERSION, &notes).unwrap_or_default();
        for (block, notes) in manifest.blocks.iter_mut().zip(notes) {
            block.notes = notes;
        }
        Some(manifest)
    }

    /// Makes the blocks' files, which are in `directory`, durable, and then the manifest.
    pub fn write(&self, directory: &Path) -> io::Result<()> {
        for segment in self.blocks.iter().flat_map(Block::files) {
            sync(&segment.file)?;
        }
        let notes: Vec<_> = self.blocks.iter().map(|block| &block.notes).collect();
        fs::write(directory.join(NOTES_FILE_NAME), codec::encode(VERSION, &notes))?;
        let file = directory.join(FILE_NAME);
        let is_shaped = self.blocks.iter().flat_map(|block| block.spans.values()).any(|span| span.is_shaped());
        let bytes = if is_shaped { serde_json::to_vec(self)? } else { codec::encode(VERSION, self) };
        fs::write(&file, bytes)?;
        sync(&file)?;
        sync(directory)?;
        if let Some(parent) = directory.parent() {
            sync(parent)?;
        }
        Ok(())
    }
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
