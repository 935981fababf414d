//! A spec's `[tasks]` and `[backfill]`: how its topic is read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Period;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Tasks {
    pub count: u32,
    pub replicas: u32,
    pub publish_every: Period,
    pub duration: Period,
    /// Per task.
    pub max_rows_per_second: Option<u64>,
    /// A task that has work and makes no progress for this long is replaced.
    pub stall_after: Period,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            count: 1,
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
