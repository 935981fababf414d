//! No spec and no record leads to a schema or a partition spec that Iceberg refuses.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, StructArray};
use arrow_buffer::NullBuffer;
use iceberg::spec::{Literal, PartitionSpec, TableMetadata};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;
use stoplog_model::schema::{Field, Layout, LayoutField, PartitionBy, Schema, Transform, Type};
use stoplog_model::spec::Spec;

use crate::rows::{batch, schema, with_column};
use crate::table::{Table, append};

const SEEDS: u64 = 300;
const STEPS: usize = 12;

/// Few, and made to clash: by dots, by letter case, with Iceberg's own names and with those of partition fields.
const NAMES: [&str; 18] = [
    "a",
    "A",
    "b",
    "a.b",
    "A.b",
    "a.b.a",
    "b.a",
    "a_b",
    "a_b_2",
    "a.element",
    "element",
    "a.value.b",
    "a.key",
    "a_day",
    "a_b_day",
    "é",
    "É",
    ".key",
];
const SIMPLE_TYPES: [Type; 4] = [Type::Int, Type::Long, Type::Timestamp, Type::String];

fn name(draw: &mut StdRng) -> &'static str {
    NAMES.choose(draw).unwrap()
}

fn any_type(draw: &mut StdRng, depth: usize) -> Type {
    match draw.random_range(0..if depth < 3 { 8 } else { 3 }) {
        0..3 => SIMPLE_TYPES.choose(draw).unwrap().clone(),
        3 => Type::list(any_type(draw, depth + 1)),
        4 => Type::map(any_type(draw, depth + 1)),
        _ => Type::Struct(any_fields(draw, depth + 1)),
    }
}

fn any_fields(draw: &mut StdRng, depth: usize) -> Vec<Field> {
    (0..draw.random_range(1..4)).map(|_| Field::inferred(name(draw), any_type(draw, depth))).collect()
}

/// None where the spec is refused.
fn any_spec(draw: &mut StdRng) -> Option<Spec> {
    let column = |field: &Field| json!({ "name": field.name, "type": field.ty.to_string() });
    let columns: Vec<_> = any_fields(draw, 0).iter().skip(1).map(column).collect();
    let entry = |_| format!("{}{})", ["day(", "hour(", "identity(", "bucket(2, "].choose(draw).unwrap(), name(draw));
    let partition_by: Vec<_> = (0..2).map(entry).collect();
    let on_new_field = if draw.random_bool(0.8) { "add" } else { "ignore" };
    let table = json!({ "columns": columns, "partition_by": partition_by, "on_new_field": on_new_field });
    let spec = json!({ "name": "t", "source": { "brokers": "127.0.0.1:1", "topic": "t" }, "table": table });
    serde_json::from_value::<Spec>(spec).ok().filter(|spec| spec.validate().is_ok())
}

/// Reading the metadata has put its schemas through the `iceberg` crate's builder. This does so for the rest.
fn assert_valid(metadata: &TableMetadata, schema: &Schema) {
    assert_eq!(schema.untangled(), *schema);
    let current = metadata.current_schema();
    let names = current.field_id_to_name_map();
    assert_eq!(names.len(), schema.last_field_id as usize);
    let folded: BTreeSet<_> = names.values().map(|name| name.to_lowercase()).collect();
    assert_eq!(folded.len(), names.len());
    for spec in metadata.partition_specs_iter() {
        let fields = spec.fields().iter().map(|field| field.clone().into_unbound());
        PartitionSpec::builder(current.clone()).add_unbound_fields(fields).unwrap().build().unwrap();
    }
    let fields = || metadata.partition_specs_iter().flat_map(|spec| spec.fields());
    let ids: BTreeSet<_> = fields().map(|field| field.field_id).collect();
    assert_eq!(fields().map(|field| field.name.to_lowercase()).collect::<BTreeSet<_>>().len(), ids.len());
}

#[tokio::test]
async fn any_specs_and_records_give_a_table_that_iceberg_takes() {
    let mut nested_layouts = 0;
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (mut draw, mut table) = (StdRng::seed_from_u64(seed), Table::new("n:long"));
        let mut partition_by: Vec<PartitionBy> = Vec::new();
        for _ in 0..STEPS {
            let mut schema = Schema::clone(&table.next.schema);
            if draw.random_bool(0.4) {
                schema = schema.extend_for(&partition_by, &any_fields(&mut draw, 0));
            } else if let Some(spec) = any_spec(&mut draw)
                && let Ok(declared) = schema.declare(&spec)
            {
                (schema, partition_by) = (declared, spec.table.partition_by);
            }
            let layout = Layout::resolve(&partition_by, &schema, &table.next.layouts);
            nested_layouts += usize::from(layout.is_nested(&schema));
            (table.next.layout, table.next.schema) = (layout.id, Arc::new(schema));
            if !table.next.layouts.contains(&layout) {
                table.next.layouts.push(layout);
            }
            table.commit([]).await;
            assert_valid(&table.metadata().await, &table.next.schema);
        }
    }
    assert!(nested_layouts > 0);
}

#[tokio::test]
async fn a_member_of_a_null_struct_is_in_the_null_partition() {
    let mut table = Table::new("n:long, meta:struct<ts:timestamp>");
    table.partition_by(&["day(meta.ts)"]);
    let rows = batch(&table.next.schema, [30, 50]);
    let (fields, members, _) = rows["meta"].as_struct().clone().into_parts();
    assert_eq!(members[0].null_count(), 0);
    let rows = with_column(&rows, "meta", StructArray::new(fields, members, Some(NullBuffer::from(vec![true, false]))));
    let segments = table.upload_batch(&rows).await;
    table.commit([append(&segments)]).await;
    let values = table.live().await.into_iter().map(|entry| entry.data_file().partition().fields().to_vec());
    assert_eq!(values.collect::<Vec<_>>(), [[Some(Literal::date(1))], [None]]);
}

#[tokio::test]
async fn a_schema_that_the_first_release_tangled_is_projected_and_then_partitioned_by_the_member() {
    let mut table = Table::new("n:long");
    let mut tangled = schema("n:long, placeholder:timestamp, meta:struct<ts:timestamp>");
    tangled.fields[1] = Field { id: 2, ..Field::inferred("meta.ts", Type::Timestamp) };
    let by_placeholder = LayoutField { id: 1_000, name: "meta.ts_day".into(), source_id: 2, transform: Transform::Day };
    table.next.layouts.push(Layout { id: 1, fields: vec![by_placeholder] });
    (table.next.schema, table.next.layout) = (Arc::new(tangled), 1);
    table.publish([1]).await;

    table.next.schema = Arc::new(table.next.schema.untangled());
    table.partition_by(&["day(meta.ts)"]);
    table.publish([2]).await;
    let metadata = table.metadata().await;
    assert_valid(&metadata, &table.next.schema);
    let ids = ["meta_ts", "meta.ts"].map(|name| metadata.current_schema().field_id_by_name(name));
    assert_eq!((ids, metadata.default_partition_spec().fields()[0].source_id), ([Some(2), Some(4)], 4));
    assert_eq!(table.live().await.len(), 2);
}
