//! Walks one record into the columns. This is the hot loop of every format.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::ops::Range;

use stoplog_model::schema::{NAME_BYTES_MAX, NESTING_MAX};
use stoplog_model::spec::OnNewField;

use crate::ROW_BYTES_MAX;
use crate::column::{Column, Group, Strings, Values};
use crate::convert::Fit;
use crate::input::{Cause, Input, Stop, Token, bad};
use crate::render::{quote, render, too_large};
use crate::routes::{Route, Routes};

/// Entries up to which comparing every pair of a map's keys is cheaper than hashing them.
const SMALL_MAP_MAX: usize = 16;

pub struct Filler<'a, I> {
    input: I,
    on_new_field: OnNewField,
    /// The row's `_rescued` without its closing brace, or empty. None if the table has no such column.
    rescued: Option<&'a mut Vec<u8>>,
    filled: Filled,
}

#[derive(Default)]
pub struct Filled {
    /// Something was rescued that a new column could have taken.
    pub novel: bool,
    /// Bytes in elements, entries and JSON text, which the record's own length does not bound.
    pub growth: usize,
}

/// The way from the top of the record to a value.
enum Place<'a> {
    Top,
    Member(&'a Place<'a>, &'a str),
    Entry(&'a Place<'a>, &'a [u8]),
    Element(&'a Place<'a>, usize),
}

impl Place<'_> {
    /// Like `a.b[2]["c.d"]`. The keys of a map are the record's contents, and are left out unless `contents`.
    fn spell(&self, contents: bool) -> String {
        let (parent, key) = match *self {
            Self::Top => return String::new(),
            Self::Element(parent, index) => return format!("{}[{index}]", parent.spell(contents)),
            Self::Entry(parent, _) if !contents => return format!("{}[]", parent.spell(contents)),
            Self::Entry(parent, key) => (parent, String::from_utf8_lossy(key)),
            Self::Member(parent, key) => (parent, key.into()),
        };
        let mut path = parent.spell(contents);
        if key.is_empty() || key.contains(['.', '[']) {
            let _ = write!(path, "[{}]", serde_json::Value::from(key));
        } else {
            path.extend((!path.is_empty()).then_some('.'));
            path.push_str(&key);
        }
        path
    }
}

impl<'a, I: Input> Filler<'a, I> {
    pub fn new(input: I, on_new_field: OnNewField, rescued: Option<&'a mut Vec<u8>>) -> Self {
        Self { input, on_new_field, rescued, filled: Filled::default() }
    }

    /// After an error the caller must truncate the columns to `row`.
    pub fn record(mut self, top: I::Node, table: &mut Group, row: usize) -> Result<Filled, Stop> {
        match self.input.read(top)? {
            Token::Object(object) => {
                self.object(object, &mut table.routes, &mut table.columns, row, &Place::Top, false)?
            }
            _ => return Err(self.mismatch("the record: expected an object", top)),
        }
        self.input.finish()?;
        Ok(self.filled)
    }

    /// With `kept`, another column holds this whole object, so none of its keys is new.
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
            match (route.columns.as_slice(), &route.inner) {
                ([only], None) => {
                    self.value(node, &mut columns[*only], row, &Place::Member(place, route.key.text()))?
                }
                ([], None) => self.unknown(node, route.key.text(), place, kept || route.kept)?,
                _ => self.shared(node, route, columns, row, place, kept)?,
            }
            (previous, index) = (Some(index), route.next);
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
            Token::Object(object) => self.object(object, inner, columns, row, &place, kept || route.kept),
            _ => Err(self
                .mismatch(&format!("`{}`, which a `from` leads into: expected an object", place.spell(false)), node)),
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
            Token::Scalar(scalar) => match column.put(row, scalar, I::BASE64) {
                Fit::Exact => Ok(()),
                Fit::Cut if column.inferred => self.rescue(node, place),
                Fit::Cut => Ok(()),
                Fit::No => self.other(node, column, row, place),
            },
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
                self.object(object, &mut group.routes, &mut group.columns, row, place, false)?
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

