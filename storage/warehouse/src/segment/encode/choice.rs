//! Chooses a Parquet encoding from a column's first values.
//!
//! Only plain and dictionary are used. At its defaults, Spark with Iceberg 1.9 or older reads no other.

use std::collections::HashSet;
use std::hash::Hash;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};
use arrow_schema::DataType;
use foldhash::fast::FixedState;

/// Values that settle the choice for most columns.
const SHORT_SAMPLE: usize = 1_024;

/// Values that it takes to see the repeats among a few thousand distinct ones.
pub const LONG_SAMPLE: usize = 16_384;

/// The percentage of a sample that may be distinct. A large dictionary is slow, since it outgrows the processor's cache, and
/// zstd makes plain integers and text about as small. It finds little in floats.
const INTEGER_PERCENT_MAX: usize = 15;
const TEXT_PERCENT_MAX: usize = 20;
const FLOAT_PERCENT_MAX: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Plain,
    /// With about how many values it will have.
    Dictionary {
        values: usize,
    },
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
        DataType::Int32 => by_repeats(numbers::<Int32Type>(arrays), INTEGER_PERCENT_MAX),
        DataType::Int64 => by_repeats(numbers::<Int64Type>(arrays), INTEGER_PERCENT_MAX),
        DataType::Date32 => by_repeats(numbers::<Date32Type>(arrays), INTEGER_PERCENT_MAX),
        DataType::Timestamp(..) => by_repeats(numbers::<TimestampMicrosecondType>(arrays), INTEGER_PERCENT_MAX),
        DataType::Float32 => by_repeats(numbers::<Float32Type>(arrays).map(f32::to_bits), FLOAT_PERCENT_MAX),
        DataType::Float64 => by_repeats(numbers::<Float64Type>(arrays).map(f64::to_bits), FLOAT_PERCENT_MAX),
        DataType::Decimal128(..) => by_repeats(numbers::<Decimal128Type>(arrays), INTEGER_PERCENT_MAX),
        DataType::Utf8 => {
            by_repeats(arrays.iter().flat_map(|array| array.as_string::<i32>()).flatten(), TEXT_PERCENT_MAX)
        }
        DataType::Binary => {
            by_repeats(arrays.iter().flat_map(|array| array.as_binary::<i32>()).flatten(), TEXT_PERCENT_MAX)
        }
        _ => Choice::Plain,
    }]
}

fn numbers<T: ArrowPrimitiveType>(arrays: &[ArrayRef]) -> impl Iterator<Item = T::Native> {
    arrays.iter().flat_map(|array| array.as_primitive::<T>()).flatten()
}

/// A dictionary, if a sample repeats enough for one to pay.
fn by_repeats<T: Hash + Eq>(values: impl Iterator<Item = T>, distinct_percent_max: usize) -> Choice {
    let mut distinct = HashSet::with_capacity_and_hasher(SHORT_SAMPLE, FixedState::default());
    let (mut seen, mut pays) = (0, false);
    for value in values.take(LONG_SAMPLE) {
        distinct.insert(value);
        seen += 1;
        pays = distinct.len() * 100 <= seen * distinct_percent_max;
        let never_repeats = distinct.len() * 100 > seen * 99;
        if seen == SHORT_SAMPLE && (pays || never_repeats) {
            break;
        }
    }
    if pays { Choice::Dictionary { values: distinct.len() } } else { Choice::Plain }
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
    fn integers_get_a_dictionary_only_where_they_repeat() {
        let of = |value: fn(i64) -> i64| choose(&[Arc::new(Int64Array::from_iter_values((0..5_000).map(value)))])[0];
        assert_eq!(of(|row| row), Choice::Plain);
        assert_eq!(of(|row| [200, 404, 500][scrambled(row).rem_euclid(3) as usize]), Choice::Dictionary { values: 3 });
        assert_eq!(of(scrambled), Choice::Plain);
    }

    #[test]
    fn strings_get_a_dictionary_only_where_they_repeat() {
        let among = |distinct: i64| {
            let values = (0..20_000).map(|row| scrambled(row).rem_euclid(distinct).to_string());
            choose(&[Arc::new(StringArray::from_iter_values(values))])[0]
        };
        assert_eq!(
            [10, 2_000, 10_000, i64::MAX].map(|distinct| among(distinct) != Choice::Plain),
            [true, true, false, false]
        );
    }
}
