//! What commands read: files, as people write or save them, and answers at the terminal.

pub mod confirmation;
pub mod event_log;
pub mod lines;
pub mod node_config;
pub mod spec_file;
pub mod spec_tree;
