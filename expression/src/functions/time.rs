//! Functions of dates and timestamps. They work in UTC, unless `at time zone` has moved a time out of it.

use std::sync::Arc;

use arrow_array::IntervalMonthDayNanoArray;
use arrow_buffer::IntervalMonthDayNano;
use arrow_cast::parse::parse_interval_month_day_nano;
use jiff::Span;
use jiff::civil::{Date, DateTime};

use super::calendar::{
    self, DAY_MICROS, HOUR_MICROS, MINUTE_MICROS, OUT_OF_RANGE, SECOND_MICROS, datetime_at, days_of, micros_of,
};
use super::{Arguments, Function, Quoted};
use crate::call::Problem;
use crate::error::{Error, shortened};
use crate::node::Node;
use crate::number::Number;
use crate::types::Type;

pub const FUNCTIONS: &[Function] = &[
    (&["year", "quarter", "month", "week", "day", "hour", "minute", "second"], 1..=1, named_part),
    (&["millisecond", "microsecond", "dayofweek", "isodow", "dayofyear", "isoyear", "epoch"], 1..=1, named_part),
    (&["date_part", "datepart"], 2..=2, date_part),
    (&["date_trunc", "datetrunc"], 2..=2, date_trunc),
    (&["date_diff", "datediff"], 3..=3, date_diff),
    (&["epoch_ms"], 1..=1, epoch_ms),
    (&["epoch_us"], 1..=1, |arguments| of_time(arguments, Type::Long, Ok)),
    (&["to_timestamp"], 1..=1, to_timestamp),
    (&["make_timestamp"], 1..=1, |arguments| from_count(arguments, 1)),
    (&["make_date"], 3..=3, make_date),
    (&["timezone"], 2..=2, timezone),
    (&["interval"], 1..=2, interval),
];

/// Gives the arguments a type of timestamp, and returns it. Only an instant or an untyped field has a zone.
fn timestamps(arguments: Arguments) -> Result<(Arguments, Type), Error> {
    let has_zone = arguments.nodes.iter().any(|node| matches!(node.ty, Type::Timestamp | Type::Untyped));
    let is_time = |node: &Node| node.ty.has_date();
    let ty = if has_zone || !arguments.nodes.iter().all(is_time) { Type::Timestamp } else { Type::LocalTimestamp };
    Ok((arguments.of(std::slice::from_ref(&ty))?, ty))
}

fn of_time<T: arrow_buffer::ArrowNativeType>(
    arguments: Arguments,
    ty: Type,
    compute: impl Fn(i64) -> Result<T, Problem> + Send + Sync + 'static,
) -> Result<Node, Error> {
    timestamps(arguments)?.0.give(ty, move |call| {
        let micros = call[0].values();
        call.map(|row| compute(micros(row)))
    })
}

/// A unit's name in lower case, and singular.
fn singular(name: &str) -> String {
    name.to_lowercase().trim_end_matches('s').into()
}

fn named_part(mut arguments: Arguments) -> Result<Node, Error> {
    arguments.nodes.insert(0, Node::string(arguments.place, arguments.name));
    date_part(arguments)
}

fn date_part(mut arguments: Arguments) -> Result<Node, Error> {
    let name = arguments.take_quoted(0, "the part")?;
    let part: fn(DateTime) -> i64 = match singular(&name.text).as_str() {
        "year" => |time| time.year().into(),
        "isoyear" => |time| time.iso_week_date().year().into(),
        "quarter" => |time| (i64::from(time.month()) + 2) / 3,
        "month" => |time| time.month().into(),
        "week" => |time| time.iso_week_date().week().into(),
        "day" => |time| time.day().into(),
        "dayofweek" | "dow" => |time| time.weekday().to_sunday_zero_offset().into(),
        "isodow" => |time| time.weekday().to_monday_one_offset().into(),
        "dayofyear" | "doy" => |time| time.day_of_year().into(),
        "hour" => |time| time.hour().into(),
        "minute" => |time| time.minute().into(),
        "second" => |time| time.second().into(),
        "millisecond" => |time| calendar::micros_of_day(time.time()) % MINUTE_MICROS / 1000,
        "microsecond" => |time| calendar::micros_of_day(time.time()) % MINUTE_MICROS,
        "epoch" => return of_time(arguments, Type::Double, |micros| Ok(micros as f64 / SECOND_MICROS as f64)),
        _ => return Err(name.error(format!("a time has no part `{}`", shortened(&name.text)))),
    };
    if arguments.nodes[0].ty == Type::Time && Unit::named(&name).is_ok_and(Unit::is_within_day) {
        return arguments.give(Type::Long, move |call| {
            let micros = call[0].values();
            call.map(|row| datetime_at(micros(row)).map(part))
        });
    }
    of_time(arguments, Type::Long, move |micros| datetime_at(micros).map(part))
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Week,
    Micros(i64),
}

