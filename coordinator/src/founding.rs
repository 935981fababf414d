//! Creating a cluster, empty or from a warehouse's archive. It happens once, and never because a disk is empty.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoplog_client::{Call, Client, Error};
use stoplog_log::{Founding, Identity, Member, Proposal};
use stoplog_model::api::{InitRequest, NodeStatus};
use stoplog_model::command::Command;
use stoplog_model::event::Event;
use stoplog_model::state::State;
use stoplog_model::{ClusterId, Code, Head, Record, Refusal, evolve};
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

fn unfit(address: &str, error: &Error) -> Refusal {
    Code::Conflict.because(format!("the coordinator at {address} cannot be a member: {error}"))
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
        let (mut members, mut names, mut unclaimed) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
        for address in &request.addresses {
            let (node, member) = self.meet(address).await?;
            unclaimed.extend(node.cluster.is_none().then_some(node.id));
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
        // Those that may refuse go first, so that a refusal leaves the empty nodes as they were.
        let (empty, claimed): (Vec<_>, Vec<_>) = members.iter().partition(|(id, _)| unclaimed.contains(*id));
        for (id, member) in claimed.into_iter().chain(empty) {
            self.ask_node(&member.address, Claim(Some((*id, founding.clone())))).await?;
        }
        self.raft.initialize(members).await.map_err(no_quorum)
    }

    async fn check_warehouse(&self, cluster: ClusterId, url: &str, restore: bool) -> Result<Founding, Refusal> {
        let url = Warehouse::normalize(url).map_err(|error| Code::BadRequest.because(error.to_string()))?;
        let warehouse = (self.parts.open_warehouse)(&url).map_err(warehouse_unavailable)?;
        let archive = Archive::new(warehouse.clone());
        match (archive.head().await.map_err(warehouse_unavailable)?.seq, restore) {
            (0, true) => {
                return Err(Code::Conflict.because(format!("the warehouse {url} has no event archive to restore from")));
            }
            (1.., false) => {
                return Err(Code::AlreadyInitialized.because(format!(
                    "the warehouse {url} holds the history of a cluster already; carry on from it with \
                     `stoplog cluster restore`, or choose an empty one"
                )));
            }
            (1.., true) => check_restorable(&archive, &url).await?,
            (0, false) => {}
        }
        let probe = format!("{cluster}.probe");
        warehouse.create(&probe, <_>::default()).await.map_err(warehouse_unavailable)?;
        warehouse.delete(&[probe]).await.map_err(warehouse_unavailable)?;
        Ok(Founding { cluster, warehouse: url, restore })
    }

    /// Who is at `address`, and where its peers are to call it.
    pub(crate) async fn meet(&self, address: &str) -> Result<(NodeStatus, Member), Refusal> {
        let node = self.ask_node(address, Claim(None)).await?;
        self.check_guarded(&node, address).await?;
        let address = if is_reachable(&node.address) { &node.address } else { address };
        let member = Member { name: node.name.clone(), address: address.into() };
        Ok((node, member))
    }

    /// One member without tokens would open the whole cluster.
    async fn check_guarded(&self, node: &NodeStatus, address: &str) -> Result<(), Refusal> {
        if self.config.tokens.0.is_empty() {
            return Ok(());
        }
        let tokenless = Client::new(self.parts.transport.clone(), self.parts.host.clone(), vec![address.into()], None);
        match tokenless.send(Call::get(&["node"]).timeout(PATIENCE).patience(PATIENCE)).await {
            Err(error) if error.code() == Some(Code::Unauthenticated) => Ok(()),
            Err(error) => Err(unfit(address, &error)),
            Ok(_) => Err(Code::Conflict.because(format!(
                "{} answers without a token; give it the same [tokens] as the other coordinators",
                node.name
            ))),
        }
    }

    pub(crate) async fn ask_node(&self, address: &str, claim: Claim) -> Result<NodeStatus, Refusal> {
        let call = Call::internal(CLAIM_ROUTE, &claim).timeout(PATIENCE).patience(PATIENCE);
        self.peers.client.at(address).send(call).await.and_then(|reply| reply.decode()).map_err(|error| match error {
            Error::Refused(refusal) if refusal.code == Code::AlreadyInitialized => refusal,
            other => unfit(address, &other),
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
            let mut state = State::default();
            read_archive(&self.store()?.archive, |record| evolve(&mut state, record)).await?;
            self.raft.client_write(Proposal::Restore(Box::new(state))).await.map_err(no_quorum)?;
        }
        self.submit(&self.as_leader(), Command::Found { cluster, warehouse }).await.map(drop)
    }
}

/// Comes before any node is claimed, so that a refused restore can be run again.
async fn check_restorable(archive: &Archive, url: &str) -> Result<(), Refusal> {
    let mut home = url.to_owned();
    let note_home = |record: &Record| {
        if let Event::ClusterCreated { warehouse, .. } = &record.event {
            home.clone_from(warehouse);
        }
    };
    read_archive(archive, note_home).await?;
    if home != url {
        return Err(Code::Conflict.because(format!(
            "the warehouse {url} was written at {home}, and its Iceberg tables refer to their files there; copy it \
             back, and restore from {home}"
        )));
    }
    Ok(())
}

/// Shows `visit` every archived event, each checked to follow the one before.
async fn read_archive(archive: &Archive, mut visit: impl FnMut(&Record)) -> Result<(), Refusal> {
    let mut head = Head::default();
    loop {
        let records = archive.read(head.seq).await.map_err(warehouse_unavailable)?;
        if records.is_empty() {
            return Ok(());
        }
        for record in records {
            record
                .check_follows(head)
                .map_err(|fault| Code::Conflict.because(format!("the archive is damaged: {fault}")))?;
            head = record.head();
            visit(&record);
        }
    }
}
