//! Has zstd encode repeats that it has not found itself. The `zstd` crate has no call for that, and zstd calls its own
//! experimental, so the workspace pins the release.
#![allow(unsafe_code, reason = "zstd offers this only in C")]

use std::ffi::c_int;
use std::ptr::NonNull;

use zstd_sys::ZSTD_ResetDirective::ZSTD_reset_session_only;
use zstd_sys::ZSTD_cParameter::{
    self, ZSTD_c_compressionLevel, ZSTD_c_experimentalParam11 as ZSTD_c_blockDelimiters,
    ZSTD_c_experimentalParam19 as ZSTD_c_repcodeResolution, ZSTD_c_minMatch, ZSTD_c_windowLog,
};
use zstd_sys::{ZSTD_CCtx, ZSTD_CCtx_reset, ZSTD_CCtx_setParameter, ZSTD_createCCtx, ZSTD_freeCCtx, ZSTD_isError};

use super::repeats::{LENGTH_MIN, Repeats, Sequence};
use super::{Content, ZSTD_LEVEL};

/// A repeat may be of any earlier bytes of its page, so the frame's window has to hold all of that.
pub const PAGE_BYTES_MAX: usize = 2 << 20;

const ON: c_int = 1;
const OFF: c_int = 2;

unsafe extern "C" {
    fn ZSTD_compressSequencesAndLiterals(
        context: *mut ZSTD_CCtx,
        output: *mut u8,
        output_capacity: usize,
        sequences: *const Sequence,
        sequence_count: usize,
        literals: *const u8,
        literal_count: usize,
        literal_capacity: usize,
        page_bytes: usize,
    ) -> usize;
}

pub struct FrameWriter(NonNull<ZSTD_CCtx>);

impl Default for FrameWriter {
    fn default() -> Self {
        // SAFETY: it has no conditions.
        let context = NonNull::new(unsafe { ZSTD_createCCtx() }).expect("there is memory for a compressor");
        let mut writer = Self(context);
        writer.set(ZSTD_c_compressionLevel, ZSTD_LEVEL);
        writer.set(ZSTD_c_windowLog, PAGE_BYTES_MAX.ilog2() as c_int);
        // zstd sizes its room for sequences by this. A block of the shortest repeats must fit with its end.
        writer.set(ZSTD_c_minMatch, LENGTH_MIN as c_int - 1);
        writer.set(ZSTD_c_blockDelimiters, ON);
        writer
    }
}

impl FrameWriter {
    /// It also forgets a frame that has failed.
    fn set(&mut self, parameter: ZSTD_cParameter, value: c_int) {
        // SAFETY: the context is valid.
        let failed = unsafe {
            ZSTD_CCtx_reset(self.0.as_ptr(), ZSTD_reset_session_only);
            ZSTD_isError(ZSTD_CCtx_setParameter(self.0.as_ptr(), parameter, value))
        };
        assert_eq!(failed, 0, "the pinned zstd takes {parameter:?}");
    }

    /// Writes a frame into the room of the empty `output`. Returns false if zstd gives up on a block that does not compress.
    pub fn write(&mut self, repeats: &Repeats, content: Content, output: &mut Vec<u8>) -> bool {
        let (sequences, literals) = (repeats.sequences(), repeats.literals());
        assert!(output.is_empty() && repeats.covered() <= PAGE_BYTES_MAX);
        // A distance that is the same as a recent one takes less room. That is worth finding only among values of one size.
        let has_one_size = !matches!(content, Content::Text { stride: None });
        self.set(ZSTD_c_repcodeResolution, if has_one_size { ON } else { OFF });
        // SAFETY: each pointer comes with its size, and zstd checks the sequences against those. It never follows a
        // distance, since it is not given the page. Without an error, it has written as many bytes as it says.
        unsafe {
            let written = ZSTD_compressSequencesAndLiterals(
                self.0.as_ptr(),
                output.as_mut_ptr(),
                output.capacity(),
                sequences.as_ptr(),
                sequences.len(),
                literals.as_ptr(),
                literals.len(),
                literals.capacity(),
                repeats.covered(),
            );
            let has_failed = ZSTD_isError(written) != 0;
            output.set_len(if has_failed { 0 } else { written });
            !has_failed
        }
    }
}

impl Drop for FrameWriter {
    fn drop(&mut self) {
        // SAFETY: the context is valid, and is not used again.
        unsafe { ZSTD_freeCCtx(self.0.as_ptr()) };
    }
}
