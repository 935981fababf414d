//! `stoplog erase`: removes rows for good. A discard of dead letters is confirmed and followed in the same way.

use std::time::Duration;

use anyhow::Result;
use stoplog_client::Call;
use stoplog_model::Seq;
use stoplog_model::api::{EraseRequest, EraseStatus, SupervisorStatus};
use stoplog_model::erase::EraseState;

use crate::commands::api::Api;
use crate::commands::topics::Named;
use crate::commands::wait::{Outlook, Watch};
use crate::input::confirmation;
use crate::output::failure::advised;
use crate::output::{self, Page, count, counted, or_dash};

/// A dry run reads the table's files.
pub const COUNTING_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// Remove the matching rows from every file, for good, while ingestion goes on
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog erase edits --where \"user = 'ann'\" --dry-run
  stoplog erase edits --where \"user = 'ann'\" --yes --wait
  stoplog erase edits --list")]
pub struct Args {
    #[command(flatten)]
    named: Named,
    /// A condition on the table's columns
    #[arg(long = "where", value_name = "EXPR", required_unless_present_any = ["list", "cancel"])]
    condition: Option<String>,
    /// Count what matches, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    /// Return once it has ended, and print its receipt
    #[arg(long)]
    wait: bool,
    /// List the unfinished erases and discards, and the latest that have ended
    #[arg(long, conflicts_with_all = ["condition", "cancel", "dry_run", "wait"])]
    list: bool,
    /// Stop an unfinished one; what it has removed stays removed
    #[arg(long, value_name = "ID", conflicts_with_all = ["condition", "topic", "dry_run", "wait"])]
    cancel: Option<Seq>,
}

impl Args {
    pub async fn run(self, api: &Api) -> Result<()> {
        let named = &self.named;
        if let Some(id) = self.cancel {
            let call = Call::delete(&["supervisors", &named.name, "erases", &id.to_string()]);
            return api.show(call, |status| describe(named, &status)).await;
        }
        let Some(condition) = &self.condition else {
            return api.show(named.get(&["erases"]), |all| list(named, all)).await;
        };
        let call =
            |dry_run, yes| named.post(&["erase"]).json(&EraseRequest { condition: condition.clone(), yes, dry_run });
        Removal { api, named, dry_run: self.dry_run, yes: self.yes, wait: self.wait }.run(call).await
    }
}

/// An erase or a discard, from its dry run to its end.
pub struct Removal<'a> {
    pub api: &'a Api,
    pub named: &'a Named,
    pub dry_run: bool,
    pub yes: bool,
    pub wait: bool,
}

impl Removal<'_> {
    /// `call` is given whether it is to be a dry run, and whether it is confirmed.
    pub async fn run(&self, call: impl Fn(bool, bool) -> Call) -> Result<()> {
        let (api, trial) = (self.api, call(true, false).timeout(COUNTING_TIMEOUT));
        if self.dry_run {
            return api.show(trial, |status| describe(self.named, &status)).await;
        }
        let asks = !self.yes && confirmation::can_ask();
        if asks {
            confirm(self.named, &api.ask(trial).await?)?;
        }
        let mut status: EraseStatus = api.ask(call(false, self.yes || asks)).await?;
        if self.wait {
            status = EraseStatus { salt: status.salt, ..self.await_end(status.id).await? };
        }
        match api.json {
            true => output::json(&status)?,
            false => output::print(&describe(self.named, &status))?,
        }
        let name = &self.named.name;
        match status.state.filter(|_| self.wait) {
            Some(EraseState::Held) => Err(advised(
                format!("it is held up by {} that cannot be decoded", counted(status.undecoded, "dead letter")),
                format!(
                    "it ends after `stoplog dead-letters discard {name}`, or a retry under a spec that decodes them"
                ),
            )),
            Some(EraseState::Cancelled) => Err(advised("it was cancelled", "matching rows may be left; ask again")),
            _ => Ok(()),
        }
    }

    /// Or until it is held up.
    async fn await_end(&self, id: Option<Seq>) -> Result<EraseStatus> {
        let outlook = |status: &SupervisorStatus| {
            let goes_on = status.erases.iter().any(|erase| erase.id == id && erase.state != Some(EraseState::Held));
            Ok(if goes_on { Outlook::Waiting } else { Outlook::Done })
        };
        Watch::new(self.api, self.named, &format!("erase {}", or_dash(id))).until(outlook).await?;
        let all: Vec<EraseStatus> = self.api.ask(self.named.get(&["erases"])).await?;
        let forgotten = || advised("it has ended", "`stoplog events --type erase-ended` has its receipt");
        all.into_iter().find(|status| status.id == id).ok_or_else(forgotten)
    }
}

fn confirm(named: &Named, trial: &EraseStatus) -> Result<()> {
    let question = format!("{named}: {} would go for good. Remove them?", removed(trial));
    if confirmation::ask(&question)? { Ok(()) } else { Err(confirmation::refusal("nothing was removed")) }
}

fn removed(status: &EraseStatus) -> String {
    let (rows, letters) = (counted(status.rows, "row"), counted(status.dead_letters, "dead letter"));
    format!("{rows} and {letters} in {}", counted(status.files, "file"))
}

/// In a line.
pub fn progress(status: &EraseStatus) -> String {
    let kind = if status.digest.is_some() { "erase" } else { "discard" };
    let waiting = status.waiting_for.as_ref().map(|what| format!(", waiting for {what}")).unwrap_or_default();
    format!("{kind} {}: {}{waiting}; removed {}", or_dash(status.id), or_dash(status.state), removed(status))
}

fn describe(named: &Named, status: &EraseStatus) -> Page {
    let mut page = match status.dry_run {
        true => Page::of(format!("{named}: would remove {}", removed(status))),
        false => Page::of(format!("{named}: {}", progress(status))),
    };
    let undecoded = format!("{}, which may match; they hold an erase up", counted(status.undecoded, "dead letter"));
    page.facts([
        ("Undecoded", (status.undecoded > 0).then_some(undecoded)),
        ("Digest", status.digest.map(|digest| digest.to_string())),
        ("Salt", status.salt.map(|salt| format!("{salt} (keep it, to show which condition this was)"))),
    ]);
    if !status.unreached.is_empty() {
        page.gap().line("It cannot reach:");
    }
    for place in &status.unreached {
        page.line(format!("  - {place}"));
    }
    page
}

fn list(named: &Named, all: Vec<EraseStatus>) -> Page {
    let row = |status: &EraseStatus| {
        [
            or_dash(status.id),
            or_dash(status.state),
            or_dash(status.requested_at),
            or_dash(status.ended_at),
            count(status.rows),
            count(status.dead_letters),
            or_dash(status.waiting_for.as_ref()),
        ]
    };
    let header = ["ID", "STATE", "REQUESTED", "ENDED", "ROWS", "DEAD LETTERS", "WAITING FOR"];
    Page::listing(&header, all.iter().map(row), format!("Nothing has been erased from {named}."))
}
