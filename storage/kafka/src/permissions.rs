//! The ACLs that Stoplog needs: how a refusal names the one that is missing, and requests that try each.

use std::fmt;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

use crate::client::{Client, refused};
use crate::request::{CONSUMER, topic_name};

/// No topic has this partition. A broker checks the ACLs before it says so, so a request about it reads and changes
/// nothing.
pub(crate) const ABSENT_PARTITION: i32 = i32::MAX;

/// One ACL, and whether the login has it.
#[derive(Clone, Debug)]
pub struct Permission {
    /// Such as "Read on the topic edits".
    pub name: String,
    pub needed_for: &'static str,
    /// Whether nothing is ingested without it.
    pub is_essential: bool,
    pub outcome: Result<(), String>,
}

#[derive(Clone, Copy)]
pub(crate) enum Acl<'a> {
    /// It includes Describe.
    ReadTopic(&'a str),
    DescribeConfigs(&'a str),
    ReadGroup(&'a str),
}

impl fmt::Display for Acl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReadTopic(topic) => write!(f, "Read on the topic {topic}"),
            Self::DescribeConfigs(topic) => write!(f, "DescribeConfigs on the topic {topic}"),
            Self::ReadGroup(group) => write!(f, "Read on the group {group}"),
        }
    }
}

impl Acl<'_> {
    /// The broker's error to a request that needs this ACL, and the way on if the ACL is what it lacks.
    pub fn explain(self, error: ResponseError) -> String {
        match error {
            ResponseError::TopicAuthorizationFailed | ResponseError::GroupAuthorizationFailed => {
                format!("{error}; {}", self.advice())
            }
            _ => error.to_string(),
        }
    }

    pub fn advice(self) -> String {
        format!("grant the login {self}")
    }

    pub fn tried(self, outcome: Result<(), String>) -> Permission {
        let needed_for = match self {
            Self::ReadTopic(_) => "reading",
            Self::DescribeConfigs(_) => "knowing what is near expiry, and whether the topic is compacted",
            Self::ReadGroup(_) => "showing the cursor to lag tools",
        };
        Permission { name: self.to_string(), needed_for, is_essential: matches!(self, Self::ReadTopic(_)), outcome }
    }
}

/// Whether `error` is a broker's refusal for want of the ACL on `group`.
pub fn lacks_group_acl(error: &str, group: &str) -> bool {
    error.ends_with(&Acl::ReadGroup(group).advice())
}

pub(crate) async fn try_reading(client: &Client, topic: &str) -> Result<(), String> {
    client.describe(topic).await?;
    let partition = FetchPartition::default().with_partition(ABSENT_PARTITION);
    let asked = FetchTopic::default().with_topic(topic_name(topic)).with_partitions(vec![partition]);
    let question = FetchRequest::default().with_replica_id(CONSUMER.into()).with_topics(vec![asked]);
    let topics = client.ask_any(question).await?.response.responses;
    let codes = topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code);
    match codes.filter_map(ResponseError::try_from_code).find(|error| !error.is_retriable()) {
        Some(error) => Err(refused(&client.brokers, topic, Acl::ReadTopic(topic).explain(error))),
        None => Ok(()),
    }
}
