//! How events, the state and calls become bytes.
//!
//! A cluster has a *format*, which an operator raises. Everything is written in the oldest version that can hold it,
//! so a cluster in format 1 stores and sends exactly what release 0.1.0 does, and can go back to it.
//!
//! | Kind | Version 1 | Version 2 | Module |
//! |---|---|---|---|
//! | An event | bincode | its JSON | `stored_event` |
//! | The state's checkpoint | bincode | its JSON | `checkpoint` |
//! | A worker's call | bincode | its JSON | `calls` |
//!
//! The Raft store and the calls between coordinators have their versions in `stoplog-log` and `stoplog-coordinator`.

pub mod calls;
mod checkpoint;
pub mod export;
mod needs;
mod stored_event;
mod v1;
mod v2;

pub use checkpoint::FramedState;
pub use stored_event::{FramedEvent, StoredEvent, decode_events, encode_events, version_for};

use crate::VERSION;

pub type Format = u32;

/// The newest format that this release reads and writes.
pub const FORMAT: Format = 2;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("the bytes have version {0}, which release {VERSION} does not read here; a later release wrote them")]
    Version(u8),
    #[error("the bytes are corrupt: {0}")]
    Corrupt(String),
    #[error("the value needs a later format: {0}")]
    TooNew(String),
}

impl From<serde_json::Error> for FormatError {
    fn from(cause: serde_json::Error) -> Self {
        Self::Corrupt(cause.to_string())
    }
}

/// For `skip_serializing_if`. A field that is left out at its default changes no earlier hash or digest.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What a worker of this release gives as its version. A join has no other place for the format.
pub fn worker_version() -> String {
    format!("{VERSION}+f{FORMAT}")
}

/// The release and the format in a worker's version. One that states no format has format 1.
pub fn split_worker_version(version: &str) -> (&str, Format) {
    let stated = version.rsplit_once("+f").and_then(|(release, format)| Some((release, format.parse().ok()?)));
    stated.unwrap_or((version, 1))
}
