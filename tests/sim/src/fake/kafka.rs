//! Kafka as a node sees it, across the network.

use std::collections::BTreeMap;

use async_trait::async_trait;
use stoplog_config::connection::Connection;
use stoplog_kafka::{Cursor, Cursors, Fault, Feed, Fetched, GroupOffsets, Kafka, Retention, Run, Snapshot, Topic};
use stoplog_model::message::Message;
use stoplog_model::{Offset, Offsets, Partition, Time};

use super::network::request;
use super::topic::{Entry, Log};
use super::{Place, key_of};
use crate::people::families;
use crate::world::{chance, count, draw, world};

const TOPIC_ID: &str = "the-topic";

/// The client of the node at a place.
pub struct Broker(pub Place);

impl Broker {
    async fn ask<T: Send + 'static>(
        &self,
        work: impl Fn(&super::Topic) -> T + Send + Sync + 'static,
    ) -> Result<T, String> {
        request((self.0, Place::Kafka), 0, move || work(&world().topic.get())).await
    }
}

#[async_trait]
impl Kafka for Broker {
    async fn topic_id(&self, _: &Topic) -> Result<String, String> {
        self.ask(|_| TOPIC_ID.into()).await
    }

    async fn look(&self, _: &Topic) -> Result<Snapshot, String> {
        if matches!(self.0, Place::Worker(_)) {
            count("look ahead");
        }
        self.ask(|topic| {
            let (led, others): (Vec<_>, Vec<_>) = (0..).zip(&topic.logs).partition(|(_, log)| log.has_leader());
            Snapshot {
                topic_id: TOPIC_ID.into(),
                partitions: led.into_iter().map(|(partition, log)| (partition, log.marks())).collect(),
                unavailable: others.into_iter().map(|(partition, _)| (partition, leaderless(partition))).collect(),
            }
        })
        .await
    }

    async fn topics(&self, _: &Connection) -> Result<Vec<String>, String> {
        self.ask(|_| families::topics()).await
    }

    async fn look_at_all(
        &self,
        connection: &Connection,
        topics: &[String],
    ) -> Result<BTreeMap<String, Snapshot>, String> {
        let whole = self.look(&Topic { connection: connection.clone(), name: TOPIC_ID.into() }).await?.whole();
        Ok(topics.iter().filter_map(|topic| Some((topic.clone(), whole.clone().ok()?))).collect())
    }

    async fn offsets_at(&self, _: &Topic, seen: &Snapshot, time: Time) -> Result<Offsets, String> {
        let partitions = seen.partitions.clone();
        self.ask(move |topic| {
            let mut offsets = Offsets::new();
            for (partition, marks) in partitions.iter().filter(|(partition, _)| topic.log(**partition).has_leader()) {
                let log = topic.log(*partition);
                let first = log.records(marks.low..marks.stable.min(log.marks().high)).find(|(_, at)| at.time >= time);
                offsets.insert(*partition, first.map_or(marks.stable, |(offset, _)| offset));
            }
            offsets
        })
        .await
    }

    /// Records expire without notice, so no breaker keeps a backfill from losing them.
    async fn retention(&self, _: &Topic) -> Result<Retention, String> {
        self.ask(|_| Retention::default()).await
    }

    async fn times_at(&self, _: &Topic, offsets: &Offsets) -> Result<BTreeMap<Partition, Time>, String> {
        let offsets = offsets.clone();
        self.ask(move |topic| {
            let time = |(partition, offset): (&Partition, &Offset)| {
                Some((*partition, topic.log(*partition).entries.get(*offset as usize)?.time))
            };
            offsets.iter().filter_map(time).collect()
        })
        .await
    }

    async fn commit(&self, _: &Topic, _: &str, _: &Offsets) -> Result<(), String> {
        self.ask(|_| ()).await
    }

    async fn committed(&self, _: &Topic, _: &str) -> Result<GroupOffsets, String> {
        self.ask(|_| GroupOffsets::default()).await
    }

