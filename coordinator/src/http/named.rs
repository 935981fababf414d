//! The supervisor that a route is about: the one in its path, or with `?topic=` the child that reads that topic.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use serde::Deserialize;
use stoplog_model::Code;

use super::errors::Failure;
use crate::Node;

pub(super) struct Named(pub String);

#[derive(Deserialize)]
struct TopicQuery {
    topic: Option<String>,
}

impl FromRequestParts<Arc<Node>> for Named {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, node: &Arc<Node>) -> Result<Self, Failure> {
        let path = Path::<String>::from_request_parts(parts, node).await;
        let Path(name) = path.map_err(|rejection| Code::BadRequest.because(rejection.body_text()))?;
        let query = Query::<TopicQuery>::try_from_uri(&parts.uri);
        let Query(query) = query.map_err(|rejection| Code::BadRequest.because(rejection.body_text()))?;
        Ok(Self(match query.topic {
            Some(topic) => node.consensus.current().await?.reader_of(&name, &topic)?.into(),
            None => name,
        }))
    }
}
