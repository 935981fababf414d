//! The demo's Kafka: librdkafka's mock cluster inside this process, or the user's own.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer};
use stoplog_host::Host;
use stoplog_model::Partition;

use crate::process::host::System;

pub const PARTITIONS: Partition = 6;

const ADMIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The broker's own default.
const DEFAULT_REPLICATION: TopicReplication = TopicReplication::Fixed(-1);

pub struct Broker {
    pub address: String,
    embedded: Option<MockCluster<'static, DefaultProducerContext>>,
}

impl Broker {
    pub fn start(given: Option<&str>) -> Result<Self> {
        if let Some(address) = given {
            return Ok(Self { address: address.into(), embedded: None });
        }
        let embedded = MockCluster::new(1).context("cannot start the embedded broker")?;
        Ok(Self { address: embedded.bootstrap_servers(), embedded: Some(embedded) })
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::from_iter([("bootstrap.servers".into(), self.address.clone())])
    }

    /// Returns the new topic's name, which on the user's cluster is one that nothing else has.
    pub async fn create_topic(&self, name: &str) -> Result<String> {
        if let Some(embedded) = &self.embedded {
            embedded.create_topic(name, PARTITIONS, 1)?;
            return Ok(name.into());
        }
        let topic = format!("stoplog-demo-{name}-{:08x}", System.random() as u32);
        let create = async {
            let admin: AdminClient<DefaultClientContext> = self.config().create()?;
            let options = AdminOptions::new().request_timeout(Some(ADMIN_TIMEOUT));
            let answers =
                admin.create_topics([&NewTopic::new(&topic, PARTITIONS, DEFAULT_REPLICATION)], &options).await?;
            answers.into_iter().try_for_each(|answer| answer.map(drop).map_err(|(_, code)| anyhow!(code)))
        };
        create
            .await
            .map_err(|cause| anyhow!("cannot create a topic on the Kafka broker at {}: {cause}", self.address))?;
        Ok(topic)
    }

    /// Its retries must not be what duplicates a record.
    pub fn producer(&self) -> Result<FutureProducer> {
        Ok(self.config().set("enable.idempotence", "true").set("message.timeout.ms", "30000").create()?)
    }
}
