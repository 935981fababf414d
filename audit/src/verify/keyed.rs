//! Checks a keyed table: each key has one live row, and that is the last change that Kafka has for the key.
//!
//! It holds about 150 bytes for each key.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Error, Result, bail, ensure};
use arrow_array::{Array, RecordBatch};
use stoplog_kafka::{Brokers, Kafka, Snapshot};
use stoplog_model::message::Message;
use stoplog_model::segment::TableKind;
use stoplog_model::state::Supervisor;
use stoplog_model::wording::counted;
use stoplog_model::{Epoch, Partition};
use stoplog_resolve::{KeyHash, Version, Versions, deleted_flags, unavailable_columns};
use stoplog_warehouse::rows_at;

use super::Checks;
use super::fan_in::Feeder;
use super::fingerprint::{self, Fingerprint};
use super::ledger::Ledger;
use super::rereading::Rereader;
use super::topic::{bounds_in_epoch, still_in_kafka};
use crate::scan::{self, Scan, Step};
use crate::{Fault, Progress};

/// The live rows of the table's files, by key.
pub struct LiveRows {
    versions: Versions,
    rows: HashMap<KeyHash, (Version, Fingerprint)>,
}

/// The last change of a key in Kafka.
struct Last {
    version: Version,
    partition: Partition,
    is_delete: bool,
    /// None if it leaves out values, which its row has from an earlier change.
    print: Option<Fingerprint>,
}

/// The table, computed anew from its topics.
pub struct Recomputation<'a> {
    checks: &'a Checks,
    kafka: &'a Brokers,
    progress: Progress,
    live: LiveRows,
    last: HashMap<KeyHash, Last>,
    /// Kafka has every record that the table was made from, and all of them were read.
    is_whole: bool,
}

impl LiveRows {
    /// None unless its table is keyed, and knows its key.
    pub fn of(owner: &Supervisor) -> Option<Self> {
        Some(Self { versions: Versions::of(owner)?, rows: HashMap::new() })
    }

    /// False if a key has two.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<bool> {
        let prints = fingerprint::of_batch(batch, TableKind::Rows)?;
        let mut rows = self.versions.of_rows(batch)?.into_iter().zip(prints);
        Ok(rows.all(|((key, version), print)| self.rows.insert(key, (version, print)).is_none()))
    }
}

impl<'a> Recomputation<'a> {
    pub fn new(live: LiveRows, checks: &'a Checks, kafka: &'a Brokers, progress: Progress) -> Self {
        Self { checks, kafka, progress, live, last: HashMap::new(), is_whole: true }
    }

