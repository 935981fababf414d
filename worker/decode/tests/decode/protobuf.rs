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
fn googles_common_files_are_built_in() {
    let names = include_str!("../../src/protobuf/built_in.protos").lines().filter_map(|line| line.strip_prefix("# "));
    let imports: String = names.map(|name| format!("import \"{name}\";")).collect();
    let schema = format!(
        r#"syntax = "proto3"; {imports}
        message M {{
          option (google.api.resource) = {{ type: "shop/M" pattern: "ms/{{m}}" }};
          google.type.PostalAddress to = 1 [(google.api.field_behavior) = REQUIRED];
          google.type.Month month = 2;
        }}
        service S {{ rpc Get(M) returns (M) {{ option (google.api.http) = {{ get: "/m" }}; }} }}"#
    );
    let row = unframed(&schema, None).accept(b"\x0a\x05\x3a\x03Ely\x10\x03").rows().remove(0);
    assert_eq!((&row["to"]["locality"], &row["month"]), (&json!("Ely"), &json!("MARCH")));
}

#[test]
fn an_editions_fields_track_presence_unless_a_feature_says_otherwise() {
    let schema = r#"// A comment first.
        edition = "2023";
        import "google/protobuf/cpp_features.proto";
        option features.utf8_validation = NONE;
        message M {
          reserved old, older; reserved 9, 10 to 12;
          int32 n = 1 [default = 7];
          string s = 2 [features.field_presence = IMPLICIT, features.(pb.cpp).string_type = VIEW];
          repeated int32 l = 3 [features.repeated_field_encoding = EXPANDED];
          Inner inner = 4 [features = { message_encoding: DELIMITED }];
          E e = 5 [features.field_presence = LEGACY_REQUIRED];
          message Inner { int32 reserved = 1; }
        }
        enum E { option features.enum_type = CLOSED; ONE = 1; }"#;
    let full = json!({ "n": 0, "s": "x", "l": [1, 2, 3], "inner": { "reserved": 5 }, "e": "ONE" });
    let rows = unframed(schema, None)
        .accept(b"")
        .accept(b"\x08\0\x12\x01x\x18\x01\x1a\x02\x02\x03\x23\x08\x05\x24\x28\x01")
        .rows();
    assert_eq!(rows, [json!({ "s": "", "l": [] }), full]);
}

#[test]
fn a_files_features_reach_its_fields_but_not_its_maps() {
    let schema = r#"edition = "2024";
        import option "acme/options.proto";
        option features.field_presence = IMPLICIT;
        option features.message_encoding = DELIMITED;
        export message M {
          int32 n = 1 [(acme.unit) = "cm"];
          int32 tracked = 2 [features.field_presence = EXPLICIT];
          Inner inner = 3;
          map<string, Inner> m = 4;
          E e = 5;
          oneof either { int32 left = 6; }
        }
        local message Inner { int32 n = 1; }
        enum E { ZERO = 0; ONE = 1; }"#;
    let full = json!({ "n": 0, "inner": { "n": 0 }, "m": { "k": { "n": 5 } }, "e": "ONE" });
    let rows = unframed(schema, None).accept(b"").accept(b"\x1b\x1c\x22\x07\x0a\x01k\x12\x02\x08\x05\x28\x01").rows();
    assert_eq!(rows, [json!({ "n": 0, "m": {}, "e": "ZERO" }), full]);
}

#[test]
fn check_refuses_a_wrong_file_and_reads_none_from_disk() {
    let checked = |schema: &str, message: Option<&str>| {
        check(&spec(json!({ "format": "protobuf", "schema": schema, "message": message }), json!({})))
    };
    assert_eq!(checked(&format!("\u{feff}// {}\r\n{ORDER_SCHEMA}", "{".repeat(99)), None), Ok(()));
    assert!(checked(ORDER_SCHEMA, Some("Order")).unwrap_err().contains("shop.First"));
    assert!(checked("message M {\n oops }", None).unwrap_err().contains(":2:"));
    assert!(checked("edition = '2023';\nmessage M {\n oops }", None).unwrap_err().contains(":3:"));
    assert!(checked("edition = '2031'; message M {}", None).unwrap_err().contains("2031"));
    assert!(checked(r#"syntax = "proto3";"#, None).unwrap_err().contains("no message"));
    assert!(checked(&"message M { /* } */".repeat(10_000), None).unwrap_err().contains("nested"));
    let on_disk = "tests/decode/data/order.proto";
    assert!(std::fs::exists(on_disk).unwrap());
    assert!(checked(&format!(r#"import "{on_disk}"; message M {{}}"#), None).unwrap_err().contains("not found"));
}
