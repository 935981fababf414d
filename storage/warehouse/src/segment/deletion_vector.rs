//! Iceberg v3's form of position deletes: a bitmap in a Puffin file. Each of Stoplog's files holds one.
//!
//! ```text
//! file:   magic, blob, magic, footer, footer's length, flags, magic
//! blob:   length, the vector's magic, a 64-bit Roaring bitmap, CRC-32
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;

use crc_fast::{CrcAlgorithm, checksum};
use roaring::{RoaringBitmap, RoaringTreemap};
use serde_json::{Value, json};
use stoplog_model::Hash;

use super::footer::{self, Footer};
use super::{FilePartition, LocalSegment};
use crate::create_anew;
use crate::error::{Cause, Error};

const PUFFIN_MAGIC: &[u8; 4] = b"PFA1";
const VECTOR_MAGIC: &[u8; 4] = &[0xD1, 0xD3, 0x39, 0x64];

/// The footer is not compressed.
const NO_FLAGS: &[u8; 4] = &[0; 4];

/// The footer's length, the flags and the last magic.
const TRAILER_BYTES: usize = 12;

/// Iceberg's id for a row's position in its file.
const ROW_POSITION_ID: i32 = 2_147_483_645;

/// What a manifest needs to know of a deletion vector.
pub struct Described {
    pub footer: Footer,
    pub deleted_rows: u64,
    /// Where the blob is in the file.
    pub blob: Range<i64>,
}

/// `location` is the data file's, as its manifest has it.
pub fn write_deletion_vector(
    output: &Path,
    location: &str,
    partition: &FilePartition,
    positions: &RoaringBitmap,
) -> Result<LocalSegment, Error> {
    let write = || -> Result<_, Cause> {
        let blob = encode_blob(positions)?;
        let own = Footer { partition: partition.0.clone(), nans: BTreeMap::new(), deletes_from: Some(location.into()) };
        let footer = serde_json::to_vec(&json!({
            "blobs": [{
                "type": "deletion-vector-v1",
                "fields": [ROW_POSITION_ID],
                // Both are inherited from the manifest.
                "snapshot-id": -1,
                "sequence-number": -1,
                "offset": PUFFIN_MAGIC.len(),
                "length": blob.len(),
                "properties": { "referenced-data-file": location, "cardinality": positions.len().to_string() },
            }],
            "properties": { footer::KEY: serde_json::to_string(&own)? },
        }))?;
        let footer_length = i32::try_from(footer.len())?.to_le_bytes();
        let parts: [&[u8]; 7] = [PUFFIN_MAGIC, &blob, PUFFIN_MAGIC, &footer, &footer_length, NO_FLAGS, PUFFIN_MAGIC];
        let bytes = parts.concat();
        create_anew(output)?.write_all(&bytes)?;
        Ok(LocalSegment {
            file: output.into(),
            rows: positions.len(),
            bytes: bytes.len() as u64,
            checksum: Hash::of(&[&bytes]),
            partition: own.partition.without_values()?,
        })
    };
    write().map_err(|cause| Error::new("write", output.display(), cause))
}

fn encode_blob(positions: &RoaringBitmap) -> Result<Vec<u8>, Cause> {
    let mut vector = VECTOR_MAGIC.to_vec();
    RoaringTreemap::from_bitmaps([(0, positions.clone())]).serialize_into(&mut vector)?;
    let length = u32::try_from(vector.len())?.to_be_bytes();
    Ok([&length[..], &vector, &crc(&vector)].concat())
}

fn crc(vector: &[u8]) -> [u8; 4] {
    (checksum(CrcAlgorithm::Crc32IsoHdlc, vector) as u32).to_be_bytes()
}

pub(super) fn has_puffin_magic(file: &Path) -> Result<bool, Cause> {
    let mut magic = [0; PUFFIN_MAGIC.len()];
    File::open(file)?.read_exact(&mut magic)?;
    Ok(magic == *PUFFIN_MAGIC)
}

pub(super) fn read_positions(file: &Path) -> Result<RoaringBitmap, Cause> {
    let bytes = fs::read(file)?;
    let bitmap = bitmap_in(&bytes).ok_or("its deletion vector is damaged")?;
    let positions = RoaringTreemap::deserialize_from(bitmap)?;
    let below_four_billion = positions.bitmaps().find(|(high_bits, _)| *high_bits == 0);
    Ok(below_four_billion.map(|(_, positions)| positions.clone()).unwrap_or_default())
}

fn bitmap_in(file: &[u8]) -> Option<&[u8]> {
    let (length, rest) = file.strip_prefix(PUFFIN_MAGIC)?.split_first_chunk()?;
    let (vector, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    rest.starts_with(&crc(vector)).then_some(vector)?.strip_prefix(VECTOR_MAGIC)
}

/// `tail` is the end of the file, with all of its footer.
pub fn describe(tail: &[u8]) -> Result<Described, Cause> {
    let footer: Value = serde_json::from_slice(footer_in(tail).ok_or("it has no Puffin footer")?)?;
    let read = || {
        let blob = &footer["blobs"][0];
        let start = blob["offset"].as_i64()?;
        Some(Described {
            footer: serde_json::from_str(footer["properties"][footer::KEY].as_str()?).ok()?,
            deleted_rows: blob["properties"]["cardinality"].as_str()?.parse().ok()?,
            blob: start..start.checked_add(blob["length"].as_i64()?)?,
        })
    };
    Ok(read().ok_or("Stoplog did not write this Puffin file")?)
}

fn footer_in(tail: &[u8]) -> Option<&[u8]> {
    let (before, trailer) = tail.split_last_chunk::<TRAILER_BYTES>()?;
    let length = u32::from_le_bytes(*trailer.first_chunk()?) as usize;
    before.get(before.len().checked_sub(length)?..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_cut_short_or_has_any_bit_flipped_never_gives_other_positions() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("vector.puffin");
        let partition = serde_json::from_value(json!({ "layout": 0, "values": [] })).unwrap();
        let positions = RoaringBitmap::from([1, 2, 70_000]);
        write_deletion_vector(&file, "data.parquet", &partition, &positions).unwrap();
        assert_eq!(read_positions(&file).unwrap(), positions);
        let intact = fs::read(&file).unwrap();

        for length in 0..intact.len() {
            assert!(describe(&intact[..length]).is_err());
            assert!(bitmap_in(&intact[..length]).is_none_or(|bitmap| Some(bitmap) == bitmap_in(&intact)));
        }
        for bit in 0..intact.len() * 8 {
            let mut damaged = intact.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            // The footer has no checksum, so it may describe something else.
            drop(describe(&damaged));
            assert!(bitmap_in(&damaged).is_none_or(|bitmap| Some(bitmap) == bitmap_in(&intact)));
        }
    }
}
