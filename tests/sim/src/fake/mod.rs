//! What stands in for the network, the disks, Kafka, the bucket, a catalog and its other writers.

mod bucket;
mod catalog;
mod content;
mod disk;
mod kafka;
mod network;
pub mod other_writer;
mod topic;

pub use bucket::{WAREHOUSE, harm_object, lose_object, open_warehouse};
pub use catalog::{Catalog, catalog_parts};
pub use content::{Content, is_filtered, key_of, rank_of};
pub use disk::Drive;
pub use kafka::Broker;
pub use network::{Incoming, Link, Network, Place, Wire, deliver};
pub use topic::Topic;
