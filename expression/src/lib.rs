//! The SQL dialect of filters and computed columns, over Arrow batches. It follows DuckDB's meaning.
//!
//! `syntax` parses the text. `check` gives each part a type and builds a tree of `node`s, with the kernels of
//! `functions` and `convert`. `evaluate` runs that tree on a batch, and keeps one row's failure from the others.

mod call;
mod check;
mod convert;
mod error;
mod evaluate;
mod functions;
mod node;
mod number;
mod program;
mod syntax;
mod types;

pub use error::{Error, EvaluateError};
pub use program::{Evaluated, Expression, Failure, Input, Named, Program, Scope, Values};

/// Bytes in an expression's text.
pub const TEXT_BYTES_MAX: usize = 16 << 10;

/// Levels of nesting in an expression. A run of `and`, of `or` or of `||` is one level.
pub const DEPTH_MAX: usize = 64;

/// Regular expressions in an expression. Compiling one can take milliseconds.
pub const PATTERNS_MAX: usize = 64;

/// Bytes in a string that a function makes for one row.
pub const STRING_BYTES_MAX: usize = 64 << 20;

/// Bytes in the strings that a function makes for one batch.
pub const BATCH_BYTES_MAX: usize = 1 << 30;