    /// Takes in the records of one topic that the table has resolved. `supervisor` has that table.
    pub async fn read(&mut self, supervisor: &Supervisor, feeder: &Feeder<'_>) -> Result<()> {
        let (ledger, topic) = (feeder.ledger, scan::topic(&supervisor.spec.source, &self.checks.connections)?);
        let seen = self.kafka.look(&topic).await.and_then(Snapshot::whole).map_err(Error::msg)?;
        let mut spans = still_in_kafka(ledger, &seen)?;
        let first_epoch = supervisor.table.keyed.as_ref().map_or(0, |keyed| keyed.first_epoch);
        spans.retain(|(epoch, _), _| *epoch >= first_epoch);
        let has_all = ledger.lanes.range((first_epoch, 0)..).all(|(id, lane)| spans.get(id) == Some(&lane.extent()));
        self.is_whole &=
            has_all && !supervisor.table.erasing.is_under_way() && !self.kafka.compacts(&topic).await.unwrap_or(true);
        for changes in supervisor.unresolved_changes() {
            for (partition, start) in &changes.start {
                spans.entry((changes.epoch, *partition)).and_modify(|span| span.end = span.end.min(*start));
            }
        }
        let mut meter = (self.progress.meter)("reading Kafka", Some(spans.values().map(|span| span.len()).sum()));
        let mut rereader = Rereader::new(&ledger.readings, self.checks);
        for epoch in ledger.topic_ids.keys() {
            let (start, ends) = bounds_in_epoch(&spans, *epoch);
            if start.is_empty() {
                continue;
            }
            let mut scan = Scan::open(self.kafka, &topic, &start);
            loop {
                let fold = |records: &[Message]| {
                    meter(records.len() as u64);
                    self.fold(ledger, &mut rereader, *epoch, records)
                };
                match scan.step(&ends, fold)? {
                    Step::Reading => {}
                    Step::Done => break,
                    Step::Expired(partition) => {
                        self.is_whole = false;
                        scan.pass_expired(self.kafka, &topic, partition).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// `records` are of one partition.
    fn fold(&mut self, ledger: &Ledger, rereader: &mut Rereader, epoch: Epoch, records: &[Message]) -> Result<()> {
        let Some(partition) = records.first().map(|record| record.partition) else { return Ok(()) };
        let lane = &ledger.lanes[&(epoch, partition)];
        for records in records.chunk_by(|one, next| lane.find(one.offset) == lane.find(next.offset)) {
            // Gaps lie between the runs.
            let Some(run) = lane.find(records[0].offset) else { continue };
            let (schema, batches) = rereader.changes(lane.runs[run].reading, epoch, records)?;
            let versions = Versions { schema: Arc::new(schema.clone()), ..self.live.versions.clone() };
            for changes in &batches {
                let are_erased = ledger.erasures.among(changes, schema)?;
                self.fold_changes(&versions, partition, &rows_at(changes, 0, |row| !are_erased[row as usize])?)?;
            }
        }
        Ok(())
    }

    fn fold_changes(&mut self, versions: &Versions, partition: Partition, changes: &RecordBatch) -> Result<()> {
        let columns: Vec<_> = (0..versions.schema.fields.len()).collect();
        let prints = fingerprint::of_batch(&changes.project(&columns)?, TableKind::Rows)?;
        let flags = deleted_flags(changes);
        for (row, (key, version)) in versions.of_rows(changes)?.into_iter().enumerate() {
            let is_delete = flags.is_valid(row) && flags.value(row);
            let print = unavailable_columns(changes, row)?.is_empty().then_some(prints[row]);
            let mut change = Last { version, partition, is_delete, print };
            match self.last.entry(key) {
                Entry::Vacant(first) => drop(first.insert(change)),
                Entry::Occupied(mut known) => {
                    if is_delete {
                        change.version = version.as_delete_after(Some(&known.get().version));
                    }
                    if change.version.supersedes(&known.get().version) {
                        known.insert(change);
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns its findings.
    pub fn compare(mut self) -> Result<Vec<String>> {
        let (mut equal, mut partly_equal, mut deleted, mut later) = (0, 0, 0, 0);
        let mut in_order: Vec<_> = self.last.into_iter().collect();
        in_order.sort_unstable_by_key(|(_, last)| (last.partition, last.version.offset));
        for (key, last) in in_order {
            let fault = |problem: &str| {
                let Last { partition, version: Version { offset, .. }, .. } = last;
                Fault(format!(
                    "Kafka's record at offset {offset} of partition {partition} is the last of its key, and {problem}"
                ))
            };
            match self.live.rows.remove(&key) {
                None if last.is_delete => deleted += 1,
                None => bail!(fault("the table has no row for it")),
                Some((version, print)) if version == last.version && !last.is_delete => {
                    ensure!(
                        last.print.is_none_or(|wanted| wanted == print),
                        fault("does not decode to the table's row")
                    );
                    *if last.print.is_some() { &mut equal } else { &mut partly_equal } += 1;
                }
                // Of two changes in different partitions with one timestamp, the table has whichever came last.
                Some((version, _)) if version != last.version && version.supersedes(&last.version) => later += 1,
                Some(_) if last.is_delete => bail!(fault("deletes it, but the table has a row for it")),
                Some(_) => bail!(fault("the table has an earlier row")),
            }
        }
        let unmatched = self.live.rows.len() as u64;
        ensure!(
            unmatched == 0 || !self.is_whole,
            Fault(format!("{} a key that Kafka never had", rows_have(unmatched)))
        );
        let found = format!(
            "{} found equal to the last record of its key, and {} deleted",
            counted(equal, "row"),
            counted(deleted, "key")
        );
        let others = [
            (partly_equal, "from the last record of its key, with values that it left out and that were not compared"),
            (later + unmatched, "from a record that Kafka no longer has as the last of its key, and not compared"),
        ];
        let others =
            others.iter().filter(|(rows, _)| *rows > 0).map(|(rows, fate)| format!("{} {fate}", counted(*rows, "row")));
        Ok([found].into_iter().chain(others).collect())
    }
}

fn rows_have(rows: u64) -> String {
    format!("{} {}", counted(rows, "row"), if rows == 1 { "has" } else { "have" })
}
