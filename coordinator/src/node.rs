//! One coordinator. It builds its parts, and hands each what it needs of the others.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use openraft::async_runtime::WatchReceiver;
use stoplog_audit::SegmentCopies;
use stoplog_catalog::Catalogs;
use stoplog_client::Client;
use stoplog_host::Host;
use stoplog_log::{Identity, Machine, RaftLog, Runtime};
use stoplog_model::{ClusterId, Refusal};
use tokio::sync::watch;

use crate::consensus::{Consensus, Raft};
use crate::decider::Decider;
use crate::event_log::EventLog;
use crate::leader::{Leadership, SharedSoftState};
use crate::members::Members;
use crate::network::{Network, Peers};
use crate::store::Store;
use crate::topics::Topics;
use crate::trends::{self, Trends};
use crate::watchdog::Watchdog;
use crate::{Config, Parts};

const FAILURE_CHECK_EVERY: Duration = Duration::from_secs(1);

/// What the HTTP routes answer from.
pub struct Node {
    pub(crate) config: Arc<Config>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) consensus: Arc<Consensus>,
    pub(crate) decider: Decider,
    pub(crate) soft_state: SharedSoftState,
    pub(crate) store: Arc<Store>,
    pub(crate) event_log: Arc<EventLog>,
    pub(crate) copies: SegmentCopies,
    pub(crate) topics: Arc<Topics>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) members: Arc<Members>,
    pub(crate) trends: Trends,
    watchdog: Watchdog,
}

impl Node {
    pub async fn start(config: Config, parts: Parts) -> anyhow::Result<Arc<Self>> {
        let config = Arc::new(config);
        let (consensus, peers) = start_raft(&config, &parts).await?;
        let Parts { host, disk, transport, kafka, open_warehouse, catalogs } = parts;
        let catalogs = Arc::new(Catalogs::new(config.catalogs.clone(), catalogs));
        let (soft_state, watchdog) = (SharedSoftState::default(), Watchdog::default());
        let decider = Decider::start(&config.name, &consensus, &host, &soft_state, &watchdog);
        let store = Arc::new(Store::new(consensus.identity.subscribe(), open_warehouse));
        let event_log = Arc::new(EventLog::new(consensus.history.clone(), store.clone(), config.index_every));
        let topics = Arc::new(Topics { kafka, connections: config.connections.clone(), host: host.clone() });
        let members = Arc::new(Members {
            config: config.clone(),
            host: host.clone(),
            disk,
            transport,
            peers,
            consensus: consensus.clone(),
            decider: decider.clone(),
            soft_state: soft_state.clone(),
            store: store.clone(),
            event_log: event_log.clone(),
            changing: <_>::default(),
        });
        let leadership = Leadership {
            config: config.clone(),
            host: host.clone(),
            consensus: consensus.clone(),
            decider: decider.clone(),
            soft_state: soft_state.clone(),
            store: store.clone(),
            event_log: event_log.clone(),
            topics: topics.clone(),
            catalogs: catalogs.clone(),
            members: members.clone(),
            watchdog: watchdog.clone(),
        };
        watchdog.spawn(leadership.lead_when_elected()).detach();
        let copies = SegmentCopies::in_directory(config.data_dir.join("copies"));
        let node = Arc::new(Self {
            config,
            host,
            consensus,
            decider,
            soft_state,
            store,
            event_log,
            copies,
            topics,
            catalogs,
            members,
            trends: Trends::default(),
            watchdog,
        });
        node.watchdog.spawn(trends::keep(node.clone())).detach();
        Ok(node)
    }

    /// Waits until the node cannot go on, and says why.
    pub async fn failure(&self) -> anyhow::Error {
        // The full metrics change at each of Raft's ticks, and waking for those would be a sixth of an idle node's work.
        let (metrics, mut seldom_changing) = (self.consensus.raft.metrics(), self.consensus.raft.server_metrics());
        let stopped = async {
            while metrics.borrow_watched().running_state.is_ok() {
                if let Ok(Err(_closed)) = tokio::time::timeout(FAILURE_CHECK_EVERY, seldom_changing.changed()).await {
                    break;
                }
            }
        };
        if self.watchdog.panicked.run_until_cancelled(stopped).await.is_none() {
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
        self.members.hand_over().await;
        if let Err(error) = self.consensus.raft.shutdown().await {
            tracing::warn!(%error, "Raft did not stop cleanly");
        }
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.consensus.cluster()
    }

    /// Where the cluster keeps its tables, once there is one.
    pub fn warehouse_url(&self) -> Option<String> {
        self.consensus.founding().map(|founding| founding.warehouse)
    }

    /// Founds a cluster of this node alone, unless it is in one. `standalone` calls it at every start.
    pub async fn found_alone(&self, warehouse: &str) -> Result<(), Refusal> {
        self.members.found_alone(warehouse).await
    }
}

async fn start_raft(config: &Config, parts: &Parts) -> anyhow::Result<(Arc<Consensus>, Peers)> {
    let identity = load_identity(config, parts).await?;
    let unreadable =
        || format!("cannot read the data directory {}; if it is corrupt, replace this node", config.data_dir.display());
    let mut machine = Machine::open(parts.disk.clone()).with_context(unreadable)?;
    check_address(config, identity.id, &mut machine).await?;
    let (history, id) = (machine.history(), identity.id);
    let identity = watch::Sender::new(identity);
    let servers = vec![config.address().into()];
    let client = Client::new(parts.transport.clone(), parts.host.clone(), servers, config.node_token().cloned());
    let peers = Peers { client, identity: identity.subscribe() };
    let settings = Arc::new(config.raft().validate()?);
    let raft = Raft::new(id, settings, Network(peers.clone()), RaftLog::new(parts.disk.clone()), machine);
    let raft = Runtime::scope(parts.host.random(), raft).await.with_context(unreadable)?;
    Ok((Arc::new(Consensus::new(raft, history, identity, config.election_timeout.0)), peers))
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
