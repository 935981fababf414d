//! The least and the greatest value of a column chunk, by Parquet's rules.

use arrow_array::BinaryArray;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use super::values::{Values, each_onwards};
use crate::segment::footer::BOUND_BYTES_MAX;

pub enum Bounds {
    Booleans(Extremes<bool>),
    Ints(Extremes<i32>),
    Longs(Extremes<i64>),
    Floats(Extremes<f32>),
    Doubles(Extremes<f64>),
    /// With the bytes that each takes.
    LongDecimals(Extremes<i128>, usize),
    Uuids(Extremes<u128>),
    Bytes {
        extremes: Extremes<Vec<u8>>,
        is_text: bool,
    },
}

/// The least and the greatest, once there is a value.
type Extremes<T> = Option<[T; 2]>;

impl Bounds {
    pub fn new(leaf: &ColumnDescriptor) -> Self {
        match (leaf.physical_type(), leaf.logical_type_ref()) {
            (Physical::BOOLEAN, _) => Self::Booleans(None),
            (Physical::INT32, _) => Self::Ints(None),
            (Physical::INT64, _) => Self::Longs(None),
            (Physical::FLOAT, _) => Self::Floats(None),
            (Physical::DOUBLE, _) => Self::Doubles(None),
            (Physical::BYTE_ARRAY, logical) => Self::Bytes { extremes: None, is_text: logical.is_some() },
            (_, Some(LogicalType::Uuid)) => Self::Uuids(None),
            _ => Self::LongDecimals(None, leaf.type_length() as usize),
        }
    }

    pub fn include(&mut self, values: &Values) {
        match (self, values) {
            (Self::Bytes { extremes, .. }, Values::Varying(array)) => widen_bytes(extremes, array),
            (Self::Booleans(extremes), Values::Booleans(bits)) => {
                let trues = bits.count_set_bits();
                widen(
                    extremes,
                    [(trues < bits.len()).then_some(false), (trues > 0).then_some(true)].into_iter().flatten(),
                );
            }
            (Self::Bytes { .. } | Self::Booleans(_), _) | (_, Values::Varying(_) | Values::Booleans(_)) => {
                unreachable!("a leaf's values have its type")
            }
            (Self::Ints(extremes), Values::Fixed { bytes, .. }) => widen(extremes, read(bytes, i32::from_le_bytes)),
            (Self::Longs(extremes), Values::Fixed { bytes, .. }) => widen(extremes, read(bytes, i64::from_le_bytes)),
            (Self::Floats(extremes), Values::Fixed { bytes, .. }) => widen(extremes, read(bytes, f32::from_le_bytes)),
            (Self::Doubles(extremes), Values::Fixed { bytes, .. }) => widen(extremes, read(bytes, f64::from_le_bytes)),
            (Self::Uuids(extremes), Values::Fixed { bytes, .. }) => widen(extremes, read(bytes, u128::from_be_bytes)),
            (Self::LongDecimals(extremes, width), Values::Fixed { bytes, .. }) => {
                widen(extremes, bytes.chunks_exact(*width).map(from_big_endian));
            }
        }
    }

    pub fn into_statistics(self, leaf: &ColumnDescriptor, nulls: u64) -> Statistics {
        let stating = Stating { nulls, is_signed: leaf.sort_order().is_signed() };
        let fixed = |bytes: &[u8]| FixedLenByteArray::from(bytes.to_vec());
        match self {
            Self::Booleans(extremes) => stating.of(extremes).into(),
            Self::Ints(extremes) => stating.of(extremes).into(),
            Self::Longs(extremes) => stating.of(extremes).into(),
            Self::Floats(extremes) => stating.of(extremes.map(|both| with_signed_zeros(both, [-0.0, 0.0]))).into(),
            Self::Doubles(extremes) => stating.of(extremes.map(|both| with_signed_zeros(both, [-0.0, 0.0]))).into(),
            Self::Uuids(extremes) => {
                stating.of(extremes.map(|both| both.map(|uuid| fixed(&uuid.to_be_bytes())))).into()
            }
            Self::LongDecimals(extremes, width) => {
                let spell = |value: i128| fixed(&value.to_be_bytes()[size_of::<i128>() - width..]);
                stating.of(extremes.map(|both| both.map(spell))).into()
            }
            Self::Bytes { extremes: None, .. } => stating.of::<ByteArray>(None).into(),
            Self::Bytes { extremes: Some([least, greatest]), is_text } => {
                let (lower, upper) = (round_down(&least, is_text), round_up(&greatest, is_text));
                let (is_lower_exact, is_upper_exact) = (lower == least, upper == greatest);
                let statistics = stating.of(Some([lower, upper].map(ByteArray::from)));
                statistics.with_min_is_exact(is_lower_exact).with_max_is_exact(is_upper_exact).into()
            }
        }
    }
}

