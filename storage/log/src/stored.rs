//! The bytes of each thing on a coordinator's disk. Each is written in the oldest version that can hold it.

use std::io;
use std::sync::Arc;

use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use stoplog_model::Seq;
use stoplog_model::codec::{decode, encode, version_of};
use stoplog_model::format::{FormatError, FramedState, StoredEvent};
use stoplog_model::state::State;

use crate::Types;
use crate::shapes::{Applied, Entry, LogId, Vote, entry_version};

pub trait Stored: Sized {
    fn to_bytes(&self) -> Vec<u8>;
    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError>;
}

pub(crate) fn unreadable(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

impl Stored for VoteOf<Types> {
    fn to_bytes(&self) -> Vec<u8> {
        encode(1, &Vote::from(*self))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        decode::<Vote>(1, bytes).map(Into::into)
    }
}

impl Stored for LogIdOf<Types> {
    fn to_bytes(&self) -> Vec<u8> {
        encode(1, &LogId::from(*self))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        decode::<LogId>(1, bytes).map(Into::into)
    }
}

impl Stored for Option<LogIdOf<Types>> {
    fn to_bytes(&self) -> Vec<u8> {
        encode(1, &self.map(LogId::from))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        Ok(decode::<Option<LogId>>(1, bytes)?.map(Into::into))
    }
}

impl Stored for EntryOf<Types> {
    fn to_bytes(&self) -> Vec<u8> {
        match entry_version(self) {
            1 => encode(1, &Entry::<1>::from(self)),
            _ => encode(2, &Entry::<2>::from(self)),
        }
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        match version_of(bytes)? {
            1 => decode::<Entry<1>>(1, bytes).map(Into::into),
            _ => decode::<Entry<2>>(2, bytes).map(Into::into),
        }
    }
}

impl Stored for StoredEvent {
    fn to_bytes(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        StoredEvent::from_bytes(bytes.to_vec())
    }
}

/// How far the state machine has got.
#[derive(Default)]
pub(crate) struct AppliedMark {
    pub applied: SnapshotMetaOf<Types>,
    pub seq: Seq,
}

impl Stored for AppliedMark {
    fn to_bytes(&self) -> Vec<u8> {
        encode(1, &(Applied::from(&self.applied), self.seq))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        let (applied, seq) = decode::<(Applied, Seq)>(1, bytes)?;
        Ok(Self { applied: applied.into(), seq })
    }
}

pub(crate) struct Checkpoint {
    pub applied: SnapshotMetaOf<Types>,
    pub state: Arc<State>,
}

impl Checkpoint {
    fn encode<const VERSION: u8>(&self) -> Vec<u8> {
        encode(VERSION, &(Applied::from(&self.applied), FramedState::<VERSION>(self.state.clone())))
    }

    fn decode<const VERSION: u8>(bytes: &[u8]) -> Result<Self, FormatError> {
        let (applied, state) = decode::<(Applied, FramedState<VERSION>)>(VERSION, bytes)?;
        Ok(Self { applied: applied.into(), state: state.0 })
    }
}

impl Stored for Checkpoint {
    fn to_bytes(&self) -> Vec<u8> {
        if self.state.checkpoint_version() == 1 { self.encode::<1>() } else { self.encode::<2>() }
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        if version_of(bytes)? == 1 { Self::decode::<1>(bytes) } else { Self::decode::<2>(bytes) }
    }
}
