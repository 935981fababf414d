//! What stands in for the network, the disks, Kafka and the bucket.

mod bucket;
mod disk;
mod kafka;
mod network;
mod topic;

pub use bucket::{WAREHOUSE, open_warehouse};
pub use disk::Drive;
pub use kafka::Broker;
pub use network::{Incoming, Link, Network, Place, Wire, deliver};
pub use topic::{Content, Topic};
