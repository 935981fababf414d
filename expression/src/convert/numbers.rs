//! Casts between booleans and the kinds of number.

use std::sync::Arc;

use arrow_schema::DataType;

use crate::call::{Call, Column, Computed, Problem};
use crate::node::Kernel;
use crate::number::{Number, decimal_to_double, double_to_decimal, parse_decimal, power_of_ten, rescale};
use crate::types::{DIGITS_MAX, Type};

const TOO_LARGE: Problem = "is out of its type's range";

/// A number of any kind.
#[derive(Clone, Copy)]
enum Value {
    /// Its digits and their scale.
    Exact(i128, u8),
    Double(f64),
    /// A double that stands for what a record spelled, so its shortest digits are the true ones.
    Spelled(f64),
}

pub fn converter(from: &Type, to: &Type) -> Kernel {
    let (from, to) = (from.clone(), to.clone());
    Arc::new(move |call| convert(call, &from, &to))
}

fn convert(call: &Call, from: &Type, to: &Type) -> Computed {
    let value = reader(&call[0], from);
    match to {
        Type::Boolean => call.test(|row| Ok(value(row).double() != 0.0)),
        Type::Long => call.map(|row| value(row).long().ok_or(TOO_LARGE)),
        Type::Decimal(scale) => call.map(|row| value(row).decimal(*scale).ok_or(TOO_LARGE)),
        Type::Float => call.map(|row| value(row).float().ok_or(TOO_LARGE)),
        Type::Number => call.map(|row| Ok(value(row).number().pack())),
        _ => call.map(|row| Ok(value(row).double())),
    }
}

fn reader<'a>(column: &'a Column, ty: &Type) -> Box<dyn Fn(usize) -> Value + 'a> {
    fn boxed<'a, T: 'a>(
        values: impl Fn(usize) -> T + 'a,
        value: impl Fn(T) -> Value + 'a,
    ) -> Box<dyn Fn(usize) -> Value + 'a> {
        Box::new(move |row| value(values(row)))
    }
    match *ty {
        Type::Boolean => boxed(column.booleans(), |boolean| Value::Exact(boolean.into(), 0)),
        Type::Long => boxed(column.values(), |long: i64| Value::Exact(long.into(), 0)),
        Type::Decimal(scale) => boxed(column.values(), move |digits| Value::Exact(digits, scale)),
        Type::Float => boxed(column.values(), |float: f32| Value::Double(float.into())),
        Type::Number => boxed(column.values(), |packed| match Number::unpack(packed) {
            Number::Whole(whole) => Value::Exact(whole, 0),
            Number::Double(double) => Value::Spelled(double),
        }),
        _ => boxed(column.values(), Value::Double),
    }
}

impl Value {
    fn double(self) -> f64 {
        match self {
            Self::Exact(whole, 0) => Number::Whole(whole).double(),
            Self::Exact(digits, scale) => decimal_to_double(digits, scale),
            Self::Double(double) | Self::Spelled(double) => double,
        }
    }

    fn float(self) -> Option<f32> {
        let double = self.double();
        Some(double as f32).filter(|float| float.is_finite() || !double.is_finite())
    }

    /// A double's half goes to the even number, and a decimal's away from zero.
    fn long(self) -> Option<i64> {
        let whole = match self {
            Self::Exact(digits, scale) => rescale(digits, scale, 0)?,
            Self::Double(double) | Self::Spelled(double) => double_to_decimal(double.round_ties_even(), 0)?,
        };
        whole.try_into().ok()
    }

    fn decimal(self, to: u8) -> Option<i128> {
        match self {
            Self::Exact(digits, scale) => rescale(digits, scale, to),
            Self::Double(double) => double_to_decimal(double, to),
            Self::Spelled(double) => parse_decimal(&format!("{double:e}"), to),
        }
    }

    fn number(self) -> Number {
        match self {
            Self::Exact(whole, 0) => Number::Whole(whole),
            other => Number::Double(other.double()),
        }
    }
}

/// Fails what does not fit `to`, if that is narrower than the type that it is computed in.
pub fn range_check(to: &DataType) -> Option<Kernel> {
    let range = match *to {
        DataType::Int8 => i64::from(i8::MIN)..=i8::MAX.into(),
        DataType::Int16 => i64::from(i16::MIN)..=i16::MAX.into(),
        DataType::Int32 => i64::from(i32::MIN)..=i32::MAX.into(),
        DataType::Decimal128(precision @ ..DIGITS_MAX, 0..) => {
            let limit = power_of_ten(precision);
            return Some(Arc::new(move |call| {
                let digits = call[0].values::<i128>();
                call.map(|row| Some(digits(row)).filter(|digits| digits.abs() < limit).ok_or(TOO_LARGE))
            }));
        }
        _ => return None,
    };
    Some(Arc::new(move |call| {
        let longs = call[0].values::<i64>();
        call.map(|row| Some(longs(row)).filter(|long| range.contains(long)).ok_or(TOO_LARGE))
    }))
}
