//! Frozen: what the events, the state and the calls of format 1 are made of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{GroupId, Hash, Time};

pub type Offsets = BTreeMap<i32, i64>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RequestKey {
    pub key: Hash,
    pub content: Hash,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CountedSpan {
    pub start: i64,
    pub end: i64,
    pub rows: u64,
    pub dead_letters: u64,
    pub tombstones: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Segment {
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    pub checksum: Hash,
    pub partition: TablePartition,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TablePartition {
    pub layout: i32,
    pub digest: u64,
    pub until: Option<Time>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    pub inputs: Vec<String>,
    pub output: Segment,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TableKind {
    Rows,
    DeadLetters,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Departure {
    Exited,
    Lost,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flow {
    Live,
    Backfill,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HaltCause {
    DataLoss,
    TopicRecreated,
    BadData,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GapCause {
    Retention,
    Reset,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PauseReason {
    AfterRead,
    Operator,
    Hold,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Outcome {
    Succeeded,
    Stopped,
    Lost,
    Failed,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Breaker {
    Pause,
    OneAtATime,
    SegmentCount,
    Concurrency,
    Retention,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AtEnd {
    Pause,
    Continue,
    Hold,
    Finish,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Work {
    Read { group: GroupId, flow: Flow },
    Compact { table: TableKind, inputs: Vec<Vec<String>> },
    Retry { inputs: Vec<String> },
}

#[derive(Serialize, Deserialize)]
pub enum Phase {
    NotStarted,
    Reading,
    Paused(PauseReason),
    Publishing,
    Ended(Outcome),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    pub id: i32,
    pub fields: Vec<Field>,
    pub last_field_id: i32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub r#type: Type,
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Origin {
    Value { path: Vec<String>, unit: Option<TimeUnit>, inferred: bool },
    Partition,
    Offset,
    Timestamp,
    Epoch,
    Key,
    Headers,
    Tombstone,
    Rescued,
    Reason,
    Raw,
    Retired,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    Binary,
    Date,
    Timestamp,
    Json,
    List {
        element_id: i32,
        #[serde(deserialize_with = "nested")]
        element: Box<Type>,
    },
    Map {
        key_id: i32,
        value_id: i32,
        #[serde(deserialize_with = "nested")]
        value: Box<Type>,
    },
    Struct(#[serde(deserialize_with = "nested")] Vec<Field>),
}

/// Far deeper than any schema may nest.
const TYPE_DEPTH_MAX: u32 = 64;

/// Bincode has no limit of depth, and a stack overflow would stop the node.
fn nested<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    thread_local!(static DEPTH: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    let depth = DEPTH.get();
    if depth >= TYPE_DEPTH_MAX {
        return Err(serde::de::Error::custom("a type is nested too deep"));
    }
    DEPTH.set(depth + 1);
    let value = T::deserialize(from);
    DEPTH.set(depth);
    value
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    pub id: i32,
    pub fields: Vec<LayoutField>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LayoutField {
    pub id: i32,
    pub name: String,
    pub source_id: i32,
    pub transform: Transform,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
}

#[cfg(test)]
mod tests {
    use super::Type;

    #[test]
    fn a_type_that_is_nested_without_end_is_refused() {
        let decode = |lists: usize| {
            let bytes = [[11, 0].repeat(lists), vec![0]].concat();
            bincode::serde::decode_from_slice::<Type, _>(&bytes, bincode::config::standard())
        };
        assert!(decode(16).is_ok());
        assert!(decode(100_000).is_err());
    }
}
