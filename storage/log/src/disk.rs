//! An ordered key-value store whose writes are atomic and reach the disk in order.

use std::io;
use std::ops::Range;

use async_trait::async_trait;

use crate::stored::{Stored, unreadable};

#[derive(Clone, Debug)]
pub enum Write {
    Put(Vec<u8>, Vec<u8>),
    Delete(Range<Vec<u8>>),
}

impl Write {
    pub(crate) fn put(key: impl Into<Vec<u8>>, value: &impl Stored) -> Self {
        Self::Put(key.into(), value.to_bytes())
    }
}

/// All that a disk holds when it is opened must be durable, even what a killed process had not synced. Raft acknowledges the
/// entries that it finds at its start, and a leader cannot go on with a follower that then loses one.
#[async_trait]
pub trait Disk: Send + Sync {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>>;

    /// The values of `keys` in order, as of one moment, up to the one that brings them to `bytes_max`.
    fn scan(&self, keys: Range<Vec<u8>>, bytes_max: usize) -> io::Result<Vec<Vec<u8>>>;

    /// The value of the last of `keys`.
    fn last(&self, keys: Range<Vec<u8>>) -> io::Result<Option<Vec<u8>>>;

    /// Visible at once. A crash may lose it, and then loses every later write too.
    fn write(&self, batch: Vec<Write>) -> io::Result<()>;

    /// Makes every earlier write durable.
    async fn sync(&self) -> io::Result<()>;
}

pub(crate) fn decode<T: Stored>(bytes: &[u8]) -> io::Result<T> {
    T::from_bytes(bytes).map_err(unreadable)
}

impl dyn Disk {
    pub(crate) fn read<T: Stored>(&self, key: &[u8]) -> io::Result<Option<T>> {
        self.get(key)?.as_deref().map(decode).transpose()
    }

    pub(crate) fn read_all<T: Stored>(&self, keys: Range<Vec<u8>>, bytes_max: usize) -> io::Result<Vec<T>> {
        self.scan(keys, bytes_max)?.iter().map(|bytes| decode(bytes)).collect()
    }

    pub(crate) async fn write_synced(&self, batch: Vec<Write>) -> io::Result<()> {
        self.write(batch)?;
        self.sync().await
    }
}
