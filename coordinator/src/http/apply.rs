//! The route that applies a spec.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::Method;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use stoplog_kafka::check_connection;
use stoplog_model::Code;
use stoplog_model::api::{Applied, Change};
use stoplog_model::command::{Command, Reply};
use stoplog_model::spec::{Position, Spec};
use tokio::time::timeout;

use super::Shared;
use super::errors::{Answer, document};
use super::routes::Routes;
use crate::Node;
use crate::decider::Asker;
use crate::leader::foreign_offsets;

/// A spec is applied whether or not Kafka answers. What it did not say in time, the status says later.
const KAFKA_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Deserialize, JsonSchema)]
struct ApplyQuery {
    /// Only says what would change.
    #[serde(default)]
    dry_run: bool,
}

pub(super) fn routes(routes: &mut Routes) {
    routes
        .add(Method::PUT, "/v1/supervisors/{name}", "Applies a spec; the same spec again changes nothing", apply)
        .query::<ApplyQuery>()
        .body::<Spec>()
        .answers::<Applied>();
}

async fn apply(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Path(name): Path<String>,
    Query(query): Query<ApplyQuery>,
    text: Bytes,
) -> Answer<Applied> {
    let read = || {
        let mut document = document(&text)?;
        if let Some(keys) = document.as_object_mut() {
            keys.entry("name").or_insert(name.as_str().into());
        }
        let spec = Spec::from_document(document)?;
        if spec.name != name {
            return Err(format!("name: the spec says {:?}, but the route says {name:?}", spec.name));
        }
        check_connection(&node.topics.of(&spec)?.connection)?;
        stoplog_decode::check(&spec).map(|()| spec)
    };
    let spec = read().map_err(|problem| Code::InvalidSpec.because(problem))?;
    let warnings = timeout(KAFKA_PATIENCE, kafka_warnings(&node, &spec)).await.unwrap_or_default();
    match node.decider.submit(&asker, Command::Apply { spec: Box::new(spec), dry_run: query.dry_run }).await? {
        (Reply::Applied(mut applied), _) => {
            applied.warnings.extend(warnings);
            Ok(Json(applied))
        }
        // A repeat, of a request that changed something.
        (_, state) => {
            let change = if state.supervisors.get(&name).is_some_and(|supervisor| supervisor.spec_version > 1) {
                Change::Updated
            } else {
                Change::Created
            };
            Ok(Json(Applied { name, change, dry_run: false, differences: Vec::new(), warnings: Vec::new() }))
        }
    }
}

/// What only Kafka can tell about the `start` and the `consumer_group` that a spec brings.
async fn kafka_warnings(node: &Node, spec: &Spec) -> Vec<String> {
    let existing = node.consensus.applied().supervisors.get(&spec.name).cloned();
    let mut warnings = Vec::new();
    let has_started = existing.as_ref().is_some_and(|supervisor| supervisor.source.epoch > 0);
    if !has_started && matches!(spec.source.start, Position::Offsets(_) | Position::Group(_)) {
        warnings.extend(node.topics.start_problem(spec).await.unwrap_or_default());
    }
    let is_new_group = existing.is_none_or(|supervisor| supervisor.spec.consumer_group() != spec.consumer_group());
    if is_new_group && let Ok(topic) = node.topics.of(spec) {
        warnings.extend(foreign_offsets(&*node.topics.kafka, &topic, spec).await.unwrap_or_default());
    }
    warnings
}
