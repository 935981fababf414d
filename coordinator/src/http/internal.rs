//! Routes for other nodes. Each call is answered in its own version.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::post;
use stoplog_model::command::{Command, Reply, WorkerCommand};
use stoplog_model::format::{calls, split_worker_version};
use stoplog_model::protocol::{Answer, Ask, Assignment, CALL_TOO_OLD, TaskAsk, WORKER_ROUTE, WorkerCall};
use stoplog_model::state::{self, Worker};
use stoplog_model::{Code, Incarnation, Refusal, codec, replaced};
use tokio::time::timeout;

use super::Shared;
use super::errors::Failure;
use super::outside::pass_on_proposal;
use super::poll::Poll;
use crate::Node;
use crate::decider::Asker;
use crate::members::{CLAIM_ROUTE, Claim, PROBE_ROUTE, Probe};
use crate::network::{PEER_ROUTE, answer_peer};
use crate::refusals::unreadable_call;
use crate::trends::TRENDS_ROUTE;

/// Well under the time that a worker waits for an answer.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) fn for_peers() -> Router<Arc<Node>> {
    Router::new()
        .route(PEER_ROUTE, post(peer))
        .route(CLAIM_ROUTE, post(claim))
        .route(PROBE_ROUTE, post(probe))
        .route(TRENDS_ROUTE, post(super::trends::for_follower))
}

pub(super) fn for_workers() -> Router<Arc<Node>> {
    Router::new().route(WORKER_ROUTE, post(worker))
}

async fn peer(State(node): Shared, frame: Bytes) -> Result<Vec<u8>, Failure> {
    Ok(answer_peer(&node.consensus, || node.members.status(), &frame).await?)
}

async fn claim(State(node): Shared, frame: Bytes) -> Result<Vec<u8>, Failure> {
    let status = node.members.claim(Claim::decode(&frame).map_err(unreadable_call)?).await?;
    Ok(calls::encode_node_status(&status))
}

async fn probe(State(node): Shared, frame: Bytes) -> Result<(), Failure> {
    Ok(node.members.check_as_newcomer(&codec::decode(1, &frame).map_err(unreadable_call)?).await?)
}

async fn worker(State(node): Shared, frame: Bytes) -> Result<Vec<u8>, Failure> {
    let version = codec::version_of(&frame).map_err(unreadable_call)?;
    let call = calls::decode(&frame).map_err(unreadable_call)?;
    let too_old = || CALL_TOO_OLD.because("the cluster's format has been raised; call again in the new one");
    if could_call_in_later_version(&node.consensus.applied(), &call, version) {
        return Err(too_old().into());
    }
    // The format may be raised while a poll is held.
    Ok(calls::encode(version, &answer(&node, call).await?).map_err(|_| too_old())?)
}

/// A worker that cannot is answered as any stranger is: it is unknown, and then its join is refused.
fn could_call_in_later_version(state: &state::State, call: &WorkerCall, version: u8) -> bool {
    let supports_format = match &call.ask {
        Ask::Join { version, .. } => split_worker_version(version).1 >= state.format,
        Ask::Poll { .. } | Ask::PollChanges { .. } | Ask::Leave | Ask::Task(..) | Ask::Hello { .. } => {
            member(state, &call.worker, call.incarnation).is_ok()
        }
    };
    supports_format && version < calls::version_in(state.format)
}

async fn answer(node: &Node, call: WorkerCall) -> Result<Answer, Refusal> {
    let WorkerCall { cluster, worker, incarnation, ask } = call;
    if cluster != node.consensus.cluster() && !matches!(ask, Ask::Join { .. } | Ask::Hello { .. }) {
        return Err(Code::WrongCluster.because("this is another cluster than the one that the worker joined"));
    }
    node.soft_state.lock().hear_worker(&worker, incarnation);
    let asker = Asker { actor: format!("worker {worker}"), request: None };
    let submit = |command| node.decider.submit(&asker, Command::Worker { name: worker.clone(), incarnation, command });
    if let Ask::Task(task, TaskAsk::Propose(fields)) = &ask {
        pass_on_proposal(node, *task, fields).await;
    }
    match ask {
        Ask::Join { slots, version, again, fault } => {
            let (_, state) = submit(WorkerCommand::Join { slots, version, again, fault }).await?;
            Ok(Answer::Joined { cluster: state.cluster.unwrap_or_default(), warehouse: state.warehouse.clone() })
        }
        Ask::Leave => submit(WorkerCommand::Leave).await.map(|_| Answer::Left),
        Ask::Hello { probe } => hello(node, probe).await,
        Ask::Poll { seen, running, fault } => {
            let poll = Poll { node, worker: &worker, incarnation, seen };
            note_fault(node, &asker, &poll, fault).await?;
            poll.answer_in_full(running).await
        }
        Ask::PollChanges { seen, running, fault, receipt } => {
            let poll = Poll { node, worker: &worker, incarnation, seen };
            note_fault(node, &asker, &poll, fault).await?;
            poll.answer_with_changes(running, receipt).await
        }
        Ask::Task(task, ask) => match submit(WorkerCommand::Task(task, ask)).await {
            Ok((reply, state)) => {
                let verdict = if let Reply::Verdict(verdict) = reply { Some(verdict) } else { None };
                Ok(Answer::Task { verdict, assignment: Assignment::of(&state, task).map(Box::new) })
            }
            Err(refusal) if matches!(refusal.code, Code::TaskEnded | Code::UnknownTask) => {
                Ok(Answer::Task { verdict: None, assignment: None })
            }
            Err(refusal) => Err(refusal),
        },
    }
}

async fn hello(node: &Node, probe: Option<String>) -> Result<Answer, Refusal> {
    let state = node.consensus.current().await?;
    let warehouse = state.warehouse.clone();
    // A leader that cannot reach the warehouse itself cannot tell, and that is not the worker's fault.
    if let Some(probe) = probe.map(|name| Probe { warehouse: warehouse.clone(), name })
        && let Ok(Err(refusal)) = timeout(PROBE_TIMEOUT, node.members.look_for(&probe)).await
        && refusal.code == Code::WrongCluster
    {
        return Err(refusal);
    }
    Ok(Answer::Joined { cluster: state.cluster.unwrap_or_default(), warehouse })
}

pub(super) fn member<'a>(state: &'a state::State, name: &str, incarnation: Incarnation) -> Result<&'a Worker, Refusal> {
    match state.workers.get(name) {
        Some(worker) if worker.incarnation == incarnation => Ok(worker),
        Some(_) => Err(replaced(name)),
        None => Err(Code::UnknownWorker.because("its lease ran out")),
    }
}

/// Records that the worker has gained or lost a fault.
async fn note_fault(node: &Node, asker: &Asker, poll: &Poll<'_>, fault: Option<String>) -> Result<(), Refusal> {
    let (state, incarnation) = (node.consensus.applied(), poll.incarnation);
    if member(&state, poll.worker, incarnation).is_ok_and(|known| known.fault.is_some() != fault.is_some()) {
        let command = WorkerCommand::NoteFault(fault);
        node.decider.submit(asker, Command::Worker { name: poll.worker.into(), incarnation, command }).await?;
    }
    Ok(())
}
