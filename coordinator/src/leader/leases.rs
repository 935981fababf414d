//! Finds the workers that have gone silent, and the tasks that have work and make no progress.
//!
//! Both are measured in time during which this leader ran and had a quorum, so a frozen or cut-off leader
//! blames nobody when it wakes.

use std::time::Duration;

use stoplog_model::command::{Command, TaskCommand, WorkerCommand};
use stoplog_model::protocol::Wait;
use stoplog_model::state::{Phase, State, Task};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::soft_state::{Heard, SoftState};
use super::{SharedSoftState, paced};
use crate::consensus::Consensus;
use crate::decider::Decider;

const TICK: Duration = Duration::from_millis(100);

/// The most that one tick counts for, however long it really took.
const TICK_MAX: Duration = Duration::from_millis(250);

/// A task that has been failing at something for this long moves to another worker, if one may do better.
const MOVE_AFTER: Duration = Duration::from_secs(10);

const STALL_DOUBLINGS_MAX: u32 = 6;

pub(super) struct LeaseDuty<'a> {
    pub consensus: &'a Consensus,
    pub decider: &'a Decider,
    pub soft_state: &'a SharedSoftState,
    pub lease: Duration,
}

impl LeaseDuty<'_> {
    pub async fn run(&self) {
        let mut stalls_at = Duration::ZERO;
        loop {
            let began = Instant::now();
            sleep(TICK).await;
            if !self.consensus.is_in_touch() {
                continue;
            }
            let state = self.consensus.applied();
            let commands = {
                let mut soft_state = self.soft_state.lock();
                soft_state.uptime += began.elapsed().min(TICK_MAX);
                let mut commands = expired(&mut soft_state, &state, self.lease);
                if soft_state.uptime >= stalls_at {
                    stalls_at = soft_state.uptime + paced(&state, TICK_MAX);
                    commands.extend(stalled(&mut soft_state, &state));
                }
                commands
            };
            futures::future::join_all(commands.into_iter().map(|command| self.decider.act(command))).await;
        }
    }
}

fn expired(soft_state: &mut SoftState, state: &State, lease: Duration) -> Vec<Command> {
    let now = soft_state.uptime;
    soft_state.leases.retain(|(name, incarnation), _| {
        state.workers.get(name).is_some_and(|worker| worker.incarnation == *incarnation)
    });
    soft_state.seen.retain(|name, _| state.workers.contains_key(name));
    let mut commands = Vec::new();
    for (name, worker) in &state.workers {
        if now - *soft_state.leases.entry((name.clone(), worker.incarnation)).or_insert(now) > lease {
            warn!(worker = name, "its lease has run out");
            commands.push(Command::Worker {
                name: name.clone(),
                incarnation: worker.incarnation,
                command: WorkerCommand::Expire,
            });
        }
    }
    commands
}

fn stalled(soft_state: &mut SoftState, state: &State) -> Vec<Command> {
    soft_state.tasks.retain(|task, _| state.live_task(*task).is_ok());
    let tasks = state.workers.values().flat_map(|worker| state.tasks_of(&worker.tasks));
    tasks.filter_map(|task| Some(Command::Task(task.id, judge(soft_state, state, task)?))).collect()
}

/// What to do about a task that is not getting on, if it is one.
fn judge(soft_state: &mut SoftState, state: &State, task: &Task) -> Option<TaskCommand> {
    let (now, supervisor) = (soft_state.uptime, state.supervisors.get(&task.supervisor)?);
    let heard = soft_state.tasks.entry(task.id).or_insert(Heard::since(now));
    if !has_work(state, task) {
        heard.busy_since = now;
    }
    // Work that is only slow gets done in the end, since each try has twice the time of the one before.
    let failures = state.group_of(task).map_or(&supervisor.table.job_failures, |group| &group.failures);
    let stall_after = supervisor.spec.tasks.stall_after.0;
    if now - heard.busy_since > stall_after.saturating_mul(1 << failures.count.min(STALL_DOUBLINGS_MAX)) {
        warn!(task = %task.id, worker = task.worker, "it has work and makes no progress");
        return Some(TaskCommand::Stalled);
    }
    let is_lasting = now - heard.troubled_since? > stall_after.min(MOVE_AFTER);
    let (wait, cause) = heard.progress.as_ref()?.trouble.clone().filter(|_| is_lasting)?;
    // What the leader cannot reach either, no other worker is likely to.
    let soft = soft_state.of(supervisor.name(), supervisor.id);
    let lacks_partitions = wait == Wait::Broker && soft.seen.as_ref().is_none_or(|seen| !seen.unavailable.is_empty());
    let is_shared = soft.troubles.contains_key(&wait) || soft.catalog_trouble.is_some();
    (!is_shared && !lacks_partitions).then_some(TaskCommand::Move { cause })
}

fn has_work(state: &State, task: &Task) -> bool {
    let supervisor = state.supervisors.get(&task.supervisor);
    let follows = supervisor
        .zip(state.group_of(task))
        .is_some_and(|(supervisor, group)| supervisor.source.has_predecessors(group));
    !follows && (task.stop_requested || !matches!(task.phase, Phase::Paused(_)))
}
