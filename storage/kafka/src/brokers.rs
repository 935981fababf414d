//! Look-ups on real brokers, through clients that all topics of a connection share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{DescribeConfigsRequest, MetadataRequest};
use stoplog_config::connection::Connection;
use stoplog_model::{Offset, Offsets, Partition, Time};
use tokio::sync::Semaphore;

use crate::client::{Client, SILENCE_MAX, refused};
use crate::feed::BrokerFeed;
use crate::permissions::{Acl, Permission, try_reading};
use crate::pool::{Pool, Purpose};
use crate::request::text;
use crate::{Feed, GroupOffsets, Kafka, Read, Retention, Snapshot, SpanReader, Topic, groups, survey, watermarks};

/// Reading records for their timestamps takes a thread and a client, so only this many topics do it at once.
const SAMPLINGS_MAX: usize = 16;
const SAMPLING_MEMORY: usize = 1 << 20;

/// Kafka's number for settings that belong to a topic.
const TOPIC_RESOURCE: i8 = 2;

pub struct Brokers {
    pool: Arc<Pool>,
    samplings: Arc<Semaphore>,
}

impl Default for Brokers {
    fn default() -> Self {
        Self { pool: Arc::default(), samplings: Arc::new(Semaphore::new(SAMPLINGS_MAX)) }
    }
}

impl Brokers {
    /// Whether the topic's cleanup policy removes records from the middle of a partition.
    pub async fn compacts(&self, topic: &Topic) -> Result<bool, String> {
        Ok(self.settings(topic).await?.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")))
    }

    /// Connects and logs in, which needs no ACL. Returns how many brokers the cluster lists.
    pub async fn log_in(&self, connection: &Connection) -> Result<usize, String> {
        let client = self.client(connection, Purpose::Looks)?;
        let no_topics = MetadataRequest::default().with_topics(Some(Vec::new()));
        Ok(client.ask_any(no_topics).await?.response.brokers.len())
    }

    /// Tries each ACL that a supervisor of `topic` needs, and changes nothing. It fails if it cannot log in.
    pub async fn permissions(&self, topic: &Topic, group: &str) -> Result<Vec<Permission>, String> {
        self.log_in(&topic.connection).await?;
        let (client, name) = (self.client(&topic.connection, Purpose::Looks)?, &topic.name);
        Ok(vec![
            Acl::ReadTopic(name).tried(try_reading(&client, name).await),
            Acl::DescribeConfigs(name).tried(self.settings(topic).await.map(drop)),
            Acl::ReadGroup(group).tried(groups::try_committing(&client, name, group).await),
        ])
    }

    fn client(&self, connection: &Connection, purpose: Purpose) -> Result<Arc<Client>, String> {
        Ok(self.pool.clients(connection)?.shared(purpose))
    }

    async fn settings(&self, topic: &Topic) -> Result<BTreeMap<String, String>, String> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(&topic.name))
            .with_configuration_keys(None);
        let client = self.client(&topic.connection, Purpose::Looks)?;
        let answer = client.ask_any(DescribeConfigsRequest::default().with_resources(vec![resource])).await?;
        let mut settings = BTreeMap::new();
        for described in answer.response.results {
            if let Some(error) = ResponseError::try_from_code(described.error_code) {
                return Err(refused(&client.brokers, &topic.name, Acl::DescribeConfigs(&topic.name).explain(error)));
            }
            let entries = described.configs.into_iter();
            settings.extend(entries.filter_map(|entry| Some((entry.name.to_string(), entry.value?.to_string()))));
        }
        Ok(settings)
    }
}

/// Reads one record of each partition.
fn first_times(feed: Box<dyn Feed>, offsets: &Offsets) -> Result<BTreeMap<Partition, Time>, String> {
    let mut reader = SpanReader::over(feed, offsets);
    let mut ends: Offsets = offsets.keys().map(|partition| (*partition, Offset::MAX)).collect();
    let (began, mut times) = (Instant::now(), BTreeMap::new());
    while !ends.is_empty() && began.elapsed() < SILENCE_MAX {
        let mut first = None;
        let read = reader.read(&ends, &mut |run| {
            first = run.first().map(|message| (message.partition, message.timestamp));
            0
        })?;
        if let Some((partition, time)) = first {
            ends.remove(&partition);
            times.extend(time.map(|time| (partition, Time(time))));
        }
        if let Read::Missing(partition, _) | Read::Truncated { partition, .. } | Read::Corrupt { partition, .. } = read
        {
            ends.remove(&partition);
        }
    }
    Ok(times)
}

#[async_trait]
impl Kafka for Brokers {
    async fn topic_id(&self, topic: &Topic) -> Result<String, String> {
        Ok(self.client(&topic.connection, Purpose::Looks)?.describe(&topic.name).await?.id)
    }

    async fn look(&self, topic: &Topic) -> Result<Snapshot, String> {
        watermarks::look(&*self.client(&topic.connection, Purpose::Looks)?, &topic.name).await
    }

    async fn topics(&self, connection: &Connection) -> Result<Vec<String>, String> {
        survey::topics(&*self.client(connection, Purpose::Surveys)?).await
    }

    async fn look_at_all(
        &self,
        connection: &Connection,
        topics: &[String],
    ) -> Result<BTreeMap<String, Snapshot>, String> {
        survey::look_at_all(&*self.client(connection, Purpose::Surveys)?, topics).await
    }

    async fn offsets_at(&self, topic: &Topic, seen: &Snapshot, time: Time) -> Result<Offsets, String> {
        let clients = self.pool.clients(&topic.connection)?;
        let (describer, searcher) = (clients.shared(Purpose::Looks), clients.shared(Purpose::Searches));
        clients.searches.offsets_at((&describer, &searcher), &topic.name, seen, time).await
    }

    async fn retention(&self, topic: &Topic) -> Result<Retention, String> {
        let settings = self.settings(topic).await?;
        let deletes = settings.get("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
        // No limit is -1.
        let limit = |key: &str| settings.get(key).filter(|_| deletes)?.parse::<u64>().ok();
        Ok(Retention { time: limit("retention.ms").map(Duration::from_millis), bytes: limit("retention.bytes") })
    }

    async fn times_at(&self, topic: &Topic, offsets: &Offsets) -> Result<BTreeMap<Partition, Time>, String> {
        let (feed, offsets) = (self.feed(topic, offsets.len(), SAMPLING_MEMORY), offsets.clone());
        let turn = self.samplings.clone().acquire_owned().await;
        let sampling = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            first_times(feed, &offsets)
        });
        sampling.await.map_err(|cause| cause.to_string())?
    }

    async fn commit(&self, topic: &Topic, group: &str, offsets: &Offsets) -> Result<(), String> {
        groups::commit(&*self.client(&topic.connection, Purpose::Groups)?, &topic.name, group, offsets).await
    }

    async fn committed(&self, topic: &Topic, group: &str) -> Result<GroupOffsets, String> {
        groups::committed(&*self.client(&topic.connection, Purpose::Groups)?, &topic.name, group).await
    }

    fn feed(&self, topic: &Topic, partitions: usize, memory: usize) -> Box<dyn Feed> {
        Box::new(BrokerFeed::new(self.pool.clone(), topic, partitions, memory))
    }
}
