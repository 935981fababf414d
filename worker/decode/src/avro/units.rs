//! What a schema says that an integer counts, where it is no date or timestamp of Avro's own.

use serde_json::Value;
use stoplog_model::schema::TimeUnit::{Micros, Millis, Nanos};

use crate::input::Counted;

/// The prefixes of the names that Kafka Connect's converters write.
const CONNECT_PACKAGES: [&str; 2] = ["io.debezium.time.", "org.apache.kafka.connect.data."];

pub fn counted(schema: &Value) -> Option<Counted> {
    let connect_name = schema["connect.name"].as_str().unwrap_or_default();
    let class = CONNECT_PACKAGES.iter().find_map(|package| connect_name.strip_prefix(package));
    Some(match class.or(schema["logicalType"].as_str())? {
        "Date" => Counted::Days,
        "Timestamp" => Counted::Since1970(Millis),
        "MicroTimestamp" => Counted::Since1970(Micros),
        "NanoTimestamp" => Counted::Since1970(Nanos),
        "Time" | "time-millis" => Counted::SinceMidnight(Millis),
        "MicroTime" | "time-micros" => Counted::SinceMidnight(Micros),
        "NanoTime" | "time-nanos" => Counted::SinceMidnight(Nanos),
        "MicroDuration" | "NanoDuration" | "Year" => Counted::Other,
        // These are on the wrong width of integer, or they would have been read as Avro's own.
        "date" => Counted::Days,
        "timestamp-millis" | "local-timestamp-millis" => Counted::Since1970(Millis),
        _ => return None,
    })
}
