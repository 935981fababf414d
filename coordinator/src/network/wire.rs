//! The bytes of calls between coordinators. The shapes here never change; see [`stoplog_log::shapes`].

use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, TransferLeaderError, TransferLeaderRequest, VoteRequest, VoteResponse,
};
use serde::{Deserialize, Serialize};
use stoplog_log::Types;
use stoplog_log::shapes::{Applied, Entry, LogId, Snapshot, Vote, entry_version};
use stoplog_model::format::FormatError;
use stoplog_model::{ClusterId, Seq, codec};

use super::{Message, PeerCall};

#[derive(Serialize, Deserialize)]
enum Sent<const VERSION: u8> {
    Append { vote: Vote, before: Option<LogId>, entries: Vec<Entry<VERSION>>, committed: Option<LogId> },
    Vote(Candidacy),
    PreVote(Candidacy),
    Snapshot(Vote, Applied, Snapshot<VERSION>),
    TransferLeader { from: Vote, to: u64, last: Option<LogId> },
    Probe { archived: Seq },
}

#[derive(Serialize, Deserialize)]
struct Candidacy {
    vote: Vote,
    last: Option<LogId>,
    is_transfer: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Appended {
    All,
    Through(Option<LogId>),
    Conflict,
    HigherVote(Vote),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Voted {
    vote: Vote,
    granted: bool,
    last: Option<LogId>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum NotTransferred {
    VoteChanged { expected: Vote, actual: Vote },
    LogNotFlushed { expected: Option<LogId>, actual: Option<LogId> },
}

/// The oldest version that can hold `message`.
pub(super) fn version_for(message: &Message) -> u8 {
    match message {
        Message::Append(append) => append.entries.iter().map(entry_version).max().unwrap_or(1),
        Message::Snapshot(_, _, snapshot) => snapshot.version(),
        Message::Vote(_) | Message::PreVote(_) | Message::TransferLeader(_) | Message::Probe { .. } => 1,
    }
}

pub(super) fn encode(call: &PeerCall) -> Vec<u8> {
    match version_for(&call.message) {
        1 => codec::encode(1, &(call.cluster, call.target, Sent::<1>::from(&call.message))),
        _ => codec::encode(2, &(call.cluster, call.target, Sent::<2>::from(&call.message))),
    }
}

pub(super) fn decode(frame: &[u8]) -> Result<PeerCall, FormatError> {
    fn decode_as<const VERSION: u8>(frame: &[u8]) -> Result<PeerCall, FormatError> {
        let (cluster, target, sent) = codec::decode::<(ClusterId, u64, Sent<VERSION>)>(VERSION, frame)?;
        Ok(PeerCall { cluster, target, message: sent.into() })
    }
    if codec::version_of(frame)? == 1 { decode_as::<1>(frame) } else { decode_as::<2>(frame) }
}

impl<const VERSION: u8> From<&Message> for Sent<VERSION> {
    fn from(message: &Message) -> Self {
        match message {
            Message::Append(append) => Self::Append {
                vote: append.vote.into(),
                before: append.prev_log_id.map(Into::into),
                entries: append.entries.iter().map(Into::into).collect(),
                committed: append.leader_commit.map(Into::into),
            },
            Message::Vote(request) => Self::Vote(request.into()),
            Message::PreVote(request) => Self::PreVote(request.into()),
            Message::Snapshot(vote, meta, snapshot) => Self::Snapshot((*vote).into(), meta.into(), snapshot.into()),
            Message::TransferLeader(request) => Self::TransferLeader {
                from: (*request.from_leader()).into(),
                to: *request.to_node_id(),
                last: request.last_log_id().copied().map(Into::into),
            },
            Message::Probe { archived } => Self::Probe { archived: *archived },
        }
    }
}

impl<const VERSION: u8> From<Sent<VERSION>> for Message {
    fn from(sent: Sent<VERSION>) -> Self {
        match sent {
            Sent::Append { vote, before, entries, committed } => Self::Append(AppendEntriesRequest {
                vote: vote.into(),
                prev_log_id: before.map(Into::into),
                entries: entries.into_iter().map(Into::into).collect(),
                leader_commit: committed.map(Into::into),
            }),
            Sent::Vote(candidacy) => Self::Vote(candidacy.into()),
            Sent::PreVote(candidacy) => Self::PreVote(candidacy.into()),
            Sent::Snapshot(vote, applied, snapshot) => Self::Snapshot(vote.into(), applied.into(), snapshot.into()),
            Sent::TransferLeader { from, to, last } => {
                Self::TransferLeader(TransferLeaderRequest::new(from.into(), to, last.map(Into::into)))
            }
            Sent::Probe { archived } => Self::Probe { archived },
        }
    }
}

impl From<&VoteRequest<Types>> for Candidacy {
    fn from(request: &VoteRequest<Types>) -> Self {
        let last = request.last_log_id.map(Into::into);
        Self { vote: request.vote.into(), last, is_transfer: request.leadership_transfer }
    }
}

impl From<Candidacy> for VoteRequest<Types> {
    fn from(Candidacy { vote, last, is_transfer }: Candidacy) -> Self {
        Self { vote: vote.into(), last_log_id: last.map(Into::into), leadership_transfer: is_transfer }
    }
}

impl From<AppendEntriesResponse<Types>> for Appended {
    fn from(response: AppendEntriesResponse<Types>) -> Self {
        match response {
            AppendEntriesResponse::Success => Self::All,
            AppendEntriesResponse::PartialSuccess(last) => Self::Through(last.map(Into::into)),
            AppendEntriesResponse::Conflict => Self::Conflict,
            AppendEntriesResponse::HigherVote(vote) => Self::HigherVote(vote.into()),
        }
    }
}

impl From<Appended> for AppendEntriesResponse<Types> {
    fn from(appended: Appended) -> Self {
        match appended {
            Appended::All => Self::Success,
            Appended::Through(last) => Self::PartialSuccess(last.map(Into::into)),
            Appended::Conflict => Self::Conflict,
            Appended::HigherVote(vote) => Self::HigherVote(vote.into()),
        }
    }
}

impl From<VoteResponse<Types>> for Voted {
    fn from(response: VoteResponse<Types>) -> Self {
        Self { vote: response.vote.into(), granted: response.vote_granted, last: response.last_log_id.map(Into::into) }
    }
}

impl From<Voted> for VoteResponse<Types> {
    fn from(Voted { vote, granted, last }: Voted) -> Self {
        Self { vote: vote.into(), vote_granted: granted, last_log_id: last.map(Into::into) }
    }
}

impl From<TransferLeaderError<Types>> for NotTransferred {
    fn from(error: TransferLeaderError<Types>) -> Self {
        match error {
            TransferLeaderError::VoteChanged { expected, actual } => {
                Self::VoteChanged { expected: expected.into(), actual: actual.into() }
            }
            TransferLeaderError::LogNotFlushed { expected, actual } => {
                Self::LogNotFlushed { expected: expected.map(Into::into), actual: actual.map(Into::into) }
            }
        }
    }
}

impl From<NotTransferred> for TransferLeaderError<Types> {
    fn from(refused: NotTransferred) -> Self {
        match refused {
            NotTransferred::VoteChanged { expected, actual } => {
                Self::VoteChanged { expected: expected.into(), actual: actual.into() }
            }
            NotTransferred::LogNotFlushed { expected, actual } => {
                Self::LogNotFlushed { expected: expected.map(Into::into), actual: actual.map(Into::into) }
            }
        }
    }
}
