//! Postgres's `infinity` and `-infinity`, which a column holds as its last and first value.

use stoplog_model::schema::TimeUnit;

use super::{DAYS, EPOCH_DAYS_FROM_CE, MICROS, MICROS_PER_DAY};
use crate::input::{Counted, Scalar};

/// What Postgres's Java driver gives for `infinity` and `-infinity`, in any unit. For a column of microseconds, Debezium
/// sends the greatest and the least long instead.
const JDBC_INFINITY: i64 = 9_223_372_036_825_200_000;
const JDBC_MINUS_INFINITY: i64 = -9_223_372_036_832_400_000;

/// What Debezium makes of those in a column of dates, where the count of days overflows.
const DEBEZIUM_LAST_DAY: i64 = 2_146_033_979;
const DEBEZIUM_FIRST_DAY: i64 = -2_147_472_691;

/// The first day of the year 1. Many readers cannot show an earlier one.
const FIRST_COMMON_DAY: i64 = 1 - EPOCH_DAYS_FROM_CE as i64;

/// The last or first instant that a column can hold, if the scalar is one of Postgres's infinities.
pub fn infinite_instant(scalar: Scalar) -> Option<Scalar<'static>> {
    let count = match scalar {
        Scalar::Text("infinity") => JDBC_INFINITY,
        Scalar::Text("-infinity") => JDBC_MINUS_INFINITY,
        Scalar::Integer(count) | Scalar::Instant(count, _) | Scalar::Counted(count, Counted::Since1970(_)) => count,
        Scalar::Number(spelled) => spelled.parse().ok()?,
        _ => return None,
    };
    match count {
        JDBC_INFINITY | i64::MAX => Some(Scalar::Instant(MICROS.end - 1, TimeUnit::Micros)),
        JDBC_MINUS_INFINITY | i64::MIN => Some(Scalar::Instant(FIRST_COMMON_DAY * MICROS_PER_DAY, TimeUnit::Micros)),
        _ => None,
    }
}

/// The last or first date that a column can hold, if the scalar is one of Postgres's infinities.
pub fn infinite_date(scalar: Scalar) -> Option<Scalar<'static>> {
    let days = match scalar {
        Scalar::Text("infinity") => DEBEZIUM_LAST_DAY,
        Scalar::Text("-infinity") => DEBEZIUM_FIRST_DAY,
        Scalar::Integer(days) | Scalar::Counted(days, Counted::Days) => days,
        Scalar::Date(days) => days.into(),
        _ => return None,
    };
    match days {
        DEBEZIUM_LAST_DAY => Some(Scalar::Date(DAYS.end as i32 - 1)),
        DEBEZIUM_FIRST_DAY => Some(Scalar::Date(FIRST_COMMON_DAY as i32)),
        _ => None,
    }
}
