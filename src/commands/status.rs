//! `stoplog status`: supervisors, for the person on call.

use std::io::{IsTerminal, stdout};
use std::time::Duration;

use anyhow::Result;
use stoplog_client::Call;
use stoplog_host::Host;
use stoplog_model::Span;
use stoplog_model::api::{PartitionStatus, Problem, SupervisorState, SupervisorStatus};
use stoplog_model::event::Breaker;
use stoplog_model::protocol::Wait;
use stoplog_model::state::Gap;

use crate::commands::api::Api;
use crate::commands::backfill;
use crate::commands::{task, topics};
use crate::output::readers;
use crate::output::{self, Page, count, counted, list, note, or_dash, seconds, shorten, size};
use crate::process::host::System;

const WATCH_EVERY: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";
const TOPICS_WIDTH: usize = 40;
const GAPS_SHOWN_MAX: usize = 20;

/// Show every supervisor, or one in detail with the settings to query its table
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  stoplog status\n  stoplog status edits --watch\n  stoplog status edits --json | jq .lag"
)]
pub struct Args {
    name: Option<String>,
    /// One topic of a spec that has `topics` or `pattern`
    #[arg(long, value_name = "TOPIC", requires = "name")]
    topic: Option<String>,
    /// Show it again every second
    #[arg(long)]
    watch: bool,
}

impl Args {
    pub async fn run(self, api: &Api) -> Result<()> {
        let call = self.name.as_ref().map_or(Call::get(&["supervisors"]), |name| {
            Call::get(&["supervisors", name]).query("topic", self.topic.as_ref())
        });
        let one = |status: SupervisorStatus| {
            let mut page = detail(&status);
            // A template has no table, and a fan-in's is in the fan-in's status.
            let feeds_parent = topics::fan_in_of(&status).is_some();
            if !self.watch && !status.template && !feeds_parent {
                readers::settings(&mut page, &status, api);
            }
            // They come last, so that they stay on the screen.
            problems(&mut page, &status);
            page
        };
        let print = |reply| if self.name.is_some() { api.print(&reply, one) } else { api.print(&reply, overview) };
        if !self.watch {
            return print(api.client.send(call).await?);
        }
        while !output::is_closed() {
            let answer = api.client.send(call.clone().timeout(3 * WATCH_EVERY).patience(WATCH_EVERY)).await;
            if !api.json {
                output::write(if stdout().is_terminal() { CLEAR_SCREEN } else { b"\n" })?;
                output::say(System.now())?;
            }
            match answer {
                Err(error) if error.is_passing() => note(format!("error: {error}")),
                answer => print(answer?)?,
            }
            tokio::time::sleep(WATCH_EVERY).await;
        }
        Ok(())
    }
}

/// Its state, with the cause of any trouble.
pub fn condition(status: &SupervisorStatus) -> String {
    status.error.as_ref().map_or_else(|| status.state.to_string(), |error| format!("{}: {error}", status.state))
}

pub fn waits(status: &SupervisorStatus) -> Option<String> {
    list(status.waiting_on.iter().map(|wait| match wait {
        Wait::Transaction => "an open Kafka transaction",
        Wait::Slot => "a free worker slot",
        Wait::Broker => "the Kafka broker",
        Wait::Warehouse => "the warehouse",
        Wait::Registry => "the schema registry",
        Wait::Catalog => "the catalog",
    }))
}

/// Trouble comes first.
pub fn overview(mut supervisors: Vec<SupervisorStatus>) -> Page {
    supervisors.sort_by_key(|status| (status.state != SupervisorState::Halted, status.error.is_none()));
    let row = |status: &SupervisorStatus| {
        [
            status.name.clone(),
            status.state.to_string(),
            if status.several_topics { shorten(&status.topic, TOPICS_WIDTH) } else { status.topic.clone() },
            or_dash(status.lag.map(count)),
            count(status.backfills.iter().map(|backfill| backfill.remaining).sum()),
            count(status.rows),
            count(status.dead_letters),
            status.tasks.len().to_string(),
            or_dash(status.complete_through),
            or_dash(list(&status.waiting_on)),
        ]
    };
    let header =
        ["NAME", "STATE", "TOPIC", "LAG", "OWED", "ROWS", "DEAD LETTERS", "TASKS", "COMPLETE THROUGH", "WAITING ON"];
    let none = "There are no supervisors. Create one with `stoplog apply SPEC`.";
    let mut page = Page::listing(&header, supervisors.iter().map(row), none);
    for status in supervisors.iter().filter(|status| status.error.is_some()) {
        page.gap().line(format!("{} is {}", status.name, condition(status)));
    }
    let has_more = |status: &&SupervisorStatus| {
        status.error.is_none() && !(status.problems.is_empty() && status.warnings.is_empty())
    };
    if let Some(names) = list(supervisors.iter().filter(has_more).map(|status| &status.name)) {
        page.gap().line(format!("`stoplog status NAME` has warnings for: {names}"));
    }
    page
}

