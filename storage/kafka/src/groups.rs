//! A consumer group's committed offsets. The group is never joined.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, GroupId, OffsetCommitRequest, OffsetFetchRequest};
use stoplog_model::Offsets;

use crate::client::{Client, SILENCE_MAX, refused, unreachable};
use crate::permissions::{ABSENT_PARTITION, Acl};
use crate::request::{Question, text, topic_name};

/// The metadata of every offset that Stoplog commits.
const MARK: &str = "stoplog";

/// A group's coordinator is not there while it is elected, loads its offsets, or makes the topic for them.
const RETRY_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupOffsets {
    /// Of the partitions that the group has committed.
    pub offsets: Offsets,
    pub committer: Committer,
}

/// Who committed a group's offsets. Where its partitions differ, the later of these counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Committer {
    #[default]
    Nobody,
    Stoplog,
    /// The metadata is empty, as most consumers and Stoplog 0.1.0 leave it.
    Unmarked,
    Other,
}

pub(crate) async fn commit(client: &Client, topic: &str, group: &str, offsets: &Offsets) -> Result<(), String> {
    commit_ignoring(client, topic, group, offsets, None).await
}

/// Fails as a commit would, and changes nothing.
pub(crate) async fn try_committing(client: &Client, topic: &str, group: &str) -> Result<(), String> {
    let nowhere = Offsets::from([(ABSENT_PARTITION, 0)]);
    commit_ignoring(client, topic, group, &nowhere, Some(ResponseError::UnknownTopicOrPartition)).await
}

async fn commit_ignoring(
    client: &Client,
    topic: &str,
    group: &str,
    offsets: &Offsets,
    ignored: Option<ResponseError>,
) -> Result<(), String> {
    // It tells the client of brokers besides those that the connection lists.
    client.describe(topic).await?;
    let partitions = offsets.iter().map(|(partition, offset)| {
        OffsetCommitRequestPartition::default()
            .with_partition_index(*partition)
            .with_committed_offset(*offset)
            .with_committed_metadata(Some(text(MARK)))
    });
    let asked = OffsetCommitRequestTopic::default().with_name(topic_name(topic)).with_partitions(partitions.collect());
    let question = OffsetCommitRequest::default().with_group_id(GroupId(text(group))).with_topics(vec![asked]);
    let answer = ask_coordinator(client, topic, group, question, |response| {
        let mut partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        let error = partitions.find_map(|partition| ResponseError::try_from_code(partition.error_code));
        error.filter(|error| Some(*error) != ignored)
    });
    answer.await.map(drop)
}

pub(crate) async fn committed(client: &Client, topic: &str, group: &str) -> Result<GroupOffsets, String> {
    let partitions = client.describe(topic).await?.leaders.into_keys().collect();
    let asked = OffsetFetchRequestTopic::default().with_name(topic_name(topic)).with_partition_indexes(partitions);
    let question = OffsetFetchRequest::default().with_group_id(GroupId(text(group))).with_topics(Some(vec![asked]));
    let answer = ask_coordinator(client, topic, group, question, |response| {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions
            .map(|partition| partition.error_code)
            .chain([response.error_code])
            .find_map(ResponseError::try_from_code)
    });
    let topics = answer.await?.topics.into_iter();
    let mut found = GroupOffsets::default();
    for partition in topics.flat_map(|topic| topic.partitions).filter(|partition| partition.committed_offset >= 0) {
        found.offsets.insert(partition.partition_index, partition.committed_offset);
        found.committer = found.committer.max(match partition.metadata.as_deref() {
            Some(MARK) => Committer::Stoplog,
            None | Some("") => Committer::Unmarked,
            Some(_) => Committer::Other,
        });
    }
    Ok(found)
}

async fn ask_coordinator<Q: Question + Clone>(
    client: &Client,
    topic: &str,
    group: &str,
    question: Q,
    error_in: impl Fn(&Q::Response) -> Option<ResponseError>,
) -> Result<Q::Response, String> {
    let began = Instant::now();
    loop {
        let found = client.ask_any(FindCoordinatorRequest::default().with_key(text(group))).await?.response;
        let error = match ResponseError::try_from_code(found.error_code) {
            Some(error) => error,
            None => {
                let address = format!("{}:{}", found.host, found.port);
                let outcome = client.ask(&address, question.clone()).await;
                let response = outcome.map_err(|failure| unreachable(&address, &failure.reason))?.response;
                let Some(error) = error_in(&response) else { return Ok(response) };
                error
            }
        };
        if !error.is_retriable() || began.elapsed() > SILENCE_MAX {
            let is_about_topic = error == ResponseError::TopicAuthorizationFailed;
            let acl = if is_about_topic { Acl::ReadTopic(topic) } else { Acl::ReadGroup(group) };
            return Err(refused(&client.brokers, &format!("the consumer group {group}"), acl.explain(error)));
        }
        tokio::time::sleep(RETRY_EVERY).await;
    }
}
