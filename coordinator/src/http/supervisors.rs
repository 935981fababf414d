//! Routes about supervisors and their tables.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::Method;
use axum::{Extension, Json};
use futures::future::join_all;
use stoplog_model::api::{AcceptTruncateRequest, Reset, ResetRequest, SupervisorStatus};
use stoplog_model::command::{Command, Reply, SourceCommand, SupervisorCommand, TableCommand};
use stoplog_model::observation::Observation;
use stoplog_model::spec::Spec;
use stoplog_model::state::{self, Supervisor};
use stoplog_model::status::Soft;
use stoplog_model::{Code, Refusal, Time};
use tokio::time::timeout;

use super::Shared;
use super::errors::{Answer, body};
use super::named::Named;
use super::routes::Routes;
use crate::Node;
use crate::decider::Asker;
use crate::topics::Extras;

/// How long a status waits for a new look at Kafka, and for the table's pointer.
const FRESHEN_TIMEOUT: Duration = Duration::from_millis(250);

/// The status of more topics than this is as of their last looks.
const FRESHENED_TOPICS_MAX: usize = 32;

/// How long a suspend or a delete waits for the tasks to publish.
const WIND_DOWN_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn routes(routes: &mut Routes) {
    let one = "/v1/supervisors/{name}";
    routes.add(Method::GET, "/v1/supervisors", "Every supervisor's status", list).answers::<Vec<SupervisorStatus>>();
    routes.add(Method::GET, one, "A supervisor's status", get).per_topic().answers::<SupervisorStatus>();
    routes
        .add(Method::GET, "/v1/supervisors/{name}/spec", "Its spec, with every default filled in", spec)
        .per_topic()
        .answers::<Spec>();
    routes
        .add(Method::POST, "/v1/supervisors/{name}/suspend", "Publishes what is read, and stops the tasks", suspend)
        .per_topic()
        .answers::<SupervisorStatus>();
    routes
        .add(Method::POST, "/v1/supervisors/{name}/reset", "Moves the cursor", reset)
        .per_topic()
        .body::<ResetRequest>()
        .answers::<Reset>();
    routes
        .add(Method::POST, "/v1/supervisors/{name}/backfill/skip", "Skips to the head, and backfills the rest", skip)
        .per_topic()
        .answers::<SupervisorStatus>();
    let summary = "Empties a keyed table that has halted at a truncate, and reads on after that";
    routes
        .add(Method::POST, "/v1/supervisors/{name}/accept-truncate", summary, accept_truncate)
        .per_topic()
        .body::<AcceptTruncateRequest>()
        .answers::<SupervisorStatus>();
    let resume: MakeCommand = |name| Command::Supervisor(name, SupervisorCommand::Resume);
    let pause_backfill: MakeCommand = |name| Command::Source(name, SourceCommand::PauseBackfill(true));
    let resume_backfill: MakeCommand = |name| Command::Source(name, SourceCommand::PauseBackfill(false));
    let retry: MakeCommand = |name| Command::Table(name, TableCommand::RetryDeadLetters);
    let rewrite: MakeCommand = |name| Command::Table(name, TableCommand::Rewrite);
    for (path, summary, command) in [
        ("/v1/supervisors/{name}/resume", "Starts the tasks again, also after a halt", resume),
        ("/v1/supervisors/{name}/backfill/pause", "Withholds new skips", pause_backfill),
        ("/v1/supervisors/{name}/backfill/resume", "Allows new skips", resume_backfill),
        ("/v1/supervisors/{name}/dead-letters/retry", "Decodes its dead letters again", retry),
        ("/v1/supervisors/{name}/rewrite", "Writes every current file of its tables anew", rewrite),
    ] {
        let handler = async move |State(node): Shared, Extension(asker): Extension<Asker>, Named(name): Named| {
            run(&node, &asker, &name, command(name.clone())).await
        };
        routes.add(Method::POST, path, summary, handler).per_topic().answers::<SupervisorStatus>();
    }
}

/// Makes a command about the supervisor with this name.
type MakeCommand = fn(String) -> Command;

impl Node {
    pub(crate) fn supervisor_status(&self, state: &state::State, supervisor: &Arc<Supervisor>) -> SupervisorStatus {
        let mut soft_of = |supervisor: &Supervisor| {
            let soft = self.soft_state.lock().soft(supervisor, self.host.now());
            Soft { leader: Some(self.config.name.clone()), ..soft }
        };
        let mut status = SupervisorStatus::with_children(state, supervisor, &mut soft_of);
        let service = self.store.warehouse().map(|warehouse| warehouse.service().clone()).unwrap_or_default();
        if let Some(catalog) = &mut status.table.catalog {
            *catalog = self.catalogs.status(&catalog.name).unwrap_or(catalog.clone());
        }
        (status.table.s3_endpoint, status.table.s3_region) = (service.endpoint, service.region);
        status
    }
}

async fn run(node: &Node, asker: &Asker, name: &str, command: Command) -> Answer<SupervisorStatus> {
    let (_, state) = node.decider.submit(asker, command).await?;
    Ok(Json(node.supervisor_status(&state, state.supervisor(name)?)))
}

/// A fan-in's children are its `topics`.
async fn list(State(node): Shared) -> Answer<Vec<SupervisorStatus>> {
    let state = node.consensus.current().await?;
    let listed = state.supervisors.values().filter(|supervisor| supervisor.fan_in().is_none());
    Ok(Json(listed.map(|supervisor| node.supervisor_status(&state, supervisor)).collect()))
}

