//! The coordinators of a cluster: who they are, how they are, and which formats they support.

mod changes;
mod founding;
mod warehouse;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use openraft::RaftMetrics;
use stoplog_client::Transport;
use stoplog_host::Host;
use stoplog_log::{Disk, Member, Types};
use stoplog_model::api::{ClusterStatus, MemberStatus, NodeStatus, WorkerStatus};
use stoplog_model::command::Command;
use stoplog_model::format::FORMAT;
use stoplog_model::{Code, Refusal, VERSION};
use tracing::debug;

pub(crate) use founding::{CLAIM_ROUTE, Claim, Origin};
pub(crate) use warehouse::{PROBE_ROUTE, Probe};

use crate::Config;
use crate::consensus::Consensus;
use crate::decider::{Asker, Decider};
use crate::event_log::EventLog;
use crate::leader::SharedSoftState;
use crate::network::Peers;
use crate::store::Store;

pub(crate) struct Members {
    pub config: Arc<Config>,
    pub host: Arc<dyn Host>,
    pub disk: Arc<dyn Disk>,
    pub transport: Arc<dyn Transport>,
    pub peers: Peers,
    pub consensus: Arc<Consensus>,
    pub decider: Decider,
    pub soft_state: SharedSoftState,
    pub store: Arc<Store>,
    pub event_log: Arc<EventLog>,
    /// Held through a founding, a change of members or an upgrade.
    pub changing: tokio::sync::Mutex<()>,
}

struct Seat {
    id: u64,
    member: Member,
    voter: bool,
    /// The last entry that it is known to have, if this node leads.
    matched: Option<u64>,
}

fn matched(metrics: &RaftMetrics<Types>, id: u64) -> Option<u64> {
    Some(metrics.replication.as_ref()?.get(&id)?.as_ref()?.index)
}

impl Members {
    /// What this node says of itself.
    pub fn status(&self) -> NodeStatus {
        NodeStatus {
            name: self.config.name.clone(),
            address: self.config.address().into(),
            id: self.consensus.id(),
            cluster: self.consensus.cluster(),
            version: VERSION.into(),
            format: FORMAT,
            leader: self.consensus.leader().map(|(_, leader)| leader.name),
        }
    }

    fn seats(&self) -> Vec<Seat> {
        let mut seats: Vec<_> = self.consensus.metrics(|metrics| {
            let voters: BTreeSet<_> = metrics.membership_config.voter_ids().collect();
            let seat = |(id, member): (&u64, &Member)| Seat {
                id: *id,
                member: member.clone(),
                voter: voters.contains(id),
                matched: matched(metrics, *id),
            };
            metrics.membership_config.nodes().map(seat).collect()
        });
        seats.sort_by(|one, other| one.member.name.cmp(&other.member.name));
        seats
    }

    fn seat(&self, name: &str) -> Result<Seat, Refusal> {
        let seat = self.seats().into_iter().find(|seat| seat.member.name == name);
        seat.ok_or_else(|| {
            Code::UnknownMember
                .because(format!("there is no coordinator {name:?}; `stoplog cluster status` lists them"))
        })
    }

    /// Asks every member how it is, and returns those that answer.
    pub async fn probe_members(&self) -> BTreeMap<u64, NodeStatus> {
        let archived = self.soft_state.lock().archived;
        let probe = |seat: Seat| async move {
            let answer = if seat.id == self.consensus.id() {
                Ok(self.status())
            } else {
                self.peers.probe(seat.id, &seat.member.address, archived).await
            };
            Some((seat.id, answer.ok()?))
        };
        let answers: BTreeMap<_, _> =
            futures::future::join_all(self.seats().into_iter().map(probe)).await.into_iter().flatten().collect();
        self.soft_state.lock().members.clone_from(&answers);
        answers
    }

    /// The command that records the voters.
    fn members_note(&self) -> Command {
        let voters = self.seats().into_iter().filter(|seat| seat.voter);
        Command::NoteMembers { members: voters.map(|seat| seat.member.name).collect() }
    }

    /// As the leader, probes the members and keeps the log's record of them true.
    pub async fn tend(&self) {
        let answers = self.probe_members().await;
        // A change under way records itself, with who asked for it.
        if let Ok(_alone) = self.changing.try_lock() {
            if let Err(error) = self.finish_change(&answers).await {
                debug!(%error, "cannot finish a change of members yet");
            }
            self.decider.act(self.members_note()).await;
        }
    }

    /// Raises the cluster's format. No coordinator is added meanwhile.
    pub async fn upgrade(&self, asker: &Asker) -> Result<(), Refusal> {
        let _alone = self.changing.lock().await;
        self.consensus.barrier().await?;
        let mut answers = self.probe_members().await;
        let coordinators = self.seats().into_iter().map(|seat| (seat.member.name, answers.remove(&seat.id))).collect();
        self.decider.submit(asker, Command::Upgrade { coordinators }).await.map(drop)
    }

    pub async fn cluster_status(&self) -> Result<ClusterStatus, Refusal> {
        let state = self.consensus.current().await?;
        let (term, last) =
            self.consensus.metrics(|metrics| (metrics.current_term, metrics.last_log_index.unwrap_or(0)));
        if self.soft_state.lock().members.is_empty() {
            self.probe_members().await;
        }
        let (seats, soft_state) = (self.seats(), self.soft_state.lock());
        let member = |seat: Seat| MemberStatus {
            voter: seat.voter,
            reachable: soft_state.members.contains_key(&seat.id),
            version: soft_state.members.get(&seat.id).map(|node| node.version.clone()),
            format: soft_state.members.get(&seat.id).map(|node| node.format),
            lag: seat.matched.map(|matched| last.saturating_sub(matched)),
            name: seat.member.name,
            address: seat.member.address,
        };
        Ok(ClusterStatus {
            id: state.cluster.unwrap_or_default(),
            leader: self.config.name.clone(),
            term,
            members: seats.into_iter().map(member).collect(),
            workers: WorkerStatus::all(&state),
            warehouse: state.warehouse.clone(),
            format: state.format,
            head: state.head,
            archived: soft_state.archived,
            archive_error: soft_state.archive_error.clone(),
        })
    }
}
