//! Chooses a Parquet encoding from a column's first values.
//!
//! Only three are used, because every Iceberg reader knows them: plain, dictionary, and delta for integers.

use std::collections::HashSet;
use std::hash::Hash;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};
use arrow_schema::DataType;
use foldhash::fast::FixedState;

/// Values that settle the choice for most columns.
const SHORT_SAMPLE: usize = 1_024;

/// Values that it takes to see the repeats among some ten thousand distinct ones.
const LONG_SAMPLE: usize = 16_384;

/// The delta encoding packs this many values at one width.
const DELTA_RUN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Plain,
    Dictionary,
    Delta,
}

/// A choice for each leaf of the column that `arrays` are pieces of, in Parquet's order.
pub fn choose(arrays: &[ArrayRef]) -> Vec<Choice> {
    let inner = |child: &dyn Fn(&ArrayRef) -> ArrayRef| choose(&arrays.iter().map(child).collect::<Vec<_>>());
    let Some(first) = arrays.first() else { return Vec::new() };
    vec![match first.data_type() {
        DataType::Struct(fields) => {
            return (0..fields.len()).flat_map(|at| inner(&|array| array.as_struct().column(at).clone())).collect();
        }
        DataType::List(_) => return inner(&|array| array.as_list::<i32>().values().clone()),
        DataType::Map(..) => {
            return [inner(&|array| array.as_map().keys().clone()), inner(&|array| array.as_map().values().clone())]
                .concat();
        }
        DataType::Int32 => for_integers::<Int32Type>(arrays),
        DataType::Int64 => for_integers::<Int64Type>(arrays),
        DataType::Date32 => for_integers::<Date32Type>(arrays),
        DataType::Timestamp(..) => for_integers::<TimestampMicrosecondType>(arrays),
        DataType::Float32 => by_repeats(numbers::<Float32Type>(arrays).map(f32::to_bits)),
        DataType::Float64 => by_repeats(numbers::<Float64Type>(arrays).map(f64::to_bits)),
        DataType::Decimal128(..) => by_repeats(numbers::<arrow_array::types::Decimal128Type>(arrays)),
        DataType::Utf8 => by_repeats(arrays.iter().flat_map(|array| array.as_string::<i32>()).flatten()),
        DataType::Binary => by_repeats(arrays.iter().flat_map(|array| array.as_binary::<i32>()).flatten()),
        _ => Choice::Plain,
    }]
}

fn numbers<T: ArrowPrimitiveType>(arrays: &[ArrayRef]) -> impl Iterator<Item = T::Native> {
    arrays.iter().flat_map(|array| array.as_primitive::<T>()).flatten()
}

fn by_repeats<T: Hash + Eq>(values: impl Iterator<Item = T>) -> Choice {
    if dictionary_entries(values).is_some() { Choice::Dictionary } else { Choice::Plain }
}

/// The distinct values in a sample, if it repeats enough for a dictionary to pay.
fn dictionary_entries<T: Hash + Eq>(values: impl Iterator<Item = T>) -> Option<usize> {
    let mut distinct = HashSet::with_capacity_and_hasher(SHORT_SAMPLE, FixedState::default());
    let mut seen = 0;
    for value in values.take(LONG_SAMPLE) {
        distinct.insert(value);
        seen += 1;
        let clear = distinct.len() * 2 <= seen || distinct.len() * 100 > seen * 99;
        if seen == SHORT_SAMPLE && clear {
            break;
        }
    }
    // The longer the sample, the longer the column is likely to be, and the more repeats are still to come.
    let percent_max = if seen == LONG_SAMPLE { 70 } else { 50 };
    (seen > 0 && distinct.len() * 100 <= seen * percent_max).then_some(distinct.len())
}

fn for_integers<T: ArrowPrimitiveType<Native: Into<i64>>>(arrays: &[ArrayRef]) -> Choice {
    let sample: Vec<i64> = numbers::<T>(arrays).take(SHORT_SAMPLE).map(Into::into).collect();
    let delta_bits = delta_bits(&sample);
    let plain_bits = 8 * size_of::<T::Native>() as u32;
    match dictionary_entries(numbers::<T>(arrays).map(Into::<i64>::into)) {
        Some(entries) if entries.ilog2() < delta_bits => Choice::Dictionary,
        _ if delta_bits <= plain_bits * 3 / 4 => Choice::Delta,
        _ => Choice::Plain,
    }
}

/// The bits that the delta encoding would spend on each value.
fn delta_bits(values: &[i64]) -> u32 {
    let width = |run: &[i64]| {
        let steps = run.windows(2).map(|pair| i128::from(pair[1]) - i128::from(pair[0]));
        let spread = steps.clone().max().unwrap_or(0) - steps.min().unwrap_or(0);
        i128::BITS - spread.leading_zeros()
    };
    let runs = values.chunks(DELTA_RUN);
    runs.clone().map(width).sum::<u32>().div_ceil(runs.len().max(1) as u32)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int64Array, StringArray};

    use super::*;

    fn scrambled(number: i64) -> i64 {
        stoplog_model::Hash::of(&[&number.to_le_bytes()]).short().cast_signed()
    }

    #[test]
    fn integers_are_encoded_by_how_they_move() {
        let of = |value: fn(i64) -> i64| choose(&[Arc::new(Int64Array::from_iter_values((0..5_000).map(value)))])[0];
        assert_eq!(of(|row| row), Choice::Delta);
        assert_eq!(of(|row| 1_774_915_200_000_000 + row * 1_000 + scrambled(row) % 5_000), Choice::Delta);
        assert_eq!(of(|row| [200, 404, 500][scrambled(row).rem_euclid(3) as usize]), Choice::Dictionary);
        assert_eq!(of(scrambled), Choice::Plain);
    }

    #[test]
    fn strings_get_a_dictionary_only_where_they_repeat() {
        let among = |distinct: i64| {
            let values = (0..20_000).map(|row| scrambled(row).rem_euclid(distinct).to_string());
            choose(&[Arc::new(StringArray::from_iter_values(values))])[0]
        };
        assert_eq!([10, 10_000, i64::MAX].map(among), [Choice::Dictionary, Choice::Dictionary, Choice::Plain]);
    }
}
