//! Reads partitions up to given ends.
//!
//! Offsets have holes, so a span is complete when the feed has passed its end, not when offset `end - 1`
//! arrives. A record fetched past an end is kept for the next span.

use std::collections::{BTreeMap, VecDeque};

use stoplog_model::message::{Header, Message};
use stoplog_model::{Offset, Offsets, Partition};

use crate::{Feed, Kafka, Signal, Topic};

/// The most kept records that one read hands over.
const KEPT_PER_READ_MAX: usize = 512;

/// A forward move of up to this many offsets discards records; a longer one fetches anew.
const DISCARDED_MAX: Offset = 20_000;

pub struct SpanReader {
    feed: Box<dyn Feed>,
    lanes: BTreeMap<Partition, Lane>,
    kept_bytes: usize,
    kept_bytes_max: usize,
    trouble: Option<String>,
}

/// One partition.
#[derive(Default)]
struct Lane {
    /// Everything below has been taken.
    position: Offset,
    /// Everything below has arrived.
    arrived: Offset,
    /// What has arrived and not been taken.
    kept: VecDeque<Kept>,
    fetching: bool,
    out_of_range: bool,
}

/// What one read did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// Records arrived, or were offered.
    Moved,
    /// Nothing has arrived.
    Starved,
    /// Every partition is at its end.
    Reached,
    /// Kafka does not have this partition's next offset.
    Missing(Partition, Offset),
}

impl SpanReader {
    pub fn open(kafka: &dyn Kafka, topic: &Topic, start: &Offsets, memory: usize) -> Self {
        Self::over(kafka.feed(topic, start.len(), memory / 3 * 2), start, memory / 3)
    }

    pub fn over(feed: Box<dyn Feed>, start: &Offsets, kept_bytes_max: usize) -> Self {
        let lane = |offset| Lane { position: offset, arrived: offset, ..Lane::default() };
        let lanes = start.iter().map(|(partition, offset)| (*partition, lane(*offset))).collect();
        Self { feed, lanes, kept_bytes: 0, kept_bytes_max, trouble: None }
    }

    pub fn position(&self) -> Offsets {
        self.lanes.iter().map(|(partition, lane)| (*partition, lane.position)).collect()
    }

    pub fn is_fetching(&self) -> bool {
        self.lanes.values().any(|lane| lane.fetching)
    }

    /// The last error since a record arrived.
    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    /// Moves to `to` without handing over what lies between. False, and no move, where a new reader is needed.
    pub fn skip_to(&mut self, to: &Offsets) -> bool {
        let near = |(partition, lane): (&Partition, &Lane)| {
            to.get(partition).is_some_and(|to| (lane.position..=lane.arrived + DISCARDED_MAX).contains(to))
                && !lane.out_of_range
        };
        if !self.lanes.iter().all(near) {
            return false;
        }
        for (partition, lane) in &mut self.lanes {
            (lane.position, lane.arrived) = (to[partition], lane.arrived.max(to[partition]));
            let passed = lane.kept.partition_point(|kept| kept.offset < lane.position);
            self.kept_bytes -= lane.kept.drain(..passed).map(|kept| kept.size()).sum::<usize>();
        }
        true
    }

    /// Offers some records below `ends` to `take`, a run of one partition at a time. It returns how many of
    /// them it took, from the front; the rest are offered again by a later read.
    pub fn read(&mut self, ends: &Offsets, take: &mut dyn FnMut(&[Message]) -> usize) -> Result<Read, String> {
        let end_of = |partition: &Partition| ends.get(partition).copied().unwrap_or(0);
        let (mut reached, mut idle) = (true, Offsets::new());
        for (partition, lane) in &mut self.lanes {
            let end = end_of(partition);
            lane.pass_holes(end);
            if lane.position >= end {
                continue;
            }
            reached = false;
            if !lane.kept.is_empty() {
                let below = lane.kept.iter().take(KEPT_PER_READ_MAX).take_while(|kept| kept.offset < end);
                let taken = take(&below.map(|kept| kept.message(*partition)).collect::<Vec<_>>());
                self.kept_bytes -= lane.kept.drain(..taken).map(|kept| kept.size()).sum::<usize>();
                lane.pass_holes(end);
                return Ok(Read::Moved);
            } else if lane.out_of_range {
                return Ok(Read::Missing(*partition, lane.position));
            } else if !lane.fetching {
                idle.insert(*partition, lane.arrived);
            }
        }
        if reached {
            return Ok(Read::Reached);
        }
        self.steer(&idle, &end_of)?;
        Ok(self.fetch(&end_of, take))
    }

