//! Reading numbers without losing a digit.

use std::borrow::Cow;

use arrow_buffer::i256;
use jiter::Jiter;

use crate::input::Scalar;

/// Whether a string holds just one number, as JSON would spell it. `007` does not: its zeros would be lost.
fn is_number(text: &str) -> bool {
    let mut jiter = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    jiter.next_number_bytes().is_ok_and(|number| number.len() == text.len())
}

pub fn is_integer(spelled: &str) -> bool {
    spelled.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

/// The number in a scalar, in JSON's spelling.
pub fn spell(scalar: Scalar<'_>) -> Option<Cow<'_, str>> {
    Some(match scalar {
        Scalar::Number(text) => text.into(),
        Scalar::Text(text) if is_number(text) => text.into(),
        Scalar::Integer(integer) | Scalar::Counted(integer, _) => integer.to_string().into(),
        Scalar::Float(float) if float.is_finite() && float.fract() != 0.0 => float.to_string().into(),
        Scalar::Float(float) => return spell(Scalar::Double(float.into())),
        Scalar::Double(f64::INFINITY) => "Infinity".into(),
        Scalar::Double(f64::NEG_INFINITY) => "-Infinity".into(),
        // The shortest spelling of a large whole number would end in zeros that it does not have.
        Scalar::Double(double) if double.fract() == 0.0 => format!("{double:.0}").into(),
        Scalar::Double(double) => double.to_string().into(),
        Scalar::Decimal(unscaled, scale) => with_point(&unscaled.to_string(), scale.into()).into(),
        _ => return None,
    })
}

/// An integer's spelling, divided by ten to the power of `scale`.
pub fn with_point(integer: &str, scale: usize) -> String {
    let (sign, digits) = integer.split_at(usize::from(integer.starts_with('-')));
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{sign}{whole}{}{fraction}", if scale == 0 { "" } else { "." })
}

/// As [`with_point`] for any scale, with an exponent where a point will not do.
pub fn with_scale(integer: &str, scale: i32) -> String {
    match u8::try_from(scale) {
        Ok(scale) => with_point(integer, scale.into()),
        Err(_) => format!("{integer}e{}", -i64::from(scale)),
    }
}

/// The floor of a spelled number times ten to the power of `scale`, and whether that is exact.
pub fn scaled(spelled: &str, scale: i32) -> Option<(i128, bool)> {
    let unsigned = spelled.trim_start_matches('-');
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut wanted = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut value, mut exact) = (0_i128, true);
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = digit.to_digit(10)?;
        if wanted > 0 {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
            wanted -= 1;
        } else {
            exact &= digit == 0;
        }
    }
    if value != 0 && wanted > 0 {
        value = value.checked_mul(10_i128.checked_pow(wanted.try_into().ok()?)?)?;
    }
    Some((if spelled.starts_with('-') { -value - i128::from(!exact) } else { value }, exact))
}

/// The scalar times ten to the power of `scale`, if that is a whole number.
pub fn unscaled(scalar: Scalar, scale: u8) -> Option<i128> {
    match scalar {
        Scalar::Integer(integer) => i128::from(integer).checked_mul(10_i128.checked_pow(scale.into())?),
        Scalar::Decimal(unscaled, same) if same == scale => Some(unscaled),
        other => scaled(&spell(other)?, scale.into()).and_then(|(value, exact)| exact.then_some(value)),
    }
}

pub fn long(scalar: Scalar) -> Option<i64> {
    match scalar {
        Scalar::Integer(count) | Scalar::Instant(count, _) => Some(count),
        Scalar::Date(days) => Some(days.into()),
        other => unscaled(other, 0)?.try_into().ok(),
    }
}

pub fn double(scalar: Scalar) -> Option<f64> {
    match scalar {
        Scalar::Double(double) => Some(double),
        Scalar::Float(float) => Some(float.into()),
        Scalar::Integer(integer) if integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => Some(integer as f64),
        other => nearest(&spell(other)?),
    }
}

pub fn float(scalar: Scalar) -> Option<f32> {
    match scalar {
        Scalar::Float(float) => Some(float),
        Scalar::Integer(integer) if integer.unsigned_abs() <= 1 << f32::MANTISSA_DIGITS => Some(integer as f32),
        other => nearest(&spell(other)?),
    }
}

/// A fraction has no exact binary form, so it gets the nearest. An integer must come back as it was written,
/// and nothing may overflow to infinity or underflow to zero.
fn nearest<F: Copy + Into<f64> + std::str::FromStr + ToString>(spelled: &str) -> Option<F> {
    let value: F = spelled.parse().ok()?;
    let wide: f64 = value.into();
    let faithful = if wide.is_infinite() {
        spelled.ends_with("Infinity")
    } else if wide == 0.0 {
        spelled.bytes().take_while(|byte| !matches!(byte, b'e' | b'E')).all(|byte| !matches!(byte, b'1'..=b'9'))
    } else {
        !is_integer(spelled) || format!("{wide:.0}") == spelled || value.to_string() == spelled
    };
    faithful.then_some(value)
}

/// A big-endian integer of any length, as Avro and Java write a decimal's digits.
pub fn from_twos_complement(bytes: &[u8]) -> Option<i256> {
    let sign = if *bytes.first()? < 0x80 { 0 } else { 0xff };
    let mut extended = [sign; size_of::<i256>()];
    let start = extended.len().checked_sub(bytes.len())?;
    extended[start..].copy_from_slice(bytes);
    Some(i256::from_be_bytes(extended))
}
