//! A disk in RocksDB.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DBRecoveryMode, IteratorMode, Options, ReadOptions, WriteBatch,
};

use crate::{Disk, Write};

/// The log is seldom read twice. With RocksDB's own 32 MiB, a coordinator would grow for hours on blocks of deleted files.
const BLOCK_CACHE_BYTES: usize = 2 << 20;

pub struct Rocks(Arc<DB>);

impl Rocks {
    /// Fails if another process has the directory open. RocksDB moves what it finds in its write-ahead log to a synced
    /// table file, so `avoid_flush_during_recovery` must stay off.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let mut options = Options::default();
        options.create_if_missing(true);
        // Builds of RocksDB differ in their codecs, and each must open what another wrote.
        options.set_compression_type(DBCompressionType::None);
        // The default would silently drop all that follows a corrupt record, votes and entries included.
        options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
        options.set_write_buffer_size(8 << 20);
        let mut tables = BlockBasedOptions::default();
        tables.set_block_cache(&Cache::new_lru_cache(BLOCK_CACHE_BYTES));
        options.set_block_based_table_factory(&tables);
        options.set_max_open_files(128);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(4 << 20);
        std::fs::create_dir_all(directory)?;
        DB::open(&options, directory).map(|db| Self(Arc::new(db))).map_err(io::Error::other)
    }

    fn values(&self, keys: Range<Vec<u8>>, mode: IteratorMode) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(keys);
        self.0.iterator_opt(mode, options).map(|item| item.map(|(_, value)| value.into()).map_err(io::Error::other))
    }
}

#[async_trait]
impl Disk for Rocks {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.0.get(key).map_err(io::Error::other)
    }

    fn scan(&self, keys: Range<Vec<u8>>, bytes_max: usize) -> io::Result<Vec<Vec<u8>>> {
        let (mut values, mut bytes) = (Vec::new(), 0);
        for value in self.values(keys, IteratorMode::Start) {
            let value = value?;
            bytes += value.len();
            values.push(value);
            if bytes >= bytes_max {
                break;
            }
        }
        Ok(values)
    }

    fn last(&self, keys: Range<Vec<u8>>) -> io::Result<Option<Vec<u8>>> {
        self.values(keys, IteratorMode::End).next().transpose()
    }

    fn write(&self, writes: Vec<Write>) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        for write in writes {
            match write {
                Write::Put(key, value) => batch.put(key, value),
                Write::Delete(keys) => batch.delete_range(keys.start, keys.end),
            }
        }
        self.0.write(batch).map_err(io::Error::other)
    }

    async fn sync(&self) -> io::Result<()> {
        let db = self.0.clone();
        tokio::task::spawn_blocking(move || db.flush_wal(true)).await?.map_err(io::Error::other)
    }
}
