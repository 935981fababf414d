//! Numbers of undeclared fields, and the arithmetic of decimals.

use std::cmp::Ordering;

use crate::types::DIGITS_MAX;

/// What an undeclared field holds when it is used as a number. Each row is whole or not by its own spelling, so that
/// a 64-bit id stays exact in a field that may also hold `12.5`.
#[derive(Clone, Copy)]
pub enum Number {
    /// Of up to [`DIGITS_MAX`] digits.
    Whole(i128),
    Double(f64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        if let Ok(long) = text.parse::<i64>() {
            return Some(Self::Whole(long.into()));
        }
        let wide = text.parse().ok().and_then(within_digits);
        wide.map(Self::Whole).or_else(|| text.parse().ok().map(Self::Double))
    }

    /// As an array holds it. A double's bits lie just above `i128::MIN`, which no whole number reaches.
    pub fn pack(self) -> i128 {
        match self {
            Self::Whole(whole) => whole,
            Self::Double(double) => i128::MIN + i128::from(double.to_bits()),
        }
    }

    pub fn unpack(packed: i128) -> Self {
        match u64::try_from(packed.wrapping_sub(i128::MIN)) {
            Ok(bits) => Self::Double(f64::from_bits(bits)),
            Err(_) => Self::Whole(packed),
        }
    }

    pub fn double(self) -> f64 {
        match self {
            // A long converts much faster.
            Self::Whole(whole) => i64::try_from(whole).map_or_else(|_| whole as f64, |long| long as f64),
            Self::Double(double) => double,
        }
    }

    /// Its value, if that has no fraction.
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Whole(whole) => Some(whole),
            Self::Double(double) => double_to_decimal(double, 0).filter(|_| double.fract() == 0.0),
        }
    }

    pub fn order(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => left.cmp(&right),
            _ => order_of_doubles(self.double(), other.double()),
        }
    }
}

/// SQL's order: the zeros are equal, and NaN equals itself and is above all else.
pub fn order_of_doubles(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
}

/// For up to [`DIGITS_MAX`] zeros.
pub const fn power_of_ten(zeros: u8) -> i128 {
    10_i128.pow(zeros as u32)
}

pub fn within_digits(value: i128) -> Option<i128> {
    const LIMIT: u128 = power_of_ten(DIGITS_MAX).unsigned_abs();
    (value.unsigned_abs() < LIMIT).then_some(value)
}

/// A half is rounded away from zero.
pub fn divide_rounding(value: i128, divisor: i128) -> i128 {
    let rounds_away = (value % divisor).unsigned_abs() * 2 >= divisor.unsigned_abs();
    value / divisor + if rounds_away { value.signum() } else { 0 }
}

/// A decimal's digits at another scale.
pub fn rescale(value: i128, from: u8, to: u8) -> Option<i128> {
    match to.checked_sub(from) {
        Some(more) => within_digits(value.checked_mul(power_of_ten(more))?),
        None => Some(divide_rounding(value, power_of_ten(from - to))),
    }
}

pub fn decimal_to_double(value: i128, scale: u8) -> f64 {
    let unit = power_of_ten(scale);
    if value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS {
        return value as f64 / unit as f64;
    }
    (value / unit) as f64 + (value % unit) as f64 / unit as f64
}

pub fn double_to_decimal(value: f64, scale: u8) -> Option<i128> {
    let scaled = (value * power_of_ten(scale) as f64).round();
    // The conversion saturates, beyond the digits of a decimal.
    within_digits(scaled as i128).filter(|_| !scaled.is_nan())
}

/// The digits of a number like `-1.25e3` at `scale`. A half is rounded away from zero.
pub fn parse_decimal(text: &str, scale: u8) -> Option<i128> {
    let text = text.trim_ascii();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i16 = exponent.parse().ok()?;
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let Some(kept) = whole.len().checked_add_signed(isize::from(exponent) + isize::from(scale)) else { return Some(0) };
    let mut padded = digits().map(|digit| i128::from(digit - b'0')).chain(std::iter::repeat(0));
    let value =
        padded.by_ref().take(kept).try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(digit))?;
    let rounded = within_digits(value.checked_add(i128::from(padded.next()? >= 5))?)?;
    Some(if mantissa.starts_with('-') { -rounded } else { rounded })
}
