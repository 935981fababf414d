//! Finds a supervisor's lasting faults, each with its node, its cause and the way on.
//!
//! Known causes come first. Behind them stands one rule that needs no cause: a partition that lags, and whose cursor
//! has not moved for a few intervals, is a problem.

use std::time::Duration;

use super::{Soft, erase, repairs};
use crate::api::Problem;
use crate::event::{AtEnd, Flow, Work};
use crate::observation::is_about_start;
use crate::protocol::Wait;
use crate::state::{Failures, Group, State, Supervisor, UNCOMMITTED_MAX};
use crate::wording::list;
use crate::{Partition, Period, plan};

/// Tasks that fail this often in a row make their supervisor unhealthy.
const FAILURES_UNHEALTHY: u32 = 2;

/// A cursor may stand still for this many publishing intervals, and this long.
const STANDSTILL_INTERVALS_MAX: u32 = 3;
const STANDSTILL_MIN: Duration = Duration::from_secs(10);

/// This many times as long while its task is reading, since a block of a backlog is large.
const READING_ALLOWANCE: u32 = 6;

const PROJECTING_MAX: Duration = Duration::from_secs(10);

pub(super) struct Problems {
    /// Those that keep rows from the table, or tasks from finishing. They make the supervisor unhealthy.
    grave: Vec<Problem>,
    others: Vec<Problem>,
    pub has_job_without_slot: bool,
}

fn problem(node: Option<&String>, cause: impl Into<String>, help: impl Into<String>) -> Problem {
    Problem { node: node.cloned(), cause: cause.into(), help: help.into() }
}

fn whole_seconds(length: Duration) -> Period {
    Period::seconds(length.as_secs())
}

impl Problems {
    pub fn of(state: &State, supervisor: &Supervisor, soft: &Soft) -> Self {
        let finder = Finder { state, supervisor, soft };
        let mut grave: Vec<_> = finder.retried_by_leader().chain(finder.retried_by_tasks()).collect();
        grave.extend(finder.failing_tasks());
        grave.extend(finder.unavailable_partitions());
        grave.extend(finder.stuck_projection());
        grave.extend(finder.overdue_commit());
        grave.extend(finder.faulty_workers());
        let mut others: Vec<_> = finder.delays().collect();
        if grave.is_empty() {
            grave.extend(finder.standstill(others.first()));
        }
        grave.extend(repairs::damage(state, supervisor));
        let job_without_slot = repairs::reread_without_slot(state, supervisor).or_else(|| finder.job_without_slot());
        let has_job_without_slot = job_without_slot.is_some();
        others.extend(job_without_slot);
        others.extend(erase::held(supervisor));
        Self { grave, others, has_job_without_slot }
    }

    /// As a status's `error`.
    pub fn gravest(&self) -> Option<String> {
        let Problem { node, cause, .. } = self.grave.first()?;
        Some(node.as_ref().map_or_else(|| cause.clone(), |node| format!("on {node}: {cause}")))
    }

    pub fn into_list(self) -> Vec<Problem> {
        [self.grave, self.others].concat()
    }
}

fn help_for(wait: Wait) -> &'static str {
    match wait {
        Wait::Broker => "check the topic, and this node's way to the brokers and its login; it keeps trying",
        Wait::Warehouse => "check the warehouse, and this node's way to it and its credentials; it keeps trying",
        Wait::Registry => "check the schema registry, and this node's way to it and its login; it keeps trying",
        Wait::Catalog => "check the catalog, and this node's way to it and its login; it keeps trying",
        Wait::Slot => "start another worker, or raise a worker's `slots`",
        Wait::Transaction => "have the producer commit or abort its transaction",
    }
}

struct Finder<'a> {
    state: &'a State,
    supervisor: &'a Supervisor,
    soft: &'a Soft,
}

