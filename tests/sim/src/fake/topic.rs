//! The topic and its producers. It remembers what retention has dropped, which makes it the checker's truth.

use std::ops::Range;
use std::time::Duration;

use stoplog_model::observation::Watermarks;
use stoplog_model::{Offset, Partition, Time};

use super::Content;
use crate::world::{chance, count, draw, true_time, world};

/// A task may read as few as 50 offsets a second here. After a reset it must read the whole topic again, beside any
/// erases, in the minute that a run has to catch up.
const BURSTS_UNTIL_RECORDS: i64 = 2_000;

pub struct Entry {
    pub content: Content,
    pub time: Time,
    pub leader_epoch: i32,
}

#[derive(Default)]
pub struct Log {
    pub entries: Vec<Entry>,
    low: Offset,
    /// The offsets that the open transaction has written.
    open: Vec<usize>,
    leader_epoch: i32,
    /// When the latest election ends.
    led_from: Time,
}

pub struct Topic {
    pub logs: Vec<Log>,
    last_id: i64,
}

impl Log {
    pub fn marks(&self) -> Watermarks {
        let high = self.entries.len();
        Watermarks { low: self.low, stable: *self.open.first().unwrap_or(&high) as Offset, high: high as Offset }
    }

    /// What a reader of committed records finds at these offsets, or would have found before they expired.
    pub fn records(&self, offsets: Range<Offset>) -> impl Iterator<Item = (Offset, &Entry)> {
        let entries = offsets.map(|offset| (offset, &self.entries[offset as usize]));
        entries.filter(|(_, entry)| entry.content != Content::Hole)
    }

    /// The first offset whose record or marker is later than `time`, or else the end of the log.
    pub fn first_after(&self, time: Time) -> Offset {
        self.entries.partition_point(|entry| entry.time <= time) as Offset
    }

    pub fn has_leader(&self) -> bool {
        true_time() >= self.led_from
    }

    /// The first offset of a later leader epoch, or else the end of the log.
    pub fn end_of_epoch(&self, epoch: i32) -> Offset {
        self.entries.partition_point(|entry| entry.leader_epoch <= epoch) as Offset
    }

    fn push(&mut self, content: Content) {
        self.entries.push(Entry { content, time: true_time(), leader_epoch: self.leader_epoch });
    }

    fn end_transaction(&mut self) {
        if self.open.is_empty() {
            return;
        }
        let aborts = chance(0.4);
        count(if aborts { "transaction aborted" } else { "transaction committed" });
        self.open.drain(..).filter(|_| aborts).for_each(|offset| self.entries[offset].content = Content::Hole);
        self.push(Content::Hole);
    }
}

impl Topic {
    pub fn new(partitions: usize) -> Self {
        Self { logs: (0..partitions).map(|_| Log::default()).collect(), last_id: 0 }
    }

    pub fn log(&self, partition: Partition) -> &Log {
        &self.logs[partition as usize]
    }

    pub fn produce(&mut self, records: u64) {
        let (partition, transactional) = (draw(0..self.logs.len() as u64), world().profile.transactions && chance(0.3));
        let log = &mut self.logs[partition as usize];
        for _ in 0..records {
            self.last_id += 1;
            log.open.extend(transactional.then_some(log.entries.len()));
            log.push(Content::draw(self.last_id));
        }
        if chance(0.25) {
            log.end_transaction();
        }
    }

    pub fn burst(&mut self) {
        if self.last_id < BURSTS_UNTIL_RECORDS {
            self.produce(draw(30..120));
        }
    }

    pub fn end_transactions(&mut self) {
        self.logs.iter_mut().for_each(Log::end_transaction);
    }

    /// A partition has no leader for a while, and then one with a new epoch.
    pub fn elect(&mut self, length: Duration) {
        let partition = draw(0..self.logs.len() as u64);
        let log = &mut self.logs[partition as usize];
        (log.leader_epoch, log.led_from) = (log.leader_epoch + 1, true_time() + length);
    }

    /// Drops the front of a partition, read or not.
    pub fn expire(&mut self) {
        let partition = draw(0..self.logs.len() as u64);
        let log = &mut self.logs[partition as usize];
        log.low = log.low.max(log.marks().stable - draw(0..12) as Offset);
    }
}
