//! Writes a record's items into the table's buffer and the operands, before it is known which of them stay.

use std::ops::Range;

use stoplog_model::message::{Header, Message};
use stoplog_model::spec::{ITEMS_MAX, Tombstones};

use super::Shaper;
use super::key::{DecodedKey, FillFromKey};
use super::secrets::reveals;
use crate::Pushed;
use crate::inflate::inflate;
use crate::input::{Input, Token};
use crate::masks::{Shown, TAPS_MAX, TOP};
use crate::reader::Typing;
use crate::render::too_large;
use crate::rows::Mark;
use crate::table::Table;
use crate::unpack::{Item, TakeItems, Unpacker, too_many_items};

/// Records whose rows are written, and wait for their expressions. Rows are numbered from the first of them.
#[derive(Default)]
pub struct Run {
    pub records: Vec<Staged>,
    /// The rows that cannot be stored, in order. That matters only for those that `where` keeps.
    pub problems: Vec<(usize, Pushed)>,
    /// The rows with fields that the table may lack, in order.
    pub novel: Vec<usize>,
    pub rows: usize,
}

pub struct Staged {
    /// Where the table's buffer stood before it.
    pub mark: Mark,
    pub rows: Range<usize>,
    /// What became of it, if no expression can change that.
    pub settled: Option<Pushed>,
    pub is_tombstone: bool,
}

impl Shaper {
    pub(super) fn stage(&mut self, table: &mut Table, unpacker: &mut Unpacker, message: &Message, may_ask: bool) {
        let (mark, first_row) = (table.rows.mark(), self.run.rows);
        let mut stager =
            Stager { shaper: self, table, message, may_ask, mark, first_row, bytes_max: 0, is_wanted: false };
        let outcome = stager.record(unpacker);
        if outcome.is_err() {
            stager.undo();
        }
        let is_tombstone = outcome == Ok(Value::Null);
        self.run.records.push(Staged { mark, rows: first_row..self.run.rows, settled: outcome.err(), is_tombstone });
    }
}

#[derive(PartialEq)]
enum Value {
    Null,
    Items,
}

/// Stages one record.
struct Stager<'a> {
    shaper: &'a mut Shaper,
    table: &'a mut Table,
    message: &'a Message<'a>,
    may_ask: bool,
    mark: Mark,
    first_row: usize,
    /// What all its rows together may take.
    bytes_max: usize,
    /// The open document's schema has fields that the table should get.
    is_wanted: bool,
}

