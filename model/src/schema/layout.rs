//! How a table is partitioned.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::same_name;
use super::{Field, Schema, Type, excerpt};
use crate::format::Format;

/// Below it a worker of release 0.1.0 may get the task, and that cannot partition by a member of a struct.
const NESTED_PARTITIONS_FORMAT: Format = 2;

/// Where Iceberg starts the ids of partition fields.
const FIRST_FIELD_ID: i32 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
    Truncate(u32),
}

impl Transform {
    pub fn is_time(self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }

    /// Iceberg refuses two such transforms of one column.
    fn repeats(self, other: Self) -> bool {
        self == other || (self.is_time() && other.is_time())
    }

    pub fn takes(self, ty: &Type) -> bool {
        match ty {
            Type::Int | Type::Long | Type::String | Type::Decimal { .. } => !self.is_time(),
            _ if matches!(self, Self::Truncate(_)) => false,
            Type::Timestamp | Type::LocalTimestamp => true,
            Type::Date => self != Self::Hour,
            Type::Time | Type::Uuid => !self.is_time(),
            Type::Boolean => self == Self::Identity,
            Type::Binary => matches!(self, Self::Bucket(_)),
            _ => false,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Bucket(_) => "bucket",
            Self::Truncate(_) => "truncate",
        }
    }
}

/// One entry of a spec's `partition_by`: `country`, `day(time)`, `day(meta.ts)` or `bucket(16, user)`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct PartitionBy {
    pub transform: Transform,
    pub column: String,
}

impl FromStr for PartitionBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((word, inside)) = text.trim().strip_suffix(')').and_then(|call| call.split_once('(')) else {
            // A column with a comma in its name could not be spelled in a way that reads back.
            if text.contains(',') {
                return Err(format!("`{}` has a comma; give each entry as a string of its own", excerpt(text)));
            }
            return Ok(Self { transform: Transform::Identity, column: text.trim().into() });
        };
        let arguments: Vec<_> = inside.split(',').map(str::trim).collect();
        let number = |count: &str| count.parse::<i32>().ok().filter(|count| *count > 0).map(i32::unsigned_abs);
        let parsed = match (word.trim().to_lowercase().trim_end_matches('s'), arguments.as_slice()) {
            ("identity", [column]) => Some((Transform::Identity, column)),
            ("year", [column]) => Some((Transform::Year, column)),
            ("month", [column]) => Some((Transform::Month, column)),
            ("day", [column]) => Some((Transform::Day, column)),
            ("hour", [column]) => Some((Transform::Hour, column)),
            ("bucket", [first, second]) => [(first, second), (second, first)]
                .into_iter()
                .find_map(|(count, column)| Some((Transform::Bucket(number(count)?), column))),
            ("truncate", [first, second]) => [(first, second), (second, first)]
                .into_iter()
                .find_map(|(width, column)| Some((Transform::Truncate(number(width)?), column))),
            _ => None,
        };
        parsed.map(|(transform, column)| Self { transform, column: (*column).into() }).ok_or_else(|| {
            let forms = "year(c), month(c), day(c), hour(c), bucket(N, c) or truncate(N, c)";
            format!("`{}` is not a column name, {forms}", excerpt(text))
        })
    }
}

impl fmt::Display for PartitionBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.transform {
            Transform::Bucket(count) => write!(f, "bucket({count}, {})", self.column),
            Transform::Truncate(width) => write!(f, "truncate({width}, {})", self.column),
            transform => write!(f, "{}({})", transform.word(), self.column),
        }
    }
}

impl TryFrom<String> for PartitionBy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<PartitionBy> for String {
    fn from(by: PartitionBy) -> String {
        by.to_string()
    }
}

impl PartitionBy {
    /// Refuses a column that the transform cannot take, or that is missing and cannot appear later.
    pub fn check(&self, schema: &Schema, may_appear: bool) -> Result<(), String> {
        let problem = match schema.source(&self.column) {
            Some(field) if self.transform.takes(&field.ty) => return Ok(()),
            Some(field) => format!("the column is {}", excerpt(&field.ty.to_string())),
            None if may_appear && !self.column.is_empty() => return Ok(()),
            None => "there is no such column".into(),
        };
        Err(format!("cannot partition by {}: {problem}", excerpt(&self.to_string())))
    }

