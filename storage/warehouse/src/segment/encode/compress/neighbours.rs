//! Finds what values of one size share with the value before: the high bytes of integers, or the length of ids.

use super::repeats::{LENGTH_MIN, Repeats, WORD_BYTES, alike_before};

const SAMPLES: usize = 256;

/// The page ends with values of `stride` bytes. It looks at the bytes before a place that is `offset` into each, and
/// returns whether that pays.
pub fn find(page: &[u8], stride: usize, offset: usize, repeats: &mut Repeats) -> bool {
    let first = page.len() % stride + offset + stride * (1 + WORD_BYTES.div_ceil(stride));
    let places = (first..=page.len()).step_by(stride);
    let count = page.len().saturating_sub(first) / stride;
    let shared = |place| alike_before(page, place, place - stride);
    let mut sample: Vec<_> = places.clone().step_by(1 + count / SAMPLES).map(shared).collect();
    sample.sort_unstable();
    // Repeats that are all as long take no room, so none is longer than nine in ten can be.
    let Some(&length @ LENGTH_MIN..WORD_BYTES) = sample.get(sample.len() / 10) else { return false };
    repeats.begin(page);
    for place in places {
        let length = shared(place).min(length).min(stride);
        repeats.add(page, place - length, length, stride);
    }
    repeats.finish(page);
    true
}
