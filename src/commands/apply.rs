//! `stoplog apply`: creates and updates supervisors from spec files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use stoplog_client::Call;
use stoplog_model::api::{Applied, Change, SupervisorStatus};
use stoplog_model::spec::Spec;

use crate::commands::api::Api;
use crate::input::confirmation;
use crate::input::spec_file::{self, STDIN, place};
use crate::input::spec_tree::{self, Specs};
use crate::output::failure::advised;
use crate::output::{self, Page, counted, list, note};

/// Create or update supervisors from specs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog apply edits.toml
  stoplog apply specs/ --dry-run --strict
  stoplog apply specs/ --prune --reason 'more tasks for the sale'
  stoplog apply specs/ --prune --check
  stoplog supervisor show edits | sed 's/replicas = 1/replicas = 2/' | stoplog apply -")]
pub struct Args {
    /// A TOML or JSON spec, a Druid Kafka supervisor spec, a directory of them, or - for standard input
    #[arg(value_name = "SPEC|DIR")]
    path: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Fail, and change nothing, if there is a warning
    #[arg(long)]
    strict: bool,
    /// Do not ask about warnings, which is done only at a terminal
    #[arg(long, short, conflicts_with = "strict")]
    yes: bool,
    /// Also take the specs in the directory's subdirectories
    #[arg(long, short)]
    recursive: bool,
    /// Delete the supervisors that no spec in the directory or below it names; their tables stay
    #[arg(long)]
    prune: bool,
    /// As --dry-run, and exit with 1 if anything would change
    #[arg(long)]
    check: bool,
    /// Why; the events keep this
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Args {
    pub async fn run(mut self, api: &Api) -> Result<()> {
        self.dry_run |= self.check;
        let applied = if self.path.is_dir() { self.apply_tree(api).await? } else { vec![self.apply_file(api).await?] };
        let drifted = applied.iter().filter(|applied| applied.change != Change::Unchanged).map(|applied| &applied.name);
        match list(drifted).filter(|_| self.check) {
            Some(names) => {
                Err(advised(format!("the cluster differs from the specs: {names}"), "apply them without --check"))
            }
            None => Ok(()),
        }
    }

    async fn apply_file(&self, api: &Api) -> Result<Applied> {
        ensure!(!self.prune, "--prune needs a directory with every spec, and {} is not one", place(&self.path));
        let spec = spec_file::spec(&self.path)?;
        if self.strict || self.would_ask() {
            self.accept(&[api.ask(self.put(&spec, true)).await?])?;
        }
        let reply = api.client.send(self.put(&spec, self.dry_run)).await?;
        api.print(&reply, |applied| self.describe(&applied))?;
        Ok(reply.json()?)
    }

    /// Every spec is tried before any is applied.
    async fn apply_tree(&self, api: &Api) -> Result<Vec<Applied>> {
        let specs = spec_tree::read(&self.path, self.recursive || self.prune)?;
        let deletions = if self.prune { self.deletions(api, &specs).await? } else { Vec::new() };
        let mut trials = deletions.clone();
        for (path, spec) in specs.values().filter(|_| !self.dry_run || self.strict) {
            let trial = api.ask(self.put(spec, true)).await;
            trials.push(trial.with_context(|| format!("nothing was applied: {}", place(path)))?);
        }
        self.accept(&trials)?;
        let mut all = Vec::new();
        for (path, spec) in specs.values() {
            all.push(api.ask(self.put(spec, self.dry_run)).await.with_context(|| place(path))?);
            self.show_latest(api, &all)?;
        }
        for deletion in deletions {
            if !self.dry_run {
                let call = Call::delete(&["supervisors", &deletion.name]).query("reason", self.reason.as_ref());
                api.client.send(call).await.with_context(|| format!("cannot delete {}", deletion.name))?;
            }
            all.push(deletion);
            self.show_latest(api, &all)?;
        }
        if api.json {
            output::json(&all)?;
        }
        Ok(all)
    }

    /// A template's or a fan-in's children go with it, and only so.
    async fn deletions(&self, api: &Api, specs: &Specs) -> Result<Vec<Applied>> {
        let mut supervisors: Vec<SupervisorStatus> = api.ask(Call::get(&["supervisors"])).await?;
        supervisors.retain(|status| status.parent.is_none() && !specs.contains_key(&status.name));
        let deletion = |status: SupervisorStatus| Applied {
            change: Change::Deleted,
            dry_run: self.dry_run,
            differences: vec![format!("its {} stay in the warehouse", counted(status.rows, "row"))],
            warnings: Vec::from_iter(self.would_ask().then(|| "no spec names it, so it is to be deleted".into())),
            name: status.name,
        };
        Ok(supervisors.into_iter().map(deletion).collect())
    }

    fn put(&self, spec: &Spec, dry_run: bool) -> Call {
        put(spec, dry_run).query("reason", self.reason.as_ref())
    }

    fn show_latest(&self, api: &Api, all: &[Applied]) -> Result<()> {
        all.last().filter(|_| !api.json).map_or(Ok(()), |applied| output::print(&self.describe(applied)))
    }

    fn describe(&self, applied: &Applied) -> Page {
        let tense = if applied.dry_run && applied.change != Change::Unchanged { "would be " } else { "" };
        let mut page = Page::of(format!("{}: {tense}{}", applied.name, applied.change));
        for difference in &applied.differences {
            page.line(format!("  {difference}"));
        }
        // Whoever was asked has seen them.
        for warning in applied.warnings.iter().filter(|_| !self.would_ask()) {
            note(format!("warning: {}: {warning}", applied.name));
        }
        page
    }

    /// A script gets the warnings and goes on.
    fn would_ask(&self) -> bool {
        !self.yes && !self.dry_run && self.path != Path::new(STDIN) && confirmation::can_ask()
    }

    /// Fails if the warnings of these dry runs are not accepted.
    fn accept(&self, trials: &[Applied]) -> Result<()> {
        let warnings =
            trials.iter().flat_map(|trial| trial.warnings.iter().map(|warning| format!("{}: {warning}", trial.name)));
        let warnings: Vec<_> = warnings.collect();
        if warnings.is_empty() {
            return Ok(());
        }
        if self.strict {
            let message = format!("nothing was applied, because of --strict: {}", warnings.join("; "));
            return Err(confirmation::refusal(&message));
        }
        if !self.would_ask() {
            return Ok(());
        }
        warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
        if confirmation::ask("Apply all the same?")? {
            Ok(())
        } else {
            Err(confirmation::refusal("nothing was applied"))
        }
    }
}

pub fn put(spec: &Spec, dry_run: bool) -> Call {
    Call::put(&["supervisors", &spec.name]).query("dry_run", dry_run.then_some(true)).json(spec)
}
