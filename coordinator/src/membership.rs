//! Adding and removing coordinators, and moving leadership.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use openraft::{ChangeMembers, RaftMetrics};
use stoplog_log::{Member, Types};
use stoplog_model::api::{ClusterStatus, MemberStatus, NodeStatus, WorkerStatus};
use stoplog_model::command::Command;
use stoplog_model::event::Event;
use stoplog_model::state::State;
use stoplog_model::{Code, Record, Refusal};
use tokio::time::timeout;
use tracing::info;

use crate::Node;
use crate::founding::Claim;
use crate::network::{Message, SNAPSHOT_TIMEOUT};
use crate::node::{Asker, QUORUM_TIMEOUT, no_quorum, not_initialized};

const HANDOVER_TIMEOUT: Duration = Duration::from_millis(1_500);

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

impl Node {
    fn seats(&self) -> Vec<Seat> {
        let mut seats: Vec<_> = self.raft_metrics(|metrics| {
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
    pub(crate) async fn probe_members(&self) -> BTreeMap<u64, NodeStatus> {
        let archived = self.board().archived;
        let probe = |seat: Seat| async move {
            let answer = if seat.id == self.id() {
                Ok(self.status())
            } else {
                self.peers.call(seat.id, &seat.member.address, Message::Probe { archived }).await
            };
            Some((seat.id, answer.ok()?))
        };
        let answers: BTreeMap<_, _> =
            futures::future::join_all(self.seats().into_iter().map(probe)).await.into_iter().flatten().collect();
        self.board().members.clone_from(&answers);
        answers
    }

    /// The command that records the members, and raises the format version if all of them answered and support it.
    pub(crate) fn members_note(&self, answers: &BTreeMap<u64, NodeStatus>) -> Command {
        let seats = self.seats();
        let format = seats.iter().map(|seat| answers.get(&seat.id).map_or(0, |node| node.format)).min().unwrap_or(0);
        Command::NoteMembers {
            members: seats.into_iter().filter(|seat| seat.voter).map(|seat| seat.member.name).collect(),
            format,
        }
    }

    pub(crate) async fn cluster_status(&self) -> Result<ClusterStatus, Refusal> {
        let state = self.current().await?;
        let (term, last) = self.raft_metrics(|metrics| (metrics.current_term, metrics.last_log_index.unwrap_or(0)));
        if self.board().members.is_empty() {
            self.probe_members().await;
        }
        let (seats, board) = (self.seats(), self.board());
        let member = |seat: Seat| MemberStatus {
            voter: seat.voter,
            reachable: board.members.contains_key(&seat.id),
            version: board.members.get(&seat.id).map(|node| node.version.clone()),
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
            archived: board.archived,
            archive_error: board.archive_error.clone(),
        })
    }

    /// Adds a node as a learner, and makes it a voter once it has caught up.
    pub(crate) async fn add_member(&self, asker: &Asker, address: &str) -> Result<(), Refusal> {
        let _alone = self.changing_members.lock().await;
        let state = self.current().await?;
        if state.has_answered(asker.request) {
            return Ok(());
        }
        let (node, member) = self.meet(address).await?;
        let conflict = |problem: String| Err(Code::Conflict.because(problem));
        for Seat { id, member: known, .. } in self.seats() {
            if id == node.id && known != member {
                return conflict(format!(
                    "{address} runs on a copy of the data directory of {}; start it with an empty one",
                    known.name
                ));
            } else if id != node.id && (known.name == member.name || known.address == member.address) {
                let name = known.name;
                return conflict(format!(
                    "the member {name} has that name or address; if its disk was wiped, `stoplog cluster remove {name}` first"
                ));
            }
        }
        if node.format < state.format {
            return conflict(format!(
                "{} runs release {}, which cannot read this cluster's format {}",
                node.name, node.version, state.format
            ));
        }
        let founding = self.identity.borrow().founding.clone().ok_or_else(not_initialized)?;
        self.ask_node(address, Claim(Some((node.id, founding)))).await.map_err(|refusal| match refusal.code {
            Code::AlreadyInitialized => Code::WrongCluster
                .because(format!("{} is a node of another cluster; start it with an empty data directory", node.name)),
            _ => refusal,
        })?;
        let added = within_time(self.raft.add_learner(node.id, member, false)).await?.log_id.index;
        let caught_up =
            |metrics: &RaftMetrics<Types>| !metrics.state.is_leader() || matched(metrics, node.id) >= Some(added);
        if self.raft.wait(Some(SNAPSHOT_TIMEOUT)).metrics(caught_up, "a learner catches up").await.is_err() {
            return conflict(format!(
                "{} has not caught up and stays a learner; add it again, or remove it",
                node.name
            ));
        }
        within_time(self.raft.change_membership(ChangeMembers::AddVoterIds([node.id].into()), false)).await?;
        self.submit(asker, self.members_note(&self.probe_members().await)).await.map(drop)
    }

    pub(crate) async fn remove_member(&self, asker: &Asker, name: &str) -> Result<(), Refusal> {
        let _alone = self.changing_members.lock().await;
        let state = self.current().await?;
        if state.has_answered(asker.request) {
            return Ok(());
        }
        let answers = self.probe_members().await;
        let seat = match self.seat(name) {
            Err(_) if self.has_left_unanswered(name, &state).await? => {
                return self.submit(asker, self.members_note(&answers)).await.map(drop);
            }
            seat => seat?,
        };
        let staying: Vec<_> = self.seats().into_iter().filter(|other| other.voter && other.id != seat.id).collect();
        let up = staying.iter().filter(|other| answers.contains_key(&other.id)).count();
        if up * 2 <= staying.len() {
            return Err(Code::WouldBreakQuorum.because(format!(
                "removing {name} would break the quorum: {up} of the {} coordinators that would remain are up",
                staying.len()
            )));
        }
        if seat.id == self.id() {
            self.hand_over().await;
            return Err(no_quorum("the leader hands over before it is removed"));
        }
        let change = if seat.voter {
            ChangeMembers::RemoveVoters([seat.id].into())
        } else {
            ChangeMembers::RemoveNodes([seat.id].into())
        };
        within_time(self.raft.change_membership(change, false)).await?;
        self.submit(asker, self.members_note(&answers)).await.map(drop)
    }

    /// Whether a voter that Raft no longer has was removed by a call that got no further than that, and so left no
    /// key for its retry to be recognised by.
    async fn has_left_unanswered(&self, name: &str, state: &State) -> Result<bool, Refusal> {
        let has = |members: &[String]| members.iter().any(|member| member == name);
        if has(&state.members) {
            return Ok(true);
        }
        let (mut was_member, mut unanswered) = (false, false);
        let follow = |record: Record| {
            if let Event::MembersChanged { members } = &record.event {
                unanswered = (was_member || unanswered) && record.request.is_none();
                was_member = has(members);
            }
            ControlFlow::Continue(())
        };
        self.scan(0, state.head.seq, follow).await?;
        Ok(unanswered)
    }

    /// Succeeds only on the named node, so the request is passed on to it once it leads.
    pub(crate) async fn transfer_leader(&self, name: &str) -> Result<(), Refusal> {
        self.barrier().await?;
        let seat = self.seat(name)?;
        if seat.id == self.id() {
            return Ok(());
        }
        if !seat.voter || !self.probe_members().await.contains_key(&seat.id) {
            return Err(Code::Conflict.because(format!("{name} cannot lead: it is down, or still a learner")));
        }
        self.yield_to(&seat).await;
        Err(no_quorum("leadership is being transferred"))
    }

    /// If this node leads, gives leadership to the most up-to-date voter.
    pub(crate) async fn hand_over(&self) {
        let up = self.board().members.clone();
        let others = self.seats().into_iter().filter(|seat| seat.voter && seat.id != self.id());
        if let Some(seat) =
            others.max_by_key(|seat| (seat.matched, up.contains_key(&seat.id))).filter(|_| self.raft.is_leader())
        {
            self.yield_to(&seat).await;
        }
    }

    async fn yield_to(&self, seat: &Seat) {
        info!(to = seat.member.name, "handing over leadership");
        if self.raft.trigger().transfer_leader(seat.id).await.is_ok() {
            let moved = |metrics: &RaftMetrics<Types>| metrics.current_leader.is_some_and(|leader| leader != self.id());
            let _ = self.raft.wait(Some(HANDOVER_TIMEOUT)).metrics(moved, "another node leads").await;
        }
    }
}

async fn within_time<T, E: std::fmt::Display>(change: impl Future<Output = Result<T, E>>) -> Result<T, Refusal> {
    timeout(QUORUM_TIMEOUT * 5, change)
        .await
        .map_err(|_| no_quorum("the change of members is not acknowledged"))?
        .map_err(no_quorum)
}
