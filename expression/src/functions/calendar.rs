//! Between counts since 1970 and the calendar, which reaches from the year -9999 to 9999.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};

use crate::call::Problem;

pub const SECOND_MICROS: i64 = 1_000_000;
pub const MINUTE_MICROS: i64 = 60 * SECOND_MICROS;
pub const HOUR_MICROS: i64 = 60 * MINUTE_MICROS;
pub const DAY_MICROS: i64 = 24 * HOUR_MICROS;

pub const OUT_OF_RANGE: Problem = "is a time outside the calendar";

const EPOCH: Date = Date::constant(1970, 1, 1);

pub fn days_of(date: Date) -> i32 {
    (date.duration_since(EPOCH).as_hours() / 24) as i32
}

pub fn micros_of_day(time: Time) -> i64 {
    time.duration_since(Time::midnight()).as_micros() as i64
}

/// Digits below a microsecond are cut.
pub fn micros_of(time: DateTime) -> i64 {
    i64::from(days_of(time.date())) * DAY_MICROS + micros_of_day(time.time())
}

pub fn date_at(days: i32) -> Result<Date, Problem> {
    EPOCH.checked_add(jiff::SignedDuration::from_hours(i64::from(days) * 24)).map_err(|_| OUT_OF_RANGE)
}

pub fn datetime_at(micros: i64) -> Result<DateTime, Problem> {
    // An instant of jiff's ends a day short of 9999-12-31, which databases use for "never".
    let date = date_at(micros.div_euclid(DAY_MICROS) as i32)?;
    Ok(date.to_datetime(Offset::UTC.to_datetime(instant_at(micros.rem_euclid(DAY_MICROS))?).time()))
}

fn instant_at(micros: i64) -> Result<Timestamp, Problem> {
    Timestamp::from_microsecond(micros).map_err(|_| OUT_OF_RANGE)
}

/// What clocks in `zone` show at an instant.
pub fn to_local(micros: i64, zone: &TimeZone) -> Result<i64, Problem> {
    // Before 1970, a fraction of a second would count towards the second after it.
    let whole_seconds = micros.saturating_sub(micros.rem_euclid(SECOND_MICROS));
    Ok(micros + i64::from(zone.to_offset(instant_at(whole_seconds)?).seconds()) * SECOND_MICROS)
}

/// When clocks in `zone` show a time. Where they skip it or show it twice, the later instant counts.
pub fn to_instant(micros: i64, zone: &TimeZone) -> Result<i64, Problem> {
    let instant = zone.to_ambiguous_timestamp(datetime_at(micros)?).later();
    instant.map(Timestamp::as_microsecond).map_err(|_| OUT_OF_RANGE)
}

/// A name such as `Europe/Berlin`, or an offset such as `+05:30`.
pub fn zone_named(name: &str) -> Option<TimeZone> {
    if name.starts_with(['+', '-']) {
        return jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok();
    }
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())
}
