//! Decodes a record's key, for the columns and expressions that read into it.

use super::operands::Operands;
use crate::Pushed;
use crate::input::{Input, Stop};
use crate::masks::{Shown, TOP};
use crate::reader::{Typing, Visit};
use crate::render::render;
use crate::table::Table;

pub struct FillFromKey<'a> {
    pub table: &'a mut Table,
    pub operands: &'a mut Operands,
    /// The open row's place among the operands.
    pub row: usize,
}

#[derive(Default)]
pub struct DecodedKey {
    /// For `_key`, if the table stores that decoded.
    pub json: Option<Vec<u8>>,
    pub growth: usize,
}

impl Visit for FillFromKey<'_> {
    /// An error here means that the key does not fit a column. Any other means that it does not decode.
    type Output = Result<DecodedKey, Stop>;

    fn document<I: Input>(self, mut input: I, top: I::Node, _: Option<&mut Typing>) -> Result<Self::Output, Pushed> {
        input.skip(top)?;
        input.finish()?;
        let key = input.lone(top);
        let growth = self.operands.fill_from_key(self.row, (&mut input, key), &mut self.table.masks);
        Ok(store(self.table, &mut input, key).map(|stored| DecodedKey { growth: stored.growth + growth, ..stored }))
    }

    fn raw(self) -> Result<Self::Output, Pushed> {
        Ok(Ok(DecodedKey::default()))
    }
}

fn store<I: Input>(table: &mut Table, input: &mut I, key: I::Node) -> Result<DecodedKey, Stop> {
    let growth = table.rows.fill_from_key(input, key, &mut table.masks)?;
    if !table.rows.stores_decoded_key() {
        return Ok(DecodedKey { json: None, growth });
    }
    let mut json = Vec::new();
    render(&mut Shown::new(input, &mut table.masks), (key, TOP), &mut json, table.policy.rules.room(0))?;
    Ok(DecodedKey { json: Some(json), growth })
}
