//! Mutated records and schemas must never panic a decoder or corrupt a batch.
//! `STOPLOG_FUZZ_ROUNDS` sets the length of the run, and `STOPLOG_SEED` its first seed.

use rand::prelude::*;
use serde_json::{Value, json};
use stoplog_decode::{Pushed, check};

use crate::task::{Task, columns, spec};
use crate::{avro, protobuf};

const RECORDS_PER_ROUND: usize = 250;

const JSON: &str = r#"{"id":9007199254740993,"at":"2026-03-31T03:17:37.260514+05:30","day":"2026-03-31","price":-12.34,
    "either":"tw\u00f6","points":[{"x":1.5e3},null,{"x":NaN}],"flags":{"a":true,"é":false},"token":"AQI=",
    "tree":{"label":"r","children":[[],{}]},"weights":[1,2.5],"took":1774927057.5}"#;

/// Pieces of the samples' values, which no reason may quote.
const CONTENTS: [&str; 8] = ["900719", "2026", "12.34", "two", "AQI", "177492", "PAID", "922337"];

/// They fit the sample of every format.
const COLUMNS: [&str; 14] = [
    "id decimal(20,0)",
    "at timestamp",
    "text string at",
    "day date",
    "price decimal(10,2)",
    "either string",
    "points list<struct<x:float>>",
    "flags map<string,boolean>",
    "token binary",
    "tree json",
    "label string tree.label",
    "weights list<double>",
    "took timestamp",
    "last double weights.[-1]",
];

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub fn mutate(random: &mut StdRng, bytes: &mut Vec<u8>) {
    let pieces: [&[u8]; 16] = [
        b"\"",
        b"\\",
        b"{",
        b"}",
        b"[",
        b"]",
        b",",
        b":",
        b"-",
        b"0",
        b"e99",
        b"null",
        b"\\ud800",
        b"\0",
        b"\x01",
        b"\xff\xff\xff\xff\x7f",
    ];
    for _ in 0..random.random_range(1..=3) {
        let start = random.random_range(0..=bytes.len());
        let end = bytes.len().min(start + random.random_range(0..12));
        let (range, replacement) = match random.random_range(0..8) {
            0 => (start..bytes.len(), Vec::new()),
            1 => (start..end, Vec::new()),
            2 => (start..end, bytes[start..end].repeat(random.random_range(2..20))),
            3 | 4 => (start..start, pieces.choose(random).unwrap().to_vec()),
            5 => (start..end.min(start + 1), vec![random.random()]),
            _ => (
                start..end.min(start + 1),
                bytes[start..end].iter().take(1).map(|byte| byte ^ (1 << random.random_range(0..8))).collect(),
            ),
        };
        bytes.splice(range, replacement);
    }
}

fn round(random: &mut StdRng, source: &Value, table: &Value, sample: &[u8]) {
    let mut task = Task::new(source.clone(), table.clone());
    let mut rows = usize::from(task.push(sample) == Pushed::Row);
    for _ in 0..RECORDS_PER_ROUND {
        let mut record = sample.to_vec();
        mutate(random, &mut record);
        let pushed = task.push(&record);
        if let Pushed::Bad(reason) = &pushed {
            assert!(!CONTENTS.iter().any(|value| reason.contains(value)), "{reason}");
        }
        rows += usize::from(pushed == Pushed::Row);
    }
    assert_eq!(task.rows().len(), rows);
}

#[test]
fn no_input_panics_a_decoder() {
    let formats = [
        (json!({}), JSON.as_bytes()),
        (json!({ "format": "avro", "schema": avro::ORDER_SCHEMA, "framed": true }), avro::ORDER),
        (json!({ "format": "protobuf", "schema": protobuf::ORDER_SCHEMA, "framed": true }), protobuf::ORDER),
    ];
    let declared = |policy| json!({ "columns": columns(&COLUMNS), "on_new_field": policy });
    let tables = [json!({}), declared("ignore"), declared("add"), declared("halt")];
    let (first, mut records) = (setting("STOPLOG_SEED", 0), 0);
    for seed in first..first + setting("STOPLOG_FUZZ_ROUNDS", 5) {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        for (source, sample) in &formats {
            tables.iter().for_each(|table| round(&mut random, source, table, sample));
            records += tables.len() * RECORDS_PER_ROUND;
            let Some(schema) = source["schema"].as_str() else { continue };
            let (mut source, mut schema) = (source.clone(), schema.as_bytes().to_vec());
            mutate(&mut random, &mut schema);
            source["schema"] = String::from_utf8_lossy(&schema).into();
            if check(&spec(source.clone(), json!({}))).is_ok() {
                round(&mut random, &source, &json!({}), sample);
                records += RECORDS_PER_ROUND;
            }
        }
    }
    println!("{records} mutated records");
}
