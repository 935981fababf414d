//! Removes a table's unused files. It runs beside the table's commits, and neither waits for the other.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use stoplog_host::Host;
use stoplog_model::command::FilesCommand;
use stoplog_model::segment::{FileKind, TableKind};
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{CONDEMNED_PER_EVENT_MAX, Refusal, Seq, Sweep};
use stoplog_warehouse::Warehouse;
use tokio::time::{Instant, sleep, timeout};

use super::supervised::Supervised;
use crate::decider::Decider;
use crate::refusals::warehouse_unavailable;
use crate::store::Store;

const ROUND_EVERY_MIN: Duration = Duration::from_secs(1);
const ROUND_EVERY_MAX: Duration = Duration::from_secs(5 * 60);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const POINTER_WAIT: Duration = Duration::from_secs(2);

/// A sweep lists every file, so the next waits this long for each. A table of any size then costs the leader the same.
const SWEEP_REST_PER_SEGMENT: Duration = Duration::from_millis(1);

pub(super) struct Removal {
    pub supervised: Supervised,
    pub decider: Decider,
    pub store: Arc<Store>,
    pub host: Arc<dyn Host>,
    /// Why the last round failed.
    pub failure: Mutex<Option<Refusal>>,
}

/// How far a removal has come.
pub(super) struct Rounds {
    last_at: Instant,
    swept_at: Instant,
    /// The supervisor's event as of which the last sweep found all that was unused.
    pub swept_through: Seq,
}

impl Rounds {
    pub fn from_now() -> Self {
        Self { last_at: Instant::now(), swept_at: Instant::now(), swept_through: 0 }
    }
}

fn round_every(supervisor: &Supervisor) -> Duration {
    (supervisor.spec.table.delete_after.0 / 4).clamp(ROUND_EVERY_MIN, ROUND_EVERY_MAX)
}

impl Removal {
    pub async fn run(&self) {
        let (mut news, mut rounds) = (self.supervised.news.subscribe(), Rounds::from_now());
        loop {
            self.take_round_if_due(&mut rounds).await;
            if self.failure().is_some() {
                sleep(RETRY_AFTER).await;
                continue;
            }
            let every = round_every(&self.supervised.state().await.1);
            let has_new_period = async {
                while round_every(&self.supervised.state().await.1) == every && news.changed().await.is_ok() {}
            };
            let _ = timeout(every.saturating_sub(rounds.last_at.elapsed()), has_new_period).await;
        }
    }

