//! `stoplog supervisor delete --purge`: removing a supervisor with its tables' files.

use std::time::Duration;

use anyhow::Result;
use stoplog_client::Call;
use stoplog_model::api::SupervisorStatus;
use tokio::time::{Instant, sleep};

use crate::commands::api::Api;
use crate::commands::topics::Named;
use crate::input::confirmation;
use crate::output::failure::advised;
use crate::output::{Page, counted};

const POLL_EVERY: Duration = Duration::from_millis(200);

/// The command ends once the purge has had a problem for this long. The leader tries on.
const PROBLEM_PATIENCE: Duration = Duration::from_secs(10);

/// Returns once the files are gone. Without `yes` it asks first, at a terminal.
pub async fn run(api: &Api, named: &Named, mut id: Option<u64>, yes: bool) -> Result<()> {
    let purge = |id: Option<u64>| named.delete().query("purge", Some(true)).query("id", id);
    if !yes && confirmation::can_ask() {
        let status: SupervisorStatus = api.ask(purge(id).query("dry_run", Some(true))).await?;
        confirm(&status)?;
        id = Some(status.id);
    }
    let reply = api.client.send(purge(id)).await?;
    let last: Option<SupervisorStatus> = reply.json()?;
    await_removal(api, last.as_ref().map_or(&named.name, |status| &status.name)).await?;
    api.print(&reply, |last: Option<SupervisorStatus>| {
        let held = last.map(|status| format!(", with {}", holdings(&status))).unwrap_or_default();
        Page::of(format!("{named}: purged{held}"))
    })
}

fn holdings(status: &SupervisorStatus) -> String {
    format!("{} and {}", counted(status.rows, "row"), counted(status.dead_letters, "dead letter"))
}

fn confirm(status: &SupervisorStatus) -> Result<()> {
    let table = &status.table;
    let place = match &table.catalog {
        _ if status.template => "in the tables of all its topics".into(),
        Some(catalog) => format!(
            "and drops {} and {} from catalog {}",
            table.identifier, table.dead_letters_identifier, catalog.name
        ),
        None => format!("at {} and {}", table.location, table.dead_letters_location),
    };
    let question = format!("This removes {} for good, with {}, {place}. Purge it?", status.name, holdings(status));
    if confirmation::ask(&question)? { Ok(()) } else { Err(confirmation::refusal("nothing was deleted")) }
}

async fn await_removal(api: &Api, name: &str) -> Result<()> {
    let mut last_untroubled = Instant::now();
    loop {
        let mut left: Vec<SupervisorStatus> = api.ask(Call::get(&["deleted-supervisors"])).await?;
        left.retain(|status| status.table.purging && (status.name == name || status.parent.as_deref() == Some(name)));
        match left.iter().find_map(|status| status.problems.iter().find(|problem| problem.node.is_some())) {
            _ if left.is_empty() => return Ok(()),
            Some(problem) if last_untroubled.elapsed() > PROBLEM_PATIENCE => {
                let help = "the leader tries on, and `stoplog supervisor deleted` lists it until its files are gone";
                return Err(advised(format!("{name} is deleted, but: {}", problem.cause), help));
            }
            Some(_) => {}
            None => last_untroubled = Instant::now(),
        }
        sleep(POLL_EVERY).await;
    }
}
