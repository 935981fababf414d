//! Kafka as a node sees it, across the network.

use std::collections::BTreeMap;

use async_trait::async_trait;
use stoplog_kafka::{Feed, Fetched, Kafka, Retention, Signal, Snapshot, Topic};
use stoplog_model::message::Message;
use stoplog_model::{Offset, Offsets, Partition, Time};

use super::Place;
use super::network::request;
use crate::world::{chance, draw, world};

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
        let partitions = self.ask(|topic| (0..).zip(topic.logs.iter().map(|log| log.marks())).collect()).await?;
        Ok(Snapshot { topic_id: TOPIC_ID.into(), partitions })
    }

    async fn offsets_at(&self, _: &Topic, seen: &Snapshot, time: Time) -> Result<Offsets, String> {
        let partitions = seen.partitions.clone();
        self.ask(move |topic| {
            let mut offsets = Offsets::new();
            for (partition, marks) in &partitions {
                let first = topic.log(*partition).records(marks.low..marks.stable).find(|(_, at)| at.time >= time);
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

    fn feed(&self, _: &Topic, _: usize, _: usize) -> Box<dyn Feed> {
        Box::new(Fetcher { place: self.0, next: Offsets::new(), lent: Vec::new() })
    }
}

struct Fetcher {
    place: Place,
    next: Offsets,
    lent: Vec<(Message<'static>, Option<Vec<u8>>)>,
}

impl Fetcher {
    /// A few records of some of the partitions.
    fn fetch(&mut self) -> Vec<Signal> {
        let (topic, mut signals) = (world().topic.get(), Vec::new());
        self.next.retain(|partition, next| {
            let log = topic.log(*partition);
            let marks = log.marks();
            if !(marks.low..=marks.high).contains(next) {
                signals.push(Signal::OutOfRange(*partition));
                return false;
            }
            if *next < marks.stable && chance(0.4) {
                let end = marks.stable.min(*next + draw(1..12) as Offset);
                for (offset, entry) in log.records(*next..end) {
                    let timestamp = Some(entry.time.0);
                    let message = Message { partition: *partition, offset, timestamp, ..Message::default() };
                    self.lent.push((message, entry.content.value()));
                }
                *next = end;
                signals.extend((end == marks.stable).then_some(Signal::End(*partition, end)));
            }
            true
        });
        signals
    }
}

impl Feed for Fetcher {
    fn start(&mut self, from: &Offsets) -> Result<(), String> {
        self.next.extend(from);
        Ok(())
    }

    fn stop(&mut self, partitions: &[Partition]) -> Result<(), String> {
        self.next.retain(|partition, _| !partitions.contains(partition));
        Ok(())
    }

    fn poll(&mut self) -> Fetched<'_> {
        self.lent.clear();
        let routes = [(self.place, Place::Kafka), (Place::Kafka, self.place)];
        let is_cut = routes.iter().any(|route| world().network.get().impairment(*route).is_some());
        let signals = if is_cut { vec![Signal::Trouble("the broker is down".into())] } else { self.fetch() };
        let messages = self.lent.iter().map(|(message, value)| Message { value: value.as_deref(), ..message.clone() });
        Fetched { messages: messages.collect(), signals }
    }
}
