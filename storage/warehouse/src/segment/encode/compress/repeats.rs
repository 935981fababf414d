//! A page, taken apart as zstd encodes it: into repeats of earlier bytes, and the *literals* between them.

use super::super::values::append_first;

/// zstd can encode three bytes, but they would take as much room as their literals.
pub const LENGTH_MIN: usize = 4;

/// No repeat reaches over the end of one of zstd's blocks. One may grow a little, and zstd before 1.5.4 reads only those
/// that take less than 128 KiB.
const BLOCK_BYTES_MAX: usize = 127 << 10;

pub const WORD_BYTES: usize = size_of::<u64>();

/// zstd's `ZSTD_Sequence`: some literals, and then a repeat. One with no repeat ends a block.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sequence {
    distance: u32,
    literals: u32,
    length: u32,
    unused: u32,
}

#[derive(Default)]
pub struct Repeats {
    sequences: Vec<Sequence>,
    literals: Vec<u8>,
    /// The bytes of the page that those two stand for.
    covered: usize,
    block_bytes: usize,
    block_end: usize,
}

impl Repeats {
    pub fn begin(&mut self, page: &[u8]) {
        self.sequences.clear();
        self.literals.clear();
        // The blocks are equal, since a short last one would not pay for its tables.
        self.block_bytes = page.len().div_ceil(page.len().div_ceil(BLOCK_BYTES_MAX));
        (self.covered, self.block_end) = (0, self.block_bytes);
    }

    #[inline(always)]
    pub fn covered(&self) -> usize {
        self.covered
    }

    /// The `length` bytes at `start` are the same as those `distance` earlier. None of them is covered yet.
    #[inline(always)]
    pub fn add(&mut self, page: &[u8], start: usize, mut length: usize, distance: usize) {
        if length >= LENGTH_MIN && start + length > self.block_end {
            self.end_blocks_up_to(page, start);
            length = length.min(self.block_end - start);
        }
        if length >= LENGTH_MIN {
            debug_assert_eq!(page[start..][..length], page[start - distance..][..length]);
            self.push(page, start, length, distance);
        }
    }

    pub fn finish(&mut self, page: &[u8]) {
        self.end_blocks_up_to(page, page.len() - 1);
        self.push(page, page.len(), 0, 0);
        // zstd reads a word past them.
        self.literals.reserve(WORD_BYTES);
    }

    #[cold]
    fn end_blocks_up_to(&mut self, page: &[u8], place: usize) {
        while self.block_end <= place {
            self.push(page, self.block_end, 0, 0);
            self.block_end += self.block_bytes;
        }
    }

    #[inline(always)]
    fn push(&mut self, page: &[u8], start: usize, length: usize, distance: usize) {
        let literals = start - self.covered;
        append_first::<32>(&page[self.covered..], literals, &mut self.literals);
        let [distance, literals, repeated] = [distance, literals, length].map(|count| count as u32);
        self.sequences.push(Sequence { distance, literals, length: repeated, unused: 0 });
        self.covered = start + length;
    }

    /// Forgets the page, and keeps about this much room for the next.
    pub fn release(&mut self, bytes_kept: usize) {
        self.sequences.clear();
        self.sequences.shrink_to(bytes_kept / 2 / size_of::<Sequence>());
        self.literals.clear();
        self.literals.shrink_to(bytes_kept / 2);
    }

    pub fn sequences(&self) -> &[Sequence] {
        &self.sequences
    }

    /// With its capacity.
    pub fn literals(&self) -> &Vec<u8> {
        &self.literals
    }
}

#[inline(always)]
pub fn word_at(page: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(page[at..at + WORD_BYTES].try_into().expect("it has a word's length"))
}

/// How many bytes are the same before two places, up to a word.
#[inline(always)]
pub fn alike_before(page: &[u8], one: usize, other: usize) -> usize {
    (word_at(page, one - WORD_BYTES) ^ word_at(page, other - WORD_BYTES)).leading_zeros() as usize / 8
}
