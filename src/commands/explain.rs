//! `stoplog explain`: what became of one Kafka offset.

use std::time::Duration;

use anyhow::Result;
use stoplog_model::api::Explanation;
use stoplog_model::{Epoch, Offset, Partition};

use super::events;
use crate::commands::api::Api;
use crate::commands::topics::Named;
use crate::output::Page;

/// The coordinator searches the history, and then reads files.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Say what became of one Kafka offset: its file, task, worker, spec version and events
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stoplog explain edits --partition 3 --offset 750")]
pub struct Args {
    #[command(flatten)]
    named: Named,
    #[arg(long, short, value_name = "P", value_parser = clap::value_parser!(Partition).range(0..))]
    partition: Partition,
    #[arg(long, short, value_name = "O", value_parser = clap::value_parser!(Offset).range(0..))]
    offset: Offset,
    /// An epoch other than the current one
    #[arg(long, value_name = "N")]
    epoch: Option<Epoch>,
}

impl Args {
    pub async fn run(self, api: &Api) -> Result<()> {
        let call = self
            .named
            .get(&["explain"])
            .query("partition", Some(self.partition))
            .query("offset", Some(self.offset))
            .query("epoch", self.epoch);
        api.show(call.timeout(SEARCH_TIMEOUT), describe).await
    }
}

fn describe(found: Explanation) -> Page {
    let mut page = Page::of(&found.summary);
    page.gap().facts([
        ("Fate", Some(found.fate.to_string())),
        ("Epoch", Some(found.epoch.to_string())),
        ("Span", found.span.map(|span| span.to_string())),
        ("File", found.file),
        ("Task", found.task.map(|task| task.to_string())),
        ("Worker", found.worker),
        ("Spec version", found.spec_version.map(|version| version.to_string())),
    ]);
    for (index, event) in found.events.iter().enumerate() {
        if index == 0 {
            page.gap();
        }
        page.line(events::line(event));
    }
    page
}