    /// Whether it names a member of a struct.
    pub fn is_nested(&self, schema: &Schema) -> bool {
        schema.column(&self.column).is_none() && schema.source(&self.column).is_some()
    }

    /// Whether it cannot take effect in a cluster of this format.
    pub fn awaits_upgrade(&self, schema: &Schema, format: Format) -> bool {
        format < NESTED_PARTITIONS_FORMAT && self.is_nested(schema)
    }
}

pub(super) fn source_among<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| same_name(&field.name, name)).or_else(|| member_among(fields, name))
}

/// The member that a dotted name leads to. What lies in a list or a map has no single value in a row.
pub(super) fn member_among<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    let (outer, rest) = name.split_once('.')?;
    match &fields.iter().find(|field| same_name(&field.name, outer))?.ty {
        Type::Struct(members) => source_among(members, rest),
        _ => None,
    }
}

/// An Iceberg partition spec. The default, with id 0, is unpartitioned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Layout {
    pub id: i32,
    pub fields: Vec<LayoutField>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LayoutField {
    pub id: i32,
    pub name: String,
    /// The id of a column, or of a member of a struct.
    pub source_id: i32,
    pub transform: Transform,
}

impl Layout {
    /// The layout for `partition_by`: one of the table's `known` layouts, or the next new one.
    /// A column that has not appeared yet is left out until it does.
    pub fn resolve(partition_by: &[PartitionBy], schema: &Schema, known: &[Layout]) -> Layout {
        let earlier: Vec<_> = known.iter().flat_map(|layout| &layout.fields).collect();
        let mut next_id = earlier.iter().map(|field| field.id + 1).max().unwrap_or(FIRST_FIELD_ID);
        let mut fields: Vec<LayoutField> = Vec::new();
        for by in partition_by {
            let Some(source) = schema.source(&by.column).filter(|field| by.transform.takes(&field.ty)) else {
                continue;
            };
            if fields.iter().any(|field| field.source_id == source.id && field.transform.repeats(by.transform)) {
                continue;
            }
            let same = earlier.iter().find(|field| (field.source_id, field.transform) == (source.id, by.transform));
            fields.push(same.map(|field| (*field).clone()).unwrap_or_else(|| {
                next_id += 1;
                let column = if by.is_nested(schema) { by.column.replace('.', "_") } else { source.name.clone() };
                let name = field_name(&column, by.transform, schema);
                LayoutField { id: next_id - 1, name, source_id: source.id, transform: by.transform }
            }));
        }
        Self::among(fields, known)
    }

    /// The one of a table's `known` layouts that has these fields, or the next new one.
    pub fn among(fields: Vec<LayoutField>, known: &[Layout]) -> Layout {
        let id = known.iter().find(|layout| layout.fields == fields).map_or(known.len() as i32, |layout| layout.id);
        Layout { id, fields }
    }

    /// Whether both put every row in the same partition, whatever their ids and names.
    pub fn parts_like(&self, other: &Layout) -> bool {
        let rule = |field: &LayoutField| (field.source_id, field.transform);
        self.fields.iter().map(rule).eq(other.fields.iter().map(rule))
    }

    /// Whether any of its fields comes from a member of a struct.
    pub fn is_nested(&self, schema: &Schema) -> bool {
        self.fields.iter().any(|field| schema.fields.iter().all(|column| column.id != field.source_id))
    }
}

/// Iceberg lets only an identity field share a column's name.
fn field_name(column: &str, transform: Transform, schema: &Schema) -> String {
    let mut name = match transform {
        Transform::Identity => return column.into(),
        Transform::Bucket(count) => format!("{column}_bucket_{count}"),
        Transform::Truncate(width) => format!("{column}_trunc_{width}"),
        time => format!("{column}_{}", time.word()),
    };
    while schema.column(&name).is_some() {
        name.push('_');
    }
    name
}
