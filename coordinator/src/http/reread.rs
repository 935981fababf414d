//! Routes that repair a table's files, reprocess its offsets, and remove its doubles.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::Method;
use axum::{Extension, Json};
use serde::de::DeserializeOwned;
use stoplog_audit::{Lineage, Looks};
use stoplog_kafka::{Snapshot, Topic};
use stoplog_model::api::{DeduplicateRequest, RepairRequest, ReprocessRequest, RereadAnswer};
use stoplog_model::command::{Command, TableCommand};
use stoplog_model::event::HaltCause;
use stoplog_model::reread::{Plan, Purpose, RereadCommand};
use stoplog_model::spec::Position;
use stoplog_model::state::{self, Supervisor};
use stoplog_model::{Code, Offset, Offsets, Partition, Refusal, Span};

use super::errors::{Answer, body};
use super::named::Named;
use super::routes::Routes;
use super::{Shared, repair, supervisors};
use crate::Node;
use crate::decider::Asker;
use crate::topics::Extras;

/// A compaction may replace a plan's files before the plan is decided. It is then made again, from the events since.
const PLANS_MAX: usize = 8;

pub(super) fn routes(routes: &mut Routes) {
    let summary = "Finds missing and altered files, and reads from Kafka again what they held";
    routes
        .add(Method::POST, "/v1/supervisors/{name}/repair", summary, repair::repair)
        .per_topic()
        .body::<RepairRequest>()
        .answers::<RereadAnswer>();
    let summary = "Replaces the rows of a range of offsets by what today's spec makes of them";
    routes
        .add(Method::POST, "/v1/supervisors/{name}/reprocess", summary, reprocess)
        .per_topic()
        .body::<ReprocessRequest>()
        .answers::<RereadAnswer>();
    let summary = "Removes the rows that a later epoch has read again";
    routes
        .add(Method::POST, "/v1/supervisors/{name}/deduplicate", summary, deduplicate)
        .per_topic()
        .body::<DeduplicateRequest>()
        .answers::<RereadAnswer>();
}

/// An empty body stands for the defaults.
pub(super) fn optional_body<T: DeserializeOwned + Default>(request: &Bytes) -> Result<T, Refusal> {
    if request.trim_ascii().is_empty() { Ok(T::default()) } else { body(request) }
}

/// One request's way from the log to a plan that the log has taken.
pub(super) struct Planner<'a> {
    node: &'a Node,
    asker: &'a Asker,
    pub state: Arc<state::State>,
    /// The supervisor that has the table.
    pub owner: Arc<Supervisor>,
    pub lineage: Lineage,
    pub answer: RereadAnswer,
}

impl<'a> Planner<'a> {
    pub async fn new(node: &'a Node, asker: &'a Asker, name: &str, dry_run: bool) -> Result<Self, Refusal> {
        let state = node.consensus.current().await?;
        let owner = state.supervisor(state.single_table(name)?.table_owner())?.clone();
        let answer = RereadAnswer { name: owner.name().into(), dry_run, ..RereadAnswer::default() };
        Ok(Self { node, asker, lineage: Lineage::new(owner.id), state, owner, answer })
    }

    /// The answer to a call that has taken effect before.
    pub fn repeat(&self) -> Option<RereadAnswer> {
        let requested = self.owner.table.repairs.latest.as_ref().map(|latest| latest.requested);
        self.state.has_answered(self.asker.request).then(|| RereadAnswer { requested, ..self.answer.clone() })
    }

    pub async fn refresh(&mut self) -> Result<(), Refusal> {
        let (state, name) = (self.node.consensus.current().await?, self.owner.name());
        let owner = state.supervisor(name)?.clone();
        if owner.id != self.owner.id {
            return Err(Code::Conflict.because(format!("{name} has changed meanwhile; try again")));
        }
        (self.state, self.owner) = (state, owner);
        Ok(())
    }

    /// Brings the lineage up to the live state.
    pub async fn follow_log(&mut self) -> Result<(), Refusal> {
        self.refresh().await?;
        self.node.event_log.follow_table(&mut self.lineage, &self.owner, self.state.head.seq).await
    }

    /// What Kafka has of one of the table's topics. None if there is no such topic any more.
    pub async fn look(&self, name: &str) -> Result<Option<Snapshot>, Refusal> {
        let reader = self.state.reader_of(self.owner.name(), name)?;
        let halt = self.state.supervisors.get(reader).and_then(|reader| reader.source.halt.as_ref());
        if halt.is_some_and(|halt| halt.cause == HaltCause::Truncated) {
            let problem =
                format!("Kafka has cut the log of {name}; say where with `stoplog supervisor reset {reader}`");
            return Err(Code::Conflict.because(problem));
        }
        let (kafka, unavailable) = (&self.node.topics.kafka, |error: String| Code::KafkaUnavailable.because(error));
        let topic = Topic { name: name.into(), ..self.node.topics.of(&self.owner.spec).map_err(unavailable)? };
        match kafka.look(&topic).await.and_then(Snapshot::whole) {
            Ok(look) => Ok(Some(look)),
            Err(error) => match kafka.topics(&topic.connection).await {
                Ok(topics) if !topics.contains(&topic.name) => Ok(None),
                _ => Err(unavailable(error)),
            },
        }
    }

