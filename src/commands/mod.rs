//! The commands that ask a cluster: each one's grammar, its calls, and how it shows the answers.

pub mod api;
pub mod apply;
pub mod backfill;
pub mod cluster;
pub mod dead_letters;
pub mod erase;
pub mod events;
pub mod explain;
pub mod purge;
pub mod replay;
pub mod reread;
pub mod segments;
pub mod status;
pub mod supervisor;
pub mod table;
pub mod task;
pub mod topics;
pub mod verify;
pub mod wait;
