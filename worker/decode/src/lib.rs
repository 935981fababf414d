//! Turns Kafka records into Arrow batches.
//!
//! Each format is an `input` of tokens. `fill` walks one record along the table's `routes` and lets `convert` put
//! each value into a `column`. A record that fails is truncated away, so it leaves nothing behind. Runs of
//! records that are all alike take a shortcut, `columnwise`.
//!
//! That is all for a `plain` record. Where a spec asks for more, `unpack` takes the record apart, `masks` hides its
//! dropped fields, and `shape` filters the rows and computes columns.

mod avro;
mod column;
mod columnwise;
mod convert;
mod dead_letter;
mod debezium;
mod decoder;
mod described;
mod envelope;
mod field_names;
mod fill;
mod identity;
mod infer;
mod inflate;
mod input;
mod json;
mod masks;
mod number;
mod path;
mod plain;
mod proposals;
mod protobuf;
mod pushed;
mod reader;
mod registry;
mod render;
mod required;
mod rescued;
mod routes;
mod rows;
mod rules;
mod schema_id;
mod shape;
mod surrogates;
mod table;
mod text;
mod time;
mod unpack;
mod writers;

pub use dead_letter::{CUT_BYTES, DeadLetter, cut, dead_letters, value_bytes};
pub use decoder::{Decoder, Setup, check};
pub use envelope::ENVELOPE;
pub use pushed::Pushed;
pub use registry::try_registry;
pub use rescued::{NO_COLUMN, OTHER_COLUMNS, RESCUED_COLUMNS_MAX};
pub use rules::Rules;
pub use shape::needs_hash_key;

/// Bytes in a record's key, value and headers. Kafka's own default is 1 MiB.
pub const RECORD_BYTES_MAX: usize = 64 << 20;

/// Bytes in a value that its producer compressed, once it is inflated.
pub const INFLATED_BYTES_MAX: usize = 64 << 20;

/// Bytes that even a large record may grow to in the columns. A few bytes can stand for a wide struct of nulls.
pub const ROW_BYTES_MAX: usize = 256 << 20;

/// Levels of nesting in a value that is skipped or kept as JSON text. It is also jiter's limit.
pub const DEPTH_MAX: usize = 200;
