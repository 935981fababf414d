//! A schema and its layouts in Iceberg's terms, with every id kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use iceberg::spec::{
    self, ListType, ManifestContentType, ManifestFile, MapType, NestedField, NestedFieldRef, PartitionSpec,
    PrimitiveType, StructType,
};
use stoplog_model::schema::{Field, Layout, Origin, Schema, Transform, Type};

use super::manifest::ManifestKind;
use crate::error::Cause;

/// The table's own columns that get statistics in manifests, as in Iceberg's default. Stoplog's columns and
/// those that the table is partitioned by come on top.
const MEASURED_COLUMNS_MAX: usize = 100;

pub struct TableTypes {
    pub schema: spec::SchemaRef,
    /// By layout id, as the table's metadata has them.
    pub specs: BTreeMap<i32, PartitionSpec>,
    /// The same with names that Avro allows, for manifests. Readers match partition fields by id.
    manifest_specs: BTreeMap<i32, PartitionSpec>,
    /// The fields that manifests hold statistics of.
    pub measured: BTreeMap<i32, PrimitiveType>,
}

impl TableTypes {
    pub fn new(schema: &Schema, layouts: &[Layout]) -> Result<Self, Cause> {
        // Release 0.1.0 could record a schema that Iceberg refuses. Files are read by id, so a new name does no harm.
        let fields = members(&schema.untangled().fields);
        let converted = spec::Schema::builder().with_schema_id(schema.id).with_fields(fields);
        let converted = Arc::new(converted.build()?);
        let specs = |spell: fn(&str) -> String| {
            let names = partition_names(layouts, &converted, spell);
            let specs = layouts.iter().map(|layout| Ok((layout.id, partition_spec(layout, &converted, &names)?)));
            specs.collect::<Result<_, Cause>>()
        };
        Ok(Self {
            specs: specs(str::to_owned)?,
            manifest_specs: specs(avro_name)?,
            measured: measured(schema, layouts),
            schema: converted,
        })
    }

    /// The same for a table whose catalog has its own id for the partition spec of each layout.
    pub fn outside(schema: &Schema, specs: &BTreeMap<i32, Layout>) -> Result<Self, Cause> {
        let mut types = Self::new(schema, &specs.values().cloned().collect::<Vec<_>>())?;
        let by_layout = |by_spec: &BTreeMap<i32, PartitionSpec>| {
            specs.iter().map(|(layout, spec)| (*layout, by_spec[&spec.id].clone())).collect()
        };
        (types.specs, types.manifest_specs) = (by_layout(&types.specs), by_layout(&types.manifest_specs));
        Ok(types)
    }

    /// The kind of a manifest, unless its files are partitioned in no way that it knows.
    pub fn kind_of(&self, manifest: &ManifestFile) -> Option<ManifestKind> {
        let (layout, _) = self.specs.iter().find(|(_, spec)| spec.spec_id() == manifest.partition_spec_id)?;
        Some(ManifestKind { layout: *layout, has_deletes: manifest.content == ManifestContentType::Deletes })
    }

    pub fn manifest_spec(&self, layout: i32) -> Result<&PartitionSpec, Cause> {
        Ok(self.manifest_specs.get(&layout).ok_or_else(|| format!("the table has no layout {layout}"))?)
    }

    pub fn partition_type(&self, layout: i32) -> Result<StructType, Cause> {
        Ok(self.manifest_spec(layout)?.partition_type(&self.schema)?)
    }
}

fn members(fields: &[Field]) -> Vec<NestedFieldRef> {
    fields.iter().map(|field| NestedField::optional(field.id, &field.name, convert(&field.ty)).into()).collect()
}

fn convert(ty: &Type) -> spec::Type {
    spec::Type::Primitive(match ty {
        Type::Boolean => PrimitiveType::Boolean,
        Type::Int => PrimitiveType::Int,
        Type::Long => PrimitiveType::Long,
        Type::Float => PrimitiveType::Float,
        Type::Double => PrimitiveType::Double,
        Type::Decimal { precision, scale } => {
            PrimitiveType::Decimal { precision: (*precision).into(), scale: (*scale).into() }
        }
        Type::String | Type::Json => PrimitiveType::String,
        Type::Binary => PrimitiveType::Binary,
        Type::Date => PrimitiveType::Date,
        Type::Timestamp => PrimitiveType::Timestamptz,
        Type::LocalTimestamp => PrimitiveType::Timestamp,
        Type::Time => PrimitiveType::Time,
        Type::Uuid => PrimitiveType::Uuid,
        Type::List { element_id, element } => {
            let element = NestedField::list_element(*element_id, convert(element), false);
            return spec::Type::List(ListType::new(element.into()));
        }
        Type::Map { key_id, value_id, value } => {
            let key = NestedField::map_key_element(*key_id, convert(&Type::String));
            let value = NestedField::map_value_element(*value_id, convert(value), false);
            return spec::Type::Map(MapType::new(key.into(), value.into()));
        }
        Type::Struct(fields) => return spec::Type::Struct(StructType::new(members(fields))),
    })
}

