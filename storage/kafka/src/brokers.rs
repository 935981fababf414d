//! Look-ups on real brokers, through clients that all topics of a connection share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use stoplog_config::connection::Connection;
use stoplog_model::observation::Watermarks;
use stoplog_model::{Offsets, Partition, Time};
use tokio::sync::Semaphore;

use crate::config::{client_config, describe};
use crate::feed::{BrokerFeed, offset_list, partition_list};
use crate::native::{self, Description};
use crate::{Feed, Kafka, Retention, Snapshot, Topic};

const TIMEOUT: Duration = Duration::from_secs(3);

/// The id is cached, so only a client that has never connected waits for it.
const CLUSTER_ID_TIMEOUT: Duration = Duration::from_millis(250);

/// How the id of librdkafka's mock cluster, which the demo embeds, begins. It has no controller for admin calls.
const MOCK_CLUSTER: &str = "mockCluster";

/// Each look-up blocks a thread, and a dead broker must not take them all.
const LOOK_UPS_PER_CONNECTION_MAX: usize = 16;

/// Each costs threads and sockets, so further consumer groups get a client for one commit only.
const COMMITTERS_KEPT_MAX: usize = 32;

const IDLE_CLIENTS_KEPT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Brokers {
    clients: Mutex<BTreeMap<Connection, (Arc<Clients>, Instant)>>,
}

struct Clients {
    connection: Connection,
    committed: BaseConsumer<LastError>,
    /// The isolation level decides which end of a partition a look-up gives.
    uncommitted: BaseConsumer<LastError>,
    /// By consumer group.
    committers: Mutex<BTreeMap<String, BaseConsumer>>,
    turns: Arc<Semaphore>,
}

/// A look-up only says that it timed out. The reason, such as a refused login, comes to the client's context.
#[derive(Default)]
struct LastError(Mutex<Option<String>>);

impl ClientContext for LastError {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            // The rest says how long it took and how often it happened, which would make each message look new.
            let reason = reason.split(" (after ").next().unwrap_or(reason);
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(reason.into());
        }
    }
}

impl ConsumerContext for LastError {}

impl Brokers {
    /// Whether the topic's cleanup policy removes records from the middle of a partition.
    pub async fn compacts(&self, topic: &Topic) -> Result<bool, String> {
        self.look_up(topic, |clients, topic| {
            let settings = native::topic_settings(clients.committed.client(), topic, TIMEOUT)
                .map_err(|code| clients.explain(topic, code))?;
            Ok(settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")))
        })
        .await
    }

    fn clients(&self, connection: &Connection) -> Result<Arc<Clients>, String> {
        let mut all = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((clients, used)) = all.get_mut(connection) {
            *used = Instant::now();
            return Ok(clients.clone());
        }
        let idle: Vec<_> = all.extract_if(.., |_, (_, used)| used.elapsed() > IDLE_CLIENTS_KEPT).collect();
        // Closing a client waits for its threads.
        tokio::task::spawn_blocking(move || drop(idle));
        let create = |isolation: &str| {
            let mut config = client_config(connection, &[]);
            config
                .remove("group.id")
                .set("isolation.level", isolation)
                .create_with_context(LastError::default())
                .map_err(describe)
        };
        let clients = Arc::new(Clients {
            connection: connection.clone(),
            committers: Mutex::default(),
            committed: create("read_committed")?,
            uncommitted: create("read_uncommitted")?,
            turns: Arc::new(Semaphore::new(LOOK_UPS_PER_CONNECTION_MAX)),
        });
        all.insert(connection.clone(), (clients.clone(), Instant::now()));
        Ok(clients)
    }

    async fn look_up<T: Send + 'static>(
        &self,
        topic: &Topic,
        look: impl FnOnce(&Clients, &str) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let (clients, name) = (self.clients(&topic.connection)?, topic.name.clone());
        let turn = clients.turns.clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            look(&clients, &name)
        });
        task.await.map_err(|cause| cause.to_string())?
    }
}

