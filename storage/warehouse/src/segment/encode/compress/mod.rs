//! Compresses pages with zstd.
//!
//! Most of zstd's time goes into its search for repeats, which tries every byte. Plain text and plain integers repeat at
//! known places, so `words` and `neighbours` look only there, and zstd encodes what they find. Any other page, and any in
//! which they find little, is left to zstd's own search.

mod frame;
mod neighbours;
mod repeats;
#[cfg(test)]
mod tests;
mod words;

use std::cell::RefCell;
use std::io;
use std::ops::RangeInclusive;

use bytes::Bytes;
use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, compress_bound};

use frame::FrameWriter;
use repeats::Repeats;
use words::Words;

pub const ZSTD_LEVEL: i32 = 1;

/// The shortest repeat that zstd looks for. At its level's own seven, it misses the high bytes that numbers share.
const TEXT_MATCH_MIN: u32 = 7;
const NUMBER_MATCH_MIN: u32 = 5;

/// A smaller page takes little time either way.
const SEARCHED_BYTES: RangeInclusive<usize> = 16 << 10..=frame::PAGE_BYTES_MAX;

/// More room than this is not kept for the next page.
const OUTPUT_BYTES_KEPT: usize = 1 << 20;
const REPEATS_BYTES_KEPT: usize = 2 << 20;

/// The bytes of the length that a plain page has before each value of varying length.
const LENGTH_BYTES: usize = size_of::<u32>();

/// What a page ends with, after its levels. A wrong one costs only room.
#[derive(Clone, Copy, Debug)]
pub enum Content {
    /// Plain text. `stride` is what each value takes with its length, if that is the same for all.
    Text {
        stride: Option<usize>,
    },
    /// Any other page of a column whose values vary in length.
    Binary,
    /// Plain integers of eight bytes.
    Longs,
    Other,
}

thread_local! {
    /// A new one costs as much as a small page does.
    static COMPRESSOR: RefCell<PageCompressor> = RefCell::default();
}

pub fn compress(page: &[u8], content: Content) -> io::Result<Bytes> {
    COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(page, content))
}

#[derive(Default)]
struct PageCompressor {
    words: Words,
    repeats: Repeats,
    frames: FrameWriter,
    zstd: Compressor<'static>,
    output: Vec<u8>,
}

impl PageCompressor {
    fn compress(&mut self, page: &[u8], content: Content) -> io::Result<Bytes> {
        self.output.reserve(compress_bound(page.len()));
        if !(self.find_repeats(page, content) && self.frames.write(&self.repeats, content, &mut self.output)) {
            let is_varying = matches!(content, Content::Text { .. } | Content::Binary);
            self.zstd.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL))?;
            self.zstd.set_parameter(CParameter::MinMatch(if is_varying {
                TEXT_MATCH_MIN
            } else {
                NUMBER_MATCH_MIN
            }))?;
            self.zstd.compress_to_buffer(page, &mut self.output)?;
        }
        let compressed = Bytes::copy_from_slice(&self.output);
        self.output.clear();
        self.output.shrink_to(OUTPUT_BYTES_KEPT);
        self.repeats.release(REPEATS_BYTES_KEPT);
        Ok(compressed)
    }

    /// Whether it has found enough.
    fn find_repeats(&mut self, page: &[u8], content: Content) -> bool {
        let repeats = &mut self.repeats;
        match content {
            _ if !SEARCHED_BYTES.contains(&page.len()) => false,
            Content::Longs => neighbours::find(page, size_of::<i64>(), 0, repeats),
            // Values of one length that share no words are ids. They repeat only that length.
            Content::Text { stride } => {
                self.words.find(page, repeats)
                    || stride.is_some_and(|stride| neighbours::find(page, stride, LENGTH_BYTES, repeats))
            }
            Content::Binary | Content::Other => false,
        }
    }
}
