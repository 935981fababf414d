//! Task control. Every answer comes from committed state.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use stoplog_model::api::{Status, TaskStatus};
use stoplog_model::command::{Command, TaskCommand};
use stoplog_model::event::PauseReason;
use stoplog_model::span::reaches;
use stoplog_model::state::{self, Phase, Task};
use stoplog_model::{Code, Offsets, Refusal, TaskId, Time};

use super::errors::{Answer, Failure, body};
use super::routes::Routes;
use super::{Shared, supervisors};
use crate::Node;
use crate::decider::Asker;
use crate::topics::Extras;

/// How long a pause waits to be obeyed, and a stop for its task to publish.
const OBEY_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
struct ListQuery {
    supervisor: Option<String>,
    /// Also the tasks that ended lately.
    #[serde(default)]
    all: bool,
}

#[derive(Deserialize, JsonSchema)]
struct PauseQuery {
    /// Milliseconds after which the task resumes. Without it, or with -1, the pause is indefinite.
    timeout: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
struct EndQuery {
    /// True, the default, to end there; false to hold there.
    finish: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct StopQuery {
    /// Publishes what it holds first.
    #[serde(default)]
    publish: bool,
}

pub(super) fn routes(routes: &mut Routes) {
    fn part<T>(
        part: fn(TaskStatus) -> T,
    ) -> impl Clone + Fn(Shared, Path<String>) -> futures::future::BoxFuture<'static, Answer<T>>
    where
        T: Send + 'static,
    {
        move |State(node), Path(id)| Box::pin(async move { Ok(Json(part(find(&node, &id).await?))) })
    }
    routes
        .add(Method::GET, "/v1/tasks", "The unfinished tasks", list)
        .query::<ListQuery>()
        .answers::<Vec<TaskStatus>>();
    routes
        .add(Method::GET, "/v1/tasks/{id}", "A task, with its outcome and reason", part(|task| task))
        .answers::<TaskStatus>();
    routes.add(Method::GET, "/v1/tasks/{id}/status", "Its status", part(|task| task.status)).answers::<Status>();
    routes
        .add(Method::GET, "/v1/tasks/{id}/time/start", "When it started", start_time)
        .also(204, "It has not started.")
        .answers::<Time>();
    routes
        .add(Method::GET, "/v1/tasks/{id}/offsets/current", "Where it stands", part(|task| task.current))
        .answers::<Offsets>();
    routes
        .add(Method::GET, "/v1/tasks/{id}/offsets/end", "Its furthest assigned ends", part(|task| task.end))
        .answers::<Offsets>();
    (routes.add(
        Method::POST,
        "/v1/tasks/{id}/offsets/end",
        "Sets the ends of its whole group, and resumes it",
        set_ends,
    ))
    .query::<EndQuery>()
    .body::<Offsets>()
    .answers::<Offsets>();
    (routes.add(Method::POST, "/v1/tasks/{id}/pause", "Pauses it, and gives where it stands", pause))
        .query::<PauseQuery>()
        .also(202, "It has not paused yet; the request stands.")
        .answers::<Offsets>();
    routes.add(Method::POST, "/v1/tasks/{id}/resume", "Lifts a pause or a hold", resume).answers::<TaskStatus>();
    routes.add(Method::POST, "/v1/tasks/{id}/stop", "Stops it", stop).query::<StopQuery>().answers::<TaskStatus>();
}

fn parse(id: &str) -> Result<TaskId, Refusal> {
    id.to_lowercase().parse().map_err(|problem| Code::UnknownTask.because(problem))
}

fn view(node: &Node, state: &state::State, task: &Task) -> TaskStatus {
    TaskStatus::of(state, task, node.soft_state.lock().progress(task.id))
}

async fn find(node: &Node, id: &str) -> Result<TaskStatus, Refusal> {
    find_in(node, &*node.consensus.current().await?, parse(id)?).await
}

/// A task that has left the state is replayed from the history.
async fn find_in(node: &Node, state: &state::State, id: TaskId) -> Result<TaskStatus, Refusal> {
    match state.task(id) {
        Err(refusal) if refusal.code == Code::TaskEnded => {
            let then = node.event_log.state_at_end_of(id, state.head.seq).await?;
            Ok(TaskStatus::of(&then, then.task(id)?, None))
        }
        found => Ok(view(node, state, found?)),
    }
}

async fn list(State(node): Shared, Query(query): Query<ListQuery>) -> Answer<Vec<TaskStatus>> {
    let state = node.consensus.current().await?;
    query.supervisor.as_ref().map(|name| state.supervisor(name)).transpose()?;
    let is_of = |task: &Task, name: &String| {
        let parent = state.supervisors.get(&task.supervisor).and_then(|supervisor| state.parent_of(supervisor));
        *name == task.supervisor || parent.is_some_and(|parent| parent.name() == name)
    };
    let wanted = |task: &Task| {
        (query.all || task.outcome().is_none()) && query.supervisor.as_ref().is_none_or(|name| is_of(task, name))
    };
    Ok(Json(state.tasks.values().filter(|task| wanted(task)).map(|task| view(&node, &state, task)).collect()))
}

async fn start_time(State(node): Shared, Path(id): Path<String>) -> Result<Response, Failure> {
    Ok(find(&node, &id)
        .await?
        .started_at
        .map_or(StatusCode::NO_CONTENT.into_response(), |time| Json(time).into_response()))
}

async fn pause(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Path(id): Path<String>,
    Query(query): Query<PauseQuery>,
) -> Result<Response, Failure> {
    let timeout = match query.timeout {
        None | Some(-1) => None,
        Some(millis) => Some(Duration::from_millis(
            millis.try_into().map_err(|_| Code::BadRequest.because("`timeout` is negative"))?,
        )),
    };
    let (id, mut stood) = (parse(&id)?, None);
    node.decider.submit(&asker, Command::Task(id, TaskCommand::Pause { timeout })).await?;
    let settled = |state: &state::State| {
        let task = state.live_task(id).ok();
        stood = task.filter(|task| task.phase == Phase::Paused(PauseReason::Operator)).map(|task| task.offsets.clone());
        stood.is_some() || task.is_none_or(|task| task.pause.is_none())
    };
    let state = node.consensus.await_state(OBEY_TIMEOUT, settled).await;
    Ok(match stood {
        Some(offsets) => Json(offsets).into_response(),
        None => (StatusCode::ACCEPTED, Json(view(&node, &state, state.live_task(id)?).current)).into_response(),
    })
}

async fn resume(State(node): Shared, Extension(asker): Extension<Asker>, Path(id): Path<String>) -> Answer<TaskStatus> {
    let id = parse(&id)?;
    let (_, state) = node.decider.submit(&asker, Command::Task(id, TaskCommand::Resume)).await?;
    Ok(Json(find_in(&node, &state, id).await?))
}

async fn stop(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Path(id): Path<String>,
    Query(query): Query<StopQuery>,
) -> Answer<TaskStatus> {
    let id = parse(&id)?;
    node.decider.submit(&asker, Command::Task(id, TaskCommand::Stop { publish: query.publish })).await?;
    let state = node.consensus.await_state(OBEY_TIMEOUT, |state| state.live_task(id).is_err()).await;
    Ok(Json(find_in(&node, &state, id).await?))
}

async fn set_ends(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Path(id): Path<String>,
    Query(query): Query<EndQuery>,
    ends: Bytes,
) -> Answer<Offsets> {
    let task = find(&node, &id).await?;
    let ends: Offsets = body(&ends)?;
    let stable = if task.outcome.is_some() || reaches(&task.end, &ends) {
        Offsets::new()
    } else {
        supervisors::look(&node, &asker, &task.supervisor, Extras::default()).await?.marks(|marks| marks.stable)
    };
    let command = TaskCommand::SetEnds { ends, finish: query.finish.unwrap_or(true), stable };
    let (_, state) = node.decider.submit(&asker, Command::Task(task.id, command)).await?;
    Ok(Json(find_in(&node, &state, task.id).await?.end))
}