impl Clients {
    /// Serves the clients' queues, which is how errors reach their contexts.
    fn last_error(&self) -> Option<String> {
        for client in [&self.committed, &self.uncommitted] {
            while client.poll(Duration::ZERO).is_some() {}
        }
        self.committed.context().0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn explain(&self, topic: &str, code: RDKafkaErrorCode) -> String {
        use RDKafkaErrorCode::*;
        let brokers = &self.connection.brokers;
        match code {
            UnknownTopicOrPartition | UnknownTopic => format!("the topic {topic} does not exist on {brokers}"),
            OperationTimedOut | BrokerTransportFailure | AllBrokersDown => {
                format!(
                    "cannot reach the Kafka broker at {brokers}: {}",
                    self.last_error().unwrap_or_else(|| "it does not answer".into())
                )
            }
            other => format!("the Kafka broker at {brokers} refused a request about {topic}: {other}"),
        }
    }

    fn describe_without_id(&self, topic: &str) -> Result<Description, RDKafkaErrorCode> {
        let metadata = self.committed.fetch_metadata(Some(topic), TIMEOUT);
        let metadata = metadata.map_err(|error| error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail))?;
        let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        Ok(Description { id: String::new(), partitions: partitions.map(|partition| partition.id()).collect() })
    }

    fn describe(&self, topic: &str) -> Result<Description, String> {
        let client = self.committed.client();
        let description = match client.fetch_cluster_id(CLUSTER_ID_TIMEOUT) {
            Some(id) if id.starts_with(MOCK_CLUSTER) => self.describe_without_id(topic),
            _ => native::describe_topic(client, topic, TIMEOUT),
        };
        let description = description.map_err(|code| self.explain(topic, code))?;
        if self.last_error().is_some() {
            *self.committed.context().0.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
        if description.partitions.is_empty() {
            return Err(format!("the broker reports no partitions for {topic}"));
        }
        Ok(description)
    }

    /// Asks for one kind of offset, or one time, in all of `partitions` at once. A partition with no such
    /// offset is left out.
    fn offsets(
        &self,
        client: &BaseConsumer<LastError>,
        topic: &str,
        partitions: &[Partition],
        at: rdkafka::Offset,
    ) -> Result<Offsets, String> {
        let explain = |error: KafkaError| {
            error.rdkafka_error_code().map_or_else(|| describe(error), |code| self.explain(topic, code))
        };
        let ask = || {
            let asked = partition_list(topic, partitions.iter().map(|partition| (*partition, at)))?;
            let mut offsets = Offsets::new();
            for answer in client.offsets_for_times(asked, TIMEOUT).map_err(explain)?.elements() {
                answer.error().map_err(explain)?;
                if let rdkafka::Offset::Offset(offset) = answer.offset() {
                    offsets.insert(answer.partition(), offset);
                }
            }
            Ok(offsets)
        };
        // The client's cache of partition leaders knows nothing of new partitions until it is refreshed.
        ask().or_else(|_: String| client.fetch_metadata(Some(topic), TIMEOUT).map_err(explain).and_then(|_| ask()))
    }

    /// Through a client of that group. The admin call that needs none makes librdkafka 2.16 abort the process
    /// when it times out and the group's coordinator then comes back.
    fn commit(&self, topic: &str, group: &str, offsets: &Offsets) -> Result<(), String> {
        let committers = || self.committers.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = committers().remove(group);
        // The session timeout is how long a commit waits for the group's coordinator.
        let create = || {
            client_config(&self.connection, &[("session.timeout.ms", TIMEOUT.as_millis() as usize)])
                .set("group.id", group)
                .create()
        };
        let client: BaseConsumer = kept.map_or_else(create, Ok).map_err(describe)?;
        client.commit(&offset_list(topic, offsets)?, CommitMode::Sync).map_err(describe)?;
        while client.poll(Duration::ZERO).is_some() {}
        let mut committers = committers();
        if committers.len() < COMMITTERS_KEPT_MAX {
            committers.insert(group.into(), client);
        }
        Ok(())
    }

    fn look(&self, topic: &str) -> Result<Snapshot, String> {
        let Description { id, partitions } = self.describe(topic)?;
        // In this order each is at most the next, however the topic moves meanwhile.
        let low = self.offsets(&self.committed, topic, &partitions, rdkafka::Offset::Beginning)?;
        let stable = self.offsets(&self.committed, topic, &partitions, rdkafka::Offset::End)?;
        let high = self.offsets(&self.uncommitted, topic, &partitions, rdkafka::Offset::End)?;
        // The high watermark was read later, so only a stable offset that has stood still shows a transaction.
        let stable = if stable == high {
            stable
        } else {
            self.offsets(&self.committed, topic, &partitions, rdkafka::Offset::End)?
        };
        let marks = |partition: &Partition| {
            let (low, stable, high) = (*low.get(partition)?, *stable.get(partition)?, *high.get(partition)?);
            Some((*partition, Watermarks { low, stable, high: high.max(stable) }))
        };
        let partitions = partitions.iter().map(marks).collect::<Option<_>>();
        Ok(Snapshot {
            topic_id: id,
            partitions: partitions.ok_or_else(|| format!("the broker gave no offsets for a partition of {topic}"))?,
        })
    }
}

#[async_trait]
impl Kafka for Brokers {
    async fn topic_id(&self, topic: &Topic) -> Result<String, String> {
        self.look_up(topic, |clients, topic| Ok(clients.describe(topic)?.id)).await
    }

