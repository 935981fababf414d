//! Inflates a batch as it is read, so that its whole size is never held.

use std::io::{self, BufRead, BufReader, Cursor, Read};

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

const BUFFER_BYTES: usize = 32 << 10;

pub(super) type Stream = Box<dyn BufRead + Send>;

pub(super) fn inflate(attributes: i16, mut body: Bytes) -> io::Result<Stream> {
    Ok(match attributes & CODEC {
        0 => Box::new(body.reader()),
        GZIP => buffered(flate2::bufread::MultiGzDecoder::new(body.reader())),
        SNAPPY if body.starts_with(SNAPPY_FRAMING) && body.len() >= SNAPPY_FRAMING_BYTES => {
            Box::new(SnappyBlocks { rest: body.split_off(SNAPPY_FRAMING_BYTES), block: Cursor::default() })
        }
        SNAPPY => Box::new(snappy_block(&body)?),
        LZ4 => Box::new(Lz4Frame::new(body)?),
        ZSTD => buffered(zstd::Decoder::with_buffer(body.reader())?),
        other => return Err(io::Error::other(format!("its compression is the unknown number {other}"))),
    })
}

fn buffered(stream: impl Read + Send + 'static) -> Stream {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, stream))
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

impl BufRead for SnappyBlocks {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while !self.block.has_remaining() && !self.rest.is_empty() {
            let length = self.rest.try_get_u32()? as usize;
            self.block = snappy_block(self.rest.get(..length).ok_or(io::ErrorKind::UnexpectedEof)?)?;
            self.rest.advance(length);
        }
        self.block.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.block.consume(bytes);
    }
}

impl Read for SnappyBlocks {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.block.read(into)
    }
}
