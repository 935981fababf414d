//! Routes that read the event log.

use std::ops::ControlFlow;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use stoplog_audit::index::Filter;
use stoplog_audit::{Succession, Trail, settle_if_erased};
use stoplog_client::THROUGH;
use stoplog_model::api::{EventQuery, Explanation, Fate, Order, StateSummary, Verification};
use stoplog_model::command::Command;
use stoplog_model::{Code, Epoch, Head, Offset, Partition, Record};

use super::Shared;
use super::errors::{Answer, Failure, body};
use super::named::Named;
use super::routes::Routes;
use crate::decider::Asker;
use crate::explain::{change, expired, filtered};

const EVENTS_DEFAULT: usize = 1_000;
const EVENTS_MAX: usize = 10_000;
const WAIT_MAX: Duration = Duration::from_secs(5);

#[derive(Deserialize, JsonSchema)]
struct StateQuery {
    /// A sequence number or a time; the live state by default.
    at: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct ExplainQuery {
    partition: Partition,
    offset: Offset,
    /// The current one by default.
    epoch: Option<Epoch>,
}

pub(super) fn routes(routes: &mut Routes) {
    routes
        .add(Method::GET, "/v1/events", "Events, oldest first or newest first", events)
        .query::<EventQuery>()
        .answers::<Vec<Map<String, Value>>>();
    routes
        .add(Method::GET, "/v1/state", "The state now, or replayed as of an earlier event", state)
        .query::<StateQuery>()
        .answers::<StateSummary>();
    (routes.add(Method::GET, "/v1/supervisors/{name}/explain", "What became of one offset", explain))
        .per_topic()
        .query::<ExplainQuery>()
        .answers::<Explanation>();
    routes
        .add(Method::POST, "/v1/verifications", "Stores a verdict of `stoplog verify` as an event", record)
        .body::<Verification>()
        .answers::<Head>();
}

async fn events(State(node): Shared, Query(query): Query<EventQuery>) -> Result<impl IntoResponse, Failure> {
    query.check().map_err(|problem| Code::BadRequest.because(problem))?;
    let (after, limit) = (query.after.unwrap_or(0), query.limit.unwrap_or(EVENTS_DEFAULT).min(EVENTS_MAX));
    let order = query.order.unwrap_or(Order::Oldest);
    let filter = filter_of(&query, &*node.consensus.current().await?);
    let wait = Duration::from_millis(query.wait.filter(|_| order == Order::Oldest).unwrap_or(0)).min(WAIT_MAX);
    let head = node.consensus.await_state(wait, |state| state.head.seq > after).await.head.seq;
    let last = query.before.map_or(head, |before| head.min(before.saturating_sub(1)));

    let mut found = Vec::new();
    let mut collect = |record: &Record| {
        found.push(record.export_line());
        if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let (log, range) = (&node.event_log, after.saturating_add(1)..=last);
    let through = match order {
        Order::Oldest if limit == 0 => after,
        Order::Newest if limit == 0 => last + 1,
        // An export and `verify` ask for every event, and get the archive's own.
        Order::Oldest if filter == Filter::default() => log.scan(after, last, |record| collect(&record)).await?,
        Order::Oldest => log.search(&filter, range, order, collect).await?.unwrap_or(last.max(after)),
        Order::Newest => log.search(&filter, range, order, collect).await?.unwrap_or(after.saturating_add(1)),
    };
    // The lines go out as they are, since an event's hash covers its very bytes.
    let list = format!("[{}]", found.join(","));
    Ok(([(THROUGH, through.to_string())], [(CONTENT_TYPE, "application/json")], list))
}

/// A parent's events include its children's.
fn filter_of(query: &EventQuery, state: &stoplog_model::state::State) -> Filter {
    let parent = query.supervisor.as_ref().and_then(|name| state.supervisors.get(name));
    let children = parent.iter().flat_map(|parent| parent.children.by_topic.values()).map(|child| &child.name);
    Filter {
        supervisors: query.supervisor.iter().chain(children).cloned().collect(),
        kinds: query.kinds(),
        actor: query.actor.as_ref().map(|actor| actor.trim().into()),
        task: query.task,
        since: query.since,
        until: query.until,
    }
}

async fn state(State(node): Shared, Query(query): Query<StateQuery>) -> Answer<StateSummary> {
    let moment = query
        .at
        .map(|at| at.parse())
        .transpose()
        .map_err(|problem| Code::BadRequest.because(format!("`at`: {problem}")))?;
    let live = node.consensus.current().await?;
    Ok(Json(match moment {
        Some(moment) => StateSummary::of(&node.event_log.state_at(moment, live.head.seq).await?),
        None => StateSummary::of(&live),
    }))
}

async fn explain(State(node): Shared, Named(name): Named, Query(query): Query<ExplainQuery>) -> Answer<Explanation> {
    let state = node.consensus.current().await?;
    let supervisor = &state.with_table(state.single_topic(&name)?);
    let files = node.table_files(supervisor).await?;
    let explain_in = async |epoch| {
        let mut trail = Trail::new(supervisor, epoch, query.partition, query.offset)?;
        node.event_log.follow(&mut trail, state.head.seq).await?;
        let earlier = trail.earlier_epoch();
        let may_be_filtered = trail.may_be_filtered();
        let mut explanation = trail.explain(&supervisor.table, &node.copies, &files).await?;
        let in_kafka = match supervisor.spec.is_keyed() && matches!(explanation.fate, Fate::NoRecord | Fate::Filtered) {
            true => Some(change::in_kafka(&node.topics, supervisor, &explanation).await),
            false => None,
        };
        settle_if_erased(&mut explanation, &files, supervisor, in_kafka.as_ref()).await?;
        if let Some(in_kafka) = in_kafka.filter(|_| matches!(explanation.fate, Fate::NoRecord | Fate::Filtered)) {
            Succession { supervisor, files: &files, copies: &node.copies }.settle(&mut explanation, in_kafka).await?;
        }
        if may_be_filtered && explanation.fate == Fate::NoRecord {
            filtered::settle(&node.topics, &supervisor.spec, &mut explanation).await;
        }
        Ok::<_, Failure>((explanation, earlier))
    };
    let (mut explanation, mut earlier) = explain_in(query.epoch.unwrap_or(supervisor.source.epoch)).await?;
    // After a reset backwards, what lies before the new start is where an earlier epoch put it.
    while let Some(epoch) = earlier.filter(|_| query.epoch.is_none()) {
        let (found, next) = explain_in(epoch).await?;
        if found.fate == Fate::NotYetRead {
            break;
        }
        (explanation, earlier) = (found, next);
    }
    expired::settle(&node.topics, supervisor, &mut explanation).await;
    Ok(Json(explanation))
}

async fn record(State(node): Shared, Extension(asker): Extension<Asker>, request: Bytes) -> Answer<Head> {
    let Verification { head, scope, fault } = body(&request)?;
    let (_, state) = node
        .decider
        .submit(&asker, Command::RecordVerdict { through: head.seq, head: head.hash, scope, fault })
        .await?;
    Ok(Json(state.head))
}
