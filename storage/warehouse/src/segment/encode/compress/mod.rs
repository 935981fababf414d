//! Compresses pages. Each thread keeps its compressor, since a new one costs as much as a small page does.

use std::cell::RefCell;
use std::io;

use bytes::Bytes;
use parquet::basic::Type as Physical;
use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, compress_bound};

pub const ZSTD_LEVEL: i32 = 1;

/// The shortest repeat that zstd looks for. At its level's own seven, it misses the high bytes that numbers share.
const TEXT_MATCH_MIN: u32 = 7;
const NUMBER_MATCH_MIN: u32 = 5;

/// More room than this is not kept for the next page.
const OUTPUT_BYTES_KEPT: usize = 1 << 20;

thread_local! {
    /// With the room for its output.
    static COMPRESSOR: RefCell<(Compressor<'static>, Vec<u8>)> = RefCell::default();
}

pub fn compress(page: &[u8], physical: Physical) -> io::Result<Bytes> {
    let match_min = if physical == Physical::BYTE_ARRAY { TEXT_MATCH_MIN } else { NUMBER_MATCH_MIN };
    COMPRESSOR.with_borrow_mut(|(compressor, output)| {
        compressor.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL))?;
        compressor.set_parameter(CParameter::MinMatch(match_min))?;
        output.reserve(compress_bound(page.len()));
        compressor.compress_to_buffer(page, output)?;
        let compressed = Bytes::copy_from_slice(output);
        output.clear();
        output.shrink_to(OUTPUT_BYTES_KEPT);
        Ok(compressed)
    })
}