    /// Appends a map's entries from `start` on, and returns where they end.
    fn entries(
        &mut self,
        mut object: I::Cursor,
        node: I::Node,
        keys: &mut Strings,
        values: &mut Column,
        start: usize,
        place: &Place,
    ) -> Result<usize, Stop> {
        let rescued = self.rescued.as_ref().map_or(0, |rescued| rescued.len());
        let mut end = start;
        while let Some((key, member)) = self.input.member(&mut object)? {
            keys.push(key.as_bytes());
            self.grow(values.width + keys.get(end).len())?;
            self.value(member, values, end, &Place::Entry(place, keys.get(end)))?;
            end += 1;
        }
        if !has_repeats(keys, start..end) {
            return Ok(end);
        }
        // Readers refuse a map with a repeated key, so it is read again, with only the last of each.
        let last: HashMap<_, _> = (start..end).map(|entry| (keys.get(entry), entry)).collect();
        let wanted: Vec<_> = (start..end).map(|entry| last[keys.get(entry)] == entry).collect();
        keys.resize(start);
        values.truncate(start);
        self.rescued.iter_mut().for_each(|text| text.truncate(rescued));
        let Token::Object(mut object) = self.input.read(node)? else { unreachable!("it was an object before") };
        let (mut wanted, mut end) = (wanted.into_iter(), start);
        while let Some((key, member)) = self.input.member(&mut object)? {
            if wanted.next() == Some(true) {
                keys.push(key.as_bytes());
                self.value(member, values, end, &Place::Entry(place, keys.get(end)))?;
                end += 1;
            } else {
                self.input.skip(member)?;
            }
        }
        Ok(end)
    }

    /// A value that is not of its column's type. The column has reached `row`.
    #[inline(never)]
    fn other(&mut self, node: I::Node, column: &mut Column, row: usize, place: &Place) -> Result<(), Stop> {
        match &mut column.values {
            Values::Json(strings) => {
                render(&mut self.input, node, &mut strings.bytes, ROW_BYTES_MAX - self.filled.growth)?;
                self.grow(strings.bytes.len() - strings.ends.last())?;
                strings.ends.push(strings.bytes.len());
                column.len = row + 1;
                Ok(())
            }
            _ if column.inferred && self.rescued.is_some() => self.rescue(node, place),
            _ => Err(self.mismatch(&column.label, node)),
        }
    }

    /// A member that no column takes.
    #[inline(never)]
    fn unknown(&mut self, node: I::Node, key: &str, parent: &Place, kept: bool) -> Result<(), Stop> {
        if kept || self.on_new_field == OnNewField::Ignore {
            return self.input.skip(node);
        }
        if matches!(self.input.read(node)?, Token::Null) {
            return Ok(());
        }
        if self.on_new_field == OnNewField::Halt {
            let key = &key[..key.floor_char_boundary(NAME_BYTES_MAX)];
            return Err(Cause::UnknownField(Place::Member(parent, key).spell(false)).into());
        }
        self.filled.novel = self.filled.novel || (key.len() <= NAME_BYTES_MAX && self.has_type(node, 0)?);
        self.rescue(node, &Place::Member(parent, key))
    }

    /// Whether a value is more than nulls and empty containers. It may be left half read.
    fn has_type(&mut self, node: I::Node, depth: usize) -> Result<bool, Stop> {
        let (mut cursor, is_object) = match self.input.read(node)? {
            Token::Null => return Ok(false),
            Token::Object(object) if depth < NESTING_MAX => (object, true),
            Token::Array(array) if depth < NESTING_MAX => (array, false),
            _ => return Ok(true),
        };
        while let Some(inner) = match is_object {
            true => self.input.member(&mut cursor)?.map(|(_, member)| member),
            false => self.input.element(&mut cursor)?,
        } {
            if self.has_type(inner, depth + 1)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(never)]
    fn rescue(&mut self, node: I::Node, place: &Place) -> Result<(), Stop> {
        let Some(rescued) = &mut self.rescued else {
            return Err(bad("a value fits no column, and the table has no `_rescued`"));
        };
        let start = rescued.len();
        rescued.push(if start == 0 { b'{' } else { b',' });
        quote(&place.spell(true), rescued);
        rescued.push(b':');
        render(&mut self.input, node, rescued, ROW_BYTES_MAX - self.filled.growth)?;
        let added = rescued.len() - start;
        self.grow(added)
    }

    #[inline]
    fn grow(&mut self, bytes: usize) -> Result<(), Stop> {
        self.filled.growth += bytes;
        if self.filled.growth > ROW_BYTES_MAX { Err(too_large()) } else { Ok(()) }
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

fn has_repeats(keys: &Strings, mut entries: Range<usize>) -> bool {
    if entries.len() <= SMALL_MAP_MAX {
        let start = entries.start;
        return entries.any(|entry| (start..entry).any(|earlier| keys.get(earlier) == keys.get(entry)));
    }
    let mut seen = HashSet::with_capacity(entries.len());
    !entries.all(|entry| seen.insert(keys.get(entry)))
}
