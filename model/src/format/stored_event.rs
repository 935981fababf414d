//! An event's stored bytes. They are made once, by the leader, and from then on only carried.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Format, FormatError, v1, v2};
use crate::{Content, Hash, codec};

const HASH_BYTES: usize = size_of::<Hash>();

/// A version byte, the content in that version, and the hash.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredEvent(Bytes);

impl StoredEvent {
    /// Encodes `content` in a cluster's `format`, as the event after the one with the hash `before`.
    pub(crate) fn seal(content: &Content, format: Format, before: Hash) -> Result<Self, FormatError> {
        match format {
            1 => Ok(Self::hashed(v1::encode(content)?, before)),
            _ => Ok(Self::of_json(&v2::encode(content), before)),
        }
    }

    pub(super) fn of_json(json: &str, before: Hash) -> Self {
        Self::hashed([&[2], json.as_bytes()].concat(), before)
    }

    fn hashed(mut bytes: Vec<u8>, before: Hash) -> Self {
        let hash = hash_after(before, &bytes);
        bytes.extend(hash.0);
        Self(bytes.into())
    }

    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self, FormatError> {
        let bytes = bytes.into();
        match codec::version_of(&bytes)? {
            1 | 2 if bytes.len() > HASH_BYTES => Ok(Self(bytes)),
            1 | 2 => Err(FormatError::Corrupt("they end before the event's hash".into())),
            version => Err(FormatError::Version(version)),
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn version(&self) -> u8 {
        self.0[0]
    }

    pub fn hash(&self) -> Hash {
        Hash(*self.0.last_chunk().expect("the bytes end in a hash"))
    }

    /// Whether its hash is that of its bytes, after an event with the hash `before`.
    pub fn is_intact_after(&self, before: Hash) -> bool {
        self.hash() == hash_after(before, self.without_hash())
    }

    fn without_hash(&self) -> &[u8] {
        &self.0[..self.0.len() - HASH_BYTES]
    }

    /// None in version 1.
    pub(super) fn json(&self) -> Option<Result<&str, FormatError>> {
        let text =
            || str::from_utf8(&self.without_hash()[1..]).map_err(|cause| FormatError::Corrupt(cause.to_string()));
        (self.version() == 2).then(text)
    }

    pub(crate) fn content(&self) -> Result<Content, FormatError> {
        match self.json() {
            Some(json) => v2::decode(json?).map_err(FormatError::Corrupt),
            None => v1::decode(self.without_hash()),
        }
    }
}

/// Version 1 hashes its version byte too. Version 2 hashes only the JSON, which is all that an export has.
fn hash_after(before: Hash, versioned: &[u8]) -> Hash {
    let covered = if versioned[0] == 1 { versioned } else { &versioned[1..] };
    Hash::of(&[&before.0, covered])
}

impl fmt::Debug for StoredEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes in version {}", self.0.len(), self.version())
    }
}

/// An event inside a frame of that version. A frame of version 1 holds only events of version 1.
pub struct FramedEvent<const VERSION: u8>(pub StoredEvent);

impl<const VERSION: u8> Serialize for FramedEvent<VERSION> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if VERSION == 1 { v1::write_event(self.0.as_bytes(), to) } else { to.serialize_bytes(self.0.as_bytes()) }
    }
}

impl<'de, const VERSION: u8> Deserialize<'de> for FramedEvent<VERSION> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = if VERSION == 1 { v1::read_event(from)?.into() } else { Bytes::deserialize(from)? };
        StoredEvent::from_bytes(bytes).map(Self).map_err(de::Error::custom)
    }
}

impl<const VERSION: u8> FramedEvent<VERSION> {
    pub fn frame(events: &[StoredEvent]) -> Vec<Self> {
        events.iter().cloned().map(Self).collect()
    }

    pub fn unframe(events: Vec<Self>) -> Vec<StoredEvent> {
        events.into_iter().map(|framed| framed.0).collect()
    }
}

/// The oldest version of a frame that can hold `events`.
pub fn version_for(events: &[StoredEvent]) -> u8 {
    events.iter().map(StoredEvent::version).max().unwrap_or(1)
}

/// A list of events, as a chunk of the archive holds it.
pub fn encode_events(events: &[StoredEvent]) -> Vec<u8> {
    match version_for(events) {
        1 => codec::encode(1, &FramedEvent::<1>::frame(events)),
        _ => codec::encode(2, &FramedEvent::<2>::frame(events)),
    }
}

pub fn decode_events(bytes: &[u8]) -> Result<Vec<StoredEvent>, FormatError> {
    match codec::version_of(bytes)? {
        1 => codec::decode(1, bytes).map(FramedEvent::<1>::unframe),
        _ => codec::decode(2, bytes).map(FramedEvent::<2>::unframe),
    }
}
