//! What `partition_by` refers to, the names that it must not tangle, and its warnings.

use serde_json::{Value, json};
use stoplog_model::Time;
use stoplog_model::schema::{Field, Layout, PartitionBy, Schema, Type, partition_warnings};
use stoplog_model::segment::TablePartition;
use stoplog_model::spec::Spec;

fn spec(table: Value) -> Spec {
    let source = json!({ "brokers": "127.0.0.1:1", "topic": "t" });
    serde_json::from_value(json!({ "name": "t", "source": source, "table": table })).expect("a valid spec")
}

fn member(outer: &str, name: &str, ty: Type) -> Field {
    Field::inferred(outer, Type::Struct(vec![Field::inferred(name, ty)]))
}

/// The schema and the layout of a new table after one record.
fn after(spec: &Spec, found: &[Field]) -> (Schema, Layout) {
    let schema = Schema::default().declare(spec).expect("valid columns").extend_for(&spec.table.partition_by, found);
    let layout = Layout::resolve(&spec.table.partition_by, &schema, &[Layout::default()]);
    (schema, layout)
}

fn columns(schema: &Schema) -> Vec<String> {
    let from_records = schema.fields.iter().filter(|field| field.path().is_some());
    from_records.map(|field| format!("{} {}", field.name, field.ty)).collect()
}

#[test]
fn the_first_record_says_whether_a_dotted_name_is_a_member_or_a_key() {
    let spec = spec(json!({ "partition_by": ["day(meta.ts)"] }));
    let (nested, layout) = after(&spec, &[member("meta", "ts", Type::Long)]);
    assert_eq!(columns(&nested), ["meta struct<ts:timestamp>"]);
    assert!(layout.is_nested(&nested) && spec.table.partition_by[0].is_nested(&nested));
    assert_eq!(layout.fields[0].source_id, nested.source("meta.ts").unwrap().id);

    let (flat, layout) = after(&spec, &[Field::inferred("meta.ts", Type::Long)]);
    assert_eq!(columns(&flat), ["meta.ts timestamp"]);
    assert!(layout.fields.len() == 1 && !layout.is_nested(&flat));
}

#[test]
fn a_record_gives_way_to_a_declared_name_and_a_spec_that_clashes_is_refused() {
    let dotted = spec(json!({ "columns": [{ "name": "a.b", "type": "int" }], "on_new_field": "add" }));
    assert_eq!(columns(&after(&dotted, &[member("a", "b", Type::Long)]).0), ["a.b int", "a struct<b_2:long>"]);

    let (inferred, _) = after(&spec(json!({})), &[member("a", "b", Type::Long)]);
    assert!(inferred.declare(&dotted).unwrap_err().starts_with("`a.b` would be the name of two fields"));
}

#[test]
fn an_entry_that_parts_nothing_is_named() {
    let warnings = |table: Value, found: &[Field], untils: &[Option<Time>]| {
        let spec = spec(table);
        let (schema, layout) = if untils.is_empty() { Default::default() } else { after(&spec, found) };
        let partitions = untils.iter().map(|until| TablePartition { layout: layout.id, digest: 1, until: *until });
        partition_warnings(&spec, &schema, &layout, partitions).join("\n").replace("table.partition_by: ", "")
    };
    let by = |entry: &str| json!({ "partition_by": [entry] });
    let found = [Field::inferred("time", Type::Timestamp), member("meta", "kind", Type::String)];
    assert_eq!(warnings(by("day(tiem)"), &found, &[None]), "no record has had `tiem`; did you mean `time`?");
    assert_eq!(warnings(by("meta.knid"), &found, &[None]), "no record has had `meta.knid`; did you mean `meta.kind`?");
    assert!(warnings(by("country"), &found, &[None]).starts_with("no record has had `country`; until one does"));
    assert_eq!(warnings(by("day(time)"), &found, &[None, Some(Time(1))]), "");
    assert_eq!(warnings(by("day(tiem)"), &[], &[]), "");

    let declaring = |entry: &str| {
        let columns = json!([{ "name": "time", "type": "timestamp" }, { "name": "times", "type": "int" }]);
        json!({ "partition_by": [entry], "columns": columns, "on_new_field": "add" })
    };
    assert_eq!(warnings(declaring("day(tiem)"), &[], &[]), "the spec does not declare `tiem`; did you mean `time`?");
    assert_eq!(warnings(declaring("day(time)"), &[], &[]), "");
}

#[test]
fn an_entry_reads_back_as_it_is_stored_or_is_refused() {
    for text in ["a", "a(b", "a)", "identity(a(b))", "bucket(a, 4)", "day( meta.ts )"] {
        let by: PartitionBy = text.parse().unwrap();
        assert_eq!(by.to_string().parse(), Ok(by));
    }
    for text in ["day(time), country", "country, day(time)", "day(a), hour(b)"] {
        assert!(text.parse::<PartitionBy>().is_err(), "{text}");
    }
}

#[test]
fn a_huge_type_is_refused_in_a_few_words() {
    let members: Vec<_> = (0..100_000).map(|number| format!("f{number}:int")).collect();
    let declare = |ty: String| {
        let ty: Type = ty.parse()?;
        Schema::default().declare(&spec(json!({ "columns": [{ "name": "s", "type": ty.to_string() }] })))
    };
    let long = "x".repeat(100_000);
    let types = [members.join(","), format!("{long}:int"), format!("a:{long}"), long];
    let errors = types.map(|inside| declare(format!("struct<{inside}>")).unwrap_err());
    assert_eq!(errors[0], "the table would have more than 2000 fields");
    assert!(errors.iter().all(|error| error.len() < 300));
}
