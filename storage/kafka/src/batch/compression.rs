//! Inflates a batch as it is read, so that its whole size is never held.

use std::io::{self, Cursor, Read};

use bytes::{Buf, Bytes};

use super::CODEC;
use crate::native::Lz4Frame;

const GZIP: i16 = 1;
const SNAPPY: i16 = 2;
pub(super) const LZ4: i16 = 3;
const ZSTD: i16 = 4;

/// Java producers send Snappy as this header and two version numbers, then blocks that each have a length. Others send
/// one block.
const SNAPPY_FRAMING: &[u8] = b"\x82SNAPPY\0";
const SNAPPY_FRAMING_BYTES: usize = 16;

/// No valid block of Snappy grows by more than this.
const SNAPPY_RATIO_MAX: usize = 22;

pub(super) enum Stream {
    /// It is the most common, and is inflated with no copy.
    Lz4(Lz4Frame),
    Other(Box<dyn Read + Send>),
}

pub(super) fn inflate(attributes: i16, mut body: Bytes) -> io::Result<Stream> {
    Ok(Stream::Other(match attributes & CODEC {
        0 => Box::new(body.reader()),
        GZIP => Box::new(flate2::bufread::MultiGzDecoder::new(body.reader())),
        SNAPPY if body.starts_with(SNAPPY_FRAMING) && body.len() >= SNAPPY_FRAMING_BYTES => {
            Box::new(SnappyBlocks { rest: body.split_off(SNAPPY_FRAMING_BYTES), block: Cursor::default() })
        }
        SNAPPY => Box::new(snappy_block(&body)?),
        LZ4 => return Lz4Frame::new(body).map(Stream::Lz4),
        ZSTD => Box::new(zstd::Decoder::with_buffer(body.reader())?),
        other => return Err(io::Error::other(format!("its compression is the unknown number {other}"))),
    }))
}

impl Stream {
    /// Appends at least this many bytes, or else all that are left.
    pub fn append_to(&mut self, buffer: &mut Vec<u8>, bytes: usize) -> io::Result<()> {
        match self {
            Self::Lz4(frame) => frame.append_to(buffer, bytes),
            Self::Other(stream) => stream.take(bytes as u64).read_to_end(buffer).map(drop),
        }
    }

    pub fn reader(&mut self) -> &mut dyn Read {
        match self {
            Self::Lz4(frame) => frame,
            Self::Other(stream) => stream,
        }
    }
}

fn snappy_block(block: &[u8]) -> io::Result<Cursor<Vec<u8>>> {
    if snap::raw::decompress_len(block)? > block.len() * SNAPPY_RATIO_MAX {
        return Err(io::Error::other("a Snappy block claims an impossible size"));
    }
    Ok(Cursor::new(snap::raw::Decoder::new().decompress_vec(block)?))
}

struct SnappyBlocks {
    rest: Bytes,
    block: Cursor<Vec<u8>>,
}

impl Read for SnappyBlocks {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while !self.block.has_remaining() && !self.rest.is_empty() {
            let length = self.rest.try_get_u32()? as usize;
            self.block = snappy_block(self.rest.get(..length).ok_or(io::ErrorKind::UnexpectedEof)?)?;
            self.rest.advance(length);
        }
        self.block.read(into)
    }
}
