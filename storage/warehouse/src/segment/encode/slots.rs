//! A hash table of a dictionary's indexes. Unlike a library's, it is small enough to become part of the loop over values.

const EMPTY: u32 = u32::MAX;

/// A small table is kept emptier, so that nearly every value is found at the first try.
const SMALL_SLOTS_MAX: usize = 2_048;
const SMALL_SLOTS_PER_VALUE: usize = 16;
const SLOTS_PER_VALUE: usize = 2;

/// An index is in the slot that its value's hash names, or in the first free one after it. The common values of a column
/// tend to come first, and so are found at the first try.
pub struct Slots {
    /// Their number is a power of two.
    slots: Vec<u32>,
    len: usize,
}

fn slots_for(values: usize) -> usize {
    (values.max(1) * SMALL_SLOTS_PER_VALUE).min(SMALL_SLOTS_MAX).max(values * SLOTS_PER_VALUE).next_power_of_two()
}

impl Slots {
    pub fn with_capacity(values: usize) -> Self {
        Self { slots: vec![EMPTY; slots_for(values)], len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, is_wanted: impl Fn(u32) -> bool) -> Option<u32> {
        let mut at = hash as usize;
        loop {
            match self.slots[at & (self.slots.len() - 1)] {
                EMPTY => return None,
                index if is_wanted(index) => return Some(index),
                _ => at = at.wrapping_add(1),
            }
        }
    }

    /// Gives a new value the next index. `hash_of` gives the hash of an earlier one.
    pub fn add(&mut self, hash: u64, hash_of: impl Fn(u32) -> u64) -> u32 {
        let next = self.len as u32;
        self.len += 1;
        if slots_for(self.len) > self.slots.len() {
            self.slots = vec![EMPTY; slots_for(self.len)];
            (0..next).for_each(|index| self.place(hash_of(index), index));
        }
        self.place(hash, next);
        next
    }

    fn place(&mut self, hash: u64, index: u32) {
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        while self.slots[at] != EMPTY {
            at = (at + 1) & mask;
        }
        self.slots[at] = index;
    }
}
