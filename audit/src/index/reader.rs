//! Puts one question to the index: which events match, or what the state was.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use stoplog_model::api::Order;
use stoplog_model::state::State;
use stoplog_model::{Record, Refusal, Seq, Time};

use super::files::Unread;
use super::walk::Walk;
use super::{Entry, Events, Filter, Index, Root};
use crate::{Lineage, Moment};

const REMEMBERED_FILES_MAX: usize = 32;

/// Where so many checkpoints in a row cannot be read, the others are not worth a try.
const CHECKPOINTS_TRIED_MAX: usize = 2;

pub struct Reader<'a> {
    index: &'a Index,
    pub(super) events: &'a dyn Events,
    pub(super) root: Arc<Root>,
    /// None unless it is asked to remember, since a page's events take megabytes.
    remembered: Option<Mutex<Remembered>>,
}

/// By level and last event.
type Remembered = BTreeMap<(u8, Seq), Contents>;

#[derive(Clone)]
pub(super) enum Contents {
    Page(Arc<Vec<Record>>),
    Branch(Vec<Arc<Entry>>),
}

impl<'a> Reader<'a> {
    pub(super) fn new(index: &'a Index, events: &'a dyn Events, root: Arc<Root>) -> Self {
        Self { index, events, root, remembered: None }
    }

    /// For a question that searches the same few pages several times.
    pub(crate) fn remembering(&self) -> Self {
        Self { remembered: Some(Mutex::default()), ..Self::new(self.index, self.events, self.root.clone()) }
    }

    /// Shows `visit` each event of `range` that matches, until it breaks. Returns the event that it broke at.
    pub async fn search(
        &self,
        filter: &Filter,
        range: RangeInclusive<Seq>,
        order: Order,
        mut visit: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<Option<Seq>, Refusal> {
        let (mut walk, may_match) = (self.walk(range, order), filter.for_entries());
        while let Some(run) = walk.next(&may_match).await? {
            if let Some(record) = run.records().find(|record| filter.matches(record) && visit(record).is_break()) {
                return Ok(Some(record.seq));
            }
        }
        Ok(None)
    }

    /// The first event of `range`, in that order, that matches and is wanted.
    pub async fn find(
        &self,
        filter: &Filter,
        range: RangeInclusive<Seq>,
        order: Order,
        is_wanted: impl Fn(&Record) -> bool,
    ) -> Result<Option<Record>, Refusal> {
        let mut found = None;
        let take = |record: &Record| {
            found = is_wanted(record).then(|| record.clone());
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        self.search(filter, range, order, take).await?;
        Ok(found)
    }

    /// The last checkpoint from which a replay reaches `moment`, or else the state before the first event.
    pub async fn checkpoint_before(&self, moment: Moment) -> Result<State, Refusal> {
        let through = match moment {
            Moment::Event(seq) => seq,
            Moment::Time(Time(millis)) => {
                let later = Filter { since: Some(Time(millis.saturating_add(1))), ..Filter::default() };
                let first = self.find(&later, 1..=self.root.head().seq, Order::Oldest, |_| true).await?;
                first.map_or(Seq::MAX, |first| first.seq - 1)
            }
        };
        let count = self.root.checkpoints.partition_point(|checkpoint| checkpoint.head.seq <= through);
        for checkpoint in self.root.checkpoints[..count].iter().rev().take(CHECKPOINTS_TRIED_MAX) {
            if let Some(state) = self.index.unless_unread(self.index.files.read_checkpoint(checkpoint.head).await) {
                return Ok(state);
            }
        }
        Ok(State::default())
    }

    /// The last copy of the lineage of this supervisor's table, if it has an intact one.
    ///
    /// A fault of the warehouse is a refusal, since asking again is much quicker than reading every event.
    pub(crate) async fn kept_lineage(&self, owner: u64) -> Result<Option<Lineage>, Refusal> {
        match self.index.files.read_lineage(owner).await {
            Ok(lineage) => Ok(Some(lineage)),
            Err(Unread::Damaged) => Ok(None),
            Err(Unread::Unavailable(refusal)) => Err(refusal),
        }
    }

    /// A copy only saves time, so the question goes on where it cannot be written.
    pub(crate) async fn keep_lineage(&self, owner: u64, lineage: Lineage) {
        let _ = self.index.files.write_lineage(owner, lineage).await;
    }

    pub(crate) fn walk(&self, range: RangeInclusive<Seq>, order: Order) -> Walk<'_> {
        Walk::new(self, range, order)
    }

    /// None if the file cannot be read.
    pub(super) async fn open(&self, entry: &Entry) -> Option<Contents> {
        let (key, files) = ((entry.level, entry.last.seq), &self.index.files);
        let known = self.remembered().and_then(|remembered| remembered.get(&key).cloned());
        if known.is_some() {
            return known;
        }
        let contents = self.index.unless_unread(match entry.level {
            0 => files.read_page(entry).await.map(|records| Contents::Page(Arc::new(records))),
            _ => files.read_branch(entry).await.map(Contents::Branch),
        })?;
        if let Some(mut remembered) = self.remembered() {
            if remembered.len() >= REMEMBERED_FILES_MAX {
                remembered.pop_first();
            }
            remembered.insert(key, contents.clone());
        }
        Some(contents)
    }

    fn remembered(&self) -> Option<MutexGuard<'_, Remembered>> {
        Some(self.remembered.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
