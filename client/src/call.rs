//! One request, and its answer.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use stoplog_config::Secret;
use stoplog_model::format::FormatError;
use stoplog_model::{Code, Refusal, codec};

use crate::{Error, IDEMPOTENCY_KEY};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Clone, Debug)]
pub struct Call {
    method: Method,
    /// The path and the query, escaped.
    target: String,
    body: Option<(&'static str, Bytes)>,
    pub(crate) timeout: Duration,
    pub(crate) patience: Duration,
}

impl Call {
    /// A call under `/v1`. Each of `segments` is escaped, so a name cannot change the route.
    fn api(method: Method, segments: &[&str]) -> Self {
        let path: String =
            segments.iter().map(|segment| format!("/{}", utf8_percent_encode(segment, ESCAPED))).collect();
        let (timeout, patience) = (Duration::from_secs(15), Duration::from_secs(10));
        Self { method, target: format!("/v1{path}"), body: None, timeout, patience }
    }

    pub fn get(segments: &[&str]) -> Self {
        Self::api(Method::GET, segments)
    }

    pub fn post(segments: &[&str]) -> Self {
        Self::api(Method::POST, segments)
    }

    pub fn put(segments: &[&str]) -> Self {
        Self::api(Method::PUT, segments)
    }

    pub fn delete(segments: &[&str]) -> Self {
        Self::api(Method::DELETE, segments)
    }

    /// A call between nodes, in a frame of version 1.
    pub fn internal(route: &str, message: &impl Serialize) -> Self {
        Self::framed(route, codec::encode(1, message))
    }

    /// A call between nodes that is in its frame already.
    pub fn framed(route: &str, frame: Vec<u8>) -> Self {
        Self { target: route.into(), body: Some(("application/octet-stream", frame.into())), ..Self::post(&[]) }
    }

    /// Adds a query parameter, unless it is None.
    pub fn query(mut self, key: &str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value {
            let separator = if self.target.contains('?') { '&' } else { '?' };
            self.target += &format!("{separator}{key}={}", utf8_percent_encode(&value.to_string(), ESCAPED));
        }
        self
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("every request is JSON");
        Self { body: Some(("application/json", body.into())), ..self }
    }

    /// How long one attempt may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long after the first attempt another round may begin.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub(crate) fn request(&self, token: Option<&Secret>, key: &str) -> Result<http::Request<Bytes>, Refusal> {
        let mut request = http::Request::builder().method(&self.method).uri(&self.target);
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.reveal().trim()));
        }
        if self.method != Method::GET {
            request = request.header(IDEMPOTENCY_KEY, key);
        }
        if let Some((content_type, _)) = self.body {
            request = request.header(CONTENT_TYPE, content_type);
        }
        let body = self.body.clone().map(|(_, body)| body).unwrap_or_default();
        request
            .body(body)
            .map_err(|cause| Code::BadRequest.because(format!("the request or the token cannot be sent: {cause}")))
    }
}

/// An answer with a 2xx status.
#[derive(Debug)]
pub struct Reply(pub http::Response<Bytes>);

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(self.0.body()).map_err(|cause| Error::Garbled(cause.to_string()))
    }

    /// The answer to a [`Call::internal`].
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.unframe(|frame| codec::decode(1, frame))
    }

    /// The answer to a [`Call::framed`].
    pub fn unframe<T>(&self, decode: impl FnOnce(&[u8]) -> Result<T, FormatError>) -> Result<T, Error> {
        decode(self.0.body()).map_err(|cause| Error::Garbled(cause.to_string()))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.headers().get(name)?.to_str().ok()
    }
}
