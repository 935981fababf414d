//! What people write in files for a node or a command: TOML and JSON documents, tokens, TLS files and connections.

pub mod catalog;
pub mod connection;
pub mod document;
mod secret;
pub mod text;
pub mod trust;

pub use secret::Secret;
