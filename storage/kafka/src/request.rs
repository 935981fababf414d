//! The requests that Stoplog makes, and their way to a broker and back.

use std::fmt::Display;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Buf;
use kafka_protocol::messages::{self, ApiKey, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use tokio::sync::oneshot;

use crate::locked;
use crate::login::Login;
use crate::native::{Exchange, Failure, Reply};

pub(crate) const READ_UNCOMMITTED: i8 = 0;
pub(crate) const READ_COMMITTED: i8 = 1;

/// In place of a broker's id, it says that a consumer is asking.
pub(crate) const CONSUMER: i32 = -1;

/// From these versions on, a header ends in a count of tagged fields.
const TAGGED_REQUEST_HEADER: i16 = 2;
const TAGGED_RESPONSE_HEADER: i16 = 1;
const NO_TAGS: u8 = 0;

pub(crate) trait Question: Encodable + HeaderVersion + Send + 'static {
    type Response: Decodable + HeaderVersion + Send + 'static;
    const KEY: ApiKey;
    /// The oldest and the newest version in which the fields that we use have one meaning.
    const SPOKEN: (i16, i16);
}

macro_rules! questions {
    ($($key:ident $spoken:expr, $request:ident -> $response:ident;)*) => {
        $(impl Question for messages::$request {
            type Response = messages::$response;
            const KEY: ApiKey = ApiKey::$key;
            const SPOKEN: (i16, i16) = $spoken;
        })*
    };
}

questions! {
    DescribeConfigs (1, 4), DescribeConfigsRequest -> DescribeConfigsResponse;
    Fetch (4, 11), FetchRequest -> FetchResponse;
    FindCoordinator (0, 2), FindCoordinatorRequest -> FindCoordinatorResponse;
    ListOffsets (2, 5), ListOffsetsRequest -> ListOffsetsResponse;
    Metadata (4, 12), MetadataRequest -> MetadataResponse;
    OffsetCommit (2, 7), OffsetCommitRequest -> OffsetCommitResponse;
    OffsetFetch (2, 5), OffsetFetchRequest -> OffsetFetchResponse;
    OffsetForLeaderEpoch (2, 3), OffsetForLeaderEpochRequest -> OffsetForLeaderEpochResponse;
}

pub(crate) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(crate) fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub(crate) struct Answer<R> {
    pub response: R,
    pub version: i16,
    /// Differs between two answers if the connection was lost between them.
    pub connection: i32,
    pub took: Duration,
}

pub(crate) type Outcome<R> = Result<Answer<R>, Failure>;

/// How a broker has been answering.
#[derive(Default)]
pub(crate) struct Health {
    pub unanswered: usize,
    /// Since when it has owed an answer. Only an answer ends that; a failure does not.
    pub silent_since: Option<Instant>,
    /// Why the latest request failed, if it did.
    pub failure: Option<String>,
    /// Where its tokens come from. While that has none, it is the likeliest cause of any failure or silence.
    pub login: Option<Arc<Login>>,
}

/// Wakes a thread that waits for any of several answers.
#[derive(Default)]
pub(crate) struct Wakeup {
    is_set: Mutex<bool>,
    changed: Condvar,
}

impl Wakeup {
    fn wake(&self) {
        *locked(&self.is_set) = true;
        self.changed.notify_all();
    }

