//! A spec's `[tasks]` and `[backfill]`: how its topic is read.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::validate::TASK_COUNT_MAX;
use crate::Period;
use crate::format::is_default;

const AUTO: &str = "auto";
const AUTO_COUNT_MAX_BY_DEFAULT: u32 = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Tasks {
    /// A number, or "auto" to follow the load.
    #[serde(serialize_with = "write_count", deserialize_with = "read_count")]
    #[schemars(with = "Value")]
    pub count: u32,
    /// The most that "auto" goes to; 16 by default.
    #[serde(skip_serializing_if = "is_default")]
    pub max_count: Option<u32>,
    pub replicas: u32,
    pub publish_every: Period,
    pub duration: Period,
    /// Per task.
    pub max_rows_per_second: Option<u64>,
    /// A task that has work and makes no progress for this long is replaced.
    pub stall_after: Period,
}

impl Tasks {
    /// The `count` that stands for "auto".
    pub const AUTO: u32 = 0;

    pub fn is_auto(&self) -> bool {
        self.count == Self::AUTO
    }

    /// The highest count that it can come to.
    pub fn most(&self) -> u32 {
        if self.is_auto() { self.max_count.unwrap_or(AUTO_COUNT_MAX_BY_DEFAULT) } else { self.count }
    }
}

fn write_count<S: Serializer>(count: &u32, to: S) -> Result<S::Ok, S::Error> {
    if *count == Tasks::AUTO { to.serialize_str(AUTO) } else { to.serialize_u32(*count) }
}

fn read_count<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    let count = match Value::deserialize(from)? {
        Value::String(word) if word.eq_ignore_ascii_case(AUTO) => Some(Tasks::AUTO),
        other => other.as_u64().and_then(|number| u32::try_from(number).ok()).filter(|number| *number > 0),
    };
    count.ok_or_else(|| de::Error::custom(format!("must be from 1 to {TASK_COUNT_MAX}, or \"{AUTO}\"")))
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            count: 1,
            max_count: None,
            replicas: 1,
            publish_every: Period::seconds(30),
            duration: Period::seconds(60 * 60),
            max_rows_per_second: None,
            stall_after: Period::seconds(60),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Backfill {
    /// Skips when any one partition is further behind than this.
    pub lag_offsets: Option<u64>,
    /// Skips when a record older than this is still unread.
    pub lag_time: Option<Period>,
    pub max_segments: u64,
    pub count: u32,
    /// Per backfill task.
    pub max_rows_per_second: Option<u64>,
    /// Withholds a skip over records that would expire sooner than this.
    pub retention_headroom: Period,
}

impl Default for Backfill {
    fn default() -> Self {
        Self {
            lag_offsets: None,
            lag_time: None,
            max_segments: 10_000,
            count: 1,
            max_rows_per_second: None,
            retention_headroom: Period::seconds(60 * 60),
        }
    }
}
