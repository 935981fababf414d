//! Carries whole requests and answers between places, and loses, delays, repeats and holds them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use stoplog_client::Transport;
use stoplog_model::format::calls;
use stoplog_model::protocol::{Ask, TaskAsk, WORKER_ROUTE, WorkerCall};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::world::{Millis, chance, draw, is_stormy, now, strikes, trace, world};

/// How long a client of Kafka or the bucket waits.
const SERVICE_TIMEOUT: Duration = Duration::from_millis(1_500);
const LATE_MAX: Millis = 6_000;
/// A caller learns within this time that its connection has broken.
const BROKEN_MAX: Millis = 3_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Coordinator(usize),
    Worker(usize),
    Operator,
    Kafka,
    Bucket,
    Catalog,
}

impl Place {
    /// Three are members, and one stands by to replace a member.
    pub const COORDINATORS: [Self; 4] =
        [Self::Coordinator(0), Self::Coordinator(1), Self::Coordinator(2), Self::Coordinator(3)];

    pub fn coordinator(name: &str) -> Option<Self> {
        Some(Self::Coordinator(name.strip_prefix('c')?.parse().ok()?))
    }
}

/// A node's name, which is also its address.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Coordinator(number) => write!(f, "c{number}"),
            Self::Worker(number) => write!(f, "w{number}"),
            other => write!(f, "{other:?}"),
        }
    }
}

/// What is wrong with one direction of a link.
#[derive(Clone, Copy, Debug)]
pub enum Link {
    Cut,
    /// Its messages wait, and then arrive in random order.
    Stalled,
}

struct Message {
    route: (Place, Place),
    lost: bool,
    /// Told whether the message arrived.
    land: Box<dyn FnOnce(bool) + Send>,
}

#[derive(Default)]
pub struct Network {
    under_way: BTreeMap<(Millis, u64), Message>,
    sent: u64,
    /// Each until a time.
    broken: BTreeMap<(Place, Place), (Link, Millis)>,
    pub listeners: BTreeMap<Place, UnboundedSender<Incoming>>,
}

impl Network {
    pub fn impair(&mut self, from: Place, to: Place, link: Link, length: Millis) {
        self.broken.insert((from, to), (link, now() + length));
    }

    pub fn impairment(&self, route: (Place, Place)) -> Option<(Link, Millis)> {
        self.broken.get(&route).copied().filter(|(_, until)| now() < *until && is_stormy())
    }

    fn schedule(&mut self, due: Millis, message: Message) {
        self.sent += 1;
        self.under_way.insert((due, self.sent), message);
    }

    fn next_due(&mut self) -> Option<Message> {
        loop {
            let mut message = self.under_way.first_entry().filter(|first| first.key().0 <= now())?.remove();
            match self.impairment(message.route).filter(|_| !message.lost) {
                None => return Some(message),
                Some((Link::Stalled, until)) => self.schedule(until + draw(0..100), message),
                Some((Link::Cut, _)) => {
                    message.lost = true;
                    self.schedule(now() + draw(0..BROKEN_MAX), message);
                }
            }
        }
    }
}

/// Lands every message that is due.
pub fn deliver() {
    let next = || world().network.get().next_due();
    while let Some(message) = next() {
        trace((message.route, message.lost));
        (message.land)(!message.lost);
    }
}

fn post(route: (Place, Place), delay: Millis, land: impl FnOnce(bool) + Send + 'static) {
    let profile = &world().profile;
    let lost = strikes("message lost", profile.lost);
    let most = match () {
        () if lost => BROKEN_MAX,
        () if strikes("message late", profile.late) => LATE_MAX,
        () => profile.latency_max,
    };
    world().network.get().schedule(now() + delay + draw(0..most + 1), Message { route, lost, land: Box::new(land) });
}

/// The way back to a caller. Dropping it breaks the connection.
pub struct Answerer<T: Send + 'static> {
    route: (Place, Place),
    caller: UnboundedSender<Option<T>>,
    answer: Option<T>,
}

impl<T: Send + 'static> Answerer<T> {
    pub fn answer(mut self, answer: T) {
        self.answer = Some(answer);
    }
}

impl<T: Send + 'static> Drop for Answerer<T> {
    fn drop(&mut self) {
        let (caller, answer) = (self.caller.clone(), self.answer.take());
        post(self.route, 0, move |arrived| drop(caller.send(answer.filter(|_| arrived))));
    }
}

/// Has `serve` run at `to`, after `delay`: once, twice or never, whether or not the caller is still there.
async fn call<T: Send + 'static>(
    (from, to): (Place, Place),
    delay: Millis,
    serve: impl Fn(Answerer<T>) + Send + Sync + 'static,
) -> Result<T, String> {
    let (serve, (caller, mut answers)) = (Arc::new(serve), unbounded_channel());
    // People call rarely, so their calls are repeated more often.
    let repeated = world().profile.repeated * if from == Place::Operator { 4.0 } else { 1.0 };
    let again = strikes("message repeated", repeated).then(|| draw(0..if chance(0.5) { 50 } else { LATE_MAX }));
    for delay in [delay].into_iter().chain(again) {
        let (serve, caller) = (serve.clone(), caller.clone());
        post((from, to), delay, move |arrived| match arrived {
            true => serve(Answerer { route: (to, from), caller, answer: None }),
            false => drop(caller.send(None)),
        });
    }
    answers.recv().await.flatten().ok_or_else(|| "the connection broke".into())
}

/// A request to Kafka or the bucket.
pub(super) async fn request<T: Send + 'static>(
    route: (Place, Place),
    delay: Millis,
    work: impl Fn() -> T + Send + Sync + 'static,
) -> Result<T, String> {
    let answered = call(route, delay, move |answerer| answerer.answer(work()));
    tokio::time::timeout(SERVICE_TIMEOUT, answered).await.unwrap_or_else(|_| Err("the request timed out".into()))
}

/// A request that has reached a coordinator.
pub struct Incoming {
    pub request: Request<Bytes>,
    pub answerer: Answerer<Response<Bytes>>,
    /// Cancelled if the server gets to hear that the caller has hung up.
    pub hung_up: CancellationToken,
}

fn is_offer(request: &Request<Bytes>) -> bool {
    request.uri().path() == WORKER_ROUTE
        && matches!(calls::decode(request.body()), Ok(WorkerCall { ask: Ask::Task(_, TaskAsk::Publish(_)), .. }))
}

/// The transport of the node at a place.
pub struct Wire(pub Place);

#[async_trait]
impl Transport for Wire {
    async fn send(&self, address: &str, request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        let (to, hung_up) = (Place::coordinator(address).ok_or("no such host")?, CancellationToken::new());
        let _hanging_up = chance(0.5).then(|| hung_up.clone().drop_guard());
        trace(request.body().len());
        // A block's offer is the message that matters most, and too rare to be left to the common rate.
        let is_late = is_offer(&request) && strikes("offer late", world().profile.late_offers);
        call((self.0, to), if is_late { draw(0..LATE_MAX) } else { 0 }, move |answerer| {
            let listener = world().network.get().listeners.get(&to).cloned();
            let incoming = Incoming { request: request.clone(), answerer, hung_up: hung_up.clone() };
            if let Some(listener) = listener {
                drop(listener.send(incoming));
            }
        })
        .await
    }
}
