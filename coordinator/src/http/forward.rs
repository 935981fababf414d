//! Brings a request to the leader. Only a leader that a quorum confirms ever answers from its state.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, TRANSFER_ENCODING};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use stoplog_client::IDEMPOTENCY_KEY;
use stoplog_model::Code;
use stoplog_model::api::ErrorBody;
use tokio::time::{Instant, sleep};

use super::Shared;
use super::access::Buffered;
use super::errors::Failure;
use crate::Node;
use crate::decider::Asker;
use crate::refusals::{no_quorum, not_initialized};

/// Marks a request that has been passed on once, and is not to be again.
const FORWARDED: &str = "stoplog-forwarded";

const LOOK_AGAIN: Duration = Duration::from_millis(20);

pub(super) async fn to_leader(State(node): Shared, request: Request, next: Next) -> Result<Response, Failure> {
    node.consensus.cluster().ok_or_else(not_initialized)?;
    let (parts, _) = request.into_parts();
    let body = parts.extensions.get::<Buffered>().map(|body| body.0.clone()).unwrap_or_default();
    // Long enough to ride out an election.
    let patience =
        if parts.headers.contains_key(FORWARDED) { Duration::ZERO } else { node.config.election_timeout.0 * 4 };
    let deadline = Instant::now() + patience;
    loop {
        let failure = match node.consensus.leader() {
            Some((id, _)) if id == node.consensus.id() => {
                let response = answer(&node, &next, &parts, &body).await;
                if response.status() != StatusCode::SERVICE_UNAVAILABLE || node.consensus.raft.is_leader() {
                    return Ok(response);
                }
                "this node is no longer the leader".into()
            }
            Some((id, leader)) if !patience.is_zero() => {
                match send(&node, id, &leader.address, &parts, body.clone()).await {
                    Ok(response) => return Ok(response),
                    Err(cause) => format!("the leader was {}: {cause}", leader.name),
                }
            }
            _ => "no leader is known".into(),
        };
        if Instant::now() >= deadline {
            return Err(no_quorum(failure).into());
        }
        sleep(LOOK_AGAIN).await;
    }
}

/// A copy of the request may take effect while this one is checked, and so be the cause of its refusal. It is then
/// answered again, as the repeat that it has become.
async fn answer(node: &Node, next: &Next, parts: &Parts, body: &Bytes) -> Response {
    let key = parts.extensions.get::<Asker>().and_then(|asker| asker.request);
    let is_repeat = || node.consensus.applied().has_answered(key);
    let run = || next.clone().run(Request::from_parts(parts.clone(), Body::from(body.clone())));
    let was_repeat = is_repeat();
    let response = run().await;
    if response.status().is_client_error() && !was_repeat && is_repeat() { run().await } else { response }
}

async fn send(node: &Node, leader: u64, address: &str, parts: &Parts, body: Bytes) -> Result<Response, String> {
    let mut request = axum::http::Request::new(body);
    *request.method_mut() = parts.method.clone();
    *request.uri_mut() = parts.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
    request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
    for name in [AUTHORIZATION.as_str(), CONTENT_TYPE.as_str(), IDEMPOTENCY_KEY] {
        request.headers_mut().extend(
            parts.headers.iter().filter(|(other, _)| *other == name).map(|(name, value)| (name.clone(), value.clone())),
        );
    }
    // An answer may take long, so what ends the wait is the leader going silent or being replaced.
    let gone = async {
        sleep(node.config.election_timeout.0).await;
        while node.consensus.leader().is_some_and(|(id, _)| id == leader) && node.consensus.is_in_touch() {
            sleep(LOOK_AGAIN).await;
        }
    };
    let mut response = tokio::select! {
        biased;
        response = node.members.transport.send(address, request) => response?,
        () = gone => return Err("it has gone silent".into()),
    };
    if !response.status().is_success()
        && let Ok(refused) = serde_json::from_slice::<ErrorBody>(response.body())
        && matches!(refused.error.code, Code::NoQuorum | Code::NotInitialized)
    {
        return Err("it cannot confirm that it still leads".into());
    }
    response.headers_mut().remove(CONNECTION);
    response.headers_mut().remove(TRANSFER_ENCODING);
    Ok(response.map(Body::from))
}
