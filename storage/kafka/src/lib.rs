//! Kafka connections, offset look-ups and the span reader.
//!
//! librdkafka connects and logs in. The requests are this crate's own, because its consumer inflates a whole fetch at
//! once, hides the batch headers that show corruption and truncation, and keeps asking a broker that has gone.

mod batch;
mod brokers;
mod client;
mod config;
mod feed;
mod finder;
mod groups;
mod layout;
mod login;
mod native;
mod permissions;
mod pool;
mod reader;
mod request;
mod searches;
mod survey;
mod watermarks;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use stoplog_config::connection::{Connection, Connections};
use stoplog_model::message::Message;
use stoplog_model::observation::Watermarks;
use stoplog_model::spec::Source;
use stoplog_model::{Offset, Offsets, Partition, Time};

pub use brokers::Brokers;
pub use config::{check_connection, check_connections};
pub use finder::{Finder, Sought};
pub use groups::{Committer, GroupOffsets};
pub use permissions::{Permission, lacks_group_acl};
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
    /// The partitions that answered.
    pub partitions: BTreeMap<Partition, Watermarks>,
    /// The others, each with a cause that names it.
    pub unavailable: BTreeMap<Partition, String>,
}

impl Snapshot {
    /// For callers that need every partition.
    pub fn whole(self) -> Result<Self, String> {
        match self.unavailable.values().next() {
            Some(cause) => Err(cause.clone()),
            None => Ok(self),
        }
    }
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

    /// Fails only if no broker describes the topic.
    async fn look(&self, topic: &Topic) -> Result<Snapshot, String>;

    /// The names of the topics, in order, without Kafka's own.
    async fn topics(&self, connection: &Connection) -> Result<Vec<String>, String>;

    /// A look at each of `topics`, in a few requests for all. One that does not answer in whole is left out.
    async fn look_at_all(
        &self,
        connection: &Connection,
        topics: &[String],
    ) -> Result<BTreeMap<String, Snapshot>, String>;

    /// For each partition of `seen`, the first record at or after `time`, or else its last stable offset. A partition
    /// that fails or is slow is left out; a later call for the same time may have it.
    async fn offsets_at(&self, topic: &Topic, seen: &Snapshot, time: Time) -> Result<Offsets, String>;

    /// As `offsets_at`, for callers that need every partition.
    async fn whole_offsets_at(&self, topic: &Topic, seen: &Snapshot, time: Time) -> Result<Offsets, String> {
        let found = self.offsets_at(topic, seen, time).await?;
        match seen.partitions.keys().find(|partition| !found.contains_key(partition)) {
            Some(partition) => {
                Err(format!("partition {partition} of {} has not answered a look-up by time", topic.name))
            }
            None => Ok(found),
        }
    }

    async fn retention(&self, topic: &Topic) -> Result<Retention, String>;

    /// The timestamps of the first records at or after `offsets`, as far as they can be had quickly.
    async fn times_at(&self, topic: &Topic, offsets: &Offsets) -> Result<BTreeMap<Partition, Time>, String>;

    /// Shows `offsets` to lag tools as a consumer group's, marked as Stoplog's.
    async fn commit(&self, topic: &Topic, group: &str, offsets: &Offsets) -> Result<(), String>;

    /// What a consumer group has committed on the topic.
    async fn committed(&self, topic: &Topic, group: &str) -> Result<GroupOffsets, String>;

    /// A feed that fetches nothing yet, and will hold about `memory` bytes for up to `partitions` partitions.
    fn feed(&self, topic: &Topic, partitions: usize, memory: usize) -> Box<dyn Feed>;
}

/// Where a reader is in one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The next offset to read.
    pub offset: Offset,
    /// Those of the record just below, where known. If it now has others, the log is no longer the one that was read.
    pub leader_epoch: Option<i32>,
    pub record_time: Option<i64>,
}

pub type Cursors = BTreeMap<Partition, Cursor>;

/// Committed records of some partitions.
pub trait Feed: Send {
    /// What lies at the cursor of one partition that is short of its end. It may wait a few milliseconds for that. The
    /// same records come again until the cursor has passed them.
    fn poll(&mut self, cursors: &Cursors, ends: &Offsets) -> Result<Fetched<'_>, String>;

    /// Why a partition gives nothing, if it has failed or been silent for a while.
    fn trouble(&self, partition: Partition) -> Option<&str>;
}

#[derive(Debug)]
pub enum Fetched<'a> {
    Nothing,
    Run(Run<'a>),
    /// The partition cannot be read from its cursor.
    Fault(Partition, Fault),
}

/// All committed records from a partition's cursor up to `end`. There may be none, since offsets have holes.
#[derive(Debug, Default)]
pub struct Run<'a> {
    pub partition: Partition,
    pub messages: Vec<Message<'a>>,
    /// Offsets `start..end` were written under `leader_epoch`. Compaction has removed any between the cursor and `start`.
    pub start: Offset,
    pub end: Offset,
    pub leader_epoch: Option<i32>,
    /// The timestamp at `end - 1`, if a transaction's marker is there.
    pub marker_time: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Missing,
    Truncated { diverged_at: Option<Offset> },
    Corrupt { cause: String },
}

/// No holder of these locks leaves its value half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