struct Stating {
    nulls: u64,
    /// Old readers compare any bounds as signed, so only those go where they look.
    is_signed: bool,
}

impl Stating {
    fn of<T>(&self, extremes: Extremes<T>) -> ValueStatistics<T> {
        let [least, greatest] = extremes.map_or([None, None], |both| both.map(Some));
        ValueStatistics::new(least, greatest, None, Some(self.nulls), false)
            .with_backwards_compatible_min_max(self.is_signed)
    }
}

fn read<T, const BYTES: usize>(bytes: &[u8], from: impl Fn([u8; BYTES]) -> T) -> impl Iterator<Item = T> {
    bytes.as_chunks().0.iter().map(move |value| from(*value))
}

fn from_big_endian(bytes: &[u8]) -> i128 {
    bytes[1..].iter().fold(bytes[0].cast_signed().into(), |value: i128, byte| value << 8 | i128::from(*byte))
}

/// A NaN is neither less nor greater than anything, and so never a bound.
fn widen<T: Copy + PartialOrd>(extremes: &mut Extremes<T>, mut values: impl Iterator<Item = T>) {
    let first = || values.find(|value| value.partial_cmp(value).is_some()).map(|value| [value; 2]);
    let widened = |[least, greatest]: [T; 2], value: T| {
        [if value < least { value } else { least }, if value > greatest { value } else { greatest }]
    };
    *extremes = extremes.or_else(first).map(|known| values.fold(known, widened));
}

fn widen_bytes(extremes: &mut Extremes<Vec<u8>>, array: &BinaryArray) {
    let mut values = each_onwards(array);
    let known = extremes.as_ref().map(|[least, greatest]| [least.as_slice(), greatest]);
    let Some(mut found) = known.or_else(|| values.next().map(|(onwards, length)| [&onwards[..length]; 2])) else {
        return;
    };
    let mut heads = found.map(|value| head(value, value.len()));
    for (onwards, length) in values {
        // Most comparisons are settled by the first eight bytes.
        let own = head(onwards, length);
        if own <= heads[0] && onwards[..length] < *found[0] {
            (found[0], heads[0]) = (&onwards[..length], own);
        } else if own >= heads[1] && onwards[..length] > *found[1] {
            (found[1], heads[1]) = (&onwards[..length], own);
        }
    }
    if Some(found) != known {
        *extremes = Some(found.map(<[u8]>::to_vec));
    }
}

/// The first eight of a value's `length` bytes, filled up with zeros.
#[inline(always)]
fn head(onwards: &[u8], length: usize) -> u64 {
    let filled_up = || std::array::from_fn(|at| onwards.get(at).copied().unwrap_or(0));
    let bytes = onwards.first_chunk().copied().unwrap_or_else(filled_up);
    u64::from_be_bytes(bytes) & !u64::MAX.unbounded_shr(8 * length.min(bytes.len()) as u32)
}

/// The zeros are equal, so a bound that is one must cover both.
fn with_signed_zeros<T: Copy + PartialEq>(extremes: [T; 2], zeros: [T; 2]) -> [T; 2] {
    [0, 1].map(|side| if extremes[side] == zeros[side] { zeros[side] } else { extremes[side] })
}

fn round_down(value: &[u8], is_text: bool) -> Vec<u8> {
    let start = &value[..value.len().min(BOUND_BYTES_MAX)];
    let whole_characters = || start.utf8_chunks().next().map_or(&[][..], |chunk| chunk.valid().as_bytes());
    if is_text { whole_characters() } else { start }.to_vec()
}

/// A value that cannot be rounded up stays whole.
fn round_up(value: &[u8], is_text: bool) -> Vec<u8> {
    if value.len() <= BOUND_BYTES_MAX {
        return value.to_vec();
    }
    let start = round_down(value, is_text);
    let above = if is_text { text_above(&String::from_utf8_lossy(&start)) } else { bytes_above(&start) };
    above.unwrap_or_else(|| value.to_vec())
}

fn text_above(text: &str) -> Option<Vec<u8>> {
    text.char_indices().rev().find_map(|(at, last)| {
        let next = char::from_u32(u32::from(last) + 1).filter(|next| next.len_utf8() == last.len_utf8())?;
        Some(format!("{}{next}", &text[..at]).into_bytes())
    })
}

fn bytes_above(bytes: &[u8]) -> Option<Vec<u8>> {
    let at = bytes.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&bytes[..at], &[bytes[at] + 1]].concat())
}
