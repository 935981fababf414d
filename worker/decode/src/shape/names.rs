//! What a name in an expression stands for.

use arrow_schema::DataType;
use stoplog_model::schema::{Field, ITEM_COLUMN, OP_COLUMN, PARTITION_COLUMN, TimeUnit, Type};
use stoplog_model::spec::{Column, Envelope, Spec};

use crate::ENVELOPE;

pub enum Meaning {
    Read(Reading),
    /// The value of the computed column at this place among the spec's.
    Computed(usize),
}

/// Something in the record, or beside it.
#[derive(Clone, PartialEq)]
pub struct Reading {
    /// As a column's `from` would spell it. `_item`, `_op` and `_source` are parts of `[kafka]` here.
    pub path: Vec<String>,
    /// Only the spec decides it, never an inferred column. So every task reads a record alike, whenever it runs.
    pub ty: Option<Type>,
    pub unit: Option<TimeUnit>,
}

pub const ITEM_PART: &str = "item";
pub const OP_PART: &str = "op";
pub const SOURCE_PART: &str = "source";

pub struct Names<'a> {
    pub spec: &'a Spec,
    /// The computed columns, each with whether its expression reads a field of its own name.
    pub computed: Vec<(&'a Column, bool)>,
}

impl Names<'_> {
    pub fn meaning(&self, name: &[String]) -> Result<Meaning, String> {
        let Some((first, rest)) = name.split_first() else { return Err("a name is empty".into()) };
        let is_named = |column: &Column| column.name.to_lowercase() == first.to_lowercase();
        if let Some(column) = self.spec.table.columns.iter().find(|column| column.expr.is_none() && is_named(column)) {
            let path = [column.path().as_slice(), rest].concat();
            return Ok(Meaning::Read(Reading { path, ty: type_at(&column.ty, rest), unit: column.unit }));
        }
        if let Some(position) = self.computed.iter().position(|(column, replaces)| is_named(column) && !replaces) {
            return Ok(Meaning::Computed(position));
        }
        let beside = |part: &str, ty| {
            let path = [&[ENVELOPE.into(), part.into()], rest].concat();
            Reading { path, ty, unit: None }
        };
        let (own, is_debezium) = (first.to_lowercase(), self.spec.source.envelope == Envelope::Debezium);
        let is_partition = own == PARTITION_COLUMN || own == self.spec.partition_column().to_lowercase();
        Ok(Meaning::Read(match (own.as_str(), rest) {
            ("_key", _) => beside("key", None),
            ("_headers", [_]) => beside("header", None),
            ("_headers", _) => return Err("`_headers` needs one header's name, as in `_headers['trace']`".into()),
            ("_topic", []) => beside("topic", Some(Type::String)),
            ("_offset", []) => beside("offset", Some(Type::Long)),
            ("_timestamp", []) => beside("timestamp", Some(Type::Timestamp)),
            (ITEM_COLUMN, []) if self.spec.source.split.is_some() => beside(ITEM_PART, Some(Type::Int)),
            (OP_COLUMN, []) if is_debezium => beside(OP_PART, Some(Type::String)),
            ("_source", _) if is_debezium => beside(SOURCE_PART, None),
            (_, []) if is_partition => beside("partition", Some(Type::Int)),
            _ if first == ENVELOPE => {
                return Err(format!("`{ENVELOPE}` is only for `from`; write `_key` or `_offset`, say"));
            }
            _ => Reading { path: name.into(), ty: None, unit: None },
        }))
    }
}

/// The declared type of a value or a list. An object has none, since the record may hold more than is declared.
fn type_at(ty: &Type, path: &[String]) -> Option<Type> {
    match (ty, path) {
        (Type::Struct(members), [key, rest @ ..]) => {
            type_at(&members.iter().find(|field| field.name == *key)?.ty, rest)
        }
        (Type::Map { value, .. }, [_, rest @ ..]) => type_at(value, rest),
        (Type::Json | Type::Struct(_) | Type::Map { .. }, _) | (_, [_, ..]) => None,
        (declared, []) => Some(declared.clone()),
    }
}

/// The type of a column that gives arrays of this Arrow type.
pub fn column_type(arrow: &DataType) -> Option<Type> {
    const SIMPLE: [Type; 12] = [
        Type::Boolean,
        Type::Int,
        Type::Long,
        Type::Float,
        Type::Double,
        Type::String,
        Type::Binary,
        Type::Date,
        Type::Time,
        Type::Timestamp,
        Type::LocalTimestamp,
        Type::Uuid,
    ];
    Some(match arrow {
        DataType::Decimal128(precision, scale) => {
            Type::Decimal { precision: *precision, scale: (*scale).try_into().ok()? }
        }
        DataType::List(element) => Type::list(column_type(element.data_type())?),
        DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
            Type::map(column_type(pair.last()?.data_type())?)
        }
        DataType::Struct(members) => {
            let fields =
                members.iter().map(|member| Some(Field::declared(member.name(), column_type(member.data_type())?)));
            Type::Struct(fields.collect::<Option<_>>()?)
        }
        simple => SIMPLE.into_iter().find(|ty| ty.to_arrow() == *simple)?,
    })
}
