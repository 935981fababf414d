//! Questions put to the event log. They stream it, so their memory follows the state and not the history.

pub mod events;
pub mod explain;
mod export;
pub mod pages;
pub mod replay;
mod source;
pub mod verify;

/// Evidence that the log, a file or the topic is not what it should be. Any other error only means that it could
/// not be checked.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);
