//! A schema in Parquet's terms.

use std::sync::Arc;

use arrow_schema::Schema;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

const UUID_BYTES: i32 = 16;

pub fn of(schema: &Schema) -> Result<TypePtr> {
    let converted = ArrowSchemaConverter::new().schema_root("table").convert(schema)?;
    mark_uuids(&converted.root_schema_ptr())
}

/// Arrow has no type for a UUID, so the converter leaves it as plain bytes. No other column has a fixed length but a
/// decimal, which is marked already.
fn mark_uuids(ty: &TypePtr) -> Result<TypePtr> {
    let marked = match ty.as_ref() {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(mark_uuids).collect::<Result<_>>()?;
            Type::GroupType { basic_info: basic_info.clone(), fields }
        }
        Type::PrimitiveType { basic_info, physical_type: Physical::FIXED_LEN_BYTE_ARRAY, .. }
            if basic_info.logical_type_ref().is_none() =>
        {
            Type::primitive_type_builder(basic_info.name(), Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(UUID_BYTES)
                .with_logical_type(Some(LogicalType::Uuid))
                .with_repetition(basic_info.repetition())
                .with_id(basic_info.has_id().then(|| basic_info.id()))
                .build()?
        }
        Type::PrimitiveType { .. } => return Ok(ty.clone()),
    };
    Ok(Arc::new(marked))
}
