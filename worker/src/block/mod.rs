//! Blocks: Parquet files on the worker's disk, with the exact spans that they cover.

mod builder;
mod erased_filter;
mod row_writer;
mod stored_spans;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use stoplog_model::event::Rescued;
use stoplog_model::span::Landmarks;
use stoplog_model::{CountedSpan, Hash, Offsets, Partition};
use stoplog_warehouse::LocalSegment;

pub(crate) use self::builder::{
    BATCH_RECORDS_MAX, BlockBuilder, BlockFiles, DEAD_LETTER_MEMORY_DIVISOR, batch_bytes_within,
};
pub(crate) use self::erased_filter::ErasedFilter;

/// A sealed block: its spans and files never change.
///
/// The manifest of a suspended task stores it by position, so its fields keep their order and types.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    #[serde(deserialize_with = "stored_spans::deserialize")]
    pub spans: BTreeMap<Partition, CountedSpan>,
    pub rows: Vec<LocalSegment>,
    pub dead_letters: Vec<LocalSegment>,
    /// It ends where the task was when it was told to stop.
    pub last: bool,
    #[serde(skip)]
    pub notes: BlockNotes,
}

/// What the log records of a block from format 2 on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct BlockNotes {
    /// The landmarks at the end of its spans.
    pub landmarks: Landmarks,
    pub rescued: Rescued,
}

impl Block {
    pub fn start(&self) -> Offsets {
        self.spans.iter().map(|(partition, span)| (*partition, span.start)).collect()
    }

    pub fn end(&self) -> Offsets {
        self.spans.iter().map(|(partition, span)| (*partition, span.end)).collect()
    }

    /// Whether it covers no offsets.
    pub fn is_empty(&self) -> bool {
        self.spans.values().all(|span| span.start == span.end)
    }

    pub fn dead_letter_count(&self) -> u64 {
        self.spans.values().map(|span| span.dead_letters).sum()
    }

    pub fn files(&self) -> impl Iterator<Item = &LocalSegment> {
        self.rows.iter().chain(&self.dead_letters)
    }

    pub fn discard(&self) {
        self.files().for_each(discard_file);
    }

    /// Moves its files to another task's directory, checking that each is what it was.
    pub fn move_to_task(mut self, from: &Path, to: &Path) -> io::Result<Self> {
        for segment in self.rows.iter_mut().chain(&mut self.dead_letters) {
            move_file(segment, from, to)?;
            check_file(segment)?;
        }
        // The new task has not been told to stop.
        self.last = false;
        Ok(self)
    }
}

pub(crate) fn discard_file(segment: &LocalSegment) {
    // A file that cannot be removed now goes with its task's directory.
    let _ = fs::remove_file(&segment.file);
}

fn move_file(segment: &mut LocalSegment, from: &Path, to: &Path) -> io::Result<()> {
    let name = segment.file.file_name().unwrap_or_default().to_owned();
    segment.file = to.join(&name);
    fs::rename(from.join(&name), &segment.file)
}

fn check_file(segment: &LocalSegment) -> io::Result<()> {
    let checksum = Hash::of_stream(File::open(&segment.file)?)?;
    if checksum != segment.checksum {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(())
}
