//! A connection to each broker that is needed, and the choice of whom to ask about a topic.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kafka_protocol::messages::MetadataResponse;
use stoplog_config::connection::Connection;

use crate::config::bootstrap;
use crate::layout::{self, Layout};
use crate::locked;
use crate::login::Login;
use crate::native::{Channel, Dialer};
use crate::request::{self, Answer, Health, Outcome, Pending, Question, Wakeup, cause_of_silence, failure};

/// A look-up gives up on a broker that has answered nothing for this long.
pub(crate) const SILENCE_MAX: Duration = Duration::from_secs(3);

/// After this long a request fails, and its connection is closed.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Any broker can describe a topic, so another is asked if one takes this long.
pub(crate) const ASK_ANOTHER_AFTER: Duration = Duration::from_millis(300);

/// Topics are described by this many brokers in turn, since one that is cut off from its controller says what was.
const DESCRIBERS: usize = 3;

/// What is known of a broker's health is forgotten once it has been asked nothing for this long.
const HEALTH_KEPT: Duration = Duration::from_secs(15);

/// A link that has been idle for this long is turned to the next new address, so that brokers may come and go.
const IDLE_LINK_KEPT: Duration = Duration::from_secs(300);

pub(crate) struct Client {
    /// As the user wrote them.
    pub brokers: String,
    pub wakeup: Arc<Wakeup>,
    bootstrap: Vec<String>,
    advertised: Mutex<Vec<String>>,
    links: Mutex<BTreeMap<String, Link>>,
    dialer: Arc<Dialer>,
    login: Option<Arc<Login>>,
}

struct Link {
    channel: Channel,
    health: Arc<Mutex<Health>>,
    used: Instant,
    described: Option<Instant>,
}

impl Link {
    fn is_idle_for(&self, time: Duration) -> bool {
        self.used.elapsed() > time && locked(&self.health).unanswered == 0
    }

    fn is_answering(&self) -> bool {
        let health = locked(&self.health);
        health.failure.is_none() && health.silent_for(ASK_ANOTHER_AFTER).is_none()
    }
}

impl Client {
    pub fn new(connection: &Connection, dialer: Arc<Dialer>, login: Option<Arc<Login>>) -> Self {
        Self {
            brokers: connection.brokers.clone(),
            wakeup: Arc::default(),
            bootstrap: bootstrap(connection),
            advertised: Mutex::default(),
            links: Mutex::default(),
            dialer,
            login,
        }
    }

    fn new_health(&self) -> Arc<Mutex<Health>> {
        Arc::new(Mutex::new(Health { login: self.login.clone(), ..Health::default() }))
    }

    /// Whether any request has yet to be answered.
    pub fn is_waiting(&self) -> bool {
        locked(&self.links).values().any(|link| locked(&link.health).unanswered > 0)
    }

    /// What to say when no broker has answered.
    pub fn silence(&self) -> String {
        unreachable(&self.brokers, &cause_of_silence(self.login.as_deref()))
    }

    /// Without a timeout, `socket.timeout.ms` applies.
    pub fn send<Q: Question>(&self, address: &str, question: Q, timeout: Option<Duration>) -> Pending<Q::Response> {
        let mut links = locked(&self.links);
        let mut link = links.remove(address).unwrap_or_else(|| {
            let idle = links.extract_if(.., |_, link| link.is_idle_for(IDLE_LINK_KEPT)).next();
            let channel = idle.map_or_else(|| Channel::new(self.dialer.clone()), |(_, link)| link.channel);
            channel.point(address);
            Link { channel, health: self.new_health(), used: Instant::now(), described: None }
        });
        if link.is_idle_for(HEALTH_KEPT) {
            link.health = self.new_health();
        }
        link.used = Instant::now();
        let (sent, pending) = request::begin(question, address, link.health.clone(), self.wakeup.clone());
        link.channel.send(sent, timeout);
        links.insert(address.into(), link);
        pending
    }

    /// The reason, if a broker is silent and has a request to answer already. More would only pile up.
    pub fn stuck(&self, address: &str) -> Option<String> {
        let health = locked(&self.links).get(address)?.health.clone();
        let health = locked(&health);
        health.silent_for(SILENCE_MAX).filter(|_| health.unanswered > 0)
    }

    /// Sends at once, so that requests to one broker are answered in the order of the calls.
    pub fn ask<Q: Question>(&self, address: &str, question: Q) -> impl Future<Output = Outcome<Q::Response>> + use<Q> {
        let sent = match self.stuck(address) {
            Some(reason) => Err(failure(reason)),
            None => Ok(self.send(address, question, Some(REQUEST_TIMEOUT))),
        };
        async move { sent?.unless_silent(SILENCE_MAX).await }
    }

    /// The broker that is likeliest to answer, other than those in `except`.
    pub fn any_broker(&self, except: &[String]) -> Option<String> {
        let (advertised, mut links) = (locked(&self.advertised), locked(&self.links));
        let answering = advertised.iter().filter(|address| links.get(*address).is_some_and(Link::is_answering)).count();
        let rank = |address: &&String| {
            let link = links.get(*address);
            let is_failing = link.is_some_and(|link| !link.is_answering() && !link.is_idle_for(HEALTH_KEPT));
            let is_needless = link.is_none() && answering >= DESCRIBERS;
            (is_failing, !advertised.contains(address), is_needless, link.and_then(|link| link.described))
        };
        let candidates = advertised.iter().chain(&self.bootstrap).filter(|address| !except.contains(address));
        let chosen = candidates.min_by_key(rank)?.clone();
        links.entry(chosen.clone()).and_modify(|link| link.described = Some(Instant::now()));
        Some(chosen)
    }

    /// Takes note of the brokers that the answer lists.
    pub fn layout(&self, topic: &str, answer: &Answer<MetadataResponse>) -> Result<Layout, String> {
        let brokers = layout::addresses(&answer.response);
        if !brokers.is_empty() {
            *locked(&self.advertised) = brokers.into_values().collect();
        }
        Layout::read(topic, answer, &self.brokers)
    }

    /// Asks one broker after another, without waiting for a slow one, and takes the first answer.
    pub async fn ask_any<Q: Question + Clone>(&self, question: Q) -> Result<Answer<Q::Response>, String> {
        let (mut asked, mut waiting) = (Vec::new(), FuturesUnordered::new());
        let mut reason = String::from("the connection lists no brokers");
        loop {
            if let Some(address) = self.any_broker(&asked) {
                waiting.push(self.ask(&address, question.clone()));
                asked.push(address);
            }
            match tokio::time::timeout(ASK_ANOTHER_AFTER, waiting.next()).await {
                Ok(Some(Ok(answer))) => return Ok(answer),
                Ok(Some(Err(failure))) => reason = failure.reason,
                Ok(None) => return Err(unreachable(&self.brokers, &reason)),
                Err(_) => {}
            }
        }
    }

    pub async fn describe(&self, topic: &str) -> Result<Layout, String> {
        let answer = self.ask_any(layout::request(topic)).await?;
        self.layout(topic, &answer)
    }
}

pub(crate) fn unreachable(address: &str, reason: &str) -> String {
    let reason = reason.strip_prefix(address).and_then(|rest| rest.strip_prefix(": ")).unwrap_or(reason);
    format!("cannot reach the Kafka broker at {address}: {reason}")
}

pub(crate) fn refused(address: &str, subject: &str, error: impl std::fmt::Display) -> String {
    format!("the Kafka broker at {address} refused a request about {subject}: {error}")
}
