//! Adding and removing coordinators, and moving leadership.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use openraft::{ChangeMembers, RaftMetrics};
use stoplog_audit::index::Filter;
use stoplog_log::Types;
use stoplog_model::api::NodeStatus;
use stoplog_model::api::Order;
use stoplog_model::event::Event;
use stoplog_model::state::State;
use stoplog_model::{Code, Record, Refusal};
use tokio::time::timeout;
use tracing::info;

use super::{Claim, Members, Seat, matched};
use crate::consensus::QUORUM_TIMEOUT;
use crate::decider::Asker;
use crate::network::SNAPSHOT_TIMEOUT;
use crate::refusals::{no_quorum, not_initialized};

const HANDOVER_TIMEOUT: Duration = Duration::from_millis(1_500);

impl Members {
    /// Adds a node as a learner, and makes it a voter once it has caught up.
    pub async fn add_member(&self, asker: &Asker, address: &str) -> Result<(), Refusal> {
        let _alone = self.changing.lock().await;
        let state = self.consensus.current().await?;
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
        let founding = self.consensus.founding().ok_or_else(not_initialized)?;
        self.check_same_warehouse(&founding.warehouse, [&member]).await?;
        self.ask_node(address, Claim(Some((node.id, founding)))).await.map_err(|refusal| match refusal.code {
            Code::AlreadyInitialized => Code::WrongCluster
                .because(format!("{} is a node of another cluster; start it with an empty data directory", node.name)),
            _ => refusal,
        })?;
        let added = within_time(self.consensus.raft.add_learner(node.id, member, false)).await?.log_id.index;
        let caught_up =
            |metrics: &RaftMetrics<Types>| !metrics.state.is_leader() || matched(metrics, node.id) >= Some(added);
        if self.consensus.raft.wait(Some(SNAPSHOT_TIMEOUT)).metrics(caught_up, "a learner catches up").await.is_err() {
            return conflict(format!(
                "{} has not caught up yet, and stays a learner until it has; or remove it",
                node.name
            ));
        }
        within_time(self.consensus.raft.change_membership(ChangeMembers::AddVoterIds([node.id].into()), false)).await?;
        self.probe_members().await;
        self.decider.submit(asker, self.members_note()).await.map(drop)
    }

    pub async fn remove_member(&self, asker: &Asker, name: &str) -> Result<(), Refusal> {
        let _alone = self.changing.lock().await;
        let state = self.consensus.current().await?;
        if state.has_answered(asker.request) {
            return Ok(());
        }
        let answers = self.probe_members().await;
        let seat = match self.seat(name) {
            Err(_) if self.has_left_unanswered(name, &state).await? => {
                return self.decider.submit(asker, self.members_note()).await.map(drop);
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
        if seat.id == self.consensus.id() {
            self.hand_over().await;
            return Err(no_quorum("the leader hands over before it is removed"));
        }
        // A retry finds the removal in the log only if the log has had the member. A young cluster's may not.
        self.decider.submit_as_leader(self.members_note()).await?;
        let change = if seat.voter {
            ChangeMembers::RemoveVoters([seat.id].into())
        } else {
            ChangeMembers::RemoveNodes([seat.id].into())
        };
        within_time(self.consensus.raft.change_membership(change, false)).await?;
        self.decider.submit(asker, self.members_note()).await.map(drop)
    }

    /// Finishes what a leader that died, or a call that gave up, left half done: a change between two sets of voters, or
    /// a learner that has caught up. `answers` are those of the members that are up.
    pub(super) async fn finish_change(&self, answers: &BTreeMap<u64, NodeStatus>) -> Result<(), Refusal> {
        let (is_joint, added_at) = self.consensus.metrics(|metrics| {
            let members = &metrics.membership_config;
            (members.get_joint_config().len() > 1, members.log_id().map(|entry| entry.index))
        });
        let has_caught_up =
            |seat: &Seat| !is_joint && !seat.voter && seat.matched >= added_at && answers.contains_key(&seat.id);
        let learners: BTreeSet<_> = self.seats().into_iter().filter(has_caught_up).map(|seat| seat.id).collect();
        if is_joint || !learners.is_empty() {
            info!("finishing a change of members");
            within_time(self.consensus.raft.change_membership(ChangeMembers::AddVoterIds(learners), false)).await?;
        }
        Ok(())
    }

    /// Whether a voter that Raft no longer has was removed by a call that got no further than that, and so left no
    /// key for its retry to be recognised by.
    async fn has_left_unanswered(&self, name: &str, state: &State) -> Result<bool, Refusal> {
        let has = |members: &[String]| members.iter().any(|member| member == name);
        if has(&state.members) {
            return Ok(true);
        }
        let (mut was_member, mut unanswered) = (false, false);
        let follow = |record: &Record| {
            if let Event::MembersChanged { members } = &record.event {
                unanswered = (was_member || unanswered) && record.request.is_none();
                was_member = has(members);
            }
            ControlFlow::Continue(())
        };
        self.event_log.search(&Filter::of_kind("members-changed"), 1..=state.head.seq, Order::Oldest, follow).await?;
        Ok(unanswered)
    }

    /// Succeeds only on the named node, so the request is passed on to it once it leads.
    pub async fn transfer_leader(&self, name: &str) -> Result<(), Refusal> {
        self.consensus.barrier().await?;
        let seat = self.seat(name)?;
        if seat.id == self.consensus.id() {
            return Ok(());
        }
        if !seat.voter || !self.probe_members().await.contains_key(&seat.id) {
            return Err(Code::Conflict.because(format!("{name} cannot lead: it is down, or still a learner")));
        }
        self.yield_to(&seat).await;
        Err(no_quorum("leadership is being transferred"))
    }

    /// If this node leads, gives leadership to the most up-to-date voter.
    pub async fn hand_over(&self) {
        let up = self.soft_state.lock().members.clone();
        let others = self.seats().into_iter().filter(|seat| seat.voter && seat.id != self.consensus.id());
        if let Some(seat) = others
            .max_by_key(|seat| (seat.matched, up.contains_key(&seat.id)))
            .filter(|_| self.consensus.raft.is_leader())
        {
            self.yield_to(&seat).await;
        }
    }

    async fn yield_to(&self, seat: &Seat) {
        info!(to = seat.member.name, "handing over leadership");
        if self.consensus.raft.trigger().transfer_leader(seat.id).await.is_ok() {
            let moved = |metrics: &RaftMetrics<Types>| {
                metrics.current_leader.is_some_and(|leader| leader != self.consensus.id())
            };
            let _ = self.consensus.raft.wait(Some(HANDOVER_TIMEOUT)).metrics(moved, "another node leads").await;
        }
    }
}

async fn within_time<T, E: std::fmt::Display>(change: impl Future<Output = Result<T, E>>) -> Result<T, Refusal> {
    timeout(QUORUM_TIMEOUT * 5, change)
        .await
        .map_err(|_| no_quorum("the change of members is not acknowledged"))?
        .map_err(no_quorum)
}
