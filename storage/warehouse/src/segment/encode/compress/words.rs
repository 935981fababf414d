//! Finds what text repeats, by trying only the places where a word starts.
//!
//! It lists the words of a stretch, then pairs each with the last one that began alike, and then measures the pairs. The
//! first two steps have no branch that depends on the text, and so never wait for memory.

use wide::u8x16;

use super::repeats::{Repeats, WORD_BYTES, alike_before, word_at};

const STRETCH_BYTES: usize = 4 << 10;
const WORDS_MAX: usize = STRETCH_BYTES / 2;

/// Words are listed for this many bytes at a time, which seldom have more than the usual number.
const LINE_BYTES: usize = 64;
const USUAL_WORDS: usize = 10;

/// Two words begin alike if this many bytes are the same.
const HEAD_BYTES: usize = 5;
const TABLE_BITS: u32 = 14;

const WINDOW_BYTES: usize = 32;

/// Text that repeats less than this part of it may have no words, as Base64 has none.
const REPEATED_DIVISOR: usize = 8;

pub struct Words {
    /// By the hash of a word's head, where the last such word starts.
    table: Box<[u32; 1 << TABLE_BITS]>,
    /// It has room to be written past its end.
    starts: Box<[u32; WORDS_MAX + LINE_BYTES]>,
    pairs: Box<[[u32; 2]; WORDS_MAX]>,
}

impl Default for Words {
    fn default() -> Self {
        Self {
            table: Box::new([0; 1 << TABLE_BITS]),
            starts: Box::new([0; WORDS_MAX + LINE_BYTES]),
            pairs: Box::new([[0; 2]; WORDS_MAX]),
        }
    }
}

impl Words {
    /// Returns whether it has found enough.
    pub fn find(&mut self, page: &[u8], repeats: &mut Repeats) -> bool {
        if !is_mostly_ascii(page) {
            return false;
        }
        // Every place that is compared needs some bytes on both sides.
        self.table.fill(WORD_BYTES as u32);
        let (first, end) = (LINE_BYTES, page.len().saturating_sub(WINDOW_BYTES));
        repeats.begin(page);
        for start in (first..end).step_by(STRETCH_BYTES) {
            let words = self.list(&page[start..end.min(start + STRETCH_BYTES)], start as u32);
            let pairs = self.pair(page, words);
            measure(page, &self.pairs[..pairs], repeats);
        }
        repeats.finish(page);
        page.len() - repeats.literals().len() >= page.len() / REPEATED_DIVISOR
    }

    /// Returns how many words there are.
    #[inline(never)]
    fn list(&mut self, stretch: &[u8], start: u32) -> usize {
        let (mut count, mut gap_before) = (0, 0);
        for (line, at) in stretch.as_chunks().0.iter().zip((start..).step_by(LINE_BYTES)) {
            let gaps = gaps_in(line);
            let mut starts = !gaps & (gaps << 1 | gap_before);
            let (words, room) = (starts.count_ones() as usize, &mut self.starts[count..count + LINE_BYTES]);
            let mut put_next = |start: &mut u32| {
                *start = at + starts.trailing_zeros();
                starts &= starts.wrapping_sub(1);
            };
            // Writing too many is cheaper than a loop whose end cannot be foreseen.
            room[..USUAL_WORDS].iter_mut().for_each(&mut put_next);
            room[USUAL_WORDS..words.max(USUAL_WORDS)].iter_mut().for_each(put_next);
            (count, gap_before) = (count + words, gaps >> (LINE_BYTES - 1));
        }
        count
    }

    /// Returns how many pairs there are.
    #[inline(never)]
    fn pair(&mut self, page: &[u8], words: usize) -> usize {
        const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
        let head = |start: u32| word_at(page, start as usize) << (8 * (WORD_BYTES - HEAD_BYTES));
        let mut count = 0;
        for &start in &self.starts[..words] {
            let hash = head(start).wrapping_mul(SCATTER) >> (u64::BITS - TABLE_BITS);
            let earlier = std::mem::replace(&mut self.table[hash as usize], start);
            self.pairs[count % WORDS_MAX] = [start, earlier];
            count += usize::from(head(earlier) == head(start));
        }
        count
    }
}

/// Other scripts have no gaps between words, or take so many bytes for a letter that parts of words are worth finding.
fn is_mostly_ascii(page: &[u8]) -> bool {
    // A prime, so that it seldom keeps step with values of one length.
    let sample = page.iter().step_by(251);
    let samples = sample.len();
    3 * sample.filter(|byte| byte.is_ascii()).count() >= 2 * samples
}

/// A bit for each byte that is ASCII's white space, control character or punctuation, or nearly so.
#[inline(always)]
fn gaps_in(line: &[u8; LINE_BYTES]) -> u64 {
    let gaps = |bytes: &[u8; 16]| {
        let bytes = u8x16::new(*bytes);
        let among = |first: u8, last: u8| {
            let above = bytes - u8x16::splat(first);
            above.min(u8x16::splat(last - first)).cmp_eq(above)
        };
        (among(0, b'/') | among(b':', b'@') | among(b'[', b'`')).move_mask() as u64
    };
    line.as_chunks().0.iter().rfold(0, |later, bytes| later << 16 | gaps(bytes))
}

/// Makes a repeat of all that is the same around each pair.
#[inline(never)]
fn measure(page: &[u8], pairs: &[[u32; 2]], repeats: &mut Repeats) {
    for [start, earlier] in pairs.iter().map(|pair| pair.map(|place| place as usize)) {
        let Some(uncovered) = start.checked_sub(repeats.covered()) else { continue };
        let before = alike_before(page, start, earlier).min(uncovered);
        repeats.add(page, start - before, before + alike_from(&page[start..], &page[earlier..]), start - earlier);
    }
}

/// How many bytes both begin with. It leaves out a last window that is not whole.
#[inline(always)]
fn alike_from(one: &[u8], other: &[u8]) -> usize {
    let mut length = 0;
    for (one, other) in one.as_chunks::<WINDOW_BYTES>().0.iter().zip(other.as_chunks::<WINDOW_BYTES>().0) {
        let is_alike = |half: usize| u8x16::new(one.as_chunks().0[half]).cmp_eq(u8x16::new(other.as_chunks().0[half]));
        let alike = (is_alike(0).move_mask() | is_alike(1).move_mask() << 16).trailing_ones() as usize;
        length += alike;
        if alike < WINDOW_BYTES {
            break;
        }
    }
    length
}
