//! A directory or bucket: segments, Iceberg metadata and the event archive.

mod address;
mod archive;
mod cloud;
mod error;
mod link;
mod patience;
mod probe;
mod purge;
mod salt;
mod segment;
mod staging;
mod store;
mod table;
mod transfer;

pub use archive::Archive;
pub use cloud::{FileIoProperties, Service};
pub use error::Error;
pub use link::create_anew;
pub use patience::Transfer;
pub use segment::{
    FilePartition, LocalSegment, SegmentWriter, WriterLimits, merge_live_rows, merge_segments, merge_sorted,
    read_position_deletes, read_segment, reshape, rows_at, write_deletion_vector, write_position_deletes,
};
pub use store::Warehouse;
pub use table::{
    NewSnapshot, OpenLocation, Projected, Projection, RECENT_SNAPSHOTS, SNAPSHOTS_MAX, TableFile, TableStore,
    WrittenSnapshot, is_expiry_due,
};
