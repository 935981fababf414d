//! Writes a record's items into the table's buffer and the operands, before it is known which of them stay.

mod beside;

use std::collections::BTreeMap;
use std::ops::Range;

use stoplog_model::message::{Header, Message};
use stoplog_model::spec::{ITEMS_MAX, OnNewField, Tombstones};

use super::Shaper;
use super::secrets::Hidden;
use crate::Pushed;
use crate::debezium::{Op, unavailable_members};
use crate::identity::Within;
use crate::inflate::inflate;
use crate::input::{Input, Token};
use crate::masks::{BOOKMARKS_MAX, Shown, TOP};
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
    /// The rows of a keyed table that lack their key, in order. That matters for a delete too.
    pub key_problems: Vec<(usize, Pushed)>,
    /// By row, the item's members whose values Debezium left out.
    pub unavailable: BTreeMap<usize, Vec<String>>,
    /// The rows with fields that the table may lack, in order.
    pub with_new_fields: Vec<usize>,
    pub rows: usize,
}

pub struct Staged {
    /// Where the table's buffer stood before it.
    pub mark: Mark,
    pub rows: Range<usize>,
    /// What became of it, if no expression can change that.
    pub settled: Option<Pushed>,
    /// It is a tombstone, or Debezium's delete or truncate, and has one row.
    pub is_delete: bool,
    /// It has had the leader's answer.
    pub is_answered: bool,
}

impl Shaper {
    /// A record that `is_answered` does not ask for new fields.
    pub(super) fn stage(&mut self, table: &mut Table, unpacker: &mut Unpacker, message: &Message, is_answered: bool) {
        let (mark, first_row) = (table.rows.mark(), self.run.rows);
        let may_ask = !is_answered && table.policy.on_new_field == OnNewField::Add;
        let mut stager = Stager {
            shaper: self,
            table,
            message,
            may_ask,
            mark,
            first_row,
            bytes_max: 0,
            schema_has_new_fields: false,
            op: None,
            has_item: true,
        };
        let settled = stager.record(unpacker).err();
        if settled.is_some() {
            stager.undo();
        }
        let is_delete = settled.is_none() && stager.is_delete();
        self.run.records.push(Staged { mark, rows: first_row..self.run.rows, settled, is_delete, is_answered });
    }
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
    /// The open document's own schema has fields that the table should get.
    schema_has_new_fields: bool,
    /// What Debezium's envelope says.
    op: Option<Op>,
    /// False for a tombstone, and for an envelope with no row.
    has_item: bool,
}

