//! A topic's id and partitions, and which broker leads each.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use stoplog_model::Partition;

use crate::client::refused;
use crate::permissions::Acl;
use crate::request::{Answer, topic_name};

/// Earlier answers may give a wrong leader epoch while a partition is being moved.
const RELIABLE_EPOCHS_VERSION: i16 = 9;

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// Empty where the broker has no topic ids.
    pub id: String,
    pub leaders: BTreeMap<Partition, Option<Leader>>,
    /// By broker id.
    pub addresses: BTreeMap<i32, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub address: String,
    pub epoch: Option<i32>,
}

pub(crate) fn request(topic: &str) -> MetadataRequest {
    let topic = MetadataRequestTopic::default().with_name(Some(topic_name(topic)));
    MetadataRequest::default().with_topics(Some(vec![topic])).with_allow_auto_topic_creation(false)
}

pub(crate) fn addresses(response: &MetadataResponse) -> BTreeMap<i32, String> {
    response.brokers.iter().map(|broker| (broker.node_id.0, format!("{}:{}", broker.host, broker.port))).collect()
}

/// As Kafka's own tools print it. Empty where the broker has no topic ids.
pub(crate) fn topic_id(topic: &MetadataResponseTopic) -> String {
    if topic.topic_id.is_nil() { String::new() } else { BASE64_URL_SAFE_NO_PAD.encode(topic.topic_id) }
}

pub(crate) fn leaderless(topic: &str, partition: Partition) -> String {
    format!("partition {partition} of {topic} has no leader")
}

impl Layout {
    pub fn read(topic: &str, answer: &Answer<MetadataResponse>, brokers: &str) -> Result<Self, String> {
        let no_partitions = || format!("the broker reports no partitions for {topic}");
        let described = answer.response.topics.first().ok_or_else(no_partitions)?;
        match ResponseError::try_from_code(described.error_code) {
            Some(ResponseError::UnknownTopicOrPartition) => {
                return Err(format!("the topic {topic} does not exist on {brokers}"));
            }
            Some(error) => return Err(refused(brokers, topic, Acl::ReadTopic(topic).explain(error))),
            None if described.partitions.is_empty() => return Err(no_partitions()),
            None => {}
        }
        let addresses = addresses(&answer.response);
        let leaders = described.partitions.iter().map(|partition| {
            let epoch =
                Some(partition.leader_epoch).filter(|epoch| *epoch >= 0 && answer.version >= RELIABLE_EPOCHS_VERSION);
            let leader =
                addresses.get(&partition.leader_id.0).map(|address| Leader { address: address.clone(), epoch });
            (partition.partition_index, leader)
        });
        Ok(Self { id: topic_id(described), leaders: leaders.collect(), addresses })
    }

    pub fn leader(&self, partition: Partition) -> Option<&Leader> {
        self.leaders.get(&partition)?.as_ref()
    }

    /// The partitions that have a leader, by its address.
    pub fn by_leader(&self) -> BTreeMap<&str, Vec<Partition>> {
        let mut led = BTreeMap::<_, Vec<_>>::new();
        for (partition, leader) in &self.leaders {
            if let Some(leader) = leader {
                led.entry(leader.address.as_str()).or_default().push(*partition);
            }
        }
        led
    }
}
