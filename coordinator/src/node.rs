//! One coordinator: its Raft node, and the two things that everything else asks of it, a current state and a
//! decision.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, bail};
use futures::FutureExt;
use openraft::async_runtime::WatchReceiver;
use openraft::{RaftMetrics, ReadPolicy};
use stoplog_client::Client;
use stoplog_log::{History, Identity, Machine, Member, RaftLog, Runtime, Types};
use stoplog_model::api::NodeStatus;
use stoplog_model::command::{Command, Reply};
use stoplog_model::event::FORMAT;
use stoplog_model::state::State;
use stoplog_model::{ClusterId, Code, Refusal, RequestKey, Time, VERSION};
use stoplog_warehouse::{Archive, Warehouse};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::decider::{self, Request};
use crate::leader::{self, Board};
use crate::network::{Network, Peers};
use crate::{Config, Parts};

pub(crate) type Raft = openraft::Raft<Types, Machine>;

/// How long a read or a write waits for a quorum.
pub(crate) const QUORUM_TIMEOUT: Duration = Duration::from_secs(2);

/// Replays and explanations read the whole history, and only this many run at once.
const HISTORY_READERS_MAX: usize = 2;

pub struct Node {
    pub(crate) config: Config,
    pub(crate) parts: Parts,
    pub(crate) raft: Raft,
    pub(crate) history: History,
    pub(crate) identity: watch::Sender<Identity>,
    pub(crate) peers: Peers,
    pub(crate) history_readers: Semaphore,
    /// Held through a founding or a change of members.
    pub(crate) changing_members: tokio::sync::Mutex<()>,
    requests: mpsc::Sender<Request>,
    board: Mutex<Board>,
    store: OnceLock<Store>,
    panicked: CancellationToken,
    /// When a leader's append last arrived.
    pub(crate) heard_leader: Mutex<Option<Instant>>,
}

pub(crate) struct Store {
    pub warehouse: Warehouse,
    pub archive: Archive,
}

/// Who asks for a change, and the key that makes it happen once.
#[derive(Clone, Debug)]
pub(crate) struct Asker {
    pub actor: String,
    pub request: Option<RequestKey>,
}

pub(crate) fn no_quorum(detail: impl std::fmt::Display) -> Refusal {
    Code::NoQuorum.because(format!(
        "the cluster has no quorum, or no leader just now ({detail}); is a majority of the coordinators up?"
    ))
}

impl Node {
    pub async fn start(config: Config, parts: Parts) -> anyhow::Result<Arc<Self>> {
        let identity = load_identity(&config, &parts).await?;
        let unreadable = || {
            format!("cannot read the data directory {}; if it is corrupt, replace this node", config.data_dir.display())
        };
        let mut machine = Machine::open(parts.disk.clone()).with_context(unreadable)?;
        check_address(&config, identity.id, &mut machine).await?;
        let (history, id, identity) = (machine.history(), identity.id, watch::Sender::new(identity));
        let client = Client::new(
            parts.transport.clone(),
            parts.host.clone(),
            vec![config.address().into()],
            config.node_token().cloned(),
        );
        let peers = Peers { client, identity: identity.subscribe() };
        let raft = Raft::new(
            id,
            Arc::new(config.raft().validate()?),
            Network(peers.clone()),
            RaftLog::new(parts.disk.clone()),
            machine,
        );
        let raft = Runtime::scope(parts.host.random(), raft).await.with_context(unreadable)?;
        let (requests, queue) = mpsc::channel(decider::QUEUE_MAX);
        let node = Arc::new(Self {
            config,
            parts,
            raft,
            history,
            identity,
            peers,
            history_readers: Semaphore::new(HISTORY_READERS_MAX),
            changing_members: <_>::default(),
            requests,
            board: <_>::default(),
            store: OnceLock::new(),
            panicked: CancellationToken::new(),
            heard_leader: <_>::default(),
        });
        node.spawn(decider::run(node.clone(), queue)).detach();
        node.spawn(leader::lead_when_elected(node.clone())).detach();
        Ok(node)
    }

