//! Records that come together are decoded a column at a time. They give just what they give one by one.

use rand::prelude::*;
use serde_json::{Value, json};
use stoplog_decode::Pushed;
use stoplog_model::message::Message;
use stoplog_model::schema::Type;

use crate::fuzz::mutate;
use crate::property::{random_fields, random_json, seeds};
use crate::task::{Task, columns, message};

const RECORDS: usize = 400;

/// Returns how many rows there were.
fn assert_alike(seed: u64, source: &Value, table: &Value, records: &[Option<Vec<u8>>]) -> usize {
    let as_message = |(offset, value)| Message { value, ..message(offset, b"") };
    let messages: Vec<_> = (0..).zip(records.iter().map(Option::as_deref)).map(as_message).collect();
    let [mut together, mut apart] = [(); 2].map(|()| Task::new(source.clone(), table.clone()));
    let outcomes = together.push_messages(&messages);
    for (at, outcome) in outcomes.iter().enumerate() {
        let record = records[at].as_deref().map(String::from_utf8_lossy);
        assert_eq!(*outcome, apart.push_first(&messages[at..]), "seed {seed}: {record:?}");
    }
    assert_eq!(together.rows(), apart.rows(), "seed {seed}");
    outcomes.iter().filter(|outcome| **outcome == Pushed::Row).count()
}

/// Now and then a record is damaged, or is a tombstone.
fn records(random: &mut StdRng, mut good: impl FnMut(&mut StdRng) -> Vec<u8>) -> Vec<Option<Vec<u8>>> {
    let troubled = *[0.0, 0.01, 0.05].choose(random).unwrap();
    let record = |_| {
        let mut record = good(random);
        if random.random_bool(troubled) {
            mutate(random, &mut record);
        }
        (!random.random_bool(troubled / 4.0)).then_some(record)
    };
    (0..RECORDS).map(record).collect()
}

/// As a serializer writes it: keys in one order, some left out, and always the same spaces.
fn regular_json(random: &mut StdRng, ty: &Type, space: &str) -> String {
    let Type::Struct(fields) = ty else { return random_json(random, ty).trim().into() };
    let members = fields.iter().rev().filter_map(|field| {
        let value = if random.random_ratio(1, 10) { "null".into() } else { regular_json(random, &field.ty, space) };
        random.random_ratio(5, 6).then(|| format!("{}:{space}{value}", json!(field.name)))
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(&format!(",{space}")))
}

#[test]
fn json_gives_the_same_rows() {
    let mut rows = 0;
    for (seed, mut random) in seeds() {
        let fields = random_fields(&mut random, 1);
        let declared = fields.iter().skip(seed as usize % 3 / 2);
        let mut declared: Vec<_> =
            declared.map(|field| json!({ "name": field.name, "type": field.ty.to_string() })).collect();
        declared.push(json!({ "name": "place", "type": "long", "from": "[kafka].offset" }));
        declared.truncate(declared.len() - usize::from(seed % 5 > 0));
        let mut table = json!({ "columns": declared, "on_new_field": (["ignore", "add"].choose(&mut random)) });
        if seed % 4 == 0 {
            table["where"] = json!("_offset % 7 > 0");
        }
        let (ty, space) = (Type::Struct(fields), *["", " "].choose(&mut random).unwrap());
        let records = records(&mut random, |random| regular_json(random, &ty, space).into_bytes());
        rows += assert_alike(seed, &json!({}), &table, &records);
    }
    assert!(rows > seeds().count() * RECORDS / 2, "{rows}");
}

#[test]
fn what_only_looks_like_the_record_before_is_refused() {
    let good = r#"{"text":"plain","at":"2026-01-02T03:04:05Z","inner":{"n":1},"a_key_of_more_than_sixteen":true}"#;
    let declared = ["text string", "at timestamp", "inner struct<n:int>", "a_key_of_more_than_sixteen boolean"];
    let changes: [(&str, &[u8]); 14] = [
        ("plain", b"\xff"),
        ("plain", b"a\tb"),
        ("\"plain\"", b"\xef\xbb\xbf\"plain\""),
        ("05Z", b"05\xffZ"),
        (",\"at", b"{\"at"),
        ("{\"text", b",\"text"),
        ("{\"n\":1}", b"{\"n\":1,}"),
        ("{\"n\":1}", b"{\"n\":01}"),
        ("{\"n\":1}", b"{\"n\":3000000000}"),
        ("{\"n\":1}", b"nulls"),
        ("{\"n\":1}", b"7"),
        ("true}", b"true}}"),
        ("true}", b"true"),
        ("sixteen\":true", b"sixteen\" true"),
    ];
    for (former, changed) in changes {
        let (before, after) = good.split_once(former).unwrap();
        let mut records = vec![Some(good.as_bytes().to_vec()); 60];
        records[40] = Some([before.as_bytes(), changed, after.as_bytes()].concat());
        assert_eq!(assert_alike(0, &json!({}), &json!({ "columns": columns(&declared) }), &records), 59, "{former}");
    }
}

#[test]
fn half_a_character_is_not_completed_by_the_next_record() {
    let record = |text: &[u8]| Some([br#"{"text":""#, text, br#""}"#].concat());
    let mut records = vec![record(b"whole"); 40];
    (records[20], records[21]) = (record(b"\xc3"), record(b"\xa9"));
    assert_eq!(assert_alike(0, &json!({}), &json!({ "columns": columns(&["text string"]) }), &records), 38);
}

const PROTO: &str = r#"syntax = "proto3";
    import "google/protobuf/timestamp.proto";
    enum State { NEW = 0; PAID = 1; }
    message Order {
        int64 id = 1; string name = 2; bool gift = 3; double price = 4; State state = 5; repeated string tags = 6;
        google.protobuf.Timestamp at = 7; optional sint32 rank = 8; Part part = 9; float weight = 300;
        message Part { uint64 count = 1; }
    }"#;

/// Some values of each field, with its key.
const PROTO_FIELDS: [&[&[u8]]; 10] = [
    &[b"\x08\x01", b"\x08\xff\xff\xff\xff\x0f"],
    &[b"\x12\x00", b"\x12\x02\xc3\xa9", b"\x12\x28forty bytes, which no window can hold..."],
    &[b"\x18\x01"],
    &[b"\x21\0\0\0\0\0\0\xf8\x3f"],
    &[b"\x28\x01", b"\x28\x00"],
    &[b"\x32\x01a", b"\x32\x01a\x32\x01b"],
    &[b"\x3a\x04\x08\x05\x10\x00", b"\x3a\x00"],
    &[b"\x40\x00", b"\x40\x03"],
    &[b"\x4a\x02\x08\x09", b"\x4a\x00"],
    &[b"\xe5\x12\0\0\xc0\x3f"],
];

#[test]
fn protobuf_gives_the_same_rows() {
    for (seed, mut random) in seeds().take(30) {
        let is_framed = seed % 2 == 0;
        let source = json!({ "format": "protobuf", "schema": PROTO, "framed": is_framed });
        let table = if seed % 3 == 0 { json!({ "columns": columns(&["id int", "state string"]) }) } else { json!({}) };
        let records = records(&mut random, |random| {
            let header: &[u8] = if is_framed { b"\0\0\0\0\x07\0" } else { b"" };
            let values = PROTO_FIELDS.map(|values| values.choose(random).filter(|_| random.random_ratio(3, 4)));
            [&header].into_iter().chain(values.into_iter().flatten()).flat_map(|bytes| *bytes).copied().collect()
        });
        assert!(assert_alike(seed, &source, &table, &records) > RECORDS / 3, "seed {seed}");
    }
}
