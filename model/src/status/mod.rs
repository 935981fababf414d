//! Works out a supervisor's status from the state and from what the leader has lately seen and heard.

mod erase;
mod family;
mod problems;
mod repairs;
mod table;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use self::problems::Problems;
use crate::api::{
    BackfillState, BackfillStatus, ColumnStatus, EraseStatus, PartitionStatus, SupervisorState, SupervisorStatus,
    TableStatus, TaskStatus,
};
use crate::event::{AtEnd, Breaker, Flow};
use crate::observation::{Observation, is_about_start};
use crate::protocol::{Progress, Wait};
use crate::schema::{Field, Origin};
use crate::segment::TableKind;
use crate::spec::Mapping;
use crate::state::{Source, State, Supervisor, Task};
use crate::{Offset, Partition, Span, TaskId, Time};

/// Soft state about one supervisor.
#[derive(Clone, Debug, Default)]
pub struct Soft {
    pub now: Time,
    pub seen: Option<Arc<Observation>>,
    /// When the first unread record of each lagging partition was written.
    pub unread_since: BTreeMap<Partition, Time>,
    pub complete_through: Option<Time>,
    /// What the leader itself is retrying.
    pub troubles: Vec<(Wait, String)>,
    pub heard: BTreeMap<TaskId, Progress>,
    /// The tasks whose positions have moved lately.
    pub advancing: BTreeSet<TaskId>,
    /// How long each lagging partition's cursor has stood still, under this leader.
    pub standstill: BTreeMap<Partition, Duration>,
    /// How long the leader has been trying to bring the Iceberg table up to date.
    pub projecting_for: Duration,
    /// The leader's name.
    pub leader: Option<String>,
    /// What only the leader knows to warn of.
    pub warnings: Vec<String>,
    /// Of a parent: each matching topic that existed then has a child, or is refused.
    pub matched_through: Option<Time>,
    /// Of a parent: the topics that can have no child, each with the cause.
    pub refused_topics: Vec<(String, String)>,
}

impl State {
    /// The path or URL of something in the warehouse.
    pub fn location(&self, path: &str) -> String {
        format!("{}/{path}", self.warehouse.trim_end_matches('/'))
    }
}

impl SupervisorStatus {
    pub fn of(state: &State, supervisor: &Supervisor, soft: &Soft) -> Self {
        let status = |task: &Arc<Task>| TaskStatus::of(state, task, soft.heard.get(&task.id));
        let seen = soft.seen.as_deref().filter(|seen| !seen.is_recreated(supervisor));
        let partitions: Vec<_> =
            supervisor.source.cursor.iter().map(|(p, cursor)| partition(supervisor, *p, *cursor, seen, soft)).collect();
        let troubles: Vec<_> =
            soft.troubles.iter().chain(soft.heard.values().flat_map(|heard| &heard.trouble)).collect();
        let lag: Option<u64> = partitions.iter().map(|partition| partition.lag).sum();
        let problems = Problems::of(state, supervisor, soft);
        let (condition, error) = condition(supervisor, &problems);
        let (counts, table) = (supervisor.table.counts, &supervisor.table.rows);
        Self {
            name: supervisor.name().into(),
            id: supervisor.id,
            topic: supervisor.spec.topics_in_words(),
            topics: Vec::new(),
            several_topics: supervisor.is_parent(),
            template: supervisor.spec.mapping() == Mapping::Template,
            parent: supervisor.parent.as_ref().map(|parent| parent.name.clone()),
            task_count: supervisor.task_count(),
            tasks_per_slot: supervisor.source.tasks_per_slot.unwrap_or(1),
            state: condition,
            error,
            waiting_on: waiting_on(supervisor, &partitions, &troubles, &problems, soft),
            problems: problems.into_list(),
            warnings: warnings::of(state, supervisor, soft),
            spec_version: supervisor.spec_version,
            epoch: supervisor.source.epoch,
            lag: lag.filter(|_| supervisor.source.epoch > 0),
            lag_seconds: partitions.iter().filter_map(|partition| partition.lag_seconds).reduce(f64::max),
            observed_at: seen.map(|seen| seen.time),
            cursor: supervisor.source.cursor.clone(),
            partitions,
            rows: if supervisor.has_table() { supervisor.table.live_rows() } else { counts.rows - counts.expired },
            dead_letters: counts.dead_letters - counts.repaired - counts.discarded,
            tombstones: supervisor.source.counts.tombstones,
            filtered: counts.filtered,
            extra_rows: counts.extra_rows,
            erased: counts.erased,
            erases: EraseStatus::unfinished(state, supervisor),
            rescued: supervisor.table.rescued.values().fold(0, |sum, values| sum.saturating_add(*values)),
            rescued_by_column: supervisor.table.rescued.clone(),
            bytes: counts.bytes,
            published_at: supervisor.source.counts.published_at,
            complete_through: soft
                .complete_through
                .max(table.complete_through.filter(|time| !time.is_far_after(soft.now))),
            tasks: state.tasks_of(supervisor.source.task_ids()).map(status).collect(),
            jobs: state.tasks_of(&supervisor.table.job).filter(|_| supervisor.has_table()).map(status).collect(),
            retrying_dead_letters: supervisor.table.retry_through.is_some(),
            backfills: backfill(supervisor, soft.now).into_iter().collect(),
            backfill_paused: supervisor.source.backfill_paused,
            breakers: open_breakers(&supervisor.source),
            gaps: supervisor.source.gaps.iter().cloned().collect(),
            columns: supervisor.table.schema.fields.iter().map(column).collect(),
            table: TableStatus::of(state, supervisor),
        }
    }
}

