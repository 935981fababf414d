//! `stoplog verify`: checks the log against itself, the files against the log, and the rows against Kafka.

mod files;
mod fingerprint;
mod ledger;
mod readings;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, bail};
use serde::Serialize;
use stoplog_client::Call;
use stoplog_model::api::Verification;
use stoplog_model::connection::Connections;
use stoplog_model::event::Event;
use stoplog_model::state::State;
use stoplog_model::{Head, Record, evolve};
use stoplog_warehouse::Warehouse;

use self::files::Missing;
use self::ledger::Ledger;
use self::topic::Comparison;
use super::Fault;
use super::export::Rigour;
use super::source::{Source, existing_warehouse};
use crate::api::Api;
use crate::failure::advised;
use crate::output::{self, Page, counted, list, note};
use crate::spec_file;

/// Check that the log is unaltered, and that every offset is accounted for exactly once
///
/// It checks the hash chain; that published spans, owed spans and gaps tile each partition; and that each file has
/// its checksum and holds the records that were published, none of them twice. It stops at the first fault, with
/// exit status 1.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog verify
  stoplog verify edits --against-kafka --record
  stoplog verify --from events.jsonl.gz --log-only --anchor \"$(cat last-month.anchor)\"")]
pub struct Args {
    /// Check only this supervisor's spans and files
    name: Option<String>,
    /// Read an export of `events --json` (- for standard input) or a warehouse's archive, and no cluster
    #[arg(long, value_name = "EXPORT|WAREHOUSE")]
    from: Option<String>,
    /// Read the topics again, and compare their records with the rows
    #[arg(long)]
    against_kafka: bool,
    /// Require this hash of this event, as an earlier `verify` printed it; may be repeated
    #[arg(long, value_name = "SEQ:HASH", value_parser = anchor)]
    anchor: Vec<Head>,
    /// Store the verdict in the cluster's log
    #[arg(long)]
    record: bool,
    /// Read the files from here, and not from where the log says
    #[arg(long, value_name = "URL")]
    warehouse: Option<String>,
    /// Leave the files unchecked
    #[arg(long, conflicts_with_all = ["against_kafka", "warehouse"])]
    log_only: bool,
    /// A node's config file, for its named connections
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn anchor(text: &str) -> Result<Head, String> {
    let parts =
        text.trim().split_once(':').and_then(|(seq, hash)| Some((seq.parse().ok().filter(|seq| *seq > 0)?, hash)));
    let (seq, hash) = parts.ok_or("write it as SEQ:HASH, the first event being 1")?;
    Ok(Head { seq, hash: hash.parse()? })
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    verdict: Verification,
    findings: Vec<String>,
}

impl Args {
    pub async fn run(self, api: &Api) -> Result<()> {
        let mut audit = Audit::new(&self, api)?;
        let fault = match audit.run().await {
            Ok(()) => None,
            Err(error) => Some(error.downcast::<Fault>()?),
        };
        let Audit { state, findings, .. } = audit;
        let verdict =
            Verification { head: state.head, scope: self.scope(), fault: fault.as_ref().map(Fault::to_string) };
        let recording = Call::post(&["verifications"]).json(&verdict);
        if api.json {
            output::json(&Report { verdict, findings })?;
        } else {
            let mut page = Page::default();
            for finding in &findings {
                page.line(finding);
            }
            if fault.is_none() {
                page.line(format!("No fault. To anchor a later check here: {}:{}", state.head.seq, state.head.hash));
            }
            output::print(&page)?;
        }
        let recorded = match self.record {
            true => api.client.send(recording).await.map(|_| note("the verdict is recorded")),
            false => Ok(()),
        };
        match (fault, recorded.context("cannot record the verdict")) {
            (None, recorded) => recorded,
            (Some(fault), recorded) => {
                recorded.unwrap_or_else(|error| note(format!("warning: {error:#}")));
                Err(fault.into())
            }
        }
    }

    fn scope(&self) -> String {
        let checks = [
            (true, "chain"),
            (!self.anchor.is_empty(), "anchor"),
            (true, "spans"),
            (!self.log_only, "files"),
            (self.against_kafka, "Kafka"),
        ];
        let checks = list(checks.iter().filter(|(made, _)| *made).map(|(_, check)| check)).unwrap_or_default();
        format!("{}: {checks}", self.name.as_deref().unwrap_or("every supervisor"))
    }
}

struct Audit<'a> {
    args: &'a Args,
    source: Source,
    connections: Connections,
    state: State,
    /// Of the supervisors that exist, by name.
    ledgers: BTreeMap<String, Ledger>,
    /// What has been found in order, in words.
    findings: Vec<String>,
}

impl<'a> Audit<'a> {
    fn new(args: &'a Args, api: &Api) -> Result<Self> {
        Ok(Self {
            args,
            source: Source::new(args.from.as_deref(), api, Rigour::Letter)?,
            connections: spec_file::connections(args.config.as_deref())?,
            state: State::default(),
            ledgers: BTreeMap::new(),
            findings: Vec::new(),
        })
    }

