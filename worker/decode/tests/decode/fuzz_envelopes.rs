//! Mutated envelopes, keys, compressed values and JSON Schemas must never panic a decoder or corrupt a batch.
//! The settings are those of `fuzz`.

use std::collections::BTreeSet;

use rand::prelude::*;
use serde_json::{Value, json};
use stoplog_decode::Pushed;

use crate::fuzz::{mutate, setting};
use crate::keyed::push;
use crate::registry::{Mock, framed};
use crate::task::Task;
use crate::unpacking::compressed;

const RECORDS_PER_SAMPLE: usize = 60;
const SCHEMAS_PER_ROUND: usize = 20;

/// A value of the samples, which no reason may quote.
const SECRET: &str = "hush4711";

/// A record that decodes under its spec's `source` and `table`.
struct Sample {
    source: Value,
    table: Value,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Sample {
    fn new(source: Value, table: Value, key: &Value, value: &Value) -> Self {
        Self { source, table, key: key.to_string().into(), value: value.to_string().into() }
    }
}

fn row() -> Value {
    json!({
        "id": 1, "name": SECRET, "price": "AeJA", "ratio": { "scale": 3, "value": "/w==" }, "day": 20543, "at": 1500,
        "ts": 5, "zoned": "2026-03-31T03:17:37Z", "doc": "{\"a\": 1}", "prices": { "eur": ["AQ=="] },
    })
}

/// Connect's schema of [`row`].
fn row_schema(field: &str) -> Value {
    let parameters = json!({ "scale": "2", "connect.decimal.precision": "10" });
    let logical = |field, ty, name| json!({ "field": field, "type": ty, "name": name, "parameters": parameters });
    let decimal = logical("price", "bytes", "org.apache.kafka.connect.data.Decimal");
    json!({ "field": field, "type": "struct", "fields": [
        { "field": "id", "type": "int32" },
        { "field": "name", "type": "string" },
        decimal,
        logical("ratio", "struct", "io.debezium.data.VariableScaleDecimal"),
        logical("day", "int32", "io.debezium.time.Date"),
        logical("at", "int32", "org.apache.kafka.connect.data.Time"),
        logical("ts", "int64", "io.debezium.time.MicroTimestamp"),
        logical("zoned", "string", "io.debezium.time.ZonedTimestamp"),
        logical("doc", "string", "io.debezium.data.Json"),
        { "field": "prices", "type": "map", "keys": { "type": "string" }, "values": { "type": "array", "items": decimal } },
    ] })
}

fn samples() -> Vec<Sample> {
    let key = json!({ "id": 1 });
    let described_key =
        json!({ "schema": { "type": "struct", "fields": [{ "field": "id", "type": "int32" }] }, "payload": key });
    let change = json!({ "before": row(), "after": row(), "source": { "lsn": 7 }, "op": "u", "ts_ms": 1 });
    let change_fields = json!([row_schema("before"), row_schema("after"), { "field": "op", "type": "string" }]);
    let described_change = json!({ "schema": { "type": "struct", "fields": change_fields }, "payload": change });
    let described_row = json!({ "schema": row_schema("row"), "payload": row() });

    let mut samples = vec![
        Sample::new(json!({ "envelope": "connect" }), json!({}), &key, &described_row),
        Sample::new(json!({ "split": "batch.rows" }), json!({}), &key, &json!({ "batch": { "rows": [row(), row()] } })),
    ];
    for table in [json!({}), json!({ "key": "auto" })] {
        samples.push(Sample::new(json!({ "envelope": "debezium" }), table.clone(), &key, &change));
        samples.push(Sample::new(json!({ "envelope": "debezium" }), table, &described_key, &described_change));
    }
    for (compression, value) in compressed(format!("{}\r\n{}\n", row(), row()).as_bytes()) {
        let source = json!({ "compression": compression, "split": "lines" });
        samples.push(Sample { source, table: json!({}), key: Vec::new(), value });
    }
    samples
}

/// Replaces one value of the document, at any depth. Unlike changed bytes, that always gets past the JSON parser.
fn replace_a_value(random: &mut StdRng, document: &mut Value) {
    let part = match document {
        Value::Array(items) => items.choose_mut(random),
        Value::Object(members) => members.values_mut().choose(random),
        _ => None,
    };
    if let Some(part) = part.filter(|_| random.random_bool(0.85)) {
        return replace_a_value(random, part);
    }
    let numbers = json!([0, -1, 39, 2.5, 1e300, i32::MAX, i32::MIN, i64::MAX, i64::MIN, "-1", "2147483647"]);
    let words = json!(["", "#", "c", "d", "t", "struct", "map", "array", "object", "bytes", "int64", "infinity"]);
    let others = json!([null, true, [], {}, [null], "__debezium_unavailable_value", [document], { "type": document }]);
    let kind = [numbers, words, others].into_iter().choose(random).unwrap();
    *document = kind.as_array().unwrap().choose(random).unwrap().clone();
}

fn mutated(random: &mut StdRng, sample: &[u8]) -> Vec<u8> {
    if let Some(mut document) = serde_json::from_slice(sample).ok().filter(|_| random.random_bool(0.7)) {
        replace_a_value(random, &mut document);
        return document.to_string().into();
    }
    let mut bytes = sample.to_vec();
    mutate(random, &mut bytes);
    bytes
}

fn assert_sound(task: &mut Task, outcomes: &[Pushed]) {
    assert!(!format!("{outcomes:?}").contains(SECRET), "{outcomes:?}");
    assert_eq!(task.rows().len(), outcomes.iter().map(Pushed::rows).sum::<usize>());
}

fn try_sample(random: &mut StdRng, sample: &Sample) {
    let mut records = vec![(sample.key.clone(), sample.value.clone()); 1 + RECORDS_PER_SAMPLE];
    for (key, value) in &mut records[1..] {
        let part = if !key.is_empty() && random.random_bool(0.2) { key } else { value };
        *part = mutated(random, part);
    }
    let mut task = Task::new(sample.source.clone(), sample.table.clone());
    let mut outcomes = push(&mut task, &records[..1]);
    assert!(outcomes[0].rows() > 0, "{outcomes:?}");
    outcomes.extend(push(&mut task, &records[1..]));
    assert_sound(&mut task, &outcomes);
}

#[test]
fn no_envelope_or_compressed_value_panics_a_decoder() {
    let (first, mut records) = (setting("STOPLOG_SEED", 0), 0);
    for seed in first..first + setting("STOPLOG_FUZZ_ROUNDS", 5) {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        for sample in samples() {
            try_sample(&mut random, &sample);
            records += RECORDS_PER_SAMPLE;
        }
    }
    println!("{records} mutated envelopes and compressed values");
}

#[test]
fn no_json_schema_panics_a_decoder() {
    let schema = json!({ "type": "object", "$defs": { "count": { "type": "integer" } }, "properties": {
        "id": { "$ref": "#/$defs/count" },
        "name": { "type": ["string", "null"] },
        "ratio": { "allOf": [{ "properties": { "scale": { "type": "number" } } }] },
        "day": { "type": "integer", "title": "org.apache.kafka.connect.data.Date" },
        "zoned": { "oneOf": [{ "type": "null" }, { "type": "string", "format": "date-time" }] },
        "prices": { "type": "object", "additionalProperties": { "type": "array", "items": { "type": "string" } } },
        "parent": { "$ref": "#" },
    } });
    let (mock, record) = (Mock::start("http"), framed(1, row().to_string().as_bytes()));
    let (first, mut tried, mut tables) = (setting("STOPLOG_SEED", 0), 0, BTreeSet::new());
    for seed in first..first + setting("STOPLOG_FUZZ_ROUNDS", 5) {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        for _ in 0..SCHEMAS_PER_ROUND {
            let text = mutated(&mut random, schema.to_string().as_bytes());
            mock.answer(
                "/schemas/ids/1",
                200,
                json!({ "schemaType": "JSON", "schema": String::from_utf8_lossy(&text) }),
            );
            let mut task = Task::with_registry(json!({ "framed": true }), json!({}), Some(&mock.registry));
            let outcomes = task.push_run(&[&record]);
            assert_sound(&mut task, &outcomes);
            tables.insert(task.columns());
            tried += 1;
        }
    }
    assert!(tables.len() > 1, "the schemas make no difference: {tables:?}");
    println!("{tried} mutated JSON Schemas, which gave {} sets of columns", tables.len());
}
