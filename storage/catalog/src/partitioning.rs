//! A table's partition specs, between Iceberg's JSON and Stoplog's layouts.
//!
//! The log numbers its layouts, and the catalog its specs. One stands for the other if it parts rows alike.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stoplog_model::schema::{Layout, LayoutField, Schema, Transform};

use crate::Metadata;
use crate::table::{PartitionField, PartitionSpec};

const SIMPLE: [(&str, Transform); 5] = [
    ("identity", Transform::Identity),
    ("year", Transform::Year),
    ("month", Transform::Month),
    ("day", Transform::Day),
    ("hour", Transform::Hour),
];

fn read_transform(text: &str) -> Option<Transform> {
    let number_after = |word: &str| {
        let digits = text.strip_prefix(word)?.strip_prefix('[')?.strip_suffix(']')?;
        digits.trim().parse::<i32>().ok().filter(|number| *number > 0).map(i32::unsigned_abs)
    };
    let simple = SIMPLE.into_iter().find(|(word, _)| *word == text).map(|(_, transform)| transform);
    simple.or(number_after("bucket").map(Transform::Bucket)).or(number_after("truncate").map(Transform::Truncate))
}

fn spell_transform(transform: Transform) -> String {
    match transform {
        Transform::Bucket(count) => format!("bucket[{count}]"),
        Transform::Truncate(width) => format!("truncate[{width}]"),
        simple => SIMPLE.iter().filter(|(_, other)| *other == simple).map(|(word, _)| *word).collect(),
    }
}

pub(crate) fn spec_to_json(id: i32, fields: &[LayoutField]) -> Value {
    let field = |field: &LayoutField| {
        let transform = spell_transform(field.transform);
        json!({ "field-id": field.id, "source-id": field.source_id, "name": field.name, "transform": transform })
    };
    json!({ "spec-id": id, "fields": fields.iter().map(field).collect::<Vec<_>>() })
}

/// As a spec's `partition_by` would say it.
pub(crate) fn spell(layout: &Layout, schema: &Schema) -> String {
    let entries = layout.fields.iter().filter_map(|field| {
        let (column, _) = schema.field_by_id(field.source_id)?;
        Some(stoplog_model::schema::PartitionBy { transform: field.transform, column }.to_string())
    });
    format!("{:?}", entries.collect::<Vec<_>>())
}

impl PartitionSpec {
    /// The layout has the spec's id. An error names a field that Stoplog cannot compute from `schema`.
    fn layout(&self, schema: &Schema) -> Result<Layout, String> {
        let field = |PartitionField { field_id, source_id, name, transform }: &PartitionField| {
            let source = schema.field_by_id(*source_id);
            let known =
                read_transform(transform).filter(|known| source.is_some_and(|(_, field)| known.takes(&field.ty)));
            let cannot =
                || format!("Stoplog cannot compute its partition field `{name}`, with the transform {transform}");
            Ok(LayoutField {
                id: *field_id,
                name: name.clone(),
                source_id: *source_id,
                transform: known.ok_or_else(cannot)?,
            })
        };
        Ok(Layout { id: self.spec_id, fields: self.fields.iter().map(field).collect::<Result<_, String>>()? })
    }
}

impl Metadata {
    /// The spec that writers are to use now.
    pub(crate) fn default_spec(&self, schema: &Schema) -> Result<Layout, String> {
        let default = self.partition_specs.iter().find(|spec| spec.spec_id == self.default_spec_id);
        default.ok_or("it has no default partition spec")?.layout(schema)
    }

    /// The spec that parts rows like `layout`.
    pub(crate) fn spec_like(&self, layout: &Layout, schema: &Schema) -> Option<Layout> {
        let specs = self.partition_specs.iter().filter_map(|spec| spec.layout(schema).ok());
        specs.filter(|spec| spec.parts_like(layout)).max_by_key(|spec| spec.id == self.default_spec_id)
    }

    /// The spec for each of the log's layouts that has one, by the layout's id.
    pub fn specs_for(&self, layouts: &[Layout], schema: &Schema) -> BTreeMap<i32, Layout> {
        layouts.iter().filter_map(|layout| Some((layout.id, self.spec_like(layout, schema)?))).collect()
    }

    /// New specs for these layouts, numbered as the catalog will. A field that the table has had keeps its id and name.
    pub(crate) fn new_specs(&self, layouts: &[&Layout]) -> Vec<Layout> {
        let had = self.partition_specs.iter().flat_map(|spec| &spec.fields).filter_map(|field| {
            let transform = read_transform(&field.transform)?;
            Some(LayoutField { id: field.field_id, name: field.name.clone(), source_id: field.source_id, transform })
        });
        let mut known: Vec<_> = had.collect();
        let mut last_id = self.last_partition_id;
        let mut number = |field: &LayoutField| {
            let is_same =
                |other: &&LayoutField| (other.source_id, other.transform) == (field.source_id, field.transform);
            if let Some(same) = known.iter().find(is_same) {
                return same.clone();
            }
            last_id += 1;
            known.push_mut(LayoutField { id: last_id, ..field.clone() }).clone()
        };
        let first_id = self.partition_specs.iter().map(|spec| spec.spec_id + 1).max().unwrap_or(0);
        let numbered = layouts.iter().zip(first_id..);
        numbered.map(|(layout, id)| Layout { id, fields: layout.fields.iter().map(&mut number).collect() }).collect()
    }
}
