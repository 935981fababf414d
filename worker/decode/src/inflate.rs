//! Values that their producer compressed, one by one. Kafka's own compression of batches is undone before.

use std::borrow::Cow;
use std::io::{self, Read};

use stoplog_model::spec::Compression;

use crate::{INFLATED_BYTES_MAX, Pushed};

/// Snappy's own stream format starts so.
const SNAPPY_STREAM: &[u8] = b"\xff\x06\0\0sNaPpY";

/// Java's library writes this and two version numbers, then blocks that each have a length.
const SNAPPY_JAVA: &[u8] = b"\x82SNAPPY\0";
const SNAPPY_JAVA_BYTES: usize = 16;

#[inline]
pub fn inflate(compression: Compression, value: &[u8]) -> Result<Cow<'_, [u8]>, Pushed> {
    let (name, inflated) = match compression {
        Compression::None => return Ok(value.into()),
        Compression::Gzip => ("gzip", read_bounded(flate2::bufread::MultiGzDecoder::new(value))),
        Compression::Zstd => ("zstd", zstd::Decoder::with_buffer(value).and_then(read_bounded)),
        Compression::Lz4 => ("lz4", read_bounded(lz4_flex::frame::FrameDecoder::new(value))),
        Compression::Snappy => ("snappy", snappy(value)),
    };
    // A library's own message may quote the record.
    inflated.map(Cow::Owned).map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => {
            Pushed::Bad(format!("the value would be more than {} MiB once it is inflated", INFLATED_BYTES_MAX >> 20))
        }
        _ => Pushed::Bad(format!("the value is not compressed with {name}, or is damaged")),
    })
}

fn read_bounded(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut inflated = Vec::new();
    stream.take(INFLATED_BYTES_MAX as u64 + 1).read_to_end(&mut inflated)?;
    check_size(inflated.len())?;
    Ok(inflated)
}

fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > INFLATED_BYTES_MAX { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

fn snappy(value: &[u8]) -> io::Result<Vec<u8>> {
    if value.starts_with(SNAPPY_STREAM) {
        return read_bounded(snap::read::FrameDecoder::new(value));
    }
    let mut inflated = Vec::new();
    if !value.starts_with(SNAPPY_JAVA) {
        append_snappy_block(value, &mut inflated)?;
        return Ok(inflated);
    }
    let mut rest = value.get(SNAPPY_JAVA_BYTES..).ok_or(io::ErrorKind::UnexpectedEof)?;
    while !rest.is_empty() {
        let (length, blocks) = rest.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
        let length = u32::from_be_bytes(*length) as usize;
        let (block, after) = blocks.split_at_checked(length).ok_or(io::ErrorKind::UnexpectedEof)?;
        append_snappy_block(block, &mut inflated)?;
        rest = after;
    }
    Ok(inflated)
}

fn append_snappy_block(block: &[u8], inflated: &mut Vec<u8>) -> io::Result<()> {
    check_size(inflated.len() + snap::raw::decompress_len(block)?)?;
    inflated.extend(snap::raw::Decoder::new().decompress_vec(block)?);
    Ok(())
}
