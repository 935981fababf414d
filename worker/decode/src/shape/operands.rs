//! The values that expressions read. They have columns of their own, so they may be dropped from the table, or new
//! to it, and a value that does not fit one fails only the expressions that use it.

use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::DataType;
use stoplog_expression::Values;
use stoplog_model::message::Message;
use stoplog_model::schema::{Field, Origin, Schema};

use super::names::{ITEM_PART, OP_PART, Reading, SOURCE_PART, column_type};
use crate::column::Column;
use crate::convert::Fit;
use crate::debezium::Op;
use crate::envelope::{Part, path_in_key};
use crate::fill::Filler;
use crate::input::{Input, Scalar, Stop};
use crate::masks::{Bookmarks, CLEAR, Masks, Shown};
use crate::rules::{Policy, Rules};
use crate::{ENVELOPE, path};

pub struct Operands {
    operands: Vec<Operand>,
    policy: Policy,
}

struct Operand {
    reading: Reading,
    ty: DataType,
    source: Source,
    column: Column,
    /// The rows whose value did not fit.
    unfit: Vec<usize>,
}

enum Source {
    /// The record's value, with the bookmark of the path's first key.
    Value(Option<usize>),
    /// This path in the decoded key.
    Key(Vec<String>),
    Part(Part),
    Item,
    Op,
    /// The reading's path, after its first key, in Debezium's envelope.
    Envelope,
}

impl Operands {
    pub fn new(policy: Policy) -> Self {
        Self { operands: Vec::new(), policy: policy.of_operands() }
    }

    /// Returns its place among those that [`Self::take`] gives.
    pub fn add(&mut self, reading: Reading, ty: &DataType, masks: &mut Masks) -> Result<usize, String> {
        if let Some(known) = self.operands.iter().position(|known| known.reading == reading && known.ty == *ty) {
            return Ok(known);
        }
        let path = &reading.path;
        let source = match (path_in_key(path, self.policy), Part::at(path)) {
            (Some(inside), _) => Source::Key(inside.into()),
            (_, Some(part)) => Source::Part(part),
            _ if *path == [ENVELOPE, ITEM_PART] => Source::Item,
            _ if *path == [ENVELOPE, OP_PART] => Source::Op,
            _ if path.get(..2).is_some_and(|start| start == [ENVELOPE, SOURCE_PART]) => Source::Envelope,
            _ => Source::Value(path.first().and_then(|key| masks.bookmark(key))),
        };
        let name = path.join(".");
        let declared = reading.ty.clone().filter(|declared| declared.to_arrow() == *ty);
        let stored = declared.or_else(|| column_type(ty)).ok_or_else(|| format!("`{name}` cannot be read as {ty}"))?;
        let origin = Origin::Value { path: Vec::new(), unit: reading.unit, inferred: false };
        let column = Column::new(&stored, &origin, &name, &[]);
        self.operands.push(Operand { reading, ty: ty.clone(), source, column, unfit: Vec::new() });
        Ok(self.operands.len() - 1)
    }

    pub fn reads_into_key(&self) -> bool {
        self.operands.iter().any(|operand| matches!(operand.source, Source::Key(_)))
    }

    /// Reads from a well-formed item, and returns the bytes that this takes beyond the record's own. `bookmarks` are
    /// from a pass over the whole item, if there was one.
    #[inline]
    pub fn fill_from_item<I: Input>(
        &mut self,
        row: usize,
        (input, item): (&mut I, I::Node),
        bookmarks: Option<&Bookmarks<I::Node>>,
        masks: &mut Masks,
    ) -> usize {
        let mut growth = 0;
        for operand in &mut self.operands {
            let Source::Value(bookmark) = operand.source else { continue };
            let path = &operand.reading.path;
            if masks.unavailable.contains(&path[0]) {
                operand.unfit.push(row);
                continue;
            }
            let found = match bookmark.zip(bookmarks).map(|(bookmark, bookmarks)| bookmarks[bookmark]) {
                Some(Some(member)) => path::find(input, member, &path[1..]),
                // The pass over the item did not meet it.
                Some(None) => continue,
                None => path::find(input, item, path),
            };
            growth += operand.fill(row, Shown::new(input, masks), found, self.policy);
        }
        growth
    }

    /// Pairs each operand that comes from the record's value with a declared column that reads it alike, if all have one.
    pub fn columns_to_copy(&self, schema: &Schema) -> Option<Vec<(usize, usize)>> {
        let column_of = |Operand { reading, ty, column, .. }: &Operand| {
            let origin = Origin::Value { path: reading.path.clone(), unit: reading.unit, inferred: false };
            let is_alike = |field: &Field| {
                field.origin == origin && reading.ty.as_ref() == Some(&field.ty) && field.ty.to_arrow() == *ty
            };
            schema.fields.iter().position(is_alike).filter(|_| reading.path.len() == 1 && column.can_copy())
        };
        let of_value =
            self.operands.iter().enumerate().filter(|(_, operand)| matches!(operand.source, Source::Value(_)));
        of_value.map(|(at, operand)| Some((at, column_of(operand)?))).collect()
    }

