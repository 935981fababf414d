//! The brokers, the login, a spec's topics and their ACLs, and the schema registry.

use futures::future::join_all;
use stoplog_config::connection::{Connection, Connections, Registry};
use stoplog_kafka::{Brokers, Kafka, Permission, Topic};
use stoplog_model::spec::{Format, KeyFormat, Mapping, Position, Spec};

use super::report::{Check, Finding, Limit, Outcome};
use crate::output::counted;
use crate::serve::NodeFile;

/// Of the topics that one spec names.
const TOPICS_TRIED_MAX: usize = 20;

/// With a spec, only what that spec uses; otherwise each of the node's connections.
pub async fn examine(node: Option<&NodeFile>, spec: Option<&Spec>, limit: Limit) -> Vec<Finding> {
    let (examiner, none) = (Examiner { kafka: Brokers::default(), limit }, Connections::default());
    let connections = node.map_or(&none, |node| &node.connections);
    if let Some(spec) = spec {
        return examiner.spec(spec, connections).await;
    }
    let each = connections.0.iter().map(|(name, connection)| examiner.connection(name, connection));
    join_all(each).await.into_iter().flatten().collect()
}

struct Examiner {
    kafka: Brokers,
    limit: Limit,
}

impl Examiner {
    async fn connection(&self, name: &str, connection: &Connection) -> Vec<Finding> {
        let mut findings = vec![self.log_in(name, connection).await];
        if let Some(registry) = &connection.schema_registry {
            findings.push(self.registry(name, registry, None).await);
        }
        findings
    }

    async fn spec(&self, spec: &Spec, connections: &Connections) -> Vec<Finding> {
        let source = &spec.source;
        let name = source.connection.as_ref().or(source.brokers.as_ref()).map_or("", String::as_str);
        let connection = match source.resolve(connections) {
            Ok(connection) => connection,
            Err(cause) => {
                let help = "give --config FILE, a node's config file that has this connection";
                return vec![Check::of("brokers", name).failed(cause, help)];
            }
        };
        let mut findings = vec![self.log_in(name, &connection).await];
        let mut topics = Vec::new();
        if findings[0].outcome == Outcome::Ok {
            topics = self.topics_of(spec, &connection, &mut findings).await;
        }
        let each = join_all(topics.iter().map(|topic| self.topic(spec, topic))).await;
        for finding in each.into_iter().flatten() {
            // Several topics may share one consumer group.
            if !findings.iter().any(|known| (known.check, &known.subject) == (finding.check, &finding.subject)) {
                findings.push(finding);
            }
        }
        let for_values = matches!(source.format, Format::Avro | Format::Protobuf) && source.schema.is_none();
        if for_values || matches!(source.key_format, Some(KeyFormat::Avro | KeyFormat::Protobuf)) {
            let topic = topics.first().filter(|_| for_values).map(|topic| topic.name.clone());
            findings.push(match &connection.schema_registry {
                Some(registry) => self.registry(name, registry, topic).await,
                None => Check::of("registry", name).failed(
                    "the spec's format needs a schema, and there is no registry",
                    "set `source.schema` or `source.schema_registry`, or give the connection a `schema_registry`",
                ),
            });
        }
        findings
    }

    async fn log_in(&self, name: &str, connection: &Connection) -> Finding {
        match self.limit.attempt(self.kafka.log_in(connection)).await {
            Ok(brokers) => Check::of("brokers", name).ok(format!("logged in; {}", counted(brokers as u64, "broker"))),
            Err(cause) => {
                let (check, help) = blame(&cause, connection);
                Check::of(check, name).failed(cause, help)
            }
        }
    }

    /// The topics to try. For a pattern, a finding says how many match.
    async fn topics_of(&self, spec: &Spec, connection: &Connection, findings: &mut Vec<Finding>) -> Vec<Topic> {
        let check = Check::of("topic", spec.topics_in_words());
        let mut names = spec.source.topics.clone();
        if spec.mapping() == Mapping::OneTopic {
            names.push(spec.source.topic.clone());
        } else if spec.source.pattern.is_some() {
            let (selector, listed) = (spec.selector(), self.limit.attempt(self.kafka.topics(connection)).await);
            names.extend(listed.iter().flatten().filter(|topic| selector.matches(topic)).cloned());
            findings.push(match listed {
                Err(cause) => check.clone().failed(cause, "check the brokers, and run this again"),
                Ok(_) if names.is_empty() => check.clone().warning(
                    "no topic matches yet",
                    "a pattern must match a topic's whole name, and the login sees only topics that it may Describe",
                ),
                Ok(_) => check.clone().ok(format!("it matches {}", counted(names.len() as u64, "topic"))),
            });
        }
        if names.len() > TOPICS_TRIED_MAX {
            let detail = format!("only the first {TOPICS_TRIED_MAX} of {} topics are tried", names.len());
            findings.push(check.skipped(detail, "name the others in a copy of the spec to try them"));
        }
        names.into_iter().take(TOPICS_TRIED_MAX).map(|name| Topic { connection: connection.clone(), name }).collect()
    }