impl Unit {
    fn named(name: &Quoted) -> Result<Self, Error> {
        Ok(match singular(&name.text).as_str() {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Week,
            "day" => Self::Micros(DAY_MICROS),
            "hour" => Self::Micros(HOUR_MICROS),
            "minute" => Self::Micros(MINUTE_MICROS),
            "second" => Self::Micros(SECOND_MICROS),
            "millisecond" => Self::Micros(1000),
            "microsecond" => Self::Micros(1),
            _ => {
                let units = "year, quarter, month, week, day, hour, minute, second, millisecond and microsecond";
                return Err(name.error(format!("there is no unit `{}`; the units are {units}", shortened(&name.text))));
            }
        })
    }

    fn is_within_day(self) -> bool {
        matches!(self, Self::Micros(..DAY_MICROS))
    }

    /// The start of the unit that holds a time. A week starts on Monday.
    fn start(self, micros: i64) -> Result<i64, Problem> {
        let time = datetime_at(micros)?;
        Ok(match self {
            Self::Micros(length) => micros - micros.rem_euclid(length),
            Self::Week => {
                i64::from(days_of(time.date()) - i32::from(time.weekday().to_monday_zero_offset())) * DAY_MICROS
            }
            Self::Months(length) => {
                let month = time.month() - (time.month() - 1) % length as i8;
                i64::from(days_of(Date::new(time.year(), month, 1).map_err(|_| OUT_OF_RANGE)?)) * DAY_MICROS
            }
        })
    }

    /// How many starts of the unit lie between two times. Weeks are counted as whole sevens of days.
    fn between(self, from: i64, to: i64) -> Result<i64, Problem> {
        let months = |time: DateTime| i64::from(time.year()) * 12 + i64::from(time.month()) - 1;
        let (from_month, to_month) = (months(datetime_at(from)?), months(datetime_at(to)?));
        Ok(match self {
            Self::Micros(length) => to.div_euclid(length) - from.div_euclid(length),
            Self::Week => (to.div_euclid(DAY_MICROS) - from.div_euclid(DAY_MICROS)) / 7,
            Self::Months(length) => to_month.div_euclid(length) - from_month.div_euclid(length),
        })
    }

    fn times(self, count: i64) -> Option<IntervalMonthDayNano> {
        let narrow = |length: i64| i32::try_from(count.checked_mul(length)?).ok();
        Some(match self {
            Self::Months(length) => IntervalMonthDayNano::new(narrow(length)?, 0, 0),
            Self::Week => IntervalMonthDayNano::new(0, narrow(7)?, 0),
            Self::Micros(length) => {
                let micros = count.checked_mul(length)?;
                IntervalMonthDayNano::new(0, (micros / DAY_MICROS).try_into().ok()?, micros % DAY_MICROS * 1000)
            }
        })
    }
}

fn date_trunc(mut arguments: Arguments) -> Result<Node, Error> {
    let unit = Unit::named(&arguments.take_quoted(0, "the unit")?)?;
    let (arguments, ty) = timestamps(arguments)?;
    of_time(arguments, ty, move |micros| unit.start(micros))
}

fn date_diff(mut arguments: Arguments) -> Result<Node, Error> {
    let unit = Unit::named(&arguments.take_quoted(0, "the unit")?)?;
    timestamps(arguments)?.0.give(Type::Long, move |call| {
        let (from, to) = (call[0].values(), call[1].values());
        call.map(|row| unit.between(from(row), to(row)))
    })
}

/// Turns a time into milliseconds since 1970, and anything else back into a time.
fn epoch_ms(arguments: Arguments) -> Result<Node, Error> {
    match arguments.nodes[0].ty.has_date() {
        true => of_time(arguments, Type::Long, |micros| Ok(micros / 1000)),
        false => from_count(arguments, 1000),
    }
}

fn within_calendar(micros: Option<i64>) -> Result<i64, Problem> {
    let micros = micros.ok_or(OUT_OF_RANGE)?;
    datetime_at(micros).map(|_| micros)
}

fn from_count(arguments: Arguments, unit_micros: i64) -> Result<Node, Error> {
    arguments.of(&[Type::Long])?.give(Type::LocalTimestamp, move |call| {
        let counts = call[0].values::<i64>();
        call.map(|row| within_calendar(counts(row).checked_mul(unit_micros)))
    })
}

fn to_timestamp(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::Double])?.give(Type::Timestamp, |call| {
        let seconds = call[0].values::<f64>();
        call.map(|row| {
            let micros = Number::Double((seconds(row) * SECOND_MICROS as f64).round_ties_even()).whole();
            within_calendar(micros.and_then(|micros| micros.try_into().ok()))
        })
    })
}

fn make_date(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::Long])?.give(Type::Date, |call| {
        let (year, month, day) = (call[0].values::<i64>(), call[1].values::<i64>(), call[2].values::<i64>());
        let date =
            |row| Date::new(year(row).try_into().ok()?, month(row).try_into().ok()?, day(row).try_into().ok()?).ok();
        call.map(|row| date(row).map(days_of).ok_or("is not a date"))
    })
}

