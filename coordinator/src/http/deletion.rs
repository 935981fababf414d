//! Routes that delete a supervisor, list the deleted ones, and take one up again.

use axum::extract::{Path, Query, State};
use axum::http::Method;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use stoplog_model::api::SupervisorStatus;
use stoplog_model::command::{Command, SupervisorCommand};

use super::Shared;
use super::errors::Answer;
use super::named::Named;
use super::routes::Routes;
use super::supervisors::{await_wound_down, get};
use crate::decider::Asker;

#[derive(Deserialize, JsonSchema)]
struct UndeleteQuery {
    /// The last one of that name by default.
    id: Option<u64>,
}

pub(super) fn routes(routes: &mut Routes) {
    routes
        .add(Method::DELETE, "/v1/supervisors/{name}", "Deletes a supervisor, and keeps its tables' files", delete)
        .per_topic()
        .answers::<Option<SupervisorStatus>>();
    routes
        .add(Method::GET, "/v1/deleted-supervisors", "The deleted supervisors that can be taken up again", list)
        .answers::<Vec<SupervisorStatus>>();
    routes
        .add(Method::POST, "/v1/supervisors/{name}/undelete", "Takes up a deleted supervisor, suspended", undelete)
        .query::<UndeleteQuery>()
        .answers::<SupervisorStatus>();
}

/// Suspends first, so that the table which stays behind shows every row that was published.
async fn delete(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Named(name): Named,
) -> Answer<Option<SupervisorStatus>> {
    let mut last = None;
    if !node.consensus.current().await?.has_answered(asker.request) {
        let keyless = Asker { request: None, ..asker.clone() };
        node.decider.submit(&keyless, Command::Supervisor(name.clone(), SupervisorCommand::Suspend)).await?;
        await_wound_down(&node, &name).await;
        last = Some(get(State(node.clone()), Named(name.clone())).await?.0);
    }
    node.decider.submit(&asker, Command::Supervisor(name, SupervisorCommand::Delete)).await?;
    Ok(Json(last))
}

async fn list(State(node): Shared) -> Answer<Vec<SupervisorStatus>> {
    let state = node.consensus.current().await?;
    // A fan-in's child is listed only while it can be taken up alone.
    let listed = state.deleted.values().filter(|one| one.fan_in().is_none() || state.parent_of(one).is_some());
    Ok(Json(listed.map(|supervisor| node.supervisor_status(&state, supervisor)).collect()))
}

async fn undelete(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Path(name): Path<String>,
    Query(query): Query<UndeleteQuery>,
) -> Answer<SupervisorStatus> {
    let command = Command::Supervisor(name.clone(), SupervisorCommand::Undelete(query.id));
    let (_, state) = node.decider.submit(&asker, command).await?;
    Ok(Json(node.supervisor_status(&state, state.supervisor(&name)?)))
}
