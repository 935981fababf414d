//! Asks Kafka whether an offset that left no row was filtered. The log counts such records only by span.

use stoplog_kafka::Finder;
use stoplog_model::api::{Explanation, Fate};
use stoplog_model::spec::{Envelope, Spec};
use stoplog_model::{Offset, Partition};

use super::{MEMORY_BYTES, read_record};
use crate::topics::Topics;

/// Where Kafka does not say in time, the explanation keeps naming all that the offset may be.
pub(crate) async fn settle(topics: &Topics, spec: &Spec, explanation: &mut Explanation) {
    let Ok(topic) = topics.of(spec) else { return };
    let finder = Finder::open(&*topics.kafka, &topic, MEMORY_BYTES);
    let (place, envelope) = ((explanation.partition, explanation.offset), spec.source.envelope);
    let read = tokio::task::spawn_blocking(move || has_value(finder, place, envelope)).await;
    if read.is_ok_and(|has_value| has_value) {
        (explanation.fate, explanation.summary) = (Fate::Filtered, stoplog_audit::FILTERED.into());
    }
}

fn has_value(finder: Finder, place: (Partition, Offset), envelope: Envelope) -> bool {
    let found = read_record(finder, place, |record| record.value.is_some_and(|value| !wraps_null(value, envelope)));
    found.unwrap_or(false)
}

/// Whether it may be an envelope that stands for a tombstone.
fn wraps_null(value: &[u8], envelope: Envelope) -> bool {
    let has_payload = |document: serde_json::Value| !document["payload"].is_null();
    envelope != Envelope::None && !serde_json::from_slice(value).is_ok_and(has_payload)
}
