//! Lists a supervisor's latest dead letters from their files.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use stoplog_model::api::DeadLetter;
use stoplog_model::state::Supervisor;
use stoplog_model::{Refusal, Time};

use crate::TableFiles;
use crate::segments::{Columns, SegmentCopies};

const VALUE_BYTES_SHOWN: usize = 1_024;

/// Up to `limit` from the newest files, in the order of their offsets. A fan-in's child has those of its topic.
pub async fn dead_letters(
    copies: &SegmentCopies,
    files: &TableFiles,
    supervisor: &Supervisor,
    limit: usize,
) -> Result<Vec<DeadLetter>, Refusal> {
    let (table, schema) = (&supervisor.table, Arc::new(supervisor.table.schema.of_dead_letters()));
    let only = supervisor.fan_in().map(|_| supervisor.spec.source.topic.clone());
    let mut segments: Vec<_> = table.dead_letters.segments.values().collect();
    segments.sort_by_key(|stored| stored.seq);
    let mut letters = Vec::new();
    while let Some(stored) = segments.pop().filter(|_| letters.len() < limit) {
        let room = limit - letters.len();
        let only = only.clone();
        let keep_last = move |kept: &mut VecDeque<_>, batch: &RecordBatch| {
            let letters = stoplog_decode::dead_letters(batch)?;
            kept.extend(letters.iter().filter(|letter| only.is_none() || letter.topic == only.as_deref()).map(shown));
            kept.drain(..kept.len().saturating_sub(room));
            Ok(())
        };
        let ((store, path), schema) = (files.find(&stored.segment.path), schema.clone());
        letters.extend(copies.fold(&store, &path, schema, Columns::All, VecDeque::new(), keep_last).await?);
    }
    letters.sort_by_key(|letter| (letter.topic.clone(), letter.epoch, letter.partition, letter.offset));
    Ok(letters)
}

fn shown(letter: &stoplog_decode::DeadLetter) -> DeadLetter {
    let (message, value) = (&letter.message, letter.message.value.unwrap_or_default());
    DeadLetter {
        topic: letter.topic.map(String::from),
        epoch: letter.epoch,
        partition: message.partition,
        offset: message.offset,
        timestamp: message.timestamp.map(Time),
        reason: letter.reason.into(),
        bytes: letter.bytes,
        value: String::from_utf8_lossy(&value[..value.len().min(VALUE_BYTES_SHOWN)]).into(),
    }
}
