//! Routes for other nodes. Each call is answered in its own version.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::post;
use stoplog_model::command::{Command, Reply, WorkerCommand};
use stoplog_model::format::{calls, split_worker_version};
use stoplog_model::protocol::{Answer, Ask, Assignment, CALL_TOO_OLD, Progress, TaskAsk, WORKER_ROUTE, WorkerCall};
use stoplog_model::state::{self, Worker};
use stoplog_model::{Code, Incarnation, Refusal, Seq, TaskId, codec, replaced};
use tokio::time::timeout;

use super::Shared;
use super::errors::Failure;
use super::outside::pass_on_proposal;
use crate::Node;
use crate::decider::Asker;
use crate::members::{CLAIM_ROUTE, Claim, PROBE_ROUTE, Probe};
use crate::network::{PEER_ROUTE, answer_peer};
use crate::refusals::unreadable_call;

/// A poll is also the heartbeat, so it is held for no more than this share of a lease.
const POLLS_PER_LEASE: u32 = 7;
const POLL_MAX: Duration = Duration::from_millis(500);

/// Well under the time that a worker waits for an answer.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) fn for_peers() -> Router<Arc<Node>> {
    Router::new().route(PEER_ROUTE, post(peer)).route(CLAIM_ROUTE, post(claim)).route(PROBE_ROUTE, post(probe))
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
        Ask::Poll { .. } | Ask::Leave | Ask::Task(..) | Ask::Hello { .. } => {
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
    node.board.lock().hear_worker(&worker, incarnation);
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
            let state = node.consensus.applied();
            let is_news =
                member(&state, &worker, incarnation).is_ok_and(|known| known.fault.is_some() != fault.is_some());
            if is_news {
                submit(WorkerCommand::NoteFault(fault)).await?;
            }
            poll(node, &worker, incarnation, seen, running).await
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

fn member<'a>(state: &'a state::State, name: &str, incarnation: Incarnation) -> Result<&'a Worker, Refusal> {
    match state.workers.get(name) {
        Some(worker) if worker.incarnation == incarnation => Ok(worker),
        Some(_) => Err(replaced(name)),
        None => Err(Code::UnknownWorker.because("its lease ran out")),
    }
}

/// The worker's tasks whose supervisors have had an event since `seen`.
fn changed<'a>(state: &'a state::State, worker: &'a Worker, seen: Seq) -> impl Iterator<Item = TaskId> + 'a {
    let has_news = move |name: &String| state.supervisors.get(name).is_some_and(|supervisor| supervisor.changed > seen);
    state.tasks_of(&worker.tasks).filter(move |task| has_news(&task.supervisor)).map(|task| task.id)
}

async fn poll(
    node: &Node,
    name: &str,
    incarnation: Incarnation,
    seen: Seq,
    running: Vec<Progress>,
) -> Result<Answer, Refusal> {
    let had: Vec<_> = running.iter().map(|progress| progress.task).collect();
    node.board.lock().hear_tasks(running);
    node.consensus.current().await?;
    let has_news = |state: &state::State| {
        member(state, name, incarnation)
            .map_or(true, |worker| !worker.tasks.iter().eq(&had) || changed(state, worker, seen).next().is_some())
    };
    let state = node.consensus.await_state((node.config.lease.0 / POLLS_PER_LEASE).min(POLL_MAX), has_news).await;
    let worker = member(&state, name, incarnation)?;
    Ok(Answer::Tasks {
        seq: state.head.seq,
        tasks: worker.tasks.iter().copied().collect(),
        changed: changed(&state, worker, seen).filter_map(|task| Assignment::of(&state, task)).collect(),
    })
}
