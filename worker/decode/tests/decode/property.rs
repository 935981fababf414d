//! Random tables and records, with serde_json as the judge.

use rand::prelude::*;
use serde_json::{Map, Value, json};
use stoplog_decode::Pushed;
use stoplog_model::schema::{Field, Type};

use crate::fuzz::{mutate, setting};
use crate::task::Task;

const KEYS: [&str; 6] = ["a", "ab", "thirteen_long", "fourteen__long", "a_key_of_more_than_sixteen_bytes", "é"];

fn random_type(random: &mut StdRng, depth: usize) -> Type {
    match random.random_range(0..if depth < 3 { 8 } else { 5 }) {
        0 => Type::Boolean,
        1 => Type::Long,
        2 => Type::Double,
        3 | 4 => Type::String,
        5 => Type::list(random_type(random, depth + 1)),
        6 => Type::map(random_type(random, depth + 1)),
        _ => Type::Struct(random_fields(random, depth + 1)),
    }
}

pub fn random_fields(random: &mut StdRng, depth: usize) -> Vec<Field> {
    let count = random.random_range(1..=KEYS.len());
    KEYS.choose_multiple(random, count).map(|key| Field::declared(key, random_type(random, depth))).collect()
}

pub fn random_text(random: &mut StdRng) -> String {
    let pieces = ["x", "plain text ", "é", "😀", "\"", "\\", "\n", "\u{0}", "\u{7f}", "/"];
    (0..random.random_range(0..6)).map(|_| *pieces.choose(random).unwrap()).collect()
}

/// A number as people write it, with more and fewer digits than a double holds.
fn random_decimal(random: &mut StdRng) -> String {
    let (sign, exponent) = (["", "-"].choose(random).unwrap(), ["", "", "", "e2", "E-3"].choose(random).unwrap());
    let whole = random.random::<u32>() >> random.random_range(0..32);
    let fraction: String = (0..random.random_range(1..18)).map(|_| random.random_range('0'..='9')).collect();
    format!("{sign}{whole}.{fraction}{exponent}")
}

/// JSON text of this type, with nulls, repeated and missing keys, and white space.
pub fn random_json(random: &mut StdRng, ty: &Type) -> String {
    let mut space = || *["", "", "", " ", "\r\n\t"].choose(random).unwrap();
    let (before, after, count) = (space(), space(), random.random_range(0..7));
    let join = |parts: Vec<String>| parts.join(",");
    let member =
        |random: &mut StdRng, key: &str, ty| format!("{after}{}{before}:{}", json!(key), random_json(random, ty));
    let text = match ty {
        _ if random.random_ratio(1, 8) => "null".into(),
        Type::Boolean => random.random::<bool>().to_string(),
        Type::Long => (random.random::<i64>() >> random.random_range(0..64)).to_string(),
        Type::Double if random.random() => random_decimal(random),
        Type::Double => json!(f64::from_bits(random.random())).to_string(),
        Type::List { element, .. } => format!("[{}]", join((0..count).map(|_| random_json(random, element)).collect())),
        Type::Map { value, .. } => {
            let keys: Vec<_> = (0..count).map(|_| random_text(random)).collect();
            format!("{{{}}}", join(keys.iter().map(|key| member(random, key, value)).collect()))
        }
        Type::Struct(fields) => {
            let chosen: Vec<_> = (0..count).map(|_| fields.choose(random).unwrap()).collect();
            format!("{{{}}}", join(chosen.iter().map(|field| member(random, &field.name, &field.ty)).collect()))
        }
        _ => json!(random_text(random)).to_string(),
    };
    format!("{before}{text}{after}")
}

/// What a column of this type should hold. None if it would take a conversion, which other tests cover.
fn stored(value: &Value, ty: &Type) -> Option<Value> {
    match (value, ty) {
        (Value::Null, _) | (Value::Bool(_), Type::Boolean) | (Value::String(_), Type::String) => Some(value.clone()),
        (Value::Number(number), Type::Long) => number.as_i64().map(Value::from),
        (Value::Number(number), Type::Double) => number.as_f64().map(Value::from),
        (Value::Array(values), Type::List { element, .. }) => {
            values.iter().map(|value| stored(value, element)).collect()
        }
        (Value::Object(entries), Type::Map { value: ty, .. }) => {
            entries.iter().map(|(key, value)| Some((key, stored(value, ty)?))).collect()
        }
        (Value::Object(members), Type::Struct(fields)) => {
            let present = fields.iter().filter_map(|field| Some((field, members.get(&field.name)?)));
            let present = present.filter(|(_, value)| !value.is_null());
            present.map(|(field, value)| Some((&field.name, stored(value, &field.ty)?))).collect()
        }
        _ => None,
    }
}

