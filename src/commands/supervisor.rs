//! `stoplog supervisor`: one supervisor's spec and life.

use std::io::{IsTerminal, stdout};

use anyhow::Result;
use serde_json::Value;
use stoplog_client::Call;
use stoplog_config::document::to_toml;
use stoplog_model::Offsets;
use stoplog_model::api::{AcceptTruncateRequest, ClusterStatus, Reset, ResetRequest, SupervisorStatus};
use stoplog_model::format::Format;
use stoplog_model::spec::Position;

use crate::commands::api::Api;
use crate::commands::status;
use crate::commands::topics::{Named, fan_in_of};
use crate::output::{self, Page, count, counted, note, or_dash};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print its spec, with every default, in a form that `apply` takes back
    Show(Named),
    /// Publish what is read, and stop its tasks
    Suspend(Named),
    /// Start its tasks again, also after a halt
    Resume(Named),
    /// Move its cursor: forward records a gap, and backward opens a new epoch
    #[command(after_help = "\
Examples:
  stoplog supervisor reset edits --to latest --dry-run
  stoplog supervisor reset edits --to earliest --reason 'retention passed the cursor'
  stoplog supervisor reset edits --to 0=120,1=87 --reason 'read the morning again' --yes")]
    Reset {
        #[command(flatten)]
        named: Named,
        /// earliest, latest, a time, or offsets like 0=120,1=87
        #[arg(long, value_name = "POSITION")]
        to: Position,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
        reason: Option<String>,
        /// Show what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Confirm a new epoch, in which records that the table has may be read again
        #[arg(long)]
        yes: bool,
    },
    /// Empty a keyed table that has halted because its source table was truncated, and read on
    AcceptTruncate {
        #[command(flatten)]
        named: Named,
        /// The first offsets after the truncate in other partitions, like 1=87,2=40, if it asks for them
        #[arg(long, value_name = "OFFSETS", value_parser = parse_offsets)]
        after: Option<Offsets>,
    },
    /// Stop and remove it; its tables stay in the warehouse, unless they are purged
    Delete {
        #[command(flatten)]
        named: Named,
        /// Also remove its tables' files for good, and wait for that; it may have been deleted before
        #[arg(long)]
        purge: bool,
        /// Purge this one of the deleted supervisors of that name
        #[arg(long, value_name = "N", requires = "purge")]
        id: Option<u64>,
        /// Do not ask before a purge, which is done only at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// List the deleted supervisors, whose tables can be taken up again
    Deleted,
    /// Take up a deleted supervisor with its table and its cursor; it stays suspended until `resume`
    Undelete {
        name: String,
        /// One other than the last of that name
        #[arg(long, value_name = "N")]
        id: Option<u64>,
    },
    /// Write every current file of its tables anew, in this release's encoding
    Rewrite(Named),
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<()> {
        let state = |status: SupervisorStatus| Page::of(format!("{}: {}", status.name, status::condition(&status)));
        match self {
            Self::Show(named) if api.json => api.show(named.get(&["spec"]), |_: Value| Page::default()).await,
            Self::Show(named) => print_toml(api.ask(named.get(&["spec"])).await?),
            Self::Suspend(named) => api.show(named.post(&["suspend"]), state).await,
            Self::Resume(named) => api.show(named.post(&["resume"]), state).await,
            Self::Reset { named, to, reason, dry_run, yes } => {
                let request = ResetRequest { to, reason: reason.unwrap_or_default(), yes, dry_run };
                let call = named.post(&["reset"]).json(&request);
                api.show(call, |reset| describe_reset(&named.to_string(), &reset)).await
            }
            Self::AcceptTruncate { named, after } => {
                let request = AcceptTruncateRequest { after: after.unwrap_or_default() };
                let emptied = |_: SupervisorStatus| {
                    Page::of(format!("{named}: its table is emptied, and it reads on after the truncate"))
                };
                api.show(named.post(&["accept-truncate"]).json(&request), emptied).await
            }
            Self::Delete { named, purge: true, id, yes } => super::purge::run(api, &named, id, yes).await,
            Self::Delete { named, .. } => {
                let cluster: ClusterStatus = api.ask(Call::get(&["cluster"])).await?;
                let deleted = |last| describe_deleted(&named, last, cluster.format);
                api.show(named.delete(), deleted).await
            }
            Self::Deleted => api.show(Call::get(&["deleted-supervisors"]), list_deleted).await,
            Self::Undelete { name, id } => {
                let taken_up = |status: SupervisorStatus| {
                    let rows = counted(status.rows, "row");
                    Page::of(format!("{name}: taken up again with {rows}; `stoplog supervisor resume {name}` reads on"))
                };
                api.show(Call::post(&["supervisors", &name, "undelete"]).query("id", id), taken_up).await
            }
            Self::Rewrite(named) => {
                let begun = |status: SupervisorStatus| {
                    let files = counted(status.table.to_rewrite as u64, "file");
                    Page::of(format!("{named}: rewriting {files}; `stoplog status {named}` counts them down"))
                };
                api.show(named.post(&["rewrite"]), begun).await
            }
        }
    }
}

