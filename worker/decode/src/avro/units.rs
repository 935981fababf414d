//! What a schema says that an integer counts, where it is no date or timestamp of Avro's own.

use serde_json::Value;
use stoplog_model::schema::TimeUnit::{Micros, Millis, Nanos};

use crate::input::Counted;

/// The prefixes of the names that Kafka Connect's converters write.
const CONNECT_PACKAGES: [&str; 2] = ["io.debezium.time.", "org.apache.kafka.connect.data."];

pub fn counted(schema: &Value) -> Option<Counted> {
    if let Some(counted) = schema["connect.name"].as_str().and_then(connect_counted) {
        return Some(counted);
    }
    Some(match schema["logicalType"].as_str()? {
        "time-millis" => Counted::SinceMidnight(Millis),
        "time-micros" => Counted::SinceMidnight(Micros),
        "time-nanos" => Counted::SinceMidnight(Nanos),
        // These are on the wrong width of integer, or they would have been read as Avro's own.
        "date" => Counted::Days,
        "timestamp-millis" | "local-timestamp-millis" => Counted::Since1970(Millis),
        _ => return None,
    })
}

/// By the full name of one of Connect's or Debezium's logical types.
pub fn connect_counted(name: &str) -> Option<Counted> {
    Some(match CONNECT_PACKAGES.iter().find_map(|package| name.strip_prefix(package))? {
        "Date" => Counted::Days,
        "Timestamp" => Counted::Since1970(Millis),
        "MicroTimestamp" => Counted::Since1970(Micros),
        "NanoTimestamp" => Counted::Since1970(Nanos),
        "Time" => Counted::SinceMidnight(Millis),
        "MicroTime" => Counted::SinceMidnight(Micros),
        "NanoTime" => Counted::SinceMidnight(Nanos),
        "MicroDuration" | "NanoDuration" | "Year" => Counted::Other,
        _ => return None,
    })
}