    async fn run(&mut self) -> Result<()> {
        note(format!("checking {}", self.source.name()));
        let is_live = self.read_events().await?;
        let last = self.state.head.seq;
        if let Some(anchor) = self.args.anchor.iter().find(|anchor| anchor.seq > last) {
            bail!(Fault(format!("the log ends at event {last}, before the anchor at event {}", anchor.seq)));
        }
        let live = if is_live { ", and replay to the live state" } else { "" };
        self.findings.push(format!("log: events 1 to {last} form an unbroken chain{live}"));
        self.findings.extend(self.args.anchor.iter().map(|at| format!("log: event {} matches its anchor", at.seq)));
        if let Some(name) = self.args.name.as_ref().filter(|name| !self.ledgers.contains_key(*name)) {
            bail!("there is no supervisor {name:?} as of event {last}");
        }
        let mut unchecked: Vec<_> = self.ledgers.keys().rev().cloned().collect();
        while let Some(name) = unchecked.pop() {
            match self.check_supervisor(&name).await.map_err(Error::downcast) {
                Ok(findings) => self.findings.extend(findings.iter().map(|finding| format!("{name}: {finding}"))),
                Err(Ok(missing)) => {
                    self.excuse(&name, missing).await?;
                    unchecked.push(name);
                }
                Err(Err(error)) => match error.downcast() {
                    Ok(Fault(fault)) => bail!(Fault(format!("{name}: {fault}"))),
                    Err(error) => return Err(error.context(name)),
                },
            }
        }
        Ok(())
    }

    /// Reads on to the end of the log, and says whether the result was compared with a live state.
    async fn read_events(&mut self) -> Result<bool> {
        let mut chain = self.source.after(self.state.head).await?;
        while let Some(record) = chain.next().await? {
            self.enter(&record)?;
            evolve(&mut self.state, &record);
        }
        Ok(chain.agrees_with_live(|| self.state.digest())?)
    }

    fn enter(&mut self, record: &Record) -> Result<(), Fault> {
        let Record { seq, hash, .. } = record;
        if let Some(anchor) = self.args.anchor.iter().find(|anchor| anchor.seq == *seq && anchor.hash != *hash) {
            return Err(Fault(format!("event {seq} has hash {hash}, but its anchor is {}", anchor.hash)));
        }
        let wanted = |name: &&String| self.args.name.as_ref().is_none_or(|wanted| wanted == *name);
        let Some(name) = record.supervisor.as_ref().filter(wanted) else { return Ok(()) };
        let entered = match (&record.event, self.ledgers.get_mut(name)) {
            (Event::SupervisorCreated { spec, .. }, None) => {
                self.ledgers.insert(name.clone(), Ledger::new(spec));
                Ok(())
            }
            (Event::SupervisorCreated { .. }, Some(_)) => Err("the supervisor exists already".into()),
            (_, None) => Err("there is no such supervisor".into()),
            (Event::SupervisorDeleted {}, Some(_)) => {
                self.ledgers.remove(name);
                Ok(())
            }
            (event, Some(ledger)) => {
                let task = event.tasks().first().and_then(|task| self.state.tasks.get(task));
                ledger.enter(record, task.map(|task| task.spec_version))
            }
        };
        entered.map_err(|problem| Fault(format!("{name}: event {seq} ({}): {problem}", record.kind())))
    }

    async fn check_supervisor(&self, name: &str) -> Result<Vec<String>> {
        let (Some(ledger), Some(supervisor)) = (self.ledgers.get(name), self.state.supervisors.get(name)) else {
            return Ok(vec!["it was deleted during the check".into()]);
        };
        ledger.agrees_with(supervisor).map_err(Fault)?;
        let mut findings = vec![ledger.describe()];
        if self.args.log_only {
            return Ok(findings);
        }
        let warehouse = self.warehouse()?;
        let mut comparison = match self.args.against_kafka {
            true => Some(Comparison::begin(ledger, &supervisor.spec.source, &self.connections).await?),
            false => None,
        };
        note(format!("checking {} of {name}", counted(ledger.files.len() as u64, "file")));
        let prints = comparison.as_mut().map(|comparison| &mut comparison.prints);
        let holdings = files::check(&warehouse, ledger, &supervisor.schema, prints).await?;
        findings.push(holdings.describe(ledger));
        if let Some(comparison) = comparison {
            note(format!("comparing {name} with topic {}", supervisor.spec.source.topic));
            findings.extend(comparison.finish(holdings).await?);
        }
        Ok(findings)
    }

    fn warehouse(&self) -> Result<Warehouse> {
        match (&self.args.warehouse, &self.source) {
            (Some(url), _) => existing_warehouse(url),
            (None, Source::Archive(warehouse)) => Ok(warehouse.clone()),
            (None, _) => existing_warehouse(&self.state.warehouse).map_err(|error| {
                advised(error.to_string(), "say where it is with --warehouse URL, or leave it out with --log-only")
            }),
        }
    }

    /// A file may have been replaced and deleted since the log was read. If it has not, its absence is a fault.
    async fn excuse(&mut self, name: &str, missing: Missing) -> Result<()> {
        if let Source::Export(..) = self.source {
            bail!(Fault(format!("{name}: {missing}, unless it was replaced after this export was made")));
        }
        self.read_events().await?;
        if self.ledgers.get(name).is_some_and(|ledger| ledger.files.contains_key(&missing.path)) {
            bail!(Fault(format!("{name}: {missing}")));
        }
        Ok(())
    }
}
