//! Turns a connection into librdkafka clients, and their errors into messages that hold no secret.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use stoplog_config::connection::{Connection, Connections};

/// What a connection may change.
const DEFAULTS: [(&str, &str); 8] = [
    ("client.id", "stoplog"),
    // A flipped bit would otherwise become a wrong row.
    ("check.crcs", "true"),
    // A broker holds one fetch at a time, so a quiet partition delays a busy one by this much.
    ("fetch.wait.max.ms", "100"),
    // The default of a second leaves a full queue's reader idle most of the time.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.error.backoff.ms", "200"),
    ("reconnect.backoff.max.ms", "2000"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
];

/// What it may not, because exactly-once rests on it.
const FIXED: [(&str, &str); 8] = [
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("enable.partition.eof", "true"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("allow.auto.create.topics", "false"),
    ("enable.metrics.push", "false"),
    // Assigning partitions needs a group id. The group is never joined.
    ("group.id", "stoplog"),
];

/// `tuning` lies between the defaults and the connection's own properties.
pub(crate) fn client_config(connection: &Connection, tuning: &[(&str, usize)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &connection.brokers).set_log_level(RDKafkaLogLevel::Critical);
    config.extend(DEFAULTS.map(|(key, value)| (key.into(), value.into())));
    config.extend(tuning.iter().map(|(key, value)| (key.to_string(), value.to_string())));
    config.extend(connection.properties.clone());
    config.extend(FIXED.map(|(key, value)| (key.into(), value.into())));
    config
}

/// Checks a connection's properties, with no network.
pub fn check_connection(connection: &Connection) -> Result<(), String> {
    if let Some((key, value)) =
        FIXED.iter().find(|(key, value)| connection.properties.get(*key).is_some_and(|set| set != value))
    {
        return Err(format!("the Kafka property `{key}` cannot be changed from `{value}`"));
    }
    client_config(connection, &[]).create_native_config().map(drop).map_err(describe)
}

/// Checks the connections of a config file.
pub fn check_connections(connections: &Connections) -> Result<(), String> {
    let mut named = connections.0.iter();
    named.try_for_each(|(name, connection)| {
        check_connection(connection).map_err(|problem| format!("connections.{name}: {problem}"))
    })
}

pub(crate) fn describe(error: KafkaError) -> String {
    match error {
        // Its own message would quote the value.
        KafkaError::ClientConfig(_, problem, key, _) => format!("the Kafka property `{key}` is wrong: {problem}"),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(key: &str, value: &str) -> Result<(), String> {
        check_connection(&Connection { properties: [(key.into(), value.into())].into(), ..Connection::default() })
    }

    #[test]
    fn a_mistyped_property_is_named_without_its_value() {
        let error = check("sasl.pasword", "hunter2").unwrap_err();
        assert!(error.contains("sasl.pasword") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn what_exactly_once_rests_on_cannot_be_changed() {
        assert!(check("isolation.level", "read_uncommitted").is_err());
        assert!(check("auto.offset.reset", "earliest").is_err());
        assert_eq!(check("fetch.min.bytes", "1000"), Ok(()));
    }
}
