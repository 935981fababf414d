//! Finds the workers that have gone silent, and the tasks that have work and make no progress.
//!
//! Both are measured in time during which this leader ran and had a quorum, so a frozen or cut-off leader
//! blames nobody when it wakes.

use std::time::Duration;

use stoplog_model::command::{Command, TaskCommand, WorkerCommand};
use stoplog_model::state::{Phase, State, Task};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::board::Board;
use super::{SharedBoard, paced};
use crate::consensus::Consensus;
use crate::decider::Decider;

const TICK: Duration = Duration::from_millis(100);

/// The most that one tick counts for, however long it really took.
const TICK_MAX: Duration = Duration::from_millis(250);

pub(super) struct LeaseDuty<'a> {
    pub consensus: &'a Consensus,
    pub decider: &'a Decider,
    pub board: &'a SharedBoard,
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
                let mut board = self.board.lock();
                board.uptime += began.elapsed().min(TICK_MAX);
                let mut commands = expired(&mut board, &state, self.lease);
                if board.uptime >= stalls_at {
                    stalls_at = board.uptime + paced(&state, TICK_MAX);
                    commands.extend(stalled(&mut board, &state));
                }
                commands
            };
            futures::future::join_all(commands.into_iter().map(|command| self.decider.act(command))).await;
        }
    }
}

fn expired(board: &mut Board, state: &State, lease: Duration) -> Vec<Command> {
    let now = board.uptime;
    board.leases.retain(|(name, incarnation), _| {
        state.workers.get(name).is_some_and(|worker| worker.incarnation == *incarnation)
    });
    let mut commands = Vec::new();
    for (name, worker) in &state.workers {
        if now - *board.leases.entry((name.clone(), worker.incarnation)).or_insert(now) > lease {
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

fn stalled(board: &mut Board, state: &State) -> Vec<Command> {
    let now = board.uptime;
    board.tasks.retain(|task, _| state.live_task(*task).is_ok());
    let mut commands = Vec::new();
    for task in state.workers.values().flat_map(|worker| state.tasks_of(&worker.tasks)) {
        let heard = board.tasks.entry(task.id).or_insert(super::board::Heard { progress: None, busy_since: now });
        if !has_work(state, task) {
            heard.busy_since = now;
        } else if state
            .supervisors
            .get(&task.supervisor)
            .is_some_and(|supervisor| now - heard.busy_since > supervisor.spec.tasks.stall_after.0)
        {
            warn!(task = %task.id, worker = task.worker, "it has work and makes no progress");
            commands.push(Command::Task(task.id, TaskCommand::Stalled));
        }
    }
    commands
}

fn has_work(state: &State, task: &Task) -> bool {
    let supervisor = state.supervisors.get(&task.supervisor);
    let follows = supervisor
        .zip(state.group_of(task))
        .is_some_and(|(supervisor, group)| supervisor.source.has_predecessors(group));
    !follows && (task.stop_requested || !matches!(task.phase, Phase::Paused(_)))
}
