//! Prometheus metrics, worked out at each scrape. Only the leader has those of the supervisors.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};
use stoplog_model::api::{SupervisorState, SupervisorStatus, WorkerStatus};
use stoplog_model::event::{Breaker, Outcome};
use stoplog_model::protocol::Wait;
use stoplog_model::state::{self, Supervisor};
use stoplog_model::{Time, VERSION};

use super::Shared;
use crate::Node;

#[derive(Default)]
struct Scrape(BTreeMap<&'static str, MetricFamily>);

impl Scrape {
    /// A name that ends in `_total` is a counter's. A value that is unknown is left out.
    fn add(&mut self, name: &'static str, help: &str, labels: &[(&str, &str)], value: impl Into<Option<f64>>) {
        let Some(value) = value.into() else { return };
        let label = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value((*value).into());
            pair
        };
        let (mut metric, family) =
            (Metric::from_label(labels.iter().map(label).collect()), self.0.entry(name).or_default());
        if name.ends_with("_total") {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            family.set_field_type(MetricType::COUNTER);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            family.set_field_type(MetricType::GAUGE);
        }
        family.set_name(format!("stoplog_{name}"));
        family.set_help(help.into());
        family.mut_metric().push(metric);
    }
}

fn flag(holds: bool) -> f64 {
    u8::from(holds).into()
}

fn seconds(time: Option<Time>) -> Option<f64> {
    time.map(|time| time.0 as f64 / 1_000.0)
}

pub(super) async fn render(State(node): Shared) -> impl IntoResponse {
    let mut scrape = Scrape::default();
    of_node(&mut scrape, &node);
    if node.consensus.raft.is_leader()
        && let Ok(state) = node.consensus.current().await
    {
        of_cluster(&mut scrape, &node, &state);
        for supervisor in state.supervisors.values().filter(|supervisor| supervisor.fan_in().is_none()) {
            let status = node.supervisor_status(&state, supervisor);
            of_state(&mut scrape, &status);
            if supervisor.is_parent() {
                of_topics(&mut scrape, &status);
            }
            // A template's children have their own.
            if supervisor.has_table() {
                let sources: Vec<_> = state.children_of(supervisor).chain([supervisor]).map(AsRef::as_ref).collect();
                of_supervisor(&mut scrape, supervisor, &sources, &status);
            }
        }
    }
    // The default registry has the process's own memory, CPU time and descriptors.
    let families: Vec<_> = scrape.0.into_values().chain(prometheus::gather()).collect();
    ([(CONTENT_TYPE, TEXT_FORMAT)], TextEncoder::new().encode_to_string(&families).unwrap_or_default())
}

fn of_node(scrape: &mut Scrape, node: &Node) {
    let format = node.consensus.applied().format.to_string();
    scrape.add(
        "build_info",
        "The release, and the cluster's format.",
        &[("version", VERSION), ("format", &format)],
        1.0,
    );
    scrape.add(
        "raft_is_leader",
        "1 on the node that takes itself for the leader.",
        &[],
        flag(node.consensus.raft.is_leader()),
    );
    scrape.add(
        "raft_has_quorum",
        "1 while it hears a leader that has a quorum.",
        &[],
        flag(node.consensus.is_in_touch()),
    );
    scrape.add("events_total", "Events applied on this node.", &[], node.consensus.applied().head.seq as f64);
    scrape.add(
        "events_first_local",
        "The first event on this node's disk.",
        &[],
        node.consensus.history.first().ok().flatten().map(|seq| seq as f64),
    );
    node.consensus.metrics(|raft| {
        scrape.add("raft_term", "The Raft term.", &[], raft.current_term as f64);
        scrape.add(
            "raft_last_index",
            "The last entry in this node's Raft log.",
            &[],
            raft.last_log_index.map(|index| index as f64),
        );
        scrape.add("raft_applied_index", "The last entry applied.", &[], raft.last_applied.map(|at| at.index as f64));
        scrape.add("raft_purged_index", "The last entry purged.", &[], raft.purged.map(|at| at.index as f64));
    });
}

fn of_cluster(scrape: &mut Scrape, node: &Node, state: &state::State) {
    let members = node.consensus.metrics(|raft| raft.membership_config.nodes().count());
    let soft_state = node.soft_state.lock();
    scrape.add("members", "Coordinators.", &[], members as f64);
    scrape.add("members_reachable", "Coordinators that answer the leader.", &[], soft_state.members.len() as f64);
    scrape.add("workers", "Workers that hold a lease.", &[], state.workers.len() as f64);
    scrape.add(
        "events_unarchived",
        "Events that are not yet in the warehouse.",
        &[],
        state.head.seq.saturating_sub(soft_state.archived) as f64,
    );
    let indexed = node.store.index().map_or(0, |index| index.indexed());
    let unindexed = soft_state.archived.saturating_sub(indexed);
    scrape.add("events_unindexed", "Archived events that the archive's index lacks.", &[], unindexed as f64);
    for (name, _) in state.workers.iter().filter(|(_, worker)| worker.fault.is_some()) {
        scrape.add(
            "faulty_worker",
            "1 for each worker that takes no tasks because of a fault.",
            &[("worker", name)],
            1.0,
        );
    }
    for worker in WorkerStatus::all(state) {
        let labels = [("worker", worker.name.as_str())];
        scrape.add("slots", "A worker's slots.", &labels, f64::from(worker.slots));
        scrape.add("slots_used", "The slots that its tasks take.", &labels, worker.used());
    }
    scrape.add("archive_failing", "1 while events cannot be archived.", &[], flag(soft_state.archive_error.is_some()));
    scrape.add("backfills", "Backfills that are owed, across the cluster.", &[], state.backfilling.len() as f64);
}

