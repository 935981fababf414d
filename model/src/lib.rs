//! Events, state and the pure rules that connect them. Nothing here does I/O, reads a clock or draws a
//! random number.
//!
//! ```text
//! command -> decide(state, command) -> events -> Raft -> evolve(state, event)
//! ```

pub mod api;
pub mod codec;
pub mod command;
mod decide;
pub mod erase;
pub mod event;
mod evolve;
pub mod format;
mod hash;
mod ids;
pub mod load;
pub mod message;
pub mod observation;
mod plan;
pub mod protocol;
mod record;
mod refusal;
mod released_paths;
pub mod reread;
pub mod schema;
pub mod segment;
pub mod span;
pub mod spec;
pub mod state;
pub mod status;
mod sweep;
mod text;
pub mod wording;

pub use decide::{Decided, decide, replaced};
pub use evolve::{BrokenInvariant, evolve, try_evolve};
pub use hash::{Hash, Hasher};
pub use ids::{ClusterId, Epoch, GroupId, Incarnation, Seq, TaskId};
pub use record::{Content, Head, Record, RequestKey};
pub use refusal::{Code, Refusal};
#[doc(hidden)]
pub use released_paths::{connection, host, trust};
pub use span::{CountedSpan, Offset, Offsets, Partition, Span};
pub use stoplog_host::{Period, Time};
pub use sweep::{CONDEMNED_PER_EVENT_MAX, Sweep, Unused};

/// This release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