    pub fn wait(&self, most: Duration) {
        let waited = self.changed.wait_timeout_while(locked(&self.is_set), most, |is_set| !*is_set);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}

/// A request on its way.
pub(crate) struct Sent<Q: Question> {
    question: Q,
    encoded: Vec<u8>,
    version: i16,
    at: Instant,
    health: Arc<Mutex<Health>>,
    wakeup: Arc<Wakeup>,
    outcome: oneshot::Sender<Outcome<Q::Response>>,
}

/// The outcome of a request, once it has one.
pub(crate) struct Pending<R> {
    pub address: String,
    health: Arc<Mutex<Health>>,
    outcome: oneshot::Receiver<Outcome<R>>,
}

pub(crate) fn begin<Q: Question>(
    question: Q,
    address: &str,
    health: Arc<Mutex<Health>>,
    wakeup: Arc<Wakeup>,
) -> (Sent<Q>, Pending<Q::Response>) {
    let (at, (sender, receiver)) = (Instant::now(), oneshot::channel());
    {
        let mut health = locked(&health);
        health.unanswered += 1;
        health.silent_since.get_or_insert(at);
    }
    let pending = Pending { address: address.into(), health: health.clone(), outcome: receiver };
    (Sent { question, encoded: Vec::new(), version: 0, at, health, wakeup, outcome: sender }, pending)
}

impl<Q: Question> Sent<Q> {
    fn decode(&self, Reply { mut body, connection }: Reply) -> Outcome<Q::Response> {
        let malformed = |cause: &dyn Display| failure(format!("its answer is malformed: {cause}"));
        if Q::Response::header_version(self.version) >= TAGGED_RESPONSE_HEADER && body.try_get_u8() != Ok(NO_TAGS) {
            return Err(malformed(&"its header has fields that Kafka does not define"));
        }
        let response = Q::Response::decode(&mut body, self.version).map_err(|cause| malformed(&cause))?;
        Ok(Answer { response, version: self.version, connection, took: self.at.elapsed() })
    }
}

impl<Q: Question> Exchange for Sent<Q> {
    const KEY: i16 = Q::KEY as i16;
    const VERSIONS: (i16, i16) = Q::SPOKEN;

    fn encode(&mut self, version: i16) -> Option<&[u8]> {
        self.version = version;
        if Q::header_version(version) >= TAGGED_REQUEST_HEADER {
            self.encoded.push(NO_TAGS);
        }
        self.question.encode(&mut self.encoded, version).ok()?;
        Some(&self.encoded)
    }

    fn finish(self, outcome: Result<Reply, Failure>) {
        let outcome = outcome.map_err(|failure| locked(&self.health).tell_login(failure));
        let outcome = outcome.and_then(|reply| self.decode(reply));
        {
            let mut health = locked(&self.health);
            health.unanswered -= 1;
            health.failure =
                outcome.as_ref().err().filter(|failure| !failure.unsupported).map(|failure| failure.reason.clone());
            if health.failure.is_none() {
                health.silent_since = (health.unanswered > 0).then(Instant::now);
            }
        }
        // Whoever asked may have stopped waiting.
        self.outcome.send(outcome).ok();
        self.wakeup.wake();
    }
}

pub(crate) fn failure(reason: String) -> Failure {
    Failure { unsupported: false, unauthenticated: false, reason }
}

/// Even a broker that has long been silent gets this long, in case it is back.
const WAIT_MIN: Duration = Duration::from_millis(100);

impl<R> Pending<R> {
    pub fn take(&mut self) -> Option<Outcome<R>> {
        self.outcome.try_recv().ok()
    }

    /// Waits until the request is answered, fails or times out.
    pub async fn outcome(self) -> Outcome<R> {
        self.outcome.await.unwrap_or_else(|_| Err(failure("the client has closed".into())))
    }

    /// Gives up once the broker has answered nothing for `silence`, counting what was asked of it before.
    pub async fn unless_silent(self, silence: Duration) -> Outcome<R> {
        let health = self.health.clone();
        let mut outcome = std::pin::pin!(self.outcome());
        loop {
            if let Ok(outcome) = tokio::time::timeout(WAIT_MIN, &mut outcome).await {
                return outcome;
            }
            if let Some(reason) = locked(&health).silent_for(silence) {
                return Err(failure(reason));
            }
        }
    }
}

impl Health {
    /// The reason, if the broker has answered nothing for that long.
    pub fn silent_for(&self, silence: Duration) -> Option<String> {
        self.silent_since.filter(|since| since.elapsed() >= silence)?;
        Some(self.failure.clone().unwrap_or_else(|| cause_of_silence(self.login.as_deref())))
    }

    /// Returns the failure, with the login's own if it has one.
    fn tell_login(&self, failure: Failure) -> Failure {
        let Some(login) = &self.login else { return failure };
        if failure.unauthenticated {
            login.note_refusal();
        }
        match login.failure() {
            Some(cause) => Failure { reason: format!("{}; {cause}", failure.reason), ..failure },
            None => failure,
        }
    }
}

/// librdkafka does not even connect until it has a token.
pub(crate) fn cause_of_silence(login: Option<&Login>) -> String {
    login.and_then(Login::failure).unwrap_or_else(|| "it does not answer".into())
}
