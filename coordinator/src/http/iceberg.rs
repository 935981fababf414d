//! The read-only Iceberg REST catalog.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stoplog_model::segment::TableKind;
use stoplog_model::spec::Identifier;
use stoplog_model::{Refusal, state};

use super::Shared;
use super::errors::Failure;
use crate::Node;
use crate::refusals::warehouse_unavailable;

const ENDPOINTS: [&str; 6] = [
    "GET /v1/{prefix}/namespaces",
    "GET /v1/{prefix}/namespaces/{namespace}",
    "HEAD /v1/{prefix}/namespaces/{namespace}",
    "GET /v1/{prefix}/namespaces/{namespace}/tables",
    "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}",
];

/// The protocol's own, and the dot that some engines send. No level has a dot in it.
const LEVEL_SEPARATORS: [char; 2] = ['\u{1f}', '.'];

enum Error {
    /// In the catalog protocol's own shape: a status, an exception's name and a message.
    Catalog(StatusCode, &'static str, String),
    Cluster(Refusal),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Cluster(refusal)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        match self {
            Self::Catalog(status, kind, message) => {
                (status, Json(json!({ "error": { "message": message, "type": kind, "code": status.as_u16() } })))
                    .into_response()
            }
            Self::Cluster(refusal) => Failure(refusal).into_response(),
        }
    }
}

/// Iceberg's metadata columns. Spark refuses to read a table's own column if it has one of these names.
const RESERVED_IN_SPARK: [&str; 7] =
    ["_partition", "_file", "_pos", "_deleted", "_spec_id", "_row_id", "_last_updated_sequence_number"];

pub(super) fn router() -> Router<Arc<Node>> {
    catalog("/iceberg", &[]).merge(catalog("/iceberg/spark", &RESERVED_IN_SPARK))
}

fn catalog(base: &str, reserved: &'static [&str]) -> Router<Arc<Node>> {
    let load = async move |node, path| load(node, path, reserved).await;
    let config = async || Json(json!({ "defaults": {}, "overrides": {}, "endpoints": ENDPOINTS }));
    let namespace_exists = async |node, path| namespace(node, path).await.map(|_| StatusCode::NO_CONTENT);
    let table_exists = async move |node, path| load(node, path).await.map(|_| StatusCode::NO_CONTENT);
    Router::new()
        .route(&format!("{base}/v1/config"), get(config))
        .route(&format!("{base}/v1/namespaces"), get(namespaces))
        .route(&format!("{base}/v1/namespaces/{{namespace}}"), get(namespace).head(namespace_exists))
        .route(&format!("{base}/v1/namespaces/{{namespace}}/tables"), get(tables))
        .route(&format!("{base}/v1/namespaces/{{namespace}}/tables/{{table}}"), get(load).head(table_exists))
        .method_not_allowed_fallback(async || {
            Error::Catalog(
                StatusCode::METHOD_NOT_ALLOWED,
                "UnsupportedOperationException",
                "this catalog is read-only".into(),
            )
        })
}

/// Each table of this catalog, with its metadata file.
fn own_tables(state: &state::State) -> impl Iterator<Item = (Identifier, &String)> {
    let own = state.supervisors.values().filter(|supervisor| supervisor.has_table() && !supervisor.has_outside_table());
    own.flat_map(|supervisor| {
        let table = |kind| Some((supervisor.spec.identifier(kind), supervisor.table.files(kind).metadata.as_ref()?));
        TableKind::ALL.into_iter().filter_map(table)
    })
}

/// The two default namespaces, those of the tables, and every outer level of these.
fn all_namespaces(state: &state::State) -> BTreeSet<Vec<String>> {
    let mut namespaces = BTreeSet::from(TableKind::ALL.map(|kind| vec![kind.namespace().to_owned()]));
    for (Identifier { namespace, .. }, _) in own_tables(state) {
        namespaces.extend((1..=namespace.len()).map(|depth| namespace[..depth].to_vec()));
    }
    namespaces
}

fn levels_of(namespace: &str) -> Vec<String> {
    namespace.split(LEVEL_SEPARATORS).map(String::from).collect()
}

fn existing_namespace(state: &state::State, name: &str) -> Result<Vec<String>, Error> {
    all_namespaces(state).take(&levels_of(name)).ok_or_else(|| {
        Error::Catalog(StatusCode::NOT_FOUND, "NoSuchNamespaceException", format!("there is no namespace {name:?}"))
    })
}

#[derive(Deserialize)]
struct Parent {
    parent: Option<String>,
}

async fn namespaces(State(node): Shared, Query(query): Query<Parent>) -> Result<Json<Value>, Error> {
    let state = node.consensus.current().await?;
    let parent = query.parent.filter(|parent| !parent.is_empty());
    let parent = parent.map(|parent| existing_namespace(&state, &parent)).transpose()?.unwrap_or_default();
    let mut children = all_namespaces(&state);
    children.retain(|levels| levels.len() == parent.len() + 1 && levels.starts_with(&parent));
    Ok(Json(json!({ "namespaces": children })))
}

async fn namespace(State(node): Shared, Path(name): Path<String>) -> Result<Json<Value>, Error> {
    let state = node.consensus.current().await?;
    Ok(Json(json!({ "namespace": existing_namespace(&state, &name)?, "properties": {} })))
}

async fn tables(State(node): Shared, Path(namespace): Path<String>) -> Result<Json<Value>, Error> {
    let state = node.consensus.current().await?;
    let namespace = existing_namespace(&state, &namespace)?;
    let all = own_tables(&state).map(|(identifier, _)| identifier);
    let identifiers: Vec<_> = all.filter(|identifier| identifier.namespace == namespace).collect();
    Ok(Json(json!({ "identifiers": identifiers })))
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata_location: String,
    metadata: Value,
    config: Value,
}

async fn load(
    State(node): Shared,
    Path((namespace, name)): Path<(String, String)>,
    reserved: &[&str],
) -> Result<Json<Loaded>, Error> {
    let state = node.consensus.current().await?;
    let wanted = Identifier { namespace: levels_of(&namespace), name: name.clone() };
    let (_, path) = own_tables(&state).find(|(identifier, _)| *identifier == wanted).ok_or_else(|| {
        Error::Catalog(
            StatusCode::NOT_FOUND,
            "NoSuchTableException",
            format!("there is no table {name:?} in {namespace:?}"),
        )
    })?;
    let bytes = node.store.warehouse()?.get(path).await.map_err(warehouse_unavailable)?;
    let mut metadata = serde_json::from_slice(&bytes)
        .map_err(|cause| warehouse_unavailable(format!("{path} is not JSON: {cause}")))?;
    rename(&mut metadata, reserved);
    Ok(Json(Loaded { metadata_location: node.store.warehouse()?.uri(path), metadata, config: json!({}) }))
}

/// Appends underscores to the columns with reserved names. Files are read by field id, so they need no change.
fn rename(metadata: &mut Value, reserved: &[&str]) {
    let schemas = metadata.get_mut("schemas").and_then(Value::as_array_mut).into_iter().flatten();
    for fields in schemas.filter_map(|schema| schema.get_mut("fields")?.as_array_mut()) {
        for name in reserved {
            let find = |name: &str| fields.iter().position(|field| field["name"] == name);
            let mut names = (1..).map(|count| format!("{name}{}", "_".repeat(count)));
            if let Some((at, free)) = find(name).zip(names.find(|name| find(name).is_none())) {
                fields[at]["name"] = free.into();
            }
        }
    }
}
