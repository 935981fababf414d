//! Creating a cluster, empty or from a warehouse's archive. It happens once, and never because a disk is empty.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoplog_client::{Call, Error};
use stoplog_log::{Founding, Identity, Member, Proposal};
use stoplog_model::api::{InitRequest, NodeStatus};
use stoplog_model::command::Command;
use stoplog_model::state::State;
use stoplog_model::{ClusterId, Code, Refusal, evolve};
use stoplog_warehouse::{Archive, Warehouse};

use crate::Node;
use crate::node::{Asker, is_reachable, no_quorum, not_initialized, warehouse_unavailable};

pub(crate) const CLAIM_ROUTE: &str = "/internal/claim";
const MEMBERS_MAX: usize = 15;
const PATIENCE: Duration = Duration::from_secs(3);

/// Asks a node who it is, and with a claim, makes it a node of that cluster.
#[derive(Serialize, Deserialize)]
pub(crate) struct Claim(pub Option<(u64, Founding)>);

fn already(name: &str, cluster: ClusterId) -> Refusal {
    Code::AlreadyInitialized.because(format!(
        "the coordinator {name} already belongs to the cluster {cluster}; a cluster is initialized once"
    ))
}

impl Node {
    /// Founds a cluster of this node alone. For `standalone`, whose every start calls it on an empty directory.
    pub async fn found_alone(&self, warehouse: &str) -> Result<(), Refusal> {
        if self.raft.is_initialized().await.map_err(no_quorum)? {
            return Ok(());
        }
        let founding = self.check_warehouse(ClusterId(self.parts.host.random()), warehouse, false).await?;
        self.claim(Claim(Some((self.id(), founding)))).await?;
        let member = Member { name: self.config.name.clone(), address: self.config.address().into() };
        self.raft.initialize(BTreeMap::from([(self.id(), member)])).await.map_err(no_quorum)
    }

    /// Where the cluster keeps its tables, once there is one.
    pub fn warehouse_url(&self) -> Option<String> {
        self.identity.borrow().founding.as_ref().map(|founding| founding.warehouse.clone())
    }

    pub(crate) async fn found(&self, asker: &Asker, request: &InitRequest, restore: bool) -> Result<(), Refusal> {
        let _alone = self.changing_members.lock().await;
        // The id follows from the key, so that a retry finds the cluster that it made.
        let cluster = ClusterId(asker.request.map_or_else(|| self.parts.host.random(), |request| request.key.short()));
        if self.raft.is_initialized().await.map_err(no_quorum)? {
            let current = self.cluster().unwrap_or_default();
            return if current == cluster { Ok(()) } else { Err(already(&self.config.name, current)) };
        }
        if !(1..=MEMBERS_MAX).contains(&request.addresses.len()) {
            return Err(Code::BadRequest.because(format!("a cluster has 1 to {MEMBERS_MAX} coordinators")));
        }
        let (mut members, mut names) = (BTreeMap::new(), BTreeSet::new());
        for address in &request.addresses {
            let (node, member) = self.meet(address).await?;
            if members.insert(node.id, member).is_some() || !names.insert(node.name.clone()) {
                return Err(Code::Conflict.because(format!(
                    "{address} is {} again: it is listed twice, or shares a name or a copied data directory",
                    node.name
                )));
            }
        }
        if !members.contains_key(&self.id()) {
            return Err(Code::BadRequest.because("the coordinator that is asked must be one of the addresses"));
        }
        let founding = self.check_warehouse(cluster, &request.warehouse, restore).await?;
        for (id, member) in &members {
            self.ask_node(&member.address, Claim(Some((*id, founding.clone())))).await?;
        }
        self.raft.initialize(members).await.map_err(no_quorum)
    }

