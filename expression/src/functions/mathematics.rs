//! Functions of one number: its sign, rounding, roots and logarithms.

use super::arithmetic::numeric_type;
use super::{Arguments, Function};
use crate::call::{OVERFLOW, Problem};
use crate::error::Error;
use crate::node::Node;
use crate::number::{Number, divide_rounding, power_of_ten, within_digits};
use crate::types::{DIGITS_MAX, Type};

pub const FUNCTIONS: &[Function] = &[
    (&["positive"], 1..=1, |arguments| keeping_kind(arguments, None, Some, |double| double)),
    (&["negative"], 1..=1, |arguments| keeping_kind(arguments, None, i128::checked_neg, |double| -double)),
    (&["abs"], 1..=1, |arguments| keeping_kind(arguments, None, i128::checked_abs, f64::abs)),
    (&["to_number"], 1..=1, to_number),
    (&["sign"], 1..=1, sign),
    (&["round"], 1..=2, round),
    (&["floor"], 1..=1, |arguments| to_whole(arguments, i128::div_euclid, f64::floor)),
    (&["ceil", "ceiling"], 1..=1, |arguments| {
        to_whole(arguments, |digits, unit| -(-digits).div_euclid(unit), f64::ceil)
    }),
    (&["trunc"], 1..=1, |arguments| to_whole(arguments, |digits, unit| digits / unit, f64::trunc)),
    (&["sqrt"], 1..=1, |arguments| of_double(arguments, square_root)),
    (&["ln"], 1..=1, |arguments| of_double(arguments, |double| above_zero(double).map(f64::ln))),
    (&["log10", "log"], 1..=1, |arguments| of_double(arguments, |double| above_zero(double).map(f64::log10))),
    (&["exp"], 1..=1, |arguments| of_double(arguments, |double| Ok(double.exp()))),
    (&["power", "pow"], 2..=2, power),
];

/// Applies `exact` to an integer or to a decimal's digits, and `floating` to any other number.
/// A decimal's result has `scale`, if one is given.
fn keeping_kind(
    arguments: Arguments,
    scale: Option<u8>,
    exact: impl Fn(i128) -> Option<i128> + Send + Sync + 'static,
    floating: impl Fn(f64) -> f64 + Send + Sync + 'static,
) -> Result<Node, Error> {
    let ty = numeric_type(&arguments.nodes)?;
    let arguments = arguments.of(std::slice::from_ref(&ty))?;
    let exact = move |digits: i128| exact(digits).and_then(within_digits).ok_or(OVERFLOW);
    match ty {
        Type::Long => arguments.give(ty, move |call| {
            let longs = call[0].values::<i64>();
            call.map(|row| i64::try_from(exact(longs(row).into())?).map_err(|_| OVERFLOW))
        }),
        Type::Decimal(given) => arguments.give(Type::Decimal(scale.unwrap_or(given)), move |call| {
            let digits = call[0].values();
            call.map(|row| exact(digits(row)))
        }),
        Type::Number => arguments.give(ty, move |call| {
            let numbers = call[0].values();
            call.map(|row| match Number::unpack(numbers(row)) {
                Number::Whole(whole) => exact(whole).map(|whole| Number::Whole(whole).pack()),
                Number::Double(double) => Ok(Number::Double(floating(double)).pack()),
            })
        }),
        Type::Float => arguments.give(ty, move |call| {
            let floats = call[0].values::<f32>();
            call.map(|row| Ok(floating(floats(row).into()) as f32))
        }),
        _ => arguments.give(ty, move |call| {
            let doubles = call[0].values();
            call.map(|row| Ok(floating(doubles(row))))
        }),
    }
}

fn scale_of(node: &Node) -> u8 {
    if let Type::Decimal(scale) = node.ty { scale } else { 0 }
}

fn to_whole(arguments: Arguments, divide: fn(i128, i128) -> i128, floating: fn(f64) -> f64) -> Result<Node, Error> {
    let unit = power_of_ten(scale_of(&arguments.nodes[0]));
    keeping_kind(arguments, Some(0), move |digits| Some(divide(digits, unit)), floating)
}

/// To so many digits after the point, or before it if that is negative. A half goes away from zero.
fn round(mut arguments: Arguments) -> Result<Node, Error> {
    let kept = match arguments.nodes.split_off(1).first() {
        None => 0,
        Some(node) => {
            let kept = node.literal_long().and_then(|kept| i8::try_from(kept).ok());
            let kept = kept.filter(|kept| kept.unsigned_abs() <= DIGITS_MAX);
            kept.ok_or_else(|| node.error(format!("expected a constant from -{DIGITS_MAX} to {DIGITS_MAX}")))?
        }
    };
    let given = scale_of(&arguments.nodes[0]);
    let scale = given.min(kept.max(0).unsigned_abs());
    let zeros = kept.min(0).unsigned_abs();
    let dropped = given - scale + zeros;
    let exact = move |digits| match dropped {
        ..=DIGITS_MAX => divide_rounding(digits, power_of_ten(dropped)).checked_mul(power_of_ten(zeros)),
        _ => Some(0),
    };
    let unit = power_of_ten(kept.unsigned_abs()) as f64;
    let floating = move |double: f64| {
        let rounded = if kept < 0 { (double / unit).round() * unit } else { (double * unit).round() / unit };
        if rounded.is_finite() { rounded } else { double }
    };
    keeping_kind(arguments, Some(scale), exact, floating)
}

/// Reads a string as an undeclared field is read: whole or not, by its own spelling.
fn to_number(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::String])?.give(Type::Number, |call| {
        let text = call[0].strings();
        call.map(|row| Number::parse(text(row)).map(Number::pack).ok_or("is not a number"))
    })
}

fn sign(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::Double])?.give(Type::Long, |call| {
        let doubles = call[0].values::<f64>();
        call.map(|row| Ok(i64::from(doubles(row) > 0.0) - i64::from(doubles(row) < 0.0)))
    })
}

fn of_double(arguments: Arguments, compute: fn(f64) -> Result<f64, Problem>) -> Result<Node, Error> {
    arguments.of(&[Type::Double])?.give(Type::Double, move |call| {
        let doubles = call[0].values();
        call.map(|row| compute(doubles(row)))
    })
}

fn square_root(double: f64) -> Result<f64, Problem> {
    if double < 0.0 { Err("is given a negative number") } else { Ok(double.sqrt()) }
}

fn above_zero(double: f64) -> Result<f64, Problem> {
    if double <= 0.0 { Err("is given a number that is not above zero") } else { Ok(double) }
}

fn power(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::Double])?.give(Type::Double, |call| {
        let (base, exponent) = (call[0].values::<f64>(), call[1].values());
        call.map(|row| Ok(base(row).powf(exponent(row))))
    })
}