fn without_surrogates(json: &str) -> String {
    json.replace("\\ud", "\\u0").replace("\\uD", "\\u0")
}

pub fn seeds() -> impl Iterator<Item = (u64, StdRng)> {
    let first = setting("STOPLOG_SEED", 0);
    (first..first + 100).map(|seed| (seed, StdRng::seed_from_u64(seed)))
}

#[test]
fn json_agrees_with_serde_json_and_a_bad_record_leaves_nothing_behind() {
    for (seed, mut random) in seeds() {
        let fields = random_fields(&mut random, 0);
        let columns: Value =
            fields.iter().map(|field| json!({ "name": field.name, "type": field.ty.to_string() })).collect();
        let [mut task, mut untroubled] =
            [(); 2].map(|()| Task::new(json!({ "framed": false }), json!({ "columns": columns })));
        let (table, mut expected) = (Type::Struct(fields), Vec::new());
        for _ in 0..100 {
            let mut record = random_json(&mut random, &table).into_bytes();
            let intact: bool = random.random();
            if !intact {
                mutate(&mut random, &mut record);
            }
            let (text, pushed) = (String::from_utf8_lossy(&record), task.push(&record));
            let judged = serde_json::from_slice::<Map<_, _>>(record.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&record));
            // JSON proper has no NaN, and serde_json no number beyond a double and no half of a surrogate pair.
            let without_halves = serde_json::from_str::<Map<_, _>>(&without_surrogates(&text));
            let lenient =
                text.contains("NaN") || without_halves.err().is_none_or(|it| it.to_string().contains("range"));
            match (&pushed, &judged) {
                (Pushed::Row, Err(error)) => assert!(lenient, "seed {seed}: {error}: {text}"),
                (Pushed::Bad(reason), Ok(_)) => {
                    assert!(!intact && reason.starts_with("column"), "seed {seed}: {reason}: {text}")
                }
                _ => {}
            }
            if pushed == Pushed::Row {
                untroubled.accept(&record);
                expected.push(judged.ok().and_then(|object| stored(&object.into(), &table)));
            }
        }
        let rows = task.rows();
        assert_eq!(rows, untroubled.rows(), "seed {seed}");
        assert_eq!(rows.len(), expected.len(), "seed {seed}");
        for (row, expected) in rows.iter().zip(&expected) {
            assert_eq!(row, expected.as_ref().unwrap_or(row), "seed {seed}");
        }
    }
}

/// The scalars in a value.
fn leaves(value: &Value) -> usize {
    match value {
        Value::Null => 0,
        Value::Array(values) => values.iter().map(leaves).sum(),
        Value::Object(members) => members.values().map(leaves).sum(),
        _ => 1,
    }
}

/// A row with its `json` columns parsed.
fn unfolded(value: &Value, ty: &Type) -> Value {
    match (value, ty) {
        (Value::String(text), Type::Json) => text.parse().unwrap(),
        (Value::Array(values), Type::List { element, .. }) => {
            values.iter().map(|value| unfolded(value, element)).collect()
        }
        (Value::Object(members), Type::Struct(fields)) => fields
            .iter()
            .filter_map(|field| Some((&field.name, unfolded(members.get(&field.name)?, &field.ty))))
            .collect(),
        _ => value.clone(),
    }
}

#[test]
fn inference_takes_every_record_and_drops_no_value() {
    for (seed, mut random) in seeds().take(30) {
        let mut task = Task::inferring();
        for _ in 0..20 {
            let ty = Type::Struct(random_fields(&mut random, 1));
            let record: Value = random_json(&mut random, &ty).parse().unwrap();
            if record.is_object() {
                let row = task.accept(record.to_string()).rows().remove(0);
                let row = unfolded(&row, &Type::Struct(task.schema.fields.clone()));
                assert_eq!(leaves(&row), leaves(&record), "seed {seed}: {record} became {row}");
            }
        }
    }
}
