//! Raft's values in shapes of our own, for the disk and for calls between coordinators.
//!
//! openraft's own types change between its alpha releases. These never do: bincode is positional, and they lie exactly
//! as release 0.1.0 wrote them. Versions 1 and 2 differ only in how they hold events and the state.

use std::collections::{BTreeMap, BTreeSet};

use openraft::EntryPayload;
use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use serde::{Deserialize, Serialize};
use stoplog_model::Hash;
use stoplog_model::format::{FramedEvent, FramedState, version_for};

use crate::{Member, SnapshotData, Types};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LogId {
    term: u64,
    leader: u64,
    pub index: u64,
}

impl From<LogIdOf<Types>> for LogId {
    fn from(id: LogIdOf<Types>) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl From<LogId> for LogIdOf<Types> {
    fn from(id: LogId) -> Self {
        Self { leader_id: LeaderId { term: id.term, node_id: id.leader }, index: id.index }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Vote {
    term: u64,
    candidate: u64,
    committed: bool,
}

impl From<VoteOf<Types>> for Vote {
    fn from(vote: VoteOf<Types>) -> Self {
        Self { term: vote.leader_id.term, candidate: vote.leader_id.node_id, committed: vote.committed }
    }
}

impl From<Vote> for VoteOf<Types> {
    fn from(vote: Vote) -> Self {
        Self { leader_id: LeaderId { term: vote.term, node_id: vote.candidate }, committed: vote.committed }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Membership {
    /// Two sets in the middle of a change.
    voters: Vec<BTreeSet<u64>>,
    members: BTreeMap<u64, Member>,
}

impl From<&openraft::Membership<u64, Member>> for Membership {
    fn from(membership: &openraft::Membership<u64, Member>) -> Self {
        let members = membership.nodes().map(|(id, member)| (*id, member.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), members }
    }
}

impl From<Membership> for openraft::Membership<u64, Member> {
    /// Raft refuses only a membership that it would never have made, or the empty one of a new node.
    fn from(Membership { voters, members }: Membership) -> Self {
        Self::new(voters.clone(), members.clone())
            .unwrap_or_else(|_| Self::new_with_defaults(voters, members.into_keys()))
    }
}

/// The last applied entry, and the membership as of it.
#[derive(Default, Serialize, Deserialize)]
pub struct Applied {
    last: Option<LogId>,
    membership_entry: Option<LogId>,
    membership: Membership,
    /// Always empty.
    snapshot_id: String,
}

impl From<&SnapshotMetaOf<Types>> for Applied {
    fn from(meta: &SnapshotMetaOf<Types>) -> Self {
        Self {
            last: meta.last_log_id.map(Into::into),
            membership_entry: meta.last_membership.log_id().map(Into::into),
            membership: meta.last_membership.membership().into(),
            snapshot_id: String::new(),
        }
    }
}

impl From<Applied> for SnapshotMetaOf<Types> {
    fn from(applied: Applied) -> Self {
        let entry = applied.membership_entry.map(Into::into);
        Self {
            last_log_id: applied.last.map(Into::into),
            last_membership: openraft::StoredMembership::new(entry, applied.membership.into()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Entry<const VERSION: u8> {
    id: LogId,
    payload: Payload<VERSION>,
}

#[derive(Serialize, Deserialize)]
enum Payload<const VERSION: u8> {
    Blank,
    Proposal(Proposal<VERSION>),
    Membership(Membership),
}

#[derive(Serialize, Deserialize)]
enum Proposal<const VERSION: u8> {
    Events { after: Hash, events: Vec<FramedEvent<VERSION>> },
    Restore(FramedState<VERSION>),
}

/// The oldest version that can hold `entry`.
pub fn entry_version(entry: &EntryOf<Types>) -> u8 {
    match &entry.payload {
        EntryPayload::Blank | EntryPayload::Membership(_) => 1,
        EntryPayload::Normal(crate::Proposal::Events { events, .. }) => version_for(events),
        EntryPayload::Normal(crate::Proposal::Restore(state)) => state.checkpoint_version(),
    }
}

impl<const VERSION: u8> From<&EntryOf<Types>> for Entry<VERSION> {
    fn from(entry: &EntryOf<Types>) -> Self {
        let payload = match &entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Membership(membership) => Payload::Membership(membership.into()),
            EntryPayload::Normal(crate::Proposal::Events { after, events }) => {
                Payload::Proposal(Proposal::Events { after: *after, events: FramedEvent::frame(events) })
            }
            EntryPayload::Normal(crate::Proposal::Restore(state)) => {
                Payload::Proposal(Proposal::Restore(FramedState(state.clone())))
            }
        };
        Self { id: entry.log_id.into(), payload }
    }
}

impl<const VERSION: u8> From<Entry<VERSION>> for EntryOf<Types> {
    fn from(entry: Entry<VERSION>) -> Self {
        let payload = match entry.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Membership(membership) => EntryPayload::Membership(membership.into()),
            Payload::Proposal(Proposal::Events { after, events }) => {
                EntryPayload::Normal(crate::Proposal::Events { after, events: FramedEvent::unframe(events) })
            }
            Payload::Proposal(Proposal::Restore(state)) => EntryPayload::Normal(crate::Proposal::Restore(state.0)),
        };
        Self { log_id: entry.id.into(), payload }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot<const VERSION: u8> {
    state: FramedState<VERSION>,
    events: Vec<FramedEvent<VERSION>>,
}

impl<const VERSION: u8> From<&SnapshotData> for Snapshot<VERSION> {
    fn from(snapshot: &SnapshotData) -> Self {
        Self { state: FramedState(snapshot.state.clone()), events: FramedEvent::frame(&snapshot.events) }
    }
}

impl<const VERSION: u8> From<Snapshot<VERSION>> for SnapshotData {
    fn from(snapshot: Snapshot<VERSION>) -> Self {
        Self { state: snapshot.state.0, events: FramedEvent::unframe(snapshot.events) }
    }
}
