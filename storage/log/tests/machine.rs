//! What is particular to Stoplog's state machine: the head check, checkpoints, trimming and snapshots with events.

use std::sync::Arc;

use openraft::storage::RaftStateMachine;
use openraft::type_config::alias::EntryOf;
use openraft::{EntryPayload, RaftSnapshotBuilder};
use stoplog_log::{Disk, Machine, Proposal, Rocks, Types, Write};
use stoplog_model::command::{Command, Context};
use stoplog_model::format::FORMAT;
use stoplog_model::state::State;
use stoplog_model::{ClusterId, RequestKey, Seq, Time, decide};
use tempfile::TempDir;

fn open() -> (TempDir, Arc<dyn Disk>, Machine) {
    let directory = TempDir::new().expect("a directory");
    let disk: Arc<dyn Disk> = Arc::new(Rocks::open(directory.path()).expect("RocksDB opens"));
    (directory, disk.clone(), Machine::open(disk).expect("it opens"))
}

/// One more event after `state`.
fn proposal(state: &State) -> Proposal {
    requested(state, None)
}

fn requested(state: &State, request: Option<RequestKey>) -> Proposal {
    let command = match state.cluster {
        None => Command::Found { cluster: ClusterId(1), warehouse: "/lake".into(), format: FORMAT },
        Some(_) => Command::NoteMembers { members: vec![format!("c{}", state.head.seq)] },
    };
    let context = Context { now: Time(1), actor: "test".into(), request };
    let records = decide(state, &context, &command).expect("it is decided").records;
    Proposal::Events { after: state.head.hash, events: records.iter().map(|record| record.stored().clone()).collect() }
}

async fn apply(machine: &mut Machine, proposal: Proposal) {
    let index = machine.applied_state().await.expect("it is known").0.map_or(0, |applied| applied.index + 1);
    let entry = EntryOf::<Types> {
        log_id: openraft::testing::log_id::<Types>(1, 1, index),
        payload: EntryPayload::Normal(proposal),
    };
    machine.apply(futures::stream::iter([Ok((entry, None))])).await.expect("it applies");
}

async fn grow(machine: &mut Machine, events: usize) {
    for _ in 0..events {
        apply(machine, proposal(&machine.history().state())).await;
    }
}

fn seqs(machine: &Machine) -> Vec<Seq> {
    machine.history().events(0).expect("they are read").iter().map(|record| record.seq).collect()
}

#[tokio::test]
async fn an_entry_decided_on_another_head_changes_nothing() {
    let (_directory, _, mut machine) = open();
    grow(&mut machine, 1).await;
    let (outdated, before) = (proposal(&machine.history().state()), machine.history().state());
    grow(&mut machine, 2).await;
    let now = machine.history().state();
    apply(&mut machine, outdated).await;
    apply(&mut machine, Proposal::Restore(before)).await;
    assert_eq!((machine.history().state(), seqs(&machine)), (now, vec![1, 2, 3]));
}

#[tokio::test]
async fn only_what_is_archived_and_checkpointed_is_trimmed_and_a_restart_replays_the_rest() {
    let (_directory, disk, mut machine) = open();
    grow(&mut machine, 3).await;
    machine.history().trim(3).unwrap();
    assert_eq!(seqs(&machine), [1, 2, 3]);
    machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    grow(&mut machine, 2).await;
    machine.history().trim(2).unwrap();
    assert_eq!(seqs(&machine), [3, 4, 5]);
    machine.history().trim(5).unwrap();
    assert_eq!(seqs(&machine), [4, 5]);
    assert_eq!(Machine::open(disk).unwrap().history().state(), machine.history().state());
}

/// Such a state is written on a thread of its own.
#[tokio::test]
async fn a_state_with_many_request_keys_is_checkpointed_whole() {
    let (_directory, disk, mut machine) = open();
    grow(&mut machine, 1).await;
    while machine.history().state().requests.len() <= 10_000 {
        let state = machine.history().state();
        let key = RequestKey { key: state.head.hash, content: state.head.hash };
        apply(&mut machine, requested(&state, Some(key))).await;
    }
    machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    machine.history().trim(Seq::MAX).unwrap();
    assert_eq!(machine.history().first().unwrap(), None);
    assert_eq!(Machine::open(disk).unwrap().history().state(), machine.history().state());
}

#[tokio::test]
async fn a_snapshot_brings_the_events_that_are_not_archived() {
    let ((_one, _, mut leader), (_other, disk, mut joiner)) = (open(), open());
    grow(&mut leader, 4).await;
    leader.get_snapshot_builder().await.build_snapshot().await.unwrap();
    leader.history().trim(2).unwrap();
    let snapshot = leader.get_current_snapshot().await.unwrap().unwrap();
    assert_eq!(snapshot.snapshot.validate(), Ok(()));
    joiner.install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    let restarted = Machine::open(disk).unwrap();
    assert_eq!((restarted.history().state(), seqs(&restarted)), (leader.history().state(), vec![3, 4]));
}

#[tokio::test]
async fn an_altered_event_on_the_disk_keeps_the_node_from_starting() {
    let (_directory, disk, mut machine) = open();
    grow(&mut machine, 3).await;
    let mut altered = machine.history().events(1).unwrap()[0].stored().as_bytes().to_vec();
    let actor = altered.windows(4).position(|bytes| bytes == b"test").unwrap();
    altered[actor] = b'b';
    disk.write(vec![Write::Put([b"e".as_slice(), &2u64.to_be_bytes()].concat(), altered)]).unwrap();
    assert!(Machine::open(disk).is_err_and(|error| error.to_string().contains("event 2 does not match its hash")));
}
