//! `count = "auto"`. Tasks are added when some cannot keep up, which also shows how much one can read. They are taken
//! away once fewer would have had time to spare for several windows in a row, so the count does not flap.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Adjustment, Sample, per_second};
use crate::event::{AtEnd, Flow};
use crate::observation::Subject;
use crate::plan::partition_sets;
use crate::state::{SLOT, Supervisor};
use crate::{Offsets, Period, Span};

/// Whatever is in Kafka when a window begins is given to a task, and has an interval left to be read in.
const WINDOW_INTERVALS: u32 = 2;
const WINDOW_MIN: Duration = Duration::from_secs(4);

/// A backlog is to be read within this many windows.
const CATCH_UP_WINDOWS: f64 = 4.0;

const CALM_WINDOWS: usize = 6;

/// The count is chosen so that the busiest task works this share of its time.
const BUSY_SHARE: f64 = 0.7;

/// Where one partition is too much for a task, more tasks must at least relieve the busiest by this factor.
const GAIN_MIN: f64 = 1.05;

/// A cluster with more slots than this keeps one from scaling, for compaction.
const SLOTS_ALL_USABLE_MAX: usize = 2;

/// Offsets a second, for each partition in order.
type Rates = Vec<f64>;

#[derive(Default)]
pub(super) struct Scaling {
    window: Option<Mark>,
    /// The arrivals in the latest windows in a row in which no task was behind.
    calm: VecDeque<Rates>,
    /// The most offsets a second that one task has read.
    peak: f64,
    has_scaled_down: bool,
}

/// Where a window begins or ends.
struct Mark {
    at: Duration,
    setting: Setting,
    stable: Offsets,
    positions: Offsets,
    lacks_slots: bool,
}

/// A window in which any of this changed measures nothing.
#[derive(PartialEq)]
struct Setting {
    subject: Subject,
    count: u32,
    partitions: usize,
    /// Moves of the cursor that were not reads.
    jumps: u64,
}

struct Window {
    length: Duration,
    arrivals: Rates,
    reads: Rates,
    /// What was in Kafka when it began and is still unread, spread over the time to catch up in.
    overdue: Rates,
}

impl Scaling {
    pub fn read(&mut self, sample: &Sample) -> Option<Adjustment> {
        let supervisor = sample.supervisor;
        let end = Mark::of(sample).filter(|end| self.window.as_ref().is_none_or(|start| start.setting == end.setting));
        let Some(end) = end else {
            self.window = None;
            self.calm.clear();
            return None;
        };
        let length = WINDOW_MIN.max(supervisor.spec.tasks.publish_every.0.saturating_mul(WINDOW_INTERVALS));
        let Some(start) = self.window.take_if(|start| end.at.saturating_sub(start.at) >= length) else {
            self.window.get_or_insert(end);
            return None;
        };
        let (window, lacks_slots) = (Window::between(&start, &end), start.lacks_slots && end.lacks_slots);
        self.window = Some(end);

        let count = supervisor.task_count();
        let recorded = supervisor.source.scale.map_or(0.0, |scale| scale.offsets_per_second as f64);
        let known = if self.peak > 0.0 { self.peak } else { recorded };
        let limit = supervisor.spec.tasks.max_rows_per_second.map_or(f64::MAX, |limit| limit as f64);
        self.peak = known.max(heaviest(&window.reads, count)).min(limit);
        let (wanted, reason) = if lacks_slots {
            (staffed_groups(supervisor).clamp(1, count), "the workers have no slots for more tasks".into())
        } else if window.overdue.iter().any(|overdue| *overdue > 0.0) {
            self.calm.clear();
            self.scale_up(sample, &window)?
        } else {
            self.scale_down(count, window)?
        };
        if wanted == count {
            return None;
        }
        self.has_scaled_down = wanted < count;
        Some(Adjustment::Scale { count: wanted, offsets_per_second: self.peak as u64, reason })
    }

    fn scale_up(&mut self, sample: &Sample, window: &Window) -> Option<(u32, String)> {
        let count = sample.supervisor.task_count();
        let groups = by_group(&window.reads, count).into_iter().zip(by_group(&window.overdue, count));
        let capacity = groups.filter(|(_, overdue)| *overdue > 0.0).map(|(read, _)| read).fold(0.0, f64::max);
        let demand: Rates = window.arrivals.iter().zip(&window.overdue).map(|(new, old)| new + old).collect();
        if capacity == 0.0 || heaviest(&demand, count) <= capacity {
            return None;
        }
        // The peak that the last step down went by no longer holds.
        if self.has_scaled_down {
            self.peak = capacity;
        }
        let most = sample.supervisor.spec.tasks.most().min(count.saturating_add(groups_with_room(sample)));
        let reason = format!(
            "{} arrive, a task reads {}, and records have waited for over {}",
            per_second(window.arrivals.iter().sum()),
            per_second(capacity),
            Period::seconds(window.length.as_secs()),
        );
        Some((fewest(&demand, capacity, most).max(count), reason))
    }

