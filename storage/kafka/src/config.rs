//! Checks a connection's properties, and sorts them into librdkafka's and the feed's. Its errors hold no secret.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use stoplog_config::connection::{Connection, Connections};

use crate::login::tokens_of;

/// What a connection may change.
const DEFAULTS: [(&str, &str); 8] = [
    ("client.id", "stoplog"),
    // A flipped bit would otherwise become a wrong row.
    ("check.crcs", "true"),
    // A feed asks only for records that exist, so a broker seldom waits.
    ("fetch.wait.max.ms", "100"),
    ("fetch.error.backoff.ms", "200"),
    // A broker sends a batch whole, however little was asked for.
    ("receive.message.max.bytes", "2147483647"),
    ("reconnect.backoff.max.ms", "2000"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
];

/// What it may not, because exactly-once rests on it.
const FIXED: [(&str, &str); 7] = [
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("enable.partition.eof", "true"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("allow.auto.create.topics", "false"),
    ("enable.metrics.push", "false"),
];

/// librdkafka knows each of these by two names.
const BOOTSTRAP_KEYS: [&str; 2] = ["bootstrap.servers", "metadata.broker.list"];
const PARTITION_BYTES_KEYS: [&str; 2] = ["max.partition.fetch.bytes", "fetch.message.max.bytes"];

const MECHANISM_KEYS: [&str; 2] = ["sasl.mechanism", "sasl.mechanisms"];

/// The properties that name files which librdkafka reads as it starts.
const TLS_FILE_KEYS: [&str; 5] =
    ["ssl.ca.location", "ssl.certificate.location", "ssl.crl.location", "ssl.key.location", "ssl.keystore.location"];

/// What a login with tokens implies.
const TOKEN_MECHANISM: &str = "OAUTHBEARER";
const TOKEN_PROTOCOL: &str = "SASL_SSL";

const DEFAULT_PORT: u16 = 9092;

fn client_config(connection: &Connection) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set_log_level(RDKafkaLogLevel::Critical);
    config.extend(DEFAULTS.map(|(key, value)| (key.into(), value.into())));
    if uses_tokens(connection) {
        config.set("security.protocol", TOKEN_PROTOCOL);
    }
    config.extend(connection.properties.clone());
    config.extend(FIXED.map(|(key, value)| (key.into(), value.into())));
    if uses_tokens(connection) {
        config.extend(MECHANISM_KEYS.map(|key| (key.into(), TOKEN_MECHANISM.into())));
    }
    config
}

fn uses_tokens(connection: &Connection) -> bool {
    connection.oauth.is_some() || connection.aws_iam.is_some()
}

pub(crate) fn tls_files(connection: &Connection) -> impl Iterator<Item = &String> {
    TLS_FILE_KEYS.iter().filter_map(|key| connection.properties.get(*key))
}

/// For a client that only connects and logs in. Given brokers or a group it would go looking for them, and it refuses
/// a small `fetch.max.bytes` although it never fetches.
pub(crate) fn dialer_config(connection: &Connection) -> ClientConfig {
    let mut config = client_config(connection);
    for key in BOOTSTRAP_KEYS.into_iter().chain(["group.id", "fetch.max.bytes"]) {
        config.remove(key);
    }
    config.set("topic.metadata.refresh.interval.ms", "-1").set("metadata.recovery.strategy", "none");
    config
}

/// The brokers to ask first, each as `host:port`.
pub(crate) fn bootstrap(connection: &Connection) -> Vec<String> {
    let list = BOOTSTRAP_KEYS.iter().find_map(|key| connection.properties.get(*key)).unwrap_or(&connection.brokers);
    let address = |entry: &str| {
        let entry = entry.split_once("://").map_or(entry, |(_, rest)| rest.split('/').next().unwrap_or(rest));
        let has_port = entry.matches(':').count() == 1 || entry.contains("]:");
        let address = if has_port { entry.to_owned() } else { format!("{entry}:{DEFAULT_PORT}") };
        if entry.starts_with(':') && has_port { format!("localhost{address}") } else { address }
    };
    list.split([',', ' ']).filter(|entry| !entry.is_empty()).map(address).collect()
}

/// The properties that a feed applies itself.
pub(crate) struct Tuning {
    pub checks: bool,
    pub fetch_bytes: Option<usize>,
    pub partition_bytes: Option<usize>,
    pub min_bytes: i32,
    pub wait_millis: i32,
    pub error_backoff: Duration,
    pub rack: String,
}

impl Tuning {
    pub fn of(connection: &Connection) -> Result<Self, String> {
        // It knows the defaults, and spells each value in one way.
        let native = client_config(connection).create_native_config().map_err(describe)?;
        let text = |key: &str| native.get(key).map_err(describe);
        let number =
            |key: &str| text(key)?.parse::<u32>().map_err(|_| format!("the Kafka property `{key}` is no number"));
        let given = |keys: &[&str]| {
            let key = keys.iter().find(|key| connection.properties.contains_key(**key));
            key.map(|key| number(key).map(|bytes| bytes as usize)).transpose()
        };
        Ok(Self {
            checks: text("check.crcs")? == "true",
            fetch_bytes: given(&["fetch.max.bytes"])?,
            partition_bytes: given(&PARTITION_BYTES_KEYS)?,
            min_bytes: number("fetch.min.bytes")?.cast_signed(),
            wait_millis: number("fetch.wait.max.ms")?.cast_signed(),
            error_backoff: Duration::from_millis(number("fetch.error.backoff.ms")?.into()),
            rack: connection.properties.get("client.rack").cloned().unwrap_or_default(),
        })
    }
}

/// Checks a connection's properties, with no network.
pub fn check_connection(connection: &Connection) -> Result<(), String> {
    if let Some((key, value)) =
        FIXED.iter().find(|(key, value)| connection.properties.get(*key).is_some_and(|set| set != value))
    {
        return Err(format!("the Kafka property `{key}` cannot be changed from `{value}`"));
    }
    if uses_tokens(connection) {
        check_token_properties(connection)?;
    }
    client_config(connection).create_native_config().map(drop).map_err(describe)
}

/// Refuses properties under which the tokens would go unused.
fn check_token_properties(connection: &Connection) -> Result<(), String> {
    let conflicts = |(key, value): &(&String, &String)| match key.as_str() {
        "security.protocol" => !value.to_uppercase().starts_with("SASL_"),
        "sasl.username" | "sasl.password" | "enable.sasl.oauthbearer.unsecure.jwt" => true,
        key => MECHANISM_KEYS.contains(&key) && !value.eq_ignore_ascii_case(TOKEN_MECHANISM),
    };
    match connection.properties.iter().find(conflicts) {
        Some((key, _)) => Err(format!(
            "the Kafka property `{key}` does not go with `oauth` or `aws_iam`, which log in by {TOKEN_MECHANISM} over \
             {TOKEN_PROTOCOL}; remove it"
        )),
        None => Ok(()),
    }
}

/// What no spec can change, and so is checked only as a node starts.
fn check_credentials(connection: &Connection) -> Result<(), String> {
    tokens_of(connection)?;
    let Some(registry) = &connection.schema_registry else { return Ok(()) };
    let Some(token) = &registry.token else { return Ok(()) };
    if registry.username.is_some() || registry.password.is_some() {
        return Err("`schema_registry` has both a `token` and a `username` or `password`; keep one".into());
    }
    if token.reveal().is_empty() || !token.reveal().bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("`schema_registry.token` must be printable ASCII, with no space and no leading \"Bearer\"".into());
    }
    Ok(())
}

/// Checks the connections of a config file.
pub fn check_connections(connections: &Connections) -> Result<(), String> {
    let mut named = connections.0.iter();
    named.try_for_each(|(name, connection)| {
        let checked = check_connection(connection).and_then(|()| check_credentials(connection));
        checked.map_err(|problem| format!("connections.{name}: {problem}"))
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
        assert_eq!(check("group.id", "ours"), Ok(()));
    }

    #[test]
    fn brokers_are_listed_as_librdkafka_takes_them() {
        let brokers = "a:1, b,SASL_SSL://c:3/,[::1]:4 [::1],:6".into();
        let expected = ["a:1", "b:9092", "c:3", "[::1]:4", "[::1]:9092", "localhost:6"];
        assert_eq!(bootstrap(&Connection { brokers, ..Connection::default() }), expected);
    }
}
