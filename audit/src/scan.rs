//! Reads a topic from a command, which gives up where a worker would wait for ever.

use std::time::{Duration, Instant};

use anyhow::{Error, Result, bail, ensure};
use stoplog_config::connection::Connections;
use stoplog_kafka::{Brokers, Kafka, Read, Snapshot, SpanReader, Topic};
use stoplog_model::message::Message;
use stoplog_model::spec::Source;
use stoplog_model::{Offset, Offsets, Partition};

use crate::Advised;

const MEMORY_BYTES: usize = 96 << 20;
const SILENCE_MAX: Duration = Duration::from_secs(30);

pub fn topic(source: &Source, connections: &Connections) -> Result<Topic> {
    let help = "give --config FILE, a node's config file that has this connection";
    let connection = source.resolve(connections).map_err(|problem| Advised { problem, help: help.into() })?;
    Ok(Topic { connection, name: source.topic.clone() })
}

pub struct Scan {
    reader: SpanReader,
    moved: Instant,
}

pub enum Step {
    Reading,
    Done,
    /// Kafka no longer has this partition's next offset; see [`Scan::pass_expired`].
    Expired(Partition),
}

impl Scan {
    pub fn open(kafka: &Brokers, topic: &Topic, start: &Offsets) -> Self {
        Self { reader: SpanReader::open(kafka, topic, start, MEMORY_BYTES), moved: Instant::now() }
    }

    /// Hands `take` some records below `ends`, those of one partition at a time. It may block.
    pub fn step(&mut self, ends: &Offsets, mut take: impl FnMut(&[Message]) -> Result<()>) -> Result<Step> {
        let mut outcome = Ok(());
        let mut take_all = |messages: &[Message]| {
            if outcome.is_ok() {
                outcome = take(messages);
            }
            messages.len()
        };
        let read = tokio::task::block_in_place(|| self.reader.read(ends, &mut take_all)).map_err(Error::msg)?;
        outcome?;
        match read {
            Read::Reached => return Ok(Step::Done),
            Read::Missing(partition, _) => return Ok(Step::Expired(partition)),
            Read::Truncated { .. } | Read::Corrupt { .. } => bail!(read.fault().unwrap_or_default()),
            Read::Moved => self.moved = Instant::now(),
            Read::Starved => {
                let cause = self.reader.trouble().unwrap_or("it gives no reason");
                ensure!(self.moved.elapsed() < SILENCE_MAX, "Kafka has sent nothing for {SILENCE_MAX:?}: {cause}");
            }
        }
        Ok(Step::Reading)
    }

    /// Carries on from the first offset that `partition` still has, and returns that.
    pub async fn pass_expired(&mut self, kafka: &Brokers, topic: &Topic, partition: Partition) -> Result<Offset> {
        let seen = kafka.look(topic).await.and_then(Snapshot::whole).map_err(Error::msg)?;
        let (mut position, low) =
            (self.reader.position(), seen.partitions.get(&partition).map_or(0, |marks| marks.low));
        let wanted = position.insert(partition, low).unwrap_or(low);
        ensure!(wanted < low, "partition {partition} of {} no longer reaches offset {wanted}", topic.name);
        *self = Self::open(kafka, topic, &position);
        Ok(low)
    }
}
