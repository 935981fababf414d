//! What is stored comes back as it was, in each format.

use std::sync::Arc;

use serde_json::json;
use stoplog_model::format::{FORMAT, FramedState, StoredEvent, calls, decode_events, encode_events, export};
use stoplog_model::protocol::{Answer, Assignment};
use stoplog_model::state::State;
use stoplog_model::{Record, codec, evolve};

use crate::script::{play, transcripts};
use crate::world::World;

pub fn checkpoint(state: &State) -> Vec<u8> {
    let state = Arc::new(state.clone());
    match state.checkpoint_version() {
        1 => codec::encode(1, &FramedState::<1>(state)),
        _ => codec::encode(2, &FramedState::<2>(state)),
    }
}

pub fn open_checkpoint(bytes: &[u8]) -> Arc<State> {
    match bytes[0] {
        1 => codec::decode::<FramedState<1>>(1, bytes).expect("a checkpoint").0,
        _ => codec::decode::<FramedState<2>>(2, bytes).expect("a checkpoint").0,
    }
}

/// The log comes back from the archive and from an export, the state from a checkpoint, and each task from a call.
pub fn assert_round_trips(world: &World) {
    let stored: Vec<_> = world.log.iter().map(|record| record.stored().clone()).collect();
    let mut state = State::default();
    for (event, record) in decode_events(&encode_events(&stored)).expect("a chunk").into_iter().zip(&world.log) {
        let archived = Record::open(event).expect("an event");
        assert_eq!(&archived, record);
        assert_eq!(archived.check_follows(state.head), Ok(()));
        assert_eq!(export::import(&record.export_line(), state.head).as_ref(), Ok(record));
        evolve(&mut state, &archived);
    }
    assert_eq!(state, world.state);
    assert_eq!(*open_checkpoint(&checkpoint(&state)), state);
    let changed = state.tasks.keys().filter_map(|task| Assignment::of(&state, *task)).collect();
    let answer = Answer::Tasks { seq: state.head.seq, tasks: Vec::new(), changed };
    let sent = calls::encode(calls::version_in(state.format), &answer).expect("the format holds its own tasks");
    assert_eq!(json!(calls::decode::<Answer>(&sent).expect("an answer")), json!(answer));
}

/// Each transcript in each format. One that needs a later format says so with a `format` line.
pub fn worlds() -> impl Iterator<Item = World> {
    transcripts().into_iter().flat_map(|path| (1..=FORMAT).map(move |format| play(&path, format).0.world))
}

#[test]
fn every_transcript_round_trips_in_every_format() {
    worlds().for_each(|world| assert_round_trips(&world));
}

#[test]
fn an_event_states_format_1_exactly_when_format_1_can_hold_it() {
    for record in worlds().flat_map(|world| world.log) {
        assert_eq!(record.event.format() == 1, Record::seal(&record, 1, record.hash).is_ok(), "{record:?}");
    }
}

#[test]
fn a_cluster_stores_nothing_in_version_2_until_its_format_is_raised() {
    let path = transcripts().into_iter().find(|path| path.ends_with("upgrade.txt")).unwrap();
    let log = play(&path, FORMAT).0.world.log;
    let (before, after) = log.split_at(log.iter().position(|record| record.kind() == "format-raised").unwrap());
    assert!(before.iter().all(|record| record.stored().version() == 1));
    assert!(after.iter().all(|record| record.stored().version() == 2));
}

#[test]
fn an_altered_removed_or_reordered_event_breaks_the_chain() {
    for format in 1..=FORMAT {
        let log = play(&transcripts()[0], format).0.world.log;
        let mut bytes = log[1].stored().as_bytes().to_vec();
        let actor = bytes.windows(4).position(|bytes| bytes == b"test").unwrap();
        bytes[actor] = b'b';
        let altered = Record::open(StoredEvent::from_bytes(bytes).unwrap()).unwrap();
        assert_eq!(
            altered.check_follows(log[0].head()).unwrap_err(),
            "event 2 does not match its hash: it was altered"
        );
        assert!(log[2].check_follows(log[0].head()).unwrap_err().starts_with("event 2 is missing or out of order"));
    }
}

#[test]
fn bytes_of_a_later_version_or_cut_short_are_refused() {
    for format in 1..=FORMAT {
        let bytes = World::new(format).log[0].stored().as_bytes().to_vec();
        let open = |bytes: &[u8]| StoredEvent::from_bytes(bytes.to_vec()).and_then(Record::open);
        assert!(open(&[&[3], &bytes[1..]].concat()).unwrap_err().to_string().contains("version 3"));
        assert!((0..bytes.len()).all(|len| open(&bytes[..len]).is_err()));
    }
}
