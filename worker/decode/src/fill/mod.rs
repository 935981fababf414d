//! Walks one record into the columns. This is the hot loop of every format.

mod index;
mod map;
mod place;
mod union;
mod unknown;

use stoplog_model::spec::OnNewField;

use crate::column::{Column, Group, Values};
use crate::convert::Fit;
use crate::input::{Cause, Input, Scalar, Stop, Token, bad};
use crate::render::{render, too_large};
use crate::rescued::Rescued;
use crate::routes::{Route, Routes};
use crate::rules::Policy;
use crate::time;
use place::Place;

pub struct Filler<'a, I> {
    input: I,
    policy: Policy,
    /// None if the table has no such column.
    rescued: Option<&'a mut Rescued>,
    /// The most that `Filled::growth` may come to.
    room: usize,
    /// Bytes of converted text that the record's own length still accounts for.
    text_left: usize,
    filled: Filled,
}

#[derive(Default)]
pub struct Filled {
    /// Something was rescued that a new column could have taken.
    pub has_new_field: bool,
    /// Bytes in elements, entries and JSON text, which the record's own length does not bound.
    pub growth: usize,
}

impl<'a, I: Input> Filler<'a, I> {
    pub fn new(input: I, record_bytes: usize, policy: Policy, rescued: Option<&'a mut Rescued>) -> Self {
        let room = policy.rules.room(record_bytes);
        Self { input, policy, rescued, room, text_left: record_bytes, filled: Filled::default() }
    }

    /// After an error the caller must truncate the columns to `row`.
    pub fn record(mut self, top: I::Node, table: &mut Group, row: usize) -> Result<Filled, Stop> {
        match self.input.read(top)? {
            Token::Object(object) => {
                self.members((object, top), &mut table.routes, &mut table.columns, row, &Place::Top, false)?
            }
            _ => return Err(self.mismatch("the record: expected an object", top)),
        }
        self.input.finish()?;
        Ok(self.filled)
    }

    /// Fills one column from the value at `node`. After an error the caller must truncate the column to `row`.
    #[inline]
    pub fn one(mut self, node: I::Node, column: &mut Column, row: usize) -> Result<Filled, Stop> {
        let before = column.text_bytes();
        if self.plain(node, column, row) {
            self.filled.growth += column.text_bytes() - before;
        } else {
            self.value(node, column, row, &Place::Top)?;
        }
        Ok(self.filled)
    }

    /// Fills the columns that one member of an object leads to, and gives the input back.
    pub fn lone_member(
        mut self,
        node: I::Node,
        route: &mut Route,
        columns: &mut [Column],
        row: usize,
    ) -> Result<(I, Filled), Stop> {
        self.member(node, route, columns, row, &Place::Top, false)?;
        Ok((self.input, self.filled))
    }

    /// Fills columns from an object's members. With `kept`, another column holds this whole object, so none of its keys
    /// is new.
    fn object(
        &mut self,
        mut object: I::Cursor,
        routes: &mut Routes,
        columns: &mut [Column],
        row: usize,
        place: &Place,
        kept: bool,
    ) -> Result<(), Stop> {
        routes.visit += 1;
        let visit = routes.visit;
        let (mut previous, mut index) = (None, routes.first);
        loop {
            // The usual case, in a loop of its own: the predicted key, for the first time, with one column.
            while let Some(route) = routes.routes.get_mut(index)
                && let Some(column) = route.only.and_then(|only| columns.get_mut(only))
                && route.visit != visit
                && let Some(node) = self.input.member_named(&mut object, &route.key)
            {
                route.visit = visit;
                if !self.plain(node, column, row) {
                    self.value(node, column, row, &Place::Member(place, route.key.text()))?;
                }
                (previous, index) = (Some(index), route.next);
            }
            let predicted = routes.routes.get(index).and_then(|route| self.input.member_named(&mut object, &route.key));
            let node = match predicted {
                Some(node) => node,
                None => {
                    let Some((key, node)) = self.input.member(&mut object)? else { return Ok(()) };
                    let Some(found) = routes.find(key, previous) else {
                        let key = key.to_owned();
                        self.unknown(node, &key, place, kept)?;
                        continue;
                    };
                    index = found;
                    node
                }
            };
            let route = &mut routes.routes[index];
            // Of a repeated key, the last value counts.
            if std::mem::replace(&mut route.visit, visit) == visit {
                route.clear(columns, row);
            }
            self.member(node, route, columns, row, place, kept)?;
            (previous, index) = (Some(index), route.next);
        }
    }

