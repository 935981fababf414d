//! `stoplog segments` and `stoplog dead-letters`: what a supervisor's two tables hold.

use std::time::Duration;

use anyhow::{Result, bail};
use stoplog_audit::Pages;
use stoplog_client::Call;
use stoplog_model::api::{ClusterStatus, DeadLetter, EventQuery, SegmentStatus, SupervisorState, SupervisorStatus};
use stoplog_model::schema::TOPIC_COLUMN;
use stoplog_model::segment::Segment;

use crate::commands::api::Api;
use crate::commands::topics::Named;
use crate::commands::wait::{Outlook, Watch};
use crate::output::{Page, count, counted, or_dash, shorten, size};

const VALUE_WIDTH: usize = 60;

/// Listing dead letters reads them from the warehouse.
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);

/// List a table's Parquet files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stoplog segments edits --json | jq -r '.[].path'")]
pub struct Segments {
    #[command(flatten)]
    named: Named,
}

impl Segments {
    pub async fn run(self, api: &Api) -> Result<()> {
        let row =
            |segment: SegmentStatus| [segment.seq.to_string(), count(segment.rows), size(segment.bytes), segment.path];
        let describe = |segments: Vec<_>| {
            let none = format!("{} has published no rows.", self.named);
            Page::listing(&["EVENT", "ROWS", "SIZE", "PATH"], segments.into_iter().map(row), none)
        };
        api.show(self.named.get(&["segments"]), describe).await
    }
}

#[derive(clap::Subcommand)]
pub enum DeadLetters {
    /// List them, with their reasons
    List {
        #[command(flatten)]
        named: Named,
        /// At most this many
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Decode them again under the current spec, and wait for the result
    #[command(after_help = "Example:\n  stoplog apply fixed.toml && stoplog dead-letters retry edits")]
    Retry(Named),
}

impl DeadLetters {
    pub async fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List { named, limit } => {
                let call = named.get(&["dead-letters"]).query("limit", Some(limit));
                api.show(call.timeout(LISTING_TIMEOUT), |letters| describe(&named, letters, limit)).await
            }
            Self::Retry(named) => retry(api, &named).await,
        }
    }
}

fn describe(name: &Named, letters: Vec<DeadLetter>, limit: usize) -> Page {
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
    let mut page = Page::listing(&header, letters.iter().map(row), format!("{name} has no dead letters."));
    if letters.len() == limit {
        page.gap().line(format!("There may be more: raise --limit, or query stoplog_dead_letters.{}.", name.name));
    }
    page
}

async fn retry(api: &Api, name: &Named) -> Result<()> {
    let before: ClusterStatus = api.ask(Call::get(&["cluster"])).await?;
    let asked: SupervisorStatus = api.ask(name.post(&["dead-letters", "retry"])).await?;
    // A table of several topics has its dead letters retried together.
    let parent = asked.parent.filter(|_| asked.columns.iter().any(|column| column.name == TOPIC_COLUMN));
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
