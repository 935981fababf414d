//! Where each thing lies on the disk. These are part of the stored format.

use std::ops::Range;

pub const IDENTITY: &[u8] = b"m/identity";
pub const VOTE: &[u8] = b"m/vote";
pub const COMMITTED: &[u8] = b"m/committed";
pub const PURGED: &[u8] = b"m/purged";
pub const APPLIED: &[u8] = b"m/applied";
pub const CHECKPOINT: &[u8] = b"m/checkpoint";

/// Raft entries by index.
pub const ENTRIES: Numbered = Numbered(b'l');
/// Events by sequence number.
pub const EVENTS: Numbered = Numbered(b'e');

#[derive(Clone, Copy)]
pub struct Numbered(u8);

impl Numbered {
    pub fn at(self, number: u64) -> Vec<u8> {
        [&[self.0][..], &number.to_be_bytes()].concat()
    }

    pub fn range(self, numbers: Range<u64>) -> Range<Vec<u8>> {
        self.at(numbers.start)..self.at(numbers.end.max(numbers.start))
    }

    pub fn from(self, number: u64) -> Range<Vec<u8>> {
        self.range(number..u64::MAX)
    }
}
