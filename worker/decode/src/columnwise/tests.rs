//! The records that users have are regular. That a run gives the right rows is tested with the whole decoder.

use serde_json::{Value, json};
use stoplog_model::schema::Schema;
use stoplog_model::spec::Spec;

use super::*;
use crate::plain;
use crate::unpack::Unpacker;

/// Whether a run takes all of these records, once the decoder has met them.
fn are_regular(mut source: Value, table: Value, records: &[&[u8]]) -> bool {
    (source["connection"], source["topic"]) = (json!("main"), json!("topic"));
    let spec = Spec::from_document(json!({ "name": "table", "source": source, "table": table })).unwrap();
    let mut table = Table::new(&spec, &Schema::default().declare(&spec).unwrap(), 1, Rules::Current);
    let reader = Reader::of_values(&spec, None, Rules::Current).unwrap();
    let mut unpacker = Unpacker { reader, compression: spec.source.compression, split: None, is_debezium: false };
    let values = records.iter().cycle().take(1_000);
    let messages: Vec<_> = values.map(|value| Message { value: Some(value), ..Message::default() }).collect();
    plain::push_many(&mut table, &mut unpacker, &messages, usize::MAX, &mut Vec::new());
    assert_eq!(table.rows.len(), messages.len());
    fill_run(&mut table, &mut unpacker.reader, &messages[..50], usize::MAX);
    std::iter::from_fn(|| table.rows.open_filled()).count() == 50
}

fn is_regular_json(records: &[&str]) -> bool {
    let types =
        [("id", "long"), ("name", "string"), ("tags", "list<string>"), ("place", "struct<x: double, y: double>")];
    let columns: Value = types.iter().map(|(name, ty)| json!({ "name": name, "type": ty })).collect();
    let records: Vec<_> = records.iter().map(|record| record.as_bytes()).collect();
    are_regular(json!({}), json!({ "columns": columns, "on_new_field": "ignore" }), &records)
}

#[test]
fn json_is_regular_in_any_one_order() {
    assert!(is_regular_json(&[r#"{"id":1,"name":"a","tags":["b"],"place":{"x":1.5,"y":2}}"#]));
    assert!(is_regular_json(&["{\"place\": {\"y\": 2, \"x\": 1e3}, \"name\": \"\\u00e9\", \"id\": null}\n"]));
    assert!(is_regular_json(&[r#"{"ignored":{"a":[]},"name":"é","id":"1"}"#]));
    let optional = [r#"{"tags":[],"id":1234567}"#, r#"{"place":{},"id":1234567}"#, r#"{"name":"a","place":null}"#];
    assert!(is_regular_json(&optional));
    assert!(!is_regular_json(&[r#"{"id":1,"name":"some text"}"#, r#"{"name":"some text","id":1}"#]));
    assert!(!is_regular_json(&[r#"{"id":1,"name":"some text","id":2}"#]));
}

#[test]
fn protobuf_is_regular_in_the_order_of_its_numbers() {
    let schema = r#"syntax = "proto3"; message M { int64 id = 1; string name = 2; repeated string tags = 3; }"#;
    let types = [("id", "long"), ("name", "string"), ("tags", "list<string>")];
    let table = json!({ "columns": types.map(|(name, ty)| json!({ "name": name, "type": ty })) });
    let source = json!({ "format": "protobuf", "schema": schema });
    assert!(are_regular(source.clone(), table.clone(), &[b"\x08\x07\x12\x01a\x1a\x01b\x1a\x01c", b"\x12\x01a", b""]));
    assert!(!are_regular(source, table, &[b"\x12\x01a\x08\x07"]));
}
