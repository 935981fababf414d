//! Inflates an LZ4 frame with the reference library, which librdkafka brings along. It is a third quicker than `lz4_flex`.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::io::{self, BufRead, Read};
use std::ptr;

use bytes::{Buf, Bytes};

const LZ4F_VERSION: c_uint = 100;

/// Kafka's producers write blocks of this size. One that fits is inflated in place.
const BLOCK_BYTES: usize = 64 << 10;

unsafe extern "C" {
    fn LZ4F_createDecompressionContext(context: *mut *mut c_void, version: c_uint) -> usize;
    fn LZ4F_freeDecompressionContext(context: *mut c_void) -> usize;
    fn LZ4F_decompress(
        context: *mut c_void,
        output: *mut u8,
        output_bytes: *mut usize,
        input: *const u8,
        input_bytes: *mut usize,
        options: *const c_void,
    ) -> usize;
    safe fn LZ4F_isError(code: usize) -> c_uint;
    safe fn LZ4F_getErrorName(code: usize) -> *const c_char;
}

pub(crate) struct Lz4Frame {
    context: *mut c_void,
    rest: Bytes,
    inflated: Vec<u8>,
    consumed: usize,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    InFrame,
    /// Whatever follows the frame is ignored.
    Ended,
    Failed,
}

// SAFETY: a context belongs to no thread.
unsafe impl Send for Lz4Frame {}

impl Lz4Frame {
    pub fn new(frame: Bytes) -> io::Result<Self> {
        let mut context = ptr::null_mut();
        // SAFETY: the pointer can be written.
        check(unsafe { LZ4F_createDecompressionContext(&raw mut context, LZ4F_VERSION) })?;
        Ok(Self { context, rest: frame, inflated: Vec::with_capacity(BLOCK_BYTES), consumed: 0, state: State::InFrame })
    }

    fn inflate_more(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.state, State::Failed) == State::Failed {
            return Err(io::Error::other("its LZ4 frame is damaged"));
        }
        self.inflated.clear();
        self.consumed = 0;
        let (output, input) = (self.inflated.as_mut_ptr(), self.rest.as_ptr());
        let (mut written, mut taken) = (self.inflated.capacity(), self.rest.len());
        // SAFETY: the context has had no error. Each pointer comes with its size, and with no options the library keeps
        // neither.
        let wanted = check(unsafe {
            LZ4F_decompress(self.context, output, &raw mut written, input, &raw mut taken, ptr::null())
        })?;
        // SAFETY: it has written this many.
        unsafe { self.inflated.set_len(written) };
        self.rest.advance(taken);
        self.state = match wanted {
            0 => State::Ended,
            _ if written + taken > 0 => State::InFrame,
            _ => return Err(io::ErrorKind::UnexpectedEof.into()),
        };
        Ok(())
    }
}

fn check(code: usize) -> io::Result<usize> {
    if LZ4F_isError(code) == 0 {
        return Ok(code);
    }
    // SAFETY: every name is a constant.
    let name = unsafe { CStr::from_ptr(LZ4F_getErrorName(code)) };
    Err(io::Error::other(format!("its LZ4 frame is damaged ({})", name.to_string_lossy())))
}

impl BufRead for Lz4Frame {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.inflated.len() && self.state != State::Ended {
            self.inflate_more()?;
        }
        Ok(&self.inflated[self.consumed..])
    }

    fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }
}

impl Read for Lz4Frame {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(into)?;
        self.consume(bytes);
        Ok(bytes)
    }
}

impl Drop for Lz4Frame {
    fn drop(&mut self) {
        // SAFETY: the context is valid, and is not used again.
        unsafe { LZ4F_freeDecompressionContext(self.context) };
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

    use super::*;

    fn inflate(frame: &[u8]) -> io::Result<Vec<u8>> {
        let mut inflated = Vec::new();
        Lz4Frame::new(frame.to_vec().into())?.read_to_end(&mut inflated).map(|_| inflated)
    }

    #[test]
    fn every_kind_of_frame_is_read_and_checked() {
        let content: Vec<u8> = (0..90_000).flat_map(|number| format!("record {number}").into_bytes()).collect();
        for mode in [BlockMode::Independent, BlockMode::Linked] {
            for size in [BlockSize::Max64KB, BlockSize::Max4MB] {
                let kind = FrameInfo::new().block_mode(mode).block_size(size).content_checksum(true);
                let mut encoder = FrameEncoder::with_frame_info(kind, Vec::new());
                encoder.write_all(&content).unwrap();
                let mut frame = encoder.finish().unwrap();
                assert!(inflate(&frame).unwrap() == content, "{mode:?} {size:?}");
                for cut in [3, 100, frame.len() / 2, frame.len() - 1] {
                    assert_eq!(inflate(&frame[..cut]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof, "at {cut}");
                }
                *frame.last_mut().unwrap() ^= 1;
                assert!(inflate(&frame).unwrap_err().to_string().contains("contentChecksum"), "{mode:?} {size:?}");
            }
        }
    }
}
