//! Casts to and from strings, spelled as DuckDB spells them.

use std::fmt::Debug;
use std::sync::Arc;

use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::call::{Call, Computed, Output, Problem};
use crate::functions::calendar::{self, DAY_MICROS, SECOND_MICROS};
use crate::node::Kernel;
use crate::number::{Number, parse_decimal, power_of_ten};
use crate::types::Type;

const NOT_A_NUMBER: Problem = "is not a number";

pub fn parser(to: &Type) -> Option<Kernel> {
    let plain: fn(&Call) -> Computed = match *to {
        Type::Boolean => |call| {
            let text = call[0].strings();
            call.test(|row| parse_boolean(text(row)).ok_or("is not a boolean"))
        },
        Type::Long => |call| parse(call, parse_long, "is not a number that fits a long"),
        Type::Float => |call| parse(call, |text| text.parse::<f32>().ok(), NOT_A_NUMBER),
        Type::Double => |call| parse(call, |text| text.parse::<f64>().ok(), NOT_A_NUMBER),
        Type::Number => |call| parse(call, |text| Number::parse(text).map(Number::pack), NOT_A_NUMBER),
        Type::Decimal(scale) => {
            let problem = "is not a number that fits a decimal";
            return Some(Arc::new(move |call| parse(call, |text| parse_decimal(text, scale), problem)));
        }
        Type::Date => |call| parse(call, parse_date, "is not a date like 2024-01-31"),
        Type::Time => |call| parse(call, parse_time, "is not a time of day like 10:30:00"),
        Type::Timestamp | Type::LocalTimestamp => {
            |call| parse(call, parse_timestamp, "is not a timestamp like 2024-01-31 10:30:00")
        }
        Type::Binary => |call| write_from_bytes(call, parse_binary),
        Type::Uuid => |call| arrow_cast::cast(&write_from_bytes(call, parse_uuid)?, &DataType::FixedSizeBinary(16)),
        _ => return None,
    };
    Some(Arc::new(plain))
}

fn parse<T: ArrowNativeType>(call: &Call, parse: impl Fn(&str) -> Option<T>, problem: Problem) -> Computed {
    let text = call[0].strings();
    call.map(|row| parse(text(row).trim_ascii()).ok_or(problem))
}

fn write_from_bytes(call: &Call, write: fn(&[u8], &mut Output) -> Result<(), Problem>) -> Computed {
    let bytes = call[0].bytes();
    call.write(|row, out| write(bytes(row), out))
}

