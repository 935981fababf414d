//! `stoplog segments` and `stoplog dead-letters`: what a supervisor's two tables hold.

use std::time::Duration;

use anyhow::{Result, bail};
use stoplog_audit::Pages;
use stoplog_client::Call;
use stoplog_model::api::{ClusterStatus, DeadLetter, EventQuery, SegmentStatus, SupervisorState, SupervisorStatus};
use stoplog_model::segment::Segment;

use crate::commands::api::Api;
use crate::commands::wait::{Outlook, Watch};
use crate::output::{Page, count, counted, or_dash, shorten, size};

const VALUE_WIDTH: usize = 60;

/// Listing dead letters reads them from the warehouse.
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);

/// List a table's Parquet files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stoplog segments edits --json | jq -r '.[].path'")]
pub struct Segments {
    name: String,
}

impl Segments {
    pub async fn run(self, api: &Api) -> Result<()> {
        let row =
            |segment: SegmentStatus| [segment.seq.to_string(), count(segment.rows), size(segment.bytes), segment.path];
        let describe = |segments: Vec<_>| {
            let none = format!("{} has published no rows.", self.name);
            Page::listing(&["EVENT", "ROWS", "SIZE", "PATH"], segments.into_iter().map(row), none)
        };
        api.show(Call::get(&["supervisors", &self.name, "segments"]), describe).await
    }
}

#[derive(clap::Subcommand)]
pub enum DeadLetters {
    /// List them, with their reasons
    List {
        name: String,
        /// At most this many
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Decode them again under the current spec, and wait for the result
    #[command(after_help = "Example:\n  stoplog apply fixed.toml && stoplog dead-letters retry edits")]
    Retry { name: String },
}

impl DeadLetters {
    pub async fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List { name, limit } => {
                let call = Call::get(&["supervisors", &name, "dead-letters"]).query("limit", Some(limit));
                api.show(call.timeout(LISTING_TIMEOUT), |letters| describe(&name, letters, limit)).await
            }
            Self::Retry { name } => retry(api, &name).await,
        }
    }
}

fn describe(name: &str, letters: Vec<DeadLetter>, limit: usize) -> Page {
    let row = |letter: &DeadLetter| {
        [
            letter.epoch.to_string(),
            letter.partition.to_string(),
            letter.offset.to_string(),
            or_dash(letter.timestamp),
            letter.reason.clone(),
            shorten(&letter.value, VALUE_WIDTH),
        ]
    };
    let header = ["EPOCH", "PARTITION", "OFFSET", "TIME", "REASON", "VALUE"];
    let mut page = Page::listing(&header, letters.iter().map(row), format!("{name} has no dead letters."));
    if letters.len() == limit {
        page.gap().line(format!("There may be more: raise --limit, or query stoplog_dead_letters.{name}."));
    }
    page
}

async fn retry(api: &Api, name: &str) -> Result<()> {
    let before: ClusterStatus = api.ask(Call::get(&["cluster"])).await?;
    api.ask::<SupervisorStatus>(Call::post(&["supervisors", name, "dead-letters", "retry"])).await?;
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
        supervisor: Some(name.into()),
        kind: Some("dead-letters-retried".into()),
        ..Default::default()
    };
    let (mut pages, mut repaired) = (Pages::to_head(&api.client, query).await?, 0);
    while let Some(lines) = pages.next().await? {
        for line in lines {
            let retried: Retried = serde_json::from_str(&line)?;
            repaired += retried.segments.iter().map(|segment| segment.rows).sum::<u64>();
        }
    }
    api.print(&reply, |status: SupervisorStatus| {
        Page::of(format!("{name}: repaired {}; {} left", counted(repaired, "dead letter"), count(status.dead_letters)))
    })
}

/// Of a `dead-letters-retried` event, the files of the new rows.
#[derive(serde::Deserialize)]
struct Retried {
    segments: Vec<Segment>,
}