/// Someone who has just produced and asks for the lag means the lag now, so Kafka is looked at first.
pub(super) async fn get(State(node): Shared, Named(name): Named) -> Answer<SupervisorStatus> {
    let (asked, state) = (node.host.now(), node.consensus.current().await?);
    let supervisor = state.supervisor(&name)?;
    let is_few = supervisor.children.by_topic.len() <= FRESHENED_TOPICS_MAX;
    let children = state.children_of(supervisor).filter(|_| is_few);
    let freshening = children.chain([supervisor]).map(|member| freshen(&node, member, asked));
    let _ = timeout(FRESHEN_TIMEOUT, join_all(freshening.collect::<Vec<_>>())).await;
    let state = node.consensus.applied();
    Ok(Json(node.supervisor_status(&state, state.supervisor(&name)?)))
}

/// Waits for a look at Kafka that is not older than `asked`, and for the table's pointer.
async fn freshen(node: &Node, supervisor: &Supervisor, asked: Time) {
    let (name, id) = (supervisor.name(), supervisor.id);
    let mut news = {
        let mut soft_state = node.soft_state.lock();
        let soft = soft_state.of(name, id);
        soft.look.notify_one();
        soft.news.subscribe()
    };
    let is_fresh = |supervisor: &Arc<Supervisor>| {
        let mut soft_state = node.soft_state.lock();
        let soft = soft_state.of(name, supervisor.id);
        let is_seen = supervisor.is_parent() || soft.seen.as_ref().is_some_and(|seen| seen.time >= asked);
        !soft.troubles.is_empty() || (soft.is_pointed(supervisor) && is_seen)
    };
    while !node.consensus.applied().supervisors.get(name).is_none_or(is_fresh) {
        if news.changed().await.is_err() {
            return;
        }
    }
}

/// Waits for a supervisor that is not active to publish what it holds, and for its table to show that.
pub(super) async fn await_wound_down(node: &Node, name: &str) -> Arc<state::State> {
    node.consensus.await_state(WIND_DOWN_TIMEOUT, |state| is_wound_down(state, name)).await
}

fn is_wound_down(state: &state::State, name: &str) -> bool {
    let is_done = |supervisor: &Arc<Supervisor>| {
        supervisor.is_active() || (supervisor.source.groups.is_empty() && supervisor.table.is_projected())
    };
    state
        .supervisors
        .get(name)
        .is_none_or(|supervisor| is_done(supervisor) && state.children_of(supervisor).all(is_done))
}

async fn suspend(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Named(name): Named,
) -> Answer<SupervisorStatus> {
    node.decider.submit(&asker, Command::Supervisor(name.clone(), SupervisorCommand::Suspend)).await?;
    let state = await_wound_down(&node, &name).await;
    Ok(Json(node.supervisor_status(&state, state.supervisor(&name)?)))
}

async fn spec(State(node): Shared, Named(name): Named) -> Answer<Spec> {
    Ok(Json(Spec::clone(&node.consensus.current().await?.supervisor(&name)?.spec)))
}

/// A repeat is recognised whether or not Kafka answers, so it gets an empty look.
pub(super) async fn look(node: &Node, asker: &Asker, name: &str, extras: Extras) -> Result<Arc<Observation>, Refusal> {
    let state = node.consensus.current().await?;
    if state.has_answered(asker.request) {
        return Ok(Arc::default());
    }
    let seen = node.topics.look(state.single_topic(name)?, state.head.seq, extras).await;
    let seen = seen.map_err(|error| Code::KafkaUnavailable.because(error))?;
    match seen.unavailable.first_key_value() {
        Some((partition, cause)) => {
            Err(Code::KafkaUnavailable.because(format!("partition {partition} does not answer: {cause}")))
        }
        None => Ok(Arc::new(seen)),
    }
}

async fn reset(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Named(name): Named,
    request: Bytes,
) -> Answer<Reset> {
    let ResetRequest { to, reason, yes, dry_run } = body(&request)?;
    let observation = look(&node, &asker, &name, Extras { position: Some(to.clone()), expiry: false }).await?;
    let command = SourceCommand::Reset { to, reason, confirmed: yes, dry_run, observation };
    match node.decider.submit(&asker, Command::Source(name.clone(), command)).await? {
        (Reply::Reset(reset), _) => Ok(Json(reset)),
        (_, state) => {
            let source = &state.supervisor(&name)?.source;
            Ok(Json(Reset {
                dry_run,
                epoch: source.epoch,
                from: source.cursor.clone(),
                to: source.cursor.clone(),
                gaps: Vec::new(),
                warning: Some("this reset had been done already".into()),
            }))
        }
    }
}

async fn accept_truncate(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Named(name): Named,
    request: Bytes,
) -> Answer<SupervisorStatus> {
    let AcceptTruncateRequest { after } = body(&request)?;
    let observation = look(&node, &asker, &name, Extras::default()).await?;
    run(&node, &asker, &name, Command::Source(name.clone(), SourceCommand::AcceptTruncate { after, observation })).await
}

async fn skip(State(node): Shared, Extension(asker): Extension<Asker>, Named(name): Named) -> Answer<SupervisorStatus> {
    let observation = look(&node, &asker, &name, Extras { position: None, expiry: true }).await?;
    let skip = SourceCommand::Skip { observation, max_backfills: node.config.max_concurrent_backfills };
    run(&node, &asker, &name, Command::Source(name.clone(), skip)).await
}
