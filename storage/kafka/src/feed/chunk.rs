//! The records that a feed is offering. They are all that it holds inflated.

use std::collections::VecDeque;
use std::io;

use stoplog_model::{Offset, Partition};

use crate::Run;
use crate::batch::{Batch, Record, Records};

/// Small enough for a chunk to stay in the processor's cache between its stages.
const RECORDS_MAX: usize = 512;
const BYTES_MAX: usize = 256 << 10;

/// All committed records of `from..end`.
#[derive(Default)]
pub(super) struct Chunk {
    pub partition: Partition,
    pub from: Offset,
    pub end: Offset,
    records: Vec<Record>,
    source: Records,
    /// Whether `source` is in the middle of a batch.
    is_open: bool,
    start: Offset,
    leader_epoch: Option<i32>,
    marker_time: Option<i64>,
    /// What kept the record at `end` from being read.
    pub damage: Option<String>,
}

impl Chunk {
    /// Turns to another place, where it is empty.
    pub fn seek(&mut self, partition: Partition, offset: Offset) {
        self.records.clear();
        (self.partition, self.from, self.end, self.is_open, self.damage) = (partition, offset, offset, false, None);
    }

    /// Moves on to the records after `end`. `batches` begins with the first one that reaches beyond it.
    pub fn refill(&mut self, batches: &VecDeque<Batch>) {
        let Some(first) = batches.front() else { return };
        self.records.clear();
        self.source.forget();
        (self.from, self.start, self.leader_epoch) = (self.end, first.start, first.epoch());
        for batch in batches.iter().take_while(|batch| batch.leader_epoch == first.leader_epoch) {
            if let Err(error) = self.read(batch) {
                self.damage = Some(format!("the batch cannot be read: {error}"));
            }
            if self.damage.is_some() || self.is_full() {
                return;
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    fn is_full(&self) -> bool {
        self.records.len() >= RECORDS_MAX || self.source.bytes() >= BYTES_MAX
    }

    fn read(&mut self, batch: &Batch) -> io::Result<()> {
        if !batch.is_marker() && !batch.is_aborted {
            if !std::mem::replace(&mut self.is_open, true) {
                self.source.open(batch)?;
            }
            while let Some(record) = self.source.next_from(self.end)? {
                (self.end, self.marker_time) = (record.offset + 1, None);
                self.records.push(record);
                if self.is_full() && self.end < batch.end {
                    return Ok(());
                }
            }
        }
        (self.end, self.marker_time, self.is_open) = (batch.end, batch.marker_time(), false);
        Ok(())
    }

    pub fn run(&self, cursor: Offset) -> Run<'_> {
        let ahead = &self.records[self.records.partition_point(|record| record.offset < cursor)..];
        Run {
            partition: self.partition,
            messages: ahead.iter().map(|record| self.source.message(self.partition, record)).collect(),
            start: self.start,
            end: self.end,
            leader_epoch: self.leader_epoch,
            marker_time: self.marker_time,
        }
    }
}
