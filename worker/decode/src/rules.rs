//! What decides how a record is read, besides the table's columns.

use stoplog_model::spec::{OnNewField, Spec};

use crate::ROW_BYTES_MAX;

/// Druid's name for a table's primary timestamp. Every translated Druid spec declares it.
const DRUID_TIME: &str = "__time";

/// A record may grow to this many bytes in the columns, and `ROW_BYTES_PER_BYTE` more for each of its own.
pub const ROW_BYTES_FREE: usize = 32 << 20;
pub const ROW_BYTES_PER_BYTE: usize = 256;

/// Which release's rows a decoder gives. A table keeps the rows of every release that wrote to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rules {
    Current,
    /// Gives each row that release 0.1.0 gave, mistakes included. It is only for checking those rows.
    First,
}

#[derive(Clone, Copy)]
pub struct Policy {
    pub rules: Rules,
    pub on_new_field: OnNewField,
    /// A declared `string` column takes an array too, as a string dimension does in Druid.
    pub multi_valued: bool,
}

impl Policy {
    pub fn new(spec: &Spec, rules: Rules) -> Self {
        let multi_valued = spec.table.columns.iter().any(|column| column.name == DRUID_TIME);
        Self { rules, on_new_field: spec.on_new_field(), multi_valued }
    }
}

impl Rules {
    /// The bytes that a record of this length may grow to.
    #[inline]
    pub(crate) fn room(self, record_bytes: usize) -> usize {
        match self {
            Self::Current => ROW_BYTES_MAX.min(ROW_BYTES_FREE + ROW_BYTES_PER_BYTE * record_bytes),
            Self::First => ROW_BYTES_MAX,
        }
    }
}
