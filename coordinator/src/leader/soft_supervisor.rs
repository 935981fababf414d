//! The leader's soft state about one supervisor. Lengths of time in it are in the leader's uptime.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use stoplog_kafka::Snapshot;
use stoplog_model::event::Flow;
use stoplog_model::observation::Observation;
use stoplog_model::protocol::Wait;
use stoplog_model::schema::Field;
use stoplog_model::segment::TableKind;
use stoplog_model::state::Supervisor;
use stoplog_model::status::Soft;
use stoplog_model::{Offset, Partition, Time};
use tokio::sync::{Notify, watch};

use super::completeness::Timeline;

/// Longer than a look takes to find a partition's new leader, once Kafka has chosen one.
const UNAVAILABLE_LONG: Duration = Duration::from_secs(2);

const PROPOSALS_MAX: usize = 16;

#[derive(Default)]
pub(crate) struct SoftSupervisor {
    pub news: watch::Sender<()>,
    /// Asks for a look at Kafka now.
    pub look: Arc<Notify>,
    pub seen: Option<Arc<Observation>>,
    pub(super) timeline: Timeline,
    pub troubles: BTreeMap<Wait, String>,
    /// The metadata version that each table's pointer is known to be at.
    pub pointed: [u64; 2],
    /// Since when the leader has been trying to bring the Iceberg table up to date.
    pub(super) projecting_since: Option<Duration>,
    /// The same for a table in an outside catalog, and what fails there.
    pub(super) committing_since: Option<Duration>,
    pub(super) catalog_trouble: Option<(Wait, String)>,
    /// The fields that tasks have found, and that its outside catalog has yet to take.
    pub(super) proposed: Vec<Vec<Field>>,
    /// Why its cursor is not shown in its consumer group.
    pub(super) group_warning: Option<String>,
    /// Of a parent: the time of the last listing that was matched in whole, and how many children it had had by then.
    pub(super) matched: Option<(Time, usize)>,
    pub(super) refused_topics: Vec<(String, String)>,
    /// The cursor of each partition that lags, and since when it has lagged there.
    lagging: BTreeMap<Partition, (Offset, Duration)>,
    unavailable_since: BTreeMap<Partition, Duration>,
}

impl SoftSupervisor {
    /// A task repeats its proposal until it is answered, so one that finds no room is not lost.
    pub fn propose(&mut self, fields: &[Field]) {
        if self.proposed.len() < PROPOSALS_MAX && self.proposed.iter().all(|known| known != fields) {
            self.proposed.push(fields.into());
            self.news.send_replace(());
        }
    }

    /// Whether both tables' pointers name the metadata versions that `supervisor` has, or later ones.
    pub fn is_pointed(&self, supervisor: &Supervisor) -> bool {
        TableKind::ALL.into_iter().all(|kind| self.pointed[kind as usize] >= supervisor.table.files(kind).version)
    }

    /// Records what fails, or with None that nothing does. Returns whether the trouble has just begun or ended.
    pub(super) fn set_trouble(&mut self, wait: Wait, error: Option<String>) -> bool {
        match error {
            Some(error) => self.troubles.insert(wait, error).is_none(),
            None => self.troubles.remove(&wait).is_some(),
        }
    }

    pub(super) fn record(&mut self, supervisor: &Supervisor, mut seen: Observation, uptime: Duration) {
        if !seen.is_recreated(supervisor) && seen.unavailable.is_empty() {
            self.timeline.record(supervisor, seen.time, seen.marks(|marks| marks.high));
        }
        self.note_lag(supervisor, &seen, uptime);
        self.unavailable_since.retain(|partition, _| seen.unavailable.contains_key(partition));
        for partition in seen.unavailable.keys() {
            if uptime - *self.unavailable_since.entry(*partition).or_insert(uptime) >= UNAVAILABLE_LONG {
                seen.long_unavailable.insert(*partition);
            }
        }
        self.seen = Some(Arc::new(seen));
    }

    /// Takes the lookout's word that the topic was as `snapshot` says at `time`, or asks for a look if that is news.
    pub(super) fn confirm_or_wake(&mut self, snapshot: Option<&Snapshot>, time: Time) {
        let is_unchanged = |seen: &&mut Arc<Observation>| {
            snapshot.is_some_and(|now| now.topic_id == seen.topic_id && now.partitions == seen.partitions)
                && seen.unavailable.is_empty()
        };
        match self.seen.as_mut().filter(is_unchanged) {
            Some(seen) if seen.time < time || seen.time.is_far_after(time) => {
                Arc::make_mut(seen).time = time;
                self.timeline.confirm(time);
            }
            Some(_) => {}
            None => self.look.notify_one(),
        }
    }

    /// None if `parent` is from a state that lacks some of the children.
    pub fn matched_through(&self, parent: &Supervisor, now: Time) -> Option<Time> {
        let (time, children) = self.matched?;
        (children <= parent.children.by_topic.len() && !time.is_far_after(now)).then_some(time)
    }

    fn note_lag(&mut self, supervisor: &Supervisor, seen: &Observation, uptime: Duration) {
        let before = std::mem::take(&mut self.lagging);
        for (partition, cursor) in supervisor.source.cursor.iter().filter(|_| supervisor.is_active()) {
            let limit = supervisor.source.limit_of(Flow::Live, *partition).unwrap_or(Offset::MAX);
            if seen.partitions.get(partition).is_some_and(|marks| *cursor < marks.stable.min(limit)) {
                let unmoved = before.get(partition).filter(|(at, _)| at == cursor);
                self.lagging.insert(*partition, unmoved.copied().unwrap_or((*cursor, uptime)));
            }
        }
    }

    pub(super) fn soft(&mut self, supervisor: &Supervisor, now: Time, uptime: Duration) -> Soft {
        let unmoved =
            self.lagging.iter().filter(|(partition, (at, _))| supervisor.source.cursor.get(partition) == Some(at));
        Soft {
            now,
            seen: self.seen.clone(),
            unread_since: self.timeline.unread_since(supervisor),
            standstill: unmoved.map(|(partition, (_, since))| (*partition, uptime - *since)).collect(),
            complete_through: self.timeline.shown_through(supervisor, now),
            troubles: self.troubles.clone().into_iter().chain(self.catalog_trouble.clone()).collect(),
            projecting_for: self
                .projecting_since
                .or(self.committing_since)
                .map(|since| uptime - since)
                .unwrap_or_default(),
            warnings: self.group_warning.iter().cloned().collect(),
            matched_through: self.matched_through(supervisor, now),
            refused_topics: self.refused_topics.clone(),
            ..Soft::default()
        }
    }
}
