//! Turns Kafka records into Arrow batches.
//!
//! Each format is an `input` of tokens. `fill` walks one record along the table's `routes` and lets `convert` put
//! each value into a `column`. A record that fails is truncated away, so it leaves nothing behind.

mod avro;
mod column;
mod convert;
mod dead_letter;
mod decoder;
mod fill;
mod growth;
mod infer;
mod input;
mod json;
mod number;
mod protobuf;
mod registry;
mod render;
mod routes;
mod rows;
mod time;
mod writers;

pub use dead_letter::{DeadLetter, dead_letters};
pub use decoder::{Decoder, Pushed, check};

/// Bytes in a record's value. Kafka's own default is 1 MiB.
pub const RECORD_BYTES_MAX: usize = 64 << 20;

/// Bytes that one record may grow to in the columns. A few bytes can stand for a wide struct of nulls.
pub const ROW_BYTES_MAX: usize = 256 << 20;

/// Levels of nesting in a value that is skipped or kept as JSON text. It is also jiter's limit.
pub const DEPTH_MAX: usize = 200;
