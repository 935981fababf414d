//! The cluster's founding, its members and its workers.

use super::{Decision, brief};
use crate::api::NodeStatus;
use crate::command::{Reply, WorkerCommand};
use crate::event::{Departure, Event, Outcome};
use crate::format::{FORMAT, Format, split_worker_version};
use crate::spec::check_name;
use crate::{ClusterId, Code, Incarnation, Refusal, VERSION};

impl Decision<'_> {
    pub(super) fn found(&mut self, cluster: ClusterId, warehouse: &str, format: Format) {
        let warehouse = warehouse.into();
        match self.state.cluster {
            None => self.emit_for_cluster(Event::ClusterCreated { cluster, warehouse, format }),
            Some(current) if current == cluster => {}
            Some(_) => {
                self.emit_for_cluster(Event::ClusterRestored { cluster, warehouse });
                for worker in self.state.workers.clone().keys() {
                    self.remove_worker(worker, Departure::Lost, "the cluster was restored");
                }
            }
        }
    }

    pub(super) fn note_members(&mut self, members: &[String]) {
        // A new leader may have noted an operator's change first. The call's key still needs an event to be kept in.
        if members != self.state.members || self.context.request.is_some() {
            self.emit_for_cluster(Event::MembersChanged { members: members.to_vec() });
        }
    }

    pub(super) fn upgrade(&mut self, coordinators: &[(String, Option<NodeStatus>)]) -> Result<(), Refusal> {
        if self.state.format >= FORMAT {
            return Ok(());
        }
        let mut holding_back = Vec::new();
        for (name, status) in coordinators {
            match status {
                None => holding_back.push(format!("coordinator {name} does not answer")),
                Some(node) if node.format < FORMAT => {
                    holding_back.push(format!("coordinator {name} runs {}", node.version))
                }
                Some(_) => {}
            }
        }
        for (name, worker) in self.state.workers.iter().filter(|(_, worker)| worker.format() < FORMAT) {
            holding_back.push(format!("worker {name} runs {}", worker.release()));
        }
        if !holding_back.is_empty() {
            return Err(Code::Conflict.because(format!(
                "format {FORMAT} needs release {VERSION} on every node, but {}. Upgrade or remove each, and run this again",
                holding_back.join(", ")
            )));
        }
        self.emit_for_cluster(Event::FormatRaised { format: FORMAT });
        Ok(())
    }

    pub(super) fn drain(&mut self, name: &str, drain: bool) -> Result<(), Refusal> {
        let worker = name.to_owned();
        match (self.state.drained.contains(name), drain) {
            (false, _) if !self.state.workers.contains_key(name) => {
                return Err(Code::UnknownWorker
                    .because(format!("there is no worker {name:?}; `stoplog cluster status` lists them")));
            }
            (false, true) => self.emit_for_cluster(Event::WorkerDrained { worker }),
            (true, false) => self.emit_for_cluster(Event::WorkerUndrained { worker }),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn worker(
        &mut self,
        name: &str,
        incarnation: Incarnation,
        command: &WorkerCommand,
    ) -> Result<Reply, Refusal> {
        let current = self.state.workers.get(name).is_some_and(|worker| worker.incarnation == incarnation);
        match command {
            WorkerCommand::Join { slots, version, again, fault } if !current => {
                self.check_join(name, incarnation, version, *again)?;
                self.end_tasks_of(name, Outcome::Lost, "its worker was started again");
                let (worker, slots, version) = (name.into(), *slots, brief(version));
                let fault = fault.as_deref().map(brief).filter(|_| self.state.format >= 2);
                self.emit_for_cluster(Event::WorkerJoined { worker, incarnation, slots, version, fault });
            }
            WorkerCommand::NoteFault(fault) if current && self.state.format >= 2 => {
                self.note_fault(name, fault.as_deref())
            }
            WorkerCommand::Leave if current => self.remove_worker(name, Departure::Exited, "its worker exited"),
            WorkerCommand::Expire if current => self.remove_worker(name, Departure::Lost, "its worker's lease ran out"),
            WorkerCommand::Task(task, ask) => return self.hear_task(name, *task, ask),
            _ => {}
        }
        Ok(Reply::Done)
    }

    /// Only a change between some fault and none is an event, since a fault's wording may change with each try.
    fn note_fault(&mut self, name: &str, fault: Option<&str>) {
        let worker = name.to_owned();
        match (self.state.workers[name].fault.is_some(), fault) {
            (false, Some(fault)) => self.emit_for_cluster(Event::WorkerFaulted { worker, fault: brief(fault) }),
            (true, None) => self.emit_for_cluster(Event::WorkerRecovered { worker }),
            _ => {}
        }
    }

    fn check_join(&self, name: &str, incarnation: Incarnation, version: &str, again: bool) -> Result<(), Refusal> {
        check_name(name).map_err(|problem| Code::BadRequest.because(problem))?;
        let (release, format) = split_worker_version(version);
        if format < self.state.format {
            // This code is the only one that makes a worker of release 0.1.0 exit.
            return Err(Code::BadRequest.because(format!(
                "it runs release {}, which cannot work in this cluster's format {}; install {VERSION} or later",
                brief(release),
                self.state.format
            )));
        }
        if self.state.workers.get(name).is_some_and(|other| again || other.replaced == Some(incarnation)) {
            return Err(replaced(name));
        }
        Ok(())
    }

    fn remove_worker(&mut self, name: &str, cause: Departure, reason: &str) {
        self.end_tasks_of(name, if cause == Departure::Exited { Outcome::Stopped } else { Outcome::Lost }, reason);
        self.emit_for_cluster(Event::WorkerLeft { worker: name.into(), cause });
    }

    fn end_tasks_of(&mut self, worker: &str, outcome: Outcome, reason: &str) {
        for task in self.state.workers.get(worker).map(|worker| worker.tasks.clone()).unwrap_or_default() {
            self.end_task(task, outcome, reason);
        }
    }
}

/// What an incarnation is told once another has taken its name.
pub fn replaced(worker: &str) -> Refusal {
    Code::Replaced.because(format!("another process has joined as worker {worker}; each worker needs its own name"))
}
