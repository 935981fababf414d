//! Avro unions that gain or lose branches.
//!
//! A union of null and one record reads as that record, and a union of several as an object with the branch's name
//! for a key. So the same field is at `pay.last4` under one schema and at `pay.Card.last4` under the next. A column
//! with either path is filled under both.

use stoplog_model::spec::OnNewField;

use super::{Filler, Place};
use crate::Rules;
use crate::column::{Column, Values};
use crate::input::{Branches, Input, Stop, Token};
use crate::routes::{Route, Routes};

impl<I: Input> Filler<'_, I> {
    /// Fills columns from the object at `node`, which may stand for a union.
    #[inline(always)]
    pub(super) fn members(
        &mut self,
        (object, node): (I::Cursor, I::Node),
        routes: &mut Routes,
        columns: &mut [Column],
        row: usize,
        place: &Place,
        kept: bool,
    ) -> Result<(), Stop> {
        match self.input.branches(&object) {
            Some(branches) if self.policy.rules == Rules::Current && has_other_paths(routes, columns, branches) => {
                self.changed_union(node, routes, columns, row, place, kept)
            }
            _ => self.object(object, routes, columns, row, place, kept),
        }
    }

    #[inline(never)]
    fn changed_union(
        &mut self,
        node: I::Node,
        routes: &mut Routes,
        columns: &mut [Column],
        row: usize,
        place: &Place,
        kept: bool,
    ) -> Result<(), Stop> {
        let mut object = self.reopen(node)?;
        let branches = self.input.branches(&object).expect("it was a union before").clone();
        if !branches.several {
            let named = routes.taken(&branches.names[0]).expect("it has such a path");
            self.shared(node, &mut routes.routes[named], columns, row, place, kept)?;
            let object = self.reopen(node)?;
            return self.object(object, routes, columns, row, place, true);
        }
        // A union has its one member, unless that is dropped.
        let Some((name, branch)) = self.input.member(&mut object)? else { return Ok(()) };
        let is_named = routes.taken(name).is_some();
        let is_reached = self.unnamed_paths((branch, &branches), routes, columns, row, place, kept || is_named)?;
        if is_reached && !is_named {
            return self.unreached_members(branch, routes, place, kept);
        }
        let object = self.reopen(node)?;
        self.object(object, routes, columns, row, place, kept)
    }

    /// Fills the columns whose paths leave out the branch's name, and returns whether there are any.
    fn unnamed_paths(
        &mut self,
        (branch, branches): (I::Node, &Branches),
        routes: &mut Routes,
        columns: &mut [Column],
        row: usize,
        place: &Place,
        kept: bool,
    ) -> Result<bool, Stop> {
        let Token::Object(mut object) = self.input.read(branch)? else { return Ok(false) };
        let mut is_reached = false;
        while let Some((key, member)) = self.input.member(&mut object)? {
            if let Some(index) = routes.taken(key).filter(|_| !branches.has(key)) {
                is_reached = true;
                // A map may repeat a key.
                routes.routes[index].clear(columns, row);
                self.shared(member, &mut routes.routes[index], columns, row, place, kept)?;
            }
            self.input.skip(member)?;
        }
        Ok(is_reached)
    }

    /// Consumes the branch, treating what no column took as new fields.
    fn unreached_members(&mut self, branch: I::Node, routes: &Routes, place: &Place, kept: bool) -> Result<(), Stop> {
        if kept || self.policy.on_new_field == OnNewField::Ignore {
            return self.input.skip(branch);
        }
        let mut object = self.reopen(branch)?;
        while let Some((key, member)) = self.input.member(&mut object)? {
            let key = key.to_owned();
            self.unknown(member, &key, place, routes.taken(&key).is_some())?;
        }
        Ok(())
    }
}

/// Whether some column expects this union in its other shape.
#[inline]
fn has_other_paths(routes: &mut Routes, columns: &[Column], branches: &Branches) -> bool {
    if let Some((id, answer)) = routes.last_union
        && id == branches.id
    {
        return answer;
    }
    let takes_object = |route: &Route| route.columns.iter().all(|at| matches!(columns[*at].values, Values::Struct(_)));
    let answer = routes.routes.iter().filter(|route| route.is_taken()).any(|route| match branches.several {
        true => !branches.has(route.key.text()),
        false => branches.has(route.key.text()) && takes_object(route),
    });
    routes.last_union = Some((branches.id, answer));
    answer
}