    /// Starts work that the node cannot do without. If it panics the node stops, rather than lead and do nothing.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
        let panicked = self.panicked.clone();
        AbortOnDropHandle::new(tokio::spawn(
            AssertUnwindSafe(work).catch_unwind().map(move |ended| ended.unwrap_or_else(|_| panicked.cancel())),
        ))
    }

    /// Waits until the node cannot go on, and says why.
    pub async fn failure(&self) -> anyhow::Error {
        let mut metrics = self.raft.metrics();
        let stopped =
            async { while metrics.borrow_watched().running_state.is_ok() && metrics.changed().await.is_ok() {} };
        if self.panicked.run_until_cancelled(stopped).await.is_none() {
            return anyhow::anyhow!("this coordinator stops after the panic above, which is a bug in Stoplog");
        }
        let cause =
            metrics.borrow_watched().running_state.as_ref().err().map_or("Raft stopped".into(), ToString::to_string);
        anyhow::anyhow!(
            "this coordinator stops, since its disk at {} is full or failing: {cause}",
            self.config.data_dir.display()
        )
    }

    /// Hands leadership over, if it has it, and stops Raft.
    pub async fn stop(&self) {
        self.hand_over().await;
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!(%error, "Raft did not stop cleanly");
        }
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.identity.borrow().founding.as_ref().map(|founding| founding.cluster)
    }

    pub(crate) fn id(&self) -> u64 {
        *self.raft.node_id()
    }

    pub(crate) fn now(&self) -> Time {
        self.parts.host.now()
    }

    pub(crate) fn raft_metrics<T>(&self, look: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        look(&self.raft.metrics().borrow_watched())
    }

    /// Who this node takes for the leader, which may be out of date.
    pub(crate) fn leader(&self) -> Option<(u64, Member)> {
        self.raft_metrics(|metrics| {
            let id = metrics.current_leader?;
            Some((id, metrics.membership_config.get_node(&id)?.clone()))
        })
    }

    /// Whether a quorum has lately been heard to follow the leader, be that this node or another.
    pub(crate) fn is_in_touch(&self) -> bool {
        let lately = |ago: Option<Duration>| ago.is_some_and(|ago| ago < self.config.election_timeout.0 * 3);
        self.raft_metrics(|metrics| match metrics.current_leader {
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

    pub(crate) fn status(&self) -> NodeStatus {
        NodeStatus {
            name: self.config.name.clone(),
            address: self.config.address().into(),
            id: self.id(),
            cluster: self.cluster(),
            version: VERSION.into(),
            format: FORMAT,
            leader: self.leader().map(|(_, leader)| leader.name),
        }
    }

    pub(crate) fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn store(&self) -> Result<&Store, Refusal> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let url = self.identity.borrow().founding.as_ref().map(|founding| founding.warehouse.clone());
        let warehouse =
            (self.parts.open_warehouse)(&url.ok_or_else(not_initialized)?).map_err(warehouse_unavailable)?;
        Ok(self.store.get_or_init(|| Store { archive: Archive::new(warehouse.clone()), warehouse }))
    }

    /// Waits until this node, as the leader, has applied every event committed before the call.
    pub(crate) async fn barrier(&self) -> Result<(), Refusal> {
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
    pub(crate) async fn current(&self) -> Result<Arc<State>, Refusal> {
        self.barrier().await?;
        Some(self.history.state()).filter(|state| state.cluster == self.cluster()).ok_or_else(being_founded)
    }

    /// Decides a command, and gives the reply and the state after it once it is committed.
    pub(crate) async fn submit(&self, asker: &Asker, command: Command) -> Result<(Reply, Arc<State>), Refusal> {
        let (answer, answered) = oneshot::channel();
        let request = Request { asker: asker.clone(), command, answer };
        self.requests
            .try_send(request)
            .map_err(|_| Code::Overloaded.because("too many changes are waiting; try again"))?;
        answered.await.unwrap_or_else(|_| Err(no_quorum("this node is stopping")))
    }

    pub(crate) fn as_leader(&self) -> Asker {
        Asker { actor: format!("leader {}", self.config.name), request: None }
    }
}

pub(crate) fn not_initialized() -> Refusal {
    Code::NotInitialized
        .because("this coordinator is in no cluster yet; run `stoplog cluster init`, `restore` or `add`")
}

pub(crate) fn being_founded() -> Refusal {
    no_quorum("the cluster is still being created or restored")
}

pub(crate) fn warehouse_unavailable(error: impl ToString) -> Refusal {
    Code::WarehouseUnavailable.because(error.to_string())
}

async fn load_identity(config: &Config, parts: &Parts) -> anyhow::Result<Identity> {
    let directory = config.data_dir.display();
    match Identity::load(&*parts.disk).with_context(|| format!("cannot read the data directory {directory}"))? {
        Some(identity) if identity.name == config.name => Ok(identity),
        Some(identity) => bail!(
            "the data directory {directory} belongs to the coordinator {}, not {}. A copied directory would vote twice; \
             start a new node with an empty one",
            identity.name,
            config.name
        ),
        None => {
            // Below 2^53, so that every JSON reader keeps it exact.
            let identity = Identity { id: parts.host.random() >> 11, name: config.name.clone(), founding: None };
            identity
                .save(&*parts.disk)
                .await
                .with_context(|| format!("cannot write to the data directory {directory}"))?;
            Ok(identity)
        }
    }
}

/// A member's directory at another address is a copy, for all that this node can tell.
async fn check_address(config: &Config, id: u64, machine: &mut Machine) -> anyhow::Result<()> {
    let (_, members) = openraft::storage::RaftStateMachine::applied_state(machine).await?;
    let may_move = config.standalone && members.nodes().count() == 1;
    match members.get_node(&id) {
        Some(member) if !may_move && member.address != config.address() && is_reachable(config.address()) => {
            bail!(
                "the data directory {} belongs to the member at {}, not {}. A copied directory would vote twice; to move a \
             node, start an empty one, `stoplog cluster add` it and remove the old one",
                config.data_dir.display(),
                member.address,
                config.address()
            )
        }
        _ => Ok(()),
    }
}

/// False for an address such as `0.0.0.0:7411`, which says where to listen and not where to call.
pub(crate) fn is_reachable(address: &str) -> bool {
    !address.parse::<std::net::SocketAddr>().is_ok_and(|address| address.ip().is_unspecified())
}