/// By field id. Engines put the fields of all layouts in one struct, so no two may share a name.
fn partition_names(layouts: &[Layout], schema: &spec::Schema, spell: fn(&str) -> String) -> BTreeMap<i32, String> {
    let fields: BTreeMap<_, _> =
        layouts.iter().flat_map(|layout| &layout.fields).map(|field| (field.id, field)).collect();
    let (mut names, mut taken) = (BTreeMap::new(), BTreeSet::new());
    for field in fields.into_values() {
        // Only an identity field may share a name with a column, and a column may have come since.
        let is_other = |column: &NestedField| field.transform != Transform::Identity || column.id != field.source_id;
        let is_column = |name: &str| {
            let exact = schema.field_by_name(name).map(AsRef::as_ref);
            exact.into_iter().chain(schema.field_by_name_case_insensitive(name).map(AsRef::as_ref)).any(is_other)
        };
        let mut name = spell(&field.name);
        while is_column(&name) || !taken.insert(name.to_lowercase()) {
            name.push('_');
        }
        names.insert(field.id, name);
    }
    names
}

fn partition_spec(
    layout: &Layout,
    schema: &spec::SchemaRef,
    names: &BTreeMap<i32, String>,
) -> Result<PartitionSpec, Cause> {
    let mut fields = Vec::new();
    for field in &layout.fields {
        let transform = match field.transform {
            Transform::Identity => spec::Transform::Identity,
            Transform::Year => spec::Transform::Year,
            Transform::Month => spec::Transform::Month,
            Transform::Day => spec::Transform::Day,
            Transform::Hour => spec::Transform::Hour,
            Transform::Bucket(count) => spec::Transform::Bucket(count),
            Transform::Truncate(width) => spec::Transform::Truncate(width),
        };
        let name = names[&field.id].clone();
        fields.push(spec::PartitionField { source_id: field.source_id, field_id: field.id, name, transform });
    }
    let fields = fields.into_iter().map(spec::PartitionField::into_unbound);
    Ok(PartitionSpec::builder(schema.clone()).with_spec_id(layout.id).add_unbound_fields(fields)?.build()?)
}

/// Escapes a name as Iceberg's own writers do.
fn avro_name(name: &str) -> String {
    let spell = |(at, c): (usize, char)| match c {
        '0'..='9' if at == 0 => format!("_{c}"),
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' => c.to_string(),
        _ => format!("_x{:X}", u32::from(c)),
    };
    name.chars().enumerate().map(spell).collect()
}

fn measured(schema: &Schema, layouts: &[Layout]) -> BTreeMap<i32, PrimitiveType> {
    /// What lies in a list or a map has no single value in a row, so no reader prunes by it.
    fn leaves(field: &Field) -> Vec<(i32, PrimitiveType)> {
        match &field.ty {
            Type::Struct(members) => members.iter().flat_map(leaves).collect(),
            ty => convert(ty).as_primitive_type().map(|ty| (field.id, ty.clone())).into_iter().collect(),
        }
    }
    let sources: BTreeSet<_> = layouts.iter().flat_map(|layout| &layout.fields).map(|field| field.source_id).collect();
    let (own, others): (Vec<_>, Vec<_>) = schema
        .fields
        .iter()
        .partition(|field| !matches!(field.origin, Origin::Value { .. } | Origin::Retired | Origin::Computed));
    let (partitioning, others): (Vec<_>, Vec<_>) =
        others.into_iter().flat_map(leaves).partition(|(id, _)| sources.contains(id));
    let first = others.into_iter().take(MEASURED_COLUMNS_MAX);
    own.into_iter().flat_map(leaves).chain(partitioning).chain(first).collect()
}
