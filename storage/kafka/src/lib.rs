//! Kafka connections, offset look-ups and the span reader.

mod brokers;
mod config;
mod feed;
mod native;
mod reader;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use stoplog_config::connection::{Connection, Connections};
use stoplog_model::message::Message;
use stoplog_model::observation::Watermarks;
use stoplog_model::spec::Source;
use stoplog_model::{Offset, Offsets, Partition, Time};

pub use brokers::Brokers;
pub use config::{check_connection, check_connections};
pub use reader::{Read, SpanReader};

/// A topic, and how to reach it.
#[derive(Clone, Debug)]
pub struct Topic {
    pub connection: Connection,
    pub name: String,
}

impl Topic {
    pub fn of(source: &Source, connections: &Connections) -> Result<Self, String> {
        Ok(Self { connection: source.resolve(connections)?, name: source.topic.clone() })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Empty where the broker has no topic ids.
    pub topic_id: String,
    pub partitions: BTreeMap<Partition, Watermarks>,
}

/// None stands for no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub time: Option<Duration>,
    pub bytes: Option<u64>,
}

/// Every error is a message for the person on call, and every call ends within seconds.
#[async_trait]
pub trait Kafka: Send + Sync {
    async fn topic_id(&self, topic: &Topic) -> Result<String, String>;

    async fn look(&self, topic: &Topic) -> Result<Snapshot, String>;

    /// For each partition of `seen`, the first record at or after `time`, or else its last stable offset.
    async fn offsets_at(&self, topic: &Topic, seen: &Snapshot, time: Time) -> Result<Offsets, String>;

    async fn retention(&self, topic: &Topic) -> Result<Retention, String>;

    /// The timestamps of the first records at or after `offsets`, as far as they can be had quickly.
    async fn times_at(&self, topic: &Topic, offsets: &Offsets) -> Result<BTreeMap<Partition, Time>, String>;

    /// Shows `offsets` to lag tools as a consumer group's.
    async fn commit(&self, topic: &Topic, group: &str, offsets: &Offsets) -> Result<(), String>;

    /// A feed that fetches nothing yet, and will hold about `memory` bytes for up to `partitions` partitions.
    fn feed(&self, topic: &Topic, partitions: usize, memory: usize) -> Box<dyn Feed>;
}

/// Committed records of some partitions, each partition in order.
pub trait Feed: Send {
    fn start(&mut self, from: &Offsets) -> Result<(), String>;

    /// Stops fetching these partitions. What had been fetched may still arrive, or not.
    fn stop(&mut self, partitions: &[Partition]) -> Result<(), String>;

    /// What has arrived. It may wait a few milliseconds for the first record.
    fn poll(&mut self) -> Fetched<'_>;
}

#[derive(Debug, Default)]
pub struct Fetched<'a> {
    pub messages: Vec<Message<'a>>,
    /// What happened after those messages.
    pub signals: Vec<Signal>,
}

#[derive(Clone, Debug)]
pub enum Signal {
    /// The partition has no further committed record below this offset.
    End(Partition, Offset),
    /// The partition does not have the next offset, and is no longer fetched.
    OutOfRange(Partition),
    /// An error that the client goes on retrying.
    Trouble(String),
}
