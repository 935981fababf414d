//! Reads the whole history: what this node's disk holds, and before that the archive.

use std::ops::ControlFlow;
use std::str::FromStr;

use stoplog_model::state::State;
use stoplog_model::{Code, Record, Refusal, Seq, Time, evolve};

use crate::Node;
use crate::node::warehouse_unavailable;

/// A point in the history.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Moment {
    Seq(Seq),
    Time(Time),
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Seq).or_else(|_| text.parse().map(Self::Time))
    }
}

impl Node {
    /// Some of the events that directly follow `after`, which is below the head.
    pub(crate) async fn events_after(&self, after: Seq) -> Result<Vec<Record>, Refusal> {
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
        let archived = self.store()?.archive.read(after).await.map_err(warehouse_unavailable)?;
        Some(archived)
            .filter(follows)
            .ok_or_else(|| warehouse_unavailable(format!("event {} is missing from the archive", after + 1)))
    }

    /// Shows `visit` each event in `after + 1 ..= through` until it breaks, and returns the last that it was shown.
    pub(crate) async fn scan(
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
    pub(crate) async fn replay(
        &self,
        through: Seq,
        mut go_on: impl FnMut(&State, &Record) -> bool,
    ) -> Result<State, Refusal> {
        let (_turn, mut state) = (self.history_readers.acquire().await, State::default());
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

    pub(crate) async fn state_at(&self, moment: Moment, head: Seq) -> Result<State, Refusal> {
        match moment {
            Moment::Seq(seq) if seq > head => {
                Err(Code::NotFound.because(format!("there is no event {seq}; the last is {head}")))
            }
            Moment::Seq(seq) => self.replay(seq, |_, _| true).await,
            Moment::Time(time) => self.replay(head, |_, record| record.time <= time).await,
        }
    }
}
