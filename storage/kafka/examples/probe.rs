//! Lets the whole-cluster tests call this crate against real brokers: a JSON line in, and a JSON line out.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use stoplog_config::connection::Connection;
use stoplog_kafka::{Brokers, Kafka, Read, SpanReader, Topic};
use stoplog_model::message::Message;
use stoplog_model::span::Landmark;
use stoplog_model::{Offsets, Partition, Time};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Connect {
        connection: Box<Connection>,
        topic: String,
    },
    Look {},
    OffsetsAt {
        time: i64,
    },
    Commit {
        group: String,
        offsets: Offsets,
    },
    Committed {
        group: String,
    },
    Permissions {
        group: String,
    },
    Open {
        start: Offsets,
        leader_epochs: BTreeMap<Partition, i32>,
        record_times: BTreeMap<Partition, i64>,
        memory: usize,
    },
    Read {
        ends: Offsets,
    },
}

#[derive(Default)]
struct Probe {
    kafka: Brokers,
    topic: Option<Topic>,
    reader: Option<SpanReader>,
}

impl Probe {
    async fn answer(&mut self, call: Call) -> Result<Value, String> {
        let (kafka, topic) = (&self.kafka, self.topic.as_ref().ok_or("connect first"));
        Ok(match call {
            Call::Connect { connection, topic } => {
                stoplog_kafka::check_connection(&connection)?;
                self.topic = Some(Topic { connection: *connection, name: topic });
                Value::Null
            }
            Call::Look {} => {
                let seen = kafka.look(topic?).await?;
                let stable: Offsets = seen.partitions.iter().map(|(number, marks)| (*number, marks.stable)).collect();
                json!({ "topic_id": seen.topic_id, "stable": stable, "unavailable": seen.unavailable })
            }
            Call::OffsetsAt { time } => json!(kafka.offsets_at(topic?, &kafka.look(topic?).await?, Time(time)).await?),
            Call::Permissions { group } => {
                let tried = kafka.permissions(topic?, &group).await?.into_iter();
                tried.map(|permission| (permission.name, permission.outcome.err())).collect()
            }
            Call::Commit { group, offsets } => json!(kafka.commit(topic?, &group, &offsets).await?),
            Call::Committed { group } => {
                let found = kafka.committed(topic?, &group).await?;
                json!({ "offsets": found.offsets, "committer": format!("{:?}", found.committer) })
            }
            Call::Open { start, leader_epochs, record_times, memory } => {
                let landmark = |at| Landmark {
                    leader_epoch: leader_epochs.get(at).copied(),
                    timestamp: record_times.get(at).copied(),
                };
                let landmarks = start.keys().map(|partition| (*partition, landmark(partition))).collect();
                self.reader = Some(SpanReader::resume(kafka, topic?, &start, &landmarks, memory));
                Value::Null
            }
            Call::Read { ends } => read(self.reader.as_mut().ok_or("open first")?, &ends)?,
        })
    }
}

/// Reads until every partition is at its end or in trouble, or one has a fault.
fn read(reader: &mut SpanReader, ends: &Offsets) -> Result<Value, String> {
    let mut records = Vec::new();
    let mut take = |run: &[Message]| {
        records.extend(run.iter().map(|message| {
            let value = message.value.unwrap_or_default();
            json!([message.partition, message.offset, value.len() + message.omitted, crc_fast::crc32_iso_hdlc(value)])
        }));
        run.len()
    };
    let (outcome, fault) = loop {
        let read = reader.read(ends, &mut take)?;
        let short = reader.position().into_iter().filter(|(partition, offset)| ends.get(partition) > Some(offset));
        let outcome = match read {
            Read::Moved => continue,
            Read::Starved if reader.starved(ends).len() < short.count() => continue,
            Read::Starved => "starved",
            Read::Reached => "reached",
            Read::Missing(..) => "missing",
            Read::Truncated { .. } => "truncated",
            Read::Corrupt { .. } => "corrupt",
        };
        break (outcome, read.fault());
    };
    let (starved, landmarks) = (reader.starved(ends), reader.landmarks());
    let leader_epochs: BTreeMap<_, _> =
        landmarks.iter().filter_map(|(at, mark)| Some((at, mark.leader_epoch?))).collect();
    let record_times: BTreeMap<_, _> = landmarks.iter().filter_map(|(at, mark)| Some((at, mark.timestamp?))).collect();
    Ok(json!({
        "outcome": outcome, "fault": fault, "records": records, "starved": starved,
        "position": reader.position(), "leader_epochs": leader_epochs, "record_times": record_times,
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let mut probe = Probe::default();
    for line in std::io::stdin().lines() {
        println!("{}", json!(probe.answer(serde_json::from_str(&line?)?).await));
    }
    Ok(())
}
