//! Checks the log against itself, the files against the log, and the rows against Kafka.

mod erasures;
mod events;
mod fan_in;
mod files;
mod fingerprint;
mod holdings;
mod keyed;
mod ledger;
mod outside;
mod readings;
mod recount;
mod rereading;
mod scope;
mod table;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Error, Result, bail};
use stoplog_catalog::Catalogs;
use stoplog_config::Secret;
use stoplog_config::connection::Connections;
use stoplog_kafka::Brokers;
use stoplog_model::state::State;
use stoplog_model::wording::list;
use stoplog_model::{Head, Seq};
use tokio::time::sleep;

use self::ledger::Ledger;
use crate::{Advised, Fault, Log, Progress};

/// How long a live cluster gets to bring its Iceberg tables up to the events that were checked.
const PROJECTION_PATIENCE: Duration = Duration::from_secs(15);
const PROJECTION_POLL: Duration = Duration::from_millis(250);

/// What to check besides the chain and the spans.
pub struct Checks {
    /// Only this one's spans and files.
    pub supervisor: Option<String>,
    /// Only this one of its topics.
    pub topic: Option<String>,
    /// Hashes that these events must have.
    pub anchors: Vec<Head>,
    pub files: bool,
    pub against_kafka: bool,
    /// Where the files are, if not where the log says.
    pub warehouse: Option<String>,
    pub connections: Connections,
    pub catalogs: Catalogs,
    pub hash_key: Option<Secret>,
}

impl Checks {
    /// In words, for the verdict.
    pub fn scope(&self) -> String {
        let checks = [
            (true, "chain"),
            (!self.anchors.is_empty(), "anchor"),
            (true, "spans"),
            (self.files, "files"),
            (self.against_kafka, "Kafka"),
        ];
        let checks = list(checks.iter().filter(|(made, _)| *made).map(|(_, check)| check)).unwrap_or_default();
        let topic = self.topic.as_ref().map(|topic| format!(", topic {topic}")).unwrap_or_default();
        format!("{}{topic}: {checks}", self.supervisor.as_deref().unwrap_or("every supervisor"))
    }
}

pub struct Verified {
    /// The last event that was checked.
    pub head: Head,
    /// What was found in order, in words.
    pub findings: Vec<String>,
    pub fault: Option<Fault>,
    /// The supervisors that could not be checked in full, each with the cause.
    pub unchecked: Vec<String>,
}

/// Stops at the first fault. An error means that the log could not be checked.
pub async fn verify(log: Log, checks: &Checks, progress: Progress) -> Result<Verified> {
    let mut audit = Audit {
        checks,
        log,
        progress,
        state: State::default(),
        kafka: Brokers::default(),
        relatives: BTreeSet::new(),
        ledgers: BTreeMap::new(),
        deleted: BTreeMap::new(),
        findings: Vec::new(),
        unchecked: Vec::new(),
    };
    let fault = audit.run().await.err().map(Error::downcast).transpose()?;
    Ok(Verified { head: audit.state.head, findings: audit.findings, fault, unchecked: audit.unchecked })
}

struct Audit<'a> {
    checks: &'a Checks,
    log: Log,
    progress: Progress,
    state: State,
    kafka: Brokers,
    /// The parents and children that the check of one supervisor needs.
    relatives: BTreeSet<String>,
    /// Of the supervisors that exist, by name.
    ledgers: BTreeMap<String, Ledger>,
    /// Of those that can be taken up again, by id.
    deleted: BTreeMap<u64, Ledger>,
    /// What has been found in order, in words.
    findings: Vec<String>,
    unchecked: Vec<String>,
}

impl Audit<'_> {
    async fn run(&mut self) -> Result<()> {
        (self.progress.note)(format!("checking {}", self.log.name()));
        let is_live = self.read_events().await?;
        let last = self.state.head.seq;
        if let Some(anchor) = self.checks.anchors.iter().find(|anchor| anchor.seq > last) {
            bail!(Fault(format!("the log ends at event {last}, before the anchor at event {}", anchor.seq)));
        }
        let live = if is_live { ", and replay to the live state" } else { "" };
        self.findings.push(format!("log: events 1 to {last} form an unbroken chain{live}"));
        self.findings.extend(self.checks.anchors.iter().map(|at| format!("log: event {} matches its anchor", at.seq)));
        if let Some(name) = self.checks.supervisor.as_ref().filter(|name| !self.ledgers.contains_key(*name)) {
            bail!("there is no supervisor {name:?} as of event {last}");
        }
        let (mut waiting, only) = self.tables_to_check()?;
        waiting.reverse();
        if self.checks.files {
            self.check_projections().await?;
        }
        while let Some(name) = waiting.pop() {
            match self.check_table(&name, only.as_deref()).await.map_err(Error::downcast) {
                Ok(findings) => self.findings.extend(findings.iter().map(|finding| format!("{name}: {finding}"))),
                Err(Ok(missing)) => {
                    self.check_was_replaced(&name, missing).await?;
                    waiting.push(name);
                }
                Err(Err(error)) => match error.downcast() {
                    Ok(Fault(fault)) => bail!(Fault(format!("{name}: {fault}"))),
                    // It is about the whole check, not about one supervisor.
                    Err(error) if error.is::<Advised>() => return Err(error.context(name)),
                    Err(error) => self.unchecked.push(format!("{name}: {error:#}")),
                },
            }
        }
        Ok(())
    }

    /// Readers see the Iceberg table and not the log, so rows that never reach it are as good as lost.
    async fn check_projections(&mut self) -> Result<()> {
        let trailing = |state: &State, name: &String, through: Seq| {
            let table = &state.supervisors.get(name)?.table;
            let changes = table.rows.unprojected.iter().chain(&table.dead_letters.unprojected);
            changes.map(|(seq, _)| *seq).filter(|seq| *seq <= through).min()
        };
        let (through, began) = (self.state.head.seq, Instant::now());
        loop {
            let first = self.ledgers.keys().find_map(|name| Some((name, trailing(&self.state, name, through)?)));
            let Some((name, since)) = first else { return Ok(()) };
            let problem = format!("{name}: the Iceberg table trails the log since event {since}");
            // An export or an archive may end a moment before the table caught up.
            if !matches!(self.log, Log::Cluster(_)) {
                self.findings.push(problem);
                return Ok(());
            }
            if began.elapsed() > PROJECTION_PATIENCE {
                bail!(Fault(format!("{problem}; see `stoplog status {name}`")));
            }
            sleep(PROJECTION_POLL).await;
            self.read_events().await?;
        }
    }
}

/// Names the topic of a finding, in a table of several.
fn about(topic: Option<&str>, finding: &str) -> String {
    topic.map_or_else(|| finding.into(), |topic| format!("topic {topic}: {finding}"))
}
