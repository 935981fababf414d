//! The distinct values of a column chunk, numbered in the order in which they came.

use std::hash::{BuildHasher, Hasher};

use arrow_array::{Array, BinaryArray};
use arrow_buffer::OffsetBuffer;
use foldhash::fast::FixedState;

use super::slots::Slots;
use super::values::{Values, each_of, each_onwards};

#[derive(Default)]
pub struct Dictionary {
    indexes: Slots,
    bytes: Vec<u8>,
    /// Of each value, if they are all as long. Otherwise `ends` says where each one is.
    width: Option<usize>,
    /// A zero, and then where each value ends.
    ends: Vec<i32>,
}

/// A value of up to this many bytes is hashed and compared as one number, with no branch on its length.
const SHORT_BYTES_MAX: usize = 16;

/// The first `length` of the bytes, which are at most [`SHORT_BYTES_MAX`].
#[inline(always)]
fn as_number(onwards: &[u8], length: usize) -> u128 {
    const MASKS: [[u8; SHORT_BYTES_MAX]; 2] = [[u8::MAX; SHORT_BYTES_MAX], [0; SHORT_BYTES_MAX]];
    match (onwards.first_chunk(), MASKS.as_flattened()[SHORT_BYTES_MAX - length..].first_chunk()) {
        (Some(bytes), Some(mask)) => u128::from_le_bytes(*bytes) & u128::from_le_bytes(*mask),
        _ => onwards[..length].iter().rfold(0, |number, byte| number << 8 | u128::from(*byte)),
    }
}

#[inline(always)]
fn hash_of(onwards: &[u8], length: usize) -> u64 {
    if length <= SHORT_BYTES_MAX {
        return FixedState::default().hash_one(as_number(onwards, length));
    }
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(&onwards[..length]);
    hasher.finish()
}

/// The bytes from the start of a known value on, and its length.
#[inline(always)]
fn value_at<'a>(bytes: &'a [u8], ends: &[i32], index: u32) -> (&'a [u8], usize) {
    let (start, end) = (ends[index as usize], ends[index as usize + 1]);
    (&bytes[start as usize..], (end - start) as usize)
}

/// As the path in a file of position deletes is, or a fan-in's topic. It gives up at the first value that differs.
fn is_constant(array: &BinaryArray) -> bool {
    let mut values = each_of(array);
    values.next().is_some_and(|first| values.all(|value| value == first))
}

impl Dictionary {
    /// Appends the index of each value to `indexes`.
    pub fn add(&mut self, values: &Values, indexes: &mut Vec<u32>) {
        match values {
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
        let hash = hash_of(onwards, length);
        let found = if length <= SHORT_BYTES_MAX {
            let wanted = as_number(onwards, length);
            self.indexes.find(hash, |index| {
                let (known, known_length) = value_at(&self.bytes, &self.ends, index);
                known_length == length && as_number(known, length) == wanted
            })
        } else {
            self.indexes.find(hash, |index| {
                let (known, known_length) = value_at(&self.bytes, &self.ends, index);
                known[..known_length] == onwards[..length]
            })
        };
        found.unwrap_or_else(|| self.insert(hash, &onwards[..length]))
    }

    #[inline(never)]
    fn insert(&mut self, hash: u64, value: &[u8]) -> u32 {
        let index = self.indexes.add(hash, |index| {
            let (known, length) = value_at(&self.bytes, &self.ends, index);
            hash_of(known, length)
        });
        self.ends.resize(index as usize + 1, 0);
        self.ends.push(self.ends[index as usize] + value.len() as i32);
        self.bytes.truncate(self.ends[index as usize] as usize);
        self.bytes.extend_from_slice(value);
        // So that even the last value can be read as a number.
        self.bytes.extend_from_slice(&[0; SHORT_BYTES_MAX]);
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
        self.indexes.memory() + self.bytes.capacity() + self.ends.capacity() * size_of::<i32>()
    }

    pub fn into_values(mut self) -> Values {
        if let Some(end) = self.ends.last() {
            self.bytes.truncate(*end as usize);
        }
        let bytes = self.bytes.into();
        match self.width {
            Some(width) => Values::Fixed { bytes, width },
            None if self.ends.is_empty() => Values::Varying(BinaryArray::new_null(0)),
            None => Values::Varying(BinaryArray::new(OffsetBuffer::new(self.ends.into()), bytes, None)),
        }
    }
}
