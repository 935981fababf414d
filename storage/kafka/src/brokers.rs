//! Look-ups on real brokers, through clients that all topics of a connection share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use stoplog_config::connection::Connection;
use stoplog_model::{Offset, Offsets, Partition, Time};
use tokio::sync::Semaphore;

use crate::client::{Client, SILENCE_MAX, refused};
use crate::feed::BrokerFeed;
use crate::request::text;
use crate::searches::Searches;
use crate::{
    Feed, GroupOffsets, Kafka, Read, Retention, Snapshot, SpanReader, Topic, groups, locked, survey, watermarks,
};

/// Reading records for their timestamps takes a thread and a client, so only this many topics do it at once.
const SAMPLINGS_MAX: usize = 16;
const SAMPLING_MEMORY: usize = 1 << 20;

const IDLE_CLIENTS_KEPT: Duration = Duration::from_secs(120);

/// Kafka's number for settings that belong to a topic.
const TOPIC_RESOURCE: i8 = 2;

pub struct Brokers {
    clients: Mutex<BTreeMap<(Connection, Purpose), Kept>>,
    searches: Mutex<BTreeMap<Connection, Arc<Searches>>>,
    samplings: Arc<Semaphore>,
}

/// A client, and when it was last used.
type Kept = (Arc<Client>, Instant);

/// A broker answers a connection's requests in order, so those that can be slow have connections of their own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    Looks,
    Surveys,
    Searches,
    Groups,
}

impl Default for Brokers {
    fn default() -> Self {
        Self {
            clients: Mutex::default(),
            searches: Mutex::default(),
            samplings: Arc::new(Semaphore::new(SAMPLINGS_MAX)),
        }
    }
}

impl Brokers {
    /// Whether the topic's cleanup policy removes records from the middle of a partition.
    pub async fn compacts(&self, topic: &Topic) -> Result<bool, String> {
        Ok(self.settings(topic).await?.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")))
    }

    fn client(&self, connection: &Connection, purpose: Purpose) -> Result<Arc<Client>, String> {
        let (mut clients, key) = (locked(&self.clients), (connection.clone(), purpose));
        if let Some((client, used)) = clients.get_mut(&key) {
            *used = Instant::now();
            return Ok(client.clone());
        }
        let idle: Vec<_> = clients.extract_if(.., |_, (_, used)| used.elapsed() > IDLE_CLIENTS_KEPT).collect();
        // Closing a client waits for its threads.
        tokio::task::spawn_blocking(move || drop(idle));
        locked(&self.searches).retain(|connection, _| clients.contains_key(&(connection.clone(), Purpose::Searches)));
        let client = Arc::new(Client::new(connection)?);
        clients.insert(key, (client.clone(), Instant::now()));
        Ok(client)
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
                return Err(refused(&client.brokers, &topic.name, error));
            }
            let entries = described.configs.into_iter();
            settings.extend(entries.filter_map(|entry| Some((entry.name.to_string(), entry.value?.to_string()))));
        }
        Ok(settings)
    }
}

/// Reads one record of each partition.
fn first_times(topic: &Topic, offsets: &Offsets) -> Result<BTreeMap<Partition, Time>, String> {
    let mut reader = SpanReader::over(Box::new(BrokerFeed::new(topic, offsets.len(), SAMPLING_MEMORY)), offsets);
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
        let (describer, searcher) =
            (self.client(&topic.connection, Purpose::Looks)?, self.client(&topic.connection, Purpose::Searches)?);
        let searches = locked(&self.searches).entry(topic.connection.clone()).or_default().clone();
        searches.offsets_at((&describer, &searcher), &topic.name, seen, time).await
    }

    async fn retention(&self, topic: &Topic) -> Result<Retention, String> {
        let settings = self.settings(topic).await?;
        let deletes = settings.get("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
        // No limit is -1.
        let limit = |key: &str| settings.get(key).filter(|_| deletes)?.parse::<u64>().ok();
        Ok(Retention { time: limit("retention.ms").map(Duration::from_millis), bytes: limit("retention.bytes") })
    }

    async fn times_at(&self, topic: &Topic, offsets: &Offsets) -> Result<BTreeMap<Partition, Time>, String> {
        let (topic, offsets) = (topic.clone(), offsets.clone());
        let turn = self.samplings.clone().acquire_owned().await;
        let sampling = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            first_times(&topic, &offsets)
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
        Box::new(BrokerFeed::new(topic, partitions, memory))
    }
}
