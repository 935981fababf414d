//! Checks a request's token and size, and works out who is asking.

use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH};
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use stoplog_client::IDEMPOTENCY_KEY;
use stoplog_config::trust::{Role, Tokens};
use stoplog_model::{Code, Hash, Refusal, RequestKey};

use super::errors::Failure;
use crate::Node;
use crate::decider::Asker;

const BODY_BYTES_MAX: usize = 1 << 20;

/// An offer may name tens of thousands of files.
const WORKER_BODY_BYTES_MAX: usize = 64 << 20;

/// A snapshot is sent whole.
const NODE_BODY_BYTES_MAX: usize = 1 << 30;

/// The request's body, kept so that the request can be sent on, or tried again.
#[derive(Clone)]
pub(super) struct Buffered(pub Bytes);

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

/// The name of the token that a request presents, if its role allows `needed`. With no tokens, all is allowed.
pub fn authenticate<'a>(tokens: &'a Tokens, headers: &HeaderMap, needed: Role) -> Result<&'a str, Refusal> {
    if tokens.0.is_empty() {
        return Ok("anonymous");
    }
    match bearer(headers).map(|secret| tokens.find(secret)) {
        None => Err(Code::Unauthenticated
            .because("this cluster needs a token; set STOPLOG_TOKEN, or send `Authorization: Bearer ...`")),
        Some(None) => Err(Code::Unauthenticated.because("the token is not one of this cluster's")),
        Some(Some((name, role))) if role.allows(needed) => Ok(name),
        Some(Some((name, role))) => {
            Err(Code::Forbidden.because(format!("this needs the role `{needed}`, and the token `{name}` has `{role}`")))
        }
    }
}

/// The response to a request that [`authenticate`] refused.
pub fn unauthenticated(refusal: Refusal) -> Response {
    Failure(refusal).into_response()
}

/// Where `role` is `read`, any method that can change something needs `admin`.
pub(super) async fn guard(
    State((node, role)): State<(Arc<Node>, Role)>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let (mut parts, body) = request.into_parts();
    let is_reading = [Method::GET, Method::HEAD].contains(&parts.method);
    let role = if role == Role::Read && !is_reading { Role::Admin } else { role };
    let actor = authenticate(&node.config.tokens, &parts.headers, role)?;
    // Without tokens, any page that the operator's browser has open could otherwise post to loopback.
    if role != Role::Read && is_from_another_site(&parts.headers) {
        return Err(Code::Forbidden.because("a page of another site may not change this cluster").into());
    }
    let most = match role {
        Role::Read | Role::Admin => BODY_BYTES_MAX,
        Role::Worker => WORKER_BODY_BYTES_MAX,
        Role::Node => NODE_BODY_BYTES_MAX,
    };
    let too_large =
        || Code::TooLarge.because(format!("the request's body is cut short, or over the limit of {most} bytes"));
    if stated_length(&parts.headers).is_some_and(|length| length > most) {
        return Err(too_large().into());
    }
    let body = to_bytes(body, most).await.map_err(|_| too_large())?;

    let request = if role == Role::Admin {
        // A request without a key is given one, since this node may itself have to send it twice.
        let key = parts.headers.entry(IDEMPOTENCY_KEY).or_insert_with(|| HeaderValue::from(node.host.random()));
        let target = parts.uri.path_and_query().map_or("", |target| target.as_str());
        let asked = format!("{} {target} ", parts.method);
        Some(RequestKey {
            key: Hash::of(&[actor.as_bytes(), &[0], key.as_bytes()]),
            content: Hash::of(&[asked.as_bytes(), &body]),
        })
    } else {
        None
    };
    parts.extensions.insert(Asker { actor: actor.into(), request });
    parts.extensions.insert(Buffered(body.clone()));
    Ok(next.run(Request::from_parts(parts, Body::from(body))).await)
}

fn is_from_another_site(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
}

fn stated_length(headers: &HeaderMap) -> Option<usize> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
