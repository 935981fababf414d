//! Consumes the pieces of Avro's binary encoding: integers, bytes, strings, and the blocks of an array or a map.

use std::fmt::Write;

use uuid::Uuid;

use super::Avro;
use crate::input::{Scalar, Stop, bad};
use crate::number;

/// Reads a zigzag varint, and returns it with its length.
#[inline(always)]
pub fn zigzag(bytes: &[u8]) -> Option<(i64, usize)> {
    if let [byte @ ..0x80, ..] = bytes {
        return Some((i64::from(byte >> 1) ^ -i64::from(byte & 1), 1));
    }
    let mut raw = 0_u64;
    for (index, byte) in bytes.iter().take(10).enumerate() {
        raw |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            let value = (raw >> 1).cast_signed() ^ -(raw & 1).cast_signed();
            return (index < 9 || *byte <= 1).then_some((value, index + 1));
        }
    }
    None
}

impl<'a> Avro<'a> {
    #[cold]
    pub(super) fn malformed(&self, what: &str) -> Stop {
        bad(format!("not Avro of this schema: {what}, near byte {}", self.at))
    }

    #[inline(always)]
    pub(super) fn long(&mut self) -> Result<i64, Stop> {
        let (value, length) =
            zigzag(&self.record[self.at..]).ok_or_else(|| self.malformed("an integer is cut short or too long"))?;
        self.at += length;
        Ok(value)
    }

    #[inline(always)]
    pub(super) fn int(&mut self) -> Result<i32, Stop> {
        self.long()?.try_into().map_err(|_| self.malformed("an int is out of range"))
    }

    /// A negative number becomes one that is out of every range.
    #[inline(always)]
    pub(super) fn size(&mut self) -> Result<usize, Stop> {
        Ok(self.long()?.try_into().unwrap_or(usize::MAX))
    }

    /// Bytes of a fixed `size`, or else those that follow a length.
    #[inline(always)]
    pub(super) fn bytes(&mut self, size: Option<usize>) -> Result<&'a [u8], Stop> {
        let length = size.map_or_else(|| self.size(), Ok)?;
        let bytes = self.record[self.at..].get(..length).ok_or_else(|| self.malformed("a value runs past the end"))?;
        self.at += length;
        Ok(bytes)
    }

    #[inline(always)]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Stop> {
        let bytes = self.record[self.at..].first_chunk().ok_or_else(|| self.malformed("a value runs past the end"))?;
        self.at += N;
        Ok(*bytes)
    }

    #[inline(always)]
    pub(super) fn string(&mut self) -> Result<&'a str, Stop> {
        simdutf8::basic::from_utf8(self.bytes(None)?).map_err(|_| self.malformed("a string is not UTF-8"))
    }

    /// Fails once the record has more values than its length allows.
    pub(super) fn count_values(&mut self, values: usize) -> Result<(), Stop> {
        let left = self.values_left.checked_sub(values);
        self.values_left = left.ok_or_else(|| self.malformed("it claims more values than its bytes can hold"))?;
        Ok(())
    }

    /// Whether an array or a map has another item. `left` counts down those of the current block.
    #[inline]
    pub(super) fn has_next_item(&mut self, left: &mut usize) -> Result<bool, Stop> {
        if *left == 0 {
            let count = self.long()?;
            if count == 0 {
                return Ok(false);
            }
            if count < 0 {
                // The block's size in bytes.
                self.long()?;
            }
            *left = count.unsigned_abs().try_into().unwrap_or(usize::MAX);
            self.count_values(*left)?;
        }
        *left -= 1;
        Ok(true)
    }

    #[inline(never)]
    pub(super) fn decimal(&mut self, size: Option<usize>, scale: u8) -> Result<Scalar<'_>, Stop> {
        let unscaled = number::from_twos_complement(self.bytes(size)?)
            .ok_or_else(|| self.malformed("a decimal is empty or longer than 256 bits"))?;
        Ok(match unscaled.to_i128() {
            Some(unscaled) => Scalar::Decimal(unscaled, scale),
            None => {
                *self.text = number::with_point(&unscaled.to_string(), scale.into());
                Scalar::Number(self.text)
            }
        })
    }

    #[inline(never)]
    pub(super) fn uuid(&mut self) -> Result<&str, Stop> {
        let uuid = Uuid::from_bytes(self.array()?);
        self.text.clear();
        let _ = write!(self.text, "{uuid}");
        Ok(self.text)
    }
}