fn column(field: &Field) -> ColumnStatus {
    ColumnStatus { name: field.name.clone(), ty: field.ty.to_string(), retired: field.origin == Origin::Retired }
}

fn partition(
    supervisor: &Supervisor,
    partition: Partition,
    cursor: Offset,
    seen: Option<&Observation>,
    soft: &Soft,
) -> PartitionStatus {
    let marks = seen.and_then(|seen| seen.partitions.get(&partition));
    let limit = supervisor.source.limit_of(Flow::Live, partition).unwrap_or(Offset::MAX);
    let assigned = supervisor
        .source
        .groups_of(Flow::Live)
        .filter_map(|group| group.ends.get(&partition).copied())
        .max()
        .unwrap_or(cursor);
    let lag = marks.map(|marks| Span { start: cursor, end: marks.stable.min(limit).max(assigned) }.len());
    let waited = || soft.unread_since.get(&partition).map(|since| soft.now.since(*since).as_secs_f64());
    PartitionStatus {
        partition,
        start: supervisor.source.start.get(&partition).copied().unwrap_or(cursor),
        cursor,
        assigned,
        low_watermark: marks.map(|marks| marks.low),
        last_stable: marks.map(|marks| marks.stable),
        high_watermark: marks.map(|marks| marks.high),
        lag,
        lag_seconds: if lag == Some(0) { Some(0.0) } else { waited() },
    }
}

fn condition(supervisor: &Supervisor, problems: &Problems) -> (SupervisorState, Option<String>) {
    let shown = TableKind::ALL.iter().all(|kind| supervisor.table.files(*kind).shows_all_rows())
        && supervisor.table.unresolved_blocks() == 0;
    if let Some(reason) = supervisor.halt_reason() {
        (SupervisorState::Halted, Some(reason))
    } else if supervisor.suspended {
        (SupervisorState::Suspended, None)
    } else if supervisor.source.has_read_to_stop() && shown {
        (SupervisorState::Completed, None)
    } else if let Some(error) = problems.gravest() {
        (SupervisorState::Unhealthy, Some(error))
    } else if supervisor.source.task_ids().next().is_none() && supervisor.outcomes == [0; 4] {
        (SupervisorState::Pending, None)
    } else {
        (SupervisorState::Running, None)
    }
}

fn waiting_on(
    supervisor: &Supervisor,
    partitions: &[PartitionStatus],
    troubles: &[&(Wait, String)],
    problems: &Problems,
    soft: &Soft,
) -> Vec<Wait> {
    let mut waits: Vec<_> =
        troubles.iter().filter(|(_, error)| !is_about_start(error)).map(|(wait, _)| *wait).collect();
    if soft.seen.as_ref().is_some_and(|seen| !seen.long_unavailable.is_empty()) {
        waits.push(Wait::Broker);
    }
    if partitions.iter().any(|partition| partition.last_stable < partition.high_watermark) {
        waits.push(Wait::Transaction);
    }
    let wanted = |flow, then| {
        if flow == Flow::Live && then != AtEnd::Finish { supervisor.spec.tasks.replicas as usize } else { 1 }
    };
    let short = supervisor
        .source
        .groups
        .values()
        .any(|group| group.tasks.len() < wanted(group.flow, group.then) && group.failures.allow_retry(soft.now));
    let awaits_retry = supervisor.table.retry_through.is_some() && supervisor.table.job.is_none();
    if short || problems.has_job_without_slot || (awaits_retry && supervisor.has_table()) {
        waits.push(Wait::Slot);
    }
    waits.sort();
    waits.dedup();
    waits
}

/// The log records breakers only where a threshold is set, but these two also withhold a skip by hand.
fn open_breakers(source: &Source) -> Vec<Breaker> {
    let is_open = |breaker: &Breaker| match breaker {
        Breaker::Pause if source.backfill_paused => true,
        Breaker::OneAtATime if source.backfill.is_some() => true,
        _ => source.breakers.contains(breaker),
    };
    Breaker::ALL.iter().copied().filter(is_open).collect()
}

fn backfill(supervisor: &Supervisor, now: Time) -> Option<BackfillStatus> {
    let backfill = supervisor.source.backfill.as_ref()?;
    let running = supervisor.source.groups_of(Flow::Backfill).any(|group| !group.tasks.is_empty());
    let (remaining, total) = (backfill.remaining(), backfill.total);
    let seconds_each =
        (remaining < total).then(|| now.since(backfill.since).as_secs_f64() / (total - remaining) as f64);
    Some(BackfillStatus {
        topic: None,
        state: if running { BackfillState::Running } else { BackfillState::Waiting },
        since: backfill.since,
        owed: supervisor.source.owed().collect(),
        remaining,
        total,
        seconds_left: seconds_each.map(|each| each * remaining as f64),
    })
}
