//! What belongs to the process as a whole: its clock and its log.

pub mod host;
pub mod logging;