/// Turns an instant into the zone's local time, and a local time into an instant.
fn timezone(arguments: Arguments) -> Result<Node, Error> {
    let (zone, time) = (&arguments.nodes[0], &arguments.nodes[1]);
    let (from, to) = match time.ty {
        Type::Timestamp | Type::Null => (Type::Timestamp, Type::LocalTimestamp),
        Type::LocalTimestamp | Type::Date => (Type::LocalTimestamp, Type::Timestamp),
        _ => return Err(time.error("cast this to `timestamptz` if it is an instant, or to `timestamp` if it is local")),
    };
    let unknown = || zone.error("there is no such time zone; write it like 'Europe/Berlin' or '+05:30'");
    let constant = zone.literal_string().map(|name| calendar::zone_named(name).ok_or_else(unknown)).transpose()?;
    let shift = if to == Type::Timestamp { calendar::to_instant } else { calendar::to_local };
    arguments.of(&[Type::String, from])?.give(to, move |call| {
        let (name, micros) = (call[0].strings(), call[1].values());
        call.map(|row| match &constant {
            Some(zone) => shift(micros(row), zone),
            None => shift(micros(row), &calendar::zone_named(name(row)).ok_or("names an unknown time zone")?),
        })
    })
}

/// `interval '1 day 2 hours'`, or a count and its unit.
fn interval(mut arguments: Arguments) -> Result<Node, Error> {
    if let Some(unit) = arguments.take_quoted_if_given(1, "the unit")? {
        let unit = Unit::named(&unit)?;
        return arguments.of(&[Type::Long])?.give(Type::Interval, move |call| {
            let counts = call[0].values();
            call.map(|row| unit.times(counts(row)).ok_or("is too long an interval"))
        });
    }
    let text = arguments.take_quoted(0, "an interval without a unit")?;
    let has_unit = text.text.contains(char::is_alphabetic);
    let interval = parse_interval_month_day_nano(&text.text).ok().filter(|_| has_unit);
    let interval = interval.ok_or_else(|| text.error("expected an interval like '1 day 2 hours'"))?;
    Ok(Node::constant(arguments.place, Type::Interval, Arc::new(IntervalMonthDayNanoArray::from(vec![interval]))))
}

/// `+` and `-` where an operand is a date, a timestamp or an interval.
pub fn add(mut arguments: Arguments, subtracts: bool) -> Result<Node, Error> {
    let types = |arguments: &Arguments| (arguments.nodes[0].ty.clone(), arguments.nodes[1].ty.clone());
    if !subtracts && matches!(types(&arguments), (Type::Interval, _) | (_, Type::Date)) {
        arguments.nodes.swap(0, 1);
    }
    let sign = if subtracts { -1 } else { 1 };
    match types(&arguments) {
        (Type::Date, Type::Date) if subtracts => arguments.give(Type::Long, |call| {
            let (to, from) = (call[0].values::<i32>(), call[1].values::<i32>());
            call.map(|row| Ok(i64::from(to(row)) - i64::from(from(row))))
        }),
        (Type::Date, Type::Long | Type::Number | Type::Untyped | Type::Null) => {
            arguments.of(&[Type::Date, Type::Long])?.give(Type::Date, move |call| {
                let (date, days) = (call[0].values::<i32>(), call[1].values::<i64>());
                let moved = |row| i32::try_from(days(row).checked_mul(sign)?).ok()?.checked_add(date(row));
                call.map(|row| calendar::date_at(moved(row).ok_or(OUT_OF_RANGE)?).map(days_of))
            })
        }
        (time, Type::Interval) => {
            let ty =
                if matches!(time, Type::Date | Type::LocalTimestamp) { Type::LocalTimestamp } else { Type::Timestamp };
            arguments.of(&[ty.clone(), Type::Interval])?.give(ty, move |call| {
                let (micros, interval) = (call[0].values(), call[1].values());
                call.map(|row| add_interval(micros(row), interval(row), sign))
            })
        }
        _ => {
            Err(arguments.error("a time takes an interval, like `t + interval 1 day`; `date_diff` subtracts two times"))
        }
    }
}

/// Months go first, and keep the day of the month where the new month has it.
fn add_interval(micros: i64, interval: IntervalMonthDayNano, sign: i64) -> Result<i64, Problem> {
    let months = Span::new().try_months(i64::from(interval.months) * sign).map_err(|_| OUT_OF_RANGE)?;
    let moved = micros_of(datetime_at(micros)?.checked_add(months).map_err(|_| OUT_OF_RANGE)?);
    let days = (i64::from(interval.days) * sign).checked_mul(DAY_MICROS);
    within_calendar(days.and_then(|days| moved.checked_add(days)?.checked_add(interval.nanoseconds / 1000 * sign)))
}
