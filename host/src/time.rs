//! An instant. It is a number in bincode, and RFC 3339 in JSON.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveDateTime, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Milliseconds since the Unix epoch, UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

/// Clocks that agree differ by less than this.
const SKEW_MAX: Duration = Duration::from_secs(1);

impl Time {
    /// Whether this lies so far after `now` that one of the two clocks was wrong.
    pub fn is_far_after(self, now: Time) -> bool {
        self.since(now) > SKEW_MAX
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

fn millis(length: Duration) -> i64 {
    length.as_millis().try_into().unwrap_or(i64::MAX)
}

/// The last millisecond of the year 9999: the latest instant that RFC 3339 can spell.
const TIME_MAX: i64 = 253_402_300_799_999;

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, length: Duration) -> Time {
        Time(self.0.saturating_add(millis(length)).min(TIME_MAX))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, length: Duration) -> Time {
        Time(self.0.saturating_sub(millis(length)).max(0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match DateTime::from_timestamp_millis(self.0) {
            Some(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::Millis, true)),
            None => write!(f, "{}", self.0),
        }
    }
}

impl FromStr for Time {
    type Err = String;

    /// Reads RFC 3339 and its usual variations: a space for `T`, no seconds, no zone (UTC), a bare date.
    fn from_str(text: &str) -> Result<Self, String> {
        let spelled = text.trim().to_uppercase().replace('/', "-").replace(" UTC", "Z").replacen(' ', "T", 1);
        let zoned = |layout| DateTime::parse_from_str(&spelled, layout).ok().map(|time| time.naive_utc());
        let plain = |layout| NaiveDateTime::parse_from_str(&spelled, layout).ok();
        zoned("%Y-%m-%dT%H:%M:%S%.f %#z")
            .or_else(|| zoned("%Y-%m-%dT%H:%M %#z"))
            .or_else(|| plain("%Y-%m-%dT%H:%M:%S%.f"))
            .or_else(|| plain("%Y-%m-%dT%H:%M"))
            .or_else(|| NaiveDate::parse_from_str(&spelled, "%Y-%m-%d").ok()?.and_hms_opt(0, 0, 0))
            // `03/04/26` would otherwise be read as the year 3.
            .filter(|_| spelled.find('-') == Some(4))
            .map(|time| Time(time.and_utc().timestamp_millis()))
            .ok_or_else(|| format!("`{text}` is not a time; write it year first, like 2026-03-31T03:17:37Z"))
    }
}

impl Time {
    /// Reads back whatever `Display` writes, years outside 0 to 9999 included: a stored time always decodes.
    fn from_written(text: &str) -> Option<Self> {
        if let Ok(time) = DateTime::parse_from_rfc3339(text) {
            return Some(Self(time.timestamp_millis()));
        }
        let signed_year = text.parse::<DateTime<Utc>>().map(|time| time.timestamp_millis());
        let is_beyond_dates = |millis: &i64| DateTime::from_timestamp_millis(*millis).is_none();
        let millis = signed_year.ok().or_else(|| text.parse().ok().filter(is_beyond_dates))?;
        Some(Self(millis)).filter(|time| time.to_string() == text)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { self.0.serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return i64::deserialize(from).map(Self);
        }
        let text = String::deserialize(from)?;
        Self::from_written(&text).map_or_else(|| text.parse().map_err(de::Error::custom), Ok)
    }
}

impl schemars::JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        let spellings = [
            "2026-03-31T00:00:00Z",
            "2026-03-31t00:00:00.000z",
            "2026-03-31 00:00:00",
            "2026-03-31 00:00:00 UTC",
            "2026-03-31T05:30:00+0530",
            "2026-03-31 05:30:00 +05:30",
            "2026-03-31T02:00+02",
            "2026/03/31",
            " 2026-3-31 ",
        ];
        for spelling in spellings {
            assert_eq!(spelling.parse(), Ok(Time(1_774_915_200_000)), "{spelling}");
        }
    }

    #[test]
    fn every_time_is_read_back_as_it_was_written() {
        for millis in [i64::MIN, -1 << 50, -62_167_219_200_001, -1, 0, TIME_MAX, TIME_MAX + 1, 1 << 52, i64::MAX] {
            assert_eq!(Time::from_written(&Time(millis).to_string()), Some(Time(millis)));
        }
    }

    #[test]
    fn a_date_that_could_be_read_two_ways_is_refused() {
        for spelling in ["03/04/2026", "03/04/26", "03.04.2026"] {
            assert!(spelling.parse::<Time>().is_err_and(|error| error.contains("year first")), "{spelling}");
        }
    }
}
