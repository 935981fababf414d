//! Stored bytes and the JSON export, for every type of event.

use std::collections::BTreeMap;
use std::path::Path;

use stoplog_model::event::Event;
use stoplog_model::state::State;
use stoplog_model::{Record, codec, evolve};

use crate::script::{play, transcripts};

#[test]
fn every_log_replays_to_its_state_from_bytes_and_from_json() {
    for path in transcripts() {
        let (world, mut state) = (play(&path).0.world, State::default());
        for record in &world.log {
            let exported = serde_json::from_str(&record.to_json().to_string()).unwrap();
            let imported = Record::from_json(&exported).unwrap();
            assert_eq!(&imported, record);
            assert_eq!(&codec::decode::<Record>(&codec::encode(record)).unwrap(), record);
            imported.check_follows(state.head).unwrap();
            evolve(&mut state, &imported);
        }
        assert_eq!(state.digest(), world.state.digest(), "{}", path.display());
        assert_eq!(codec::decode::<State>(&codec::encode(&state)).unwrap(), world.state);
    }
}

/// Each line of the file is an event's bytes in format 1, and its JSON. Lines are added, and never changed.
#[test]
fn the_bytes_of_format_1_mean_what_they_did() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/model/format-1.txt");
    let mut lines: BTreeMap<_, _> = BTreeMap::new();
    for line in std::fs::read_to_string(&path).unwrap_or_default().lines() {
        let (bytes, json) = line.split_once(' ').unwrap();
        let record: Record = codec::decode(&hex::decode(bytes).unwrap()).unwrap();
        assert_eq!((hex::encode(codec::encode(&record)), record.to_json().to_string()), (bytes.into(), json.into()));
        lines.insert(record.kind(), format!("{line}\n"));
    }
    for record in transcripts().iter().flat_map(|path| play(path).0.world.log).rev() {
        lines
            .entry(record.kind())
            .or_insert_with(|| format!("{} {}\n", hex::encode(codec::encode(&record)), record.to_json()));
    }
    let missing: Vec<_> = Event::kinds().iter().filter(|kind| !lines.contains_key(*kind)).collect();
    assert!(missing.is_empty(), "no transcript has these events: {missing:?}");
    crate::assert_file(&path, &lines.into_values().collect::<String>());
}

#[test]
fn an_altered_removed_or_reordered_event_breaks_the_chain() {
    let log = play(&transcripts()[0]).0.world.log;
    let altered = Record { actor: "someone else".into(), ..log[1].clone() };
    assert_eq!(altered.check_follows(log[0].head()).unwrap_err(), "event 2 does not match its hash: it was altered");
    assert!(log[2].check_follows(log[0].head()).unwrap_err().starts_with("event 2 is missing or out of order"));
}

#[test]
fn bytes_of_another_version_or_cut_short_are_refused() {
    let bytes = codec::encode(&play(&transcripts()[0]).0.world.log[0]);
    assert!(codec::decode::<Record>(&[&[2], &bytes[1..]].concat()).unwrap_err().to_string().contains("version 2"));
    assert!((0..bytes.len()).all(|len| codec::decode::<Record>(&bytes[..len]).is_err()));
}