fn parse_boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_any(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        is_any(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

fn parse_long(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| parse_decimal(text, 0)?.try_into().ok())
}

fn parse_date(text: &str) -> Option<i32> {
    parse_iso(text).map(|(local, _)| calendar::days_of(local.date()))
}

fn parse_time(text: &str) -> Option<i64> {
    let time: Time = text.parse().ok().filter(|_| text.contains(':'))?;
    Some(calendar::micros_of_day(time))
}

fn parse_timestamp(text: &str) -> Option<i64> {
    parse_iso(text).map(|(local, offset)| calendar::micros_of(local) - i64::from(offset.seconds()) * SECOND_MICROS)
}

/// ISO 8601, which may have a space before its offset. Without an offset it is in UTC.
fn parse_iso(text: &str) -> Option<(DateTime, Offset)> {
    let parse = |text: &str| {
        let pieces = Pieces::parse(text).ok()?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Some((local, pieces.to_numeric_offset().unwrap_or(Offset::UTC)))
    };
    parse(text).or_else(|| match text.rsplit_once(' ')? {
        (local, "UTC") => parse(local),
        (local, offset) if offset.starts_with(['+', '-']) => parse(&[local, offset].concat()),
        _ => None,
    })
}

/// `\xFF` stands for one byte.
fn parse_binary(text: &[u8], out: &mut Output) -> Result<(), Problem> {
    const PROBLEM: Problem = "has a backslash that does not start a byte like \\xFF; `encode` takes any string";
    let mut parts = text.split(|byte| *byte == b'\\');
    out.push(parts.next().unwrap_or_default())?;
    for part in parts {
        let [b'x', high, low, rest @ ..] = part else { return Err(PROBLEM) };
        out.push(hex::decode([*high, *low]).map_err(|_| PROBLEM)?)?;
        out.push(rest)?;
    }
    Ok(())
}

fn parse_uuid(text: &[u8], out: &mut Output) -> Result<(), Problem> {
    let digits: Vec<u8> = text.iter().copied().filter(|byte| *byte != b'-').collect();
    let mut uuid = [0; 16];
    hex::decode_to_slice(digits, &mut uuid).map_err(|_| "is not a UUID")?;
    out.push(uuid)
}

pub fn printer(from: &Type) -> Option<Kernel> {
    let plain: fn(&Call) -> Computed = match *from {
        Type::Boolean => |call| arrow_cast::cast(&call[0].array, &DataType::Utf8),
        Type::Long => |call| print(call, |long: i64, out| out.print(long)),
        Type::Float => |call| print(call, print_floating::<f32>),
        Type::Double => |call| print(call, print_floating::<f64>),
        Type::Decimal(scale) => {
            return Some(Arc::new(move |call| print(call, |digits, out| print_decimal(digits, scale, out))));
        }
        Type::Number => |call| {
            print(call, |packed, out| match Number::unpack(packed) {
                Number::Whole(whole) => out.print(whole),
                Number::Double(double) => print_floating(double, out),
            })
        },
        Type::Date => |call| print(call, |days, out| out.print(calendar::date_at(days)?)),
        Type::Time => |call| print(call, print_time),
        Type::LocalTimestamp => |call| print(call, print_timestamp),
        Type::Timestamp => {
            |call| print(call, |micros, out| print_timestamp(micros, out).and_then(|()| out.push("+00")))
        }
        Type::Binary => |call| write_from_bytes(call, print_binary),
        Type::Uuid => |call| write_from_bytes(call, print_uuid),
        _ => return None,
    };
    Some(Arc::new(plain))
}

fn print<T: ArrowNativeType>(call: &Call, print: impl Fn(T, &mut Output) -> Result<(), Problem>) -> Computed {
    let values = call[0].values();
    call.write(|row, out| print(values(row), out))
}

/// The shortest digits that read back alike. An exponent has a sign and at least two digits.
fn print_floating<T: Debug>(value: T, out: &mut Output) -> Result<(), Problem> {
    let text = format!("{value:?}").to_ascii_lowercase();
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i16>().ok()?))) {
        Some((digits, exponent)) => out.print(format_args!("{digits}e{exponent:+03}")),
        None => out.push(text),
    }
}

fn print_decimal(digits: i128, scale: u8, out: &mut Output) -> Result<(), Problem> {
    if scale == 0 {
        return out.print(digits);
    }
    let (unit, width) = (power_of_ten(scale), usize::from(scale));
    let sign = if digits < 0 { "-" } else { "" };
    out.print(format_args!("{sign}{}.{:0width$}", (digits / unit).abs(), (digits % unit).abs()))
}

fn print_time(micros: i64, out: &mut Output) -> Result<(), Problem> {
    out.print(calendar::datetime_at(micros.rem_euclid(DAY_MICROS))?.time())
}

fn print_timestamp(micros: i64, out: &mut Output) -> Result<(), Problem> {
    let time = calendar::datetime_at(micros)?;
    out.print(format_args!("{} {}", time.date(), time.time()))
}

fn print_binary(bytes: &[u8], out: &mut Output) -> Result<(), Problem> {
    bytes.iter().try_for_each(|byte| match byte {
        b' '..=b'~' if !b"\\'\"".contains(byte) => out.push([*byte]),
        _ => out.print(format_args!("\\x{byte:02X}")),
    })
}

fn print_uuid(bytes: &[u8], out: &mut Output) -> Result<(), Problem> {
    let digits = hex::encode(bytes);
    out.push([&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-"))
}
