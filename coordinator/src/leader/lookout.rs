//! One watch over each cluster of brokers, for all of its topics.
//!
//! A source that has read all of a quiet topic stops looking at it, and leaves that to the lookout. The lookout asks
//! about all such topics together, and wakes a source when its topic is no longer as the source last saw it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use stoplog_config::connection::Connection;
use stoplog_host::Time;
use stoplog_kafka::Topic;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::SharedSoftState;
use crate::topics::Topics;
use crate::watchdog::Watchdog;

/// The rest between two looks is the shortest publishing interval, within these, for each so many topics.
const REST_MIN: Duration = Duration::from_millis(250);
const REST_MAX: Duration = Duration::from_secs(1);
const TOPICS_PER_REST: usize = 500;

/// Patterns on one cluster of brokers share a listing of its topics for this long.
const LISTING_KEPT: Duration = Duration::from_secs(2);

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Lookouts {
    topics: Arc<Topics>,
    soft_state: SharedSoftState,
    watchdog: Watchdog,
    lookouts: Mutex<BTreeMap<Connection, Weak<Lookout>>>,
    listings: Mutex<BTreeMap<Connection, (Instant, Listing)>>,
}

/// The topics that existed at a time.
#[derive(Clone)]
pub(super) struct Listing {
    pub time: Time,
    pub topics: Arc<[String]>,
}

/// A supervisor's name and id.
type Source = (String, u64);

/// Each source's topic and publishing interval.
type Watched = Arc<Mutex<BTreeMap<Source, (String, Duration)>>>;

/// It runs for as long as it has a topic to watch.
struct Lookout {
    watched: Watched,
    _looking: AbortOnDropHandle<()>,
}

/// The lookout watches a source's topic until this is dropped.
pub(super) struct Watching {
    lookout: Arc<Lookout>,
    source: Source,
}

impl Drop for Watching {
    fn drop(&mut self) {
        locked(&self.lookout.watched).remove(&self.source);
    }
}

impl Lookouts {
    pub fn new(topics: Arc<Topics>, soft_state: SharedSoftState, watchdog: Watchdog) -> Self {
        Self { topics, soft_state, watchdog, lookouts: Mutex::default(), listings: Mutex::default() }
    }

    pub fn watch(&self, source: Source, topic: Topic, publish_every: Duration) -> Watching {
        let mut lookouts = locked(&self.lookouts);
        let lookout = lookouts.get(&topic.connection).and_then(Weak::upgrade).unwrap_or_else(|| {
            let watched = Watched::default();
            let looking =
                keep_looking(self.topics.clone(), self.soft_state.clone(), topic.connection.clone(), watched.clone());
            let lookout = Arc::new(Lookout { watched, _looking: self.watchdog.spawn(looking) });
            lookouts.retain(|_, lookout| lookout.strong_count() > 0);
            lookouts.insert(topic.connection, Arc::downgrade(&lookout));
            lookout
        });
        locked(&lookout.watched).insert(source.clone(), (topic.name, publish_every));
        Watching { lookout, source }
    }

    /// With `afresh`, the listing is not older than the call.
    pub async fn listing(&self, connection: &Connection, afresh: bool) -> Result<Listing, String> {
        let kept = {
            let mut listings = locked(&self.listings);
            listings.retain(|_, (at, _)| at.elapsed() < LISTING_KEPT);
            listings.get(connection).filter(|_| !afresh).map(|(_, listing)| listing.clone())
        };
        if let Some(listing) = kept {
            return Ok(listing);
        }
        let (at, time) = (Instant::now(), self.topics.host.now());
        let listing = Listing { time, topics: self.topics.kafka.topics(connection).await?.into() };
        locked(&self.listings).insert(connection.clone(), (at, listing.clone()));
        Ok(listing)
    }
}

/// What goes wrong here, each source finds out with a look of its own, and shows in its status.
async fn keep_looking(topics: Arc<Topics>, soft_state: SharedSoftState, connection: Connection, watched: Watched) {
    loop {
        let rest = {
            let watched = locked(&watched);
            let shortest = watched.values().map(|(_, every)| *every).min().unwrap_or(REST_MIN);
            shortest.clamp(REST_MIN, REST_MAX) * watched.len().div_ceil(TOPICS_PER_REST).max(1) as u32
        };
        sleep(rest).await;
        let sources = locked(&watched).clone();
        let names: BTreeSet<_> = sources.values().map(|(topic, _)| topic).collect();
        let names: Vec<_> = names.into_iter().cloned().collect();
        let time = topics.host.now();
        let snapshots = topics.kafka.look_at_all(&connection, &names).await.unwrap_or_default();
        let mut soft_state = soft_state.lock();
        for (source, (topic, _)) in &sources {
            if let Some(soft) = soft_state.existing(source) {
                soft.confirm_or_wake(snapshots.get(topic), time);
            }
        }
    }
}
