//! What comes with a record's value: coordinates, keys, headers, tombstones and dead letters.

use serde_json::json;
use stoplog_decode::{Decoder, Pushed, dead_letters};
use stoplog_model::message::{Header, Message};
use stoplog_model::schema::Schema;

use crate::task::{Task, columns, message, rows, spec};

fn full(value: Option<&[u8]>) -> Message<'_> {
    let headers = vec![Header { key: b"h", value: Some(b"\x01") }, Header { key: b"h", value: None }];
    Message {
        partition: 3,
        offset: 9,
        timestamp: Some(1_774_927_057_260),
        key: Some(b"\xff"),
        value,
        headers,
        omitted: 0,
    }
}

#[test]
fn a_decoder_can_move_to_its_thread() {
    fn is_send<T: Send>() {}
    is_send::<Decoder>();
}

#[test]
fn garbage_between_two_good_records_is_one_dead_letter() {
    let mut task = Task::declaring(&["a long"]);
    let garbage = full(Some(b"{\"a\":2,\x00"));
    task.accept(r#"{"a":1}"#);
    let Pushed::Bad(reason) = task.decoder.push(&garbage) else { panic!("it is bad") };
    task.decoder.reject(&garbage, &reason);
    task.decoder.set_epoch(2);
    task.decoder.reject(&message(10, b""), "empty");
    task.accept(r#"{"a":3}"#);
    assert_eq!(task.decoder.buffered_records(), 4);
    assert_eq!(task.rows(), [json!({ "a": 1 }), json!({ "a": 3 })]);

    let batch = task.decoder.take_dead_letters().unwrap();
    assert_eq!(batch.schema(), Schema::dead_letters().to_arrow());
    assert_eq!((task.decoder.buffered_records(), task.decoder.buffered_bytes()), (0, 0));
    let read =
        |batch| dead_letters(batch).unwrap().into_iter().map(|it| (format!("{:?}", it.message), it.epoch, it.reason));
    let expected = [(format!("{garbage:?}"), 1, reason.as_str()), (format!("{:?}", message(10, b"")), 2, "empty")];
    let second = batch.slice(1, 1);
    assert_eq!(read(&batch).collect::<Vec<_>>(), expected);
    assert_eq!(read(&second).collect::<Vec<_>>(), expected[1..]);
    assert!(dead_letters(&batch.project(&[0, 1]).unwrap()).is_err());
}

#[test]
fn a_tombstone_is_counted_by_default() {
    let mut task = Task::declaring(&["a long"]);
    assert_eq!(task.decoder.push(&full(None)), Pushed::Tombstone);
    assert!(task.decoder.take_rows().is_none() && !task.decoder.wants_headers());
}

#[test]
fn keys_headers_and_tombstones_are_stored_on_request() {
    let table = json!({ "columns": columns(&["a long"]), "include": ["key", "headers"], "tombstones": "row" });
    let mut decoder = Task::new(json!({}), table).decoder;
    assert!(decoder.wants_headers());
    assert_eq!(decoder.push(&full(None)), Pushed::Row);
    assert_eq!(decoder.push(&message(10, br#"{"a":1}"#)), Pushed::Row);
    let tombstone = json!({
        "_partition": 3, "_offset": 9, "_timestamp": "2026-03-31T03:17:37.260Z", "_epoch": 1, "_key": "ff",
        "_headers": [{ "key": "h", "value": "01" }, { "key": "h" }], "_tombstone": true,
    });
    let row = json!({ "a": 1, "_partition": 0, "_offset": 10, "_epoch": 1, "_headers": [], "_tombstone": false });
    assert_eq!(rows(&decoder.take_rows().unwrap()), [tombstone, row]);
}

#[test]
fn a_declared_column_may_come_from_beside_the_value() {
    let declared = [
        "at timestamp [kafka].timestamp",
        "millis long [kafka].timestamp",
        "k string [kafka].key",
        "topic string [kafka].topic",
        "place long [kafka].offset",
        "h int [kafka].header.h",
        "absent string [kafka].header.other",
    ];
    let mut task = Task::declaring(&declared);
    assert!(task.decoder.wants_headers());
    let headers = vec![Header { key: b"h", value: Some(b"1") }, Header { key: b"h", value: Some(b"2") }];
    let value = br#"{"[kafka]":{"key":"not this"}}"#;
    assert_eq!(task.decoder.push(&Message { key: Some(b"k"), headers, ..full(Some(value)) }), Pushed::Row);
    let reason = "column `k`: expected string, but what Kafka gives, bytes, does not fit";
    assert_eq!(task.decoder.push(&full(Some(b"{}"))), Pushed::Bad(reason.into()));
    let at = "2026-03-31T03:17:37.260Z";
    let row = json!({ "at": at, "millis": 1_774_927_057_260_i64, "k": "k", "topic": "topic", "place": 9, "h": 2 });
    assert_eq!(task.rows(), [row]);
}

#[test]
fn raw_keeps_the_bytes() {
    let mut task = Task::new(json!({ "format": "raw" }), json!({}));
    assert_eq!(task.accept(b"\x00\xff").accept(b"").rows(), [json!({ "value": "00ff" }), json!({ "value": "" })]);
}

#[test]
fn a_retired_column_stays_null() {
    let mut task = Task::declaring(&["a long", "s struct<x:long,y:list<long>>"]);
    task.schema = task.schema.declare(&spec(json!({}), json!({ "columns": columns(&["s struct<x:long>"]) }))).unwrap();
    task.decoder.set_schema(&task.schema);
    assert_eq!(task.accept(r#"{"a":1,"s":{"x":2,"y":[3]}}"#).rows(), [json!({ "s": { "x": 2 } })]);
}
