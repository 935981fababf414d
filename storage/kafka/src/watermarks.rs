//! Asks each partition's leader where its log starts and ends. Leaders are looked up afresh every time.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::{join_all, join3};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use stoplog_model::observation::Watermarks;
use stoplog_model::{Offset, Partition};

use crate::Snapshot;
use crate::client::{Client, refused, unreachable};
use crate::layout::{Layout, leaderless};
use crate::permissions::Acl;
use crate::request::{CONSUMER, Outcome, READ_COMMITTED, READ_UNCOMMITTED, topic_name};

/// Times that stand for the two ends of a log.
pub(crate) const EARLIEST: i64 = -2;
pub(crate) const LATEST: i64 = -1;

/// A broker that has just gained or lost a partition refuses for a moment, so a look is taken again after this long.
const SETTLE: Duration = Duration::from_millis(100);

pub(crate) fn request(topic: &str, partitions: &[Partition], time: i64, isolation: i8) -> ListOffsetsRequest {
    request_for_topics([(topic, partitions)], time, isolation)
}

pub(crate) fn request_for_topics<'a>(
    topics: impl IntoIterator<Item = (&'a str, &'a [Partition])>,
    time: i64,
    isolation: i8,
) -> ListOffsetsRequest {
    let ask =
        |partition: &Partition| ListOffsetsPartition::default().with_partition_index(*partition).with_timestamp(time);
    let mut asked = Vec::new();
    for (name, partitions) in topics {
        let partitions = partitions.iter().map(ask).collect();
        asked.push(ListOffsetsTopic::default().with_name(topic_name(name)).with_partitions(partitions));
    }
    ListOffsetsRequest::default().with_replica_id(CONSUMER.into()).with_isolation_level(isolation).with_topics(asked)
}

/// One broker's answer.
pub(crate) struct Listed {
    address: String,
    topic: String,
    /// Each partition's offset, or its error.
    offsets: Result<BTreeMap<Partition, Result<Offset, ResponseError>>, String>,
}

impl Listed {
    pub fn new(address: &str, topic: &str, outcome: Outcome<ListOffsetsResponse>) -> Self {
        let offsets = outcome.map_err(|failure| failure.reason).map(|answer| {
            let partitions = answer.response.topics.into_iter().flat_map(|topic| topic.partitions);
            partitions
                .map(|each| {
                    (each.partition_index, ResponseError::try_from_code(each.error_code).map_or(Ok(each.offset), Err))
                })
                .collect()
        });
        Self { address: address.into(), topic: topic.into(), offsets }
    }

    /// None where the partition has no such offset.
    pub fn offset(&self, partition: Partition) -> Result<Option<Offset>, String> {
        let subject = || format!("partition {partition} of {}", self.topic);
        let offsets =
            self.offsets.as_ref().map_err(|reason| format!("{}: {}", subject(), unreachable(&self.address, reason)))?;
        match offsets.get(&partition) {
            Some(Ok(offset)) => Ok(Some(*offset).filter(|offset| *offset >= 0)),
            Some(Err(error)) => Err(refused(&self.address, &subject(), Acl::ReadTopic(&self.topic).explain(*error))),
            None => Err(format!("the Kafka broker at {} left out {}", self.address, subject())),
        }
    }

    fn end(&self, partition: Partition) -> Result<Offset, String> {
        self.offset(partition)?
            .ok_or_else(|| format!("the broker gave no offsets for partition {partition} of {}", self.topic))
    }

    fn is_unsettled(&self) -> bool {
        self.offsets.iter().flat_map(BTreeMap::values).any(|offset| offset.is_err_and(|error| error.is_retriable()))
    }
}

pub(crate) async fn look(client: &Client, topic: &str) -> Result<Snapshot, String> {
    let (snapshot, unsettled) = look_once(client, topic, client.describe(topic).await?).await;
    if !unsettled {
        return Ok(snapshot);
    }
    tokio::time::sleep(SETTLE).await;
    Ok(look_once(client, topic, client.describe(topic).await?).await.0)
}

/// Also says whether a broker refused for a reason that may pass at once.
async fn look_once(client: &Client, topic: &str, layout: Layout) -> (Snapshot, bool) {
    let ask_leader = |(address, partitions): (&str, Vec<Partition>)| {
        let ask = |time, isolation| client.ask(address, request(topic, &partitions, time, isolation));
        // The stable offset is read last, so that only one which has stood still shows as a transaction.
        let asked = join3(ask(EARLIEST, READ_COMMITTED), ask(LATEST, READ_UNCOMMITTED), ask(LATEST, READ_COMMITTED));
        let address = address.to_owned();
        async move { (partitions, <[_; 3]>::from(asked.await).map(|outcome| Listed::new(&address, topic, outcome))) }
    };
    let asked: Vec<_> = layout.by_leader().into_iter().map(ask_leader).collect();
    let (mut snapshot, mut unsettled) = (Snapshot { topic_id: layout.id.clone(), ..Snapshot::default() }, false);
    for (partitions, lists) in join_all(asked).await {
        unsettled |= lists.iter().any(Listed::is_unsettled);
        for partition in partitions {
            match marks(&lists, partition) {
                Ok(marks) => snapshot.partitions.extend([(partition, marks)]),
                Err(cause) => snapshot.unavailable.extend([(partition, cause)]),
            }
        }
    }
    let without_leader = layout.leaders.keys().filter(|partition| layout.leader(**partition).is_none());
    snapshot.unavailable.extend(without_leader.map(|partition| (*partition, leaderless(topic, *partition))));
    (snapshot, unsettled)
}

fn marks([low, high, stable]: &[Listed; 3], partition: Partition) -> Result<Watermarks, String> {
    let (low, high, stable) = (low.end(partition)?, high.end(partition)?, stable.end(partition)?);
    Ok(Watermarks { low, stable, high: high.max(stable) })
}
