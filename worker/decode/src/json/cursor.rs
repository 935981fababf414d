//! How far each object of a run has been read, and the hot loop that moves them all past one key.

use std::hint::cold_path;
use std::slice::IterMut;

use wide::u8x16;

use super::numbers::small_number;
use super::{boolean, plain_text, unspaced};
use crate::column::{Column, Values};
use crate::input::{Key, Plain};

pub struct Cursor<'a> {
    pub rest: &'a [u8],
    pub row: usize,
    /// What comes before the next key: the opening brace, and after that a comma.
    separator: u8,
}

/// A cursor, and the bytes from its member's value on.
type Entered<'a, 'c> = (&'c mut Cursor<'a>, &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn new(object: &'a [u8], row: usize) -> Self {
        Self { rest: object, row, separator: b'{' }
    }

    /// The bytes from the value on, if the next member has this key.
    #[inline(never)]
    pub fn enter(&mut self, key: &Key) -> Option<&'a [u8]> {
        let member = unspaced(self.rest.strip_prefix(&[self.separator])?);
        let value = unspaced(&member[key.opens(member)?..]);
        self.separator = b',';
        Some(value)
    }

    /// A shortcut for `enter`, which is quick where the member begins just as another did.
    #[inline(always)]
    pub fn enter_like(&mut self, lead: &Lead, key: &Key) -> Option<&'a [u8]> {
        if self.separator != lead.separator || !lead.begins(self.rest) {
            cold_path();
            return self.enter(key);
        }
        self.separator = b',';
        Some(&self.rest[lead.length..])
    }

    /// What follows the object, if it ends here.
    pub fn leave(&self) -> Option<&'a [u8]> {
        if self.separator == b',' { self.rest.strip_prefix(b"}") } else { self.rest.strip_prefix(b"{}") }
    }
}

const VECTOR_BYTES: usize = size_of::<u8x16>();

/// All that came before one member's value: the separator, the key and the colon, with their spaces.
#[derive(Clone, Copy)]
pub struct Lead {
    separator: u8,
    length: usize,
    /// Its first bytes, and a bit for each of those that it has.
    first: u8x16,
    wanted: i32,
    /// Its last bytes, if it has more than the first.
    last: u8x16,
}

impl Lead {
    /// Of the first member with this key that a cursor is at. None if there is none.
    pub fn among(cursors: &[Cursor], key: &Key) -> Option<Self> {
        let bytes = cursors.iter().find_map(|cursor| {
            let value = Cursor { ..*cursor }.enter(key)?;
            Some(&cursor.rest[..cursor.rest.len() - value.len()])
        })?;
        Some(Self {
            separator: bytes[0],
            // No record starts with a lead that is too long to compare.
            length: if bytes.len() <= 2 * VECTOR_BYTES { bytes.len() } else { usize::MAX },
            first: u8x16::new(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))),
            wanted: (1 << bytes.len().min(VECTOR_BYTES)) - 1,
            last: u8x16::new(bytes.last_chunk().copied().unwrap_or_default()),
        })
    }

    #[inline(always)]
    fn begins(&self, bytes: &[u8]) -> bool {
        let (Some(first), Some(lead)) = (bytes.first_chunk(), bytes.get(..self.length)) else { return false };
        u8x16::new(*first).cmp_eq(self.first).move_mask() & self.wanted == self.wanted
            && lead.last_chunk().is_none_or(|last| u8x16::new(*last) == self.last)
    }
}

/// Puts the values of this key into the column. It stops at one that is not plain, and returns that.
pub fn put_while_plain<'a, 'c>(
    cursors: &mut IterMut<'c, Cursor<'a>>,
    (key, lead): (&Key, &Lead),
    column: &mut Column,
) -> Option<Entered<'a, 'c>> {
    // Each kind of value gets a loop of its own, which is small enough to stay in registers.
    match column.values {
        Values::String(_) | Values::Timestamp(_, None) => put_while(cursors, (key, lead), column, plain_text),
        Values::Int(_) | Values::Long(_) | Values::Double(_) => put_while(cursors, (key, lead), column, small_number),
        Values::Boolean(_) => put_while(cursors, (key, lead), column, boolean),
        _ => put_while(cursors, (key, lead), column, |_| None),
    }
}

#[inline(never)]
fn put_while<'a, 'c>(
    cursors: &mut IterMut<'c, Cursor<'a>>,
    (key, lead): (&Key, &Lead),
    column: &mut Column,
    read: impl Fn(&'a [u8]) -> Option<(Plain<'a>, &'a [u8])>,
) -> Option<Entered<'a, 'c>> {
    let (lead, mut waiting) = (*lead, std::mem::take(cursors));
    while let Some(cursor) = waiting.next() {
        let Some(value) = cursor.enter_like(&lead, key) else { continue };
        if let Some(rest) = value.strip_prefix(b"null") {
            cursor.rest = rest;
        } else if let Some((plain, rest)) = read(value)
            && column.put_plain(cursor.row, plain)
        {
            cursor.rest = rest;
        } else {
            cold_path();
            *cursors = waiting;
            return Some((cursor, value));
        }
    }
    None
}
