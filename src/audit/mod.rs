//! Questions put to the event log. They stream it, so their memory follows the state and not the history.

pub mod events;
pub mod explain;
pub mod pages;
