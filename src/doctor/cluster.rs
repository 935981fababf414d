//! Whether the cluster takes a node's token, and what its leader knows to be wrong.

use std::time::Duration;

use stoplog_client::{Call, Client, Error};
use stoplog_model::api::ClusterStatus;
use stoplog_model::format::{FORMAT, calls};
use stoplog_model::protocol::{Answer, Ask, WORKER_ROUTE, WorkerCall};
use stoplog_model::{Code, Incarnation};

use super::report::{Check, Finding, Limit};
use crate::output::counted;
use crate::serve::{NodeFile, NodeKind};

/// A cluster whose leader has answered.
pub struct Reached {
    pub warehouse: String,
    /// The coordinators' addresses, if its status could be read.
    pub members: Vec<String>,
    /// A client with a token that may make a worker's calls.
    pub as_node: Option<Client>,
}

pub async fn examine(
    as_node: Client,
    as_reader: Client,
    node: Option<&NodeFile>,
    limit: Limit,
) -> (Vec<Finding>, Option<Reached>) {
    let (greeted, status) = tokio::join!(hello(&as_node, None, limit), status(&as_reader, limit));
    let mut findings = Vec::new();
    if let Some(node) = node.filter(|node| node.kind != NodeKind::Standalone) {
        findings.push(token(node, &greeted));
    }
    let check = Check::of("cluster", "status");
    match &status {
        Ok(status) => findings.extend(describe(status)),
        Err(error) if is_about_token(error) && node.is_some() => {
            findings.push(check.skipped("a node's token may not read it", "set STOPLOG_TOKEN to a `read` token"));
        }
        Err(error) => findings.push(check.failed(error, help(error, "set STOPLOG_TOKEN to a `read` token"))),
    }
    let (greeted, status) = (greeted.ok(), status.ok());
    let as_node = greeted.is_some().then_some(as_node);
    let members = status.iter().flat_map(|status| &status.members).map(|member| member.address.clone()).collect();
    let warehouse = greeted.or(status.map(|status| status.warehouse));
    (findings, warehouse.map(|warehouse| Reached { warehouse, members, as_node }))
}

/// What a worker asks before it joins, which changes nothing. The answer is the warehouse.
pub async fn hello(client: &Client, probe: Option<String>, limit: Limit) -> Result<String, Error> {
    let (worker, incarnation) = ("~doctor".into(), Incarnation::default());
    let call = WorkerCall { cluster: None, worker, incarnation, ask: Ask::Hello { probe } };
    let frame = calls::encode(calls::version_in(FORMAT), &call).expect("the newest version has every call");
    match client.send(once(Call::framed(WORKER_ROUTE, frame), limit)).await?.unframe(calls::decode)? {
        Answer::Joined { warehouse, .. } => Ok(warehouse),
        _ => Err(Error::Garbled("it names no warehouse".into())),
    }
}

async fn status(client: &Client, limit: Limit) -> Result<ClusterStatus, Error> {
    client.send(once(Call::get(&["cluster"]), limit)).await?.json()
}

fn once(call: Call, limit: Limit) -> Call {
    call.timeout(limit.0).patience(Duration::ZERO)
}

fn is_about_token(error: &Error) -> bool {
    matches!(error.code(), Some(Code::Unauthenticated | Code::Forbidden))
}

fn help(error: &Error, for_token: &'static str) -> &'static str {
    match error {
        _ if is_about_token(error) => for_token,
        Error::Garbled(_) => "a leader of release 0.1.0 answers so; upgrade the coordinators",
        _ => "more than half of the coordinators must be running, and reach each other",
    }
}

fn token(node: &NodeFile, greeted: &Result<String, Error>) -> Finding {
    let check = Check::of("token", &node.name);
    let for_token = match node.kind {
        NodeKind::Worker => "set `token` to the secret of a `worker` token in the coordinators' config",
        _ => "give every coordinator the same [tokens], one of them with the role `node`",
    };
    match greeted {
        Ok(_) => check.ok("the leader takes this node's calls"),
        Err(error) if error.code() == Some(Code::BadRequest) => {
            check.skipped("the leader's release is too old to be asked", "upgrade the coordinators")
        }
        Err(error) => check.failed(error, help(error, for_token)),
    }
}

fn describe(status: &ClusterStatus) -> Vec<Finding> {
    let (members, workers) = (status.members.len() as u64, status.workers.len() as u64);
    let summary =
        format!("{} leads {} and {}", status.leader, counted(members, "coordinator"), counted(workers, "worker"));
    let mut findings = vec![Check::of("cluster", "status").ok(summary)];
    for member in status.members.iter().filter(|member| !member.reachable) {
        let help = format!("start it, or take it out with `stoplog cluster remove {}`", member.name);
        let detail = format!("the leader cannot reach it at {}", member.address);
        findings.push(Check::of("cluster", &member.name).failed(detail, help));
    }
    for worker in &status.workers {
        let help = "it takes no tasks; run `stoplog doctor --config FILE` on its machine";
        findings.extend(worker.fault.as_ref().map(|fault| Check::of("cluster", &worker.name).failed(fault, help)));
    }
    if status.workers.iter().all(|worker| worker.drained) {
        let help = "start one with `stoplog worker`, or run `stoplog cluster undrain`";
        findings.push(Check::of("cluster", "workers").warning("no worker can take tasks", help));
    }
    if let Some(error) = &status.archive_error {
        let help = format!("run `stoplog doctor --config FILE` on the machine of {}", status.leader);
        findings.push(Check::of("cluster", "archive").failed(error, help));
    }
    findings
}
