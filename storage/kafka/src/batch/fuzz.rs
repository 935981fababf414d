//! Mutated batches must never panic their reader. `STOPLOG_FUZZ_ROUNDS` sets the length of the run, and `STOPLOG_SEED` its
//! first seed.

use std::io::Write;

use bytes::BufMut;
use rand::prelude::*;

use super::legacy::put_varint;
use super::*;

const BATCHES_PER_ROUND: usize = 200;
const START: Offset = 100;
const RECORDS: i64 = 5;
const CODECS: std::ops::RangeInclusive<i16> = 0..=4;

fn compress(codec: i16, plain: &[u8]) -> std::io::Result<Vec<u8>> {
    match codec {
        0 => Ok(plain.to_vec()),
        1 => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(plain).and_then(|()| encoder.finish())
        }
        2 => Ok(snap::raw::Encoder::new().compress_vec(plain)?),
        3 => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(plain).and_then(|()| Ok(encoder.finish()?))
        }
        _ => zstd::encode_all(plain, 1),
    }
}

/// Each has a key, a value and a header.
fn records() -> Vec<u8> {
    let mut all = Vec::new();
    for delta in 0..RECORDS {
        let mut record = vec![0];
        [7 * delta, delta].into_iter().for_each(|number| put_varint(&mut record, number));
        record.extend(b"\x06key\x0avalue\x02\x08name\x01");
        put_varint(&mut all, record.len() as i64);
        all.extend(record);
    }
    all
}

/// With no true checksum, as in all that follows.
fn batch(codec: i16, body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    bytes.put_i64(START);
    bytes.put_i32((HEADER_BYTES - FRAME_BYTES + body.len()) as i32);
    bytes.put_i32(0);
    bytes.put_u8(MAGIC);
    bytes.put_u32(0);
    bytes.put_i16(codec);
    bytes.put_i32(RECORDS as i32 - 1);
    bytes.put_bytes(0, HEADER_BYTES - bytes.len() - size_of::<i32>());
    bytes.put_i32(RECORDS as i32);
    bytes.put(body);
    bytes
}

fn legacy_entry(offset: Offset, codec: i16, value: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    bytes.put_i64(offset);
    bytes.put_i32((legacy::BYTES_MIN + size_of::<i64>() - FRAME_BYTES + value.len()) as i32);
    bytes.put_u32(0);
    bytes.put_slice(&[1, codec as u8]);
    bytes.put_i64(0);
    bytes.put_i32(-1);
    bytes.put_i32(value.len() as i32);
    bytes.put(value);
    bytes
}

fn legacy_entries() -> Vec<u8> {
    (START..START + RECORDS).flat_map(|offset| legacy_entry(offset, 0, b"value")).collect()
}

fn mutated(random: &mut StdRng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..random.random_range(0..3) {
        let start = random.random_range(0..bytes.len());
        let end = bytes.len().min(start + random.random_range(1..9));
        let byte = *[0, 1, 0x7f, 0x80, 0xff, random.random()].choose(random).expect("a byte");
        bytes[start..end].fill(byte);
    }
    bytes
}

/// The offsets that it finds before any error.
fn read(bytes: Vec<u8>, from: Offset) -> Vec<Offset> {
    let (mut bytes, mut records, mut offsets) = (Bytes::from(bytes), Records::default(), Vec::new());
    while let Ok(Some(batch)) = Batch::split(&mut bytes, START, false) {
        let _ = (batch.is_abort_marker(), batch.is_keyless(), batch.time_at(from));
        if records.open(&batch).is_err() {
            break;
        }
        while let Ok(Some(record)) = records.next_from(from) {
            assert!((batch.start.max(from)..batch.end).contains(&record.offset));
            offsets.push(records.message(0, &record).offset);
        }
        records.forget();
    }
    offsets
}

/// In today's format and in the old one. `change` gets the records before they are compressed.
fn samples(codec: i16, mut change: impl FnMut(Vec<u8>) -> Vec<u8>) -> [Vec<u8>; 2] {
    let [body, entries] =
        [records(), legacy_entries()].map(|plain| compress(codec, &change(plain)).expect("in memory"));
    let old = if codec == 0 { entries } else { legacy_entry(START + RECORDS - 1, codec, &entries) };
    [batch(codec, &body), old]
}

#[test]
fn no_batch_panics_its_reader() {
    let setting = |name, default: u64| std::env::var(name).map_or(default, |value| value.parse().expect("a number"));
    for intact in CODECS.flat_map(|codec| samples(codec, |plain| plain)) {
        assert_eq!(read(intact, START + 1), Vec::from_iter(START + 1..START + RECORDS));
    }
    let (first, mut batches) = (setting("STOPLOG_SEED", 0), 0);
    for seed in first..first + setting("STOPLOG_FUZZ_ROUNDS", 20) {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        for codec in CODECS.cycle().take(BATCHES_PER_ROUND) {
            for sample in samples(codec, |plain| mutated(&mut random, plain)) {
                read(mutated(&mut random, sample), START + random.random_range(0..RECORDS));
                batches += 1;
            }
        }
    }
    println!("{batches} mutated batches");
}
