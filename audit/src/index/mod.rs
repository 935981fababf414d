//! The archive's index, which lets a question read a few files however long the history is.
//!
//! It is a tree. A *page* is a copy of some consecutive events, and a *branch* lists pages or lower branches. Each has an
//! *entry* that sums up its events, so that a search passes over most of them. The *root* has the entries that no branch
//! has yet, and names the *checkpoints*: the whole state as of some events. Beside them lie the copies of tables'
//! [lineages](crate::Lineage) that the planning of rereads has left.
//!
//! All of it follows from the archive. What is missing or damaged is read from there, and then written anew.

mod entry;
mod files;
mod filter;
mod indexer;
mod reader;
mod walk;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use stoplog_model::{Code, Head, Record, Refusal, Seq};
use stoplog_warehouse::{Archive, Warehouse};

pub(crate) use entry::Entry;
pub use filter::Filter;
pub use indexer::{Indexer, PAGE_EVENTS};
pub use reader::Reader;

use self::files::{Files, Unread};

/// The history itself.
pub trait Events: Sync {
    /// At least one of the events that directly follow `after`, and none past `through`.
    fn between(&self, after: Seq, through: Seq) -> BoxFuture<'_, Result<Vec<Record>, Refusal>>;

    /// Whether the events that follow `after` can be read without the warehouse.
    fn has_at_hand(&self, after: Seq) -> bool;
}

impl Events for Archive {
    fn between(&self, after: Seq, through: Seq) -> BoxFuture<'_, Result<Vec<Record>, Refusal>> {
        let read = async move {
            let records = self.read(after, through).await.map_err(unavailable)?;
            if records.first().is_none_or(|first| first.seq != after + 1) {
                return Err(unavailable(format!("event {} is missing from the archive", after + 1)));
            }
            Ok(records)
        };
        read.boxed()
    }

    fn has_at_hand(&self, _: Seq) -> bool {
        false
    }
}

pub struct Index {
    files: Files,
    /// None until it has been read.
    root: Mutex<Option<Arc<Root>>>,
    /// A reader has found one of its files missing or damaged.
    is_damaged: AtomicBool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Root {
    /// They cover the events from the first on, oldest first.
    entries: Vec<Arc<Entry>>,
    /// Oldest first. None is past the entries, so a history that has the last indexed event has them all.
    checkpoints: Vec<Checkpoint>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Checkpoint {
    head: Head,
    /// How many segments, tasks and keys of requests the state has.
    items: u64,
}

impl Root {
    fn head(&self) -> Head {
        self.entries.last().map(|entry| entry.last).unwrap_or_default()
    }
}

impl Index {
    pub fn new(warehouse: Warehouse) -> Self {
        Self { files: Files(warehouse), root: Mutex::default(), is_damaged: AtomicBool::new(false) }
    }

    /// For one question about the events up to `head`. Where the index cannot be read, it reads just the events.
    pub async fn reader<'a>(&'a self, events: &'a dyn Events, head: Seq) -> Reader<'a> {
        let known = self.root().clone();
        let root = match known {
            Some(root) => root,
            None if events.has_at_hand(0) => Arc::default(),
            None => self.load(events, head).await.unwrap_or_default(),
        };
        Reader::new(self, events, root)
    }

    /// The last event that this process knows to be indexed.
    pub fn indexed(&self) -> Seq {
        self.root().as_ref().map_or(0, |root| root.head().seq)
    }

    /// For a supervisor that is purged.
    pub async fn forget_lineage(&self, owner: u64) -> Result<(), Refusal> {
        self.files.delete_lineage(owner).await
    }

    /// The stored root, unless it is of another history, as after the end of an archive was cut off.
    async fn load(&self, events: &dyn Events, head: Seq) -> Result<Arc<Root>, Refusal> {
        let mut root = match self.files.read_root().await {
            Ok(root) => root,
            Err(Unread::Damaged) => Root::default(),
            Err(Unread::Unavailable(refusal)) => return Err(refusal),
        };
        let last = root.head();
        let is_ours = (1..=head).contains(&last.seq)
            && events.between(last.seq - 1, last.seq).await?.first().map(Record::head) == Some(last);
        if !is_ours {
            root = Root::default();
        }
        Ok(self.root().insert(Arc::new(root)).clone())
    }

    fn root(&self) -> MutexGuard<'_, Option<Arc<Root>>> {
        self.root.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What was read, if anything. Damage is noted for the indexer.
    fn unless_unread<T>(&self, read: Result<T, Unread>) -> Option<T> {
        if matches!(read, Err(Unread::Damaged)) {
            self.is_damaged.store(true, Ordering::Relaxed);
        }
        read.ok()
    }
}

fn unavailable(error: impl ToString) -> Refusal {
    Code::WarehouseUnavailable.because(error.to_string())
}
