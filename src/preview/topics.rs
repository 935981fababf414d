//! Picks the one topic to try, of a spec that names several.

use anyhow::{Error, Result, bail, ensure};
use stoplog_audit::scan;
use stoplog_config::connection::Connections;
use stoplog_kafka::{Brokers, Kafka};
use stoplog_model::spec::{Mapping, Spec};
use stoplog_model::wording::counted;

use crate::output::note;

/// The spec as it reads `wanted`, or else the first matching topic that has records.
pub async fn narrow(mut spec: Spec, wanted: Option<&str>, connections: &Connections) -> Result<Spec> {
    if spec.mapping() == Mapping::OneTopic {
        ensure!(wanted.is_none_or(|topic| topic == spec.source.topic), "the spec reads only {}", spec.source.topic);
        return Ok(spec);
    }
    let (kafka, connection) = (Brokers::default(), scan::topic(&spec.source, connections)?.connection);
    let (selector, mut matches) = (spec.selector(), kafka.topics(&connection).await.map_err(Error::msg)?);
    matches.retain(|topic| selector.matches(topic));
    let topic = match (wanted, matches.first()) {
        (Some(topic), _) if matches.iter().any(|found| found == topic) => topic.to_owned(),
        (Some(topic), _) => bail!("the spec names no topic {topic:?} that exists"),
        (None, None) => bail!("no topic matches {}; a pattern must match a topic's whole name", spec.topics_in_words()),
        (None, Some(first)) => {
            let seen = kafka.look_at_all(&connection, &matches).await.map_err(Error::msg)?;
            let filled = seen.iter().find(|(_, seen)| seen.partitions.values().any(|marks| marks.low < marks.stable));
            filled.map_or(first, |(topic, _)| topic).clone()
        }
    };
    note(format!("the spec names {}; this tries {topic}", counted(matches.len() as u64, "topic")));
    if let Some(collision) = spec.collision(&matches) {
        note(format!("warning: {collision}"));
    }
    if spec.mapping() == Mapping::Template {
        return spec.for_topic(&selector, &topic).map_err(Error::msg);
    }
    // It stays a fan-in, so that its table has `_topic`.
    spec.source.topic = topic;
    Ok(spec)
}
