//! Protobuf with a schema in the spec.

use serde_json::{Value, json};
use stoplog_decode::check;

use crate::task::{Task, spec};

pub const ORDER_SCHEMA: &str = include_str!("data/order.proto");

/// A `shop.Outer.Order`, written by `ProtobufSerializer` of the confluent-kafka Python package.
pub const ORDER: &[u8] = include_bytes!("data/order.protobuf.bin");

/// The schema id, and the indexes 3 and 1.
const ORDER_HEADER_BYTES: usize = 8;

fn order() -> Value {
    json!({
        "id": u64::MAX.to_string(), "change": -3, "state": "PAID", "weights": [1.5, -2.0],
        "names": { "-1": "a", "2": "b" }, "nothing": "{}",
        "tree": { "label": "r", "children": [r#"{"label":"l","children":[]}"#] },
        "at": "2026-03-31T03:17:37.260514Z", "took": "-1.500000000", "count": 0,
        "extra": r#"{"k":[1,"x",null,{"t":true}]}"#, "token": "0102", "crc": u32::MAX,
    })
}

fn unframed(schema: &str, message: Option<&str>) -> Task {
    Task::new(json!({ "format": "protobuf", "schema": schema, "message": message }), json!({}))
}

#[test]
fn the_header_names_a_message_that_is_not_first_in_its_file() {
    let mut task = Task::new(json!({ "format": "protobuf", "schema": ORDER_SCHEMA, "framed": true }), json!({}));
    assert_eq!(task.accept(ORDER).rows(), [order()]);
    let expected = [
        "id decimal(20,0)",
        "change int",
        "note string",
        "state string",
        "weights list<double>",
        "names map<string,string>",
        "nothing json",
        "tree struct<label:string,children:list<json>>",
        "at timestamp",
        "took decimal(21,9)",
        "count long",
        "extra json",
        "card string",
        "token binary",
        "crc long",
    ];
    assert_eq!(task.columns(), expected);
    assert_eq!(task.accept(b"\0\0\0\0\x01\0\x0a\x01x").rows(), [json!({ "wrong": "x" })]);
    assert!(task.refuse(b"\0\0\0\0\x01\x02\x08").contains("names a message"));
    assert!(task.refuse(b"\0\0\0\0\x01\x04\x02").contains("message indexes"));
    assert!(task.refuse(&ORDER[..ORDER.len() - 1]).contains("shop.Outer.Order"));
}

#[test]
fn the_spec_names_the_message_of_unframed_records() {
    for name in ["shop.Outer.Order", "Outer.Order"] {
        assert_eq!(unframed(ORDER_SCHEMA, Some(name)).accept(&ORDER[ORDER_HEADER_BYTES..]).rows(), [order()]);
    }
    assert_eq!(unframed(ORDER_SCHEMA, None).accept(b"\x0a\x01x").rows(), [json!({ "wrong": "x" })]);
    assert_eq!(unframed(ORDER_SCHEMA, Some("Nothing")).accept(b"").rows(), [json!({})]);
}

#[test]
fn an_absent_field_is_null_only_if_it_has_presence() {
    let row = json!({ "id": "0", "change": 0, "state": "NEW", "weights": [], "names": {}, "crc": 0 });
    assert_eq!(unframed(ORDER_SCHEMA, Some("Outer.Order")).accept(b"").rows(), [row]);
}

#[test]
fn what_the_schema_does_not_know_is_kept() {
    let mut task = unframed(r#"syntax = "proto3"; enum E { A = 0; } message M { E e = 1; }"#, None);
    assert_eq!(task.accept([8, 7, 16, 1]).rows(), [json!({ "e": "7", "_rescued": r#"{"_unknown_fields":"EAE="}"# })]);
}

#[test]
fn confluent_imports_are_built_in() {
    let schema = r#"syntax = "proto3";
        import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "google/type/date.proto";
        import "google/type/decimal.proto"; import "google/type/fraction.proto"; import "google/type/latlng.proto";
        import "google/type/money.proto"; import "google/type/timeofday.proto"; import "google/type/dayofweek.proto";
        message M {
          confluent.type.Decimal price = 1 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];
          google.type.Date day = 2;
        }"#;
    assert_eq!(unframed(schema, None).accept([10, 5, 10, 1, 0x85, 24, 2]).rows(), [json!({ "price": "-1.23" })]);
}

#[test]
fn check_refuses_a_wrong_file_and_reads_none_from_disk() {
    let checked = |schema: &str, message: Option<&str>| {
        check(&spec(json!({ "format": "protobuf", "schema": schema, "message": message }), json!({})))
    };
    assert_eq!(checked(&format!("\u{feff}// {}\r\n{ORDER_SCHEMA}", "{".repeat(99)), None), Ok(()));
    assert!(checked(ORDER_SCHEMA, Some("Order")).unwrap_err().contains("shop.First"));
    assert!(checked("message M {\n oops }", None).unwrap_err().contains(":2:"));
    assert!(checked(r#"syntax = "proto3";"#, None).unwrap_err().contains("no message"));
    assert!(checked(&"message M { /* } */".repeat(10_000), None).unwrap_err().contains("nested"));
    let on_disk = "tests/decode/data/order.proto";
    assert!(std::fs::exists(on_disk).unwrap());
    assert!(checked(&format!(r#"import "{on_disk}"; message M {{}}"#), None).unwrap_err().contains("not found"));
}
