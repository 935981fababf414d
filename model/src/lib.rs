//! Events, state and the pure rules that connect them. Nothing here does I/O, reads a clock or draws a
//! random number.

pub mod codec;
pub mod connection;
pub mod document;
mod hash;
mod ids;
pub mod message;
pub mod schema;
pub mod segment;
pub mod span;
pub mod spec;
pub mod text;
mod time;

pub use hash::Hash;
pub use ids::{ClusterId, Epoch, GroupId, Incarnation, Seq, TaskId};
pub use span::{CountedSpan, Offset, Offsets, Partition, Span};
pub use time::{Period, Time};
