//! Reads one record from Kafka again, to learn which key of a keyed table it changed.

use stoplog_audit::InKafka;
use stoplog_decode::{Decoder, Pushed};
use stoplog_kafka::Finder;
use stoplog_model::api::Explanation;
use stoplog_model::message::Message;
use stoplog_model::schema::Schema;
use stoplog_model::state::Supervisor;

use super::{MEMORY_BYTES, read_record};
use crate::topics::Topics;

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
        let mut decoder = Decoder::new(&spec, &table.schema, epoch, topic.connection.schema_registry.as_ref()).ok()?;
        read_record(finder, place, |record| change_in(record, &mut decoder, &table.schema))
    };
    tokio::task::spawn_blocking(decode).await.ok()?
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
