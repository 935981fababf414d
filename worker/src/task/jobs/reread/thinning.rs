//! Writes a reread's thinned files anew, without the records that it replaces or that a later epoch doubles.

use std::path::Path;
use std::sync::Arc;

use roaring::RoaringBitmap;
use stoplog_model::CountedSpan;
use stoplog_model::reread::{Plan, Purpose, Replacement, Rereading};
use stoplog_model::segment::TableKind;
use stoplog_warehouse::{LocalSegment, merge_live_rows};

use super::places::{Held, Places, Row};
use crate::task::Task;
use crate::task::jobs::discard_copy;

/// Which records leave, and how many have so far.
pub(super) struct Thinning {
    plan: Arc<Plan>,
    held: Arc<Held>,
    /// The records that Kafka gave. The rows of any other stay, since nothing could take their place.
    read: Places,
    /// The records that have lost a row, which tells the extra rows of a split one.
    with_rows: Places,
    /// For each stretch of the plan's scope.
    counts: Vec<CountedSpan>,
}

enum Thinned {
    Untouched,
    Emptied,
    To(LocalSegment),
}

impl Thinning {
    pub fn new(plan: Arc<Plan>, held: Arc<Held>, read: Places) -> Self {
        let spans = plan.scope.iter().map(|stretch| stretch.span);
        let counts = spans.map(|span| CountedSpan { end: span.end, ..CountedSpan::empty_at(span.start) }).collect();
        Self { plan, held, read, with_rows: Places::default(), counts }
    }

    /// Counts the row if it is to leave, and says whether it is.
    fn removes(&mut self, kind: TableKind, row: &Row) -> bool {
        let Some(stretch) = self.plan.position_of(row.lane, row.offset) else { return false };
        let leaves = match self.plan.purpose {
            Purpose::Deduplicate => self.held.doubles(kind, row),
            Purpose::Reprocess | Purpose::Repair => self.read.contains(row.lane, row.offset),
        };
        let counts = &mut self.counts[stretch];
        match kind {
            _ if !leaves => {}
            TableKind::DeadLetters => counts.dead_letters += 1,
            TableKind::Rows => {
                counts.rows += 1;
                counts.extra_rows += u64::from(!self.with_rows.insert(row.lane, row.offset));
            }
        }
        leaves
    }

    /// It removes `copy`.
    fn thin(&mut self, task: &Task, copy: &Path, kind: TableKind) -> Result<Thinned, String> {
        let (mut leaving, mut rows) = (RoaringBitmap::new(), 0);
        task.visit_rows(copy, kind, |row| {
            if self.removes(kind, row) {
                leaving.insert(rows);
            }
            rows += 1;
        })?;
        let thinned = match leaving.len() {
            0 => Thinned::Untouched,
            all if all == u64::from(rows) => Thinned::Emptied,
            _ => {
                let (output, schema) = (task.directory.join("remnant.parquet"), task.schema_of(kind));
                let memory = task.memory_budget().files;
                let remnant =
                    merge_live_rows(&[(copy.into(), leaving)], &output, &schema, memory, &mut || task.go_on());
                Thinned::To(remnant.map_err(|error| error.to_string())?)
            }
        };
        discard_copy(copy);
        Ok(thinned)
    }
}

impl Task {
    /// Adds the files that it changes to `replacement`. Returns what has left each stretch of the plan's scope.
    pub(super) async fn thin_files(
        self: &Arc<Self>,
        duty: &Rereading,
        mut thinning: Thinning,
        replacement: &mut Replacement,
    ) -> Result<Vec<CountedSpan>, String> {
        for segment in &duty.thinned {
            let kind = TableKind::of(&segment.path);
            let copy = self.download(std::slice::from_ref(segment)).await?.remove(0);
            let thin = move |task: &Task| thinning.thin(task, &copy, kind).map(|thinned| (thinning, thinned));
            let (returned, thinned) = self.run_once(thin).await;
            thinning = returned;
            match thinned {
                Thinned::Untouched => continue,
                Thinned::Emptied => {}
                Thinned::To(local) => {
                    replacement.remnants.insert(segment.path.clone(), self.upload_in_place_of(segment, &local).await?);
                }
            }
            replacement.removed.push(segment.path.clone());
        }
        Ok(thinning.counts)
    }
}
