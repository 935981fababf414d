//! `stoplog backfill`: skips, and the spans that they leave owed.

use anyhow::Result;
use stoplog_client::Call;
use stoplog_model::api::{BackfillStatus, SupervisorStatus};

use crate::commands::api::Api;
use crate::commands::topics::Named;
use crate::output::{Page, count, list, or_dash, seconds};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List unfinished backfills and open breakers
    List {
        name: Option<String>,
        /// One topic of a spec that has `topics` or `pattern`
        #[arg(long, value_name = "TOPIC", requires = "name")]
        topic: Option<String>,
    },
    /// Move the cursor to the head now, and backfill what lies between
    #[command(after_help = "Example:\n  stoplog backfill skip edits && stoplog backfill list edits")]
    Skip(Named),
    /// Withhold new skips; a running backfill carries on
    Pause(Named),
    /// Allow skips again
    Resume(Named),
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<()> {
        let one = |status| describe(vec![status]);
        let skips = |status: SupervisorStatus| {
            let skips = if status.backfill_paused { "withheld" } else { "allowed" };
            Page::of(format!("{}: new skips are {skips}", status.name))
        };
        match self {
            Self::List { name: None, .. } => {
                // A template's children are listed themselves.
                let all = |all: Vec<SupervisorStatus>| describe(all.into_iter().filter(|one| !one.template).collect());
                api.show(Call::get(&["supervisors"]), all).await
            }
            Self::List { name: Some(name), topic } => api.show(Named { name, topic }.get(&[]), one).await,
            Self::Skip(named) => api.show(named.post(&["backfill", "skip"]), one).await,
            Self::Pause(named) => api.show(named.post(&["backfill", "pause"]), skips).await,
            Self::Resume(named) => api.show(named.post(&["backfill", "resume"]), skips).await,
        }
    }
}

pub fn progress(backfill: &BackfillStatus) -> String {
    let done = backfill.total.saturating_sub(backfill.remaining);
    format!("{}% of {}", u128::from(done) * 100 / u128::from(backfill.total.max(1)), count(backfill.total))
}

fn describe(supervisors: Vec<SupervisorStatus>) -> Page {
    let notable = supervisors.iter().filter(|status| !status.backfills.is_empty() || !status.breakers.is_empty());
    let lines = notable.flat_map(|status| (0..status.backfills.len().max(1)).map(move |at| (status, at)));
    let rows = lines.map(|(status, at)| {
        let backfill = status.backfills.get(at);
        let topic = backfill.and_then(|backfill| backfill.topic.clone());
        [
            Named { name: status.name.clone(), topic }.to_string(),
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
