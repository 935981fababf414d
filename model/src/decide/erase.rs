//! Requests for an erase or a discard, the judging of what their jobs found, and their ends.

use std::collections::BTreeSet;

use super::publish::invalid;
use super::{Decision, REASON_BYTES_MAX};
use crate::command::EraseCommand;
use crate::erase::{EraseState, Findings, Receipt, Removal, Target};
use crate::event::{Event, Outcome, Work};
use crate::segment::{FileKind, TableKind};
use crate::state::{Stage, Supervisor, Table, Task};
use crate::wording::counted;
use crate::{Code, Refusal, Seq};

const UNFINISHED_MAX: usize = 100;

impl Decision<'_> {
    /// A request about a fan-in's child is for its parent's table, and covers the child's topic alone.
    pub(super) fn run_for_erase(&mut self, name: &str, command: &EraseCommand) -> Result<(), Refusal> {
        self.require_format(2, "an erase or a discard")?;
        let named = self.state.single_table(name)?;
        let owner = self.supervisor(named.table_owner());
        match command {
            EraseCommand::Request(target) => self.request_erase(&named, target),
            EraseCommand::Cancel(id) => self.cancel_erase(&owner.table, *id),
            EraseCommand::NoteCleared { erase, settled, workers, unreached } => {
                self.note_cleared(&owner, *erase, *settled, workers, unreached)
            }
        }
    }

    fn request_erase(&mut self, named: &Supervisor, target: &Target) -> Result<(), Refusal> {
        let name = named.table_owner();
        if named.table.erasing.unfinished.len() >= UNFINISHED_MAX {
            return Err(Code::Conflict.because(format!(
                "{name} has {UNFINISHED_MAX} unfinished erases, which is the most; `stoplog erase {name} --list` shows \
                 them. One condition can name many values, with `in (...)`"
            )));
        }
        if let Target::DeadLetters(filter) = target
            && filter.reason.as_ref().is_some_and(|reason| reason.len() > REASON_BYTES_MAX)
        {
            return Err(Code::BadRequest.because(format!("no reason is longer than {REASON_BYTES_MAX} bytes")));
        }
        self.emit(name, Event::EraseRequested { target: target.clone(), covers: self.state.covers(named) });
        Ok(())
    }

    fn cancel_erase(&mut self, table: &Table, id: Seq) -> Result<(), Refusal> {
        let name = &table.name;
        if !table.erasing.unfinished.contains_key(&id) {
            return Err(Code::NotFound
                .because(format!("{name} has no unfinished erase {id}; `stoplog erase {name} --list` shows them")));
        }
        let is_its_job = |task: &Task| matches!(task.work, Work::Erase { erase, .. } if erase == id);
        let job = self.state.tasks_of(&table.job).find(|task| is_its_job(task)).map(|task| task.id);
        if let Some(job) = job {
            self.end_task(job, Outcome::Stopped, "its erase was cancelled");
        }
        self.end_erase(name, id, EraseState::Cancelled, Vec::new(), Vec::new());
        Ok(())
    }

    fn note_cleared(
        &mut self,
        owner: &Supervisor,
        id: Seq,
        settled: Seq,
        workers: &[String],
        unreached: &[String],
    ) -> Result<(), Refusal> {
        let (name, table) = (owner.name(), &owner.table);
        let erase = table.erasing.unfinished.get(&id);
        let erase = erase.filter(|erase| erase.stage == Stage::Settled(settled) && !erase.has_files_to_search(table));
        let erase = erase.ok_or_else(|| Code::Conflict.because(format!("{name}: erase {id} has moved on")))?;
        if !erase.undecoded.is_empty() {
            self.emit(name, Event::EraseHeld { erase: id, dead_letters: erase.undecoded.values().sum() });
            return Ok(());
        }
        let outcome = if owner.has_outside_table() { EraseState::Rewritten } else { EraseState::Erased };
        let unreached = [owner.beyond_erasing(), unreached.to_vec()].concat();
        self.end_erase(name, id, outcome, workers.to_vec(), unreached);
        Ok(())
    }

    fn end_erase(&mut self, name: &str, id: Seq, outcome: EraseState, workers: Vec<String>, unreached: Vec<String>) {
        let erase = self.table(name).erasing.unfinished[&id].clone();
        let receipt = Receipt { outcome, digest: erase.digest(), removed: erase.removed, workers, unreached };
        self.emit(name, Event::EraseEnded { erase: id, receipt });
    }

    pub(super) fn searched(&mut self, task: &Task, findings: &Findings) -> Result<(), Refusal> {
        let (name, table) = (&task.supervisor, self.table(&task.supervisor));
        let Work::Erase { erase: id, inputs, is_last, is_final } = &task.work else {
            return Err(invalid("the task is not of an erase"));
        };
        let erase = table.erasing.unfinished.get(id).ok_or_else(|| invalid("its erase has ended"))?;
        self.check_findings(&table, task, inputs, findings)?;
        let last = inputs.last().and_then(|path| Some((table.searchable(path)?.seq, path.clone())));
        let (bookmark, is_last) = (last.or_else(|| erase.bookmark.clone()), *is_last);
        self.emit(
            name,
            Event::FilesSearched { task: task.id, erase: *id, findings: findings.clone(), bookmark, is_last },
        );
        let rewritten = counted(findings.removals.len() as u64, "file");
        self.end_task(task.id, Outcome::Succeeded, &format!("it found matches in {rewritten}"));
        if findings.places.is_some() && *is_final {
            self.restart_rereading(&table);
        }
        if is_last && erase.request().is_none() {
            self.end_erase(name, *id, EraseState::Discarded, Vec::new(), Vec::new());
        }
        Ok(())
    }

    /// After a reset backwards, tasks may be reading the very records that have just been erased.
    fn restart_rereading(&mut self, table: &Table) {
        for feeder in self.with_children(&table.name) {
            if table.erasing.rereads.has(&feeder.spec.source.topic, feeder.source.epoch) {
                self.close_all_groups(feeder.name(), "it may have read records that are now erased");
            }
        }
    }

    fn check_findings(
        &self,
        table: &Table,
        task: &Task,
        inputs: &[String],
        findings: &Findings,
    ) -> Result<(), Refusal> {
        let Findings { removals, places, undecoded, needs_another_pass: _ } = findings;
        let mut unchanged: BTreeSet<_> = inputs.iter().collect();
        for removal in removals {
            if !unchanged.remove(&removal.input) || !adds_up(table, removal) {
                return Err(invalid("its new files do not hold the other rows of the files that it searched"));
            }
        }
        if !undecoded.keys().all(|path| unchanged.contains(path) && TableKind::of(path) == TableKind::DeadLetters) {
            return Err(invalid("it counts dead letters in a file that it did not leave as it was"));
        }
        if places.as_ref().map(|places| FileKind::of(&places.path)) != removals.first().map(|_| FileKind::ErasedPlaces)
        {
            return Err(invalid("its removals do not come with their places"));
        }
        for kind in TableKind::ALL {
            let of_kind = removals.iter().filter(|removal| TableKind::of(&removal.input) == kind);
            let mut files: Vec<_> = of_kind.filter_map(|removal| removal.output.clone()).collect();
            files.extend(places.clone().filter(|_| kind == TableKind::Rows));
            self.check_files(table, task, kind, &files)?;
        }
        Ok(())
    }
}

fn adds_up(table: &Table, Removal { input, removed, output }: &Removal) -> bool {
    let Some(input) = table.searchable(input).map(|stored| &stored.segment) else { return false };
    let is_alike = output
        .iter()
        .all(|output| output.partition == input.partition && FileKind::of(&output.path) == FileKind::of(&input.path));
    let left = output.as_ref().map_or(0, |output| output.rows);
    is_alike && left.checked_add(*removed) == Some(table.live_rows_in(input))
}