    /// Copies the pairs of [`Self::columns_to_copy`] from the table's open row, and returns the bytes that they take.
    #[inline]
    pub fn copy_from_row(
        &mut self,
        row: usize,
        copies: &[(usize, usize)],
        (columns, open): (&mut [Column], usize),
    ) -> usize {
        let filled = copies.iter().filter(|(_, from)| !columns[*from].is_null(open));
        filled.map(|(at, from)| self.operands[*at].column.copy(row, &columns[*from], open)).sum()
    }

    /// Reads from a well-formed key.
    pub fn fill_from_key<I: Input>(&mut self, row: usize, (input, key): (&mut I, I::Node), masks: &mut Masks) -> usize {
        let mut growth = 0;
        for operand in &mut self.operands {
            let Source::Key(path) = &operand.source else { continue };
            let found = path::find(input, key, path);
            growth += operand.fill(row, Shown::new(input, masks), found, self.policy);
        }
        growth
    }

    /// Reads from Debezium's envelope, which is well formed.
    pub fn fill_from_envelope<I: Input>(
        &mut self,
        row: usize,
        (input, top): (&mut I, I::Node),
        masks: &mut Masks,
    ) -> usize {
        let mut growth = 0;
        for operand in self.operands.iter_mut().filter(|operand| matches!(operand.source, Source::Envelope)) {
            let found = path::find(input, top, &operand.reading.path[1..]);
            growth += operand.fill(row, Shown::new(input, masks), found, self.policy);
        }
        growth
    }

    /// The key at the top of an item that this operand comes from, if it comes from the item.
    pub fn item_key(&self, position: usize) -> Option<&String> {
        let operand = &self.operands[position];
        operand.reading.path.first().filter(|_| matches!(operand.source, Source::Value(_)))
    }

    /// Notes that this row's key does not decode.
    pub fn refuse_key(&mut self, row: usize) {
        let from_key = self.operands.iter_mut().filter(|operand| matches!(operand.source, Source::Key(_)));
        from_key.for_each(|operand| operand.unfit.push(row));
    }

    /// Reads what lies beside the record's value, and returns the bytes that it takes.
    #[inline]
    pub fn fill_from_message(
        &mut self,
        row: usize,
        message: &Message,
        topic: &str,
        item: usize,
        op: Option<Op>,
    ) -> usize {
        let mut bytes = 0;
        for Operand { source, column, unfit, .. } in &mut self.operands {
            let scalar = match source {
                Source::Part(part) => part.read(message, topic),
                Source::Item => Some(Scalar::Integer(item as i64)),
                Source::Op => op.map(|op| Scalar::Text(op.letter())),
                Source::Value(_) | Source::Key(_) | Source::Envelope => None,
            };
            let Some(scalar) = scalar else { continue };
            let before = column.text_bytes();
            if column.put(row, scalar, false, Rules::Current) == Fit::No {
                unfit.push(row);
            }
            bytes += column.text_bytes() - before;
        }
        bytes
    }

    /// Forgets everything from row `rows` on.
    pub fn truncate(&mut self, rows: usize) {
        for operand in &mut self.operands {
            operand.column.truncate(rows);
            operand.unfit.retain(|row| *row < rows);
        }
    }

    pub fn take(&mut self, rows: usize) -> Vec<Values> {
        let take = |operand: &mut Operand| {
            let array = operand.column.take(&operand.ty, rows);
            values(array, std::mem::take(&mut operand.unfit))
        };
        self.operands.iter_mut().map(take).collect()
    }

    /// As [`crate::rows::Rows::release_buffers`].
    pub fn release_buffers(&mut self) {
        for operand in &mut self.operands {
            operand.column.truncate(0);
            operand.column.take(&operand.ty, 0);
        }
    }
}

impl Operand {
    #[inline]
    fn fill<I: Input>(
        &mut self,
        row: usize,
        input: Shown<I>,
        found: Result<Option<I::Node>, Stop>,
        policy: Policy,
    ) -> usize {
        let filled = match found {
            Ok(None) => return 0,
            Ok(Some(node)) => Filler::new(input, 0, policy, None).one((node, CLEAR), &mut self.column, row),
            Err(stop) => Err(stop),
        };
        filled.map_or_else(|_| self.refuse(row), |filled| filled.growth)
    }

    #[cold]
    fn refuse(&mut self, row: usize) -> usize {
        self.column.truncate(row);
        self.unfit.push(row);
        0
    }
}

/// An array in which the rows of `unfit` stand for values that it could not hold.
pub fn values(array: arrow_array::ArrayRef, unfit: Vec<usize>) -> Values {
    let unfit = (!unfit.is_empty()).then(|| {
        let mut bits = BooleanBufferBuilder::new(array.len());
        bits.append_n(array.len(), false);
        unfit.into_iter().for_each(|row| bits.set_bit(row, true));
        bits.finish()
    });
    Values { array, unfit }
}
