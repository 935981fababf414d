//! Decodes a run of *regular* records a column at a time, which takes less than half as long as a record at a time.
//!
//! A regular record has only keys that the table knows, in their usual order, and values that fit. So one tight loop can
//! take the same key from every record of the run, and no record waits for the one before it.
//!
//! A run ends before its first irregular record. That one goes through `fill`, which alone says what is wrong with a record.

mod pace;
#[cfg(test)]
mod tests;

use std::ops::Range;

use stoplog_model::message::Message;
use stoplog_model::spec::{Format, OnNewField};

pub use self::pace::Pace;
use self::pace::RUN_RECORDS_MIN;
use crate::column::Column;
use crate::dead_letter::whole_bytes;
use crate::fill::Filler;
use crate::input::Input;
use crate::reader::Reader;
use crate::routes::Route;
use crate::rules::Policy;
use crate::table::Table;
use crate::writers::{Encoding, Writer};
use crate::{Rules, json, protobuf};

/// What the rows of a run may take beyond their records' own bytes. It is far less than one record may.
const RUN_GROWTH_MAX: usize = 1 << 20;

/// Every record of a run is asked for every key, which does not pay for records that have few of them.
const RECORD_BYTES_PER_KEY_MIN: usize = 3;

/// The records that are regular so far.
pub struct Run {
    policy: Policy,
    first_row: usize,
    /// For each one, the bytes that its row takes beyond its own.
    growths: Vec<usize>,
    room: usize,
    mean_bytes: usize,
}

impl Run {
    pub fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + self.growths.len()
    }

    pub fn end_before(&mut self, row: usize) {
        self.growths.truncate(row - self.first_row);
    }

    pub fn is_worth_asking_for(&self, keys: usize) -> bool {
        keys * RECORD_BYTES_PER_KEY_MIN <= self.mean_bytes
    }

    /// Fills in a member whose value is not plain, and gives the input back. None if its record is irregular.
    pub fn fill_member<I: Input>(
        &mut self,
        (input, node): (I, I::Node),
        route: &mut Route,
        columns: &mut [Column],
        row: usize,
    ) -> Option<I> {
        let (input, filled) = Filler::new(input, 0, self.policy, None).lone_member(node, route, columns, row).ok()?;
        self.room = self.room.checked_sub(filled.growth)?;
        self.growths[row - self.first_row] += filled.growth;
        Some(input)
    }
}

/// Unless that is done already, fills the values of the next records into the rows that they will take.
#[inline]
pub fn fill_ahead(table: &mut Table, reader: &mut Reader, messages: &[Message], bytes_max: usize) {
    if !table.rows.is_filled_ahead()
        && messages.len() >= RUN_RECORDS_MIN
        && let Some(length) = table.pace.next_run_length()
    {
        fill_run(table, reader, &messages[..length.min(messages.len())], bytes_max);
    }
}

#[inline(never)]
fn fill_run(table: &mut Table, reader: &mut Reader, messages: &[Message], bytes_max: usize) {
    let values = admitted_values(table, messages, bytes_max);
    table.pace.begin_run(values.len().max(1));
    if values.len() < RUN_RECORDS_MIN || table.policy.rules != Rules::Current {
        return;
    }
    let mut run = Run {
        policy: table.policy,
        first_row: table.rows.len(),
        growths: vec![0; values.len()],
        room: RUN_GROWTH_MAX,
        mean_bytes: values.iter().map(|value| value.len()).sum::<usize>() / values.len(),
    };
    if fill_columns(table, reader, messages, values, &mut run).is_none() {
        run.end_before(run.first_row);
    }
    table.rows.keep_ahead(run.growths);
}

/// Those of the records from the front that are to be decoded, until their rows would fill the batch.
fn admitted_values<'a>(table: &Table, messages: &[Message<'a>], bytes_max: usize) -> Vec<&'a [u8]> {
    let (mut values, mut bytes) = (Vec::with_capacity(messages.len()), table.rows.bytes());
    for message in messages {
        let Some(value) = message.value.filter(|_| bytes < bytes_max && table.admit(message).is_ok()) else { break };
        bytes += table.rows.width() + whole_bytes(message, true);
        values.push(value);
    }
    values
}

/// None if such records are never regular.
fn fill_columns(
    table: &mut Table,
    reader: &mut Reader,
    messages: &[Message],
    mut values: Vec<&[u8]>,
    run: &mut Run,
) -> Option<()> {
    match reader {
        Reader::Json(reader) if reader.has_no_schemas() => {
            values.iter_mut().for_each(|value| *value = &value[reader.header(value)..]);
            json::fill_run(&values, table.rows.group(), &mut reader.scratch, run);
        }
        Reader::Binary { writers, .. } if writers.format == Format::Protobuf => {
            let mut labels = values.iter().zip(messages).map(|(value, message)| writers.label(value, &message.headers));
            let first = labels.next()?.ok()?;
            let alike = 1 + labels.take_while(|label| label.as_ref() == Ok(&first)).count();
            run.end_before(run.first_row + alike);
            let Writer { encoding: Encoding::Protobuf(plan), typing } = writers.named_by(&first).ok()? else {
                return None;
            };
            if table.policy.on_new_field == OnNewField::Add && table.wants_fields_of(typing) {
                return None;
            }
            let bodies: Vec<_> = values[..alike].iter().map(|value| &value[first.length..]).collect();
            protobuf::fill_run(plan, &bodies, table.rows.group(), run)?;
        }
        _ => return None,
    }
    Some(())
}
