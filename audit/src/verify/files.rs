//! Checks a supervisor's current files against its ledger.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use arrow_array::RecordBatch;
use futures::{StreamExt, stream};
use roaring::RoaringBitmap;
use stoplog_model::schema::Schema;
use stoplog_model::segment::{Segment, TableKind};
use stoplog_model::wording::{count, counted};
use stoplog_model::{Hash, Seq};
use stoplog_warehouse::{Warehouse, read_position_deletes, read_segment, rows_at};
use tempfile::NamedTempFile;

use super::fan_in::topic_runs;
use super::holdings::{Held, Holdings, coordinates};
use super::keyed::LiveRows;
use super::ledger::{File, Ledger};
use super::topic::Comparison;
use super::{about, fingerprint};
use crate::{Fault, Progress, TableFiles};

const DOWNLOADS_AHEAD: usize = 4;

/// Offsets are packed into runs after this many rows, so that a whole partition takes a few bytes.
const PACK_EVERY_ROWS: u64 = 1 << 24;

#[derive(Debug, thiserror::Error)]
#[error("{location}, added by event {added}, is missing")]
pub struct Missing {
    pub path: String,
    location: String,
    added: Seq,
}

/// What the files hold of one topic.
pub struct Tally<'a> {
    pub ledger: &'a Ledger,
    pub holdings: Holdings,
    /// With this, it also notes what each row holds.
    pub comparison: Option<Comparison<'a>>,
}

/// By `_topic`, or under None in a table of one topic.
pub type Tallies<'a> = BTreeMap<Option<String>, Tally<'a>>;

/// `ledger` is the one that has the table's files. `live` is for a keyed table.
pub async fn check(
    tables: &TableFiles,
    ledger: &Ledger,
    schema: &Schema,
    tallies: &mut Tallies<'_>,
    mut live: Option<&mut LiveRows>,
    progress: Progress,
) -> Result<()> {
    let fetch =
        |file: &File| tokio::spawn(download(tables.find(&file.segment.path), file.segment.path.clone(), file.added));
    let files = ledger.files_to_check();
    let mut copies = stream::iter(files.clone()).map(fetch).buffered(DOWNLOADS_AHEAD);
    let mut meter = (progress.meter)("checking files", Some(files.len() as u64));
    let (mut unpacked, letters) = (0, schema.of_dead_letters());
    let compares = live.is_some() || tallies.values().any(|tally| tally.comparison.is_some());
    for file in files {
        let (copy, checksum) = copies.next().await.expect("there is a download for each file")??;
        let location = tables.location(&file.segment.path);
        let fault = |problem| Fault(format!("{location}, added by event {}, {problem}", file.added));
        check_bytes(&file.segment, copy.as_file().metadata()?.len(), checksum).map_err(fault)?;
        let schema = if file.table == TableKind::Rows { schema } else { &letters };
        let deleted = deleted_positions(tables, file).await?;
        let mut rows = 0;
        for batch in batches(copy.path(), schema, compares).map_err(fault)? {
            let mut batch = batch.map_err(fault)?;
            let first = rows as u32;
            rows += batch.num_rows() as u64;
            if let Some(live) = live.as_mut().filter(|_| file.table == TableKind::Rows) {
                batch = rows_at(&batch, first, |row| !deleted.contains(row))?;
                ensure!(live.add(&batch)?, fault("holds a row whose key has another".into()));
            }
            for (topic, run) in topic_runs(&batch, schema) {
                let foreign =
                    || fault(format!("holds rows of the topic {:?}, which was never read", topic.unwrap_or_default()));
                let tally = tallies.get_mut(&topic.map(String::from)).ok_or_else(foreign)?;
                tally.holdings.add(&run, schema, file.table, tally.ledger).map_err(fault)?;
                if file.table == TableKind::Rows
                    && let Some(((_, partition), offset)) = tally.ledger.erasures.find_returned(&run, schema)?
                {
                    bail!(fault(format!("holds offset {offset} of partition {partition}, which was erased")));
                }
                if let Some(comparison) = &mut tally.comparison {
                    let prints = coordinates(&run, schema).zip(fingerprint::of_batch(&run, file.table)?);
                    comparison.prints.note(prints, schema.item_column().is_some())?;
                }
            }
        }
        ensure!(rows == file.segment.rows, fault(format!("holds {rows} rows, and should hold {}", file.segment.rows)));
        unpacked += rows;
        if unpacked > PACK_EVERY_ROWS {
            tallies.values_mut().flat_map(|tally| tally.holdings.0.values_mut()).for_each(Held::pack);
            unpacked = 0;
        }
        meter(1);
    }
    for (topic, Tally { ledger, holdings, .. }) in tallies {
        holdings.check_counts(ledger).map_err(|problem| Fault(about(topic.as_deref(), &problem)))?;
    }
    Ok(())
}

