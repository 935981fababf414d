//! Records that are too large, or that would grow too large.

use prost_reflect::prost::encoding::encode_varint;
use serde_json::{Value, json};
use stoplog_decode::{CUT_BYTES, Pushed, RECORD_BYTES_MAX, cut, dead_letters};
use stoplog_model::message::{Header, Message};

use crate::avro::record;
use crate::task::{Task, columns, message};

const TOO_LARGE: &str = "too large as a row";

fn varint(number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(number, &mut bytes);
    bytes
}

/// An Avro array of this many items, which are all `item`.
fn array(count: usize, item: &[u8]) -> Vec<u8> {
    [varint(2 * count as u64), item.repeat(count), vec![0]].concat()
}

fn avro_array(items: Value, table: Value) -> Task {
    Task::new(json!({ "format": "avro", "schema": record(json!({ "v": { "type": "array", "items": items } })) }), table)
}

#[test]
fn a_record_past_the_limit_keeps_its_place_its_size_and_its_start() {
    let mut value = vec![0; 400_000_000];
    value[..5].copy_from_slice(b"first");
    let headers = vec![Header { key: b"h", value: Some(b"1") }];
    let record = Message { partition: 2, key: Some(b"k"), headers, ..message(7, &value) };
    let mut decoder = Task::new(json!({ "format": "raw" }), json!({})).decoder;
    let Pushed::Bad(reason) = decoder.push(&record) else { panic!("it is bad") };
    assert!(reason.contains("400000000 bytes") && reason.contains("64 MiB"), "{reason}");
    decoder.reject(&record, &reason);
    assert!(decoder.buffered_bytes() < 2 * CUT_BYTES);

    // A retry stores it again as it is.
    for _ in 0..2 {
        let batch = decoder.take_dead_letters().unwrap();
        let [letter] = &dead_letters(&batch).unwrap()[..] else { panic!("there is one") };
        let kept = &letter.message;
        assert_eq!((kept.partition, kept.offset, kept.key, kept.headers.len()), (2, 7, record.key, 1));
        assert_eq!((letter.bytes, letter.is_cut, letter.reason), (value.len(), true, reason.as_str()));
        assert!(kept.value == Some(&value[..CUT_BYTES]) && kept.value == cut(&record).value);
        decoder.reject(kept, letter.reason);
    }
}

#[test]
fn a_key_or_a_header_counts_towards_the_limit() {
    let large = vec![0; RECORD_BYTES_MAX];
    let table = json!({ "columns": columns(&["a long"]), "include": ["key", "headers"] });
    let mut decoder = Task::new(json!({}), table).decoder;
    let headers = vec![Header { key: b"h", value: Some(&large) }];
    for record in [Message { key: Some(&large), ..message(0, b"{}") }, Message { headers, ..message(1, b"{}") }] {
        assert!(matches!(decoder.push(&record), Pushed::Bad(_)));
        decoder.reject(&record, "some other reason");
    }
    decoder.reject(&message(2, &large), "it is just small enough to keep");
    let batch = decoder.take_dead_letters().unwrap();
    let found: Vec<_> = dead_letters(&batch).unwrap().iter().map(|letter| (letter.bytes, letter.is_cut)).collect();
    assert_eq!(found, [(2, true), (2, true), (RECORD_BYTES_MAX, false)]);
}

#[test]
fn a_run_of_avro_nulls_is_refused_before_it_fills_wide_columns() {
    let members: Vec<_> = (0..100).map(|n| format!("m{n}:long")).collect();
    let wide = json!({ "columns": columns(&[&format!("v list<struct<{}>>", members.join(","))]) });
    let mut task = avro_array(json!("null"), wide);
    task.accept(array(1_000, &[]));
    assert!(task.refuse(array(100_000, &[])).contains(TOO_LARGE));
    assert!(task.refuse(varint(1 << 41)).contains("claims more values"));

    let nested = json!({ "type": "array", "items": "null" });
    assert!(avro_array(nested, json!({})).refuse(array(1_000, &array(10_000, &[]))).contains("claims more values"));
}

#[test]
fn text_that_a_byte_stands_for_is_counted() {
    let symbol = "S".repeat(100_000);
    let mut avro = avro_array(json!({ "type": "enum", "name": "E", "symbols": [symbol] }), json!({}));
    assert!(avro.refuse(array(30_000, &[0])).contains(TOO_LARGE));
    avro.accept(array(10, &[0]));
    assert!(avro.decoder.buffered_bytes() >= 10 * symbol.len());

    let schema = format!(r#"syntax = "proto3"; message M {{ repeated E v = 1; }} enum E {{ {symbol} = 0; }}"#);
    let mut protobuf = Task::new(json!({ "format": "protobuf", "schema": schema }), json!({}));
    assert!(protobuf.refuse([vec![10], varint(30_000), vec![0; 30_000]].concat()).contains(TOO_LARGE));
}

#[test]
fn a_large_protobuf_record_is_measured_before_it_is_decoded() {
    let schema = r#"syntax = "proto3"; message M { repeated int32 v = 1; repeated M m = 2; bytes b = 3; }"#;
    let mut task = Task::new(json!({ "format": "protobuf", "schema": schema }), json!({}));
    let field = |key: u8, length: usize| [vec![key], varint(length as u64), vec![0; length]].concat();
    // Its last byte is malformed, which the decoder itself would have said.
    assert!(task.refuse([field(10, 6 << 20), vec![0xff]].concat()).contains(TOO_LARGE));
    assert!(task.refuse([[18, 2, 8, 1].repeat(1 << 19), vec![0xff]].concat()).contains(TOO_LARGE));
    task.accept([field(26, 8 << 20), field(10, 1_000)].concat());
}
