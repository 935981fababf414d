//! The columns that Stoplog adds to a record's values, such as `_offset`, `_key` and `_rescued`.

use stoplog_model::Epoch;
use stoplog_model::message::{Header, Message};
use stoplog_model::schema::{Origin, TimeUnit};

use super::Rows;
use crate::Rules;
use crate::column::{Column, Values};
use crate::input::{Plain, Scalar, Stop, bad};
use crate::rescued::{Misfit, Rescued};
use crate::text::Text;

impl Rows {
    /// Numbers the open row among those of its record.
    pub fn put_item(&mut self, item: usize) {
        if let Some(column) = self.item {
            self.table.columns[column].put_plain(self.len, Plain::Integer(item as i64));
        }
    }

    /// Gives the open row the letter of Debezium's operation.
    pub fn put_op(&mut self, letter: &str) {
        if let Some(column) = self.op {
            self.table.columns[column].put_plain(self.len, Plain::Text(Text::new(letter)));
        }
    }

    /// Refuses a key that `_key` cannot hold.
    #[inline]
    pub fn check_key(&self, message: &Message) -> Result<(), Stop> {
        let is_text = self.key.is_some_and(|column| matches!(self.table.columns[column].values, Values::String(_)));
        if is_text && message.key.is_some_and(|key| str::from_utf8(key).is_err()) {
            return Err(bad("the key is not UTF-8, as `key_format = \"string\"` expects"));
        }
        Ok(())
    }

    /// Completes the next rows, one for each record, which have their values already.
    #[inline(always)]
    pub(super) fn commit_all(&mut self, messages: &[Message], epoch: Epoch, growth: usize, reason: &str) {
        let own_bytes = |message: &Message| self.width + message.value.map_or(0, <[u8]>::len) + reason.len();
        self.bytes += growth + messages.iter().map(own_bytes).sum::<usize>();
        for (column, origin) in &self.own {
            let column = &mut self.table.columns[*column];
            let rows = messages.iter().zip(self.len..);
            let instant = |millis| Plain::Instant(millis, TimeUnit::Millis);
            match origin {
                Origin::Partition => put_each(column, rows, |message| Plain::Integer(message.partition.into())),
                Origin::Offset => put_each(column, rows, |message| Plain::Integer(message.offset)),
                Origin::Epoch => put_each(column, rows, |_| Plain::Integer(epoch.cast_signed().into())),
                Origin::Timestamp => put_each(column, rows, |message| message.timestamp.map_or(Plain::Null, instant)),
                Origin::Tombstone => put_each(column, rows, |message| Plain::Boolean(message.value.is_none())),
                Origin::Reason => put_each(column, rows, |_| Plain::Text(Text::new(reason))),
                Origin::Raw => rows.for_each(|(message, row)| put_raw(column, row, message.value)),
                Origin::Key => {
                    self.bytes += rows.map(|(message, row)| put_key(column, row, message.key)).sum::<usize>();
                }
                Origin::Headers => {
                    self.bytes += rows.map(|(message, row)| put_headers(column, row, &message.headers)).sum::<usize>();
                }
                // Only rows that were filled ahead come several at once, and they have rescued nothing.
                Origin::Rescued => {
                    if let Some(rescued) = self.rescued.as_mut().filter(|rescued| !rescued.is_empty()) {
                        put_rescued(column, self.len, rescued, self.policy.rules, &mut self.uncounted);
                    }
                }
                // These are filled before the row is complete, or when it is taken.
                Origin::Value { .. } | Origin::Topic | Origin::Retired | Origin::Item | Origin::Op => {}
                Origin::Computed | Origin::Deleted | Origin::Unavailable => {}
            }
        }
        self.len += messages.len();
    }

    /// Makes `_headers` null in the last row.
    pub fn clear_last_headers(&mut self) {
        if let Some(column) = self.headers {
            self.table.columns[column].truncate(self.len - 1);
        }
    }
}

#[inline(always)]
fn put_each<'a>(
    column: &mut Column,
    rows: impl Iterator<Item = (&'a Message<'a>, usize)>,
    value_of: impl Fn(&Message) -> Plain<'a>,
) {
    rows.for_each(|(message, row)| _ = column.put_plain(row, value_of(message)));
}

fn put_raw(column: &mut Column, row: usize, value: Option<&[u8]>) {
    if let Some(value) = value {
        column.put(row, Scalar::Bytes(value), false, Rules::Current);
    }
}

/// Returns the bytes that it takes.
fn put_key(column: &mut Column, row: usize, key: Option<&[u8]>) -> usize {
    let Some(key) = key else { return 0 };
    column.reach(row);
    match &mut column.values {
        Values::Json(strings) => {
            strings.push(key);
            column.len = row + 1;
        }
        // A key that a `string` cannot hold has made its record bad, and leaves a null.
        _ => put_raw(column, row, Some(key)),
    }
    key.len()
}

#[inline(never)]
fn put_rescued(
    column: &mut Column,
    row: usize,
    rescued: &mut Rescued,
    rules: Rules,
    uncounted: &mut Vec<(usize, Misfit)>,
) {
    column.reach(row);
    let Values::Json(strings) = &mut column.values else { unreachable!("`_rescued` is json") };
    rescued.finish(rules, |misfit| uncounted.push((row, misfit)), |piece| strings.bytes.extend_from_slice(piece));
    strings.ends.push(strings.bytes.len());
    column.len = row + 1;
}

/// Returns the bytes that they take.
fn put_headers(column: &mut Column, row: usize, headers: &[Header]) -> usize {
    column.reach(row);
    let Values::List { ends, element } = &mut column.values else { unreachable!("`_headers` is a list") };
    let Values::Struct(pair) = &mut element.values else { unreachable!("a header is a struct") };
    let mut bytes = 0;
    for header in headers {
        pair.columns[0].put(element.len, Scalar::Text(&String::from_utf8_lossy(header.key)), false, Rules::Current);
        if let Some(value) = header.value {
            pair.columns[1].put(element.len, Scalar::Bytes(value), false, Rules::Current);
        }
        element.len += 1;
        bytes += element.width + header.key.len() + header.value.map_or(0, <[u8]>::len);
    }
    ends.push(element.len);
    column.len = row + 1;
    bytes
}
