//! Reads the whole history: what this node's disk holds, and before that the archive and its index.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use stoplog_audit::index::{Events, Filter, Reader};
use stoplog_audit::{Lineage, Moment, Trail};
use stoplog_log::History;
use stoplog_model::api::Order;
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{Code, Record, Refusal, Seq, TaskId, try_evolve};
use tokio::sync::Semaphore;

use crate::store::Store;

/// A replay holds a whole state, and an explanation many events. Only this many run at once.
const READERS_MAX: usize = 2;

pub(crate) struct EventLog {
    history: History,
    store: Arc<Store>,
    readers: Semaphore,
    page_events: u64,
}

impl Events for EventLog {
    fn between(&self, after: Seq, through: Seq) -> BoxFuture<'_, Result<Vec<Record>, Refusal>> {
        let read = async move {
            let mut local = self
                .history
                .events(after)
                .map_err(|error| Code::Internal.because(format!("cannot read the event log: {error}")))?;
            if local.first().is_none_or(|first| first.seq != after + 1) {
                let unheld = local.first().map_or(through, |first| through.min(first.seq - 1));
                return self.store.archive()?.between(after, unheld).await;
            }
            local.retain(|record| record.seq <= through);
            // A long scan lets the node's other work in.
            tokio::task::yield_now().await;
            Ok(local)
        };
        read.boxed()
    }

    fn has_at_hand(&self, after: Seq) -> bool {
        self.history.first().ok().flatten().is_some_and(|first| first <= after + 1)
    }
}

impl EventLog {
    pub fn new(history: History, store: Arc<Store>, page_events: u64) -> Self {
        Self { history, store, readers: Semaphore::new(READERS_MAX), page_events }
    }

    /// Shows `visit` each event in `after + 1 ..= through` until it breaks, and returns the last that it was shown.
    ///
    /// It never reads the index.
    pub async fn scan(
        &self,
        mut after: Seq,
        through: Seq,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<Seq, Refusal> {
        while after < through {
            for record in self.between(after, through).await? {
                after = record.seq;
                if visit(record).is_break() {
                    return Ok(after);
                }
            }
        }
        Ok(after)
    }

    /// Shows `visit` each event of `range` that matches, until it breaks. Returns the event that it broke at.
    pub async fn search(
        &self,
        filter: &Filter,
        range: RangeInclusive<Seq>,
        order: Order,
        visit: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<Option<Seq>, Refusal> {
        self.reader().await?.search(filter, range, order, visit).await
    }

    pub async fn state_at(&self, moment: Moment, head: Seq) -> Result<State, Refusal> {
        let through = match moment {
            Moment::Event(seq) if seq > head => {
                return Err(Code::NotFound.because(format!("there is no event {seq}; the last is {head}")));
            }
            Moment::Event(seq) => seq,
            Moment::Time(_) => head,
        };
        let _turn = self.readers.acquire().await;
        let (mut state, mut outcome) = (self.reader().await?.checkpoint_before(moment).await?, Ok(()));
        let start = state.head.seq;
        let apply = |record: Record| {
            if !moment.includes(&record) {
                return ControlFlow::Break(());
            }
            outcome = try_evolve(&mut state, &record).map_err(|broken| format!("event {}: {broken}", record.seq));
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.scan(start, through, apply).await?;
        outcome.map(|()| state).map_err(|problem| Code::Internal.because(format!("cannot replay {problem}")))
    }

    /// The state right after `task` ended.
    pub async fn state_at_end_of(&self, task: TaskId, head: Seq) -> Result<State, Refusal> {
        let filter = Filter { task: Some(task), ..Filter::of_kind("stopped") };
        let stopped = self.search(&filter, 1..=head, Order::Newest, |_| ControlFlow::Break(())).await?;
        self.state_at(Moment::Event(stopped.unwrap_or(head)), head).await
    }

    /// Leads `trail` through the events up to `head`.
    pub async fn follow(&self, trail: &mut Trail, head: Seq) -> Result<(), Refusal> {
        let _turn = self.readers.acquire().await;
        trail.follow_index(&self.reader().await?, head).await
    }

    /// Leads `lineage` through the events up to `head`, as of which `owner` is.
    pub async fn follow_table(&self, lineage: &mut Lineage, owner: &Supervisor, head: Seq) -> Result<(), Refusal> {
        lineage.follow_index(&self.reader().await?, owner, head, self.page_events).await
    }

    async fn reader(&self) -> Result<Reader<'_>, Refusal> {
        let head = self.history.state().head.seq;
        Ok(self.store.index()?.reader(self, head).await)
    }
}
