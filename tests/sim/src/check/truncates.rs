//! A table halts only at a true truncate, and is then filled from just the records after it.

use stoplog_model::Offsets;
use stoplog_model::event::Truncate;

use crate::fake::Content;
use crate::world::{count, require, world};

pub fn check_is_in_topic(truncate: &Truncate) {
    let topic = world().topic.get();
    let entry = &topic.log(truncate.partition).entries[truncate.offset as usize];
    let is_true = entry.content == Content::Truncate && truncate.timestamp == Some(entry.time);
    require!(is_true, "halt", "Kafka has no {truncate:?}");
}

/// `start` is that of the epoch that the emptied table begins with.
pub fn check_start_after(truncate: &Truncate, start: &Offsets) {
    let (topic, time) = (world().topic.get(), truncate.timestamp.expect("each record has a time"));
    require!(start[&truncate.partition] == truncate.offset + 1, "fold", "{start:?} does not follow {truncate:?}");
    for (&partition, &start) in start.iter().filter(|(partition, _)| **partition != truncate.partition) {
        let (log, marks) = (topic.log(partition), topic.log(partition).marks());
        let skipped = log.records(marks.low..start).find(|(_, entry)| entry.time > time);
        require!(skipped.is_none(), "lost", "partition {partition} starts at {start}, too late for {truncate:?}");
        // A transaction that was open when the leader asked has hidden its records, and the checker cannot tell which was.
        let older =
            log.records(start..marks.high).find(|(_, entry)| entry.time < time && !world().profile.transactions);
        require!(older.is_none(), "fold", "partition {partition} starts at {start}, too early for {truncate:?}");
    }
    count("truncate accepted");
}
