//! Every error has one shape: `{"error": {"code", "message"}}`.

use axum::Json;
use axum::body::{Bytes, to_bytes};
use axum::http::StatusCode;
use axum::http::header::{ALLOW, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use stoplog_config::{document, text};
use stoplog_model::api::ErrorBody;
use stoplog_model::{Code, Refusal};

pub(crate) struct Failure(pub Refusal);

pub(super) type Answer<T> = Result<Json<T>, Failure>;

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let code = self.0.code;
        let status = StatusCode::from_u16(code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let challenge = (code == Code::Unauthenticated).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(ErrorBody { error: self.0 })).into_response()
    }
}

/// Gives that shape to what the router and its extractors refuse by themselves.
pub(super) async fn into_shape(response: Response) -> Response {
    let is_json =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (parts, body) = response.into_parts();
    let refusal = match parts.status {
        StatusCode::NOT_FOUND => Code::NotFound.because("there is no such route; /openapi.json lists them"),
        StatusCode::METHOD_NOT_ALLOWED => Code::MethodNotAllowed.because("the route does not take this method"),
        _ => Code::BadRequest.because(String::from_utf8_lossy(&to_bytes(body, 4_096).await.unwrap_or_default())),
    };
    (parts.headers.get(ALLOW).map(|allow| [(ALLOW, allow.clone())]), Failure(refusal)).into_response()
}

/// A JSON or TOML body, whatever its content type says.
pub(super) fn document(body: &Bytes) -> Result<Value, String> {
    document::parse(&text::decode(body)?)
}

pub(super) fn body<T: DeserializeOwned>(body: &Bytes) -> Result<T, Refusal> {
    document(body)
        .and_then(document::read)
        .map_err(|problem| Code::BadRequest.because(format!("the request's body: {problem}")))
}
