//! A Kafka record, as the reader lends it to a decoder.

use crate::{Offset, Partition};

#[derive(Clone, Debug, Default)]
pub struct Message<'a> {
    pub partition: Partition,
    pub offset: Offset,
    /// Milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    /// None for a tombstone.
    pub value: Option<&'a [u8]>,
    /// Left empty where nothing will store them.
    pub headers: Vec<Header<'a>>,
    /// Bytes that were left out of a record too large to hold. Unless it is 0, the record must not be decoded.
    pub omitted: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}
