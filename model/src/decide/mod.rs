//! Turns a command into events, or refuses it.

mod cluster;
mod control;
mod group;
mod publish;
mod report;
mod reset;
mod supervisor;
mod table;

use std::sync::Arc;

use crate::command::{Command, Context, Reply, SupervisorCommand};
use crate::event::Event;
use crate::state::{State, Supervisor};
use crate::{Code, Hash, Record, Refusal, Time, evolve, plan};

pub use cluster::replaced;

/// The most text that an event takes from an error or a person.
const REASON_BYTES_MAX: usize = 1_024;

/// A decision that was not a refusal.
#[derive(Debug)]
pub struct Decided {
    pub records: Vec<Record>,
    /// The state after `records`.
    pub state: State,
    pub reply: Reply,
}

pub fn decide(state: &State, context: &Context, command: &Command) -> Result<Decided, Refusal> {
    let mut decision = Decision { state: state.clone(), records: Vec::new(), context };
    let reply = match context.request.and_then(|request| Some(*state.requests.get(&request.key)? == request.content)) {
        Some(true) => Reply::Repeated,
        Some(false) => return Err(Code::KeyReused.because("this Idempotency-Key was used for another request")),
        None => decision.run(command)?,
    };
    Ok(Decided { records: decision.records, state: decision.state, reply })
}

/// A decision under way. Each event is applied at once, so later rules see what earlier ones did.
pub(crate) struct Decision<'a> {
    pub state: State,
    records: Vec<Record>,
    context: &'a Context,
}

impl Decision<'_> {
    fn run(&mut self, command: &Command) -> Result<Reply, Refusal> {
        if self.state.cluster.is_none() && !matches!(command, Command::Found { .. }) {
            return Err(Code::NotInitialized.because("the cluster is still being created"));
        }
        match command {
            Command::Found { cluster, warehouse } => self.found(*cluster, warehouse),
            Command::NoteMembers { members, format } => self.note_members(members, *format),
            Command::Drain { worker, drained } => self.drain(worker, *drained)?,
            Command::RecordVerdict { through, head, scope, fault } => {
                let (scope, fault) = (brief(scope), fault.as_deref().map(brief));
                self.emit_for_cluster(Event::Verified { through: *through, head: *head, scope, fault });
            }
            Command::Spread => plan::spread(self),
            Command::Worker { name, incarnation, command } => return self.worker(name, *incarnation, command),
            Command::Apply { spec, dry_run } => return self.apply(spec, *dry_run).map(Reply::Applied),
            Command::Supervisor(name, command) => return self.run_for_supervisor(name, command),
            Command::Task(task, command) => self.control(*task, command)?,
        }
        Ok(Reply::Done)
    }

    fn run_for_supervisor(&mut self, name: &str, command: &SupervisorCommand) -> Result<Reply, Refusal> {
        self.state.supervisor(name)?;
        match command {
            SupervisorCommand::Suspend => self.suspend(name),
            SupervisorCommand::Resume => self.resume(name),
            SupervisorCommand::Delete => self.delete(name),
            SupervisorCommand::Reset { to, reason, confirmed, dry_run, observation } => {
                return self.reset(name, to, reason, *confirmed, *dry_run, observation).map(Reply::Reset);
            }
            SupervisorCommand::PauseBackfill(paused) => self.pause_backfill(name, *paused),
            SupervisorCommand::Skip { observation, max_backfills } => {
                plan::skip_by_hand(self, name, observation, *max_backfills)?;
            }
            SupervisorCommand::RetryDeadLetters => self.request_retry(name),
            SupervisorCommand::Plan { observation, max_backfills } => {
                plan::plan(self, name, observation.as_deref(), *max_backfills);
            }
            SupervisorCommand::Upkeep => plan::upkeep(self, name),
            SupervisorCommand::Project(projected) => self.project(name, projected)?,
            SupervisorCommand::Condemn { table, metadata, paths } => self.condemn(name, *table, metadata, paths)?,
            SupervisorCommand::NoteDeleted { supervisor, through } => self.note_deleted(name, *supervisor, *through),
        }
        Ok(Reply::Done)
    }

    /// The leader's clock, held still across a small step back. After a larger one it is believed, since a log
    /// that kept to a time far in the future would stop every timer.
    pub fn now(&self) -> Time {
        let now = self.context.now;
        if self.state.time.is_far_after(now) { now } else { now.max(self.state.time) }
    }

    /// The supervisor as it is now. The caller has established that it exists.
    pub fn supervisor(&self, name: &str) -> Arc<Supervisor> {
        self.state.supervisors[name].clone()
    }

    pub fn emit(&mut self, supervisor: &str, event: Event) {
        self.append(Some(supervisor.into()), event);
    }

    fn emit_for_cluster(&mut self, event: Event) {
        self.append(None, event);
    }

    fn append(&mut self, supervisor: Option<String>, event: Event) {
        assert!(event.format() <= self.state.format, "some member could not read {event:?}");
        let mut record = Record {
            seq: self.state.head.seq + 1,
            time: self.now(),
            actor: self.context.actor.clone(),
            request: self.context.request.filter(|_| self.records.is_empty()),
            supervisor,
            event,
            hash: Hash::default(),
        };
        record.hash = record.hash_after(self.state.head.hash);
        evolve(&mut self.state, &record);
        self.records.push(record);
    }
}

fn brief(text: &str) -> String {
    text[..text.floor_char_boundary(REASON_BYTES_MAX)].into()
}
