//! The published spans of one partition in one epoch, in bounded memory.

use stoplog_model::{CountedSpan, Epoch, Offset, Partition, Seq, Span};

use crate::verify::readings::Reading;

/// Past this many, a lane's runs are joined in pairs. A fault is then placed less exactly, and memory stays bounded.
const RUNS_PER_LANE_MAX: usize = 1_024;

/// One partition in one epoch.
pub type LaneId = (Epoch, Partition);

/// Adjoining published spans that were read the same way.
#[derive(Clone, Copy)]
pub struct Run {
    pub counted: CountedSpan,
    /// The events that published the first and the last of them.
    pub events: (Seq, Seq),
    pub reading: Reading,
}

#[derive(Default)]
pub struct Lane {
    /// In the order of their offsets.
    pub runs: Vec<Run>,
    /// The runs that were left by the last joining.
    joined: usize,
}

impl Lane {
    pub(super) fn add(&mut self, run: Run) {
        // A backfill's runs come before the live ones.
        let at = self.runs.partition_point(|other| other.counted.start < run.counted.end);
        self.runs.insert(at, run);
        if self.runs.len() > RUNS_PER_LANE_MAX.max(2 * self.joined) {
            self.join_in_pairs();
        }
    }

    fn join_in_pairs(&mut self) {
        let mut may_join = true;
        self.runs.dedup_by(|next, run| {
            let joins = may_join && run.counted.end == next.counted.start && run.reading == next.reading;
            if joins {
                run.extend_over(next);
            }
            may_join = !joins;
            joins
        });
        self.joined = self.runs.len();
    }

    /// The index of the run that holds `offset`.
    pub fn find(&self, offset: Offset) -> Option<usize> {
        let at = self.runs.partition_point(|run| run.counted.end <= offset);
        self.runs.get(at).filter(|run| run.counted.start <= offset).map(|_| at)
    }

    /// From the start of the first run to the end of the last.
    pub fn extent(&self) -> Span {
        let ends = self.runs.first().zip(self.runs.last());
        ends.map(|(first, last)| Span { start: first.counted.start, end: last.counted.end }).unwrap_or_default()
    }
}

impl Run {
    /// `next` starts where it ends. It keeps its own reading.
    pub fn extend_over(&mut self, next: &Run) {
        self.counted.end = next.counted.end;
        self.counted.add_counts(next.counted);
        self.events = (self.events.0.min(next.events.0), self.events.1.max(next.events.1));
    }

    /// Where it is, for a fault's message.
    pub fn place(&self, (epoch, partition): LaneId) -> String {
        let events = match self.events {
            (first, last) if first == last => format!("event {first}"),
            (first, last) => format!("events {first} to {last}"),
        };
        format!("offsets {} of partition {partition} in epoch {epoch}, published by {events}", self.counted.span())
    }
}
