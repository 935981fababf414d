//! OAuth 2.0's client credentials grant (RFC 6749, section 4.4).

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::{Client, StatusCode, Url};
use serde_json::Value;
use stoplog_config::Secret;
use stoplog_config::connection::OAuth;
use tokio::time::Instant;
use url::form_urlencoded::byte_serialize;

use crate::{Token, http_client};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES_MAX: usize = 1 << 20;

/// For a token whose issuer does not say how long it lasts.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(300);

/// The standard's error codes, and what to do about each. An issuer's own words may quote the request, and with it
/// the secret, so only these are repeated.
const REFUSALS: [(&str, &str); 7] = [
    ("invalid_client", "check the client's id and secret"),
    ("invalid_grant", "check the client's id and secret"),
    ("invalid_request", "check the scope and the audience"),
    ("invalid_scope", "check the scope"),
    ("access_denied", "check the client's id and secret, and the audience"),
    ("unauthorized_client", "check the client's id and secret, and that it may use the client credentials grant"),
    ("unsupported_grant_type", "allow the client credentials grant"),
];

pub(crate) struct Issuer {
    http: Client,
    url: Url,
    settings: OAuth,
    /// Issuers take the secret in the form or by HTTP's Basic scheme. This is the way that last worked.
    takes_basic: AtomicBool,
}

struct Answer {
    status: StatusCode,
    /// Null unless it is JSON.
    body: Value,
}

impl Issuer {
    pub fn new(settings: &OAuth) -> Result<Self, String> {
        let url = Url::parse(settings.token_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the OAuth token URL is not an http or https URL")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the OAuth token URL holds a user name or password; give the client's id and secret".into());
        }
        let http = http_client(url.as_str(), settings.ca.as_deref())?
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .pool_max_idle_per_host(0);
        let http = http.build().map_err(|cause| format!("no client for the OAuth issuer: {}", explain(&cause)))?;
        Ok(Self { http, url, settings: settings.clone(), takes_basic: AtomicBool::new(false) })
    }

    pub async fn issue(&self) -> Result<Token, String> {
        let asked_at = Instant::now();
        let by_basic = self.takes_basic.load(Ordering::Relaxed);
        let mut answer = self.ask(by_basic).await?;
        if matches!(answer.status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let other = self.ask(!by_basic).await?;
            if other.status.is_success() {
                self.takes_basic.store(!by_basic, Ordering::Relaxed);
            }
            // Of two refusals, the one that knew the client says more.
            if other.status.is_success() || answer.body["error"] == "invalid_client" {
                answer = other;
            }
        }
        if !answer.status.is_success() {
            return Err(self.refusal(&answer));
        }
        let is_token = |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        let Some(value) = answer.body["access_token"].as_str().filter(is_token) else {
            return Err(format!("{} answered with no usable `access_token`; check the token URL", self.name()));
        };
        let lifetimes = [seconds(&answer.body["expires_in"]), lifetime_of_jwt(value)];
        let lifetime = lifetimes.into_iter().flatten().min().unwrap_or(DEFAULT_LIFETIME);
        Ok(Token::new(Secret::new(value), asked_at, lifetime))
    }

    async fn ask(&self, by_basic: bool) -> Result<Answer, String> {
        let (id, secret) = (self.settings.client_id.as_str(), self.settings.client_secret.reveal());
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.settings.scope.as_deref().map(|scope| ("scope", scope)));
        form.extend(self.settings.audience.as_deref().map(|audience| ("audience", audience)));
        let mut request = self.http.post(self.url.clone()).header("accept", "application/json");
        if by_basic {
            let escaped = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(escaped(id), Some(escaped(secret)));
        } else {
            form.extend((!id.is_empty()).then_some(("client_id", id)));
            form.push(("client_secret", secret));
        }
        let failed = |cause: reqwest::Error| format!("cannot reach {}: {}", self.name(), explain(&cause.without_url()));
        let mut response = request.form(&form).send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > ANSWER_BYTES_MAX {
                return Err(format!(
                    "{} answered with over {ANSWER_BYTES_MAX} bytes; check the token URL",
                    self.name()
                ));
            }
        }
        Ok(Answer { status: response.status(), body: serde_json::from_slice(&body).unwrap_or_default() })
    }

    fn refusal(&self, Answer { status, body }: &Answer) -> String {
        let refused = format!("{} gave no token to the client `{}`: {status}", self.name(), self.settings.client_id);
        match REFUSALS.iter().find(|(code, _)| body["error"] == *code) {
            Some((code, advice)) => format!("{refused}, {code}; {advice}"),
            None if status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS => refused,
            None => format!("{refused}; check the token URL, and the client's id and secret"),
        }
    }

    /// It leaves out the URL's query, which may hold a key.
    fn name(&self) -> String {
        format!("the OAuth issuer at {}", &self.url[..url::Position::AfterPath])
    }
}

/// Some issuers put the number in quotes.
fn seconds(value: &Value) -> Option<Duration> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Duration::try_from_secs_f64(number).ok().filter(|time| !time.is_zero())
}

/// Both times are the issuer's, so this node's clock does not matter.
fn lifetime_of_jwt(token: &str) -> Option<Duration> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    seconds(&claims["exp"])?.checked_sub(seconds(&claims["iat"])?)
}

fn explain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
