//! A table's columns. Only `decide` assigns their ids.

mod arrow;
mod declaring;
mod evolution;
mod extending;
mod following;
mod keyed;
mod layout;
mod mending;
mod names;
mod sorting;
mod spelling;
mod topic;
mod warnings;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use keyed::DELETED_FILE_ID;
pub use layout::{Layout, LayoutField, PartitionBy, Transform};
pub use mending::Conversion;
pub use sorting::SortKey;
pub use topic::TOPIC_COLUMN;
pub use warnings::partition_warnings;

use crate::format::is_default;

/// Fields in a schema, counted at every depth. Past it, inference leaves new fields to `_rescued`.
pub const FIELDS_MAX: usize = 2_000;

/// Levels of struct, list and map in a column. Past it, inference gives `json`.
pub const NESTING_MAX: usize = 16;

/// Bytes in a field's name. Past it, inference leaves the field to `_rescued`.
pub const NAME_BYTES_MAX: usize = 255;

/// The characters of a name or a type that an error quotes.
const EXCERPT_CHARS_MAX: usize = 80;

fn excerpt(text: &str) -> String {
    crate::wording::shorten(text, EXCERPT_CHARS_MAX)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Schema {
    /// Rises by one with each change.
    pub id: i32,
    pub fields: Vec<Field>,
    pub last_field_id: i32,
    /// The ids of the fields, list elements and map values that cannot be null. Only a key's columns are, and those
    /// of a table that was there before its supervisor.
    #[serde(default, skip_serializing_if = "is_default")]
    pub required: BTreeSet<i32>,
    /// The ids of a keyed table's key columns, once they are all known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Vec<i32>,
    /// The columns that have been given another type, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conversions: Vec<Conversion>,
}

/// A column, or a member of a struct. Stoplog adds only optional fields, and drops one only if the spec says so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    /// The Iceberg field id. In a proposal it is 0, but see [`Field::propose_for_key`].
    pub id: i32,
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    pub origin: Origin,
}

/// Where a field's values come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// The record's value.
    Value {
        /// The keys that lead to it from the enclosing struct, or from the top of the record.
        path: Vec<String>,
        /// What an epoch number counts.
        unit: Option<TimeUnit>,
        /// The spec does not declare it, so a value that does not fit goes to `_rescued`.
        inferred: bool,
    },
    Partition,
    Offset,
    Timestamp,
    Epoch,
    Key,
    /// A list of `struct<key:string,value:binary>`, since Kafka lets a header repeat.
    Headers,
    /// True in the row that stands for a null value.
    Tombstone,
    /// A JSON object of the values that fitted no column, by path.
    Rescued,
    /// Why a dead letter did not decode.
    Reason,
    /// The record's value, undecoded.
    Raw,
    /// The record's topic, in a table that several feed.
    Topic,
    /// In a change of a keyed table: whether it deletes its key.
    Deleted,
    /// In a change: the ids of the columns whose values it leaves out since they stay as they are, separated by commas.
    Unavailable,
    /// Nothing any more: the spec no longer asks for it.
    Retired,
    /// The expression that the spec gives the column.
    Computed,
    /// The row's place among those that its record was split into, from 0.
    Item,
    /// The letter of Debezium's operation.
    Op,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TimeUnit {
    #[serde(rename = "s", alias = "seconds")]
    Seconds,
    #[serde(rename = "ms", alias = "millis", alias = "milliseconds")]
    Millis,
    #[serde(rename = "us", alias = "micros", alias = "microseconds")]
    Micros,
    #[serde(rename = "ns", alias = "nanos", alias = "nanoseconds")]
    Nanos,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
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
    /// Microseconds, UTC.
    Timestamp,
    /// Any JSON value, kept as text.
    Json,
    List {
        element_id: i32,
        element: Box<Type>,
    },
    /// Keys are strings.
    Map {
        key_id: i32,
        value_id: i32,
        value: Box<Type>,
    },
    /// Never empty, since Parquet has no empty group.
    Struct(Vec<Field>),
    Uuid,
    /// A time of day, in microseconds.
    Time,
    /// A date and a time with no zone, in microseconds.
    LocalTimestamp,
}

impl Type {
    pub fn list(element: Type) -> Self {
        Self::List { element_id: 0, element: Box::new(element) }
    }

    pub fn map(value: Type) -> Self {
        Self::Map { key_id: 0, value_id: 0, value: Box::new(value) }
    }

    /// The field ids that lie inside this type.
    pub fn inner_fields(&self) -> usize {
        match self {
            Self::List { element, .. } => 1 + element.inner_fields(),
            Self::Map { value, .. } => 2 + value.inner_fields(),
            Self::Struct(fields) => fields.iter().map(|field| 1 + field.ty.inner_fields()).sum(),
            _ => 0,
        }
    }

