//! Asks Kafka whether it still has an offset that has yet to be read. The log learns of a loss only later.

use std::time::Duration;

use stoplog_model::Offset;
use stoplog_model::api::{Explanation, Fate};
use stoplog_model::state::Supervisor;
use tokio::time::timeout;

use crate::topics::Topics;

const LOOKING_MAX: Duration = Duration::from_secs(3);

/// Where Kafka does not say in time, the explanation stays as the log gives it.
pub(crate) async fn settle(topics: &Topics, supervisor: &Supervisor, explanation: &mut Explanation) {
    if !matches!(explanation.fate, Fate::NotYetRead | Fate::Owed) || explanation.epoch != supervisor.source.epoch {
        return;
    }
    let first = first_offset(topics, supervisor, explanation).await;
    if let Some(first) = first.filter(|first| explanation.offset < *first) {
        explanation.fate = Fate::Expired;
        explanation.summary = format!("Kafka dropped it before it was published; the partition now starts at {first}");
    }
}

async fn first_offset(topics: &Topics, supervisor: &Supervisor, of: &Explanation) -> Option<Offset> {
    let topic = topics.of(&supervisor.spec).ok()?;
    let seen = timeout(LOOKING_MAX, topics.kafka.look(&topic)).await.ok()?.ok()?;
    let marks = seen.partitions.get(&of.partition)?;
    (seen.topic_id == supervisor.source.topic_id).then_some(marks.low)
}
