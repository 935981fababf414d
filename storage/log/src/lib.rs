//! The Raft log, the state and the event history on a coordinator's disk.
//!
//! Applying an entry writes its events and its log id, and nothing else. The state is written whole at each
//! Raft snapshot; a restart loads that checkpoint and replays the events after it.

mod disk;
mod identity;
mod keys;
mod machine;
mod raft_log;
mod rocks;
pub mod shapes;
mod stored;

use std::fmt;
use std::sync::Arc;

use openraft::TokioRuntime;
use openraft_rt::deterministic_rng::DeterministicRng;
use serde::{Deserialize, Serialize};
use stoplog_model::Hash;
use stoplog_model::format::StoredEvent;
use stoplog_model::state::State;

pub use disk::{Disk, Write};
pub use identity::{Founding, FramedFounding, Identity};
pub use machine::{History, Machine, SnapshotData};
pub use raft_log::RaftLog;
pub use rocks::Rocks;
pub use stored::Stored;

/// Draws election timeouts from a seed that the node is given. A Raft node is created inside its `scope`.
pub type Runtime = DeterministicRng<TokioRuntime>;

openraft::declare_raft_types!(
    /// An entry's response says whether it took effect.
    pub Types: D = Proposal, R = bool, NodeId = u64, Node = Member, AsyncRuntime = Runtime
);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub address: String,
}

/// The Raft log holds events, not commands, so two releases cannot decide differently.
#[derive(Clone, Debug)]
pub enum Proposal {
    /// Changes nothing unless `after` is the hash of the last event when it is applied.
    Events { after: Hash, events: Vec<StoredEvent> },
    /// The state that a warehouse's archive replays to. Changes nothing unless there is no event yet.
    Restore(Arc<State>),
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Events { events, .. } => write!(f, "{} events", events.len()),
            Self::Restore(state) => write!(f, "the state as of event {}", state.head.seq),
        }
    }
}
