//! This node's part in Raft, and the state that it has applied.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{RaftMetrics, ReadPolicy};
use stoplog_log::{Founding, History, Identity, Machine, Member, Types};
use stoplog_model::state::State;
use stoplog_model::{ClusterId, Refusal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::refusals::{being_founded, no_quorum};

pub(crate) type Raft = openraft::Raft<Types, Machine>;

/// How long a read or a write waits for a quorum.
pub(crate) const QUORUM_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Consensus {
    pub raft: Raft,
    pub history: History,
    pub identity: watch::Sender<Identity>,
    election_timeout: Duration,
    /// When a leader's append last arrived.
    heard_leader: Mutex<Option<Instant>>,
}

impl Consensus {
    pub fn new(raft: Raft, history: History, identity: watch::Sender<Identity>, election_timeout: Duration) -> Self {
        Self { raft, history, identity, election_timeout, heard_leader: Mutex::default() }
    }

    pub fn founding(&self) -> Option<Founding> {
        self.identity.borrow().founding.clone()
    }

    pub fn hear_leader(&self) {
        *self.heard_leader.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.identity.borrow().founding.as_ref().map(|founding| founding.cluster)
    }

    pub fn id(&self) -> u64 {
        *self.raft.node_id()
    }

    pub fn metrics<T>(&self, look: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        look(&self.raft.metrics().borrow_watched())
    }

    /// None unless this node leads. While it stays the same, no other node has led.
    pub fn leading_term(&self) -> Option<u64> {
        self.metrics(|metrics| metrics.state.is_leader().then_some(metrics.current_term))
    }

    /// Who this node takes for the leader, which may be out of date.
    pub fn leader(&self) -> Option<(u64, Member)> {
        self.metrics(|metrics| {
            let id = metrics.current_leader?;
            Some((id, metrics.membership_config.get_node(&id)?.clone()))
        })
    }

    /// Whether a quorum has lately been heard to follow the leader, be that this node or another.
    pub fn is_in_touch(&self) -> bool {
        let lately = |ago: Option<Duration>| ago.is_some_and(|ago| ago < self.election_timeout * 3);
        self.metrics(|metrics| match metrics.current_leader {
            Some(leader) if leader != metrics.id => {
                lately(self.heard_leader.lock().unwrap_or_else(PoisonError::into_inner).map(|at| at.elapsed()))
            }
            Some(_) => {
                metrics.membership_config.voter_ids().count() == 1
                    || lately(metrics.last_quorum_acked.map(|at| openraft::Instant::elapsed(&at.into_inner())))
            }
            None => false,
        })
    }

    /// Waits until this node, as the leader, has applied every event committed before the call.
    pub async fn barrier(&self) -> Result<(), Refusal> {
        let confirmed = async {
            loop {
                match self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
                    Ok(_) => return Ok(()),
                    // One round of heartbeats was slow.
                    Err(_) if self.raft.is_leader() => sleep(Duration::from_millis(10)).await,
                    Err(_) => return Err(no_quorum("this node is not the leader")),
                }
            }
        };
        timeout(QUORUM_TIMEOUT, confirmed).await.unwrap_or_else(|_| Err(no_quorum("the followers do not answer")))
    }

    /// A state that reflects every event committed before the call.
    pub async fn current(&self) -> Result<Arc<State>, Refusal> {
        self.barrier().await?;
        Some(self.history.state()).filter(|state| state.cluster == self.cluster()).ok_or_else(being_founded)
    }

    /// As [`Self::current`], and it also reflects the events that were only proposed, whose callers have stopped waiting.
    pub async fn current_with_proposed(&self) -> Result<Arc<State>, Refusal> {
        self.barrier().await?;
        let last = self.metrics(|metrics| metrics.last_log_index);
        let applied = self.raft.wait(Some(QUORUM_TIMEOUT)).applied_index_at_least(last, "its log").await;
        applied.map_err(|_| no_quorum("the followers do not answer"))?;
        self.current().await
    }

    /// The applied state. It holds only committed events, but may lack the latest.
    pub fn applied(&self) -> Arc<State> {
        self.history.state()
    }

    /// Waits, for `patience` at most, until the applied state satisfies `done`, and returns the state either way.
    pub async fn await_state(&self, patience: Duration, mut done: impl FnMut(&State) -> bool) -> Arc<State> {
        let _ = timeout(patience, self.history.watch().wait_for(|state| done(state))).await;
        self.applied()
    }
}
