//! A leaf's values in Parquet's physical types.

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_buffer::bit_mask::set_bits;
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_schema::DataType;
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

/// Most text is no longer than this.
const COPY_BYTES: usize = 64;

pub enum Values {
    Booleans(BooleanBuffer),
    /// Each as in a plain page.
    Fixed {
        bytes: Buffer,
        width: usize,
    },
    Varying(BinaryArray),
}

impl Values {
    /// `array` has no nulls.
    pub fn of(array: &ArrayRef, leaf: &ColumnDescriptor) -> Result<Self> {
        let (bytes, width) = match array.data_type() {
            DataType::Utf8 => return Ok(Self::Varying(array.as_string::<i32>().clone().into())),
            DataType::Binary => return Ok(Self::Varying(array.as_binary::<i32>().clone())),
            DataType::Boolean => return Ok(Self::Booleans(array.as_boolean().values().clone())),
            DataType::Decimal128(..) => decimals(array.as_primitive::<Decimal128Type>().values(), leaf),
            DataType::FixedSizeBinary(width) => (array.as_fixed_size_binary().values().clone(), *width as usize),
            other => {
                let width = other.primitive_width().ok_or_else(|| ParquetError::NYI(format!("a column of {other}")))?;
                let data = array.to_data();
                (data.buffers()[0].slice(data.offset() * width), width)
            }
        };
        Ok(Self::Fixed { bytes: bytes.slice_with_length(0, array.len() * width), width })
    }

    /// Appends them to a plain page, which has `earlier` values.
    pub fn put_plain(&self, page: &mut Vec<u8>, earlier: usize) {
        match self {
            Self::Booleans(bits) => {
                page.resize((earlier + bits.len()).div_ceil(8), 0);
                set_bits(page, bits.values(), earlier, bits.offset(), bits.len());
            }
            Self::Fixed { bytes, .. } => page.extend_from_slice(bytes),
            Self::Varying(array) => {
                page.reserve(self.varying_bytes() + array.len() * size_of::<u32>() + COPY_BYTES);
                for (onwards, length) in each_onwards(array) {
                    page.extend_from_slice(&(length as u32).to_le_bytes());
                    append_first::<COPY_BYTES>(onwards, length, page);
                }
            }
        }
    }

    pub fn varying_bytes(&self) -> usize {
        match self {
            Self::Booleans(_) | Self::Fixed { .. } => 0,
            Self::Varying(array) => (array.offsets()[array.len()] - array.offsets()[0]) as usize,
        }
    }
}

/// Appends the first `length` bytes. A copy of one size is quicker than a copy of just those, so it takes along what follows.
#[inline(always)]
pub fn append_first<const BYTES: usize>(onwards: &[u8], length: usize, buffer: &mut Vec<u8>) {
    /// Beside the other copy, the compiler would make both one call.
    #[inline(never)]
    fn append_long(bytes: &[u8], buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(bytes);
    }
    let Some(more) = onwards.first_chunk::<BYTES>().filter(|_| length <= BYTES) else {
        return append_long(&onwards[..length], buffer);
    };
    let end = buffer.len() + length;
    buffer.extend_from_slice(more);
    buffer.truncate(end);
}

pub fn each_of(array: &BinaryArray) -> impl Iterator<Item = &[u8]> {
    each_onwards(array).map(|(onwards, length)| &onwards[..length])
}

/// For each value, the array's bytes from its start on, and its length.
pub fn each_onwards(array: &BinaryArray) -> impl Iterator<Item = (&[u8], usize)> {
    let bytes = array.value_data();
    array.value_offsets().windows(2).map(move |ends| (&bytes[ends[0] as usize..], (ends[1] - ends[0]) as usize))
}

/// A short decimal is an integer, and a long one is big-endian.
fn decimals(values: &[i128], leaf: &ColumnDescriptor) -> (Buffer, usize) {
    match leaf.physical_type() {
        Physical::INT32 => (values.iter().map(|value| *value as i32).collect(), size_of::<i32>()),
        Physical::INT64 => (values.iter().map(|value| *value as i64).collect(), size_of::<i64>()),
        _ => {
            let width = leaf.type_length() as usize;
            let bytes = values.iter().flat_map(|value| value.to_be_bytes().into_iter().skip(size_of::<i128>() - width));
            (bytes.collect(), width)
        }
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "Arrow's numbers are copied into Parquet as they are");