fn detail(status: &SupervisorStatus) -> Page {
    let (name, table) = (&status.name, &status.table);
    let lag = status.lag.map(|lag| {
        let age = status.lag_seconds.filter(|_| lag > 0).map(|age| format!(", the oldest {} old", seconds(age)));
        format!("{}{}, as of {}", counted(lag, "offset"), age.unwrap_or_default(), or_dash(status.observed_at))
    });
    let backfill = status.backfills.first().filter(|_| !status.several_topics).map(|owed| {
        let left = owed.seconds_left.map(|left| format!(", about {} left", seconds(left))).unwrap_or_default();
        format!("{}, {} offsets done{left}", owed.state, backfill::progress(owed))
    });
    let letters = (status.dead_letters > 0).then(|| {
        let retrying = if status.retrying_dead_letters { ", being retried" } else { "" };
        format!("{}{retrying}; see `stoplog dead-letters list {name}`", count(status.dead_letters))
    });
    let behind = (table.behind > 0).then(|| format!("{} behind the log", counted(table.behind as u64, "change")));
    let mut page = Page::default();
    page.facts([
        ("Supervisor", Some(format!("{name}, spec version {}", status.spec_version))),
        ("State", Some(condition(status))),
        ("Waiting on", waits(status)),
        ("Made by", status.parent.clone()),
        ("Topic", (!status.several_topics).then(|| format!("{}, epoch {}", status.topic, status.epoch))),
        ("Topics", status.several_topics.then(|| several_topics(status))),
        ("Slots", (status.tasks_per_slot > 1).then(|| format!("1/{} for each task", status.tasks_per_slot))),
        ("Table", table.catalog.as_ref().map(|catalog| format!("{}, in catalog {}", table.identifier, catalog.name))),
        ("Lag", lag),
        ("Complete through", Some(or_dash(status.complete_through))),
        ("Last published", status.published_at.map(|time| time.to_string())),
        ("Rows", Some(format!("{} in {}", count(status.rows), counted(table.segments as u64, "file")))),
        ("Key", list(&table.key)),
        ("Unresolved", (table.unresolved > 0).then(|| counted(table.unresolved, "change"))),
        ("Written", Some(size(status.bytes))),
        ("Dead letters", letters),
        ("Tombstones", (status.tombstones > 0).then(|| count(status.tombstones))),
        ("Filtered", (status.filtered > 0).then(|| counted(status.filtered, "record"))),
        ("Split", (status.extra_rows > 0).then(|| format!("into {}", counted(status.extra_rows, "extra row")))),
        ("Rescued", (status.rescued > 0).then(|| format!("{}, in `_rescued`", counted(status.rescued, "value")))),
        ("Rewrite", (table.to_rewrite > 0).then(|| format!("{} to go", counted(table.to_rewrite as u64, "file")))),
        ("Erased", (status.erased > 0).then(|| counted(status.erased, "row"))),
        ("Erasing", list(status.erases.iter().map(super::erase::progress))),
        ("Reread", table.reread.as_ref().map(super::reread::summary)),
        ("Backfill", backfill),
        ("Open breakers", list(status.breakers.iter().map(|open| format!("{open} ({})", breaker(*open, name))))),
        ("Iceberg table", behind),
        ("Columns", list(status.columns.iter().map(|column| format!("{} {}", column.name, column.ty)))),
    ]);
    if status.several_topics {
        topics::table(&mut page, status);
        return page;
    }
    let header = ["PARTITION", "EARLIEST", "CURSOR", "ASSIGNED", "STABLE", "HIGH", "LAG", "LAG TIME", "OWED"];
    page.table(&header, status.partitions.iter().map(|one| partition(status, one)));
    page.table(&task::HEADER, status.tasks.iter().chain(&status.jobs).map(task::row));
    gaps(&mut page, &status.gaps);
    page
}

fn several_topics(status: &SupervisorStatus) -> String {
    let tables = if status.template { "a table each" } else { "one table" };
    let matching = status.topics.iter().filter(|topic| topic.matches).count() as u64;
    format!("{}: {} into {tables}", shorten(&status.topic, TOPICS_WIDTH), counted(matching, "topic"))
}

fn problems(page: &mut Page, status: &SupervisorStatus) {
    for Problem { node, cause, help } in &status.problems {
        let place = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        page.gap().line(format!("problem{place}: {cause}")).line(format!("help: {help}"));
    }
    for warning in &status.warnings {
        page.gap().line(format!("warning: {warning}"));
    }
}

fn breaker(breaker: Breaker, name: &str) -> String {
    match breaker {
        Breaker::Pause => format!("clear it with `stoplog backfill resume {name}`"),
        Breaker::OneAtATime => "a backfill is under way".into(),
        Breaker::SegmentCount => "the table has `max_segments` files".into(),
        Breaker::Concurrency => "the cluster runs `max_concurrent_backfills`".into(),
        Breaker::Retention => "the records would expire too soon".into(),
    }
}

fn partition(status: &SupervisorStatus, partition: &PartitionStatus) -> [String; 9] {
    [
        partition.partition.to_string(),
        or_dash(partition.low_watermark),
        partition.cursor.to_string(),
        partition.assigned.to_string(),
        or_dash(partition.last_stable),
        or_dash(partition.high_watermark),
        or_dash(partition.lag.map(count)),
        or_dash(partition.lag_seconds.map(seconds)),
        or_dash(status.backfills.iter().find_map(|backfill| backfill.owed.get(&partition.partition))),
    ]
}

pub fn gaps(page: &mut Page, gaps: &[Gap]) {
    let row = |gap: &Gap| {
        let span = Span { start: gap.start, end: gap.end };
        let (partition, epoch) = (gap.partition.to_string(), gap.epoch.to_string());
        [span.to_string(), partition, epoch, count(span.len()), gap.cause.to_string(), gap.reason.clone()]
    };
    let (earlier, latest) = gaps.split_at(gaps.len().saturating_sub(GAPS_SHOWN_MAX));
    page.table(&["GAP", "PARTITION", "EPOCH", "OFFSETS", "CAUSE", "REASON"], latest.iter().map(row));
    if !earlier.is_empty() {
        page.line(format!("and {}, which --json lists", counted(earlier.len() as u64, "earlier gap")));
    }
}
