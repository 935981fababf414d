//! Questions about many topics at once: which exist, and where each one's logs start and end.

use std::collections::BTreeMap;

use futures::future::{join_all, join3};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{ListOffsetsResponse, MetadataRequest};
use stoplog_model::observation::Watermarks;
use stoplog_model::{Offset, Partition};

use crate::Snapshot;
use crate::client::Client;
use crate::layout::{addresses, topic_id};
use crate::request::{Outcome, READ_COMMITTED, READ_UNCOMMITTED, topic_name};
use crate::watermarks::{EARLIEST, LATEST, request_for_topics};

/// The partitions that one broker leads, by topic.
type Led<'a> = BTreeMap<&'a str, Vec<Partition>>;

fn name_of(topic: &MetadataResponseTopic) -> Option<&str> {
    topic.name.as_ref().map(|name| name.as_str())
}

/// Those that the login may see, in order, without Kafka's own.
pub(crate) async fn topics(client: &Client) -> Result<Vec<String>, String> {
    let answer = client.ask_any(MetadataRequest::default().with_topics(None)).await?;
    let listed = answer.response.topics.iter().filter(|topic| !topic.is_internal);
    let mut names: Vec<_> = listed.filter_map(name_of).map(String::from).collect();
    names.sort();
    Ok(names)
}

/// One request describes the topics, and three to each leader give their watermarks.
pub(crate) async fn look_at_all(client: &Client, topics: &[String]) -> Result<BTreeMap<String, Snapshot>, String> {
    let named = topics.iter().map(|topic| MetadataRequestTopic::default().with_name(Some(topic_name(topic))));
    let request = MetadataRequest::default().with_topics(Some(named.collect())).with_allow_auto_topic_creation(false);
    let metadata = client.ask_any(request).await?.response;
    let described = || {
        let known = metadata.topics.iter().filter(|topic| topic.error_code == 0);
        known.filter_map(|topic| Some((name_of(topic)?, topic)))
    };

    let mut by_leader = BTreeMap::<i32, Led>::new();
    for (name, topic) in described() {
        for partition in &topic.partitions {
            by_leader
                .entry(partition.leader_id.0)
                .or_default()
                .entry(name)
                .or_default()
                .push(partition.partition_index);
        }
    }
    let brokers = addresses(&metadata);
    let asked = by_leader.iter().filter_map(|(leader, led)| {
        let address = brokers.get(leader)?;
        let partitions = || led.iter().map(|(topic, partitions)| (*topic, partitions.as_slice()));
        let ask = |time, isolation| client.ask(address, request_for_topics(partitions(), time, isolation));
        Some(join3(ask(EARLIEST, READ_COMMITTED), ask(LATEST, READ_UNCOMMITTED), ask(LATEST, READ_COMMITTED)))
    });
    let answers = join_all(asked.collect::<Vec<_>>()).await;
    let low = offsets(answers.iter().map(|(low, _, _)| low));
    let high = offsets(answers.iter().map(|(_, high, _)| high));
    let stable = offsets(answers.iter().map(|(_, _, stable)| stable));

    let snapshot = |(name, topic): (&str, &MetadataResponseTopic)| {
        let marks = topic.partitions.iter().map(|partition| {
            let key = (name, partition.partition_index);
            let (low, high, stable) = (*low.get(&key)?, *high.get(&key)?, *stable.get(&key)?);
            Some((key.1, Watermarks { low, stable, high: high.max(stable) }))
        });
        let partitions = marks.collect::<Option<_>>()?;
        Some((name.to_owned(), Snapshot { topic_id: topic_id(topic), partitions, ..Snapshot::default() }))
    };
    Ok(described().filter_map(snapshot).collect())
}

/// The offsets that the brokers gave, without the partitions that they did not answer for.
fn offsets<'a>(
    answers: impl Iterator<Item = &'a Outcome<ListOffsetsResponse>>,
) -> BTreeMap<(&'a str, Partition), Offset> {
    let topics = answers.flatten().flat_map(|answer| &answer.response.topics);
    let listed = topics.flat_map(|topic| topic.partitions.iter().map(|partition| (topic.name.as_str(), partition)));
    let given = listed.filter(|(_, partition)| partition.error_code == 0 && partition.offset >= 0);
    given.map(|(name, partition)| ((name, partition.partition_index), partition.offset)).collect()
}
