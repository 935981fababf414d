//! How many of a source's tasks make a slot. The share rises with the load at once, and falls after a while.

use std::time::Duration;

use super::{Adjustment, Sample, per_second};
use crate::event::Flow;
use crate::state::SLOT;
use crate::{Offset, Span};

/// A core's worth of work: either of these.
const SLOT_OFFSETS_PER_SECOND: f64 = 100_000.0;
const SLOT_PARQUET_BYTES_PER_SECOND: f64 = 16e6;

/// Arrivals are averaged over at least this long.
const ARRIVALS_OVER: Duration = Duration::from_secs(5);

/// What is unread counts as to be read within this time, or one publishing interval if that is longer.
const LAG_READ_WITHIN: Duration = Duration::from_secs(10);

/// A share is set for this many times the load, so that a load near a threshold does not change it back and forth.
const HEADROOM: f64 = 2.0;

/// How long a share must have been too large before it is lowered; less when no slot is free.
const CALM: Duration = Duration::from_secs(60);
const CALM_WHEN_SHORT: Duration = Duration::from_secs(2);

/// Two supervisors, or one on a single slot, have whole slots even if that leaves none: their status asks for more.
const SUPERVISORS_UNSHARED_MAX: usize = 2;

#[derive(Default)]
pub(super) struct Sharing {
    /// The sum of the last stable offsets, and when it was taken.
    mark: Option<(Duration, Offset)>,
    arrivals_per_second: f64,
    /// Since when the share has been too large, and the highest load since.
    calm: Option<(Duration, Load)>,
}

/// Of one task.
#[derive(Clone, Copy)]
struct Load {
    offsets_per_second: f64,
    slots: f64,
}

/// The most tasks of this load that fit in a slot, as a power of two.
fn tasks_per_slot(slots: f64) -> u32 {
    1 << ((1.0 / slots) as u32).clamp(1, SLOT).ilog2()
}

impl Load {
    fn share(self) -> Adjustment {
        let reason = format!("each task has {} to read", per_second(self.offsets_per_second));
        Adjustment::Share { tasks_per_slot: tasks_per_slot(self.slots * HEADROOM), reason }
    }
}

impl Sharing {
    pub fn read(&mut self, sample: &Sample) -> Option<Adjustment> {
        self.note_arrivals(sample);
        let (load, source) = (self.load(sample), &sample.supervisor.source);
        let current = source.tasks_per_slot.unwrap_or(1);
        if tasks_per_slot(load.slots * HEADROOM) <= current {
            self.calm = None;
            return (tasks_per_slot(load.slots) < current).then(|| load.share());
        }
        let (since, highest) = self.calm.get_or_insert((sample.at, load));
        if load.slots > highest.slots {
            *highest = load;
        }
        let (calm_for, highest) = (sample.at.saturating_sub(*since), *highest);
        if calm_needed(sample).is_none_or(|needed| calm_for < needed) {
            // So that a burst long ago does not set the share.
            self.calm = self.calm.filter(|_| calm_for < CALM);
            return None;
        }
        self.calm = None;
        Some(highest.share())
    }

    fn note_arrivals(&mut self, sample: &Sample) {
        let stable = sample.seen.partitions.values().map(|marks| marks.stable).fold(0, Offset::saturating_add);
        let (since, before) = *self.mark.get_or_insert((sample.at, stable));
        let elapsed = sample.at.saturating_sub(since);
        if elapsed >= ARRIVALS_OVER {
            self.arrivals_per_second = Span { start: before, end: stable }.len() as f64 / elapsed.as_secs_f64();
            self.mark = Some((sample.at, stable));
        }
    }

    fn load(&self, sample: &Sample) -> Load {
        let Sample { supervisor, seen, .. } = sample;
        let (tasks, counts) = (&supervisor.spec.tasks, supervisor.table.counts);
        let start = seen.resolve(&supervisor.spec.source.start, seen.marks(|marks| marks.low)).unwrap_or_default();
        let positions = if supervisor.source.epoch == 0 { &start } else { &sample.positions };
        let unread = positions.iter().filter_map(|(partition, position)| {
            let limit = supervisor.source.limit_of(Flow::Live, *partition).unwrap_or(Offset::MAX);
            Some(Span { start: *position, end: seen.partitions.get(partition)?.stable.min(limit) }.len() as f64)
        });
        let to_catch_up = unread.sum::<f64>() / LAG_READ_WITHIN.max(tasks.publish_every.0).as_secs_f64();
        let groups = (supervisor.task_count() as usize).min(seen.partitions.len()).max(1);
        let wanted = to_catch_up.max(self.arrivals_per_second) / groups as f64;
        let offsets_per_second = tasks.max_rows_per_second.map_or(wanted, |limit| wanted.min(limit as f64));
        let bytes_per_row = counts.bytes as f64 / counts.rows.max(1) as f64;
        let slots_per_offset = (1.0 / SLOT_OFFSETS_PER_SECOND).max(bytes_per_row / SLOT_PARQUET_BYTES_PER_SECOND);
        Load { offsets_per_second, slots: offsets_per_second * slots_per_offset }
    }
}

/// How long the share must have been too large. None while there are slots enough for each task to keep a whole one.
fn calm_needed(sample: &Sample) -> Option<Duration> {
    let Sample { state, supervisor, .. } = sample;
    let slots = state.slots();
    let is_short =
        slots > 0 && state.supervisors.len() > slots.min(SUPERVISORS_UNSHARED_MAX) && !state.has_spare_slot();
    let is_one_of_many = supervisor.parent.is_some() || state.is_crowded();
    match supervisor.source.tasks_per_slot {
        None if is_one_of_many || (is_short && supervisor.source.task_ids().next().is_none()) => Some(Duration::ZERO),
        _ if is_short => Some(CALM_WHEN_SHORT),
        Some(_) => Some(CALM),
        None => None,
    }
}
