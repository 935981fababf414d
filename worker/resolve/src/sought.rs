//! The keys that a resolution looks for. Every row of the table is looked up in them, so a miss must be quick.

use crate::KeyHash;

/// With this many, a few rows in a thousand pass the filter by chance.
const FILTER_BITS_PER_KEY: usize = 32;

/// The first 32 bits of a key's hash.
pub type Tag = u32;

pub fn tag_of(key: KeyHash) -> Tag {
    (key >> (KeyHash::BITS - Tag::BITS)) as Tag
}

pub struct Sought {
    /// Sorted. Hashes are spread evenly, so a key lies near the place that its tag suggests.
    keys: Vec<KeyHash>,
    /// The range of tags is cut into as many buckets as there are keys. This has the place of each bucket's first key,
    /// and ends with the number of keys.
    starts: Vec<u32>,
    /// Has two bits set in one word for each tag. Its length is a power of two.
    filter: Vec<u64>,
}

impl Sought {
    /// `keys` are sorted.
    pub fn new(keys: Vec<KeyHash>) -> Self {
        let words = (keys.len() * FILTER_BITS_PER_KEY).div_ceil(u64::BITS as usize).next_power_of_two();
        let mut sought = Self { starts: Vec::with_capacity(keys.len() + 2), keys, filter: vec![0; words] };
        for (place, key) in sought.keys.iter().enumerate() {
            let (bucket, (word, bits)) = (sought.bucket_of(tag_of(*key)), sought.place_in_filter(tag_of(*key)));
            sought.starts.resize(bucket + 1, place as u32);
            sought.filter[word] |= bits;
        }
        sought.starts.resize(sought.keys.len() + 2, sought.keys.len() as u32);
        sought
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    fn place_in_filter(&self, tag: Tag) -> (usize, u64) {
        let bits = 1 << (tag % u64::BITS) | 1 << (tag >> (Tag::BITS - u64::BITS.ilog2()));
        ((tag / u64::BITS) as usize & (self.filter.len() - 1), bits)
    }

    fn bucket_of(&self, tag: Tag) -> usize {
        ((u64::from(tag) * self.keys.len() as u64) >> Tag::BITS) as usize
    }

    /// The places of the keys that may have this tag.
    fn near(&self, tag: Tag) -> std::ops::Range<usize> {
        let bucket = self.bucket_of(tag);
        self.starts[bucket] as usize..self.starts[bucket + 1] as usize
    }

    #[inline]
    pub fn has_tag(&self, tag: Tag) -> bool {
        let (word, bits) = self.place_in_filter(tag);
        self.filter[word] & bits == bits && self.keys[self.near(tag)].iter().any(|key| tag_of(*key) == tag)
    }

    /// Its place among the keys.
    pub fn find(&self, key: KeyHash) -> Option<usize> {
        self.near(tag_of(key)).find(|place| self.keys[*place] == key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_just_its_keys() {
        let spread = |number: u128| number.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
        for count in [0, 1, 2, 1_000] {
            let mut keys: Vec<_> =
                (1..=count).map(spread).chain([0, 1, KeyHash::MAX].into_iter().take(count as usize)).collect();
            keys.sort_unstable();
            let sought = Sought::new(keys.clone());
            for (place, key) in keys.iter().enumerate() {
                assert!(sought.has_tag(tag_of(*key)));
                assert_eq!((sought.find(*key), sought.find(key ^ 4)), (Some(place), None));
            }
            assert!(!(count + 1..count + 1_000).any(|other| sought.has_tag(tag_of(spread(other)))));
        }
    }
}
