//! Inflates an LZ4 frame with the reference library, which librdkafka brings along. It is a third quicker than `lz4_flex`.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::io::{self, Read};
use std::ptr;

use bytes::{Buf, Bytes};

const LZ4F_VERSION: c_uint = 100;

/// Kafka's producers write blocks of this size. One that has this much room is inflated in place.
const BLOCK_BYTES: usize = 64 << 10;

/// The least that a frame's header takes.
const HEADER_BYTES_MIN: usize = 7;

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
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// With the bytes that the library wants next. Given more, it would begin a block that has no room.
    InFrame(usize),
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
        Ok(Self { context, rest: frame, state: State::InFrame(HEADER_BYTES_MIN) })
    }

    /// Appends at least this many bytes, or else all that are left.
    pub fn append_to(&mut self, buffer: &mut Vec<u8>, bytes: usize) -> io::Result<()> {
        let end = buffer.len() + bytes;
        while buffer.len() < end && self.state != State::Ended {
            buffer.reserve(BLOCK_BYTES);
            // SAFETY: the buffer has that room, and `step` returns how much of it is written.
            unsafe {
                let written = self.step(buffer.spare_capacity_mut().as_mut_ptr().cast(), BLOCK_BYTES)?;
                buffer.set_len(buffer.len() + written);
            }
        }
        Ok(())
    }

    /// Returns how many bytes it has written, which may be none.
    ///
    /// # Safety
    /// `room` bytes can be written at `output`.
    unsafe fn step(&mut self, output: *mut u8, room: usize) -> io::Result<usize> {
        let State::InFrame(wanted) = std::mem::replace(&mut self.state, State::Failed) else {
            return Err(io::Error::other("its LZ4 frame is damaged"));
        };
        let (input, mut taken, mut written) = (self.rest.as_ptr(), wanted.min(self.rest.len()), room);
        // SAFETY: the context has had no error. Each pointer comes with its size, and with no options the library keeps
        // neither.
        let code =
            unsafe { LZ4F_decompress(self.context, output, &raw mut written, input, &raw mut taken, ptr::null()) };
        self.state = match check(code)? {
            0 => State::Ended,
            wanted if written + taken > 0 => State::InFrame(wanted),
            _ => return Err(io::ErrorKind::UnexpectedEof.into()),
        };
        self.rest.advance(taken);
        Ok(written)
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

impl Read for Lz4Frame {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let mut written = 0;
        while written == 0 && !into.is_empty() && self.state != State::Ended {
            // SAFETY: the slice has that room.
            written = unsafe { self.step(into.as_mut_ptr(), into.len()) }?;
        }
        Ok(written)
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
        let (mut frame, mut inflated) = (Lz4Frame::new(frame.to_vec().into())?, Vec::new());
        frame.by_ref().take(1_000).read_to_end(&mut inflated)?;
        frame.append_to(&mut inflated, 200_000)?;
        frame.read_to_end(&mut inflated).map(|_| inflated)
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
