//! The formats before Kafka 0.11, which a broker still serves from old segments. Each entry is one record, or wraps a
//! compressed list of entries. They are rewritten in today's format.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use stoplog_model::Offset;
use twox_hash::XxHash32;

use super::compression::{LZ4, inflate};
use super::{Batch, CODEC, FRAME_BYTES, LOG_APPEND_TIME, MAGIC_AT};

pub(super) const BYTES_MIN: usize = 26;

/// A wrapper is inflated whole, since only its last entry tells the offsets of the others.
const INFLATED_BYTES_MAX: u64 = 64 << 20;

/// An LZ4 frame has a magic number, a descriptor, and a byte of the descriptor's hash.
const LZ4_DESCRIPTOR: std::ops::Range<usize> = 4..6;

struct Entry {
    offset: Offset,
    magic: u8,
    attributes: i16,
    time: i64,
    key: Option<Bytes>,
    value: Option<Bytes>,
}

pub(super) fn read(whole: Bytes, expected: Offset, check_crc: bool) -> Result<Batch, String> {
    if check_crc && (&whole[FRAME_BYTES..]).get_u32() != crc_fast::crc32_iso_hdlc(&whole[MAGIC_AT..]) {
        return Err("the batch does not match its checksum".into());
    }
    let last = (&whole[..]).get_i64();
    let (start, end) = (expected.min(last), last.saturating_add(1));
    Ok(Batch { start, end, leader_epoch: -1, bytes: whole.len(), is_legacy: true, body: whole, ..Batch::default() })
}

/// The same records as an uncompressed batch of today.
pub(super) fn rewrite(batch: &Batch) -> io::Result<Batch> {
    let outer = entry(&mut batch.body.clone())?;
    let mut entries = if outer.attributes & CODEC == 0 { vec![outer] } else { unwrap(outer)? };
    entries.retain(|entry| entry.offset >= batch.start);
    let mut body = Vec::new();
    for entry in &entries {
        let mut record = vec![0];
        put_varint(&mut record, entry.time);
        put_varint(&mut record, entry.offset.saturating_sub(batch.start));
        for field in [&entry.key, &entry.value] {
            put_varint(&mut record, field.as_ref().map_or(-1, |bytes| bytes.len() as i64));
            record.extend(field.iter().flatten());
        }
        put_varint(&mut record, 0);
        put_varint(&mut body, record.len() as i64);
        body.append(&mut record);
    }
    Ok(Batch { is_legacy: false, count: entries.len() as i32, body: body.into(), ..batch.clone() })
}

fn unwrap(outer: Entry) -> io::Result<Vec<Entry>> {
    let mut compressed = outer.value.unwrap_or_default().to_vec();
    // The first format hashed the wrong bytes.
    if outer.magic == 0 && outer.attributes & CODEC == LZ4 && compressed.len() > LZ4_DESCRIPTOR.end {
        compressed[LZ4_DESCRIPTOR.end] = (XxHash32::oneshot(0, &compressed[LZ4_DESCRIPTOR]) >> 8) as u8;
    }
    let mut inflated = Vec::new();
    inflate(outer.attributes, compressed.into())?.reader().take(INFLATED_BYTES_MAX).read_to_end(&mut inflated)?;
    if inflated.len() as u64 == INFLATED_BYTES_MAX {
        return Err(io::Error::other(format!("its old format is read only up to {} MiB", INFLATED_BYTES_MAX >> 20)));
    }
    let (mut rest, mut entries) = (Bytes::from(inflated), Vec::new());
    while !rest.is_empty() {
        entries.push(entry(&mut rest)?);
    }
    // The wrapper has the offset of its last entry, whether theirs count from the log's start or from the wrapper's.
    let shift = outer.offset.wrapping_sub(entries.last().map_or(0, |last| last.offset));
    for entry in &mut entries {
        entry.offset = entry.offset.wrapping_add(shift);
        if outer.attributes & LOG_APPEND_TIME != 0 {
            entry.time = outer.time;
        }
    }
    Ok(entries)
}

fn entry(bytes: &mut Bytes) -> io::Result<Entry> {
    let (offset, _length, _crc) = (bytes.try_get_i64()?, bytes.try_get_i32()?, bytes.try_get_u32()?);
    let (magic, attributes) = (bytes.try_get_u8()?, bytes.try_get_u8()?.into());
    let time = if magic == 0 { -1 } else { bytes.try_get_i64()? };
    Ok(Entry { offset, magic, attributes, time, key: field(bytes)?, value: field(bytes)? })
}

fn field(bytes: &mut Bytes) -> io::Result<Option<Bytes>> {
    match usize::try_from(bytes.try_get_i32()?) {
        Ok(length) if length > bytes.len() => Err(io::ErrorKind::UnexpectedEof.into()),
        Ok(length) => Ok(Some(bytes.split_to(length))),
        Err(_) => Ok(None),
    }
}

pub(super) fn put_varint(into: &mut Vec<u8>, number: i64) {
    let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        into.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    into.push(zigzag as u8);
}
