//! Prometheus metrics, worked out at each scrape. Only the leader has those of the supervisors.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};
use stoplog_model::api::{SupervisorState, SupervisorStatus};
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
        for supervisor in state.supervisors.values() {
            of_supervisor(&mut scrape, supervisor, &node.supervisor_status(&state, supervisor));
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
    let board = node.board.lock();
    scrape.add("members", "Coordinators.", &[], members as f64);
    scrape.add("members_reachable", "Coordinators that answer the leader.", &[], board.members.len() as f64);
    scrape.add("workers", "Workers that hold a lease.", &[], state.workers.len() as f64);
    scrape.add(
        "events_unarchived",
        "Events that are not yet in the warehouse.",
        &[],
        state.head.seq.saturating_sub(board.archived) as f64,
    );
    for (name, _) in state.workers.iter().filter(|(_, worker)| worker.fault.is_some()) {
        scrape.add(
            "faulty_worker",
            "1 for each worker that takes no tasks because of a fault.",
            &[("worker", name)],
            1.0,
        );
    }
    scrape.add("archive_failing", "1 while events cannot be archived.", &[], flag(board.archive_error.is_some()));
    scrape.add("backfills", "Backfills that are owed, across the cluster.", &[], state.backfilling.len() as f64);
}

fn of_supervisor(scrape: &mut Scrape, supervisor: &Supervisor, status: &SupervisorStatus) {
    let (name, counts) = (("supervisor", supervisor.name()), supervisor.table.counts);
    let count = |count: u64| Some(count as f64);
    let lost = status.gaps.iter().map(|gap| gap.end.abs_diff(gap.start)).sum();
    for (metric, help, value) in [
        ("rows_total", "Rows published.", count(counts.rows)),
        ("bytes_total", "Bytes of Parquet published.", count(counts.bytes)),
        ("dead_letters_total", "Dead letters published.", count(counts.dead_letters)),
        ("tombstones_total", "Tombstones counted.", count(supervisor.source.counts.tombstones)),
        ("gap_offsets_total", "Offsets in gaps.", count(lost)),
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
        ("tasks", "Unfinished reading tasks.", count(status.tasks.len() as u64)),
        (
            "backfill_owed_offsets",
            "Offsets owed to a backfill.",
            count(status.backfills.iter().map(|backfill| backfill.remaining).sum()),
        ),
        ("backfill_skips_total", "Skips to the head.", count(supervisor.source.counts.skips)),
        (
            "backfill_retriggers_total",
            "Triggers during a backfill, each of which paused skips.",
            count(supervisor.source.counts.retriggers),
        ),
    ] {
        scrape.add(metric, help, &[name], value);
    }
    for (column, values) in &status.rescued_by_column {
        let help = "Values that went to `_rescued`, by the column that they did not fit.";
        scrape.add("rescued_values_total", help, &[name, ("column", column)], count(*values));
    }
    for state in SupervisorState::ALL {
        scrape.add(
            "supervisor_state",
            "1 for the state that it is in.",
            &[name, ("state", &state.to_string())],
            flag(status.state == *state),
        );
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
    for (outcome, ended) in Outcome::ALL.iter().zip(supervisor.outcomes) {
        scrape.add(
            "task_outcomes_total",
            "Ended tasks.",
            &[name, ("outcome", &outcome.to_string().to_lowercase())],
            count(ended),
        );
    }
}