    /// Starts the partitions that are needed, and when too much is kept, stops those that are past their end.
    fn steer(&mut self, needed: &Offsets, end_of: &dyn Fn(&Partition) -> Offset) -> Result<(), String> {
        if !needed.is_empty() {
            self.feed.start(needed)?;
        }
        let (too_much, mut ahead) = (self.kept_bytes > self.kept_bytes_max, Vec::new());
        for (partition, lane) in self.lanes.iter_mut().filter(|_| too_much || !needed.is_empty()) {
            lane.fetching |= needed.contains_key(partition);
            if too_much && lane.fetching && lane.arrived >= end_of(partition) {
                lane.fetching = false;
                ahead.push(*partition);
            }
        }
        if ahead.is_empty() { Ok(()) } else { self.feed.stop(&ahead) }
    }

    fn fetch(&mut self, end_of: &dyn Fn(&Partition) -> Offset, take: &mut dyn FnMut(&[Message]) -> usize) -> Read {
        let fetched = self.feed.poll();
        let mut taking = true;
        for run in fetched.messages.chunk_by(|one, next| one.partition == next.partition && one.offset < next.offset) {
            let partition = run[0].partition;
            let Some(lane) = self.lanes.get_mut(&partition) else { continue };
            let (end, new) = (end_of(&partition), &run[run.partition_point(|message| message.offset < lane.arrived)..]);
            let Some(last) = new.last() else { continue };
            let due =
                if taking && lane.kept.is_empty() { new.partition_point(|message| message.offset < end) } else { 0 };
            let taken = if due > 0 { take(&new[..due]) } else { 0 };
            taking &= taken == due;
            for kept in new[taken..].iter().map(Kept::from) {
                self.kept_bytes += kept.size();
                lane.kept.push_back(kept);
            }
            lane.arrived = last.offset + 1;
            lane.pass_holes(end);
        }
        let mut moved = !fetched.messages.is_empty();
        for signal in fetched.signals {
            match signal {
                Signal::End(partition, offset) => {
                    self.lanes.entry(partition).and_modify(|lane| lane.arrived = lane.arrived.max(offset));
                    moved = true;
                }
                Signal::OutOfRange(partition) => {
                    self.lanes.entry(partition).and_modify(|lane| lane.out_of_range = true);
                }
                Signal::Trouble(error) => self.trouble = Some(error),
            }
        }
        if moved {
            self.trouble = None;
        }
        if moved { Read::Moved } else { Read::Starved }
    }
}

impl Lane {
    /// Moves up to the first record that has not been taken, or as far as has arrived, but not past `end`.
    fn pass_holes(&mut self, end: Offset) {
        let next = self.kept.front().map_or(self.arrived, |kept| kept.offset);
        self.position = self.position.max(next.min(end));
    }
}

/// A copy of a record, which lets go of the whole fetch that it came in.
struct Kept {
    offset: Offset,
    timestamp: Option<i64>,
    key: Option<Box<[u8]>>,
    value: Option<Box<[u8]>>,
    headers: Vec<KeptHeader>,
}

type KeptHeader = (Box<[u8]>, Option<Box<[u8]>>);

impl From<&Message<'_>> for Kept {
    fn from(message: &Message) -> Self {
        Self {
            offset: message.offset,
            timestamp: message.timestamp,
            key: message.key.map(Into::into),
            value: message.value.map(Into::into),
            headers: message.headers.iter().map(|header| (header.key.into(), header.value.map(Into::into))).collect(),
        }
    }
}

impl Kept {
    fn message(&self, partition: Partition) -> Message<'_> {
        Message {
            partition,
            offset: self.offset,
            timestamp: self.timestamp,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: self.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() }).collect(),
        }
    }

    fn size(&self) -> usize {
        let headers = self.headers.iter().flat_map(|(key, value)| std::iter::once(key).chain(value));
        size_of::<Self>() + self.key.iter().chain(&self.value).chain(headers).map(|bytes| bytes.len()).sum::<usize>()
    }
}
