//! Takes the members of a run's objects a key at a time.

use super::cursor::{Cursor, Lead, put_while_plain};
use super::{Json, Scratch, unspaced};
use crate::column::{Column, Group, Values};
use crate::columnwise::Run;
use crate::input::Key;
use crate::routes::Route;

struct Reading<'a, 'r> {
    records: &'r [&'a [u8]],
    /// A record is checked to be UTF-8 only if it has a value that is not plain. Plain text is checked in its column.
    checked: Vec<Option<&'a str>>,
    scratch: &'r mut Scratch,
    run: &'r mut Run,
}

pub fn fill_run(records: &[&[u8]], table: &mut Group, scratch: &mut Scratch, run: &mut Run) {
    let mut cursors = records.iter().zip(run.rows()).map(|(record, row)| Cursor::new(record, row)).collect();
    Reading { records, checked: vec![None; records.len()], scratch, run }.objects(&mut cursors, table);
    if let Some(unfinished) = cursors.iter().find(|cursor| !matches!(cursor.leave(), Some(b"" | b"\n"))) {
        run.end_before(unfinished.row);
    }
}

impl<'a> Reading<'a, '_> {
    /// Moves each cursor past the members that come in the usual order. It drops those that have left the run.
    fn objects(&mut self, cursors: &mut Vec<Cursor<'a>>, group: &mut Group) {
        let (routes, columns) = (&mut group.routes, &mut group.columns);
        routes.learn_order();
        if !self.run.is_worth_asking_for(routes.order.len()) {
            return;
        }
        for index in &routes.order {
            let route = &mut routes.routes[*index];
            let outcome = match route.only {
                Some(only) if matches!(columns[only].values, Values::Struct(_)) => {
                    self.structs(cursors, &route.key, &mut columns[only])
                }
                _ => self.members(cursors, route, columns),
            };
            if let Err(Irregular { row }) = outcome {
                self.run.end_before(row);
            }
            cursors.truncate(cursors.partition_point(|cursor| cursor.row < self.run.rows().end));
        }
    }

    fn members(&mut self, cursors: &mut [Cursor<'a>], route: &mut Route, columns: &mut [Column]) -> Outcome {
        let Some(lead) = Lead::among(cursors, &route.key) else { return Ok(()) };
        let first_row = cursors[0].row;
        // The rows before the run are checked first, so that a failure does not cost their time again and again.
        has_only_text(route, columns);
        let (mut waiting, mut outcome) = (cursors.iter_mut(), Ok(()));
        while outcome.is_ok() {
            let next = match route.only {
                Some(only) => put_while_plain(&mut waiting, (&route.key, &lead), &mut columns[only]),
                None => waiting.find_map(|cursor| cursor.enter_like(&lead, &route.key).map(|value| (cursor, value))),
            };
            let Some((cursor, value)) = next else { break };
            let rest = self.other_value(value, route, columns, cursor.row);
            outcome = rest.map(|rest| cursor.rest = rest).ok_or(Irregular { row: cursor.row });
        }
        if has_only_text(route, columns) { outcome } else { Err(Irregular { row: first_row }) }
    }

    /// Returns what follows the value.
    fn other_value(&mut self, value: &[u8], route: &mut Route, columns: &mut [Column], row: usize) -> Option<&'a [u8]> {
        let at = row - self.run.rows().start;
        let text = self.checked[at].or_else(|| simdutf8::basic::from_utf8(self.records[at]).ok())?;
        self.checked[at] = Some(text);
        let node = text.len() - value.len();
        let json = Json { text, at: node, header: 0, scratch: self.scratch };
        let end = self.run.fill_member((json, node), route, columns, row)?.at;
        Some(&text.as_bytes()[end..])
    }

    fn structs(&mut self, cursors: &mut [Cursor<'a>], key: &Key, column: &mut Column) -> Outcome {
        let Some(lead) = Lead::among(cursors, key) else { return Ok(()) };
        let (mut outer, mut inner) = (Vec::with_capacity(cursors.len()), Vec::with_capacity(cursors.len()));
        for cursor in cursors {
            let Some(value) = cursor.enter_like(&lead, key).map(unspaced) else { continue };
            if let Some(rest) = value.strip_prefix(b"null") {
                cursor.rest = rest;
                continue;
            }
            column.reach(cursor.row);
            column.len = cursor.row + 1;
            inner.push(Cursor::new(value, cursor.row));
            outer.push(cursor);
        }
        let Values::Struct(group) = &mut column.values else { unreachable!("only a struct's column comes here") };
        self.objects(&mut inner, group);
        for (outer, inner) in outer.into_iter().zip(inner) {
            outer.rest = inner.leave().ok_or(Irregular { row: inner.row })?;
        }
        Ok(())
    }
}

/// Plain strings go into their column unchecked.
fn has_only_text(route: &Route, columns: &mut [Column]) -> bool {
    match route.only.map(|only| &mut columns[only].values) {
        Some(Values::String(strings)) => strings.check_text(),
        _ => true,
    }
}

/// The first irregular record that a step has met.
struct Irregular {
    row: usize,
}

type Outcome = Result<(), Irregular>;