    fn scale_down(&mut self, count: u32, window: Window) -> Option<(u32, String)> {
        let mut demand = window.arrivals.clone();
        self.calm.push_front(window.arrivals);
        self.calm.truncate(CALM_WINDOWS);
        if self.calm.len() < CALM_WINDOWS {
            return None;
        }
        for earlier in &self.calm {
            demand.iter_mut().zip(earlier).for_each(|(highest, rate)| *highest = rate.max(*highest));
        }
        let reason = format!(
            "at most {} have arrived for {}, and a task can read {}",
            per_second(demand.iter().sum()),
            Period::seconds(window.length.as_secs() * CALM_WINDOWS as u64),
            per_second(self.peak),
        );
        Some((fewest(&demand, self.peak, count), reason))
    }
}

impl Mark {
    /// None while the tasks are held up, steered, or still those of another count.
    fn of(sample: &Sample) -> Option<Self> {
        let Sample { state, supervisor, seen, .. } = sample;
        let (source, sets) = (&supervisor.source, partition_sets(supervisor, Flow::Live));
        let groups = || source.groups_of(Flow::Live);
        let is_recut = groups().any(|group| !sets.iter().any(|set| set.keys().eq(group.ends.keys())));
        let is_steered = groups().any(|group| group.then == AtEnd::Hold)
            || state.tasks_of(source.task_ids()).any(|task| task.pause.is_some());
        let is_failing = sample.is_troubled || groups().any(|group| group.failures.count > 0);
        if source.epoch == 0 || is_recut || is_steered || is_failing || state.slots() == 0 {
            return None;
        }
        let mut stable = seen.marks(|marks| marks.stable);
        for (partition, offset) in &mut stable {
            *offset = source.limit_of(Flow::Live, *partition).map_or(*offset, |limit| limit.min(*offset));
        }
        let setting = Setting {
            subject: supervisor.subject(),
            count: supervisor.task_count(),
            partitions: source.cursor.len(),
            jumps: source.counts.skips + source.gaps.len() as u64,
        };
        let lacks_slots = groups().any(|group| group.tasks.is_empty()) && !state.has_room(supervisor.share());
        Some(Self { at: sample.at, setting, stable, positions: sample.positions.clone(), lacks_slots })
    }
}

impl Window {
    fn between(start: &Mark, end: &Mark) -> Self {
        let length = end.at - start.at;
        let rates = |from: &Offsets, to: &Offsets, seconds: f64| {
            let rate = |partition| Some(Span { start: *from.get(partition)?, end: *to.get(partition)? }.len() as f64);
            end.positions.keys().map(|partition| rate(partition).unwrap_or(0.0) / seconds).collect()
        };
        let seconds = length.as_secs_f64();
        Self {
            length,
            arrivals: rates(&start.stable, &end.stable, seconds),
            reads: rates(&start.positions, &end.positions, seconds),
            overdue: rates(&end.positions, &start.stable, seconds * CATCH_UP_WINDOWS),
        }
    }
}

/// The sums over the groups that `count` would make.
fn by_group(rates: &Rates, count: u32) -> Vec<f64> {
    let mut sums = vec![0.0; count as usize];
    rates.iter().enumerate().for_each(|(index, rate)| sums[index % count as usize] += rate);
    sums
}

fn heaviest(rates: &Rates, count: u32) -> f64 {
    by_group(rates, count).into_iter().fold(0.0, f64::max)
}

/// The fewest tasks, up to `most`, that leave the busiest with time to spare, or else that relieve it all they can.
fn fewest(demand: &Rates, capacity: f64, most: u32) -> u32 {
    let lightest = (1..=most).map(|count| heaviest(demand, count)).fold(f64::MAX, f64::min);
    let bearable = (capacity * BUSY_SHARE).max(lightest * GAIN_MIN);
    (1..=most).find(|count| heaviest(demand, *count) <= bearable).unwrap_or(most)
}

fn staffed_groups(supervisor: &Supervisor) -> u32 {
    supervisor.source.groups_of(Flow::Live).filter(|group| !group.tasks.is_empty()).count() as u32
}

/// How many more groups the workers have room for.
fn groups_with_room(sample: &Sample) -> u32 {
    let Sample { state, supervisor, .. } = sample;
    let free = state.serving().map(|(_, worker)| worker.free()).fold(0, u32::saturating_add);
    let kept = if state.slots() > SLOTS_ALL_USABLE_MAX { SLOT } else { 0 };
    // A job or a backfill gives way to live work, and then has the slot that is kept.
    let tasks = state.serving().flat_map(|(_, worker)| state.tasks_of(&worker.tasks));
    let yielding = tasks.filter(|task| !task.is_live_reader()).count() as u32 * SLOT;
    free.saturating_add(yielding).saturating_sub(kept) / (supervisor.share() * supervisor.spec.tasks.replicas)
}
