//! Records as producers send them: split, compressed, in an envelope, with keys to decode, or with a schema id elsewhere.

use std::io::Write;

use serde_json::{Value, json};
use stoplog_config::Secret;
use stoplog_config::connection::Registry;
use stoplog_decode::Pushed::{Bad, Filtered, Row, Split, Tombstone};
use stoplog_decode::{INFLATED_BYTES_MAX, Pushed};
use stoplog_model::message::{Header, Message};
use stoplog_model::spec::ITEMS_MAX;

use crate::avro::record;
use crate::registry::{Mock, framed};
use crate::task::{Task, columns, message};

fn is_bad(pushed: &Pushed, words: &str) -> bool {
    matches!(pushed, Bad(reason) if reason.contains(words))
}

fn with_header<'a>(value: &'a [u8], key: &'a str, header: &'a [u8]) -> Message<'a> {
    Message { headers: vec![Header { key: key.as_bytes(), value: Some(header) }], ..message(0, value) }
}

#[test]
fn lines_become_rows_or_one_dead_letter() {
    let mut task = Task::new(json!({ "split": "lines" }), json!({ "where": "n <> 0" }));
    let outcomes =
        task.push_run(&["{\"n\":1}\r\n\n{\"n\":0,\"x\":1}\n{\"n\":2.5}\n", "{\"n\":3}\n{\"n\":", " \n", "{\"n\":0}"]);
    assert!(is_bad(&outcomes[1], "item 1: not JSON"), "{outcomes:?}");
    assert_eq!([&outcomes[..1], &outcomes[2..]].concat(), [Split(2), Filtered, Filtered]);
    assert_eq!(task.rows(), [json!({ "_item": 0, "n": 1.0 }), json!({ "_item": 2, "n": 2.5 })]);

    let mut raw = Task::new(json!({ "split": "lines", "format": "raw" }), json!({}));
    assert_eq!(raw.push_run(&["a\r\nb"]), [Split(2)]);
    assert_eq!(raw.rows(), [json!({ "value": "61", "_item": 0 }), json!({ "value": "62", "_item": 1 })]);
}

