//! The logical types of Kafka Connect and Debezium, which their schemas give by name.

use serde_json::Value;
use stoplog_model::schema::Type;

use super::Kind;
use crate::avro::connect_counted;

const DECIMAL_PRECISION_MAX: u8 = 38;

pub const VARIABLE_DECIMAL: &str = "io.debezium.data.VariableScaleDecimal";

/// None for a name that changes nothing about the value.
pub fn kind(name: &str, parameters: &Value) -> Option<Kind> {
    Some(match name {
        "org.apache.kafka.connect.data.Decimal" => decimal(parameters)?,
        VARIABLE_DECIMAL => Kind::VariableDecimal,
        "io.debezium.data.Json" => Kind::JsonText,
        "io.debezium.time.ZonedTimestamp" | "io.debezium.time.IsoTimestamp" => Kind::of(Type::Timestamp),
        _ => Kind::Counted(connect_counted(name)?),
    })
}

/// Connect's own has a scale only. Where no decimal column could hold it, it is kept as its digits.
fn decimal(parameters: &Value) -> Option<Kind> {
    let number = |key: &str| parameters[key].as_i64().or_else(|| parameters[key].as_str()?.parse().ok());
    let scale: i32 = number("scale")?.try_into().ok()?;
    let precision = number("connect.decimal.precision").unwrap_or(DECIMAL_PRECISION_MAX.into());
    let ty = match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=DECIMAL_PRECISION_MAX), Ok(scale)) if scale <= precision => {
            Type::Decimal { precision, scale }
        }
        _ => Type::String,
    };
    Some(Kind::Decimal { ty, scale })
}