    async fn check_warehouse(&self, cluster: ClusterId, url: &str, restore: bool) -> Result<Founding, Refusal> {
        let url = Warehouse::normalize(url).map_err(|error| Code::BadRequest.because(error.to_string()))?;
        let warehouse = (self.parts.open_warehouse)(&url).map_err(warehouse_unavailable)?;
        match (Archive::new(warehouse.clone()).head().await.map_err(warehouse_unavailable)?.seq, restore) {
            (0, true) => {
                return Err(Code::Conflict.because(format!("the warehouse {url} has no event archive to restore from")));
            }
            (1.., false) => {
                return Err(Code::AlreadyInitialized.because(format!(
                    "the warehouse {url} holds the history of a cluster already; carry on from it with \
                     `stoplog cluster restore`, or choose an empty one"
                )));
            }
            _ => {}
        }
        let probe = format!("{cluster}.probe");
        warehouse.create(&probe, <_>::default()).await.map_err(warehouse_unavailable)?;
        warehouse.delete(&[probe]).await.map_err(warehouse_unavailable)?;
        Ok(Founding { cluster, warehouse: url, restore })
    }

    /// Who is at `address`, and where its peers are to call it.
    pub(crate) async fn meet(&self, address: &str) -> Result<(NodeStatus, Member), Refusal> {
        let node = self.ask_node(address, Claim(None)).await?;
        let address = if is_reachable(&node.address) { &node.address } else { address };
        let member = Member { name: node.name.clone(), address: address.into() };
        Ok((node, member))
    }

    pub(crate) async fn ask_node(&self, address: &str, claim: Claim) -> Result<NodeStatus, Refusal> {
        let call = Call::internal(CLAIM_ROUTE, &claim).timeout(PATIENCE).patience(PATIENCE);
        self.peers.client.at(address).send(call).await.and_then(|reply| reply.decode()).map_err(|error| match error {
            Error::Refused(refusal) if refusal.code == Code::AlreadyInitialized => refusal,
            other => Code::Conflict.because(format!("the coordinator at {address} cannot be a member: {other}")),
        })
    }

    /// A node that was claimed and has taken no part in Raft yet can be claimed anew, so a failed `init` can be repeated.
    pub(crate) async fn claim(&self, claim: Claim) -> Result<NodeStatus, Refusal> {
        let Claim(Some((target, founding))) = claim else { return Ok(self.status()) };
        if target != self.id() {
            return Err(Code::WrongCluster.because("another node has taken its address"));
        }
        match self.cluster() {
            Some(cluster) if cluster == founding.cluster => {}
            Some(cluster) if self.raft.is_initialized().await.map_err(no_quorum)? => {
                return Err(already(&self.config.name, cluster));
            }
            _ => {
                let identity = Identity { founding: Some(founding), ..self.identity.borrow().clone() };
                identity.save(&*self.parts.disk).await.map_err(|error| Code::Internal.because(error.to_string()))?;
                self.identity.send_replace(identity);
            }
        }
        Ok(self.status())
    }

    /// As the leader, writes the cluster's first event unless an earlier leader has.
    pub(crate) async fn complete_founding(&self) -> Result<(), Refusal> {
        self.barrier().await?;
        let Founding { cluster, warehouse, restore } =
            self.identity.borrow().founding.clone().ok_or_else(not_initialized)?;
        if restore && self.history.state().head.seq == 0 {
            let state = self.replay_archive().await?;
            self.raft.client_write(Proposal::Restore(Box::new(state))).await.map_err(no_quorum)?;
        }
        self.submit(&self.as_leader(), Command::Found { cluster, warehouse }).await.map(drop)
    }

    async fn replay_archive(&self) -> Result<State, Refusal> {
        let (archive, mut state) = (&self.store()?.archive, State::default());
        loop {
            let records = archive.read(state.head.seq).await.map_err(warehouse_unavailable)?;
            if records.is_empty() {
                return Ok(state);
            }
            for record in records {
                record
                    .check_follows(state.head)
                    .map_err(|fault| Code::Conflict.because(format!("the archive is damaged: {fault}")))?;
                evolve(&mut state, &record);
            }
        }
    }
}
