//! A schema in Arrow's terms, carrying the Iceberg field ids that Parquet files are written with.

use std::sync::Arc;

use arrow_schema::{DataType, SchemaRef, TimeUnit};

use super::{Field, Schema, Type};

const FIELD_ID: &str = "PARQUET:field_id";

impl Schema {
    pub fn to_arrow(&self) -> SchemaRef {
        Arc::new(arrow_schema::Schema::new(members(&self.fields)))
    }
}

fn members(fields: &[Field]) -> arrow_schema::Fields {
    fields.iter().map(|field| numbered(&field.name, field.id, &field.ty)).collect()
}

fn numbered(name: &str, id: i32, ty: &Type) -> arrow_schema::Field {
    arrow_schema::Field::new(name, ty.to_arrow(), true).with_metadata([(FIELD_ID.into(), id.to_string())].into())
}

impl Type {
    pub fn to_arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, scale.cast_signed()),
            Self::String | Self::Json => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::LocalTimestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::List { element_id, element } => DataType::List(numbered("element", *element_id, element).into()),
            Self::Map { key_id, value_id, value } => {
                let entry =
                    [numbered("key", *key_id, &Self::String).with_nullable(false), numbered("value", *value_id, value)];
                DataType::Map(arrow_schema::Field::new_struct("key_value", entry.to_vec(), false).into(), false)
            }
            Self::Struct(fields) => DataType::Struct(members(fields)),
        }
    }
}
