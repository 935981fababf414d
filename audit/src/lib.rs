//! Questions put to the event log: is it all there, what was the state, and what became of this record?
//!
//! They stream the log or search its index, so their memory follows the state and not the history.

mod cell;
mod dead_letters;
mod erased;
mod explain;
mod export;
pub mod index;
mod lineage;
mod log;
mod pages;
mod replay;
mod rows;
pub mod sample;
pub mod scan;
mod search;
mod segments;
mod succession;
mod survey;
mod table_files;
mod unseen_drops;
pub mod verify;

pub use dead_letters::{count_reasons, dead_letters};
pub use erased::{count_matches, settle_if_erased};
pub use explain::{FILTERED, Trail};
pub use export::Line;
pub use lineage::{Lineage, Looks, Repair};
pub use log::{Log, existing_warehouse};
pub use pages::Pages;
pub use replay::{Moment, Replayed, Start, replay};
pub use rows::newest_rows;
pub use segments::SegmentCopies;
pub use succession::{InKafka, Succession};
pub use survey::Survey;
pub use table_files::TableFiles;

/// Evidence that the log, a file or the topic is not what it should be. Any other error only means that it could
/// not be checked.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

/// An error together with what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Advised {
    pub problem: String,
    pub help: String,
}

/// Where a long check says how far it has come.
#[derive(Clone, Copy)]
pub struct Progress {
    pub note: fn(String),
    /// Starts a count of what is being done, towards a total if that is known.
    pub meter: fn(&'static str, Option<u64>) -> Meter,
}

/// Adds to a count.
pub type Meter = Box<dyn FnMut(u64) + Send>;
