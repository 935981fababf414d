//! Keeps the dialers of one login supplied with a token.
//!
//! librdkafka asks for tokens only while it is polled, and blocks its caller meanwhile. So it is never asked: a thread
//! gets each token ahead of time and hands it over, to be used at the next connection or when a broker demands it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use stoplog_config::connection::Connection;
use stoplog_login::{Token, Tokens};
use tokio::time::Instant;

use crate::locked;
use crate::native::Dialer;

/// How often the thread looks at its token, and so how soon it asks an issuer again that has failed.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// A token that a broker refuses is replaced once it is this old. Some issuers charge for each one.
const REFUSED_TOKEN_KEPT: Duration = Duration::from_secs(5);

pub(crate) struct Login {
    extensions: BTreeMap<String, String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    dialers: Vec<Weak<Dialer>>,
    /// The latest one, and when it came.
    token: Option<(Token, Instant)>,
    is_refused: bool,
    /// Why there is no token that has yet to expire.
    failure: Option<String>,
}

/// None for a connection that logs in by its properties alone. It sends no request.
pub(crate) fn tokens_of(connection: &Connection) -> Result<Option<Tokens>, String> {
    match (&connection.oauth, &connection.aws_iam) {
        (None, None) => Ok(None),
        (Some(oauth), None) => {
            oauth.extensions.iter().try_for_each(check_extension)?;
            Tokens::oauth(oauth).map(Some)
        }
        (None, Some(aws_iam)) => Tokens::msk(aws_iam).map(Some),
        (Some(_), Some(_)) => Err("it has both `oauth` and `aws_iam`; keep one".into()),
    }
}

/// The rules are those of RFC 7628, section 3.1.
fn check_extension((name, value): (&String, &String)) -> Result<(), String> {
    if name.is_empty() || name == "auth" || !name.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Err(format!("the OAuth extension {name:?} needs a name of letters only, other than `auth`"));
    }
    if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        return Err(format!("the OAuth extension {name:?} needs a value in printable ASCII"));
    }
    Ok(())
}

impl Login {
    /// Starts renewing, which goes on until the login is dropped.
    pub fn start(connection: &Connection) -> Result<Option<Arc<Self>>, String> {
        let Some(tokens) = tokens_of(connection)? else { return Ok(None) };
        let extensions = connection.oauth.as_ref().map(|oauth| oauth.extensions.clone()).unwrap_or_default();
        let source = if connection.oauth.is_some() { "the OAuth issuer" } else { "the source of AWS credentials" };
        let state = State { failure: Some(format!("{source} has not answered yet")), ..State::default() };
        let login = Arc::new(Self { extensions, state: Mutex::new(state) });

        let cannot_start = |cause| format!("cannot start a thread to renew the login: {cause}");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
        let renewing = keep_renewing(Arc::downgrade(&login), tokens);
        std::thread::Builder::new()
            .name("login".into())
            .spawn(move || runtime.block_on(renewing))
            .map_err(cannot_start)?;
        Ok(Some(login))
    }

    pub fn supply(&self, dialer: &Arc<Dialer>) {
        let mut state = locked(&self.state);
        state.dialers.retain(|dialer| dialer.strong_count() > 0);
        state.dialers.push(Arc::downgrade(dialer));
        if let Some((token, _)) = &state.token {
            self.hand_over(token, dialer);
        }
    }

    /// Why no new connection can log in, if none can.
    pub fn failure(&self) -> Option<String> {
        locked(&self.state).failure.as_ref().map(|failure| format!("there is no token to log in with: {failure}"))
    }

    /// A broker has refused the token, which may have been revoked.
    pub fn note_refusal(&self) {
        locked(&self.state).is_refused = true;
    }

    fn token_to_replace(&self) -> Option<Token> {
        let state = locked(&self.state);
        let (token, came_at) = state.token.as_ref()?;
        (state.is_refused && came_at.elapsed() >= REFUSED_TOKEN_KEPT).then(|| token.clone())
    }

    fn take(&self, outcome: Result<Token, String>) {
        let mut state = locked(&self.state);
        state.failure = outcome.as_ref().err().cloned();
        let Ok(token) = outcome else { return };
        if state.token.as_ref().is_some_and(|(held, _)| held.expires_at == token.expires_at) {
            return;
        }
        let dialers: Vec<_> = state.dialers.iter().filter_map(Weak::upgrade).collect();
        dialers.iter().for_each(|dialer| self.hand_over(&token, dialer));
        (state.token, state.is_refused) = (Some((token, Instant::now())), false);
        // Dropping a dialer may wait for its threads, which take this lock.
        drop(state);
    }

    fn hand_over(&self, token: &Token, dialer: &Dialer) {
        if let Err(error) = dialer.set_token(token.value.reveal(), &self.extensions) {
            tracing::warn!(%error, "the Kafka client did not take its login's token");
        }
    }
}

async fn keep_renewing(login: Weak<Login>, tokens: Tokens) {
    while let Some(login) = login.upgrade() {
        if let Some(refused) = login.token_to_replace() {
            tokens.refused(&refused).await;
        }
        login.take(tokens.current().await);
        drop(login);
        tokio::time::sleep(CHECK_EVERY).await;
    }
}
