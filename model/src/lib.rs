//! Events, state and the pure rules that connect them. Nothing here does I/O, reads a clock or draws a
//! random number.
//!
//! ```text
//! command -> decide(state, command) -> events -> Raft -> evolve(state, event)
//! ```

pub mod api;
pub mod codec;
pub mod command;
pub mod connection;
mod decide;
pub mod document;
pub mod event;
mod evolve;
mod hash;
pub mod host;
mod ids;
pub mod message;
pub mod observation;
mod plan;
pub mod protocol;
mod record;
mod refusal;
pub mod schema;
pub mod segment;
pub mod span;
pub mod spec;
pub mod state;
pub mod status;
pub mod text;
mod time;
pub mod trust;

pub use decide::{Decided, decide, replaced};
pub use evolve::evolve;
pub use hash::Hash;
pub use ids::{ClusterId, Epoch, GroupId, Incarnation, Seq, TaskId};
pub use record::{Head, Record, RequestKey};
pub use refusal::{Code, Refusal};
pub use span::{CountedSpan, Offset, Offsets, Partition, Span};
pub use time::{Period, Time};

/// This release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