fn of_state(scrape: &mut Scrape, status: &SupervisorStatus) {
    for state in SupervisorState::ALL {
        let labels = [("supervisor", status.name.as_str()), ("state", &state.to_string())];
        scrape.add("supervisor_state", "1 for the state that it is in.", &labels, flag(status.state == *state));
    }
}

fn of_topics(scrape: &mut Scrape, status: &SupervisorStatus) {
    let name = ("supervisor", status.name.as_str());
    let matching = || status.topics.iter().filter(|topic| topic.matches);
    scrape.add("topics", "The topics that its `topics` or `pattern` names.", &[name], matching().count() as f64);
    for topic in matching().filter(|_| !status.template) {
        let (labels, lag) = ([name, ("topic", &topic.topic)], topic.lag.map(|lag| lag as f64));
        let is_halted = flag(topic.state == SupervisorState::Halted);
        scrape.add("topic_lag_offsets", "The lag of one of a table's topics.", &labels, lag);
        scrape.add("topic_lag_seconds", "The age of its oldest unread record.", &labels, topic.lag_seconds);
        scrape.add("topic_rows_total", "Rows published from it.", &labels, topic.rows as f64);
        scrape.add("topic_halted", "1 while it is halted.", &labels, is_halted);
    }
}

/// `sources` are those that feed its table.
fn of_supervisor(scrape: &mut Scrape, supervisor: &Supervisor, sources: &[&Supervisor], status: &SupervisorStatus) {
    let total = |of: &dyn Fn(&Supervisor) -> u64| Some(sources.iter().map(|source| of(source)).sum::<u64>() as f64);
    let (name, counts) = (("supervisor", supervisor.name()), supervisor.table.counts);
    let count = |count: u64| Some(count as f64);
    let lost = total(&|one| one.source.gaps.iter().map(|gap| gap.end.abs_diff(gap.start)).sum());
    for (metric, help, value) in [
        ("rows_total", "Rows published.", count(counts.rows)),
        ("bytes_total", "Bytes of Parquet published.", count(counts.bytes)),
        ("dead_letters_total", "Dead letters published.", count(counts.dead_letters)),
        ("tombstones_total", "Tombstones counted.", count(status.tombstones)),
        ("filtered_total", "Records that `where` or `split` left without a row.", count(counts.filtered)),
        ("extra_rows_total", "Rows that `split` made beyond one for each record.", count(counts.extra_rows)),
        ("erased_rows_total", "Rows that erases have removed.", count(counts.erased)),
        ("discarded_dead_letters_total", "Dead letters erased, discarded or expired.", count(counts.discarded)),
        ("unfinished_erases", "Erases and discards that have not ended.", count(status.erases.len() as u64)),
        ("gap_offsets_total", "Offsets in gaps.", lost),
        ("lag_offsets", "Offsets between the cursor and the last stable offset.", status.lag.and_then(count)),
        ("lag_seconds", "The age of the oldest unread record.", status.lag_seconds),
        (
            "complete_through_timestamp_seconds",
            "The time through which the table is complete.",
            seconds(status.complete_through),
        ),
        ("last_publish_timestamp_seconds", "When it last published.", seconds(status.published_at)),
        ("segments", "Data files in the table.", count(status.table.segments as u64)),
        ("projection_behind", "Changes that the Iceberg table does not show yet.", count(status.table.behind as u64)),
        ("unresolved_changes", "Changes that wait to be applied to a keyed table.", count(status.table.unresolved)),
        ("deleted_rows", "Rows in a keyed table's files that position deletes hide.", count(status.table.deleted_rows)),
        ("damaged_files", "Files that are known to be missing or altered.", count(status.table.damaged as u64)),
        ("tasks", "Unfinished reading tasks.", count(status.tasks.len() as u64)),
        (
            "backfill_owed_offsets",
            "Offsets owed to a backfill.",
            count(status.backfills.iter().map(|backfill| backfill.remaining).sum()),
        ),
        ("backfill_skips_total", "Skips to the head.", total(&|one| one.source.counts.skips)),
        (
            "backfill_retriggers_total",
            "Triggers during a backfill, each of which paused skips.",
            total(&|one| one.source.counts.retriggers),
        ),
    ] {
        scrape.add(metric, help, &[name], value);
    }
    for (column, values) in &status.rescued_by_column {
        let help = "Values that went to `_rescued`, by the column that they did not fit.";
        scrape.add("rescued_values_total", help, &[name, ("column", column)], count(*values));
    }
    for wait in Wait::ALL {
        scrape.add(
            "waiting_on",
            "1 for each thing that holds it up.",
            &[name, ("cause", &wait.to_string())],
            flag(status.waiting_on.contains(wait)),
        );
    }
    for breaker in Breaker::ALL {
        let labels = [name, ("reason", &breaker.to_string())];
        scrape.add(
            "backfill_breaker_open",
            "1 for each open breaker.",
            &labels,
            flag(status.breakers.contains(breaker)),
        );
    }
    for outcome in Outcome::ALL {
        scrape.add(
            "task_outcomes_total",
            "Ended tasks.",
            &[name, ("outcome", &outcome.to_string().to_lowercase())],
            total(&|one| one.outcomes[*outcome as usize]),
        );
    }
}