    /// The members of the struct that this is, or that its elements or values are.
    pub fn members(&self) -> &[Field] {
        match self {
            Self::List { element: inner, .. } | Self::Map { value: inner, .. } => inner.members(),
            Self::Struct(members) => members,
            _ => &[],
        }
    }

    /// This type, or that of its elements or values.
    pub fn innermost(&self) -> &Type {
        match self {
            Self::List { element: inner, .. } | Self::Map { value: inner, .. } => inner.innermost(),
            other => other,
        }
    }

    pub fn nesting(&self) -> usize {
        match self {
            Self::List { element: inner, .. } | Self::Map { value: inner, .. } => 1 + inner.nesting(),
            Self::Struct(fields) => 1 + fields.iter().map(|field| field.ty.nesting()).max().unwrap_or(0),
            _ => 0,
        }
    }
}

impl Field {
    /// A proposal for a field found under `key` in a record.
    pub fn inferred(key: &str, ty: Type) -> Self {
        Self {
            id: 0,
            name: key.into(),
            ty,
            origin: Origin::Value { path: vec![key.into()], unit: None, inferred: true },
        }
    }

    /// A member of a struct that a spec declares.
    pub fn declared(key: &str, ty: Type) -> Self {
        let origin = Origin::Value { path: vec![key.into()], unit: None, inferred: false };
        Self { origin, ..Self::inferred(key, ty) }
    }

    /// The keys that lead to this field's value, if it comes from the record's value.
    pub fn path(&self) -> Option<&[String]> {
        match &self.origin {
            Origin::Value { path, .. } => Some(path),
            _ => None,
        }
    }

    fn system(name: &str, ty: Type, origin: Origin) -> Self {
        Self { id: 0, name: name.into(), ty, origin }
    }

    fn coordinates(partition_column: &str) -> [Self; 4] {
        [
            Self::system(partition_column, Type::Int, Origin::Partition),
            Self::system("_offset", Type::Long, Origin::Offset),
            Self::system("_timestamp", Type::Timestamp, Origin::Timestamp),
            Self::system("_epoch", Type::Int, Origin::Epoch),
        ]
    }

    fn key() -> Self {
        Self::system("_key", Type::Binary, Origin::Key)
    }

    fn headers() -> Self {
        let header = Type::Struct(vec![Self::declared("key", Type::String), Self::declared("value", Type::Binary)]);
        Self::system("_headers", Type::list(header), Origin::Headers)
    }
}

/// The column for the Kafka partition, unless the spec names another.
pub const PARTITION_COLUMN: &str = "_partition";

/// The same in a catalog other than Stoplog's own, where Spark could not read a column named `_partition`.
pub const OUTSIDE_PARTITION_COLUMN: &str = "_kafka_partition";

/// The column that tells apart the rows of a split record. Only a table with `split` reserves the name.
pub const ITEM_COLUMN: &str = "_item";

/// The column for Debezium's operation. Only a change log reserves the name.
pub const OP_COLUMN: &str = "_op";

/// Names that only Stoplog's own columns may have, whether or not a table has them yet.
pub const RESERVED_NAMES: [&str; 8] =
    ["_partition", "_offset", "_timestamp", "_epoch", "_key", "_headers", "_tombstone", "_rescued"];

impl Schema {
    /// The schema of every dead-letter table.
    pub fn dead_letters() -> Self {
        let mut schema = Self::default();
        let own =
            [Field::system("reason", Type::String, Origin::Reason), Field::system("value", Type::Binary, Origin::Raw)];
        for mut field in
            Field::coordinates(PARTITION_COLUMN).into_iter().chain(own).chain([Field::key(), Field::headers()])
        {
            evolution::number(&mut field, &mut schema.last_field_id);
            schema.fields.push(field);
        }
        schema
    }

    /// The names of the columns for a row's epoch, partition and offset.
    pub fn coordinate_columns(&self) -> [&str; 3] {
        let partition = self.fields.iter().find(|field| field.origin == Origin::Partition);
        ["_epoch", partition.map_or(PARTITION_COLUMN, |field| &field.name), "_offset"]
    }

    /// The column that tells apart the rows of a split record, if the table has ever had any.
    pub fn item_column(&self) -> Option<&Field> {
        self.fields.iter().find(|field| field.origin == Origin::Item)
    }

    /// The column with this name, in any letter case.
    pub fn column(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| names::same_name(&field.name, name))
    }

    /// What `partition_by` means by `name`: the column that has it, or else the member of a struct that it leads to.
    pub fn source(&self, name: &str) -> Option<&Field> {
        layout::source_among(&self.fields, name)
    }
}
