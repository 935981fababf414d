//! What only Kafka can tell about a spec that names several topics, when it is applied.

use stoplog_kafka::Topic;
use stoplog_model::spec::{Position, Spec};
use stoplog_model::wording::{count, list, shorten};

use crate::topics::Topics;

const NAMES_WIDTH: usize = 200;

/// A consumer group that `start` names is looked for on this many of the topics.
const GROUP_TOPICS_MAX: usize = 20;

/// The first thing that is odd about the topics which `spec` names. An error means that Kafka did not say.
pub(crate) async fn problem(topics: &Topics, spec: &Spec, is_new: bool) -> Result<Option<String>, String> {
    let connection = spec.source.resolve(&topics.connections)?;
    let (selector, mut matches) = (spec.selector(), topics.kafka.topics(&connection).await?);
    matches.retain(|topic| selector.matches(topic));
    if let Some(missing) = list(spec.source.topics.iter().filter(|topic| !matches.contains(topic))) {
        return Ok(Some(format!("these topics do not exist yet: {}", shorten(&missing, NAMES_WIDTH))));
    }
    if matches.is_empty() {
        return Ok(Some("no topic matches yet; a pattern must match a topic's whole name".into()));
    }
    if let Some(collision) = spec.collision(&matches) {
        return Ok(Some(format!("{collision}, so only one of them is read")));
    }
    let most = spec.children_max();
    if matches.len() > most {
        let (matches, most) = (count(matches.len() as u64), count(most as u64));
        return Ok(Some(format!("{matches} topics match, and only {most} of them are read")));
    }
    let (Position::Group(group), true) = (&spec.source.start, is_new) else { return Ok(None) };
    for name in matches.into_iter().take(GROUP_TOPICS_MAX) {
        let topic = Topic { connection: connection.clone(), name };
        if !topics.kafka.committed(&topic, group).await?.offsets.is_empty() {
            return Ok(None);
        }
    }
    Ok(Some(format!(
        "`start` names the consumer group {group}, which has no offsets in the first topics; a topic in which it has \
         none is read from its beginning"
    )))
}