async fn deleted_positions(tables: &TableFiles, file: &File) -> Result<RoaringBitmap> {
    let Some((deletes, added)) = &file.deletes else { return Ok(RoaringBitmap::new()) };
    let (copy, checksum) = download(tables.find(&deletes.path), deletes.path.clone(), *added).await?;
    let fault = |problem| Fault(format!("{}, added by event {added}, {problem}", tables.location(&deletes.path)));
    check_bytes(deletes, copy.as_file().metadata()?.len(), checksum).map_err(fault)?;
    let positions = read_position_deletes(copy.path())?;
    let are_of_file = positions.max().is_some_and(|last| u64::from(last) < file.segment.rows);
    ensure!(
        are_of_file && positions.len() == deletes.rows,
        fault(format!("should name {} rows of its file", deletes.rows))
    );
    Ok(positions)
}

async fn download((store, there): (Warehouse, String), path: String, added: Seq) -> Result<(NamedTempFile, Hash)> {
    let copy = NamedTempFile::with_prefix("stoplog-verify-")?;
    match store.download(&there, copy.path()).await {
        Err(error) if error.is_not_found() => bail!(Missing { location: store.location(&there), path, added }),
        checksum => Ok((copy, checksum?)),
    }
}

fn check_bytes(segment: &Segment, bytes: u64, checksum: Hash) -> Result<(), String> {
    if bytes != segment.bytes {
        Err(format!("was altered: it has {bytes} bytes, and should have {}", segment.bytes))
    } else if checksum != segment.checksum {
        Err(format!("was altered: its checksum is {checksum}, and should be {}", segment.checksum))
    } else {
        Ok(())
    }
}

fn batches(
    file: &Path,
    schema: &Schema,
    whole: bool,
) -> Result<impl Iterator<Item = Result<RecordBatch, String>> + use<>, String> {
    let unreadable = |error: stoplog_warehouse::Error| format!("is not a file of this table: {error}");
    let item = schema.item_column().map(|field| field.name.as_str());
    let places: Vec<_> = schema.place_columns().into_iter().chain(item).collect();
    let batches = read_segment(file, schema, (!whole).then_some(&places)).map_err(unreadable)?;
    Ok(batches.map(move |batch| batch.map_err(unreadable)))
}

/// Of all the topics of the table whose files `ledger` has.
pub fn describe(tallies: &Tallies, ledger: &Ledger) -> String {
    let lanes = || tallies.values().flat_map(|tally| tally.holdings.0.values());
    let lost = Some(ledger.absences.lost_records).filter(|records| *records > 0);
    let expired = Some(ledger.expired_rows).filter(|rows| *rows > 0);
    format!(
        "{} intact, with {} and {}, each once{}{}",
        counted(ledger.files_to_check().len() as u64, "file"),
        counted(lanes().map(Held::row_count).sum(), "row"),
        counted(lanes().map(|held| held.dead_letters.len()).sum(), "dead letter"),
        expired.map(|rows| format!("; `retain` has dropped {} more", count(rows))).unwrap_or_default(),
        lost.map(|records| format!("; {} lost with damaged files", counted(records, "record"))).unwrap_or_default(),
    )
}
