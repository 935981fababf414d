//! The last stage of an erase: it removes the files that the table no longer uses, without waiting for `delete_after`,
//! and waits for the workers to clear their disks. Every step can be repeated, so a new leader starts it over.

use std::sync::Arc;
use std::time::Duration;

use stoplog_model::command::{Command, EraseCommand, FilesCommand};
use stoplog_model::segment::TableKind;
use stoplog_model::state::{Erase, Stage, State, Supervisor};
use stoplog_model::{Code, Refusal, Seq};
use tokio::time::sleep;
use tracing::warn;

use super::RETRY_AFTER;
use super::removal::Removal;
use crate::consensus::Consensus;
use crate::refusals::warehouse_unavailable;

const LOOK_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Clearing<'a> {
    pub removal: &'a Removal,
    pub consensus: &'a Consensus,
}

/// The erases that wait to be cleared, each with the event that settled it.
fn settled(supervisor: &Supervisor) -> Vec<(Seq, Seq, Arc<Erase>)> {
    let table = &supervisor.table;
    let of = |(id, erase): (&Seq, &Arc<Erase>)| match erase.stage {
        Stage::Settled(seq) if !erase.has_files_to_search(table) => Some((*id, seq, erase.clone())),
        _ => None,
    };
    table.erasing.unfinished.iter().filter_map(of).collect()
}

impl Clearing<'_> {
    pub async fn run(self) {
        let supervised = &self.removal.supervised;
        let mut news = supervised.news.subscribe();
        loop {
            news.mark_unchanged();
            let (_, supervisor) = supervised.state().await;
            if settled(&supervisor).is_empty() {
                let _ = news.changed().await;
            } else if let Err(refusal) = self.clear(&supervisor).await {
                if refusal.code == Code::WarehouseUnavailable && self.removal.note_failure(refusal.clone()) {
                    warn!(error = %refusal, "cannot clear its files for an erase; trying on");
                }
                sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn clear(&self, supervisor: &Supervisor) -> Result<(), Refusal> {
        let through = supervisor.table.erasing.settled;
        let (state, shown) = self.await_table(through).await;
        let warehouse = self.removal.store.warehouse()?;
        let mut unreached = Vec::new();
        for kind in TableKind::ALL {
            match shown.has_outside_table() {
                true => unreached.extend(self.removal.sweep_beside_catalog(warehouse, &state, &shown, kind).await?),
                false => self.removal.sweep(warehouse, &state, &shown, kind).await?,
            }
        }
        self.delete_condemned().await?;
        let workers = self.await_workers(through).await;
        for (erase, settled, waiting) in settled(supervisor) {
            let spent = waiting.request().filter(|_| waiting.undecoded.is_empty());
            self.removal.store.remove_requests(self.consensus, spent).await?;
            let cleared =
                EraseCommand::NoteCleared { erase, settled, workers: workers.clone(), unreached: unreached.clone() };
            self.removal.decider.submit_as_leader(Command::Erase(supervisor.name().into(), cleared)).await?;
        }
        self.removal.supervised.soft_state.lock().archive_now.notify_one();
        Ok(())
    }

    /// Returns a state in which both tables, and their pointers, show the events up to `through`.
    async fn await_table(&self, through: Seq) -> (Arc<State>, Arc<Supervisor>) {
        let shows_it = |supervisor: &Supervisor, kind| {
            let files = supervisor.table.files(kind);
            let has_moved = files.is_claimed() || !supervisor.has_outside_table();
            has_moved && files.projected >= through.min(files.changed)
        };
        loop {
            let (state, supervisor) = self.removal.supervised.state().await;
            let is_shown = TableKind::ALL.into_iter().all(|kind| shows_it(&supervisor, kind));
            if is_shown && self.removal.wait_for_pointer(&supervisor).await {
                return (state, supervisor);
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Only once the events so far are archived, so that a restored cluster never refers to a deleted file.
    async fn delete_condemned(&self) -> Result<(), Refusal> {
        let supervised = &self.removal.supervised;
        let (state, supervisor) = supervised.state().await;
        // A failing archive is shown in the cluster's status, and the erase waits for it.
        while supervised.await_archive(state.head.seq).await.is_err() {
            sleep(LOOK_EVERY).await;
        }
        let paths: Vec<_> = supervisor.table.condemned.keys().cloned().collect();
        self.removal.store.warehouse()?.delete(&paths).await.map_err(warehouse_unavailable)?;
        let deleted = FilesCommand::NoteDeleted { through: state.head.seq };
        self.removal.decider.submit_as_leader(supervised.files_command(deleted)).await
    }

    /// A worker carries out the scrubs in an answer before it polls as of that answer's event.
    async fn await_workers(&self, through: Seq) -> Vec<String> {
        let supervised = &self.removal.supervised;
        loop {
            let (state, _) = supervised.state().await;
            let all_have_seen = {
                let soft_state = supervised.soft_state.lock();
                state.workers.iter().all(|(name, worker)| soft_state.has_seen(name, worker.incarnation, through))
            };
            if all_have_seen {
                return state.workers.keys().cloned().collect();
            }
            sleep(LOOK_EVERY).await;
        }
    }
}