impl Stager<'_> {
    fn is_delete(&self) -> bool {
        !self.has_item || self.op == Some(Op::Delete)
    }

    fn record(&mut self, unpacker: &mut Unpacker) -> Result<(), Pushed> {
        self.table.admit(self.message)?;
        let outcome = match self.message.value {
            Some(value) => self.value(unpacker, &inflate(unpacker.compression, value)?),
            None => Err(Pushed::Tombstone),
        };
        match outcome {
            Err(Pushed::Tombstone) if self.table.tombstones == Tombstones::Row => {
                self.has_item = false;
                self.complete(Ok(0), None, &self.hidden_without_item())
            }
            other => other,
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
        let Some(second) = unpacker.reader.second_try(value, headers) else { return first_try };
        if !second.is_mended && first_try.is_ok() {
            return first_try;
        }
        self.undo();
        match self.items(unpacker, &second.value, second.headers) {
            Err(Pushed::Bad(_)) if !second.is_mended => first_try,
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
        while run.key_problems.pop_if(|(row, _)| *row >= first_row).is_some() {}
        run.unavailable.split_off(&first_row);
        while run.with_new_fields.pop_if(|row| *row >= first_row).is_some() {}
        self.shaper.expressions.operands.truncate(first_row);
        self.table.rows.go_back(self.mark);
    }

    /// Stages an item with all its columns. `growth` is what its row has taken so far.
    #[inline]
    fn whole_row<I: Input>(&mut self, input: &mut I, item: Item<I::Node>, mut growth: usize) -> Result<(), Pushed> {
        let (Table { identity, rows, masks, policy, is_keyed, split, .. }, shaper) =
            (&mut *self.table, &mut *self.shaper);
        let (row, mut bookmarks) = (shaper.run.rows, [None; BOOKMARKS_MAX]);
        if *is_keyed {
            // Filling it will say what is wrong with a malformed one.
            masks.unavailable = unavailable_members(input, item.node).unwrap_or_default();
        }
        let shown = Shown::bookmarking(input, masks, &mut bookmarks, item.is_whole);
        let filled = rows.fill(shown, (item.node, TOP), item.bytes);
        // On a topic of several kinds of record, those that `where` leaves out need not fit the table.
        let may_be_left_out = filled.is_err() && shaper.expressions.has_filter() && is_well_formed(input, item);
        if filled.is_ok() || may_be_left_out {
            let bookmarks = filled.is_ok().then_some(&bookmarks);
            growth += shaper.expressions.operands.fill_from_item(row, (input, item.node), bookmarks, masks);
        }
        let unavailable = std::mem::take(&mut masks.unavailable);
        let has_new_field = match &filled {
            Ok(filled) => I::OPEN && (filled.has_new_field || !unavailable.is_empty()),
            Err(_) if may_be_left_out => {
                rows.roll_back();
                identity.fill_from_item(rows, Within { input, node: item.node, masks, policy: *policy }, true);
                false
            }
            Err(_) => return Ok(filled.map(drop)?),
        };
        if !unavailable.is_empty() {
            shaper.run.unavailable.insert(row, unavailable);
        }
        let may_have_copies = shaper.has_secrets && rows.stores_key_or_headers();
        let hidden = match may_have_copies {
            true if split.is_some() => Hidden::Unknown,
            true => Hidden::values(masks.hidden_values(input, item.node)?),
            false => Hidden::NOTHING,
        };
        if self.schema_has_new_fields || (self.may_ask && has_new_field && !self.table.proposals.is_full()) {
            shaper.run.with_new_fields.push(row);
        }
        let growth = filled.map(|filled| filled.growth + growth + item.bytes).map_err(Pushed::from);
        self.complete(growth, Some(&[]), &hidden)
    }

    /// Adds what lies beside the item, and closes its row. One that has failed is closed too, so that rows and operands
    /// stay in step. `filled` has the bytes that the row has taken. `value` is None for a tombstone, and otherwise empty
    /// unless the format is `raw`.
    #[inline]
    fn complete(&mut self, filled: Result<usize, Pushed>, value: Option<&[u8]>, hidden: &Hidden) -> Result<(), Pushed> {
        let (row, item, message) = (self.shaper.run.rows, self.item_number(), self.message);
        if item >= ITEMS_MAX {
            return Err(too_many_items().into());
        }
        let mut growth =
            self.shaper.expressions.operands.fill_from_message(row, message, &self.table.topic, item, self.op);
        let mut json_key = None;
        let beside = self.decode_key(row)?.and_then(|key| {
            json_key = key.json;
            growth += key.growth + self.table.rows.fill_from_message(message, &self.table.topic)?;
            Ok(self.table.rows.check_key(message)?)
        });
        self.complete_key(row)?;
        let checked = filled.and_then(|bytes| {
            beside?;
            self.check_required(row)?;
            Ok(bytes)
        });
        match checked {
            Ok(bytes) => growth += bytes,
            Err(problem) => self.shaper.run.problems.push((row, problem)),
        }
        if let Some(op) = self.op {
            self.table.rows.put_op(op.letter());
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
        self.schema_has_new_fields = self.may_ask && typing.is_some_and(|typing| self.table.wants_fields_of(typing));
    }

    fn item<I: Input>(&mut self, input: &mut I, item: Item<I::Node>) -> Result<(), Pushed> {
        let Some(change) = item.change else { return self.whole_row(input, item, 0) };
        (self.op, self.has_item) = (Some(change.op), change.row.is_some());
        let (row, operands) = (self.shaper.run.rows, &mut self.shaper.expressions.operands);
        let Table { identity, rows, masks, policy, is_keyed, .. } = &mut *self.table;
        let mut growth = operands.fill_from_envelope(row, (input, change.envelope), masks);
        match (change.op, change.row) {
            (Op::Truncate, _) if *is_keyed => return Err(Pushed::Truncate),
            (Op::Delete, Some(node)) if *is_keyed => {
                growth += operands.fill_from_item(row, (input, node), None, masks);
                // Unless it logs whole rows, Postgres gives zeros for the other columns, so `order_by` is not known.
                identity.fill_from_item(rows, Within { input, node, masks, policy: *policy }, false);
            }
            (Op::Update, Some(after))
                if let Some(before) = change.before.filter(|_| *is_keyed)
                    && let Some(column) = identity.changed_column(input, before, after) =>
            {
                return Err(Pushed::Bad(format!(
                    "the update changes `{column}`, so the row under its old key would stay; key the table by the \
                     source's primary key"
                )));
            }
            (_, Some(_)) => return self.whole_row(input, item, growth),
            (_, None) => {}
        }
        self.complete(Ok(growth + item.bytes), Some(&[]), &self.hidden_without_item())
    }

    fn raw(&mut self, bytes: &[u8]) -> Result<(), Pushed> {
        self.complete(Ok(0), Some(bytes), &Hidden::NOTHING)
    }
}
