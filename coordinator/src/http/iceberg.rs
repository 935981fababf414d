//! The read-only Iceberg REST catalog.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stoplog_model::Refusal;
use stoplog_model::segment::TableKind;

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
    let namespace =
        async |Path(name): Path<String>| kind(&name).map(|_| Json(json!({ "namespace": [name], "properties": {} })));
    let namespace_exists = async |Path(name): Path<String>| kind(&name).map(|_| StatusCode::NO_CONTENT);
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

fn kind(namespace: &str) -> Result<TableKind, Error> {
    let unknown = || {
        Error::Catalog(
            StatusCode::NOT_FOUND,
            "NoSuchNamespaceException",
            format!("there is no namespace {namespace:?}"),
        )
    };
    TableKind::ALL.into_iter().find(|kind| kind.namespace() == namespace).ok_or_else(unknown)
}

#[derive(Deserialize)]
struct Parent {
    parent: Option<String>,
}

async fn namespaces(Query(query): Query<Parent>) -> Result<Json<Value>, Error> {
    let parent = query.parent.filter(|parent| !parent.is_empty()).map(|parent| kind(&parent)).transpose()?;
    let children: Vec<_> = TableKind::ALL.iter().filter(|_| parent.is_none()).map(|kind| [kind.namespace()]).collect();
    Ok(Json(json!({ "namespaces": children })))
}

async fn tables(State(node): Shared, Path(namespace): Path<String>) -> Result<Json<Value>, Error> {
    let (kind, state) = (kind(&namespace)?, node.consensus.current().await?);
    let projected = state.supervisors.values().filter(|supervisor| supervisor.table.files(kind).metadata.is_some());
    let identifiers: Vec<_> =
        projected.map(|supervisor| json!({ "namespace": [namespace], "name": supervisor.name() })).collect();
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
    let path = kind(&namespace).ok().and_then(|kind| state.supervisors.get(&name)?.table.files(kind).metadata.as_ref());
    let path = path.ok_or_else(|| {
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
