//! Routes that help to write a spec. None changes anything, but those that reach Kafka are posts, and so need an admin.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use stoplog_config::connection::Connection;
use stoplog_config::document::to_toml;
use stoplog_kafka::check_connection;
use stoplog_model::api::{CatalogStatus, ConnectionStatus, ParsedSpec, Preview, TopicsRequest};
use stoplog_model::spec::Spec;
use stoplog_model::{Code, Refusal};

use super::Shared;
use super::errors::{Answer, body, document};
use super::routes::Routes;
use crate::Node;

#[derive(Deserialize, JsonSchema)]
struct PreviewQuery {
    /// Which topic to try, of a spec that has `topics` or `pattern`; the first by default.
    topic: Option<String>,
}

pub(super) fn routes(led: &mut Routes, local: &mut Routes) {
    led.add(Method::GET, "/v1/connections", "The connections that a spec can name", connections)
        .answers::<Vec<ConnectionStatus>>();
    led.add(Method::GET, "/v1/catalogs", "The catalogs that a spec can name", catalogs).answers::<Vec<CatalogStatus>>();
    led.add(Method::POST, "/v1/topics/list", "The topics of a connection, or of some brokers", topics)
        .body::<TopicsRequest>()
        .answers::<Vec<String>>();
    led.add(Method::POST, "/v1/specs/preview", "What a spec would make of its topic's newest records", preview)
        .query::<PreviewQuery>()
        .body::<Spec>()
        .answers::<Preview>();
    let parse = async |text: Bytes| -> Answer<ParsedSpec> { Ok(Json(parse(&text).map_err(invalid)?)) };
    local
        .add(Method::POST, "/v1/specs/parse", "Reads a TOML or JSON spec, or translates one of Druid's", parse)
        .body::<Map<String, Value>>()
        .answers::<ParsedSpec>();
}

fn invalid(problem: String) -> Refusal {
    Code::InvalidSpec.because(problem)
}

async fn connections(State(node): Shared) -> Json<Vec<ConnectionStatus>> {
    let status = |(name, connection): (&String, &Connection)| ConnectionStatus {
        name: name.clone(),
        brokers: connection.brokers.clone(),
        has_schema_registry: connection.schema_registry.is_some(),
    };
    Json(node.config.connections.0.iter().map(status).collect())
}

async fn catalogs(State(node): Shared) -> Json<Vec<CatalogStatus>> {
    Json(node.config.catalogs.0.keys().filter_map(|name| node.catalogs.status(name)).collect())
}

async fn topics(State(node): Shared, request: Bytes) -> Answer<Vec<String>> {
    let TopicsRequest { connection, brokers } = body(&request)?;
    if brokers.as_deref().is_some_and(|brokers| !are_addresses(brokers)) {
        return Err(Code::BadRequest.because("brokers: write them as `host:port,host:port`").into());
    }
    // The two keys are held to the rules of a spec.
    let any_spec = json!({ "name": "any", "source": { "connection": connection, "brokers": brokers, "topic": "any" } });
    let connection = Spec::from_document(any_spec).and_then(|spec| connection_of(&node, &spec));
    let connection = connection.map_err(|problem| Code::BadRequest.because(problem))?;
    let topics = node.topics.kafka.topics(&connection).await;
    Ok(Json(topics.map_err(|cause| Code::KafkaUnavailable.because(cause))?))
}

/// Kafka's client takes any text for a host name, so a malformed request would look like brokers that are down.
fn are_addresses(brokers: &str) -> bool {
    let is_address = |entry: &str| match entry.rsplit_once(':') {
        Some((host, port)) => !host.is_empty() && port.parse::<u16>().is_ok(),
        None => false,
    };
    let entries: Vec<&str> = brokers.split([',', ' ']).map(str::trim).filter(|entry| !entry.is_empty()).collect();
    !entries.is_empty() && entries.into_iter().all(is_address)
}

fn connection_of(node: &Node, spec: &Spec) -> Result<Connection, String> {
    let connection = node.topics.of(spec)?.connection;
    check_connection(&connection).map(|()| connection)
}

async fn preview(State(node): Shared, Query(query): Query<PreviewQuery>, text: Bytes) -> Answer<Preview> {
    let ParsedSpec { spec, .. } = parse(&text).map_err(invalid)?;
    connection_of(&node, &spec).map_err(invalid)?;
    Ok(Json(crate::preview::of(&node.topics, spec, query.topic.as_deref()).await?))
}

/// Checks all that can be checked with no network, as `stoplog apply` does before it calls.
fn parse(text: &Bytes) -> Result<ParsedSpec, String> {
    let (mut document, mut warnings) = (document(text)?, Vec::new());
    if stoplog_druid::is_druid(&document) {
        let translation = stoplog_druid::translate(document)
            .map_err(|refusals| format!("this Druid spec cannot be translated: {}", refusals.join("; ")))?;
        (document, warnings) = (translation.document, translation.warnings);
    }
    let spec = Spec::from_document(document.clone())?;
    stoplog_decode::check(&spec)?;
    let toml = to_toml(document).map_err(|cause| format!("it cannot be written as TOML: {cause}"))?;
    Ok(ParsedSpec { spec, toml, warnings })
}

#[cfg(test)]
mod tests {
    use super::are_addresses;

    #[test]
    fn each_broker_needs_a_host_and_a_port() {
        for brokers in ["localhost:9092", "a:1, b:2,", "[::1]:9092", "PLAINTEXT://a:9092"] {
            assert!(are_addresses(brokers), "{brokers}");
        }
        for brokers in ["", ",", "0", "a:", ":1", "a:70000", "a:1,b"] {
            assert!(!are_addresses(brokers), "{brokers}");
        }
    }
}
