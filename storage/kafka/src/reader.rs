//! Reads partitions up to given ends.
//!
//! Offsets have holes, so a span is complete when the feed has passed its end, not when offset `end - 1` arrives.

use std::collections::BTreeMap;

use stoplog_model::message::Message;
use stoplog_model::span::{Landmark, Landmarks};
use stoplog_model::{Offset, Offsets, Partition};

use crate::{Cursor, Cursors, Fault, Feed, Fetched, Kafka, Run, Topic};

pub struct SpanReader {
    feed: Box<dyn Feed>,
    cursors: Cursors,
}

/// What one read did. A fault comes only after all of its partition's records before it have been taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// Records were offered, or a hole was passed.
    Moved,
    /// Nothing has arrived for any partition that is short of its end.
    Starved,
    /// Every partition is at its end.
    Reached,
    /// Kafka does not have this partition's next offset.
    Missing(Partition, Offset),
    /// What was read below `offset` is no longer in the log, from `diverged_at` on if the broker can tell.
    Truncated { partition: Partition, offset: Offset, diverged_at: Option<Offset> },
    /// The batch that should come at `offset` is damaged.
    Corrupt { partition: Partition, offset: Offset, cause: String },
}

impl Read {
    /// What is wrong, if reading cannot go on.
    pub fn fault(&self) -> Option<String> {
        Some(match self {
            Self::Moved | Self::Starved | Self::Reached => return None,
            Self::Missing(partition, offset) => format!("Kafka does not have offset {offset} of partition {partition}"),
            Self::Truncated { partition, offset, diverged_at: Some(start) } => format!(
                "Kafka has truncated partition {partition} at offset {start}, so offsets {start}..{offset} no longer \
                 hold the records that were read"
            ),
            Self::Truncated { partition, offset, diverged_at: None } => format!(
                "Kafka has truncated partition {partition} below offset {offset}, where it no longer holds the records \
                 that were read"
            ),
            Self::Corrupt { partition, offset, cause } => {
                format!("partition {partition} is corrupt at offset {offset}: {cause}")
            }
        })
    }
}

impl SpanReader {
    pub fn open(kafka: &dyn Kafka, topic: &Topic, start: &Offsets, memory: usize) -> Self {
        Self::over(kafka.feed(topic, start.len(), memory), start)
    }

    /// Reads on from where another reader was, provided that the log is still the same up to there.
    pub fn resume(kafka: &dyn Kafka, topic: &Topic, start: &Offsets, landmarks: &Landmarks, memory: usize) -> Self {
        let mut reader = Self::open(kafka, topic, start, memory);
        reader.move_to(start, landmarks);
        reader
    }

    pub fn over(feed: Box<dyn Feed>, start: &Offsets) -> Self {
        let mut reader = Self { feed, cursors: Cursors::new() };
        reader.move_to(start, &Landmarks::default());
        reader
    }

    pub fn position(&self) -> Offsets {
        self.known(|cursor| Some(cursor.offset))
    }

    /// As of `position`.
    pub fn landmarks(&self) -> Landmarks {
        let landmark = |cursor: &Cursor| Landmark { leader_epoch: cursor.leader_epoch, timestamp: cursor.record_time };
        self.known(|cursor| Some(landmark(cursor)).filter(|landmark| *landmark != Landmark::default()))
    }

    fn known<T>(&self, part: impl Fn(&Cursor) -> Option<T>) -> BTreeMap<Partition, T> {
        self.cursors.iter().filter_map(|(partition, cursor)| Some((*partition, part(cursor)?))).collect()
    }

    /// The partitions that are short of `ends` and have failed or been silent for a while, each with the cause.
    pub fn starved(&self, ends: &Offsets) -> BTreeMap<Partition, String> {
        let short = self.cursors.iter().filter(|(partition, cursor)| cursor.offset < end_of(ends, **partition));
        short.filter_map(|(partition, _)| Some((*partition, self.feed.trouble(*partition)?.to_owned()))).collect()
    }

    /// Why the first starved partition is.
    pub fn trouble(&self) -> Option<&str> {
        self.cursors.keys().find_map(|partition| self.feed.trouble(*partition))
    }

    /// Moves either way, without handing over what lies between. What has been fetched is used where it can be.
    pub fn move_to(&mut self, to: &Offsets, landmarks: &Landmarks) {
        let cursor = |(partition, offset): (&Partition, &Offset)| {
            let Landmark { leader_epoch, timestamp: record_time } =
                landmarks.get(partition).copied().unwrap_or_default();
            (*partition, Cursor { offset: *offset, leader_epoch, record_time })
        };
        self.cursors = to.iter().map(cursor).collect();
    }

    /// Offers some records of one partition below its end to `take`. That returns how many of them it took, from the
    /// front; the rest are offered again by a later read.
    pub fn read(&mut self, ends: &Offsets, take: &mut dyn FnMut(&[Message]) -> usize) -> Result<Read, String> {
        let reached = self.cursors.iter().all(|(partition, cursor)| cursor.offset >= end_of(ends, *partition));
        Ok(match self.feed.poll(&self.cursors, ends)? {
            Fetched::Nothing if reached => Read::Reached,
            Fetched::Nothing => Read::Starved,
            Fetched::Run(run) => {
                let end = end_of(ends, run.partition);
                let due = run.messages.partition_point(|message| message.offset < end);
                let taken = if due > 0 { take(&run.messages[..due]) } else { 0 };
                self.cursors.entry(run.partition).and_modify(|cursor| advance(cursor, &run, taken, end));
                Read::Moved
            }
            Fetched::Fault(partition, fault) => {
                let offset = self.cursors[&partition].offset;
                match fault {
                    Fault::Missing => Read::Missing(partition, offset),
                    Fault::Truncated { diverged_at } => Read::Truncated { partition, offset, diverged_at },
                    Fault::Corrupt { cause } => Read::Corrupt { partition, offset, cause },
                }
            }
        })
    }
}

fn end_of(ends: &Offsets, partition: Partition) -> Offset {
    ends.get(&partition).copied().unwrap_or(0)
}

/// Moves up to the first record that was not taken, or to the end of the run, but not past `end`.
fn advance(cursor: &mut Cursor, run: &Run, taken: usize, end: Offset) {
    let offset = run.messages.get(taken).map_or(run.end, |message| message.offset).min(end);
    if offset <= cursor.offset {
        return;
    }
    // A hole's epoch is known only if it is the same on both sides.
    let leader_epoch = run.leader_epoch.filter(|epoch| offset > run.start || cursor.leader_epoch == Some(*epoch));
    let record_time = match run.messages[..taken].last() {
        Some(last) if last.offset == offset - 1 => last.timestamp,
        _ => run.marker_time.filter(|_| offset == run.end),
    };
    *cursor = Cursor { offset, leader_epoch, record_time };
}
