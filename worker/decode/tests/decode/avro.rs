//! Avro with a schema in the spec.

use apache_avro::types::Value as Datum;
use serde_json::{Value, json};
use stoplog_decode::check;

use crate::task::{Task, columns, spec};

pub const ORDER_SCHEMA: &str = include_str!("data/order.avsc");

/// Written by `AvroSerializer` of the confluent-kafka Python package.
pub const ORDER: &[u8] = include_bytes!("data/order.avro.bin");

/// A record schema with these fields.
pub fn record(fields: Value) -> String {
    let fields = fields.as_object().unwrap().iter().map(|(name, ty)| json!({ "name": name, "type": ty }));
    json!({ "type": "record", "name": "R", "fields": fields.collect::<Value>() }).to_string()
}

pub fn encode(schema: &str, fields: Vec<(&str, Datum)>) -> Vec<u8> {
    let datum = Datum::Record(fields.into_iter().map(|(name, value)| (name.into(), value)).collect());
    apache_avro::to_avro_datum(&apache_avro::Schema::parse_str(schema).unwrap(), datum).unwrap()
}

fn unframed(schema: &str) -> Task {
    Task::new(json!({ "format": "avro", "schema": schema }), json!({}))
}

#[test]
fn a_confluent_record_of_every_kind() {
    let mut task = Task::new(json!({ "format": "avro", "schema": ORDER_SCHEMA, "framed": true }), json!({}));
    let row = json!({
        "id": i64::MAX, "at": "2026-03-31T03:17:37.260514Z", "day": "2026-03-31", "price": "-12.34", "tax": "0.005",
        "either": { "string": "two" }, "state": "PAID", "points": [{ "x": 1.5 }, { "x": -2.0 }], "flags": { "a": true },
        "token": "0102", "nothing": "{}", "parent": { "next": r#"{"next":null}"# },
    });
    // `note` is an explicit null, whatever its default.
    assert_eq!(task.accept(ORDER).rows(), [row]);
    let expected = [
        "id long",
        "at timestamp",
        "day date",
        "price decimal(10,2)",
        "tax decimal(9,3)",
        "note string",
        "either struct<long:long,string:string,Point:struct<x:float>>",
        "state string",
        "points list<struct<x:float>>",
        "flags map<string,boolean>",
        "token binary",
        "nothing json",
        "parent struct<next:json>",
    ];
    assert_eq!(task.columns(), expected);
    (0..ORDER.len()).for_each(|length| drop(task.refuse(&ORDER[..length])));
    assert!(task.refuse([ORDER, &[0]].concat()).contains("bytes follow"));
    assert!(task.refuse("{}").contains("Confluent header"));
}

#[test]
fn declared_columns_pick_and_convert() {
    let declared = ["id string", "either string", "price double", "text string at", "points json", "a boolean flags.a"];
    let source = json!({ "format": "avro", "schema": ORDER_SCHEMA, "framed": true });
    let row = json!({
        "id": i64::MAX.to_string(), "either": "two", "price": -12.34, "text": "2026-03-31T03:17:37.260514Z",
        "points": r#"[{"x":1.5},{"x":-2}]"#, "a": true,
    });
    assert_eq!(Task::new(source.clone(), json!({ "columns": columns(&declared) })).accept(ORDER).rows(), [row]);
    let reason = Task::new(source, json!({ "columns": columns(&["id int"]) })).refuse(ORDER);
    assert_eq!(reason, "column `id`: expected int, but a number at byte 5 does not fit");
}

#[test]
fn further_logical_types() {
    let logical = |ty, logical| json!({ "type": ty, "logicalType": logical });
    let schema = record(json!({
        "millis": logical("long", "local-timestamp-millis"),
        "nanos": logical("long", "timestamp-nanos"),
        "id": { "type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid" },
        "wide": { "type": "bytes", "logicalType": "decimal", "precision": 76, "scale": 38 },
        "invalid": { "type": "bytes", "logicalType": "decimal", "precision": 1, "scale": 2 },
    }));
    let bytes = [&[2, 1][..], &[0xab; 16], &[34, 1], &[0; 16], &[2, 7]].concat();
    let row = json!({
        "millis": "1970-01-01T00:00:00.001Z", "nanos": "1969-12-31T23:59:59.999999Z",
        "id": "abababab-abab-abab-abab-abababababab", "wide": "3.40282366920938463463374607431768211456",
        "invalid": "07", "_rescued": r#"{"nanos":"1969-12-31T23:59:59.999999999Z"}"#,
    });
    assert_eq!(unframed(&schema).accept(bytes).rows(), [row]);
}

/// A record with one integer, of a type that Kafka Connect names.
fn connect(name: &str, value: Datum, table: Value) -> Task {
    let ty = if matches!(value, Datum::Int(_)) { "int" } else { "long" };
    let schema = record(json!({ "d": ["null", { "type": ty, "connect.name": name }] }));
    let mut task = Task::new(json!({ "format": "avro", "schema": schema }), table);
    task.accept(encode(&schema, vec![("d", Datum::Union(1, Box::new(value)))]));
    task
}

#[test]
fn a_unit_that_the_schema_names_beats_a_guess() {
    let cases = [
        ("io.debezium.time.Date", Datum::Int(20_513), "d date", "2026-03-01T00:00:00Z"),
        ("org.apache.kafka.connect.data.Date", Datum::Int(-1), "d date", "1969-12-31T00:00:00Z"),
        ("io.debezium.time.Timestamp", Datum::Long(86_400_000), "d timestamp", "1970-01-02T00:00:00Z"),
        ("org.apache.kafka.connect.data.Timestamp", Datum::Long(1), "d timestamp", "1970-01-01T00:00:00.001Z"),
        ("io.debezium.time.MicroTimestamp", Datum::Long(86_400_000_000), "d timestamp", "1970-01-02T00:00:00Z"),
        ("io.debezium.time.NanoTimestamp", Datum::Long(86_400_000_000_000), "d timestamp", "1970-01-02T00:00:00Z"),
    ];
    for (name, value, inferred, instant) in cases {
        assert_eq!(connect(name, value.clone(), json!({})).columns(), [inferred]);
        assert_eq!(connect(name, value, json!({ "partition_by": ["month(d)"] })).rows(), [json!({ "d": instant })]);
    }
    let of_day = |table| connect("io.debezium.time.MicroTime", Datum::Long(1_774_927_057), table).rows();
    assert_eq!(of_day(json!({})), [json!({ "d": 1_774_927_057 })]);
    assert_eq!(of_day(json!({ "partition_by": ["day(d)"] })), [json!({ "_rescued": r#"{"d":1774927057}"# })]);
}

#[test]
fn a_named_unit_changes_no_other_column() {
    let mut declared = columns(&["i int d", "s string d", "f double d", "j json d", "day date d", "t timestamp d"]);
    declared[5]["unit"] = json!("s");
    let row = json!({ "i": 2, "s": "2", "f": 2.0, "j": "2", "day": "1970-01-03", "t": "1970-01-01T00:00:02Z" });
    assert_eq!(connect("io.debezium.time.Date", Datum::Int(2), json!({ "columns": declared })).rows(), [row]);
}

#[test]
fn a_schema_need_not_be_a_record() {
    assert_eq!(unframed(r#""string""#).accept(b"\x02x").rows(), [json!({ "value": "x" })]);
    // Two blocks, the first with its size in bytes.
    let blocks = [3, 4, 2, 4, 2, 6, 0];
    assert_eq!(unframed(r#"{"type":"array","items":"int"}"#).accept(blocks).rows(), [json!({ "value": [1, 2, 3] })]);
    let events = r#"[{"type":"record","name":"a.Made","fields":[{"name":"n","type":"int"}]}, "string"]"#;
    assert_eq!(unframed(events).accept([0, 2]).rows(), [json!({ "Made": { "n": 1 } })]);
}

#[test]
fn lengths_and_counts_are_checked() {
    let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    for ty in [json!("bytes"), json!("int"), json!({ "type": "array", "items": "null" }), json!(["null", "int"])] {
        unframed(&record(json!({ "v": ty }))).refuse(huge);
    }
    unframed(r#""string""#).refuse([1]);
    unframed(r#""string""#).refuse([2, 0xff]);
    unframed(r#""boolean""#).refuse([2]);
    unframed(r#""long""#).refuse([[0xff; 9].as_slice(), &[2]].concat());
    assert!(unframed(&record(json!({ "next": ["null", "R"] }))).refuse([2; 100_000]).contains("nested"));
    assert!(unframed(&record(json!({ "a": "R", "b": "R" }))).refuse([]).contains("nested"));
}

#[test]
fn check_refuses_a_schema_that_does_not_parse() {
    let checked = |schema: &str| check(&spec(json!({ "format": "avro", "schema": schema }), json!({})));
    assert_eq!(checked(&format!("\u{feff}{ORDER_SCHEMA}")), Ok(()));
    assert_eq!(
        checked(&record(json!({ "a": "lng" }))),
        Err("source.schema: `a`: the type `lng` is not defined".into())
    );
    for wrong in ["", "{}", "7", r#"[["int"]]"#, r#"["int","int"]"#, r#"{"type":"record","name":"R"}"#] {
        assert!(checked(wrong).is_err(), "{wrong}");
    }
    assert!(check(&spec(json!({ "format": "avro", "framed": false }), json!({}))).is_err());
}
