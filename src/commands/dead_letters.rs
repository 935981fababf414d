//! `stoplog dead-letters`: lists, counts, retries and discards the records that did not decode.

use std::time::Duration;

use anyhow::{Result, bail};
use stoplog_audit::Pages;
use stoplog_client::Call;
use stoplog_model::api::{
    ClusterStatus, DeadLetter, DiscardRequest, EventQuery, ReasonCount, SupervisorState, SupervisorStatus,
};
use stoplog_model::erase::LetterFilter;
use stoplog_model::segment::Segment;
use stoplog_model::{Partition, Time};

use crate::commands::api::Api;
use crate::commands::erase::{COUNTING_TIMEOUT, Removal};
use crate::commands::topics::{Named, fan_in_of};
use crate::commands::wait::{Outlook, Watch};
use crate::output::{Page, count, counted, or_dash, shorten};

const VALUE_WIDTH: usize = 60;

/// Listing dead letters reads them from the warehouse.
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them, with their reasons
    List {
        #[command(flatten)]
        chosen: Chosen,
        /// At most this many
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Count them by reason
    Reasons(Chosen),
    /// Decode them again under the current spec, and wait for the result
    #[command(after_help = "Example:\n  stoplog apply fixed.toml && stoplog dead-letters retry edits")]
    Retry(Named),
    /// Drop them for good, and wait for that
    #[command(after_help = "Example:\n  stoplog dead-letters discard edits --reason 'is not a long' --yes")]
    Discard {
        #[command(flatten)]
        chosen: Chosen,
        /// Count them, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

/// Some of a supervisor's dead letters.
#[derive(clap::Args)]
pub struct Chosen {
    #[command(flatten)]
    named: Named,
    /// Only those whose reason has this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only those of this Kafka partition
    #[arg(long, value_name = "P")]
    partition: Option<Partition>,
    /// Only those whose Kafka timestamp is this or later
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Only those whose Kafka timestamp is earlier than this
    #[arg(long, value_name = "TIME")]
    before: Option<Time>,
}

impl Chosen {
    fn get(&self, path: &[&str]) -> Call {
        let call = self.named.get(path).query("reason", self.reason.as_ref()).query("partition", self.partition);
        call.query("since", self.since).query("before", self.before)
    }

    fn filter(&self) -> LetterFilter {
        LetterFilter { reason: self.reason.clone(), partition: self.partition, since: self.since, before: self.before }
    }

    fn none_found(&self) -> String {
        let such = if self.filter() == LetterFilter::default() { "" } else { "such " };
        format!("{} has no {such}dead letters.", self.named)
    }
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List { chosen, limit } => {
                let call = chosen.get(&["dead-letters"]).query("limit", Some(limit));
                api.show(call.timeout(LISTING_TIMEOUT), |letters| describe(&chosen, letters, limit)).await
            }
            Self::Reasons(chosen) => {
                let call = chosen.get(&["dead-letters", "reasons"]).timeout(COUNTING_TIMEOUT);
                api.show(call, |reasons| describe_reasons(&chosen, reasons)).await
            }
            Self::Retry(named) => retry(api, &named).await,
            Self::Discard { chosen, dry_run, yes } => {
                let request = |dry_run, yes| DiscardRequest { filter: chosen.filter(), yes, dry_run };
                let call = |dry_run, yes| chosen.named.post(&["dead-letters", "discard"]).json(&request(dry_run, yes));
                Removal { api, named: &chosen.named, dry_run, yes, wait: true }.run(call).await
            }
        }
    }
}

fn describe_reasons(chosen: &Chosen, reasons: Vec<ReasonCount>) -> Page {
    let row = |one: ReasonCount| [count(one.count), or_dash(one.first), or_dash(one.last), one.reason];
    Page::listing(&["COUNT", "FIRST", "LAST", "REASON"], reasons.into_iter().map(row), chosen.none_found())
}

fn describe(chosen: &Chosen, letters: Vec<DeadLetter>, limit: usize) -> Page {
    let row = |letter: &DeadLetter| {
        let cells = [
            letter.epoch.to_string(),
            letter.partition.to_string(),
            letter.offset.to_string(),
            or_dash(letter.timestamp),
            letter.reason.clone(),
            shorten(&letter.value, VALUE_WIDTH),
        ];
        letter.topic.clone().into_iter().chain(cells).collect::<Vec<_>>()
    };
    let topic = letters.iter().any(|letter| letter.topic.is_some()).then_some("TOPIC");
    let header: Vec<_> = topic.into_iter().chain(["EPOCH", "PARTITION", "OFFSET", "TIME", "REASON", "VALUE"]).collect();
    let mut page = Page::listing(&header, letters.iter().map(row), chosen.none_found());
    if letters.len() == limit {
        page.gap()
            .line(format!("There may be more: raise --limit, or query stoplog_dead_letters.{}.", chosen.named.name));
    }
    page
}

async fn retry(api: &Api, name: &Named) -> Result<()> {
    let before: ClusterStatus = api.ask(Call::get(&["cluster"])).await?;
    let asked: SupervisorStatus = api.ask(name.post(&["dead-letters", "retry"])).await?;
    // A table of several topics has its dead letters retried together.
    let parent = fan_in_of(&asked).map(String::from);
    let name = &Named { name: parent.unwrap_or(asked.name), topic: None };
    let outlook = |status: &SupervisorStatus| match status.state {
        _ if !status.retrying_dead_letters => Ok(Outlook::Done),
        SupervisorState::Halted | SupervisorState::Suspended if status.jobs.is_empty() => {
            bail!("{name} is {}; the retry stands, and runs after `stoplog supervisor resume {name}`", status.state)
        }
        _ => Ok(Outlook::Waiting),
    };
    let reply = Watch::new(api, name, "its dead letters to be decoded again").until(outlook).await?;
    // New dead letters may arrive meanwhile, so the status cannot tell how many were repaired. The events can.
    let query = EventQuery {
        after: Some(before.head.seq),
        supervisor: Some(name.name.clone()),
        kind: Some("dead-letters-retried".into()),
        ..Default::default()
    };
    let (mut pages, mut repaired) = (Pages::to_head(&api.client, query).await?, 0);
    while let Some(lines) = pages.next().await? {
        for line in lines {
            let retried: Retried = serde_json::from_str(&line)?;
            let rows: u64 = retried.segments.iter().map(|segment| segment.rows).sum();
            repaired += rows - retried.extra_rows + retried.filtered;
        }
    }
    api.print(&reply, |status: SupervisorStatus| {
        Page::of(format!("{name}: repaired {}; {} left", counted(repaired, "dead letter"), count(status.dead_letters)))
    })
}

/// Of a `dead-letters-retried` event, what the repaired ones became.
#[derive(serde::Deserialize)]
struct Retried {
    segments: Vec<Segment>,
    #[serde(default)]
    filtered: u64,
    #[serde(default)]
    extra_rows: u64,
}