    async fn look(&self, topic: &Topic) -> Result<Snapshot, String> {
        self.look_up(topic, Clients::look).await
    }

    async fn offsets_at(&self, topic: &Topic, seen: &Snapshot, time: Time) -> Result<Offsets, String> {
        let (partitions, at) =
            (seen.partitions.keys().copied().collect::<Vec<_>>(), rdkafka::Offset::Offset(time.0.max(0)));
        let found = self
            .look_up(topic, move |clients, topic| clients.offsets(&clients.committed, topic, &partitions, at))
            .await?;
        let within = |(partition, marks): (&Partition, &Watermarks)| {
            (*partition, found.get(partition).map_or(marks.stable, |offset| marks.stable.min(*offset)))
        };
        Ok(seen.partitions.iter().map(within).collect())
    }

    async fn retention(&self, topic: &Topic) -> Result<Retention, String> {
        self.look_up(topic, |clients, topic| {
            let settings = native::topic_settings(clients.committed.client(), topic, TIMEOUT)
                .map_err(|code| clients.explain(topic, code))?;
            let deletes = settings.get("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
            // No limit is -1.
            let limit = |key: &str| settings.get(key).filter(|_| deletes)?.parse::<u64>().ok();
            Ok(Retention { time: limit("retention.ms").map(Duration::from_millis), bytes: limit("retention.bytes") })
        })
        .await
    }

    async fn times_at(&self, topic: &Topic, offsets: &Offsets) -> Result<BTreeMap<Partition, Time>, String> {
        let (source, offsets) = (topic.clone(), offsets.clone());
        self.look_up(topic, move |_, _| {
            let (mut feed, began, mut times) =
                (BrokerFeed::new(&source, offsets.len(), 0), Instant::now(), BTreeMap::new());
            feed.start(&offsets)?;
            while times.len() < offsets.len() && began.elapsed() < TIMEOUT {
                let mut found = Vec::new();
                for message in feed.poll().messages {
                    times.entry(message.partition).or_insert_with(|| {
                        found.push(message.partition);
                        message.timestamp
                    });
                }
                if !found.is_empty() {
                    feed.stop(&found)?;
                }
            }
            Ok(times.into_iter().filter_map(|(partition, time)| Some((partition, Time(time?)))).collect())
        })
        .await
    }

    async fn commit(&self, topic: &Topic, group: &str, offsets: &Offsets) -> Result<(), String> {
        let (group, offsets) = (group.to_owned(), offsets.clone());
        self.look_up(topic, move |clients, topic| clients.commit(topic, &group, &offsets)).await
    }

    fn feed(&self, topic: &Topic, partitions: usize, memory: usize) -> Box<dyn Feed> {
        Box::new(BrokerFeed::new(topic, partitions, memory))
    }
}