    pub fn failure(&self) -> Option<Refusal> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Shows a failure in the supervisor's status until the next round, and says whether it is news.
    pub fn note_failure(&self, refusal: Refusal) -> bool {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).replace(refusal).is_none()
    }

    pub async fn take_round_if_due(&self, rounds: &mut Rounds) {
        let (_, supervisor) = self.supervised.state().await;
        if rounds.last_at.elapsed() < round_every(&supervisor) && self.failure().is_none() {
            return;
        }
        let failure = self.take_round(rounds, &supervisor).await.err();
        rounds.last_at = Instant::now();
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = failure;
    }

    async fn take_round(&self, rounds: &mut Rounds, supervisor: &Supervisor) -> Result<(), Refusal> {
        let warehouse = self.store.warehouse()?;
        let deleted = self.delete_condemned(warehouse, supervisor).await;
        let (state, supervisor) = self.supervised.state().await;
        let rest = SWEEP_REST_PER_SEGMENT * supervisor.table.segment_count() as u32;
        if rounds.swept_through != supervisor.changed && rounds.swept_at.elapsed() >= rest {
            rounds.swept_at = Instant::now();
            // A reader of a trailing pointer needs files that the log's version has let go.
            if timeout(POINTER_WAIT, self.wait_for_pointer(&supervisor)).await == Ok(true) {
                for kind in TableKind::ALL {
                    self.sweep(warehouse, &state, &supervisor, kind).await?;
                }
                rounds.swept_through = supervisor.changed;
            }
        }
        deleted
    }

    /// Returns once the tables' pointers name these versions or later ones. False if the table has since moved to a
    /// catalog instead: its pointer still needs older files, so nothing may be swept as of `supervisor`.
    pub async fn wait_for_pointer(&self, supervisor: &Supervisor) -> bool {
        let mut news = self.supervised.news.subscribe();
        // The pointer of a table that moves to a catalog stays where it is.
        while !self.is_pointed(supervisor) && !self.supervised.state().await.1.has_outside_table() {
            let _ = news.changed().await;
        }
        self.is_pointed(supervisor) || supervisor.has_outside_table()
    }

    fn is_pointed(&self, supervisor: &Supervisor) -> bool {
        self.supervised.with_soft_state(|soft| soft.is_pointed(supervisor))
    }

    /// Condemns the unused files of a table in Stoplog's own catalog.
    pub async fn sweep(
        &self,
        warehouse: &Warehouse,
        state: &State,
        supervisor: &Supervisor,
        kind: TableKind,
    ) -> Result<(), Refusal> {
        let (files, directory) = (supervisor.table.files(kind), supervisor.table.directory(kind));
        // What a table leaves behind when it moves to an outside catalog is not swept.
        let Some(metadata) = files.metadata.as_ref().filter(|_| !supervisor.has_outside_table()) else { return Ok(()) };
        let sweep = Sweep::of(state, &supervisor.table, kind);
        let may_be_unused = |path: &str| sweep.may_be_unused(path);
        let paths = warehouse.unreferenced_among(&directory, files.version, metadata, &may_be_unused).await;
        let paths = paths.map_err(warehouse_unavailable)?;
        self.condemn(&sweep, &paths).await?;
        let left = warehouse.remove_staging(&directory, |path| sweep.is_writer_over(path)).await;
        left.and(warehouse.remove_staged_hints(&directory).await).map_err(warehouse_unavailable)
    }

    /// As [`Self::sweep`] for a table in an outside catalog, which keeps only the files that no snapshot lists in the
    /// cluster's warehouse. Returns, in words, what else lies there because the table has moved.
    pub async fn sweep_beside_catalog(
        &self,
        warehouse: &Warehouse,
        state: &State,
        supervisor: &Supervisor,
        kind: TableKind,
    ) -> Result<Option<String>, Refusal> {
        let directory = supervisor.table.directory(kind);
        let sweep = Sweep::of(state, &supervisor.table, kind);
        let paths = warehouse.list(&directory, None).await.map_err(warehouse_unavailable)?;
        let (left_behind, own): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| FileKind::of(path).is_in_snapshots());
        self.condemn(&sweep, &own).await?;
        warehouse.remove_staging(&directory, |path| sweep.is_writer_over(path)).await.map_err(warehouse_unavailable)?;
        let location = warehouse.location(&directory);
        Ok((!left_behind.is_empty()).then(|| format!("{location}, which the table left when it moved; remove it")))
    }

    /// Condemns those of the `unreferenced` files that `sweep` finds unused.
    async fn condemn(&self, sweep: &Sweep<'_>, unreferenced: &[String]) -> Result<(), Refusal> {
        for paths in unreferenced.chunks(CONDEMNED_PER_EVENT_MAX) {
            let condemn = FilesCommand::CondemnUnused(sweep.unused(paths.to_vec()));
            self.decider.submit_as_leader(self.supervised.files_command(condemn)).await?;
        }
        Ok(())
    }

    /// Only once the condemning event is archived, so that a restored cluster never refers to a deleted file.
    async fn delete_condemned(&self, warehouse: &Warehouse, supervisor: &Supervisor) -> Result<(), Refusal> {
        let archived = self.supervised.soft_state.lock().archived;
        let steady_now = self.supervised.steady_time(self.host.now());
        let before = steady_now - supervisor.spec.table.delete_after.0;
        let condemned = &supervisor.table.condemned;
        let due = condemned.values().filter(|condemned| condemned.seq <= archived && condemned.time <= before);
        if let Some(through) = due.map(|condemned| condemned.seq).max() {
            // What was condemned earlier in the log is due too, whatever a wrong clock has stamped on it.
            let earlier = condemned.iter().filter(|(_, condemned)| condemned.seq <= through);
            let paths: Vec<_> = earlier.map(|(path, _)| path.clone()).collect();
            warehouse.delete(&paths).await.map_err(warehouse_unavailable)?;
            self.decider.act(self.supervised.files_command(FilesCommand::NoteDeleted { through })).await;
        }
        Ok(())
    }
}
