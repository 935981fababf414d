//! A directory or bucket: segments, Iceberg metadata and the event archive.