    #[inline(always)]
    fn member(
        &mut self,
        node: I::Node,
        route: &mut Route,
        columns: &mut [Column],
        row: usize,
        parent: &Place,
        kept: bool,
    ) -> Result<(), Stop> {
        match (route.columns.as_slice(), &route.inner) {
            ([only], None) => self.value(node, &mut columns[*only], row, &Place::Member(parent, route.key.text())),
            ([], None) => self.unknown(node, route.key.text(), parent, kept || route.kept),
            _ => self.shared(node, route, columns, row, parent, kept),
        }
    }

    /// A value that several columns take, whole or in parts.
    #[inline(never)]
    fn shared(
        &mut self,
        node: I::Node,
        route: &mut Route,
        columns: &mut [Column],
        row: usize,
        parent: &Place,
        kept: bool,
    ) -> Result<(), Stop> {
        let place = Place::Member(parent, route.key.text());
        for column in &route.columns {
            self.value(node, &mut columns[*column], row, &place)?;
        }
        let Some(inner) = &mut route.inner else { return Ok(()) };
        match self.input.read(node)? {
            Token::Null => Ok(()),
            Token::Object(object) => self.members((object, node), inner, columns, row, &place, kept || route.kept),
            Token::Array(_) if !inner.indexes.is_empty() => {
                self.picked_elements(node, inner, columns, row, &place)?;
                let is_kept = kept || route.kept || self.policy.on_new_field != OnNewField::Add;
                self.unknown(node, route.key.text(), parent, is_kept)
            }
            _ => {
                let expectation = format!("`{}`, which a `from` leads into: expected an object", place.spell(false));
                Err(self.mismatch(&expectation, node))
            }
        }
    }

    /// A shortcut for `value`, which must follow if it fails.
    #[inline(always)]
    fn plain(&mut self, node: I::Node, column: &mut Column, row: usize) -> bool {
        match self.input.plain(node) {
            Some(plain) => column.put_plain(row, plain),
            None => false,
        }
    }

    #[inline(never)]
    fn value(&mut self, node: I::Node, column: &mut Column, row: usize, place: &Place) -> Result<(), Stop> {
        match self.input.read(node)? {
            Token::Null => Ok(()),
            Token::Scalar(mut scalar) => {
                if self.policy.reads_infinity {
                    scalar = match column.values {
                        Values::Timestamp(..) => time::infinite_instant(scalar).unwrap_or(scalar),
                        Values::Date(_) => time::infinite_date(scalar).unwrap_or(scalar),
                        _ => scalar,
                    };
                }
                let before = column.text_bytes();
                match column.put(row, scalar, I::BASE64, self.policy.rules) {
                    Fit::Exact => self.count_text(column.text_bytes() - before),
                    Fit::Cut if column.inferred => self.rescue(node, place, Some(column.name.clone())),
                    Fit::Cut => Ok(()),
                    Fit::No => self.other(node, column, row, place),
                }
            }
            Token::Object(object) => self.nested_object(object, node, column, row, place),
            Token::Array(array) => self.nested_array(array, node, column, row, place),
        }
    }

