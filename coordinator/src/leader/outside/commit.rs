//! Commits what a table lacks, as one snapshot.

use std::sync::Arc;
use std::time::Duration;

use stoplog_catalog::Commit;
use stoplog_model::command::OutsideCommand;
use stoplog_model::protocol::Wait;
use stoplog_model::schema::Layout;
use stoplog_model::segment::{Segment, TableChange, TableKind};
use stoplog_model::state::{Files, Home, Watermark};
use stoplog_model::{Epoch, Seq, Time};
use stoplog_warehouse::{NewSnapshot, TableStore, WrittenSnapshot};
use tokio::time::Instant;

use super::setback::{Fault, Setback};
use super::{Look, Memory, OutsideDuties};

/// After this long its files are checked and its manifests written anew, since other writers remove old orphans.
const PREPARED_FOR_MAX: Duration = Duration::from_secs(5 * 60);

/// A commit whose manifests are written. While the table stays as it was, a failing catalog costs no further files.
#[derive(Clone)]
pub(super) struct Prepared {
    /// The version of the table that it was made from.
    base: (String, Option<i64>, i64),
    since: Instant,
    commit: Commit,
    watermark: Watermark,
    complete_through: Option<(Epoch, Time)>,
}

/// The changes that the next snapshot makes.
struct Batch {
    changes: Vec<Arc<TableChange>>,
    /// The last event that the table shows with them.
    through: Seq,
    /// Whether the table then has every row that is published.
    has_all_rows: bool,
}

impl Batch {
    /// An incremental reader passes over a snapshot that rewrites rows, so new rows never share one with a rewrite.
    /// A keyed table takes all at once, since its snapshots say which records they cover.
    fn next(files: &Files, is_keyed: bool) -> Self {
        let waiting: Vec<_> = files.unprojected.iter().cloned().collect();
        let belong_together = |(seq, change): &(Seq, Arc<TableChange>), (next_seq, next): &(Seq, Arc<TableChange>)| {
            is_keyed || seq == next_seq || (change.removed.is_empty() && next.removed.is_empty())
        };
        let taken = waiting.chunk_by(belong_together).next().unwrap_or_default();
        let rest = &waiting[taken.len()..];
        Self {
            changes: taken.iter().map(|(_, change)| change.clone()).collect(),
            through: taken.last().filter(|_| !rest.is_empty()).map_or(files.changed, |(seq, _)| *seq),
            has_all_rows: rest.iter().all(|(_, change)| change.same_rows),
        }
    }
}

impl Look {
    fn base(&self) -> (String, Option<i64>, i64) {
        let metadata = &self.loaded.metadata;
        let main = metadata.main().map(|main| main.snapshot_id);
        (self.loaded.metadata_location.clone(), main, metadata.last_sequence_number)
    }
}

impl OutsideDuties {
    pub(super) async fn commit(&self, look: &Look, memory: &mut Memory) -> Result<(), Setback> {
        let still_holds =
            |prepared: &Prepared| prepared.base == look.base() && prepared.since.elapsed() < PREPARED_FOR_MAX;
        let prepared = match memory.prepared.take().filter(still_holds) {
            Some(prepared) => prepared,
            None => self.prepare(look).await?,
        };
        memory.prepared = Some(prepared.clone());
        let Prepared { commit, watermark, complete_through, .. } = prepared;
        let committed = look.catalog.commit(&look.supervisor.spec.identifier(look.kind), &commit).await?;
        (memory.prepared, memory.intact) = (None, Some(watermark.snapshot_id));
        let metadata = committed.metadata_location;
        self.record(OutsideCommand::NoteCommitted { table: look.kind, watermark, metadata, complete_through }).await
    }

    async fn prepare(&self, look: &Look) -> Result<Prepared, Setback> {
        let (supervisor, metadata) = (&look.supervisor, &look.loaded.metadata);
        let batch = Batch::next(look.files(), look.is_keyed());
        let event = self.event(batch.through).await?;
        let complete_through = self.complete_through(look).filter(|_| batch.has_all_rows);
        // A table must never be ahead of the log that a cluster can be restored from.
        let (written, archived) = futures::join!(
            self.write_snapshot(look, &batch, complete_through),
            self.supervised.await_archive(supervisor.changed.max(look.files().changed))
        );
        archived
            .map_err(|error| Setback::Failing(Wait::Warehouse, format!("a commit waits for the archive: {error}")))?;
        let written = written?;
        let watermark = Watermark {
            supervisor: supervisor.table.writer(),
            event,
            snapshot_id: written.snapshot_id,
            sequence_number: metadata.last_sequence_number + 1,
        };
        // A clock that is ahead would expire snapshots early, and put the table's time beyond other writers'.
        let now = self.supervised.steady_time(self.host.now()).min(self.host.now());
        let mut commit = Commit::of_snapshot(metadata, &written, &watermark, now);
        if supervisor.spec.has_upkeep() {
            commit.expire(&metadata.expired_snapshots(now, supervisor.spec.table.keep_snapshots.0));
        }
        let complete_through = complete_through.map(|time| (supervisor.source.epoch, time));
        Ok(Prepared { base: look.base(), since: Instant::now(), commit, watermark, complete_through })
    }

    fn complete_through(&self, look: &Look) -> Option<Time> {
        let now = self.host.now();
        let recorded = look.files().complete_through.filter(|time| !time.is_far_after(now));
        let state = self.supervised.history.state();
        self.supervised.soft_state.lock().complete_through(&state, &look.supervisor, now).max(recorded)
    }

    async fn write_snapshot(
        &self,
        look: &Look,
        batch: &Batch,
        complete_through: Option<Time>,
    ) -> Result<WrittenSnapshot, Setback> {
        let (store, metadata, table) = (self.store_of(look).await?, &look.loaded.metadata, &look.supervisor.table);
        let (schema, layouts) = match look.kind {
            TableKind::Rows => (table.schema.clone(), table.layouts.to_vec()),
            TableKind::DeadLetters => (Arc::new(table.schema.of_dead_letters()), vec![Layout::default()]),
        };
        let offsets = look.supervisor.shown_offsets();
        let snapshot = NewSnapshot {
            cluster: self.consensus.cluster().unwrap_or_default(),
            nonce: self.host.random(),
            parent: metadata.main().map(|main| (main.snapshot_id, main.manifest_list.as_str(), &main.summary)),
            sequence_number: metadata.last_sequence_number + 1,
            next_row_id: metadata.next_row_id(),
            schema: &schema,
            specs: metadata.specs_for(&layouts, &schema),
            changes: &batch.changes,
            seq: batch.through,
            offsets: batch.has_all_rows.then_some(&offsets),
            complete_through,
        };
        match store.write_snapshot(&snapshot).await {
            Err(error) if error.is_not_found() => {}
            written => return Ok(written?),
        }
        let added = batch.changes.iter().flat_map(|change| change.added.clone()).collect();
        if let Some(missing) = self.bring_home(&store, added).await?.first() {
            return Err(look.fault(Fault::FileMissing(store.home.location(&Home::path_of(&missing.path)))));
        }
        Ok(store.write_snapshot(&snapshot).await?)
    }

    /// Copies the segments that were written before their table moved. Returns those that are nowhere.
    pub(super) async fn bring_home(&self, store: &TableStore, segments: Vec<Segment>) -> Result<Vec<Segment>, Setback> {
        let mut missing = Vec::new();
        for segment in store.lacking(segments).await? {
            if !store.copy_from(self.store.warehouse()?, &segment).await? {
                missing.push(segment);
            }
        }
        Ok(missing)
    }
}
