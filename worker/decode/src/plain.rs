//! Decodes a record whose spec neither unpacks nor shapes it: one record, one row, in one pass.

use stoplog_model::message::{Header, Message};

use crate::Pushed;
use crate::columnwise::fill_ahead;
use crate::fill::Filled;
use crate::input::Input;
use crate::proposals::Candidate;
use crate::reader::{Reader, Typing, Visit};
use crate::table::Table;
use crate::unpack::Unpacker;

/// See [`crate::Decoder::push_many`].
pub fn push_many(
    table: &mut Table,
    unpacker: &mut Unpacker,
    messages: &[Message],
    bytes_max: usize,
    outcomes: &mut Vec<Pushed>,
) {
    let (mut rest, mut may_go_on) = (messages, true);
    while may_go_on && let [message, ..] = rest {
        fill_ahead(table, &mut unpacker.reader, rest, bytes_max);
        let regular = table.rows.commit_filled(rest, table.epoch);
        if regular > 0 {
            table.pace.count_used(regular);
            // If it has just had its answer, no later record may be taken for it.
            table.proposals.was_answered(message);
            outcomes.resize(outcomes.len() + regular, Pushed::Row);
        } else {
            outcomes.push(push(table, unpacker, message));
        }
        rest = &rest[regular.max(1)..];
        may_go_on = matches!(outcomes.last(), Some(Pushed::Row | Pushed::Tombstone)) && table.rows.bytes() < bytes_max;
    }
    table.rows.forget_ahead();
}

#[inline]
pub fn push(table: &mut Table, unpacker: &mut Unpacker, message: &Message) -> Pushed {
    let may_ask = table.may_ask(message);
    if let Err(settled) = table.admit(message) {
        return settled;
    }
    match fill_row(table, unpacker, message, may_ask) {
        Ok(growth) => {
            table.rows.commit(message, table.epoch, growth, "");
            Pushed::Row
        }
        Err(pushed) => {
            table.rows.roll_back();
            pushed.shortened()
        }
    }
}

/// Opens a row, and returns the bytes that it takes beyond the record's own.
#[inline]
fn fill_row(table: &mut Table, unpacker: &mut Unpacker, message: &Message, may_ask: bool) -> Result<usize, Pushed> {
    let filled = match message.value {
        None => Filled::default(),
        Some(value) => match fill_value(table, &mut unpacker.reader, (value, &message.headers), may_ask) {
            Err(Pushed::Bad(reason)) => fill_again(table, unpacker, (value, &message.headers), may_ask, reason)?,
            filled => filled?,
        },
    };
    let may_grow = filled.has_new_field && may_ask && !table.proposals.is_full();
    if may_grow && table.wants_fields_in(unpacker, Candidate { message, kept: &[] }) {
        return Err(Pushed::NewFields);
    }
    let beside = table.rows.fill_from_message(message, &table.topic)?;
    table.rows.check_required(message, &[])?;
    Ok(filled.growth + beside)
}

/// Opens a row with a record's value.
#[inline(always)]
pub fn fill_value(
    table: &mut Table,
    reader: &mut Reader,
    (value, headers): (&[u8], &[Header]),
    may_ask: bool,
) -> Result<Filled, Pushed> {
    match table.rows.open_filled() {
        Some(filled) => {
            table.pace.count_used(1);
            Ok(filled)
        }
        None => reader.visit(value, headers, Fill { table, record_bytes: value.len(), may_ask }),
    }
}

/// Gives a value that was refused its second try. Good records never pay for that.
#[cold]
fn fill_again(
    table: &mut Table,
    unpacker: &mut Unpacker,
    (value, headers): (&[u8], &[Header]),
    may_ask: bool,
    reason: String,
) -> Result<Filled, Pushed> {
    let Some(second) = unpacker.reader.second_try(value, headers) else {
        return Err(Pushed::Bad(reason));
    };
    table.rows.roll_back();
    match fill_value(table, &mut unpacker.reader, (&second.value, second.headers), may_ask) {
        Err(Pushed::Bad(_)) if !second.is_mended => Err(Pushed::Bad(reason)),
        filled => filled,
    }
}

struct Fill<'a> {
    table: &'a mut Table,
    record_bytes: usize,
    may_ask: bool,
}

impl Visit for Fill<'_> {
    type Output = Filled;

    #[inline]
    fn document<I: Input>(self, input: I, top: I::Node, typing: Option<&mut Typing>) -> Result<Filled, Pushed> {
        if self.may_ask && typing.is_some_and(|typing| self.table.wants_fields_of(typing)) {
            return Err(Pushed::NewFields);
        }
        let filled = self.table.rows.fill(input, top, self.record_bytes)?;
        Ok(Filled { has_new_field: filled.has_new_field && I::OPEN, ..filled })
    }

    fn raw(self) -> Result<Filled, Pushed> {
        Ok(Filled::default())
    }
}