impl Stager<'_> {
    fn record(&mut self, unpacker: &mut Unpacker) -> Result<Value, Pushed> {
        self.table.admit(self.message)?;
        let outcome = match self.message.value {
            Some(value) => self.value(unpacker, &inflate(unpacker.compression, value)?),
            None => Err(Pushed::Tombstone),
        };
        match outcome {
            Err(Pushed::Tombstone) if self.table.tombstones == Tombstones::Row => {
                self.complete(Ok(0), None, &[]).map(|()| Value::Null)
            }
            other => other.map(|()| Value::Items),
        }
    }

    fn value(&mut self, unpacker: &mut Unpacker, value: &[u8]) -> Result<(), Pushed> {
        self.bytes_max = value.len() + self.table.policy.rules.room(value.len());
        let headers = &self.message.headers;
        let first_try = self.items(unpacker, value, headers);
        let has_problem = self.shaper.run.problems.last().is_some_and(|(row, _)| *row >= self.first_row);
        if !has_problem && !matches!(first_try, Err(Pushed::Bad(_))) {
            return first_try;
        }
        let Some((other_value, other_headers)) = unpacker.reader.second_try(value, headers) else { return first_try };
        let is_mended = other_headers.len() == headers.len();
        if !is_mended && first_try.is_ok() {
            return first_try;
        }
        self.undo();
        match self.items(unpacker, &other_value, other_headers) {
            Err(Pushed::Bad(_)) if !is_mended => first_try,
            second_try => second_try,
        }
    }

    fn items(&mut self, unpacker: &mut Unpacker, value: &[u8], headers: &[Header]) -> Result<(), Pushed> {
        let outcome = unpacker.each_item(value, headers, self);
        // What is wrong with a record as a whole shows before its first item.
        outcome.map_err(|refusal| if self.item_number() > 0 { refusal.in_item(self.item_number()) } else { refusal })
    }

    fn item_number(&self) -> usize {
        self.shaper.run.rows - self.first_row
    }

    fn undo(&mut self) {
        let (run, first_row) = (&mut self.shaper.run, self.first_row);
        run.rows = first_row;
        while run.problems.pop_if(|(row, _)| *row >= first_row).is_some() {}
        while run.novel.pop_if(|row| *row >= first_row).is_some() {}
        self.shaper.expressions.operands.truncate(first_row);
        self.table.rows.go_back(self.mark);
    }

    /// Adds what lies beside the item, and closes its row. One that has failed is closed too, so that rows and operands
    /// stay in step. `filled` has the bytes that the row has taken, and `hidden` the item's secret values.
    #[inline]
    fn complete(
        &mut self,
        filled: Result<usize, Pushed>,
        value: Option<&[u8]>,
        hidden: &[Vec<u8>],
    ) -> Result<(), Pushed> {
        let (row, item, message) = (self.shaper.run.rows, self.item_number(), self.message);
        if item >= ITEMS_MAX {
            return Err(too_many_items().into());
        }
        let mut growth = self.shaper.expressions.operands.fill_from_message(row, message, &self.table.topic, item);
        let key = self.decode_key(row)?;
        let mut json_key = None;
        let outcome = filled.and_then(|filled| {
            let key = key?;
            growth += filled + key.growth + self.table.rows.fill_envelope(message, &self.table.topic)?;
            json_key = key.json;
            self.table.rows.check_key(message)?;
            Ok(self.table.rows.check_required(message)?)
        });
        if let Err(problem) = outcome {
            self.table.rows.roll_back();
            self.shaper.run.problems.push((row, problem));
        }
        if self.table.split.is_some() {
            self.table.rows.put_item(item);
        }
        let stored = self.stored_message(value, json_key.as_deref(), hidden);
        self.table.rows.commit(&stored, self.table.epoch, growth, "");
        self.shaper.run.rows += 1;
        if item > 0 && self.table.rows.bytes_since(self.mark) > self.bytes_max {
            return Err(too_large().into());
        }
        Ok(())
    }

    /// Fails only if the registry does not answer. The inner error is the row's.
    #[inline]
    fn decode_key(&mut self, row: usize) -> Result<Result<DecodedKey, Pushed>, Pushed> {
        let (Some(reader), Some(key)) = (&mut self.shaper.keys, self.message.key) else {
            return Ok(Ok(DecodedKey::default()));
        };
        let operands = &mut self.shaper.expressions.operands;
        match reader.visit(key, &self.message.headers, FillFromKey { table: self.table, operands, row }) {
            Ok(decoded) => Ok(decoded.map_err(|stop| Pushed::from(stop).in_key())),
            Err(Pushed::Tombstone) => Ok(Ok(DecodedKey::default())),
            Err(refusal @ Pushed::Bad(_)) => {
                operands.refuse_key(row);
                Ok(if self.table.rows.reads_into_key() { Err(refusal.in_key()) } else { Ok(DecodedKey::default()) })
            }
            Err(other) => Err(other),
        }
    }

    /// The record as Stoplog's own columns may have it.
    #[inline]
    fn stored_message<'m>(&self, value: Option<&'m [u8]>, json_key: Option<&'m [u8]>, hidden: &[Vec<u8>]) -> Message<'m>
    where
        Self: 'm,
    {
        let rows = &self.table.rows;
        let key = if rows.stores_decoded_key() { json_key } else { self.message.key };
        let withhold = |bytes: Option<&'m [u8]>| bytes.filter(|bytes| !reveals(bytes, hidden));
        let headers = if rows.stores_headers() { self.message.headers.as_slice() } else { &[] };
        let headers = headers.iter().map(|header| Header { key: header.key, value: withhold(header.value) }).collect();
        Message { key: withhold(key), value, headers, ..*self.message }
    }
}

/// Whether an item is an object that expressions can read.
#[cold]
fn is_well_formed<I: Input>(input: &mut I, item: Item<I::Node>) -> bool {
    let is_object = matches!(input.read(item.node), Ok(Token::Object(_)));
    is_object && (!item.is_whole || input.skip(item.node).and_then(|()| input.finish()).is_ok())
}

impl TakeItems for Stager<'_> {
    #[inline]
    fn begin(&mut self, typing: Option<&mut Typing>) {
        self.is_wanted = self.may_ask && typing.is_some_and(|typing| self.table.wants_fields_of(typing));
    }

    fn item<I: Input>(&mut self, input: &mut I, item: Item<I::Node>) -> Result<(), Pushed> {
        let (table, shaper) = (&mut *self.table, &mut *self.shaper);
        let (row, mut tapped) = (shaper.run.rows, [None; TAPS_MAX]);
        let shown = Shown::tapping(input, &mut table.masks, &mut tapped, item.is_whole);
        let (filled, tapped) = match table.rows.fill(shown, (item.node, TOP), item.bytes) {
            Ok(filled) => (Ok(filled), Some(&tapped)),
            // On a topic of several kinds of record, those that `where` leaves out need not fit the table.
            Err(stop) if shaper.expressions.has_filter() && is_well_formed(input, item) => (Err(stop), None),
            Err(stop) => return Err(stop.into()),
        };
        let is_novel = I::OPEN && filled.as_ref().is_ok_and(|filled| filled.novel) && !table.growth.is_full();
        if self.is_wanted || (self.may_ask && is_novel) {
            shaper.run.novel.push(row);
        }
        let operands = shaper.expressions.operands.fill_from_item(row, (input, item.node), tapped, &mut table.masks);
        let may_have_copies = shaper.has_secrets && table.rows.stores_key_or_headers();
        let hidden = if may_have_copies { table.masks.hidden_values(input, item.node)? } else { Vec::new() };
        let growth = filled.map(|filled| filled.growth + operands + item.bytes).map_err(Pushed::from);
        self.complete(growth, Some(&[]), &hidden)
    }

    fn raw(&mut self, bytes: &[u8]) -> Result<(), Pushed> {
        self.complete(Ok(0), Some(bytes), &[])
    }
}
