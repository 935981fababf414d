//! The checker. It uses the product's types to read events, and none of its rules: it keeps its own accounts from
//! the events, and holds them against what was produced, what is in the bucket and what the API answers.

mod erasures;
mod files;
mod fold;
mod history;
mod ledger;
mod table;
mod truncates;

pub use files::Files;
pub use history::History;
