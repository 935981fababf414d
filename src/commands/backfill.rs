//! `stoplog backfill`: skips, and the spans that they leave owed.

use anyhow::Result;
use stoplog_client::Call;
use stoplog_model::api::{BackfillStatus, SupervisorStatus};

use crate::commands::api::Api;
use crate::output::{Page, count, list, or_dash, seconds};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List unfinished backfills and open breakers
    List { name: Option<String> },
    /// Move the cursor to the head now, and backfill what lies between
    #[command(after_help = "Example:\n  stoplog backfill skip edits && stoplog backfill list edits")]
    Skip { name: String },
    /// Withhold new skips; a running backfill carries on
    Pause { name: String },
    /// Allow skips again
    Resume { name: String },
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<()> {
        let post = |name: &str, action| Call::post(&["supervisors", name, "backfill", action]);
        let one = |status| describe(vec![status]);
        let skips = |status: SupervisorStatus| {
            let skips = if status.backfill_paused { "withheld" } else { "allowed" };
            Page::of(format!("{}: new skips are {skips}", status.name))
        };
        match self {
            Self::List { name: None } => api.show(Call::get(&["supervisors"]), describe).await,
            Self::List { name: Some(name) } => api.show(Call::get(&["supervisors", &name]), one).await,
            Self::Skip { name } => api.show(post(&name, "skip"), one).await,
            Self::Pause { name } => api.show(post(&name, "pause"), skips).await,
            Self::Resume { name } => api.show(post(&name, "resume"), skips).await,
        }
    }
}

pub fn progress(backfill: &BackfillStatus) -> String {
    let done = backfill.total.saturating_sub(backfill.remaining);
    format!("{}% of {}", u128::from(done) * 100 / u128::from(backfill.total.max(1)), count(backfill.total))
}

fn describe(supervisors: Vec<SupervisorStatus>) -> Page {
    let notable = supervisors.iter().filter(|status| !status.backfills.is_empty() || !status.breakers.is_empty());
    let rows = notable.map(|status| {
        let backfill = status.backfills.first();
        [
            status.name.clone(),
            or_dash(backfill.map(|backfill| backfill.state)),
            or_dash(backfill.map(|backfill| count(backfill.remaining))),
            or_dash(backfill.map(progress)),
            or_dash(backfill.and_then(|backfill| backfill.seconds_left).map(seconds)),
            or_dash(backfill.map(|backfill| backfill.since)),
            or_dash(list(&status.breakers)),
        ]
    });
    let header = ["SUPERVISOR", "BACKFILL", "OWED", "DONE", "TIME LEFT", "SINCE", "OPEN BREAKERS"];
    Page::listing(&header, rows, "Nothing is owed, and no breaker is open.")
}
