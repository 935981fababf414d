//! Carries a request to a real catalog, with the node's login.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequestBody;
use stoplog_client::Transport;
use stoplog_config::Secret;
use stoplog_config::catalog::{Catalog, SigV4};
use stoplog_login::Tokens;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_BYTES_MAX: usize = 256 << 20;

/// Iceberg's status for a token that has expired.
const AUTHENTICATION_TIMEOUT: u16 = 419;

struct Connection {
    http: reqwest::Client,
    headers: HeaderMap,
    login: Login,
    /// What a refusal must not repeat.
    secrets: Vec<Secret>,
}

enum Login {
    None,
    Token(Secret),
    OAuth(Box<Tokens>),
    SigV4(SigV4, AwsCredentialProvider),
}

pub(crate) fn connect(settings: &Catalog) -> Result<Arc<dyn Transport>, String> {
    let login = match (&settings.token, settings.oauth(), &settings.sigv4) {
        (Some(token), _, _) => Login::Token(token.clone()),
        (_, Some(oauth), _) => Login::OAuth(Box::new(Tokens::oauth(&oauth)?)),
        (_, _, Some(sigv4)) => Login::SigV4(sigv4.clone(), stoplog_login::aws_credentials(&sigv4.region)?),
        _ => Login::None,
    };
    let mut headers = HeaderMap::new();
    for (name, value) in &settings.headers {
        let name = HeaderName::try_from(name).map_err(|_| format!("`headers`: {name:?} is not a header's name"))?;
        headers.insert(name, secret_header(value.reveal())?);
    }
    let http = stoplog_login::http_client(settings.base_uri(), settings.ca.as_deref())?;
    let http = http.connect_timeout(CONNECT_TIMEOUT).build().map_err(|cause| root_cause(&cause))?;
    Ok(Arc::new(Connection { http, headers, login, secrets: settings.headers.values().cloned().collect() }))
}

#[async_trait]
impl Transport for Connection {
    async fn send(&self, address: &str, mut request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        *request.uri_mut() = format!("{address}{}", request.uri()).parse().map_err(|_| "its `uri` is not a URL")?;
        request.headers_mut().extend(self.headers.clone());
        match &self.login {
            Login::None => self.exchange(request, None).await,
            Login::Token(token) => self.exchange_as_bearer(request, token).await,
            Login::OAuth(tokens) => self.exchange_with_renewal(request, tokens).await,
            Login::SigV4(sigv4, credentials) => self.exchange_signed(request, sigv4, credentials).await,
        }
    }
}

impl Connection {
    /// A request whose token was refused has had no effect, so it is safe to send it again with a new one.
    async fn exchange_with_renewal(&self, request: Request<Bytes>, tokens: &Tokens) -> Result<Response<Bytes>, String> {
        let token = tokens.current().await?;
        let answer = self.exchange_as_bearer(request.clone(), &token.value).await?;
        if answer.status() != StatusCode::UNAUTHORIZED && answer.status() != AUTHENTICATION_TIMEOUT {
            return Ok(answer);
        }
        tokens.refused(&token).await;
        let renewed = tokens.current().await?;
        if renewed.value == token.value { Ok(answer) } else { self.exchange_as_bearer(request, &renewed.value).await }
    }

    async fn exchange_as_bearer(&self, mut request: Request<Bytes>, token: &Secret) -> Result<Response<Bytes>, String> {
        let token = token.reveal().trim();
        request.headers_mut().insert(AUTHORIZATION, secret_header(&format!("Bearer {token}"))?);
        self.exchange(request, Some(token)).await
    }

    async fn exchange_signed(
        &self,
        mut request: Request<Bytes>,
        sigv4: &SigV4,
        credentials: &AwsCredentialProvider,
    ) -> Result<Response<Bytes>, String> {
        let credential = credentials.get_credential().await;
        let credential = credential.map_err(|cause| format!("there are no AWS credentials to sign with: {cause}"))?;
        let mut signed = request.clone().map(HttpRequestBody::from);
        let authorizer = AwsAuthorizer::new(&credential, &sigv4.service, &sigv4.region);
        authorizer.try_authorize(&mut signed, None).map_err(|cause| format!("cannot sign the request: {cause}"))?;
        *request.headers_mut() = std::mem::take(signed.headers_mut());
        self.exchange(request, credential.token.as_deref()).await
    }

    /// `token` is the secret that this request carries.
    async fn exchange(&self, request: Request<Bytes>, token: Option<&str>) -> Result<Response<Bytes>, String> {
        let (parts, body) = request.into_parts();
        let sending = self.http.request(parts.method, parts.uri.to_string()).headers(parts.headers).body(body).send();
        let mut answer = sending.await.map_err(|cause| root_cause(&cause))?;
        let mut body = BytesMut::new();
        while let Some(chunk) = answer.chunk().await.map_err(|cause| root_cause(&cause))? {
            if body.len() + chunk.len() > ANSWER_BYTES_MAX {
                return Err(format!("its answer is longer than {} MiB", ANSWER_BYTES_MAX >> 20));
            }
            body.extend_from_slice(&chunk);
        }
        let body = if answer.status().is_success() { body.freeze() } else { self.without_secrets(&body, token) };
        let mut response = Response::new(body);
        *response.status_mut() = answer.status();
        Ok(response)
    }

    /// A server may quote the request that it refuses. Only these messages of a refusal are ever shown.
    fn without_secrets(&self, body: &[u8], token: Option<&str>) -> Bytes {
        let secrets = self.secrets.iter().map(Secret::reveal).chain(token).filter(|secret| !secret.is_empty());
        let mut body: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        for place in ["/error/message", "/message"] {
            if let Some(serde_json::Value::String(text)) = body.pointer_mut(place) {
                *text = secrets.clone().fold(std::mem::take(text), |text, secret| text.replace(secret, "<secret>"));
            }
        }
        body.to_string().into()
    }
}

fn secret_header(text: &str) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::from_str(text).map_err(|_| "a token or a header has a character that HTTP forbids")?;
    value.set_sensitive(true);
    Ok(value)
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default()
}
