//! `stoplog apply`: creates and updates supervisors from spec files.

use std::collections::BTreeMap;
use std::io::{IsTerminal, stderr, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use stoplog_client::{Call, Error};
use stoplog_model::Code;
use stoplog_model::api::{Applied, Change};
use stoplog_model::spec::Spec;

use crate::commands::api::Api;
use crate::input::spec_file::{self, STDIN, place};
use crate::output::failure::InSpec;
use crate::output::{self, Page, note};

/// Create or update supervisors from specs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog apply edits.toml
  stoplog apply specs/ --dry-run --strict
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
}

impl Args {
    pub async fn run(self, api: &Api) -> Result<()> {
        if !self.path.is_dir() {
            let spec = spec_file::spec(&self.path)?;
            if self.strict || self.would_ask() {
                self.accept(&[api.ask(put(&spec, true)).await?])?;
            }
            return api.show(put(&spec, self.dry_run), |applied| self.describe(applied)).await;
        }
        let specs = read_directory(&self.path)?;
        let mut trials = Vec::new();
        for (path, spec) in specs.values().filter(|_| !self.dry_run || self.strict) {
            trials
                .push(api.ask(put(spec, true)).await.with_context(|| format!("nothing was applied: {}", place(path)))?);
        }
        self.accept(&trials)?;
        let mut answers: Vec<Value> = Vec::new();
        for (path, spec) in specs.values() {
            let reply = api.client.send(put(spec, self.dry_run)).await.with_context(|| place(path))?;
            if api.json { answers.push(reply.json()?) } else { api.print(&reply, |applied| self.describe(applied))? }
        }
        if api.json { output::json(&answers) } else { Ok(()) }
    }

    fn describe(&self, applied: Applied) -> Page {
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
        !self.yes && !self.dry_run && self.path != Path::new(STDIN) && stdin().is_terminal() && stderr().is_terminal()
    }

    /// Fails if the warnings of these dry runs are not accepted.
    fn accept(&self, trials: &[Applied]) -> Result<()> {
        let warnings =
            trials.iter().flat_map(|trial| trial.warnings.iter().map(|warning| format!("{}: {warning}", trial.name)));
        let warnings: Vec<_> = warnings.collect();
        if warnings.is_empty() {
            return Ok(());
        }
        let refused =
            |why: String| Err(Error::from(Code::NeedsConfirmation.because(format!("nothing was applied{why}"))).into());
        if self.strict {
            return refused(format!(", because of --strict: {}", warnings.join("; ")));
        }
        if !self.would_ask() {
            return Ok(());
        }
        warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
        note("Apply all the same? [y/N]");
        let mut answer = String::new();
        stdin().read_line(&mut answer)?;
        if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) { Ok(()) } else { refused(String::new()) }
    }
}

pub fn put(spec: &Spec, dry_run: bool) -> Call {
    Call::put(&["supervisors", &spec.name]).query("dry_run", dry_run.then_some(true)).json(spec)
}

/// The directory's specs by name, if every one of them is right.
fn read_directory(directory: &Path) -> Result<BTreeMap<String, (PathBuf, Spec)>> {
    let list = || std::fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>();
    let mut paths = list().with_context(|| place(directory))?;
    paths.retain(|path| is_spec(path));
    paths.sort();
    ensure!(!paths.is_empty(), "{} holds no .toml or .json file", place(directory));
    let (mut specs, mut wrong) = (BTreeMap::new(), Vec::new());
    for path in paths {
        let problem = match spec_file::spec(&path) {
            Err(error) => format!("{error:#}"),
            Ok(spec) => match specs.insert(spec.name.clone(), (path.clone(), spec)) {
                Some((first, spec)) => format!("{}: {} also names `{}`", place(&path), place(&first), spec.name),
                None => continue,
            },
        };
        wrong.push(problem);
    }
    if !wrong.is_empty() {
        let summary = format!("nothing was applied, because of {}", output::counted(wrong.len() as u64, "wrong file"));
        return Err(anyhow!("\n  {}", wrong.join("\n  ")).context(InSpec(summary)));
    }
    Ok(specs)
}

/// Hidden files are editors' and file systems' own.
fn is_spec(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !name.starts_with('.') && (name.ends_with(".toml") || name.ends_with(".json")) && !path.is_dir()
}
