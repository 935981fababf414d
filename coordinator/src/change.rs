//! Reads one record from Kafka again, to learn which key of a keyed table it changed.

use std::time::{Duration, Instant};

use stoplog_audit::InKafka;
use stoplog_decode::{Decoder, Pushed};
use stoplog_kafka::{Finder, Sought};
use stoplog_model::api::Explanation;
use stoplog_model::message::Message;
use stoplog_model::schema::Schema;
use stoplog_model::state::Supervisor;
use stoplog_model::{Offset, Partition};

use crate::topics::Topics;

const MEMORY_BYTES: usize = 4 << 20;
const READING_MAX: Duration = Duration::from_secs(3);

/// `supervisor` has its table.
pub(crate) async fn in_kafka(topics: &Topics, supervisor: &Supervisor, of: &Explanation) -> InKafka {
    read(topics, supervisor, of).await.unwrap_or(InKafka::Unknown)
}

async fn read(topics: &Topics, supervisor: &Supervisor, of: &Explanation) -> Option<InKafka> {
    let (spec, table) = (supervisor.spec.clone(), supervisor.table.clone());
    let recreations = table.keyed.as_ref()?.recreations.get(&spec.source.topic);
    if recreations.is_some_and(|epochs| epochs.iter().any(|first| *first > of.epoch)) {
        return None;
    }
    let topic = topics.of(&spec).ok()?;
    let finder = Finder::open(&*topics.kafka, &topic, MEMORY_BYTES);
    let (place, epoch) = ((of.partition, of.offset), of.epoch);
    let decode = move || {
        let decoder = Decoder::new(&spec, &table.schema, epoch, topic.connection.schema_registry.as_ref()).ok()?;
        find(finder, place, decoder, &table.schema)
    };
    tokio::task::spawn_blocking(decode).await.ok()?
}

/// None for a record that Kafka lacks: it may never have been there, or have expired or been compacted away.
fn find(mut finder: Finder, place: (Partition, Offset), mut decoder: Decoder, schema: &Schema) -> Option<InKafka> {
    let began = Instant::now();
    while began.elapsed() < READING_MAX {
        match finder.seek(place, |record| change_in(record, &mut decoder, schema)).ok()? {
            Sought::Found(change) => return Some(change),
            Sought::Waiting => {}
            Sought::Absent | Sought::Damaged(_) => break,
        }
    }
    None
}

fn change_in(record: &Message, decoder: &mut Decoder, schema: &Schema) -> InKafka {
    let mut pushed = decoder.push(record);
    if pushed == Pushed::NewFields {
        decoder.infer(std::slice::from_ref(record));
        decoder.set_schema(schema);
        pushed = decoder.push(record);
    }
    match (decoder.take_rows(), pushed) {
        (Some(change), _) => InKafka::Change(change),
        (None, Pushed::Filtered | Pushed::Tombstone) => InKafka::NoChange,
        (None, _) => InKafka::Unknown,
    }
}
