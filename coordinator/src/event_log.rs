//! Reads the whole history: what this node's disk holds, and before that the archive.

use std::ops::ControlFlow;
use std::sync::Arc;

use stoplog_audit::{Moment, Trail};
use stoplog_log::History;
use stoplog_model::state::State;
use stoplog_model::{Code, Record, Refusal, Seq, evolve};
use tokio::sync::Semaphore;

use crate::refusals::warehouse_unavailable;
use crate::store::Store;

/// Replays and explanations read the whole history, and only this many run at once.
const READERS_MAX: usize = 2;

pub(crate) struct EventLog {
    history: History,
    store: Arc<Store>,
    readers: Semaphore,
}

impl EventLog {
    pub fn new(history: History, store: Arc<Store>) -> Self {
        Self { history, store, readers: Semaphore::new(READERS_MAX) }
    }

    /// Some of the events that directly follow `after`, which is below the head.
    pub async fn events_after(&self, after: Seq) -> Result<Vec<Record>, Refusal> {
        let follows = |records: &Vec<Record>| records.first().is_some_and(|first| first.seq == after + 1);
        let local = self
            .history
            .events(after)
            .map_err(|error| Code::Internal.because(format!("cannot read the event log: {error}")))?;
        if follows(&local) {
            // A long scan lets the node's other work in.
            tokio::task::yield_now().await;
            return Ok(local);
        }
        let archived = self.store.archive()?.read(after).await.map_err(warehouse_unavailable)?;
        Some(archived)
            .filter(follows)
            .ok_or_else(|| warehouse_unavailable(format!("event {} is missing from the archive", after + 1)))
    }

    /// Shows `visit` each event in `after + 1 ..= through` until it breaks, and returns the last that it was shown.
    pub async fn scan(
        &self,
        mut after: Seq,
        through: Seq,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<Seq, Refusal> {
        while after < through {
            for record in self.events_after(after).await?.into_iter().take_while(|record| record.seq <= through) {
                after = record.seq;
                if visit(record).is_break() {
                    return Ok(after);
                }
            }
        }
        Ok(after)
    }

    /// Replays from the first event, up to `through` at most, for as long as `go_on` wants the next.
    pub async fn replay(&self, through: Seq, mut go_on: impl FnMut(&State, &Record) -> bool) -> Result<State, Refusal> {
        let (_turn, mut state) = (self.readers.acquire().await, State::default());
        let apply = |record| {
            if !go_on(&state, &record) {
                return ControlFlow::Break(());
            }
            evolve(&mut state, &record);
            ControlFlow::Continue(())
        };
        self.scan(0, through, apply).await?;
        Ok(state)
    }

    pub async fn state_at(&self, moment: Moment, head: Seq) -> Result<State, Refusal> {
        if let Moment::Event(seq) = moment
            && seq > head
        {
            return Err(Code::NotFound.because(format!("there is no event {seq}; the last is {head}")));
        }
        self.replay(head, |_, record| moment.includes(record)).await
    }

    /// Leads `trail` through every event up to `head`.
    pub async fn follow(&self, trail: &mut Trail, head: Seq) -> Result<(), Refusal> {
        let _turn = self.readers.acquire().await;
        let visit = |record| {
            trail.follow(record);
            ControlFlow::Continue(())
        };
        self.scan(0, head, visit).await.map(drop)
    }
}
