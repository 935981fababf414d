//! Asks Kafka whether an offset that left no row was filtered. The log counts such records only by span.

use std::time::{Duration, Instant};

use stoplog_kafka::{Finder, Sought};
use stoplog_model::api::{Explanation, Fate};
use stoplog_model::spec::{Envelope, Spec};

use crate::topics::Topics;

const MEMORY_BYTES: usize = 4 << 20;
const READING_MAX: Duration = Duration::from_secs(3);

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

fn has_value(mut finder: Finder, place: (i32, i64), envelope: Envelope) -> bool {
    let began = Instant::now();
    while began.elapsed() < READING_MAX {
        match finder.seek(place, |record| record.value.is_some_and(|value| !wraps_null(value, envelope))) {
            Ok(Sought::Found(has_value)) => return has_value,
            Ok(Sought::Waiting) => {}
            Ok(Sought::Absent | Sought::Damaged(_)) | Err(_) => break,
        }
    }
    false
}

/// Whether it may be an envelope that stands for a tombstone.
fn wraps_null(value: &[u8], envelope: Envelope) -> bool {
    let has_payload = |document: serde_json::Value| !document["payload"].is_null();
    envelope != Envelope::None && !serde_json::from_slice(value).is_ok_and(has_payload)
}
