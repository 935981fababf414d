//! Answers a peer's call, in the version of the call.

use openraft::raft::AppendEntriesResponse;
use stoplog_log::shapes;
use stoplog_model::api::NodeStatus;
use stoplog_model::format::calls;
use stoplog_model::{Code, Refusal, codec};

use super::{Message, wire};
use crate::consensus::Consensus;
use crate::refusals::{no_quorum, unreadable_call};

/// `status` gives what this node says of itself.
pub(crate) async fn answer_peer(
    consensus: &Consensus,
    status: impl Fn() -> NodeStatus,
    frame: &[u8],
) -> Result<Vec<u8>, Refusal> {
    let version = codec::version_of(frame).map_err(unreadable_call)?;
    let call = wire::decode(frame).map_err(unreadable_call)?;
    if (consensus.cluster(), consensus.id()) != (Some(call.cluster), call.target) {
        return Err(Code::WrongCluster.because(format!(
            "the node {} at this address is not that member: it is of another cluster, or its disk was wiped",
            status().name
        )));
    }
    let raft = &consensus.raft;
    Ok(match call.message {
        Message::Append(request) => {
            let answer = raft.append_entries(request).await.map_err(no_quorum)?;
            if !matches!(answer, AppendEntriesResponse::HigherVote(_)) {
                consensus.hear_leader();
            }
            codec::encode(version, &wire::Appended::from(answer))
        }
        Message::Vote(request) => {
            let answer = raft.vote(request).await.map_err(no_quorum)?;
            codec::encode(version, &wire::Voted::from(answer))
        }
        Message::PreVote(request) => {
            let answer = raft.pre_vote(request).await.map_err(no_quorum)?;
            codec::encode(version, &wire::Voted::from(answer))
        }
        Message::TransferLeader(request) => {
            let answer = raft.handle_transfer_leader(request).await.map_err(no_quorum)?;
            codec::encode(version, &answer.map_err(wire::NotTransferred::from))
        }
        Message::Snapshot(vote, meta, snapshot) => {
            snapshot.validate().map_err(|problem| Code::BadRequest.because(problem))?;
            let answer = raft.install_full_snapshot(vote, openraft::Snapshot { meta, snapshot }).await;
            codec::encode(version, &shapes::Vote::from(answer.map_err(no_quorum)?.vote))
        }
        Message::Probe { archived } => {
            consensus.history.trim(archived).map_err(no_quorum)?;
            calls::encode_node_status(&status())
        }
    })
}