#[test]
fn an_array_is_split_at_the_top_or_at_a_path_in_any_format() {
    let mut task = Task::new(json!({ "split": "array" }), json!({ "columns": columns(&["n int"]) }));
    let outcomes =
        task.push_run(&[r#"[{"n":1},{"n":2}]"#, r#"{"n":3}"#, "[]", r#"[{"n":4},5]"#, r#"[{"n":6}] x"#, "1"]);
    assert_eq!(outcomes[..3], [Split(2), Row, Filtered]);
    assert!(is_bad(&outcomes[3], "item 1: ") && is_bad(&outcomes[4], "not JSON") && is_bad(&outcomes[5], "an array"));
    assert_eq!(task.rows().iter().map(|row| row["n"].clone()).collect::<Vec<_>>(), [1, 2, 3]);

    let mut task = Task::new(json!({ "split": "batch.Records" }), json!({}));
    let outcomes = task.push_run(&[r#"{"v":1,"batch":{"Records":[{"_item":"own"},{"b":true}],"w":2}}"#, r#"{"v":1}"#]);
    assert!(outcomes[0] == Split(2) && is_bad(&outcomes[1], "has no `batch.Records`"), "{outcomes:?}");
    assert_eq!(task.rows(), [json!({ "_item": 0, "_item_2": "own" }), json!({ "_item": 1, "b": true })]);

    let list = json!({ "type": "array", "items": { "type": "record", "name": "I", "fields": [{ "name": "n", "type": "int" }] } });
    for (schema, split) in [(list.to_string(), "array"), (record(json!({ "all": list })), "all")] {
        let mut task = Task::new(json!({ "format": "avro", "schema": schema, "split": split }), json!({}));
        assert_eq!(task.push_run(&[b"\x04\x02\x04\0"]), [Split(2)]);
        assert_eq!(task.rows(), [json!({ "_item": 0, "n": 1 }), json!({ "_item": 1, "n": 2 })]);
    }
}

#[test]
fn a_record_of_too_many_items_or_too_many_copies_of_its_key_is_refused() {
    let table = json!({ "columns": columns(&["n int"]), "include": ["key"] });
    let mut task = Task::new(json!({ "split": "lines" }), table);
    let (many, some, key) = ("{}\n".repeat(ITEMS_MAX + 1), "{}\n".repeat(1_000), vec![b'k'; 1 << 20]);
    let outcomes =
        task.push_messages(&[message(0, many.as_bytes()), Message { key: Some(&key), ..message(1, some.as_bytes()) }]);
    assert!(is_bad(&outcomes[0], "more than 100000 rows") && is_bad(&outcomes[1], "too large"), "{outcomes:?}");
    assert!(task.rows().is_empty());
}

/// `text` in each form of each compression.
pub fn compressed(text: &[u8]) -> [(&'static str, Vec<u8>); 6] {
    fn written<W: Write>(mut writer: W, bytes: &[u8]) -> W {
        writer.write_all(bytes).unwrap();
        writer
    }
    let block = snap::raw::Encoder::new().compress_vec(text).unwrap();
    [
        ("gzip", written(flate2::write::GzEncoder::new(Vec::new(), <_>::default()), text).finish().unwrap()),
        ("zstd", zstd::encode_all(text, 1).unwrap()),
        ("lz4", written(lz4_flex::frame::FrameEncoder::new(Vec::new()), text).finish().unwrap()),
        ("snappy", written(snap::write::FrameEncoder::new(Vec::new()), text).into_inner().unwrap()),
        ("snappy", [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &(block.len() as u32).to_be_bytes(), &block].concat()),
        ("snappy", block),
    ]
}

#[test]
fn each_compression_is_undone_within_a_bound() {
    let text = br#"{"n":1}"#;
    for (compression, value) in compressed(text) {
        let mut task = Task::new(json!({ "compression": compression }), json!({}));
        assert_eq!(task.accept(&value).rows(), [json!({ "n": 1 })], "{compression}");
        assert!(task.refuse(text).contains(&format!("not compressed with {compression}")));
    }
    let mut task = Task::new(json!({ "compression": "zstd" }), json!({}));
    let bomb = zstd::encode_all(&vec![b' '; INFLATED_BYTES_MAX + 1][..], 1).unwrap();
    assert_eq!(task.refuse(bomb), "the value would be more than 64 MiB once it is inflated");
}

fn connect_field(field: &str, ty: &str, name: &str) -> Value {
    json!({ "field": field, "type": ty, "name": name, "parameters": { "scale": "2", "connect.decimal.precision": "10" } })
}

#[test]
fn connects_envelope_gives_its_logical_types() {
    let decimal = connect_field("price", "bytes", "org.apache.kafka.connect.data.Decimal");
    let fields = json!([
        { "field": "id", "type": "int32" },
        decimal,
        connect_field("ratio", "struct", "io.debezium.data.VariableScaleDecimal"),
        connect_field("day", "int32", "org.apache.kafka.connect.data.Date"),
        connect_field("at", "int32", "org.apache.kafka.connect.data.Time"),
        connect_field("ts", "int64", "io.debezium.time.MicroTimestamp"),
        connect_field("zoned", "string", "io.debezium.time.ZonedTimestamp"),
        connect_field("doc", "string", "io.debezium.data.Json"),
        { "field": "blob", "type": "bytes" },
        { "field": "prices", "type": "map", "keys": { "type": "string" }, "values": { "type": "array", "items": decimal } },
        { "field": "never", "type": "float" },
    ]);
    let schema = json!({ "type": "struct", "fields": fields });
    let payload = json!({
        "id": 1, "price": "AeJA", "ratio": { "scale": 3, "value": "/w==" }, "day": 20543, "at": 1500, "ts": 5,
        "zoned": "2026-03-31T03:17:37Z", "doc": "{\"a\": 1}", "blob": "3q0=", "prices": { "eur": ["AQ==", 2.5] },
    });
    let mut task = Task::new(json!({ "envelope": "connect" }), json!({}));
    let outcomes = task.push_run(&[
        json!({ "schema": schema, "payload": payload }).to_string(),
        json!({ "payload": { "zoned": "infinity", "extra": true }, "schema": schema }).to_string(),
        r#"{ "schema": null, "payload": {"id": 3} }"#.into(),
        json!({ "schema": schema, "payload": null }).to_string(),
        r#"{"id":4}"#.into(),
    ]);
    assert!(outcomes[..4] == [Row, Row, Row, Tombstone] && is_bad(&outcomes[4], "Connect's envelope"), "{outcomes:?}");
    let types = "id int, price decimal(10,2), ratio string, day date, at time, ts timestamp, zoned timestamp, doc json, \
                 blob binary, prices map<string,list<decimal(10,2)>>, never float, extra boolean";
    assert_eq!(task.columns().join(", "), types);
    let first = json!({
        "id": 1, "price": "1234.56", "ratio": "-0.001", "day": "2026-03-31", "at": "00:00:01.500",
        "ts": "1970-01-01T00:00:00.000005Z", "zoned": "2026-03-31T03:17:37Z", "doc": "{\"a\": 1}", "blob": "dead",
        "prices": { "eur": ["0.01", "2.50"] },
    });
    assert_eq!(
        task.rows(),
        [first, json!({ "zoned": "9999-12-31T23:59:59.999999Z", "extra": true }), json!({ "id": 3 })]
    );
}

#[test]
fn keys_are_decoded_in_their_own_format() {
    let mock = Mock::start("http");
    mock.register(1, &record(json!({ "id": "long", "shop": "string" })));
    mock.register(2, "\"long\"");
    let declared = json!([{ "name": "id", "type": "int", "from": ["[kafka]", "key", "id"] }]);
    let table = json!({ "columns": declared, "include": ["key"] });
    let mut task = Task::with_registry(json!({ "key_format": "avro" }), table, Some(&mock.registry));
    let keys = [Some(framed(1, b"\x0e\x02a")), Some(framed(2, b"\x10")), None, Some(b"plain".to_vec())];
    let records: Vec<_> = keys.iter().map(|key| Message { key: key.as_deref(), ..message(0, b"{}") }).collect();
    let outcomes = task.push_messages(&records);
    assert!(is_bad(&outcomes[3], "the key: the record lacks the Confluent header"), "{outcomes:?}");
    assert_eq!(task.rows(), [json!({ "id": 7, "_key": r#"{"id":7,"shop":"a"}"# }), json!({ "_key": "8" }), json!({})]);
    assert!(mock.requests()[0].contains("subject=topic-key"));

    let mut task = Task::new(json!({ "key_format": "string" }), json!({ "include": ["key"] }));
    let records = [&b"k1"[..], b"\xff"].map(|key| Message { key: Some(key), ..message(0, b"{}") });
    assert!(is_bad(&task.push_messages(&records)[1], "not UTF-8"));
    assert_eq!(task.rows(), [json!({ "_key": "k1" })]);
}

#[test]
fn a_schema_id_may_be_in_a_header_of_confluents_or_apicurios() {
    let mock = Mock::start("http");
    let schema = |field: &str| record(json!({ field: "int" }));
    let own = |field| serde_json::from_str::<Value>(&schema(field)).unwrap();
    mock.answer("/apis/ccompat/v7/schemas/ids/1", 200, json!({ "schema": schema("number") }));
    mock.answer(
        "/apis/ccompat/v7/schemas/guids/07070707-0707-0707-0707-070707070707",
        200,
        json!({ "schema": schema("guid") }),
    );
    mock.answer("/apis/registry/v2/ids/globalIds/1", 200, own("global"));
    mock.answer("/apis/registry/v2/ids/contentIds/1", 200, own("content"));
    mock.answer(
        "/apis/registry/v2/ids/globalIds/2",
        404,
        json!({ "error_code": 404, "name": "ArtifactNotFoundException" }),
    );
    let url = format!("{}apis/ccompat/v7", mock.registry.url);
    let registry = Registry { url, token: Some(Secret::new("open-sesame")), ..Registry::default() };
    let mut task = Task::with_registry(json!({ "format": "avro" }), json!({}), Some(&registry));

    let (guid, one, two, prefixed) =
        ([&[1][..], &[7; 16]].concat(), 1_u64.to_be_bytes(), 2_u64.to_be_bytes(), framed(1, b"\x0a"));
    let outcomes = task.push_messages(&[
        with_header(b"\x02", "__value_schema_id", &[0, 0, 0, 0, 1]),
        with_header(b"\x04", "__value_schema_id", &guid),
        with_header(b"\x06", "apicurio.value.globalId", &one),
        with_header(b"\x08", "apicurio.value.contentId", &one),
        // The header was copied from another topic.
        with_header(&prefixed, "apicurio.value.globalId", &one),
        with_header(b"\x02", "apicurio.value.globalId", &two),
        with_header(b"\x02", "__value_schema_id", b"\x09"),
    ]);
    assert!(
        is_bad(&outcomes[5], "no schema with the global id 2") && is_bad(&outcomes[6], "is not a schema id"),
        "{outcomes:?}"
    );
    let rows =
        [("number", 1), ("guid", 2), ("global", 3), ("content", 4), ("number", 5)].map(|(key, n)| json!({ key: n }));
    assert_eq!(task.rows(), rows);
    assert!(mock.requests().iter().all(|request| request.contains("authorization: Bearer open-sesame")));
}

#[test]
fn a_json_schema_types_the_columns_and_what_it_leaves_open_is_inferred() {
    let mock = Mock::start("http");
    let properties = json!({
        "price": { "type": "number" },
        "zip": { "type": ["string", "null"] },
        "at": { "oneOf": [{ "type": "null" }, { "type": "string", "format": "date-time" }] },
        "day": { "type": "integer", "title": "org.apache.kafka.connect.data.Date" },
        "scores": { "type": "object", "additionalProperties": { "$ref": "#/$defs/score" } },
        "place": { "$ref": "place.json" },
        "parent": { "$ref": "#" },
        "open": {},
    });
    let schema = json!({ "type": "object", "properties": properties, "$defs": { "score": { "type": "integer" } } });
    let references = json!([{ "name": "place.json", "subject": "place", "version": 1 }]);
    mock.answer(
        "/schemas/ids/1",
        200,
        json!({ "schemaType": "JSON", "schema": schema.to_string(), "references": references }),
    );
    let place = json!({ "allOf": [{ "properties": { "town": { "type": "string" } } }] });
    mock.answer("/subjects/place/versions/1", 200, json!({ "schemaType": "JSON", "schema": place.to_string() }));

    let mut task = Task::with_registry(json!({ "framed": true }), json!({}), Some(&mock.registry));
    let first = framed(1, br#"{"price":1,"zip":"2026-03-31","day":20543,"scores":{"ann":1}}"#);
    let records =
        [first, framed(1, br#"{"price":1.5,"open":[true]}"#), framed(9, br#"{"price":2}"#), br#"{"price":3}"#.to_vec()];
    assert_eq!(task.push_run(&records), [Row, Row, Row, Row]);
    let types = "price double, zip string, at timestamp, day date, scores map<string,long>, place struct<town:string>, \
                 parent json, open list<boolean>";
    assert_eq!(task.columns().join(", "), types);
    assert_eq!(
        task.rows()[0],
        json!({ "price": 1.0, "zip": "2026-03-31", "day": "2026-03-31", "scores": { "ann": 1 } })
    );

    // Without the key, a connection's registry is not asked, as in release 0.1.0.
    let asked = mock.requests().len();
    mock.task("json").accept(&records[0]);
    assert_eq!(mock.requests().len(), asked);
}
