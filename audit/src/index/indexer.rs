//! Extends the index over the events that have been archived.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use stoplog_model::state::State;
use stoplog_model::{Record, Refusal, Seq, try_evolve};

use super::{Checkpoint, Entry, Events, Index, Root, unavailable};

/// By default. A question decodes every event of each page that it reads.
pub const PAGE_EVENTS: u64 = 1_024;
const PAGE_BYTES_MAX: usize = 4 << 20;
const ENTRIES_PER_BRANCH: usize = 16;
const PAGES_PER_STEP: u64 = 16;
const PAGES_PER_CHECKPOINT: u64 = 8;

/// A large state is written less often, so that the checkpoints take no more room than the events do.
const ITEMS_PER_EVENT: u64 = 2;

pub struct Indexer<'a> {
    index: &'a Index,
    page_events: u64,
    root: Root,
    /// The state that is to be the next checkpoint, once its events are in pages.
    waiting: Option<Arc<State>>,
    /// The last checkpoint, while the checkpoints are far behind the log.
    replayed: Option<Arc<State>>,
}

impl<'a> Indexer<'a> {
    /// Goes on from the stored index, if that is of the history that ends at `head`.
    pub async fn open(index: &'a Index, events: &dyn Events, head: Seq, page_events: u64) -> Result<Self, Refusal> {
        let root = Root::clone(&*index.load(events, head).await?);
        if root.entries.is_empty() {
            index.files.delete_checkpoints().await?;
        }
        index.files.remove_staging().await?;
        Ok(Self { index, page_events, root, waiting: None, replayed: None })
    }

    /// Does a bounded amount of work, and says whether there was any. `live` is the state as of `archived` or later.
    pub async fn step(&mut self, events: &dyn Events, archived: Seq, live: &Arc<State>) -> Result<bool, Refusal> {
        if self.index.is_damaged.load(Ordering::Relaxed) {
            self.start_over().await?;
        }
        let mut root = self.root.clone();
        self.add_pages(&mut root, events, archived).await?;
        self.add_checkpoint(&mut root, events, live).await?;
        if root.head() == self.root.head() && root.checkpoints.len() == self.root.checkpoints.len() {
            return Ok(false);
        }
        self.set_root(root).await?;
        Ok(true)
    }

    async fn start_over(&mut self) -> Result<(), Refusal> {
        (self.waiting, self.replayed) = (None, None);
        self.set_root(Root::default()).await?;
        self.index.files.delete_checkpoints().await?;
        self.index.is_damaged.store(false, Ordering::Relaxed);
        Ok(())
    }

    async fn set_root(&mut self, root: Root) -> Result<(), Refusal> {
        let shared = Arc::new(root.clone());
        self.index.files.write_root(shared.clone()).await?;
        *self.index.root() = Some(shared);
        self.root = root;
        Ok(())
    }

    async fn add_pages(&self, root: &mut Root, events: &dyn Events, archived: Seq) -> Result<(), Refusal> {
        let mut head = root.head();
        let pages = (archived.saturating_sub(head.seq) / self.page_events).min(PAGES_PER_STEP);
        let through = head.seq + pages * self.page_events;
        let (mut page, mut bytes) = (Vec::new(), 0);
        while head.seq < through {
            for record in events.between(head.seq, through).await? {
                record.check_follows(head).map_err(unavailable)?;
                (head, bytes) = (record.head(), bytes + record.stored().as_bytes().len());
                page.push(record);
                if page.len() as u64 == self.page_events || bytes >= PAGE_BYTES_MAX {
                    self.add_page(root, &page).await?;
                    (page, bytes) = (Vec::new(), 0);
                }
            }
        }
        Ok(())
    }

    async fn add_page(&self, root: &mut Root, records: &[Record]) -> Result<(), Refusal> {
        let (files, page) = (&self.index.files, Entry::of_page(root.head(), records));
        files.write_page(&page, records.iter().map(|record| record.stored().clone()).collect()).await?;
        root.entries.push(Arc::new(page));
        // Levels never rise towards the end of the root.
        while let Some(first) = root.entries.len().checked_sub(ENTRIES_PER_BRANCH)
            && root.entries.last().is_some_and(|last| last.level == root.entries[first].level)
        {
            let children = root.entries.split_off(first);
            let branch = Entry::of_branch(&children);
            files.write_branch(&branch, children).await?;
            root.entries.push(Arc::new(branch));
        }
        Ok(())
    }

    /// The live state serves while it is near where a checkpoint is due. Only a long backlog is replayed.
    async fn add_checkpoint(&mut self, root: &mut Root, events: &dyn Events, live: &Arc<State>) -> Result<(), Refusal> {
        let last = root.checkpoints.last().copied().unwrap_or_default();
        let interval = (PAGES_PER_CHECKPOINT * self.page_events).max(last.items / ITEMS_PER_EVENT);
        let (due, overdue) = (last.head.seq + interval, last.head.seq + 3 * interval);
        if self.waiting.is_none() && (due..overdue).contains(&live.head.seq) {
            (self.waiting, self.replayed) = (Some(live.clone()), None);
        } else if self.waiting.is_none() && live.head.seq >= overdue {
            // It keeps pace with the pages, and stops short of the live state.
            let through = (overdue - interval).min(root.head().seq);
            if through >= due {
                self.replayed = Some(self.replay(last, events, through).await?);
                self.waiting = self.replayed.clone();
            }
        }
        if let Some(state) = self.waiting.take_if(|state| state.head.seq <= root.head().seq) {
            self.index.files.write_checkpoint(state.clone()).await?;
            root.checkpoints.push(Checkpoint { head: state.head, items: state.item_count() });
        }
        Ok(())
    }

    async fn replay(&self, from: Checkpoint, events: &dyn Events, through: Seq) -> Result<Arc<State>, Refusal> {
        let mut state = match self.replayed.as_ref().filter(|state| state.head == from.head) {
            Some(state) => State::clone(state),
            None if from.head.seq == 0 => State::default(),
            None => {
                let read = self.index.unless_unread(self.index.files.read_checkpoint(from.head).await);
                read.ok_or_else(|| unavailable(format!("cannot read the checkpoint of event {}", from.head.seq)))?
            }
        };
        while state.head.seq < through {
            let records = events.between(state.head.seq, through).await?;
            state = self.index.files.0.compute(move || evolved(state, &records)).await?;
        }
        Ok(Arc::new(state))
    }
}

fn evolved(mut state: State, records: &[Record]) -> Result<State, Refusal> {
    for record in records {
        try_evolve(&mut state, record).map_err(|broken| unavailable(format!("event {}: {broken}", record.seq)))?;
    }
    Ok(state)
}
