//! Raft's votes and entries. Both are synced before they are acknowledged.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, OptionalSend, RaftLogReader};
use tokio::sync::mpsc;

use crate::disk::decode;
use crate::keys::{self, ENTRIES};
use crate::{Disk, Types, Write};

/// What one replication call carries, besides the entry that passes this.
const REPLICATED_BYTES_MAX: usize = 1 << 20;
const APPENDS_UNSYNCED_MAX: usize = 1_024;

#[derive(Clone)]
pub struct RaftLog {
    disk: Arc<dyn Disk>,
    unsynced: mpsc::Sender<IOFlushed<Types>>,
}

impl RaftLog {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        let (unsynced, appends) = mpsc::channel(APPENDS_UNSYNCED_MAX);
        tokio::spawn(sync_appends(disk.clone(), appends));
        Self { disk, unsynced }
    }
}

/// Syncs off Raft's own task, once for all the appends that are waiting.
async fn sync_appends(disk: Arc<dyn Disk>, mut appends: mpsc::Receiver<IOFlushed<Types>>) {
    let mut waiting = Vec::new();
    while appends.recv_many(&mut waiting, APPENDS_UNSYNCED_MAX).await > 0 {
        let synced = disk.sync().await.map_err(|cause| cause.to_string());
        waiting.drain(..).for_each(|append| append.io_completed(synced.clone().map_err(io::Error::other)));
    }
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + OptionalSend,
    {
        let start = match range.start_bound() {
            Bound::Included(index) => *index,
            Bound::Excluded(index) => index + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(index) => index + 1,
            Bound::Excluded(index) => *index,
            Bound::Unbounded => u64::MAX,
        };
        self.disk.read_all(ENTRIES.range(start..end), usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<EntryOf<Types>>> {
        self.disk.read_all(ENTRIES.range(start..end), REPLICATED_BYTES_MAX)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        self.disk.read(keys::VOTE)
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.disk.read(keys::PURGED)?;
        let last = self.disk.last(ENTRIES.from(0))?.as_deref().map(decode::<EntryOf<Types>>).transpose()?;
        Ok(LogState { last_purged_log_id, last_log_id: last.map(|entry| entry.log_id).or(last_purged_log_id) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.disk.write_synced(vec![Write::put(keys::VOTE, vote)]).await
    }

    async fn save_committed(&mut self, committed: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.disk.write(vec![Write::put(keys::COMMITTED, &committed)])
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<Types>>> {
        Ok(self.disk.read::<Option<_>>(keys::COMMITTED)?.flatten())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + OptionalSend,
    {
        self.disk
            .write(entries.into_iter().map(|entry| Write::put(ENTRIES.at(entry.log_id.index), &entry)).collect())?;
        self.unsynced.send(flushed).await.map_err(|_| io::Error::other("the log is closed"))
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.disk.write(vec![Write::Delete(ENTRIES.from(last.map_or(0, |last| last.index + 1)))])
    }

    async fn purge(&mut self, through: LogIdOf<Types>) -> io::Result<()> {
        self.disk.write(vec![Write::put(keys::PURGED, &through), Write::Delete(ENTRIES.range(0..through.index + 1))])
    }
}
