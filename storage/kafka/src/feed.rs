//! A feed from real brokers.

use rdkafka::consumer::Consumer;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use stoplog_model::{Offsets, Partition};

use crate::config::{client_config, describe};
use crate::native::Batches;
use crate::{Feed, Fetched, Topic};

/// Fetch sizes count compressed bytes, and a queue holds them inflated.
const INFLATION: usize = 8;

/// What librdkafka keeps for a queued record besides its bytes.
const RECORD_OVERHEAD: usize = 512;

const FETCH_BYTES_MAX: usize = 8 << 20;

/// Of the batches that exceed a partition's share of a fetch, a broker sends only one, so shares must not be small.
const SHARES_MAX: usize = 8;
const SHARE_BYTES_MIN: usize = 16 << 10;

pub(crate) struct BrokerFeed {
    topic: String,
    config: ClientConfig,
    /// A client costs threads and wake-ups, so there is none until something is to be fetched.
    batches: Option<Batches>,
}

impl BrokerFeed {
    pub fn new(topic: &Topic, partitions: usize, memory: usize) -> Self {
        // Half of the memory is the queue, and half is the fetch that may overfill it.
        let queue = memory / 2;
        let fetch = (queue / INFLATION).clamp(64 << 10, FETCH_BYTES_MAX);
        let tuning = [
            ("queued.max.messages.kbytes", (queue / 2 / 1024).clamp(64, 1 << 20)),
            ("queued.min.messages", (queue / 2 / RECORD_OVERHEAD).clamp(1_000, 1_000_000)),
            ("fetch.max.bytes", fetch),
            // Partitions that advance together reach a boundary together.
            ("max.partition.fetch.bytes", (fetch / partitions.clamp(1, SHARES_MAX)).max(SHARE_BYTES_MIN)),
            // It limits producing only, but librdkafka refuses a `fetch.max.bytes` below it.
            ("message.max.bytes", 1_000),
            ("receive.message.max.bytes", 1 << 30),
        ];
        Self { topic: topic.name.clone(), config: client_config(&topic.connection, &tuning), batches: None }
    }
}

pub(crate) fn partition_list(
    topic: &str,
    offsets: impl Iterator<Item = (Partition, Offset)>,
) -> Result<TopicPartitionList, String> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition(topic, partition).set_offset(offset).map_err(describe)?;
    }
    Ok(list)
}

pub(crate) fn offset_list(topic: &str, offsets: &Offsets) -> Result<TopicPartitionList, String> {
    partition_list(topic, offsets.iter().map(|(partition, offset)| (*partition, Offset::Offset(*offset))))
}

impl Feed for BrokerFeed {
    fn start(&mut self, from: &Offsets) -> Result<(), String> {
        let batches = match &mut self.batches {
            Some(batches) => batches,
            none => none.insert(Batches::new(self.config.create().map_err(describe)?)),
        };
        batches.consumer().incremental_assign(&offset_list(&self.topic, from)?).map_err(describe)
    }

    fn stop(&mut self, partitions: &[Partition]) -> Result<(), String> {
        let list = partition_list(&self.topic, partitions.iter().map(|partition| (*partition, Offset::Invalid)))?;
        self.batches.iter().try_for_each(|batches| batches.consumer().incremental_unassign(&list).map_err(describe))
    }

    fn poll(&mut self) -> Fetched<'_> {
        self.batches.as_mut().map(Batches::next).unwrap_or_default()
    }
}
