//! Values of varying length: their bytes, and where each one ends.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};

use super::arrays::take_leaving_room;
use crate::text::Text;

/// Arrow's offsets: a zero, then where each row ends.
pub struct Ends(Vec<i32>);

pub struct Strings {
    pub ends: Ends,
    pub bytes: Vec<u8>,
    /// How many rows, from the first, are known to be UTF-8. Their bytes never change.
    checked: usize,
}

impl Ends {
    pub(super) fn new() -> Self {
        Self(vec![0])
    }

    pub fn last(&self) -> usize {
        self.0.last().map_or(0, |end| *end as usize)
    }

    /// The items that belong to a row.
    pub fn of_row(&self, row: usize) -> Range<usize> {
        self.0[row] as usize..self.0[row + 1] as usize
    }

    #[inline(always)]
    pub fn push(&mut self, end: usize) {
        self.0.push(end.try_into().expect("rows are taken before a column holds 2 GiB"));
    }

    pub(super) fn resize(&mut self, rows: usize) {
        self.0.resize(rows + 1, self.last() as i32);
    }

    pub(super) fn take(&mut self) -> OffsetBuffer<i32> {
        let ends = take_leaving_room(&mut self.0);
        self.0.push(0);
        OffsetBuffer::new(ends.into())
    }
}

impl Strings {
    pub(super) fn new() -> Self {
        Self { ends: Ends::new(), bytes: Vec::new(), checked: 0 }
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
    }

    #[inline(always)]
    pub fn push_text(&mut self, text: Text) {
        text.append_to(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.ends.of_row(row)]
    }

    pub fn resize(&mut self, rows: usize) {
        self.ends.resize(rows);
        self.bytes.truncate(self.ends.last());
        self.checked = self.checked.min(rows);
    }

    pub(super) fn take_binary(&mut self, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(BinaryArray::new(self.ends.take(), take_leaving_room(&mut self.bytes).into(), nulls))
    }

    /// Whether each value is UTF-8. Rows that have passed before are not checked again.
    pub fn check_text(&mut self) -> bool {
        let ends = &self.ends.0[self.checked..];
        let bytes = &self.bytes[ends[0] as usize..self.ends.last()];
        let has_whole_values = |text: &str| ends.iter().all(|end| text.is_char_boundary((end - ends[0]) as usize));
        let is_text = bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok_and(has_whole_values);
        if is_text {
            self.checked += ends.len() - 1;
        }
        is_text
    }

    /// Makes Arrow's checks itself, since `check_text` is several times quicker on text that is not ASCII.
    #[allow(unsafe_code, reason = "Arrow has no safe way to take text that has been checked")]
    pub(super) fn take_text(&mut self, nulls: Option<NullBuffer>) -> ArrayRef {
        assert!(self.check_text(), "only text is stored as text");
        self.checked = 0;
        let (ends, bytes) = (self.ends.take(), take_leaving_room(&mut self.bytes));
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() + 1 == ends.len()), "each row has a value");
        // SAFETY: those are the conditions under which `StringArray::try_new` succeeds.
        Arc::new(unsafe { StringArray::new_unchecked(ends, bytes.into(), nulls) })
    }
}
