//! Reads what `stoplog events --json` wrote.

use serde_json::Value;
use stoplog_model::Record;

use crate::lines::Line;

#[derive(Clone, Copy, PartialEq)]
pub enum Rigour {
    /// The hash chain covers everything that replaying uses.
    Chain,
    /// The line must also say nothing besides what was hashed, since people and `jq` would believe that too.
    Letter,
}

pub fn parse(line: &Line, rigour: Rigour) -> Result<Record, String> {
    let value: Value = serde_json::from_slice(&line.text).map_err(|cause| {
        format!("it is not JSON, from column {}; `stoplog events --json` writes an export", cause.column())
    })?;
    let record = Record::from_json(&value)?;
    if rigour == Rigour::Letter {
        let (seq, hashed) = (record.seq, record.to_json());
        if let Some(key) = differing_key(&value, &hashed) {
            return Err(format!("event {seq} was altered: its `{key}` is not what its hash covers"));
        }
        if keys_in(&line.text) != keys_of(&value) {
            return Err(format!("event {seq} was altered: it has a key twice"));
        }
    }
    Ok(record)
}

fn differing_key<'a>(one: &'a Value, other: &'a Value) -> Option<&'a String> {
    let mut keys = [one, other].into_iter().filter(|_| one != other).filter_map(Value::as_object).flatten();
    keys.find(|(key, _)| one.get(key) != other.get(key)).map(|(key, _)| key)
}

/// Counts the colons outside strings. A parser keeps only the last of two equal keys.
fn keys_in(json: &[u8]) -> usize {
    let (mut bytes, mut quoted, mut keys) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => quoted = !quoted,
            b':' if !quoted => keys += 1,
            _ => {}
        }
    }
    keys
}

fn keys_of(value: &Value) -> usize {
    match value {
        Value::Object(object) => object.len() + object.values().map(keys_of).sum::<usize>(),
        Value::Array(items) => items.iter().map(keys_of).sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use stoplog_model::event::{AtEnd, Event};
    use stoplog_model::{GroupId, Hash, TaskId, Time};

    use super::*;

    #[test]
    fn an_edit_that_the_hash_cannot_see_is_caught() {
        let event = Event::EndOffsetsSet {
            group: GroupId(1),
            tasks: vec![TaskId(1)],
            offsets: [(0, 5)].into(),
            then: AtEnd::Pause,
        };
        let actor = "a \":\\".into();
        let record =
            Record { seq: 7, time: Time(0), actor, request: None, supervisor: None, event, hash: Hash::default() };
        let edited = |from, to| {
            parse(&Line { number: 1, text: record.to_json().to_string().replacen(from, to, 1).into() }, Rigour::Letter)
        };
        assert_eq!(edited(",", " , "), Ok(record.clone()));
        assert!(edited("t1", "t2").is_err_and(|fault| fault.contains("event 7") && fault.contains("`task`")));
        assert!(edited("{", r#"{"approved":true,"#).is_err_and(|fault| fault.contains("`approved`")));
        assert!(edited("{", r#"{"actor":"eve","#).is_err_and(|fault| fault.contains("twice")));
    }
}
