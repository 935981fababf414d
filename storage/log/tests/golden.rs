//! The bytes on a coordinator's disk. Those of version 1 are release 0.1.0's, and none of them ever changes.

use openraft::EntryPayload;
use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, VoteOf};
use stoplog_log::{Founding, Identity, Member, Proposal, Stored, Types};
use stoplog_model::command::{Command, Context};
use stoplog_model::state::State;
use stoplog_model::{ClusterId, Hash, Time, decide};

fn assert_bytes<T: Stored>(value: &T, expected: &[&[u8]]) {
    assert_eq!(value.to_bytes(), expected.concat());
    assert_eq!(T::from_bytes(&expected.concat()).expect("it decodes").to_bytes(), expected.concat());
}

fn entry(payload: EntryPayload<Proposal, u64, Member>) -> EntryOf<Types> {
    EntryOf::<Types> { log_id: openraft::testing::log_id::<Types>(3, 4, 5), payload }
}

#[test]
fn votes_members_and_identities_keep_their_bytes() {
    assert_bytes(&VoteOf::<Types> { leader_id: LeaderId { term: 3, node_id: 4 }, committed: true }, &[&[1, 3, 4, 1]]);
    assert_bytes(&entry(EntryPayload::Blank), &[&[1, 3, 4, 5, 0]]);
    let members = std::collections::BTreeMap::from([(4, Member { name: "c".into(), address: "a".into() })]);
    let membership = openraft::Membership::new(vec![[4].into()], members).unwrap();
    assert_bytes(&entry(EntryPayload::Membership(membership)), &[&[1, 3, 4, 5, 2, 1, 1, 4, 1, 4], b"\x01c\x01a"]);
    for format in [1, 2] {
        let founding =
            Founding { cluster: ClusterId(9), warehouse: "/w".into(), restore: false, format: format.into() };
        let identity = Identity { id: 4, name: "c".into(), founding: Some(founding) };
        assert_bytes(&identity, &[&[format, 4], b"\x01c", &[1, 9], b"\x02/w", &[0]]);
    }
}

#[test]
fn an_entry_has_the_version_of_its_events() {
    for format in [1, 2] {
        let found = Command::Found { cluster: ClusterId(9), warehouse: "/w".into(), format: format.into() };
        let context = Context { now: Time(1), actor: "test".into(), request: None };
        let event = decide(&State::default(), &context, &found).unwrap().records[0].stored().clone();
        let bytes = event.as_bytes().to_vec();
        let framed = if format == 1 { bytes[1..].to_vec() } else { [&[bytes.len() as u8], &bytes[..]].concat() };
        let proposal = Proposal::Events { after: Hash([7; 32]), events: vec![event] };
        assert_bytes(&entry(EntryPayload::Normal(proposal)), &[&[format, 3, 4, 5, 1, 0], &[7; 32], &[1], &framed]);
    }
}