    fn feed(&self, _: &Topic, _: usize, _: usize) -> Box<dyn Feed> {
        Box::new(Fetcher { place: self.0, troubles: BTreeMap::new(), lent: Vec::new() })
    }
}

fn leaderless(partition: Partition) -> String {
    format!("partition {partition} has no leader")
}

struct Fetcher {
    place: Place,
    troubles: BTreeMap<Partition, String>,
    /// The values of the records that it last offered.
    lent: Vec<(String, Option<Vec<u8>>)>,
}

/// What keeps a log from being read from `cursor`.
fn fault(log: &Log, cursor: &Cursor) -> Option<Fault> {
    let marks = log.marks();
    let diverged_at = cursor.leader_epoch.map(|epoch| log.end_of_epoch(epoch)).filter(|end| *end < cursor.offset);
    let differs = |entry: &Entry| {
        cursor.leader_epoch.is_some_and(|epoch| epoch != entry.leader_epoch)
            || cursor.record_time.is_some_and(|time| time != entry.time.0)
    };
    let before = log.entries.get((cursor.offset - 1) as usize).filter(|_| cursor.offset > marks.low);
    if diverged_at.is_some() || before.is_some_and(differs) {
        return Some(Fault::Truncated { diverged_at });
    }
    (!(marks.low..=marks.high).contains(&cursor.offset)).then_some(Fault::Missing)
}

impl Fetcher {
    /// A few records, all of one leader epoch.
    fn run(&mut self, partition: Partition, log: &Log, start: Offset) -> Run<'_> {
        let leader_epoch = log.entries[start as usize].leader_epoch;
        let end = log.marks().stable.min(log.end_of_epoch(leader_epoch)).min(start + draw(1..12) as Offset);
        let keyed = log.records(start..end).map(|(offset, entry)| (key_of(partition, offset), entry.content));
        self.lent = keyed.map(|(key, content)| (format!(r#"{{"key":{key}}}"#), content.value(key))).collect();
        let messages = log.records(start..end).zip(&self.lent).map(|((offset, entry), (key, value))| Message {
            partition,
            offset,
            timestamp: Some(entry.time.0),
            key: Some(key.as_bytes()),
            value: value.as_deref(),
            ..Message::default()
        });
        let marker_time = Some(log.entries[end as usize - 1].time.0);
        Run { partition, messages: messages.collect(), start, end, leader_epoch: Some(leader_epoch), marker_time }
    }
}

impl Feed for Fetcher {
    fn poll(&mut self, cursors: &Cursors, ends: &Offsets) -> Result<Fetched<'_>, String> {
        let routes = [(self.place, Place::Kafka), (Place::Kafka, self.place)];
        let is_cut = routes.iter().any(|route| world().network.get().impairment(*route).is_some());
        let (topic, mut ready) = (world().topic.get(), Vec::new());
        self.troubles.clear();
        for (partition, cursor) in cursors {
            let log = topic.log(*partition);
            if ends.get(partition).is_none_or(|end| cursor.offset >= *end) {
                continue;
            } else if is_cut || !log.has_leader() {
                self.troubles
                    .insert(*partition, if is_cut { "the broker is down".into() } else { leaderless(*partition) });
            } else if let Some(fault) = fault(log, cursor) {
                return Ok(Fetched::Fault(*partition, fault));
            } else if cursor.offset < log.marks().stable {
                ready.push(*partition);
            }
        }
        if ready.is_empty() || chance(0.3) {
            return Ok(Fetched::Nothing);
        }
        let partition = ready[draw(0..ready.len() as u64) as usize];
        Ok(Fetched::Run(self.run(partition, topic.log(partition), cursors[&partition].offset)))
    }

    fn trouble(&self, partition: Partition) -> Option<&str> {
        self.troubles.get(&partition).map(String::as_str)
    }
}
