//! Values that no column takes: they are skipped, halt the table, or go to `_rescued`.

use stoplog_model::schema::{NAME_BYTES_MAX, NESTING_MAX};
use stoplog_model::spec::OnNewField;

use super::{Filler, Place};
use crate::field_names::{Look, look, may_be_logged};
use crate::input::{Cause, Input, Stop, Token, bad};
use crate::render::render;
use crate::rescued::Misfit;

impl<I: Input> Filler<'_, I> {
    /// A member that no column takes.
    #[inline(never)]
    pub(super) fn unknown(&mut self, node: I::Node, key: &str, parent: &Place, kept: bool) -> Result<(), Stop> {
        if kept || self.policy.on_new_field == OnNewField::Ignore {
            return self.input.skip(node);
        }
        if matches!(self.input.read(node)?, Token::Null) {
            return Ok(());
        }
        if self.policy.on_new_field == OnNewField::Halt {
            let path = match key.len() <= NAME_BYTES_MAX && may_be_logged(key) {
                true => Place::Member(parent, key).spell(false),
                false => format!("{}[?]", parent.spell(false)),
            };
            return Err(Cause::UnknownField(path).into());
        }
        if !self.filled.has_new_field && key.len() <= NAME_BYTES_MAX && look(key) != Look::Data {
            self.filled.has_new_field = self.has_type(node, 0)?;
        }
        self.rescue(node, &Place::Member(parent, key), None)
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
    pub(super) fn rescue(&mut self, node: I::Node, place: &Place, misfit: Misfit) -> Result<(), Stop> {
        let Some(rescued) = &mut self.rescued else {
            return Err(bad("a value fits no column, and the table has no `_rescued`"));
        };
        let start = rescued.len();
        let text = rescued.begin(&place.spell(true), misfit);
        render(&mut self.input, node, text, self.room - self.filled.growth)?;
        let added = rescued.len() - start;
        self.grow(added)
    }
}
