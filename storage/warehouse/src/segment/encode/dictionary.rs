//! The distinct values of a column chunk, numbered in the order in which they came.

use std::hash::BuildHasher;

use arrow_array::{Array, BinaryArray};
use arrow_buffer::OffsetBuffer;
use foldhash::fast::FixedState;

use super::slots::Slots;
use super::values::{Values, each_of, each_onwards};

pub struct Dictionary {
    indexes: Slots,
    bytes: Vec<u8>,
    /// Of each value, if they are all as long. Otherwise `ends` says where each one is.
    width: Option<usize>,
    /// A zero, and then where each value ends.
    ends: Vec<i32>,
    /// One for each value that `ends` has.
    marks: Vec<Mark>,
}

/// Stands for a value as one number. A short value's has its bytes and its length, and a long one's has its hash.
#[derive(Clone, Copy, PartialEq)]
struct Mark(u128);

const MARK_BYTES: usize = size_of::<Mark>();
const LENGTH_SHIFT: usize = 8 * (MARK_BYTES - 1);

impl Mark {
    /// Of the first `length` bytes, which are fewer than [`MARK_BYTES`]. It does not branch on the length.
    #[inline(always)]
    fn of_short(onwards: &[u8], length: usize) -> Self {
        const MASKS: [[u8; MARK_BYTES]; 2] = [[u8::MAX; MARK_BYTES], [0; MARK_BYTES]];
        let bytes = match (onwards.first_chunk(), MASKS.as_flattened()[MARK_BYTES - length..].first_chunk()) {
            (Some(bytes), Some(mask)) => u128::from_le_bytes(*bytes) & u128::from_le_bytes(*mask),
            _ => onwards[..length].iter().rfold(0, |number, byte| number << 8 | u128::from(*byte)),
        };
        Self(bytes | (length as u128) << LENGTH_SHIFT)
    }

    fn of_long(value: &[u8]) -> Self {
        Self(u128::from(FixedState::default().hash_one(value)) | (MARK_BYTES as u128) << LENGTH_SHIFT)
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        FixedState::default().hash_one(self.0)
    }
}

/// As the path in a file of position deletes is, or a fan-in's topic. It gives up at the first value that differs.
fn is_constant(array: &BinaryArray) -> bool {
    let mut values = each_of(array);
    values.next().is_some_and(|first| values.all(|value| value == first))
}

impl Dictionary {
    /// It need not grow before it has about this many values.
    pub fn with_capacity(values: usize) -> Self {
        Self { indexes: Slots::with_capacity(values), bytes: Vec::new(), width: None, ends: vec![0], marks: Vec::new() }
    }

    /// Appends the index of each value to `indexes`.
    pub fn add(&mut self, values: &Values, indexes: &mut Vec<u32>) {
        match values {
            Values::Booleans(_) => unreachable!("booleans are always plain"),
            Values::Fixed { bytes, width } => {
                self.width = Some(*width);
                match width {
                    4 => self.add_numbers::<4>(bytes, indexes),
                    8 => self.add_numbers::<8>(bytes, indexes),
                    _ => indexes.extend(bytes.chunks_exact(*width).map(|value| self.index_of(value, *width))),
                }
            }
            Values::Varying(array) if is_constant(array) => {
                let only = array.value(0);
                indexes.resize(indexes.len() + array.len(), self.index_of(only, only.len()));
            }
            Values::Varying(array) => {
                indexes.extend(each_onwards(array).map(|(onwards, length)| self.index_of(onwards, length)));
            }
        }
    }

    fn add_numbers<const BYTES: usize>(&mut self, bytes: &[u8], indexes: &mut Vec<u32>) {
        let values = bytes.as_chunks::<BYTES>().0;
        match values {
            [first, rest @ ..] if rest.iter().all(|value| value == first) => {
                indexes.resize(indexes.len() + values.len(), self.index_of_number(first));
            }
            _ => indexes.extend(values.iter().map(|value| self.index_of_number(value))),
        }
    }

    #[inline(always)]
    fn index_of_number<const BYTES: usize>(&mut self, value: &[u8; BYTES]) -> u32 {
        let hash = |value: &[u8; BYTES]| {
            let mut word = [0; 8];
            word[..BYTES].copy_from_slice(value);
            FixedState::default().hash_one(u64::from_le_bytes(word))
        };
        let known = self.bytes.as_chunks::<BYTES>().0;
        if let Some(index) = self.indexes.find(hash(value), |index| known[index as usize] == *value) {
            return index;
        }
        let index = self.indexes.add(hash(value), |index| hash(&known[index as usize]));
        self.bytes.extend_from_slice(value);
        index
    }

    /// Of the first `length` bytes.
    #[inline(always)]
    fn index_of(&mut self, onwards: &[u8], length: usize) -> u32 {
        if length >= MARK_BYTES {
            return self.index_of_long(&onwards[..length]);
        }
        let mark = Mark::of_short(onwards, length);
        let found = self.indexes.find(mark.hash(), |index| self.marks[index as usize] == mark);
        found.unwrap_or_else(|| self.insert(mark, &onwards[..length]))
    }

    #[inline(never)]
    fn index_of_long(&mut self, value: &[u8]) -> u32 {
        let mark = Mark::of_long(value);
        let known = |index: usize| &self.bytes[self.ends[index] as usize..self.ends[index + 1] as usize];
        let is_it = |index| self.marks[index as usize] == mark && known(index as usize) == value;
        self.indexes.find(mark.hash(), is_it).unwrap_or_else(|| self.insert(mark, value))
    }

    #[inline(never)]
    fn insert(&mut self, mark: Mark, value: &[u8]) -> u32 {
        let index = self.indexes.add(mark.hash(), |index| self.marks[index as usize].hash());
        self.marks.push(mark);
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len() as i32);
        index
    }

    pub fn len(&self) -> usize {
        self.indexes.len()
    }

    /// Of its page, before compression.
    pub fn page_bytes(&self) -> usize {
        self.bytes.len() + self.ends.len() * size_of::<i32>()
    }

    pub fn memory(&self) -> usize {
        let places = self.ends.capacity() * size_of::<i32>() + self.marks.capacity() * MARK_BYTES;
        self.indexes.memory() + self.bytes.capacity() + places
    }

    pub fn into_values(self) -> Values {
        let bytes = self.bytes.into();
        match self.width {
            Some(width) => Values::Fixed { bytes, width },
            None => Values::Varying(BinaryArray::new(OffsetBuffer::new(self.ends.into()), bytes, None)),
        }
    }
}
