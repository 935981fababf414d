//! Routes that erase rows, and that count and discard dead letters.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, Method};
use axum::{Extension, Json};
use stoplog_client::IDEMPOTENCY_KEY;
use stoplog_decode::Setup;
use stoplog_erase::{Cause, Condition, Erased, Letters, Request, Search, Sought, new_salt};
use stoplog_model::api::{DiscardRequest, EraseRequest, EraseStatus, ReasonCount};
use stoplog_model::command::{Command, EraseCommand};
use stoplog_model::erase::{LetterFilter, REQUESTS_DIRECTORY, Target};
use stoplog_model::state::{self, Supervisor};
use stoplog_model::{Code, Hash, Refusal, RequestKey, Seq};

use super::Shared;
use super::errors::{Answer, body};
use super::named::Named;
use super::routes::Routes;
use crate::Node;
use crate::decider::Asker;
use crate::refusals::{no_quorum, warehouse_unavailable};

pub(super) fn routes(routes: &mut Routes) {
    routes
        .add(Method::POST, "/v1/supervisors/{name}/erase", "Removes the matching rows from every file", erase)
        .per_topic()
        .body::<EraseRequest>()
        .answers::<EraseStatus>();
    routes
        .add(Method::GET, "/v1/supervisors/{name}/erases", "Its unfinished erases and discards, and the latest", list)
        .per_topic()
        .answers::<Vec<EraseStatus>>();
    routes
        .add(Method::DELETE, "/v1/supervisors/{name}/erases/{id}", "Cancels an erase or a discard", cancel)
        .answers::<EraseStatus>();
    routes
        .add(Method::GET, "/v1/supervisors/{name}/dead-letters/reasons", "Its dead letters, counted by reason", reasons)
        .per_topic()
        .query::<LetterFilter>()
        .answers::<Vec<ReasonCount>>();
    routes
        .add(Method::POST, "/v1/supervisors/{name}/dead-letters/discard", "Drops dead letters for good", discard)
        .per_topic()
        .body::<DiscardRequest>()
        .answers::<EraseStatus>();
}

fn owner_of<'a>(state: &'a state::State, name: &str) -> Result<&'a Supervisor, Refusal> {
    Ok(state.supervisor(state.single_table(name)?.table_owner())?)
}

fn status_of(state: &state::State, name: &str, id: Option<Seq>) -> Result<EraseStatus, Refusal> {
    let found = EraseStatus::all(state, owner_of(state, name)?).into_iter().find(|status| status.id == id);
    let ended = "this request has been carried out; `stoplog events --type erase-ended` has its receipt";
    found.ok_or_else(|| Code::NotFound.because(ended))
}

/// Of the erase that this call, or an earlier one with its key, has requested.
fn status_for(state: &state::State, name: &str, asker: &Asker) -> Result<EraseStatus, Refusal> {
    let id = owner_of(state, name)?.table.erasing.requested_with(asker.request.map(|request| request.key));
    status_of(state, name, id)
}

fn unconfirmed(name: &str, what: &str) -> Refusal {
    Code::NeedsConfirmation.because(format!(
        "{name}: this removes the matching {what} for good. Count them with --dry-run; confirm with --yes"
    ))
}

async fn erase(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Named(name): Named,
    headers: HeaderMap,
    request: Bytes,
) -> Answer<EraseStatus> {
    let EraseRequest { condition: text, yes, dry_run } = body(&request)?;
    let state = node.consensus.current().await?;
    let supervisor = state.single_table(&name)?;
    let condition = Condition::new(&text, &supervisor.table.schema, None)
        .map_err(|unjudged| Code::BadRequest.because(format!("where: {}", unjudged.detail)))?;
    if dry_run {
        let sought = Sought::Rows(condition, Box::new(node.letters_of(&supervisor)?));
        let counts = node.count_matches(&state, &supervisor, sought).await?;
        return Ok(Json(EraseStatus { unreached: supervisor.beyond_erasing(), ..counts }));
    }
    if !yes {
        return Err(unconfirmed(&name, "rows").into());
    }
    let asker = Asker { request: node.salted(asker.request, &headers).await?, ..asker };
    let request = Request { condition: text, salt: new_salt(&*node.host) };
    let requested = node.request_erase(&asker, &name, &request).await;
    let is_first = |status: &EraseStatus| status.digest == Some(request.digest());
    match requested.and_then(|state| status_for(&state, &name, &asker)) {
        Ok(status) if is_first(&status) => Ok(Json(EraseStatus { salt: Some(request.salt), ..status })),
        // The log may yet get it.
        Err(refusal) if refusal.code == Code::NoQuorum => Err(refusal.into()),
        repeated_or_refused => {
            // If this fails, the end of the next erase or a new leader does it.
            let _ = node.store.remove_requests(&node.consensus, None).await;
            Ok(Json(repeated_or_refused?))
        }
    }
}

