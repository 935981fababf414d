//! The order of one table's checks: its ledgers against the state, its files against the ledgers, and then Kafka.

use anyhow::{Result, bail};
use stoplog_model::state::Supervisor;
use stoplog_model::wording::counted;
use stoplog_warehouse::Warehouse;

use super::fan_in::Feeder;
use super::files::{self, Missing, Tallies, Tally};
use super::holdings::Holdings;
use super::keyed::{LiveRows, Recomputation};
use super::outside::Untracked;
use super::topic::Comparison;
use super::{Audit, about};
use crate::{Advised, Fault, Log, TableFiles, existing_warehouse};

impl Audit<'_> {
    /// With `only`, it tells of that topic alone, and compares no other with Kafka.
    pub(super) async fn check_table(&mut self, name: &str, only: Option<&str>) -> Result<Vec<String>> {
        let outside = self.load_outside_tables(name).await?;
        self.load_erasures(name).await?;
        let (Some(ledger), Some(owner)) = (self.ledgers.get(name), self.state.supervisors.get(name)) else {
            return Ok(vec!["it was deleted during the check".into()]);
        };
        ledger.agrees_with(owner).map_err(Fault)?;
        let (mut findings, mut tallies) = (Vec::new(), Tallies::new());
        for Feeder { supervisor, ledger, is_deleted } in self.feeders(owner) {
            let source = &supervisor.spec.source;
            let topic = owner.is_parent().then(|| source.topic.clone());
            ledger.agrees_with(supervisor).map_err(|problem| Fault(about(topic.as_deref(), &problem)))?;
            let is_wanted = only.is_none_or(|only| only == source.topic);
            findings.extend(is_wanted.then(|| about(topic.as_deref(), &ledger.describe())));
            let is_compared = self.checks.files && self.checks.against_kafka && !owner.spec.is_keyed();
            let comparison = match is_compared && is_wanted && !is_deleted {
                true => Some(Comparison::begin(ledger, source, self.checks, &self.kafka).await?),
                false => None,
            };
            tallies.insert(topic, Tally { ledger, holdings: Holdings::default(), comparison });
        }
        if !self.checks.files {
            return Ok(findings);
        }
        let (tables, untracked) = match outside {
            Some(outside) => outside,
            None => (TableFiles::Own(self.warehouse()?), Untracked::default()),
        };
        (self.progress.note)(format!("checking {} of {name}", counted(ledger.files.len() as u64, "file")));
        let mut live = LiveRows::of(owner);
        files::check(&tables, ledger, &owner.table.schema, &mut tallies, live.as_mut(), self.progress).await?;
        findings.push(files::describe(&tallies, ledger));
        findings.extend(untracked.check(&tables, ledger, &owner.table.schema, &tallies).await?);
        for (topic, Tally { holdings, comparison, .. }) in tallies {
            let Some(comparison) = comparison else { continue };
            (self.progress.note)(format!(
                "comparing {name} with topic {}",
                topic.as_ref().unwrap_or(&owner.spec.source.topic)
            ));
            let compared =
                comparison.finish(holdings, self.progress).await.map_err(|error| match error.downcast() {
                    Ok(Fault(fault)) => Fault(about(topic.as_deref(), &fault)).into(),
                    Err(error) => error,
                })?;
            findings.extend(compared.iter().map(|finding| about(topic.as_deref(), finding)));
        }
        if let Some(live) = live.filter(|_| self.checks.against_kafka) {
            findings.extend(self.recompute(owner, live).await?);
        }
        Ok(findings)
    }

    /// For a supervisor whose tables are in an outside catalog, loads them and reads the log up to them.
    async fn load_outside_tables(&mut self, name: &str) -> Result<Option<(TableFiles, Untracked)>> {
        let Some(supervisor) = self.state.supervisors.get(name).filter(|_| self.checks.files) else { return Ok(None) };
        if let Some(Err(error)) = supervisor.spec.table.catalog.as_ref().map(|name| self.checks.catalogs.get(name)) {
            let help = "give --config FILE, a node's config file that has this catalog; or check the log alone with --log-only";
            bail!(Advised { problem: error.to_string(), help: help.into() });
        }
        let Some(tables) = TableFiles::outside(supervisor, &self.checks.catalogs).await? else { return Ok(None) };
        if !matches!(self.log, Log::Export { .. }) {
            self.read_events().await?;
        }
        let Some(ledger) = self.ledgers.get_mut(name) else { return Ok(None) };
        let untracked = Untracked::find(&tables, ledger).await?;
        self.tell_children_of_releases(name);
        Ok(Some((tables, untracked)))
    }

    /// A key's last change may be in any of the table's topics, so all are read.
    async fn recompute(&self, owner: &Supervisor, live: LiveRows) -> Result<Vec<String>> {
        let mut recomputation = Recomputation::new(live, self.checks, &self.kafka, self.progress);
        for feeder in self.feeders(owner) {
            let with_table = Supervisor { table: owner.table.clone(), ..feeder.supervisor.clone() };
            recomputation.read(&with_table, &feeder).await?;
        }
        recomputation.compare()
    }

    pub(super) fn warehouse(&self) -> Result<Warehouse> {
        match (&self.checks.warehouse, &self.log) {
            (Some(url), _) => existing_warehouse(url),
            (None, Log::Archive(warehouse)) => Ok(warehouse.clone()),
            (None, _) => existing_warehouse(&self.state.warehouse).map_err(|error| {
                let help = "say where it is with --warehouse URL, or leave it out with --log-only".into();
                Advised { problem: error.to_string(), help }.into()
            }),
        }
    }

    /// A file may have been replaced and deleted since the log was read. If it has not, its absence is a fault.
    pub(super) async fn check_was_replaced(&mut self, name: &str, missing: Missing) -> Result<()> {
        if let Log::Export { .. } = self.log {
            bail!(Fault(format!("{name}: {missing}, unless it was replaced after this export was made")));
        }
        self.read_events().await?;
        if self.ledgers.get(name).is_some_and(|ledger| ledger.has_file(&missing.path)) {
            bail!(Fault(format!("{name}: {missing}")));
        }
        Ok(())
    }
}
