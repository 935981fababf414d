//! Keeps web pages elsewhere from steering a node that listens on loopback without tokens.
//!
//! A page can point a name of its own at 127.0.0.1, and its browser then lets it read and post there. Its requests
//! still carry that name, so the node answers only to its own.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;
use stoplog_coordinator::unauthenticated;
use stoplog_model::Code;

#[derive(Clone)]
pub struct HostNames(Arc<[String]>);

/// The name in `host`, `host:port` or a URL.
fn name_in(address: &str) -> Option<String> {
    let authority: Authority = address.rsplit("://").next()?.trim_end_matches('/').parse().ok()?;
    Some(authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_lowercase())
}

impl HostNames {
    pub fn of<'a>(addresses: impl IntoIterator<Item = &'a String>) -> Self {
        Self(addresses.into_iter().filter_map(|address| name_in(address)).collect())
    }

    /// No page can make an IP address, or a name under `localhost`, its own.
    fn include(&self, host: &str) -> bool {
        name_in(host).is_some_and(|name| {
            name.parse::<IpAddr>().is_ok() || name.rsplit('.').next() == Some("localhost") || self.0.contains(&name)
        })
    }

    /// A browser does not mark every request from another site as such, but it always gives a post its `origin`.
    fn is_own_page(&self, origin: &str, host: Option<&str>) -> bool {
        name_in(origin).is_some_and(|name| self.0.contains(&name) || host.and_then(name_in) == Some(name))
    }
}

pub async fn guard(State(names): State<HostNames>, request: Request, next: Next) -> Response {
    let header = request.headers().get(HOST).map(|host| String::from_utf8_lossy(host.as_bytes()));
    let host = header.or(request.uri().host().map(Into::into));
    let origin = request.headers().get(ORIGIN).map(|origin| String::from_utf8_lossy(origin.as_bytes()));
    if origin.is_some_and(|origin| !names.is_own_page(&origin, host.as_deref())) {
        return unauthenticated(Code::Forbidden.because("a page of another site may not use a node without tokens"));
    }
    // Nodes may call each other by any name. Those routes take only posts, to which a browser adds its origin.
    let is_from_node = request.uri().path().starts_with("/internal/") && !request.headers().contains_key(ORIGIN);
    match host.filter(|host| !is_from_node && !names.include(host)) {
        None => next.run(request).await,
        Some(host) => unauthenticated(Code::Forbidden.because(format!(
            "this node has no tokens, so it answers only to its own names, and {host:?} is none of them; add it to \
             `host_names` in the node's config"
        ))),
    }
}
