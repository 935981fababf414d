//! Look-ups by time. A broker may have to read a segment for one, even from remote storage, so a search outlives the
//! call that began it, and a later call for the same time finds its result.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use stoplog_model::{Offsets, Partition, Time};
use tokio::time::{Instant, timeout_at};

use crate::client::Client;
use crate::request::READ_COMMITTED;
use crate::watermarks::{Listed, request};
use crate::{Snapshot, locked};

/// Calls wait for a search until it is this old.
const PATIENCE: Duration = Duration::from_secs(2);

/// A search fails, and a result that nobody came back for is dropped, after this long.
const SEARCH_KEPT: Duration = Duration::from_secs(120);

/// With this many overdue searches of a topic at one broker, no more are begun.
const OVERDUE_MAX: usize = 4;

#[derive(Default)]
pub(crate) struct Searches(Mutex<BTreeMap<(Place, Time), Search>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    topic: String,
    topic_id: String,
    address: String,
}

#[derive(Clone)]
struct Search {
    began: Instant,
    found: Shared<BoxFuture<'static, Arc<Offsets>>>,
}

impl Search {
    fn is_overdue(&self) -> bool {
        self.began.elapsed() > PATIENCE && self.found.clone().now_or_never().is_none()
    }
}

impl Searches {
    /// `describer` finds the leaders, and `searcher` waits for them.
    pub async fn offsets_at(
        &self,
        (describer, searcher): (&Client, &Client),
        topic: &str,
        seen: &Snapshot,
        time: Time,
    ) -> Result<Offsets, String> {
        let layout = describer.describe(topic).await?;
        let mut searches = Vec::new();
        for (address, partitions) in layout.by_leader() {
            let stable = |partition: &Partition| Some((*partition, seen.partitions.get(partition)?.stable));
            let ends: Offsets = partitions.iter().filter_map(stable).collect();
            let place = Place { topic: topic.into(), topic_id: seen.topic_id.clone(), address: address.into() };
            if !ends.is_empty() {
                searches.push(self.search(searcher, (place, time), ends));
            }
        }
        let found = join_all(searches).await;
        let found = found.iter().flatten().flat_map(|offsets| offsets.iter());
        Ok(found
            .filter_map(|(partition, offset)| Some((*partition, seen.partitions.get(partition)?.stable.min(*offset))))
            .collect())
    }

    async fn search(&self, client: &Client, key: (Place, Time), ends: Offsets) -> Option<Arc<Offsets>> {
        let (search, patience) = self.join_or_begin(client, &key, ends)?;
        let found = timeout_at(search.began + patience, search.found).await.ok()?;
        locked(&self.0).remove(&key);
        Some(found)
    }

    fn join_or_begin(&self, client: &Client, key: &(Place, Time), ends: Offsets) -> Option<(Search, Duration)> {
        let (mut searches, (place, time)) = (locked(&self.0), key);
        searches.retain(|_, search| search.began.elapsed() < SEARCH_KEPT);
        if let Some(search) = searches.get(key) {
            return Some((search.clone(), PATIENCE));
        }
        let overdue = searches.iter().filter(|((other, _), search)| other == place && search.is_overdue()).count();
        if overdue >= OVERDUE_MAX {
            return None;
        }
        let partitions: Vec<_> = ends.keys().copied().collect();
        let question = request(&place.topic, &partitions, time.0.max(0), READ_COMMITTED);
        let (pending, place) = (client.send(&place.address, question, Some(SEARCH_KEPT)), place.clone());
        let found = async move {
            let listed = Listed::new(&place.address, &place.topic, pending.outcome().await);
            // That there is no record so late holds for the ends as they were when the search began.
            let offset = |(partition, end)| Some((partition, listed.offset(partition).ok()?.unwrap_or(end)));
            Arc::new(ends.into_iter().filter_map(offset).collect())
        };
        let search = Search { began: Instant::now(), found: found.boxed().shared() };
        searches.insert(key.clone(), search.clone());
        // A broker answers in order, so there is no use in waiting behind an overdue search.
        Some((search, if overdue == 0 { PATIENCE } else { Duration::ZERO }))
    }
}
