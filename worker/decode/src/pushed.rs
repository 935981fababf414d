//! What became of a record.

use crate::input::{Cause, Stop};

/// Bytes in a reason or a path, either of which may enter the log. They can quote a schema, which may be long.
const REASON_BYTES_MAX: usize = 1 << 10;

/// Only `Row` and `Split` buffer anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pushed {
    /// One row was buffered, or one change of a keyed table. Under `tombstones = "row"` a tombstone is one too.
    Row,
    /// This many rows were buffered, and they are at least two.
    Split(usize),
    /// It gave no row, since `where` kept none or `split` found none. It is to be counted.
    Filtered,
    /// A null value, to be counted.
    Tombstone,
    /// It does not decode: halt, or `reject` it. The reason never quotes the record.
    Bad(String),
    /// Call `infer`, have the leader extend the schema, call `set_schema`, and push it again.
    NewFields,
    /// The path of a field that the table lacks, under `on_new_field = "halt"`. A key that may be data is `[?]`.
    UnknownField(String),
    /// Debezium says that the keyed table's source was emptied, which no change can say. Halt.
    Truncate,
    /// The schema registry did not answer. Wait, and push it again.
    Unavailable(String),
}

impl Pushed {
    /// How many rows were buffered.
    #[inline]
    pub fn rows(&self) -> usize {
        match self {
            Self::Row => 1,
            Self::Split(rows) => *rows,
            _ => 0,
        }
    }

    #[cold]
    pub(crate) fn shortened(mut self) -> Self {
        if let Self::Bad(text) | Self::UnknownField(text) = &mut self {
            text.truncate(text.floor_char_boundary(REASON_BYTES_MAX));
        }
        self
    }

    pub(crate) fn in_item(self, item: usize) -> Self {
        self.prefixed(&format!("item {item}"))
    }

    pub(crate) fn in_key(self) -> Self {
        self.prefixed("the key")
    }

    fn prefixed(self, place: &str) -> Self {
        match self {
            Self::Bad(reason) => Self::Bad(format!("{place}: {reason}")),
            other => other,
        }
    }
}

impl From<Stop> for Pushed {
    fn from(stop: Stop) -> Self {
        match *stop {
            Cause::Bad(reason) => Self::Bad(reason),
            Cause::UnknownField(path) => Self::UnknownField(path),
        }
    }
}
