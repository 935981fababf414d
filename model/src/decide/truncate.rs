//! A keyed table whose source table was truncated. It halts, until a person accepts that its rows are to go too.

use std::ops::Range;
use std::time::Duration;

use super::Decision;
use crate::event::{Event, HaltCause, Outcome, Truncate};
use crate::observation::Observation;
use crate::spec::Position;
use crate::state::{Source, Task};
use crate::{Code, Offset, Offsets, Partition, Refusal, Time};

impl Truncate {
    /// Its own time and the next millisecond. Only a record between the two could be on either side of it.
    pub fn bounds(self) -> Option<[Position; 2]> {
        self.timestamp.map(|time| [time, time + Duration::from_millis(1)].map(Position::Time))
    }

    /// The offsets of `partition` that have its timestamp, which may be none.
    fn contemporaries(self, partition: Partition, seen: &Observation) -> Option<Range<Offset>> {
        let offset_at = |position| seen.resolve(&position, Offsets::new())?.get(&partition).copied();
        let [first, next] = self.bounds()?.map(offset_at);
        Some(first?..next?)
    }

    /// Offsets that go against Kafka's timestamps may be mistyped, or meant for an earlier truncate. They are taken only
    /// together with the offset after this one.
    fn check_after(self, after: &Offsets, seen: &Observation) -> Result<(), String> {
        let own = format!("{}={}", self.partition, self.offset + 1);
        match after.get(&self.partition) {
            Some(offset) if *offset == self.offset + 1 => return Ok(()),
            Some(offset) => return Err(format!("the first offset after the truncate is {own}, and not {offset}")),
            None => {}
        }
        for (partition, offset) in after {
            let Some(Range { start, end }) = self.contemporaries(*partition, seen) else { continue };
            if !(start..=end).contains(offset) {
                let (misplaced, side) = if *offset < start { (start - 1, "before") } else { (end, "after") };
                return Err(format!(
                    "by its timestamp, offset {misplaced} of partition {partition} came {side} the truncate, so \
                     {partition}={offset} may be meant for another one. If it is right, add {own} to `--after`"
                ));
            }
        }
        Ok(())
    }

    /// The first offset of `partition` that comes after it. An error says why that is in doubt.
    fn first_after(self, partition: Partition, source: &Source, seen: &Observation) -> Result<Offset, String> {
        if partition == self.partition {
            return Ok(self.offset + 1);
        }
        let Some(Range { start: first, end: next }) = self.contemporaries(partition, seen) else {
            return Err(format!("no timestamp places it in partition {partition}"));
        };
        if self.may_precede_expired(partition, first, source, seen) {
            return Err(format!("the records below offset {first} of partition {partition} have expired"));
        }
        if first != next {
            return Err(format!("offsets {first}..{next} of partition {partition} have the same timestamp"));
        }
        Ok(first)
    }

    /// Whether records that came after it may have expired. `first` is the first record after it that Kafka has.
    fn may_precede_expired(self, partition: Partition, first: Offset, source: &Source, seen: &Observation) -> bool {
        let is_oldest = seen.partitions.get(&partition).is_some_and(|marks| marks.low == first);
        let landmark = source.landmarks.get(&partition).filter(|_| source.cursor.get(&partition) >= Some(&first));
        let last_read = landmark.and_then(|landmark| landmark.timestamp).map(Time);
        let were_all_earlier = last_read.zip(self.timestamp).is_some_and(|(last_read, own)| last_read < own);
        first > 0 && is_oldest && !were_all_earlier
    }
}

impl Decision<'_> {
    pub(super) fn halt_at_truncate(&mut self, task: &Task, truncate: Truncate) {
        let (name, Truncate { partition, offset, .. }) = (&task.supervisor, truncate);
        let after = offset.saturating_add(1);
        let skip = format!("`stoplog supervisor reset {name} --to {partition}={after} --reason \"...\"` keeps");
        let help = match self.supervisor(name).fan_in() {
            Some(_) => format!("{skip} the rows that it had"),
            None => {
                format!("`stoplog supervisor accept-truncate {name}` removes the rows that it had, and {skip} them")
            }
        };
        let error = format!(
            "the record at partition {partition}, offset {offset} says that the source table was truncated; {help}"
        );
        self.end_task(task.id, Outcome::Failed, &error);
        if self.source(name).halt.is_none() {
            self.emit(name, Event::Halted { cause: HaltCause::BadData, error, truncate: Some(truncate) });
        }
        self.wind_down(name, "its supervisor halted");
    }

    /// Other partitions may have been read past the truncate, so the table begins anew from the records after it.
    pub(super) fn accept_truncate(&mut self, name: &str, after: &Offsets, seen: &Observation) -> Result<(), Refusal> {
        let supervisor = self.supervisor(name);
        let refuse = |problem: &str| Code::Conflict.because(format!("{name}: {problem}"));
        let truncate = supervisor.source.truncate().ok_or_else(|| refuse("it has not halted at a truncate"))?;
        if supervisor.fan_in().is_some() {
            return Err(refuse("its table has the rows of other topics too, so it cannot be emptied"));
        }
        if seen.is_recreated(&supervisor) {
            return Err(refuse("its topic was made anew, and the truncate is gone"));
        }
        truncate.check_after(after, seen).map_err(|problem| refuse(&problem))?;
        let (mut start, mut doubts) = (after.clone(), Vec::new());
        for partition in supervisor.source.cursor.keys().filter(|partition| !after.contains_key(partition)) {
            match truncate.first_after(*partition, &supervisor.source, seen) {
                Ok(offset) => drop(start.insert(*partition, offset)),
                Err(doubt) => doubts.push(doubt),
            }
        }
        if !doubts.is_empty() {
            return Err(refuse(&format!(
                "Kafka does not say which records came before the truncate: {}. Compare those records' `source` with \
                 the truncate's, and name the first offset after it with `--after PARTITION=OFFSET,...`",
                doubts.join(", and ")
            )));
        }
        self.end_job(&supervisor.table, "its table was emptied");
        self.emit(name, Event::TableEmptied {});
        self.reset(name, &Position::Offsets(start), "the source table was truncated", true, false, seen).map(drop)
    }
}