    async fn topic(&self, spec: &Spec, topic: &Topic) -> Vec<Finding> {
        let check = Check::of("topic", &topic.name);
        let mut findings = Vec::new();
        match self.limit.attempt(self.kafka.look(topic)).await {
            Ok(seen) => findings.push(match seen.unavailable.values().next() {
                None => check.ok(format!("{}, all answering", counted(seen.partitions.len() as u64, "partition"))),
                Some(cause) => {
                    check.failed(cause, "each partition needs a leader whose advertised address works from here")
                }
            }),
            Err(cause) if cause.contains("does not exist") => {
                return vec![check.failed(cause, "create the topic, or mend its name in the spec")];
            }
            Err(cause) => findings.push(check.failed(cause, "check the brokers, and the topic's ACLs")),
        }
        let child = spec.for_topic(&spec.selector(), &topic.name).ok().filter(|_| spec.mapping() == Mapping::Template);
        let group = child.as_ref().unwrap_or(spec).consumer_group();
        match self.limit.attempt(self.kafka.permissions(topic, &group)).await {
            Ok(permissions) => findings.extend(permissions.into_iter().map(acl)),
            Err(cause) => {
                findings.push(Check::of("acl", &topic.name).failed(cause, "check the brokers, and run this again"))
            }
        }
        if let Position::Group(group) = &spec.source.start {
            let check = Check::of("acl", format!("Describe on the group {group}"));
            findings.push(match self.limit.attempt(self.kafka.committed(topic, group)).await {
                Ok(_) => check.ok("granted"),
                Err(cause) => {
                    check.failed(cause, "`source.start` needs that group's offsets; grant it, or start elsewhere")
                }
            });
        }
        findings
    }

    async fn registry(&self, name: &str, registry: &Registry, topic: Option<String>) -> Finding {
        let (check, registry, asked) = (Check::of("registry", name), registry.clone(), topic.clone());
        match (self.limit.blocking(move || stoplog_decode::try_registry(&registry, asked.as_deref())).await, topic) {
            (Ok(_), None) => check.ok("it answers"),
            (Ok(true), Some(topic)) => check.ok(format!("it has a schema for {topic}-value")),
            (Ok(false), Some(topic)) => check.warning(
                format!("it has no subject {topic}-value"),
                "unless the producers name their subjects otherwise, or have sent nothing yet, it is not their registry",
            ),
            (Err(cause), _) if cause.contains("answered 401") || cause.contains("answered 403") => {
                check.failed(cause, "give the connection's `schema_registry` a login that may read the topic's subject")
            }
            (Err(cause), _) => check.failed(cause, "check the registry's `url` and `ca`, and that it is running"),
        }
    }
}

fn acl(Permission { name, needed_for, is_essential, outcome }: Permission) -> Finding {
    let check = Check::of("acl", &name);
    let Err(cause) = outcome else { return check.ok("granted") };
    let is_denied = cause.contains("grant the login");
    let help =
        if is_denied { format!("grant the login {name}") } else { "check the brokers, and run this again".into() };
    let cause = cause.trim_end_matches(&format!("; {help}"));
    let outcome = if is_essential { Outcome::Failed } else { Outcome::Warning };
    check.ends(outcome, cause, format!("{help}; it is needed for {needed_for}"))
}

/// Which check a failure to log in belongs to, and the way on. librdkafka tells the kinds apart only in its words.
fn blame(cause: &str, connection: &Connection) -> (&'static str, &'static str) {
    let cause = cause.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
    if says(&["ssl handshake", "certificate", "ssl.ca", "ssl.key"]) && !says(&["issuer at"]) {
        (
            "login",
            "check `security.protocol`, `ssl.ca.location` and any client certificate in the connection's properties",
        )
    } else if !says(&["authentication", "token", "credential", "issuer", "mechanism"]) || says(&["disconnected"]) {
        ("brokers", "check `brokers`, the network, and that `security.protocol` is that of the broker's listener")
    } else if connection.oauth.is_some() {
        ("login", "check the connection's `oauth`, and that the brokers trust that issuer and audience")
    } else if connection.aws_iam.is_some() {
        ("login", "check this node's AWS credentials, the `region` in `aws_iam`, and the cluster's IAM policy")
    } else {
        ("login", "check `sasl.mechanism`, `sasl.username` and `sasl.password` in the connection's properties")
    }
}
