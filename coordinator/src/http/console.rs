//! Serves the console, which is built into the binary.

use std::sync::Arc;

use axum::Router;

use crate::Node;

pub(super) fn router() -> Router<Arc<Node>> {
    Router::new()
}
