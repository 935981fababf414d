//! Golden bytes. Lines of the `format-*.txt` files are added, and never changed: each must decode to what it did, and
//! encode to the same bytes again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stoplog_model::event::Event;
use stoplog_model::format::{FORMAT, Format, StoredEvent, calls};
use stoplog_model::protocol::{Answer, WorkerCall};
use stoplog_model::{Code, Hash, Record};

use crate::formats::{checkpoint, open_checkpoint, worlds};

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/model").join(name)
}

/// Each line is bytes in hexadecimal, a space, and what they mean.
fn lines_of(path: &Path) -> Vec<(Vec<u8>, String)> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let split = |line: &str| {
        line.split_once(' ').map(|(bytes, meaning)| (hex::decode(bytes).expect("hexadecimal"), meaning.into()))
    };
    text.lines().map(|line| split(line).expect("bytes and their meaning")).collect()
}

fn line(bytes: &[u8], meaning: impl std::fmt::Display) -> String {
    format!("{} {meaning}\n", hex::encode(bytes))
}

/// An event's type and keys. Each shape that a transcript has gets a line.
fn shape(record: &Record) -> Vec<String> {
    let event = json!(record.event);
    let keys = event[record.kind()].as_object().into_iter().flat_map(|keys| keys.keys().cloned());
    [record.kind().to_owned()].into_iter().chain(keys).collect()
}

#[test]
fn the_events_of_each_format_mean_what_they_did() {
    for format in 1..=FORMAT {
        let (path, mut lines) = (file(&format!("format-{format}.txt")), BTreeMap::new());
        for (bytes, json) in lines_of(&path) {
            let record = Record::open(StoredEvent::from_bytes(bytes.clone()).unwrap()).unwrap();
            assert_eq!(record.export_line(), json);
            let again = Record::seal(&record, format, Hash::default()).unwrap();
            assert_eq!(again.stored().as_bytes().split_last_chunk::<32>().unwrap().0, &bytes[..bytes.len() - 32]);
            lines.insert(shape(&record), line(&bytes, json));
        }
        for record in
            worlds().flat_map(|world| world.log).filter(|record| format == Format::from(record.stored().version()))
        {
            lines.entry(shape(&record)).or_insert_with(|| line(record.stored().as_bytes(), record.export_line()));
        }
        let is_missing = |kind: &&&str| format == FORMAT && !lines.keys().any(|shape| shape[0] == **kind);
        assert_eq!(Event::kinds().iter().find(is_missing), None, "no transcript has this event");
        crate::assert_file(&path, &lines.into_values().collect::<String>());
    }
}

#[test]
fn the_checkpoints_of_each_format_keep_their_bytes_and_digests() {
    for format in 1..=FORMAT {
        let path = file(&format!("format-{format}-states.txt"));
        let mut states: Vec<_> = lines_of(&path).iter().map(|(bytes, _)| open_checkpoint(bytes)).collect();
        if states.is_empty() {
            states = samples(format);
        }
        crate::assert_file(
            &path,
            &states.iter().map(|state| line(&checkpoint(state), state.digest())).collect::<String>(),
        );
    }
}

/// A state with a backfill, one with garbage, and one with a gap.
fn samples(format: Format) -> Vec<std::sync::Arc<stoplog_model::state::State>> {
    let state_after = |kind| {
        let world = worlds()
            .find(|world| world.state.format == format && world.log.iter().any(|record| record.kind() == kind))?;
        let through = world.log.iter().position(|record| record.kind() == kind)?;
        let mut state = Default::default();
        world.log[..=through].iter().for_each(|record| stoplog_model::evolve(&mut state, record));
        Some(state.into())
    };
    ["backfill-paused", "files-condemned", "gap-recorded"]
        .map(|kind| state_after(kind).expect("a transcript has it"))
        .into()
}

#[test]
fn a_workers_calls_keep_their_bytes() {
    let call = |ask: Value| json!({ "cluster": "0000000000000001", "worker": "w1", "incarnation": "0000000000000002", "ask": ask });
    let span = json!({ "start": 0, "end": 9, "rows": 0, "dead_letters": 0, "tombstones": 9 });
    let offer = json!({ "number": 1, "spans": { "0": span }, "segments": [], "dead_letters": [], "last": true });
    let progress = json!({ "task": "t1", "offsets": { "0": 5 }, "steps": 3, "trouble": ["registry", "down"] });
    let asks = [
        json!({ "Join": { "slots": 8, "version": "0.2.0+f2", "again": false } }),
        json!({ "Poll": { "seen": 7, "running": [progress] } }),
        json!({ "Task": ["t1", { "Publish": offer }] }),
        json!({ "Task": ["t1", { "Report": { "number": 2, "report": { "Ended": "Suspended" } } }] }),
    ];
    let answer = json!({ "Task": { "verdict": "rewind", "assignment": null } });
    for version in [1, 2] {
        let encode = |call: Value| {
            line(&calls::encode::<WorkerCall>(version, &serde_json::from_value(call.clone()).unwrap()).unwrap(), call)
        };
        let mut lines: String = asks.iter().cloned().map(call).map(encode).collect();
        lines += &line(
            &calls::encode::<Answer>(version, &serde_json::from_value(answer.clone()).unwrap()).unwrap(),
            &answer,
        );
        crate::assert_file(&file(&format!("format-{version}-calls.txt")), &lines);
    }
}

/// A node or a command of release 0.1.0 takes an error with any other code for a garbled answer.
#[test]
fn the_error_codes_are_those_of_format_1() {
    let codes: String = Code::ALL.iter().map(|code| format!("{} {code}\n", code.http_status())).collect();
    crate::assert_file(&file("format-1-codes.txt"), &codes);
}
