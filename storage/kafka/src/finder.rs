//! Fetches single records of one topic by their places.

use stoplog_model::message::Message;
use stoplog_model::span::Landmarks;
use stoplog_model::{Offset, Offsets, Partition};

use crate::{Kafka, Read, SpanReader, Topic};

/// Records that lie close together, and are asked for in the order of their offsets, come from one fetch.
pub struct Finder {
    reader: SpanReader,
}

pub enum Sought<T> {
    Found(T),
    /// Kafka has no committed record there.
    Absent,
    /// Kafka cannot give what it has there, for this reason.
    Damaged(String),
    /// Ask again.
    Waiting,
}

impl Finder {
    pub fn open(kafka: &dyn Kafka, topic: &Topic, memory: usize) -> Self {
        Self { reader: SpanReader::over(kafka.feed(topic, 1, memory), &Offsets::new()) }
    }

    /// Lends the record to `take`, if it has arrived. It may wait a few milliseconds for that.
    pub fn seek<T>(
        &mut self,
        (partition, offset): (Partition, Offset),
        mut take: impl FnMut(&Message) -> T,
    ) -> Result<Sought<T>, String> {
        self.reader.move_to(&[(partition, offset)].into(), &Landmarks::new());
        let mut found = None;
        let read = self.reader.read(&[(partition, offset.saturating_add(1))].into(), &mut |messages| {
            found = messages.first().map(&mut take);
            // The record stays at the cursor, so that asking for it again costs no fetch.
            0
        })?;
        Ok(match (found, &read) {
            (Some(found), _) => Sought::Found(found),
            (None, Read::Missing(..) | Read::Truncated { .. } | Read::Reached) => Sought::Absent,
            (None, Read::Corrupt { .. }) => Sought::Damaged(read.fault().unwrap_or_default()),
            (None, Read::Moved) if self.reader.position()[&partition] > offset => Sought::Absent,
            (None, Read::Moved | Read::Starved) => Sought::Waiting,
        })
    }

    /// Why it is waiting, once that has lasted.
    pub fn trouble(&self) -> Option<&str> {
        self.reader.trouble()
    }
}
