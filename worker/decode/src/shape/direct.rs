//! A shortcut for staging the usual record: one item, with nothing to hide, whose operands are all columns of the table.
//!
//! It is decoded as for a spec that shapes nothing, and its operands are copied from its row. Any record that does not go
//! smoothly is staged again by `stage`, which alone decides what is wrong with it.

use stoplog_model::message::Message;
use stoplog_model::schema::Type;
use stoplog_model::spec::{Compression, OnNewField};

use super::Shaper;
use super::stage::Staged;
use crate::column::Values;
use crate::debezium::is_placeholder_text;
use crate::plain::fill_value;
use crate::table::Table;
use crate::unpack::Unpacker;
use crate::{Pushed, Rules};

pub struct Direct {
    /// The place of each operand that comes from the record's value, and that of the column to copy it from.
    copies: Vec<(usize, usize)>,
    /// In a keyed table, the columns that would take Debezium's placeholder for a value.
    texts: Vec<usize>,
}

impl Direct {
    /// None if the spec or the table has no use for it.
    pub fn of(shaper: &Shaper, table: &Table, unpacker: &Unpacker) -> Option<Self> {
        let unpacks = unpacker.is_debezium || unpacker.split.is_some() || unpacker.compression != Compression::None;
        let needs_keys = shaper.reads_into_key || shaper.keyed.as_ref().is_some_and(|keyed| keyed.is_auto());
        if unpacks || needs_keys || shaper.has_secrets || table.policy.rules != Rules::Current {
            return None;
        }
        let texts = if table.is_keyed { text_columns(table)? } else { Vec::new() };
        let copies = shaper.expressions.operands.columns_to_copy(&table.schema)?;
        Some(Self { copies, texts })
    }
}

/// The places of the `string` columns. None if Debezium's placeholder could also reach another kind of column.
fn text_columns(table: &Table) -> Option<Vec<usize>> {
    let mut texts = Vec::new();
    for (at, field) in table.schema.fields.iter().enumerate() {
        match (field.path(), &field.ty) {
            (None, _) => {}
            (Some([_]), Type::String) => texts.push(at),
            (Some([_]), ty) if ty.nesting() == 0 && !matches!(ty, Type::Json | Type::Binary | Type::Uuid) => {}
            _ => return None,
        }
    }
    Some(texts)
}

impl Shaper {
    /// Returns whether the record is staged.
    #[inline]
    pub(super) fn stage_directly(
        &mut self,
        direct: &Direct,
        (table, unpacker): (&mut Table, &mut Unpacker),
        message: &Message,
        is_answered: bool,
    ) -> bool {
        let (mark, row) = (table.rows.mark(), self.run.rows);
        let may_ask = !is_answered && table.policy.on_new_field == OnNewField::Add;
        let settled = match fill_usual_row(direct, table, unpacker, message, may_ask) {
            Ok(Some(mut growth)) => {
                let operands = &mut self.expressions.operands;
                growth += operands.copy_from_row(row, &direct.copies, table.rows.open_row());
                growth += operands.fill_from_message(row, message, &table.topic, 0, None);
                table.rows.commit(message, table.epoch, growth, "");
                self.run.rows += 1;
                None
            }
            Err(waiting @ Pushed::Unavailable(_)) => Some(waiting),
            Ok(None) | Err(_) => {
                table.rows.go_back(mark);
                return false;
            }
        };
        self.run.records.push(Staged { mark, rows: row..self.run.rows, settled, is_delete: false, is_answered });
        true
    }
}

/// Opens a row, and returns the bytes that it takes beyond the record's own. None if the record is not the usual
/// kind, as when it has a new field. Unlike `plain::fill_row`, it makes no second try.
#[inline]
fn fill_usual_row(
    direct: &Direct,
    table: &mut Table,
    unpacker: &mut Unpacker,
    message: &Message,
    may_ask: bool,
) -> Result<Option<usize>, Pushed> {
    let Some(value) = message.value else { return Ok(None) };
    table.admit(message)?;
    let filled = fill_value(table, &mut unpacker.reader, (value, &message.headers), may_ask)?;
    let beside = table.rows.fill_from_message(message, &table.topic)?;
    let may_grow = filled.has_new_field && may_ask && !table.proposals.is_full();
    let is_whole = table.rows.check_key(message).is_ok() && table.rows.check_required(message, &[]).is_ok();
    // What was rescued may be a field that a computed column replaces, and that only `stage` hides.
    if may_grow
        || !is_whole
        || table.rows.has_any_rescued()
        || (table.is_keyed && !is_plain_change(direct, table, message))
    {
        return Ok(None);
    }
    Ok(Some(filled.growth + beside))
}

/// Whether the open row has its key, and no value that Debezium left out.
fn is_plain_change(direct: &Direct, table: &mut Table, message: &Message) -> bool {
    if table.identity.missing(&mut table.rows, message).is_some() {
        return false;
    }
    let (columns, row) = table.rows.open_row();
    let is_left_out = |at: &usize| match &columns[*at].values {
        Values::String(strings) => columns[*at].len > row && is_placeholder_text(strings.get(row)),
        _ => false,
    };
    !direct.texts.iter().any(is_left_out)
}
