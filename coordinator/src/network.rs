//! Calls between coordinators. Each carries the cluster's id and its target's, so that neither another
//! cluster's node nor a wiped one at a member's address is taken for that member.

use std::sync::PoisonError;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{OptionalSend, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stoplog_client::{Call, Client, Error};
use stoplog_log::{Identity, Member, SnapshotData, Types};
use stoplog_model::{ClusterId, Code, Refusal, Seq, codec};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::Node;
use crate::node::no_quorum;

pub(crate) const PEER_ROUTE: &str = "/internal/peer";
pub(crate) const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(300);
const CALL_TIMEOUT: Duration = Duration::from_secs(1);

/// Raft's own budget for an append is one heartbeat interval, which a large entry or a slow sync never meets.
const APPEND_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(crate) struct PeerCall {
    cluster: ClusterId,
    target: u64,
    message: Message,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, SnapshotData),
    TransferLeader(TransferLeaderRequest<Types>),
    /// The leader asks for the node's status, and tells it how far it may trim its events.
    Probe {
        archived: Seq,
    },
}

#[derive(Clone)]
pub(crate) struct Peers {
    pub client: Client,
    pub identity: watch::Receiver<Identity>,
}

impl Peers {
    pub async fn call<T: DeserializeOwned>(&self, target: u64, address: &str, message: Message) -> Result<T, Error> {
        let timeout = match &message {
            Message::Snapshot(..) => SNAPSHOT_TIMEOUT,
            // It may hold a whole restored state.
            Message::Append(append)
                if append.prev_log_id.is_none_or(|before| before.index < 16) && !append.entries.is_empty() =>
            {
                APPEND_TIMEOUT * 5
            }
            Message::Append(_) => APPEND_TIMEOUT,
            _ => CALL_TIMEOUT,
        };
        let cluster = self.identity.borrow().founding.as_ref().map(|founding| founding.cluster).unwrap_or_default();
        let call = Call::internal(PEER_ROUTE, &PeerCall { cluster, target, message });
        self.client.at(address).send(call.timeout(timeout).patience(Duration::ZERO)).await?.decode()
    }
}

pub(crate) struct Network(pub Peers);

pub(crate) struct Peer {
    peers: Peers,
    id: u64,
    address: String,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, id: u64, member: &Member) -> Peer {
        Peer { peers: self.0.clone(), id, address: member.address.clone() }
    }
}

impl Peer {
    async fn call<T: DeserializeOwned>(&self, message: Message) -> Result<T, Unreachable<Types>> {
        self.peers.call(self.id, &self.address, message).await.map_err(|error| Unreachable::new(&error))
    }
}

type Rpc<T> = Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Rpc<AppendEntriesResponse<Types>> {
        Ok(self.call(Message::Append(request)).await?)
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        Ok(self.call(Message::Vote(request)).await?)
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        Ok(self.call(Message::PreVote(request)).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Rpc<TransferLeaderResponse<Types>> {
        Ok(self.call(Message::TransferLeader(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + OptionalSend + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = self.call(Message::Snapshot(vote, snapshot.meta, snapshot.snapshot)) => Ok(sent?),
        }
    }
}

impl Node {
    /// The encoded answer to a peer's call.
    pub(crate) async fn answer_peer(&self, call: PeerCall) -> Result<Vec<u8>, Refusal> {
        if (self.cluster(), self.id()) != (Some(call.cluster), call.target) {
            return Err(Code::WrongCluster.because(format!(
                "the node {} at this address is not that member: it is of another cluster, or its disk was wiped",
                self.config.name
            )));
        }
        fn encoded(answer: Result<impl Serialize, impl std::fmt::Display>) -> Result<Vec<u8>, Refusal> {
            answer.map(|answer| codec::encode(&answer)).map_err(no_quorum)
        }
        match call.message {
            Message::Append(request) => {
                let answer = self.raft.append_entries(request).await;
                if !matches!(answer, Err(_) | Ok(AppendEntriesResponse::HigherVote(_))) {
                    *self.heard_leader.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
                }
                encoded(answer)
            }
            Message::Vote(request) => encoded(self.raft.vote(request).await),
            Message::PreVote(request) => encoded(self.raft.pre_vote(request).await),
            Message::TransferLeader(request) => encoded(self.raft.handle_transfer_leader(request).await),
            Message::Snapshot(vote, meta, snapshot) => {
                snapshot.validate().map_err(|problem| Code::BadRequest.because(problem))?;
                encoded(self.raft.install_full_snapshot(vote, openraft::Snapshot { meta, snapshot }).await)
            }
            Message::Probe { archived } => encoded(self.history.trim(archived).map(|()| self.status())),
        }
    }
}
