//! Calls between coordinators. Each carries the cluster's id and its target's, so that neither another
//! cluster's node nor a wiped one at a member's address is taken for that member.

mod answer;
mod wire;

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
use stoplog_client::{Call, Client, Error, Reply};
use stoplog_log::{Identity, Member, SnapshotData, Types, shapes};
use stoplog_model::api::NodeStatus;
use stoplog_model::format::calls;
use stoplog_model::{ClusterId, Seq, codec};
use tokio::sync::watch;

pub(crate) use answer::answer_peer;

pub(crate) const PEER_ROUTE: &str = "/internal/peer";
pub(crate) const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(300);
const CALL_TIMEOUT: Duration = Duration::from_secs(1);

/// Raft's own budget for an append is one heartbeat interval, which a large entry or a slow sync never meets.
const APPEND_TIMEOUT: Duration = Duration::from_secs(2);

/// A restored state is one large entry, among so many at the start of the Raft log.
const FOUNDING_ENTRIES_MAX: u64 = 16;
const RESTORE_TIMEOUT: Duration = Duration::from_secs(10);

fn may_hold_restored_state(append: &AppendEntriesRequest<Types>) -> bool {
    !append.entries.is_empty() && append.prev_log_id.is_none_or(|before| before.index < FOUNDING_ENTRIES_MAX)
}

struct PeerCall {
    cluster: ClusterId,
    target: u64,
    message: Message,
}

enum Message {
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
    pub async fn probe(&self, target: u64, address: &str, archived: Seq) -> Result<NodeStatus, Error> {
        self.call(target, address, Message::Probe { archived }).await?.unframe(calls::decode)
    }

    async fn call(&self, target: u64, address: &str, message: Message) -> Result<Reply, Error> {
        let timeout = match &message {
            Message::Snapshot(..) => SNAPSHOT_TIMEOUT,
            Message::Append(append) if may_hold_restored_state(append) => RESTORE_TIMEOUT,
            Message::Append(_) => APPEND_TIMEOUT,
            _ => CALL_TIMEOUT,
        };
        let cluster = self.identity.borrow().founding.as_ref().map(|founding| founding.cluster).unwrap_or_default();
        let call = Call::framed(PEER_ROUTE, wire::encode(&PeerCall { cluster, target, message }));
        self.client.at(address).send(call.timeout(timeout).patience(Duration::ZERO)).await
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
        let version = wire::version_for(&message);
        let reply = self.peers.call(self.id, &self.address, message).await;
        reply
            .and_then(|reply| reply.unframe(|frame| codec::decode(version, frame)))
            .map_err(|error| Unreachable::new(&error))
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
        Ok(self.call::<wire::Appended>(Message::Append(request)).await?.into())
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        Ok(self.call::<wire::Voted>(Message::Vote(request)).await?.into())
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        Ok(self.call::<wire::Voted>(Message::PreVote(request)).await?.into())
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Rpc<TransferLeaderResponse<Types>> {
        let transferred: Result<(), wire::NotTransferred> = self.call(Message::TransferLeader(request)).await?;
        Ok(transferred.map_err(Into::into))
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
            sent = self.call::<shapes::Vote>(Message::Snapshot(vote, snapshot.meta, snapshot.snapshot)) => {
                Ok(SnapshotResponse { vote: sent?.into() })
            }
        }
    }
}
