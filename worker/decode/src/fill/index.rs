//! Paths that lead into an array, by a key like `[0]`.

use super::{Filler, Place};
use crate::column::Column;
use crate::input::{Input, Stop, Token};
use crate::routes::Routes;

impl<I: Input> Filler<'_, I> {
    /// Fills the columns whose paths go on with an index into the array at `node`, and consumes the array.
    pub(super) fn picked_elements(
        &mut self,
        node: I::Node,
        routes: &mut Routes,
        columns: &mut [Column],
        row: usize,
        place: &Place,
    ) -> Result<(), Stop> {
        let length = self.each_element(node, |filler, _, element| filler.input.skip(element))?;
        self.each_element(node, |filler, position, element| {
            let (from_start, from_end) = (position as i64, position as i64 - length as i64);
            for (_, route) in routes.indexes.iter().filter(|(index, _)| [from_start, from_end].contains(index)) {
                filler.shared(element, &mut routes.routes[*route], columns, row, place, true)?;
            }
            filler.input.skip(element)
        })?;
        Ok(())
    }

    /// Returns the array's length.
    fn each_element(
        &mut self,
        node: I::Node,
        mut consume: impl FnMut(&mut Self, usize, I::Node) -> Result<(), Stop>,
    ) -> Result<usize, Stop> {
        let Token::Array(mut array) = self.input.read(node)? else { unreachable!("it was an array before") };
        let mut length = 0;
        while let Some(element) = self.input.element(&mut array)? {
            consume(self, length, element)?;
            length += 1;
        }
        Ok(length)
    }
}