impl Node {
    pub(super) async fn salt(&self) -> Result<Hash, Refusal> {
        self.store.warehouse()?.salt(new_salt(&*self.host)).await.map_err(warehouse_unavailable)
    }

    /// The log keeps a digest of each call, from which a short condition could be guessed. The key itself is not there.
    async fn salted(&self, request: Option<RequestKey>, headers: &HeaderMap) -> Result<Option<RequestKey>, Refusal> {
        let salt = self.salt().await?;
        let key = headers.get(IDEMPOTENCY_KEY).map_or(&[][..], |key| key.as_bytes());
        Ok(request.map(|request| RequestKey { content: Hash::of(&[&salt.0, &request.content.0, key]), ..request }))
    }

    async fn request_erase(&self, asker: &Asker, name: &str, request: &Request) -> Result<Arc<state::State>, Refusal> {
        let _none_is_removed = self.store.writing_requests.lock().await;
        // A new leader removes the file, unless the log has its erase by then.
        let term = self.consensus.leading_term().ok_or_else(|| no_quorum("this node is not the leader"))?;
        let digest = request.digest();
        let path = format!("{REQUESTS_DIRECTORY}/{digest}.json");
        let bytes = serde_json::to_vec(request).map_err(|error| Code::Internal.because(error.to_string()))?;
        self.store.warehouse()?.create(&path, bytes.into()).await.map_err(warehouse_unavailable)?;
        let command = EraseCommand::Request(Target::Rows { request: path, digest });
        Ok(self.decider.submit_in_term(asker, Command::Erase(name.into(), command), term).await?.1)
    }

    /// A coordinator has no `hash_key`, so under a spec that needs one it counts every dead letter as undecoded.
    fn letters_of(&self, supervisor: &Supervisor) -> Result<Letters, Refusal> {
        let topic = self.topics.of(&supervisor.spec).map_err(|error| Code::InvalidSpec.because(error.to_string()))?;
        let setup = Setup { registry: topic.connection.schema_registry.as_ref(), ..Setup::default() };
        Ok(Letters::new(&supervisor.spec, &supervisor.table.schema, setup).unwrap_or_default())
    }

    /// `supervisor` has its table.
    async fn count_matches(
        &self,
        state: &state::State,
        supervisor: &Supervisor,
        sought: Sought,
    ) -> Result<EraseStatus, Refusal> {
        let table = &supervisor.table;
        let search = Search {
            id: state.head.seq + 1,
            sought,
            covers: state.covers(supervisor),
            schema: table.schema.clone(),
            topic: supervisor.spec.source.topic.clone(),
            erased: Erased::new(Hash::default(), table.erasing.rereads.clone()),
        };
        let files = self.table_files(owner_of(state, supervisor.name())?).await?;
        stoplog_audit::count_matches(search, table, &self.copies, &files).await
    }
}

async fn list(State(node): Shared, Named(name): Named) -> Answer<Vec<EraseStatus>> {
    let state = node.consensus.current().await?;
    Ok(Json(EraseStatus::all(&state, owner_of(&state, &name)?)))
}

async fn cancel(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Path((name, id)): Path<(String, Seq)>,
) -> Answer<EraseStatus> {
    let (_, state) = node.decider.submit(&asker, Command::Erase(name.clone(), EraseCommand::Cancel(id))).await?;
    node.store.remove_requests(&node.consensus, None).await?;
    Ok(Json(status_of(&state, &name, Some(id))?))
}

async fn reasons(
    State(node): Shared,
    Named(name): Named,
    Query(filter): Query<LetterFilter>,
) -> Answer<Vec<ReasonCount>> {
    let supervisor = node.consensus.current().await?.single_table(&name)?;
    let files = node.table_files(&supervisor).await?;
    Ok(Json(stoplog_audit::count_reasons(&node.copies, &files, &supervisor, &filter).await?))
}

async fn discard(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Named(name): Named,
    request: Bytes,
) -> Answer<EraseStatus> {
    let DiscardRequest { filter, yes, dry_run } = body(&request)?;
    let state = node.consensus.current().await?;
    let supervisor = state.single_table(&name)?;
    if dry_run {
        let sought = Sought::DeadLetters(filter, Cause::Expiry);
        return Ok(Json(node.count_matches(&state, &supervisor, sought).await?));
    }
    if !yes {
        return Err(unconfirmed(&name, "dead letters").into());
    }
    let command = Command::Erase(name.clone(), EraseCommand::Request(Target::DeadLetters(filter)));
    let (_, state) = node.decider.submit(&asker, command).await?;
    Ok(Json(status_for(&state, &name, &asker)?))
}