    #[inline(never)]
    fn nested_object(
        &mut self,
        object: I::Cursor,
        node: I::Node,
        column: &mut Column,
        row: usize,
        place: &Place,
    ) -> Result<(), Stop> {
        column.reach(row);
        match (&mut column.values, self.input.branch(&object)) {
            (Values::Struct(group), _) => {
                self.members((object, node), &mut group.routes, &mut group.columns, row, place, false)?
            }
            (Values::Map { ends, keys, value }, None) => {
                let end = self.entries(object, node, keys, value, ends.last(), place)?;
                ends.push(end);
            }
            (Values::Json(_), _) | (_, None) => return self.other(node, column, row, place),
            (_, Some(branch)) => return self.value(branch, column, row, place),
        }
        column.len = row + 1;
        Ok(())
    }

    #[inline(never)]
    fn nested_array(
        &mut self,
        mut array: I::Cursor,
        node: I::Node,
        column: &mut Column,
        row: usize,
        place: &Place,
    ) -> Result<(), Stop> {
        column.reach(row);
        let Values::List { ends, element } = &mut column.values else { return self.other(node, column, row, place) };
        let (start, mut count) = (ends.last(), 0);
        while let Some(node) = self.input.element(&mut array)? {
            self.grow(element.width)?;
            if !self.plain(node, element, start + count) {
                self.value(node, element, start + count, &Place::Element(place, count))?;
            }
            count += 1;
        }
        ends.push(start + count);
        column.len = row + 1;
        Ok(())
    }

    /// A value that is not of its column's type. The column has reached `row`.
    #[inline(never)]
    fn other(&mut self, node: I::Node, column: &mut Column, row: usize, place: &Place) -> Result<(), Stop> {
        let is_multi_valued = self.policy.multi_valued && !column.inferred;
        let strings = match &mut column.values {
            Values::Json(strings) => strings,
            Values::String(strings) if self.policy.takes_any_text => strings,
            Values::String(strings) if is_multi_valued && matches!(self.input.read(node)?, Token::Array(_)) => strings,
            _ if column.inferred && self.rescued.is_some() => {
                return self.rescue(node, place, Some(column.name.clone()));
            }
            _ => return Err(self.misfit(column, node)),
        };
        render(&mut self.input, node, &mut strings.bytes, self.room - self.filled.growth)?;
        self.grow(strings.bytes.len() - strings.ends.last())?;
        strings.ends.push(strings.bytes.len());
        column.len = row + 1;
        Ok(())
    }

    /// Goes back to the start of an object.
    fn reopen(&mut self, node: I::Node) -> Result<I::Cursor, Stop> {
        let Token::Object(object) = self.input.read(node)? else { unreachable!("it was an object before") };
        Ok(object)
    }

    /// Text can be longer than its record: one byte may stand for an enum's symbol, and columns may share a value.
    #[inline]
    fn count_text(&mut self, bytes: usize) -> Result<(), Stop> {
        let covered = bytes.min(self.text_left);
        self.text_left -= covered;
        self.grow(bytes - covered)
    }

    #[inline]
    fn grow(&mut self, bytes: usize) -> Result<(), Stop> {
        self.filled.growth += bytes;
        if self.filled.growth > self.room { Err(too_large()) } else { Ok(()) }
    }

    #[cold]
    fn misfit(&mut self, column: &Column, node: I::Node) -> Stop {
        let is_number = matches!(self.input.read(node), Ok(Token::Scalar(Scalar::Integer(_) | Scalar::Number(_))));
        let mut stop = self.mismatch(&column.label, node);
        if let (Cause::Bad(reason), Values::Timestamp(_, None), true) = (&mut *stop, &column.values, is_number) {
            reason.push_str("; if it counts from 1970, declare the column's `unit`");
        }
        stop
    }

    #[cold]
    fn mismatch(&mut self, expectation: &str, node: I::Node) -> Stop {
        let at = self.input.position(node).map(|byte| format!(" at byte {byte}")).unwrap_or_default();
        match self.input.read(node) {
            Ok(found) => bad(format!("{expectation}, but {}{at} does not fit", found.describe())),
            Err(stop) => stop,
        }
    }
}