impl Finder<'_> {
    fn retried_by_leader(&self) -> impl Iterator<Item = Problem> {
        self.soft.troubles.iter().map(|(wait, error)| match is_about_start(error) {
            true => problem(None, error, "apply the spec again with a `start` that the topic has"),
            false => problem(self.soft.leader.as_ref(), error, help_for(*wait)),
        })
    }

    fn retried_by_tasks(&self) -> impl Iterator<Item = Problem> {
        self.soft.heard.values().filter_map(|progress| {
            let (wait, error) = progress.trouble.as_ref()?;
            Some(problem(Some(&self.state.tasks.get(&progress.task)?.worker), error, help_for(*wait)))
        })
    }

    fn delays(&self) -> impl Iterator<Item = Problem> {
        let help = "it goes on; if this lasts, check the worker's network and its log, or drain the worker";
        self.soft.heard.values().filter_map(move |progress| {
            Some(problem(Some(&self.state.tasks.get(&progress.task)?.worker), progress.delay.as_ref()?, help))
        })
    }

    fn failing_tasks(&self) -> Option<Problem> {
        let table = &self.supervisor.table;
        let of_groups = self.supervisor.source.groups.values().map(|group| ("tasks", &group.failures));
        let jobs = match () {
            () if table.repairs.plan.is_some() => "rereads",
            () if !table.erasing.unfinished.is_empty() => "searches of an erase",
            () if table.keyed.is_some() => "resolutions or compactions",
            () if table.retry_through.is_some() => "retries of dead letters",
            () => "compactions",
        };
        let all = of_groups.chain(self.supervisor.has_table().then_some((jobs, &table.job_failures)));
        let lasting = all.filter(|(_, failures)| failures.count >= FAILURES_UNHEALTHY);
        let (what, Failures { count, reason, at }) = lasting.max_by_key(|(_, failures)| failures.count)?;
        let mut ended_then =
            self.state.ended.iter().rev().take_while(|(time, _)| time >= at).filter(|(time, _)| time == at);
        let last = ended_then
            .find_map(|(_, id)| self.state.tasks.get(id).filter(|task| task.supervisor == self.supervisor.name()));
        let help = "mend the cause; the next task starts by itself, after a wait that grows to 30s";
        Some(problem(last.map(|task| &task.worker), format!("{count} {what} in a row have failed: {reason}"), help))
    }

    fn unavailable_partitions(&self) -> Option<Problem> {
        let seen = self.soft.seen.as_ref()?;
        let (first, cause) =
            seen.unavailable.iter().find(|(partition, _)| seen.long_unavailable.contains(partition))?;
        let more =
            list(seen.long_unavailable.iter().skip(1)).map(|more| format!("; nor can {more}")).unwrap_or_default();
        let help = "bring back a broker that has the partition; the other partitions go on meanwhile";
        Some(problem(None, format!("partition {first} cannot be read: {cause}{more}"), help))
    }

    fn stuck_projection(&self) -> Option<Problem> {
        let is_failing = self.soft.troubles.iter().any(|(wait, _)| matches!(wait, Wait::Warehouse | Wait::Catalog));
        (self.soft.projecting_for > PROJECTING_MAX && !is_failing).then(|| {
            let cause =
                format!("the Iceberg table has trailed the log for {}", whole_seconds(self.soft.projecting_for));
            let wait = if self.supervisor.has_outside_table() { Wait::Catalog } else { Wait::Warehouse };
            problem(self.soft.leader.as_ref(), cause, help_for(wait))
        })
    }

    fn overdue_commit(&self) -> Option<Problem> {
        self.supervisor.table.is_overdue(self.soft.now).then(|| {
            let cause =
                format!("it reads no more, since its catalog has taken nothing for {}", Period(UNCOMMITTED_MAX));
            problem(None, cause, "mend the catalog; reading goes on by itself after the next commit")
        })
    }

    /// They matter to a supervisor once it has a group that no worker takes.
    fn faulty_workers(&self) -> impl Iterator<Item = Problem> {
        let is_unstaffed = self.supervisor.source.groups.values().any(|group| group.tasks.is_empty());
        let workers = self.state.workers.iter().take_while(move |_| is_unstaffed && !self.state.has_spare_slot());
        let help = "mend that worker; it takes tasks again by itself";
        workers.filter_map(move |(name, worker)| Some(problem(Some(name), worker.fault.as_ref()?, help)))
    }

    /// `delay` is what a task says is taking long.
    fn standstill(&self, delay: Option<&Problem>) -> Option<Problem> {
        let longest = self.soft.standstill.iter().filter(|(partition, length)| self.is_too_long(**partition, **length));
        let (partition, length) = longest.max_by_key(|(_, length)| **length).filter(|_| self.supervisor.is_active())?;
        let why = self.why_still(self.group_of(*partition), delay);
        let cause = format!(
            "partition {partition} lags, and has published nothing for {}: {}",
            whole_seconds(*length),
            why.cause
        );
        Some(Problem { cause, ..why })
    }

    /// The oldest group that reads it.
    fn group_of(&self, partition: Partition) -> Option<&Group> {
        self.supervisor
            .source
            .groups_of(Flow::Live)
            .map(AsRef::as_ref)
            .find(|group| group.ends.contains_key(&partition))
    }

    fn is_too_long(&self, partition: Partition, standstill: Duration) -> bool {
        let intervals = self.supervisor.spec.tasks.publish_every.0.saturating_mul(STANDSTILL_INTERVALS_MAX);
        let usual_max = intervals.max(STANDSTILL_MIN);
        let is_excused = || self.is_being_read(partition) && !self.has_had_failure_within(standstill);
        standstill > usual_max.saturating_mul(READING_ALLOWANCE) || (standstill > usual_max && !is_excused())
    }

    fn is_being_read(&self, partition: Partition) -> bool {
        self.group_of(partition).is_some_and(|group| !group.tasks.is_disjoint(&self.soft.advancing))
    }

    /// Whether one of its tasks has failed or got stuck. That the next one reads does not show that the fault is over.
    fn has_had_failure_within(&self, length: Duration) -> bool {
        let recent = self.state.ended.iter().rev().take_while(|(time, _)| self.soft.now.since(*time) <= length);
        let mut tasks = recent.filter_map(|(_, id)| self.state.tasks.get(id));
        let Supervisor { avoided_workers, .. } = self.supervisor;
        tasks.any(|task| task.supervisor == self.supervisor.name() && avoided_workers.contains_key(&task.worker))
    }

    fn why_still(&self, group: Option<&Group>, delay: Option<&Problem>) -> Problem {
        let see_events = format!("see `stoplog events --supervisor {} --since 5m`", self.supervisor.name());
        let Some(group) = group else { return problem(None, "its tasks end as soon as they start", see_events) };
        let tasks = || self.state.tasks_of(&group.tasks);
        if let Some(task) = tasks().find(|task| task.pause.is_some() || group.then == AtEnd::Hold) {
            let cause = format!("an operator has paused task {}", task.id);
            return problem(Some(&task.worker), cause, format!("run `stoplog task resume {}`", task.id));
        }
        match (tasks().next(), delay) {
            (None, _) if self.state.workers.is_empty() => problem(None, "no worker is running", "start a worker"),
            (None, _) if !self.state.has_room(self.supervisor.share()) => {
                problem(None, "no worker has a free slot", help_for(Wait::Slot))
            }
            (None, _) => problem(None, "its tasks keep ending", see_events),
            (Some(_), Some(delay)) => delay.clone(),
            (Some(task), None) => {
                let help = format!("see that worker's log and load; `stoplog task stop {}` replaces the task", task.id);
                problem(Some(&task.worker), format!("task {} is slow or hangs", task.id), help)
            }
        }
    }

    fn job_without_slot(&self) -> Option<Problem> {
        if !self.supervisor.has_table() || self.supervisor.table.job.is_some() || self.state.has_spare_slot() {
            return None;
        }
        let what = match plan::due_job(self.state, self.supervisor, self.soft.now)? {
            Work::Retry { .. } => "a retry of dead letters",
            Work::Erase { .. } => "an erase",
            Work::Resolve { .. } => "a resolution of changes",
            Work::Compact { .. } | Work::Read { .. } | Work::Reread {} => "a compaction",
        };
        Some(problem(None, format!("{what} is due, and no worker has a free slot for it"), help_for(Wait::Slot)))
    }
}