fn parse_offsets(text: &str) -> Result<Offsets, &'static str> {
    match text.parse() {
        Ok(Position::Offsets(offsets)) => Ok(offsets),
        _ => Err("write offsets like 1=87,2=40"),
    }
}

/// `last` is its status just before, unless the call was a repeat.
fn describe_deleted(named: &Named, last: Option<SupervisorStatus>, format: Format) -> Page {
    let fan_in = last.as_ref().and_then(fan_in_of).map(String::from);
    let Some(SupervisorStatus { name, table, rows, dead_letters, template, topics, .. }) = last else {
        return Page::of(format!("{named}: deleted"));
    };
    if let Some(parent) = fan_in {
        let mut page = Page::of(format!("{name}: deleted; its rows stay in the table of {parent}"));
        page.line(format!("  `stoplog supervisor undelete {name}` takes the topic up again."));
        return page;
    }
    if template {
        let children = counted(topics.len() as u64, "supervisor");
        let mut page = Page::of(format!("{name}: deleted, with its {children}; their tables stay"));
        page.line(format!(
            "  `stoplog supervisor deleted` lists them, and `stoplog supervisor undelete {name}` takes them up again."
        ));
        return page;
    }
    let mut page = Page::of(format!("{name}: deleted; its table stays at {}", table.location));
    let letters = counted(dead_letters, "dead letter");
    page.line(format!("  It has {}. Its {letters} stay at {}", counted(rows, "row"), table.dead_letters_location));
    if table.behind > 0 {
        page.line("  The table does not show all of them yet. The leader goes on until it does.");
    }
    if format >= 2 {
        page.line(format!("  `stoplog supervisor undelete {name}` takes it up again."));
    }
    page
}

fn list_deleted(deleted: Vec<SupervisorStatus>) -> Page {
    let row = |status: &SupervisorStatus| {
        let purging = status.table.purging.then_some("it is being purged");
        let problem = or_dash(status.problems.first().map(|problem| problem.cause.as_str()).or(purging));
        let (rows, letters) = (count(status.rows), count(status.dead_letters));
        [status.name.clone(), status.id.to_string(), rows, letters, status.table.location.clone(), problem]
    };
    let header = ["NAME", "ID", "ROWS", "DEAD LETTERS", "TABLE", "PROBLEM"];
    Page::listing(&header, deleted.iter().map(row), "There are no deleted supervisors.")
}

pub fn print_toml(spec: Value) -> Result<()> {
    let text = to_toml(spec)?;
    if !stdout().is_terminal() {
        return output::write(text.as_bytes());
    }
    text.lines().try_for_each(output::say)
}

fn describe_reset(name: &str, reset: &Reset) -> Page {
    if let Some(warning) = &reset.warning {
        note(format!("warning: {warning}"));
    }
    let moves = reset.to.iter().map(|(p, to)| [p.to_string(), or_dash(reset.from.get(p)), to.to_string()]);
    let tense = if reset.dry_run { "would be " } else { "" };
    let mut page = Page::of(format!("{name}: {tense}reset, in epoch {}", reset.epoch));
    page.table(&["PARTITION", "FROM", "TO"], moves);
    status::gaps(&mut page, &reset.gaps);
    page
}

#[cfg(test)]
mod tests {
    use stoplog_model::spec::Spec;

    use super::*;

    #[test]
    fn a_shown_spec_is_the_same_spec() {
        let spec = Spec::parse(
            r#"name = "edits"
            source = { brokers = "b:9092", topic = "t", start = { offsets = { "0" = 5 } }, properties = { "fetch.min.bytes" = 9 } }
            table.columns = [{ name = "id", type = "list<long>", from = ["a.b", "c"] }, { name = "at", type = "timestamp" }]
            table.partition_by = ["day(at)"]"#,
        )
        .unwrap();
        let shown = to_toml(serde_json::json!(spec)).unwrap();
        assert_eq!(Spec::parse(&shown), Ok(spec));
    }
}
