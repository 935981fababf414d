//! Calls a coordinator's routes with no socket.

use async_trait::async_trait;
use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, Response};
use stoplog_client::Transport;
use tower::ServiceExt;

/// Every address leads to this router.
pub struct InProcess(pub Router);

#[async_trait]
impl Transport for InProcess {
    async fn send(&self, _: &str, request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        let Ok(response) = self.0.clone().oneshot(request.map(Body::from)).await;
        let (parts, body) = response.into_parts();
        Ok(Response::from_parts(parts, to_bytes(body, usize::MAX).await.map_err(|cause| cause.to_string())?))
    }
}
