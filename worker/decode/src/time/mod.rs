//! Reading dates and instants, from text and from epoch numbers.

mod infinity;
mod scanner;
mod spellings;

use std::ops::Range;

use chrono::{DateTime, SecondsFormat};
use stoplog_model::schema::TimeUnit;

pub use self::infinity::{infinite_date, infinite_instant};
use self::scanner::Scanner;
use crate::input::Scalar;
use crate::{Rules, number};

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
const EPOCH_DAYS_FROM_CE: i32 = 719_163;

/// The years 0000 to 9999, which RFC 3339 can spell.
const DAYS: Range<i64> = -719_528..2_932_897;
const MICROS: Range<i64> = DAYS.start * MICROS_PER_DAY..DAYS.end * MICROS_PER_DAY;

/// The digits that an epoch number of this era has in seconds, milliseconds, microseconds and nanoseconds.
/// Without a `unit`, any other string of digits is more likely a date like `20260331`.
const EPOCH_DIGITS: [usize; 4] = [10, 13, 16, 19];

/// Seconds either side of the Unix epoch within which a number without a `unit` more likely counts something else,
/// such as days. Zero is the same instant in every unit.
const DOUBTFUL_SECONDS: u128 = 365 * 86_400;

#[derive(Clone, Copy)]
pub struct Instant {
    pub micros: i64,
    /// False if digits below a microsecond were cut off.
    pub exact: bool,
}

#[inline]
pub fn instant(scalar: Scalar, unit: Option<TimeUnit>, rules: Rules) -> Option<Instant> {
    match scalar {
        Scalar::Text(text) => parse_any(text, rules).or_else(|| {
            let digits = text.split('.').next().map_or(0, str::len);
            (unit.is_some() || EPOCH_DIGITS.contains(&digits)).then(|| from_spelled(scalar, unit, rules))?
        }),
        Scalar::Integer(count) => from_count(count, unit.or_else(|| unit_by_size(count.into(), rules))?),
        Scalar::Instant(count, unit) => from_count(count, unit),
        Scalar::Date(days) => from_count(i64::from(days) * 86_400, TimeUnit::Seconds),
        other => from_spelled(other, unit, rules),
    }
    .filter(|instant| MICROS.contains(&instant.micros))
}

/// A shortcut for [`instant`], where RFC 3339 gives a column's value as it is.
pub fn exact_text(text: &[u8]) -> Option<i64> {
    exact(parse_bytes(text)?)
}

/// A shortcut for [`instant`], where a count gives a column's value as it is.
#[inline]
pub fn exact_count(count: i64, unit: TimeUnit) -> Option<i64> {
    exact(from_count(count, unit)?)
}

#[inline]
fn exact(instant: Instant) -> Option<i64> {
    (instant.exact && MICROS.contains(&instant.micros)).then_some(instant.micros)
}

/// Days since the Unix epoch. An instant is a date only at midnight UTC.
pub fn date(scalar: Scalar, rules: Rules) -> Option<i32> {
    let whole = |at: Instant| (at.exact && at.micros % MICROS_PER_DAY == 0).then_some(at.micros / MICROS_PER_DAY);
    let days = match scalar {
        Scalar::Date(days) => days.into(),
        Scalar::Integer(days) => days,
        Scalar::Text(text) => whole(parse_any(text, rules)?)?,
        Scalar::Instant(count, unit) => whole(from_count(count, unit)?)?,
        _ => return None,
    };
    DAYS.contains(&days).then_some(days as i32)
}

/// A time of day, as that time on 1 January 1970. A number needs a `unit`, and text has no zone but UTC.
pub fn of_day(scalar: Scalar, unit: Option<TimeUnit>) -> Option<Instant> {
    match scalar {
        Scalar::Text(text) => {
            let mut text = Scanner(text.as_bytes().trim_ascii());
            text.time().filter(|_| text.zone() == Some(0))
        }
        Scalar::Integer(count) => from_count(count, unit?),
        Scalar::Instant(count, unit) => from_count(count, unit),
        _ => None,
    }
    .filter(|time| (0..MICROS_PER_DAY).contains(&time.micros))
}

/// A date or an instant in RFC 3339.
pub fn spell(scalar: Scalar) -> Option<String> {
    let time = match scalar {
        Scalar::Date(days) => {
            return Some(DateTime::from_timestamp(i64::from(days) * 86_400, 0)?.date_naive().to_string());
        }
        Scalar::Instant(count, TimeUnit::Nanos) => DateTime::from_timestamp_nanos(count),
        Scalar::Instant(count, unit) => DateTime::from_timestamp_micros(from_count(count, unit)?.micros)?,
        _ => return None,
    };
    Some(time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}

/// Guesses what an epoch number counts. It is right for every instant from March 1973 to the year 5138.
fn unit_by_size(count: i128, rules: Rules) -> Option<TimeUnit> {
    Some(match count.unsigned_abs() {
        1..DOUBTFUL_SECONDS if rules == Rules::Current => return None,
        0..100_000_000_000 => TimeUnit::Seconds,
        100_000_000_000..100_000_000_000_000 => TimeUnit::Millis,
        100_000_000_000_000..100_000_000_000_000_000 => TimeUnit::Micros,
        _ => TimeUnit::Nanos,
    })
}

fn from_count(count: i64, unit: TimeUnit) -> Option<Instant> {
    let micros = match unit {
        TimeUnit::Seconds => count.checked_mul(MICROS_PER_SECOND)?,
        TimeUnit::Millis => count.checked_mul(1_000)?,
        TimeUnit::Micros => count,
        TimeUnit::Nanos => return Some(Instant { micros: count.div_euclid(1_000), exact: count % 1_000 == 0 }),
    };
    Some(Instant { micros, exact: true })
}

fn from_spelled(scalar: Scalar, unit: Option<TimeUnit>, rules: Rules) -> Option<Instant> {
    let spelled = number::spell(scalar)?;
    let by_size = || match number::scaled(&spelled, 0)? {
        // A number between 0 and 1 is as doubtful as 1, though 0 itself is not.
        (0, false) => unit_by_size(1, rules),
        (whole, _) => unit_by_size(whole, rules),
    };
    let scale = match unit.or_else(by_size)? {
        TimeUnit::Seconds => 6,
        TimeUnit::Millis => 3,
        TimeUnit::Micros => 0,
        TimeUnit::Nanos => -3,
    };
    let (micros, exact) = number::scaled(&spelled, scale)?;
    Some(Instant { micros: micros.try_into().ok()?, exact })
}

#[inline]
fn parse_any(text: &str, rules: Rules) -> Option<Instant> {
    let may_be_other = || rules == Rules::Current && !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    parse(text).or_else(|| may_be_other().then(|| spellings::parse_other(text))?)
}

/// Reads RFC 3339 and its usual variations. The year comes first, so no date can be read two ways.
pub fn parse(text: &str) -> Option<Instant> {
    parse_bytes(text.as_bytes())
}

#[inline(always)]
fn parse_bytes(text: &[u8]) -> Option<Instant> {
    let mut text = Scanner(text.trim_ascii());
    let midnight = i64::from(text.date()?) * MICROS_PER_DAY;
    if text.0.is_empty() {
        return Some(Instant { micros: midnight, exact: true });
    }
    text.one_of(b"Tt ")?;
    let time = text.time()?;
    Some(Instant { micros: midnight + time.micros - text.zone()? * MICROS_PER_SECOND, ..time })
}
