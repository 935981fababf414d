//! Checks a table in an outside catalog against the ledger.
//!
//! The files that no other writer has touched are checked as any others are. Of the rest, only the coordinates are read:
//! other writers may delete and change rows, but no record may be there twice.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use arrow_array::RecordBatch;
use stoplog_catalog::Lineage;
use stoplog_model::schema::Schema;
use stoplog_model::segment::{TableKind, file_name};
use stoplog_model::wording::counted;
use stoplog_model::{Offset, Seq};
use stoplog_warehouse::TableFile;
use tempfile::TempDir;

use super::fan_in::topic_runs;
use super::files::Tallies;
use super::holdings::{Holdings, coordinates};
use super::ledger::{LaneId, Ledger};
use crate::table_files::OutsideFiles;
use crate::{Fault, SegmentCopies, TableFiles};

/// How many of the files that were last replaced are remembered. A snapshot that was read a moment ago may have them.
const REPLACED_MAX: usize = 100_000;

/// What a ledger keeps of tables that other writers share.
#[derive(Default)]
pub struct Shared {
    pub uuids: BTreeMap<TableKind, String>,
    /// Records in the files that have left the ledger through no doing of Stoplog's.
    pub released_records: u64,
    /// Files of the ledger's that another writer has touched since the log's last word on them.
    pub disturbed: BTreeSet<String>,
    /// File names, by the event that removed them.
    replaced: BTreeSet<(Seq, String)>,
}

impl Shared {
    pub fn note_replaced(&mut self, paths: &[String], seq: Seq) {
        let names = paths.iter().filter(|_| !self.uuids.is_empty()).map(|path| (seq, file_name(path).to_owned()));
        self.replaced.extend(names);
        while self.replaced.len() > REPLACED_MAX {
            self.replaced.pop_first();
        }
    }
}

/// The files of both tables' snapshots that the ledger does not vouch for.
#[derive(Default)]
pub struct Untracked {
    files: Vec<(TableKind, TableFile)>,
    /// A rewrite waits to be committed, and its output may repeat what another writer has just made of its inputs.
    is_rewriting: bool,
}

impl Untracked {
    /// Also tells `ledger` which of its files are no longer whole in the table. It has been read since `tables` were.
    pub async fn find(tables: &TableFiles, ledger: &mut Ledger) -> Result<Self> {
        let mut untracked = Self::default();
        for kind in TableKind::ALL {
            if let Some(table) = tables.outside_table(kind) {
                untracked.sort_out(kind, table, ledger).await?;
            }
        }
        Ok(untracked)
    }

    async fn sort_out(&mut self, kind: TableKind, table: &OutsideFiles, ledger: &mut Ledger) -> Result<()> {
        let is_own_snapshot = check_lineage(table)?;
        let (through, shared) = (table.through(), &ledger.shared);
        let leaving: BTreeSet<_> =
            shared.replaced.range((through + 1, String::new())..).map(|(_, name)| name.as_str()).collect();
        let committed = ledger.files.iter().filter(|(_, file)| file.table == kind && file.added <= through);
        let mut unseen: BTreeMap<_, _> = committed.map(|(path, _)| (file_name(path), path.clone())).collect();
        self.is_rewriting |= !leaving.is_empty();
        for file in table.contents().await? {
            let name = file_name(&file.location);
            let is_vouched_for =
                leaving.contains(name) || (!file.has_foreign_deletes() && unseen.remove(name).is_some());
            if !is_vouched_for {
                self.files.push((kind, file));
            }
        }
        let disturbed: Vec<_> = unseen.into_values().collect();
        // Before each commit, the leader records all that other writers have done.
        if let Some(path) = disturbed.first().filter(|_| is_own_snapshot) {
            bail!(Fault(format!("{} was committed, and the table's current snapshot lacks it", file_name(path))));
        }
        ledger.excuse_files(disturbed);
        Ok(())
    }

    /// Returns its findings. `tallies` are of the files that `ledger` has.
    pub async fn check(
        &self,
        tables: &TableFiles,
        ledger: &Ledger,
        schema: &Schema,
        tallies: &Tallies<'_>,
    ) -> Result<Vec<String>> {
        let (mut others, mut own_rows, mut foreign_rows) = (BTreeMap::<_, Holdings>::new(), 0, 0);
        let is_exact = !self.is_rewriting && self.files.iter().all(|(_, file)| !file.has_other_deletes);
        for (kind, file) in &self.files {
            let Some(table) = tables.outside_table(*kind).filter(|_| file.is_parquet) else {
                foreign_rows += file.rows;
                continue;
            };
            let schema = Arc::new(if *kind == TableKind::Rows { schema.clone() } else { schema.of_dead_letters() });
            for batch in live_coordinates(table, file, &schema).await? {
                for (topic, run) in topic_runs(&batch, &schema) {
                    let topic = topic.map(String::from);
                    let (tally, seen) = (tallies.get(&topic), others.entry(topic).or_default());
                    for (lane, offset) in coordinates(&run, &schema) {
                        match tally.filter(|tally| tally.ledger.has_published(lane, offset)) {
                            None => foreign_rows += 1,
                            Some(tally)
                                if !tally.holdings.has(lane, *kind, offset) && seen.insert(lane, *kind, offset) =>
                            {
                                own_rows += 1;
                            }
                            Some(_) => ensure!(!is_exact, duplicate(file, lane, offset)),
                        }
                    }
                }
            }
        }
        let once = if is_exact { "each once" } else { "where duplicates could not be ruled out" };
        let findings = [
            (own_rows, format!("in files that another writer has written or changed, {once}")),
            (ledger.shared.released_records.saturating_sub(own_rows), "removed by another writer".into()),
            (foreign_rows, "added by another writer".into()),
        ];
        let findings = findings.into_iter().filter(|(rows, _)| *rows > 0);
        Ok(findings.map(|(rows, fate)| format!("{} {fate}", counted(rows, "row"))).collect())
    }
}

/// Whether the table's current snapshot is that of its watermark.
fn check_lineage(table: &OutsideFiles) -> Result<bool, Fault> {
    let metadata = table.metadata();
    let Some(watermark) = metadata.watermark() else { return Ok(false) };
    match metadata.lineage(&watermark) {
        Lineage::Descends => Ok(metadata.main().is_some_and(|main| main.snapshot_id == watermark.snapshot_id)),
        Lineage::RolledBack => Err(Fault("its table was rolled back past Stoplog's last commit".into())),
        Lineage::Replaced => Err(Fault("its table was replaced".into())),
    }
}

async fn live_coordinates(table: &OutsideFiles, file: &TableFile, schema: &Arc<Schema>) -> Result<Vec<RecordBatch>> {
    let scratch = TempDir::with_prefix("stoplog-verify-")?;
    let copies = SegmentCopies::in_directory(scratch.path().join("copies"));
    let keep = |batches: &mut Vec<_>, batch: &RecordBatch| {
        batches.push(batch.clone());
        Ok(())
    };
    Ok(table.fold_live_rows(&copies, file, schema.clone(), Vec::new(), keep).await?)
}

fn duplicate(file: &TableFile, (epoch, partition): LaneId, offset: Offset) -> Fault {
    let location = &file.location;
    Fault(format!("{location} holds offset {offset} of partition {partition} in epoch {epoch}, which is a duplicate"))
}
