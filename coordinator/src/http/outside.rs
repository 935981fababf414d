//! Routes and checks for tables in an outside catalog.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::Method;
use axum::{Extension, Json};
use stoplog_audit::TableFiles;
use stoplog_catalog::{LoadedTable, Shape, check_fit};
use stoplog_model::api::{AcceptRequest, SupervisorStatus};
use stoplog_model::command::{Command, TableCommand};
use stoplog_model::schema::Field;
use stoplog_model::segment::TableKind;
use stoplog_model::spec::{Mapping, Spec};
use stoplog_model::state::{self, Supervisor};
use stoplog_model::{Code, Refusal, TaskId};
use tokio::time::timeout;

use super::Shared;
use super::errors::{Answer, body};
use super::routes::Routes;
use crate::Node;
use crate::decider::Asker;

/// A spec is applied whether or not its catalog answers. A table that turns out not to fit halts the supervisor.
const CATALOG_PATIENCE: Duration = Duration::from_secs(3);

/// How long one call of a task's waits for the catalog to take its new fields.
const PROPOSAL_PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn routes(routes: &mut Routes) {
    let summary = "Ends a halt by going on with its tables as their catalog now has them";
    routes
        .add(Method::POST, "/v1/supervisors/{name}/table/accept", summary, accept)
        .body::<AcceptRequest>()
        .answers::<SupervisorStatus>();
}

async fn accept(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Path(name): Path<String>,
    request: Bytes,
) -> Answer<SupervisorStatus> {
    let AcceptRequest { reason } = body(&request)?;
    let (_, state) = node.decider.submit(&asker, Command::Table(name.clone(), TableCommand::Accept { reason })).await?;
    Ok(Json(node.supervisor_status(&state, state.supervisor(&name)?)))
}

/// Refuses a spec that does not fit its table. Returns a warning if the catalog could not say.
pub(super) async fn check_table(node: &Node, spec: &Spec) -> Result<Option<String>, Refusal> {
    let Some(name) = &spec.table.catalog else { return Ok(None) };
    let catalog =
        node.catalogs.get(name).map_err(|error| Code::InvalidSpec.because(format!("table.catalog: {error}")))?;
    // Each of its children looks at its own table.
    if spec.mapping() == Mapping::Template {
        return Ok(None);
    }
    let identifier = spec.identifier(TableKind::Rows);
    let loaded = match timeout(CATALOG_PATIENCE, catalog.load(&identifier)).await {
        Ok(Ok(loaded)) => loaded,
        Ok(Err(error)) => return Ok(Some(format!("the table was not checked: {error}"))),
        Err(_) => return Ok(Some(format!("the table was not checked: catalog {name} did not answer in time"))),
    };
    let state = node.consensus.applied();
    let existing = state.supervisors.get(&spec.name).map(AsRef::as_ref);
    let refuse = |problem| {
        Code::IncompatibleChange
            .because(format!("{}: table {identifier} in catalog {name} does not fit: {problem}", spec.name))
    };
    misfit(spec, existing, loaded.as_ref()).map(|()| None).map_err(refuse)
}

fn misfit(spec: &Spec, existing: Option<&Supervisor>, loaded: Option<&LoadedTable>) -> Result<(), String> {
    let attached = existing.and_then(|supervisor| supervisor.outside_table(TableKind::Rows));
    let is_same_table = |uuid: &String| loaded.is_some_and(|loaded| loaded.metadata.table_uuid == *uuid);
    match (attached, loaded) {
        (Some(own), _) if !is_same_table(&own.home.uuid) => {
            // Under its old name, the table has been dropped or replaced, and its halt says so.
            let is_renamed =
                own.identifier != spec.identifier(TableKind::Rows) || spec.table.catalog != Some(own.catalog);
            let problem =
                format!("the supervisor writes another table, {}; apply the spec under another name", own.identifier);
            if is_renamed { Err(problem) } else { Ok(()) }
        }
        (_, Some(loaded)) => check_fit(loaded, spec, existing.map(|supervisor| supervisor.table.as_ref())),
        (_, None) => Shape::declared(spec).map(drop),
    }
}

/// Hands a task's new fields to the leader's duty for its table, if that is in an outside catalog, and waits a moment.
pub(super) async fn pass_on_proposal(node: &Node, task: TaskId, fields: &[Field]) {
    let waiting = |state: &state::State| {
        let supervisor = state.single_table(&state.live_task(task).ok()?.supervisor).ok()?;
        (supervisor.has_outside_table() && supervisor.lacks(fields)).then(|| supervisor.table.clone())
    };
    if let Some(table) = waiting(&node.consensus.applied()) {
        node.soft_state.lock().of(&table.name, table.id).propose(fields);
        node.consensus.await_state(PROPOSAL_PATIENCE, |state| waiting(state).is_none()).await;
    }
}

impl Node {
    pub(super) async fn table_files(&self, supervisor: &Supervisor) -> Result<TableFiles, Refusal> {
        let outside = TableFiles::outside(supervisor, &self.catalogs).await;
        let outside = outside.map_err(|error| Code::WarehouseUnavailable.because(error.to_string()))?;
        let warehouse = self.store.warehouse()?.clone();
        Ok(match outside {
            Some(TableFiles::Outside(tables, _)) => TableFiles::Outside(tables, Some(warehouse)),
            _ => TableFiles::Own(warehouse),
        })
    }
}
