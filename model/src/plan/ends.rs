//! Cuts the boundaries that groups read up to.

use crate::decide::Decision;
use crate::event::{AtEnd, Flow};
use crate::observation::Observation;

use crate::state::{CHANGES_PER_RESOLUTION, Group, Supervisor};
use crate::{GroupId, Offset, Offsets, Span, Time};

/// One boundary is being read while the block before it uploads.
const BOUNDARIES_AHEAD: usize = 2;

/// The most offsets between two boundaries, which bounds the work that a lost task takes with it.
const BOUNDARY_OFFSETS_MAX: u64 = 1_000_000;

impl Supervisor {
    /// The start of the publishing interval that `time` lies in. Intervals count from the supervisor's creation.
    pub fn tick_of(&self, time: Time) -> Time {
        let every = self.spec.tasks.publish_every.0;
        time - std::time::Duration::from_nanos_u128(time.since(self.created_at).as_nanos() % every.as_nanos())
    }
}

/// Whether the leader would set the group's ends now, if there were new data.
pub(super) fn is_due(supervisor: &Supervisor, group: &Group, seen: &Observation, now: Time) -> bool {
    match group.then {
        AtEnd::Continue => true,
        AtEnd::Pause if group.flow == Flow::Backfill => true,
        AtEnd::Pause => supervisor.tick_of(seen.time) > group.cut_at || group.cut_at.is_far_after(now),
        AtEnd::Hold | AtEnd::Finish => false,
    }
}

pub(super) fn cut(decision: &mut Decision, name: &str, seen: &Observation) {
    let (supervisor, now) = (decision.supervisor(name), decision.now());
    for group in supervisor.source.groups.values().filter(|group| is_due(&supervisor, group, seen, now)) {
        cut_group(decision, name, group.id, seen);
    }
}

pub(super) fn cut_group(decision: &mut Decision, name: &str, id: GroupId, seen: &Observation) {
    while let Some(group) = decision.group(name, id).filter(|group| group.boundaries.len() < BOUNDARIES_AHEAD) {
        let supervisor = decision.supervisor(name);
        if group.spec_version != supervisor.spec_version || decision.is_stopping(&group) {
            return;
        }
        let (ends, then) = next_ends(&supervisor, &group, seen);
        if ends != group.ends || then == AtEnd::Finish {
            decision.set_ends(name, &group, ends, then);
        }
        if then != AtEnd::Continue {
            return;
        }
    }
}

fn next_ends(supervisor: &Supervisor, group: &Group, seen: &Observation) -> (Offsets, AtEnd) {
    let limit = |partition| supervisor.source.limit_of(group.flow, partition);
    let available = |(partition, end): (&_, &Offset)| {
        let stable = seen.partitions.get(partition).map_or(*end, |marks| marks.stable);
        (stable.min(limit(*partition).unwrap_or(stable)) - end).max(0).unsigned_abs()
    };
    let total: u64 = group.ends.iter().map(available).sum();
    let size = total.min(if supervisor.spec.is_keyed() { CHANGES_PER_RESOLUTION } else { BOUNDARY_OFFSETS_MAX });
    // Each partition gives its share, so that all of them catch up together.
    let share = |entry| (u128::from(available(entry)) * u128::from(size)).div_ceil(u128::from(total.max(1))) as Offset;
    let ends: Offsets = group.ends.iter().map(|entry| (*entry.0, entry.1 + share(entry))).collect();
    let then = if ends.iter().all(|(partition, end)| limit(*partition).is_some_and(|limit| *end >= limit)) {
        AtEnd::Finish
    } else if ends.iter().any(|entry| available(entry) > 0) {
        AtEnd::Continue
    } else {
        AtEnd::Pause
    };
    (ends, then)
}

/// Whether more than one boundary's worth lies past `start`.
pub(super) fn is_backlog(start: &Offsets, seen: &Observation) -> bool {
    let behind = |(partition, start): (&_, &Offset)| {
        Some(Span { start: *start, end: seen.partitions.get(partition)?.stable }.len())
    };
    start.iter().filter_map(behind).sum::<u64>() > BOUNDARY_OFFSETS_MAX
}
