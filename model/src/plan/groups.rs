//! Cuts partitions into groups, and rolls a group over to its successors.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{ends, staff};
use crate::decide::Decision;
use crate::event::{AtEnd, Event, Flow};
use crate::observation::Observation;
use crate::state::{Group, Supervisor};
use crate::{GroupId, Hash, Offsets};

/// A group lives up to this share less than `duration`, so that groups that opened together do not end together.
const LIFETIME_JITTER: f64 = 0.1;

const ROLLOVER_SECONDS_MAX: u64 = 5;

/// The groups that the spec asks for, each with its cursors. A partition's set depends on its number alone, so
/// added partitions disturb few groups.
pub(crate) fn partition_sets(supervisor: &Supervisor, flow: Flow) -> Vec<Offsets> {
    let (count, cursors) = match (flow, &supervisor.source.backfill) {
        (Flow::Live, _) => (supervisor.task_count(), supervisor.source.cursor.clone()),
        (Flow::Backfill, backfill) => {
            let owed = backfill.iter().flat_map(|backfill| &backfill.owed);
            (supervisor.spec.backfill.count, owed.map(|(partition, span)| (*partition, span.start)).collect())
        }
    };
    let mut sets = BTreeMap::<u32, Offsets>::new();
    for (index, (partition, cursor)) in (0..).zip(cursors) {
        sets.entry(index % count).or_default().insert(partition, cursor);
    }
    sets.into_values().filter(|set| has_work_left(supervisor, flow, set)).collect()
}

fn has_work_left(supervisor: &Supervisor, flow: Flow, from: &Offsets) -> bool {
    from.iter()
        .any(|(partition, offset)| supervisor.source.limit_of(flow, *partition).is_none_or(|limit| *offset < limit))
}

pub(super) fn roll_over(decision: &mut Decision, name: &str, flow: Flow) {
    let sets = partition_sets(&decision.supervisor(name), flow);
    for id in decision.groups(name, flow).iter().map(|group| group.id) {
        let (supervisor, Some(group)) = (decision.supervisor(name), decision.group(name, id)) else { continue };
        let on_drained =
            decision.state.tasks_of(&group.tasks).any(|task| decision.state.drained.contains(&task.worker));
        let forced = match () {
            () if group.spec_version != supervisor.spec_version => Some("the spec changed"),
            () if on_drained => Some("its worker is drained"),
            () => None,
        };
        let steered = decision.is_steered(&group);
        let is_recut = !sets.iter().any(|set| set.keys().eq(group.ends.keys()));
        match forced {
            // There is no point in reading on to a boundary, or an operator has said not to.
            Some(reason)
                if steered
                    || group.tasks.is_empty()
                    || flow == Flow::Backfill
                    || is_far_from_ends(&supervisor, &group) =>
            {
                decision.request_stop(name, &group, reason)
            }
            Some(_) => finish(decision, name, &group),
            None if steered || flow == Flow::Backfill => {}
            None if is_recut && group.tasks.is_empty() => {
                decision.close_group(name, id, None, "its partitions are cut anew");
            }
            None if is_recut || has_outlived(decision, &group) => {
                finish(decision, name, &group);
            }
            None => {}
        }
    }
}

/// A group publishes all of its partitions together. One that has offsets to read in a partition which is out of reach
/// publishes where it stands, and its successor is given no more of that partition until it answers again.
pub(super) fn stop_at_unavailable(decision: &mut Decision, name: &str, seen: &Observation) {
    for partition in &seen.long_unavailable {
        for id in decision.source(name).groups.keys() {
            let Some(group) = decision.group(name, *id).filter(|group| !decision.is_steered(group)) else { continue };
            if group.ends.get(partition) > decision.source(name).floor(&group).get(partition) {
                decision.request_stop(name, &group, &format!("partition {partition} does not answer"));
            }
        }
    }
}

pub(super) fn lifetime(group: &Group) -> Duration {
    let draw = Hash::of(&[&group.id.0.to_le_bytes()]).short() as f64 / u64::MAX as f64;
    let duration = group.spec.tasks.duration.0;
    duration - duration.mul_f64(LIFETIME_JITTER * draw)
}

fn has_outlived(decision: &Decision, group: &Group) -> bool {
    let now = decision.now();
    // One that was opened by a clock far ahead would otherwise never end.
    let is_old =
        now.since(group.opened_at) >= lifetime(group) || group.opened_at.since(now) > group.spec.tasks.duration.0;
    !group.tasks.is_empty() && is_old
}

/// Whether the group's furthest ends can be made final. Chains stay one deep: a group waits for its predecessors.
pub(super) fn can_finish(decision: &Decision, name: &str, group: &Group) -> bool {
    group.then != AtEnd::Finish && !decision.is_stopping(group) && !decision.source(name).has_predecessors(group)
}

pub(super) fn finish(decision: &mut Decision, name: &str, group: &Group) {
    if !can_finish(decision, name, group) {
        return;
    }
    if is_far_from_ends(&decision.supervisor(name), group) {
        decision.request_stop(name, group, "it rolls over where it stands");
    } else {
        decision.set_ends(name, group, group.ends.clone(), AtEnd::Finish);
    }
}

/// Whether the group's rate limit would hold a rollover up for long.
fn is_far_from_ends(supervisor: &Supervisor, group: &Group) -> bool {
    let unread = || {
        supervisor
            .source
            .floor(group)
            .iter()
            .map(|(partition, start)| group.ends[partition].abs_diff(*start))
            .sum::<u64>()
    };
    group.spec.rate_limit(group.flow).is_some_and(|rate| unread() > rate * ROLLOVER_SECONDS_MAX)
}

/// Opens a group for each set of partitions that has none, or only groups that are finishing.
pub(super) fn open(decision: &mut Decision, name: &str, flow: Flow, seen: &Observation) {
    for mut start in partition_sets(&decision.supervisor(name), flow) {
        let supervisor = decision.supervisor(name);
        let owners: Vec<_> =
            supervisor.source.groups_of(flow).filter(|group| group.shares_partitions(&start)).collect();
        let hands_over = |owner: &&std::sync::Arc<Group>| {
            owner.then == AtEnd::Finish
                && !owner.tasks.is_empty()
                && !supervisor.source.has_predecessors(owner)
                && !decision.is_steered(owner)
                && !decision.is_stopping(owner)
        };
        if !owners.iter().all(hands_over)
            || (!owners.is_empty() && !decision.state.has_room(staff::share(&supervisor, flow)))
        {
            continue;
        }
        for (partition, end) in owners.iter().flat_map(|owner| &owner.ends) {
            start.entry(*partition).and_modify(|offset| *offset = *end);
        }
        if !has_work_left(&supervisor, flow, &start) {
            continue;
        }
        // Without ends at once, a backlog would stand still for an interval at every rollover.
        let at_once = owners.is_empty() || ends::is_backlog(&start, seen);
        let id = GroupId(decision.state.last_group.0 + 1);
        decision.emit(name, Event::GroupOpened { group: id, flow, start });
        if at_once {
            ends::cut_group(decision, name, id, seen);
        }
        staff::staff_group(decision, name, id, 1);
    }
}
