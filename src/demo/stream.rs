//! Produces records, and remembers the offsets that the broker gave them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use rdkafka::producer::{FutureProducer, FutureRecord};
use roaring::RoaringTreemap;
use serde_json::json;
use stoplog_model::spec::Spec;
use stoplog_model::{Offset, Offsets, Partition};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::broker::{Broker, PARTITIONS};
use super::edits;

const TICKS_PER_SECOND: u32 = 20;

/// The embedded broker silently drops what exceeds 5 MiB in a partition, so the producer stays this close to the
/// cursor.
const UNPUBLISHED_BYTES_MAX: usize = 3 << 20;
const RECORD_OVERHEAD_BYTES: usize = 80;

pub type Records = Box<dyn Iterator<Item = Result<Vec<u8>>>>;

/// The offsets of the records that the broker acknowledged.
pub type Sent = BTreeMap<Partition, RoaringTreemap>;

pub struct Stream {
    pub spec: Spec,
    pub sent: Sent,
    producer: FutureProducer,
    records: Records,
    produced: u64,
    /// By partition.
    unpublished: Vec<Unpublished>,
}

#[derive(Clone, Default)]
struct Unpublished {
    sizes: VecDeque<(Offset, usize)>,
    bytes: usize,
}

impl Stream {
    pub async fn open(broker: &Broker, name: &str, records: Records) -> Result<Self> {
        let topic = broker.create_topic(name).await?;
        let spec = json!({
            "name": name,
            "source": { "brokers": broker.address, "topic": topic },
            "table": { "partition_by": if name == edits::NAME { &["day(time)"][..] } else { &[] } },
            "tasks": { "count": 2, "publish_every": "1s" },
        });
        Ok(Self {
            spec: Spec::from_document(spec).map_err(Error::msg)?,
            sent: Sent::new(),
            producer: broker.producer()?,
            records,
            produced: 0,
            unpublished: vec![Unpublished::default(); PARTITIONS as usize],
        })
    }

    /// The offsets that a cursor has once everything sent is published.
    pub fn ends(&self) -> Offsets {
        self.sent.iter().filter_map(|(partition, sent)| Some((*partition, sent.max()?.cast_signed() + 1))).collect()
    }

    /// Produces until `total` records have been sent since the stream was opened.
    pub async fn produce(&mut self, total: u64, per_second: u64, cursor: &watch::Receiver<Offsets>) -> Result<()> {
        let mut ticks = interval(Duration::from_secs(1) / TICKS_PER_SECOND);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.produced < total {
            ticks.tick().await;
            self.forget_published(&cursor.borrow());
            self.send(per_second.div_ceil(TICKS_PER_SECOND.into()).min(total - self.produced)).await?;
        }
        Ok(())
    }

    fn forget_published(&mut self, cursor: &Offsets) {
        for (unpublished, partition) in self.unpublished.iter_mut().zip(0..) {
            let cursor = cursor.get(&partition).copied().unwrap_or(0);
            let passed = unpublished.sizes.partition_point(|(offset, _)| *offset < cursor);
            unpublished.bytes -= unpublished.sizes.drain(..passed).map(|(_, size)| size).sum::<usize>();
        }
    }

    async fn send(&mut self, most: u64) -> Result<()> {
        let mut deliveries = Vec::new();
        for _ in 0..most {
            let partition = (self.produced % PARTITIONS as u64) as usize;
            let unpublished = &mut self.unpublished[partition];
            if unpublished.bytes > UNPUBLISHED_BYTES_MAX {
                break;
            }
            let value = self.records.next().ok_or_else(|| anyhow!("the input has become shorter"))??;
            let size = value.len() + RECORD_OVERHEAD_BYTES;
            (unpublished.bytes, self.produced) = (unpublished.bytes + size, self.produced + 1);
            let record =
                FutureRecord::<(), _>::to(&self.spec.source.topic).partition(partition as Partition).payload(&value);
            let refused =
                |(cause, _)| anyhow!("cannot produce record {} of {} bytes: {cause}", self.produced, value.len());
            deliveries.push((self.producer.send_result(record).map_err(refused)?, size));
        }
        for (delivery, size) in deliveries {
            let placed = delivery.await?.map_err(|(cause, _)| anyhow!("the broker did not take a record: {cause}"))?;
            self.sent.entry(placed.partition).or_default().insert(placed.offset.cast_unsigned());
            self.unpublished[placed.partition as usize].sizes.push_back((placed.offset, size));
        }
        Ok(())
    }
}
