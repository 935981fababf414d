//! `stoplog replay`: the state as it was, from the events alone.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use stoplog_model::api::{StateSummary, SupervisorStatus};
use stoplog_model::span::spell;
use stoplog_model::state::State;
use stoplog_model::{Seq, Time, evolve};

use super::export::Rigour;
use super::source::Source;
use crate::api::Api;
use crate::output::{self, Page, count, list, or_dash, shorten};
use crate::{status, task};

const CURSOR_WIDTH: usize = 60;

/// Rebuild the state from the events, as it is or as it was
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog replay --at 2026-03-31T03:00:00Z
  stoplog replay --at 1500 --from events.jsonl.gz
  stoplog replay --from s3://lake/stoplog --json | jq .digest")]
pub struct Args {
    /// Stop after this event, or at this time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<At>,
    /// Read an export of `events --json` (- for standard input) or a warehouse's archive, and no cluster
    #[arg(long, value_name = "EXPORT|WAREHOUSE")]
    from: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum At {
    Event(Seq),
    Time(Time),
}

impl FromStr for At {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(0) => Err("the first event is 1".into()),
            Ok(seq) => Ok(Self::Event(seq)),
            Err(_) => text.parse().map(Self::Time),
        }
    }
}

impl Args {
    pub async fn run(self, api: &Api) -> Result<()> {
        let source = Source::new(self.from.as_deref(), api, Rigour::Chain)?;
        let mut state = State::default();
        let mut chain = source.after(state.head).await?;
        while self.at != Some(At::Event(state.head.seq))
            && let Some(record) = chain.next().await?
        {
            if matches!(self.at, Some(At::Time(time)) if record.time > time) {
                ensure!(record.seq > 1, "{} begins later, at {}", source.name(), record.time);
                break;
            }
            evolve(&mut state, &record);
        }
        let summary = StateSummary::of(&state);
        let is_live = match self.at {
            Some(At::Event(seq)) if seq > summary.seq => bail!("{} ends at event {}", source.name(), summary.seq),
            Some(_) => false,
            None => chain.agrees_with_live(|| summary.digest)?,
        };
        drop(chain);
        if api.json { output::json(&summary) } else { output::print(&describe(&summary, is_live)) }
    }
}

fn describe(state: &StateSummary, is_live: bool) -> Page {
    let supervisor = |status: &SupervisorStatus| {
        [
            status.name.clone(),
            status.spec_version.to_string(),
            status.epoch.to_string(),
            count(status.rows),
            count(status.dead_letters),
            count(status.backfills.iter().map(|backfill| backfill.remaining).sum()),
            status.gaps.len().to_string(),
            shorten(&spell(&status.cursor), CURSOR_WIDTH),
            status::condition(status),
        ]
    };
    let mut page = Page::default();
    page.facts([
        ("Event", Some(format!("{}:{}", state.seq, state.hash))),
        ("Time", Some(state.time.to_string())),
        ("Digest", Some(format!("{}{}", state.digest, if is_live { ", as in the live state" } else { "" }))),
        ("Cluster", state.cluster.map(|id| id.to_string())),
        ("Workers", Some(or_dash(list(state.workers.iter().map(|worker| &worker.name))))),
    ]);
    let header = ["NAME", "SPEC", "EPOCH", "ROWS", "DEAD LETTERS", "OWED", "GAPS", "CURSOR", "STATE"];
    page.table(&header, state.supervisors.iter().map(supervisor));
    let tasks = state.supervisors.iter().flat_map(|status| status.tasks.iter().chain(&status.jobs));
    page.table(&task::HEADER, tasks.map(task::row));
    page
}
