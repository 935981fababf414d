//! Keeps a token, and gets the next one before it expires.

use std::time::Duration;

use stoplog_config::Secret;
use stoplog_config::connection::{AwsIam, OAuth};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::{msk, oauth};

/// The issuer is asked at most this often, however many callers need a token.
const ASK_EVERY_MIN: Duration = Duration::from_secs(1);

/// No token is kept for longer, whatever its issuer says.
const LIFETIME_MAX: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug)]
pub struct Token {
    pub value: Secret,
    /// Half way through its life, which leaves the other half to ride out a fault of the issuer.
    pub renew_at: Instant,
    pub expires_at: Instant,
}

impl Token {
    pub(crate) fn new(value: Secret, asked_at: Instant, lifetime: Duration) -> Self {
        let lifetime = lifetime.min(LIFETIME_MAX);
        Self { value, renew_at: asked_at + lifetime / 2, expires_at: asked_at + lifetime }
    }
}

/// The tokens of one login. Share it, so that all of its users share one token.
pub struct Tokens {
    source: Source,
    held: Mutex<Held>,
}

enum Source {
    OAuth(Box<oauth::Issuer>),
    Msk(msk::Signer),
}

#[derive(Default)]
struct Held {
    token: Option<Token>,
    /// When the issuer last answered or failed.
    asked_at: Option<Instant>,
    failure: Option<String>,
}

impl Tokens {
    /// Checks the settings, and sends no request.
    pub fn oauth(settings: &OAuth) -> Result<Self, String> {
        Ok(Self { source: Source::OAuth(Box::new(oauth::Issuer::new(settings)?)), held: Mutex::default() })
    }

    /// Signs with the credentials that a bucket would use. It looks for them only once a token is needed.
    pub fn msk(settings: &AwsIam) -> Result<Self, String> {
        Ok(Self { source: Source::Msk(msk::Signer::new(settings)?), held: Mutex::default() })
    }

    /// The token to present now. If a new one is due and cannot be had, the old one serves until it expires.
    pub async fn current(&self) -> Result<Token, String> {
        let mut held = self.held.lock().await;
        let is_due = held.token.as_ref().is_none_or(|token| token.renew_at <= Instant::now());
        let may_ask = held.asked_at.is_none_or(|at| at.elapsed() >= ASK_EVERY_MIN);
        if is_due && may_ask {
            let issued = match &self.source {
                Source::OAuth(issuer) => issuer.issue().await,
                Source::Msk(signer) => signer.issue().await,
            };
            match issued {
                Ok(token) => (held.token, held.failure) = (Some(token), None),
                Err(failure) => held.failure = Some(failure),
            }
            held.asked_at = Some(Instant::now());
        }
        let live = held.token.clone().filter(|token| token.expires_at > Instant::now());
        live.ok_or_else(|| held.failure.clone().unwrap_or_else(|| "the login's token expired as it was issued".into()))
    }

    /// Says that a server refused `token`, so that a new one is due.
    pub async fn refused(&self, token: &Token) {
        let mut held = self.held.lock().await;
        if let Some(current) = held.token.as_mut().filter(|current| current.value == token.value) {
            current.renew_at = Instant::now();
        }
    }
}
