//! Routes about coordinators and workers.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::Method;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use stoplog_client::{Call, Client};
use stoplog_model::api::{AddMember, ClusterStatus, InitRequest, NodeStatus, TransferLeader};
use stoplog_model::command::Command;
use stoplog_model::format::{FORMAT, Format};
use stoplog_model::{Code, Refusal};

use super::Shared;
use super::errors::{Answer, body};
use super::routes::Routes;
use crate::Node;
use crate::decider::Asker;
use crate::members::Origin;

#[derive(Deserialize, JsonSchema)]
struct InitQuery {
    /// The newest format that the cluster may start in. By default it is the newest that every founder supports.
    format: Option<Format>,
}

pub(super) fn routes(led: &mut Routes, local: &mut Routes) {
    let node = async |State(node): Shared| Json(node.members.status());
    local
        .add(Method::GET, "/v1/node", "What this coordinator says of itself, with or without a quorum", node)
        .answers::<NodeStatus>();
    let init = async |node, asker, headers, Query(query): Query<InitQuery>, request| {
        found(node, asker, headers, request, Origin::Empty(query.format.unwrap_or(FORMAT))).await
    };
    local
        .add(Method::POST, "/v1/cluster/init", "Creates the cluster", init)
        .query::<InitQuery>()
        .body::<InitRequest>()
        .answers::<ClusterStatus>();
    let restore = async |node, asker, headers, request| found(node, asker, headers, request, Origin::Archive).await;
    (local.add(
        Method::POST,
        "/v1/cluster/restore",
        "Creates a cluster that carries on from a warehouse's archive",
        restore,
    ))
    .body::<InitRequest>()
    .answers::<ClusterStatus>();

    let get = async |State(node): Shared| status(&node).await;
    led.add(Method::GET, "/v1/cluster", "The leader, the members and the workers", get).answers::<ClusterStatus>();
    let upgrade = async |State(node): Shared, Extension(asker): Extension<Asker>| {
        node.members.upgrade(&asker).await?;
        status(&node).await
    };
    let summary = "Raises the cluster's format; 409 names each node that holds it back";
    led.add(Method::POST, "/v1/cluster/upgrade", summary, upgrade).answers::<ClusterStatus>();
    led.add(Method::POST, "/v1/cluster/members", "Adds a coordinator", add)
        .body::<AddMember>()
        .answers::<ClusterStatus>();
    led.add(Method::DELETE, "/v1/cluster/members/{name}", "Removes a coordinator", remove).answers::<ClusterStatus>();
    led.add(Method::POST, "/v1/cluster/leader", "Transfers leadership", transfer)
        .body::<TransferLeader>()
        .answers::<ClusterStatus>();
    for (path, summary, drained) in [
        ("/v1/workers/{name}/drain", "Rolls a worker's tasks over to others, and gives it no more", true),
        ("/v1/workers/{name}/undrain", "Gives a drained worker tasks again", false),
    ] {
        let drain = async move |State(node): Shared, Extension(asker): Extension<Asker>, Path(worker)| {
            node.decider.submit(&asker, Command::Drain { worker, drained }).await?;
            status(&node).await
        };
        led.add(Method::POST, path, summary, drain).answers::<ClusterStatus>();
    }
}

async fn status(node: &Node) -> Answer<ClusterStatus> {
    Ok(Json(node.members.cluster_status().await?))
}

/// A change of members goes on when its caller hangs up, since Raft must not be left between two memberships.
async fn to_the_end(change: impl Future<Output = Result<(), Refusal>> + Send + 'static) -> Result<(), Refusal> {
    tokio::spawn(change).await.map_err(|error| Code::Internal.because(error.to_string()))?
}

async fn found(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    headers: axum::http::HeaderMap,
    request: Bytes,
    origin: Origin,
) -> Answer<ClusterStatus> {
    let (request, founder): (InitRequest, _) = (body(&request)?, Arc::clone(&node));
    to_the_end(async move { founder.members.found(&asker, &request, origin).await }).await?;
    // Any member may have become the leader, so the status is asked for as the caller would.
    let token = super::access::bearer(&headers).map(stoplog_config::Secret::new);
    loop {
        if let Some(error) = node.soft_state.lock().founding_error.clone().filter(|error| error.code != Code::NoQuorum)
        {
            return Err(error.into());
        }
        if let Some((_, leader)) = node.consensus.leader() {
            let client =
                Client::new(node.members.transport.clone(), node.host.clone(), vec![leader.address], token.clone());
            let asked = if node.consensus.raft.is_leader() {
                node.members.cluster_status().await.map_err(Into::into)
            } else {
                client.send(Call::get(&["cluster"]).patience(Duration::ZERO)).await.and_then(|reply| reply.json())
            };
            match asked {
                Ok(status) => return Ok(Json(status)),
                Err(error) if error.is_passing() => {}
                Err(error) => {
                    return Err(Code::Conflict
                        .because(format!("the cluster was created, but its leader refuses: {error}"))
                        .into());
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn add(State(node): Shared, Extension(asker): Extension<Asker>, request: Bytes) -> Answer<ClusterStatus> {
    let (request, leader): (AddMember, _) = (body(&request)?, node.clone());
    to_the_end(async move { leader.members.add_member(&asker, &request.address).await }).await?;
    status(&node).await
}

async fn remove(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Path(name): Path<String>,
) -> Answer<ClusterStatus> {
    let leader = node.clone();
    to_the_end(async move { leader.members.remove_member(&asker, &name).await }).await?;
    status(&node).await
}

async fn transfer(State(node): Shared, request: Bytes) -> Answer<ClusterStatus> {
    node.members.transfer_leader(&body::<TransferLeader>(&request)?.name).await?;
    status(&node).await
}