    /// Asks for the plan that `make` gives, unless this is a dry run or there is nothing to do.
    pub async fn request(
        mut self,
        make: impl Fn(&Lineage, &Supervisor) -> Result<Plan, Refusal>,
    ) -> Result<RereadAnswer, Refusal> {
        let mut plans = 0;
        loop {
            self.follow_log().await?;
            self.owner.table.check_no_reread()?;
            let plan = Box::new(make(&self.lineage, &self.owner)?);
            self.answer.scope.clone_from(&plan.scope);
            self.answer.gone = [plan.gone.as_slice(), &plan.left_over].concat();
            self.answer.rewrites = plan.thinned.len() as u64;
            if self.answer.dry_run || !plan.has_work() {
                return Ok(self.answer);
            }
            plans += 1;
            let request = TableCommand::Reread(RereadCommand::Request { plan, as_of: self.state.head.seq });
            match self.node.decider.submit(self.asker, Command::Table(self.answer.name.clone(), request)).await {
                Ok((_, state)) => {
                    let latest = &state.supervisor(&self.answer.name)?.table.repairs.latest;
                    return Ok(RereadAnswer {
                        requested: latest.as_ref().map(|latest| latest.requested),
                        ..self.answer
                    });
                }
                Err(refusal) if refusal.code == Code::Conflict && plans < PLANS_MAX => {}
                Err(refusal) => return Err(refusal),
            }
        }
    }

    fn check_rows_may_be_replaced(&self, purpose: Purpose) -> Result<(), Refusal> {
        let name = self.owner.name();
        let problem = match purpose {
            Purpose::Reprocess if self.owner.spec.is_keyed() => {
                "a keyed table takes its changes in order, so no range can be replaced. Apply the spec under another name"
            }
            _ if self.owner.spec.is_keyed() => "a keyed table has each key once, whatever was read again",
            _ if !self.owner.spec.has_upkeep() => "`upkeep = false` leaves its files to others",
            _ => return Ok(()),
        };
        Err(Code::Conflict.because(format!("{name}: {problem}")))
    }
}

async fn reprocess(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Named(name): Named,
    request: Bytes,
) -> Answer<RereadAnswer> {
    let ReprocessRequest { from, to, dry_run } = body(&request)?;
    let planner = Planner::new(&node, &asker, &name, dry_run).await?;
    if let Some(answer) = planner.repeat() {
        return Ok(Json(answer));
    }
    planner.check_rows_may_be_replaced(Purpose::Reprocess)?;
    let topic = planner.state.single_topic(&name)?.spec.source.topic.clone();
    let from = offsets_at(&node, &asker, &name, from).await?;
    let to = offsets_at(&node, &asker, &name, to.unwrap_or(Position::Latest)).await?;
    let range = range_between(&name, &from, &to)?;
    let looks: Looks = planner.look(&topic).await?.map(|look| (topic.clone(), look)).into_iter().collect();
    Ok(Json(planner.request(|lineage, owner| lineage.reprocess_plan(&owner.table, &topic, &range, &looks)).await?))
}

async fn offsets_at(node: &Node, asker: &Asker, name: &str, position: Position) -> Result<Offsets, Refusal> {
    let seen = supervisors::look(node, asker, name, Extras { position: Some(position.clone()), expiry: false }).await?;
    let offsets = seen.resolve(&position, Offsets::new()).unwrap_or_default();
    match offsets.keys().find(|partition| !seen.has_partition(**partition)) {
        Some(partition) => {
            Err(Code::ForeignPartition.because(format!("{name}: the topic has no partition {partition}")))
        }
        None => Ok(offsets),
    }
}

/// It has the partitions that both name.
fn range_between(name: &str, from: &Offsets, to: &Offsets) -> Result<BTreeMap<Partition, Span>, Refusal> {
    let span = |(partition, start): (&Partition, &Offset)| {
        Some((*partition, Span { start: *start, end: *to.get(partition)? }))
    };
    let range: BTreeMap<_, _> = from.iter().filter_map(span).collect();
    match range.iter().find(|(_, span)| span.end < span.start) {
        Some((partition, Span { start, end })) => Err(Code::EndOutOfRange.because(format!(
            "{name}: in partition {partition} the range starts at offset {start}, and ends at {end}"
        ))),
        None if range.is_empty() => Err(Code::BadRequest.because("`from` and `to` have no partition in common")),
        None => Ok(range),
    }
}

async fn deduplicate(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Named(name): Named,
    request: Bytes,
) -> Answer<RereadAnswer> {
    let DeduplicateRequest { dry_run } = optional_body(&request)?;
    let planner = Planner::new(&node, &asker, &name, dry_run).await?;
    if let Some(answer) = planner.repeat() {
        return Ok(Json(answer));
    }
    planner.check_rows_may_be_replaced(Purpose::Deduplicate)?;
    Ok(Json(planner.request(|lineage, owner| lineage.deduplicate_plan(&owner.table)).await?))
}
