//! Damaged files, and the asking for, judging and giving up of a reread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::keyed::check_kind;
use super::publish::{invalid, rows_in};
use super::{Decision, brief};
use crate::event::{Event, Outcome, Work};
use crate::reread::{Damage, Plan, Purpose, Recount, Replacement, RereadAsk, RereadCommand, Stretch};
use crate::segment::{FileKind, TableKind};
use crate::state::{Table, Task};
use crate::{Code, CountedSpan, Refusal, Seq};

impl Decision<'_> {
    pub(super) fn run_for_reread(&mut self, table: &Table, command: &RereadCommand) -> Result<(), Refusal> {
        match command {
            RereadCommand::NoteChecked { damaged, intact } => self.note_checked(table, damaged.clone(), intact),
            RereadCommand::Request { plan, as_of } => self.request_reread(table, plan, *as_of)?,
        }
        Ok(())
    }

    /// Only what is news is an event.
    fn note_checked(&mut self, table: &Table, mut damaged: BTreeMap<String, Damage>, intact: &[String]) {
        let known = &table.repairs.damaged;
        damaged.retain(|path, damage| table.file(path).is_some() && known.get(path) != Some(damage));
        let intact: Vec<_> = intact.iter().filter(|path| known.contains_key(*path)).cloned().collect();
        if !damaged.is_empty() || !intact.is_empty() {
            self.emit(&table.name, Event::FilesChecked { damaged, intact });
        }
    }

    fn request_reread(&mut self, table: &Table, plan: &Plan, as_of: Seq) -> Result<(), Refusal> {
        let name = &table.name;
        self.require_format(2, &format!("a {}", plan.purpose.noun()))?;
        table.check_no_reread()?;
        if let Some(halt) = &table.halt {
            return Err(
                Code::Conflict.because(format!("{name} has no {} while it is halted: {halt}", plan.purpose.noun()))
            );
        }
        let has_ended_since = table.repairs.latest.as_ref().is_some_and(|latest| latest.ended > Some(as_of));
        if let Some(misfit) = table.misfit(plan).or(has_ended_since.then(|| "its files have changed".into())) {
            return Err(Code::Conflict.because(format!("{name}: {misfit}; try again")));
        }
        self.end_job(table, &format!("a {} was asked for", plan.purpose.noun()));
        self.emit(name, Event::RereadRequested { plan: Arc::new(plan.clone()) });
        Ok(())
    }

    pub(super) fn hear_reread(&mut self, task: &Task, ask: &RereadAsk) -> Result<(), Refusal> {
        let table = self.table(&task.supervisor);
        let plan = table.repairs.plan.as_ref().filter(|_| task.work == Work::Reread {});
        match (ask, plan) {
            (RereadAsk::Damaged { path, damage }, _) if task.group().is_none() && table.file(path).is_some() => {
                self.note_checked(&table, [(path.clone(), *damage)].into(), &[]);
                self.end_task(task.id, Outcome::Stopped, &format!("{path} is {damage}"));
            }
            (RereadAsk::Finished(replacement), Some(plan)) => self.finish_reread(task, &table, plan, replacement)?,
            (RereadAsk::Impossible(error), Some(_)) => {
                self.end_task(task.id, Outcome::Failed, error);
                self.abandon_reread(&table.name, error);
            }
            _ => return Err(invalid("the task has no such work")),
        }
        Ok(())
    }

    /// Ends the table's reread with nothing changed, and its task if it has one.
    pub fn abandon_reread(&mut self, name: &str, error: &str) {
        let table = self.table(name);
        self.end_job(&table, error);
        self.emit(name, Event::RereadAbandoned { error: brief(error) });
    }

    fn finish_reread(
        &mut self,
        task: &Task,
        table: &Table,
        plan: &Plan,
        replacement: &Replacement,
    ) -> Result<(), Refusal> {
        // The log has to say which spec gave the rows, so the next task starts over.
        if plan.purpose == Purpose::Reprocess && task.spec_version != self.supervisor(&table.name).spec_version {
            self.end_task(task.id, Outcome::Stopped, "the spec changed");
            return Ok(());
        }
        for kind in TableKind::ALL {
            let added = replacement.added_to(kind);
            self.check_files(table, task, kind, &added)?;
            check_kind(FileKind::Records, &added)?;
        }
        match plan.purpose {
            Purpose::Repair => check_repair(table, plan, replacement)?,
            Purpose::Reprocess | Purpose::Deduplicate => check_recounts(table, plan, replacement)?,
        }
        let finished = Event::RereadFinished { task: task.id, purpose: plan.purpose, replacement: replacement.clone() };
        self.emit(&table.name, finished);
        self.end_task(task.id, Outcome::Succeeded, &format!("its {} is done", plan.purpose.noun()));
        Ok(())
    }
}

impl Table {
    pub fn check_no_reread(&self) -> Result<(), Refusal> {
        let Some(plan) = &self.repairs.plan else { return Ok(()) };
        Err(Code::Conflict.because(format!(
            "{0}: a {1} is under way; `stoplog status {0}` follows it, and `stoplog task stop` on its task gives it up",
            self.name,
            plan.purpose.noun()
        )))
    }

    fn records_in(&self, paths: &[String]) -> Result<u128, Refusal> {
        let rows = |path: &String| self.file(path).map(|file| u128::from(file.rows));
        paths.iter().map(rows).sum::<Option<_>>().ok_or_else(|| invalid("a file that it replaces has left the table"))
    }
}

/// The new files hold as many records as the lost ones, or fewer where a loss was accepted.
fn check_repair(table: &Table, plan: &Plan, replacement: &Replacement) -> Result<(), Refusal> {
    let are_its_files =
        replacement.removed == plan.lost && replacement.joined.keys().all(|path| plan.lost.contains(path));
    if !are_its_files || !replacement.remnants.is_empty() || !replacement.recounts.is_empty() {
        return Err(invalid("it replaces other files than the damaged ones"));
    }
    let mut lacks_records = false;
    for kind in TableKind::ALL {
        let (lost, read) = (table.records_in(&replacement.removed_from(kind))?, rows_in(replacement.read_for(kind)));
        if read > lost || (read < lost && !plan.accepts_loss) {
            return Err(invalid("its files do not hold the records of the damaged ones"));
        }
        lacks_records |= read < lost;
    }
    let is_in_scope = |gap: &Stretch| {
        [gap.span.start, gap.span.end.saturating_sub(1)].iter().all(|at| plan.position_of(&gap.lane, *at).is_some())
    };
    let needs_gaps = lacks_records && !plan.scope.is_empty();
    if replacement.gaps.is_empty() == needs_gaps || !replacement.gaps.iter().all(is_in_scope) {
        return Err(invalid("its gaps are not those of the records that it lacks"));
    }
    Ok(())
}

/// What leaves the thinned files, and what the new ones hold, is just what the recounts say.
fn check_recounts(table: &Table, plan: &Plan, replacement: &Replacement) -> Result<(), Refusal> {
    let Replacement { removed, remnants, recounts, gaps, joined, .. } = replacement;
    let (thinned, distinct): (BTreeSet<_>, BTreeSet<_>) = (plan.thinned.iter().collect(), removed.iter().collect());
    let keeps_partition =
        |path: &String| table.file(path).is_some_and(|file| file.partition == remnants[path].partition);
    let are_its_files = distinct.len() == removed.len()
        && distinct.is_subset(&thinned)
        && remnants.keys().all(|path| distinct.contains(path) && keeps_partition(path));
    if !are_its_files || !gaps.is_empty() || !joined.is_empty() {
        return Err(invalid("it replaces other files than those of its plan"));
    }
    let fits = |(Recount { lane, was, now }, stretch): (&Recount, &Stretch)| {
        let is_sound = |counted: &CountedSpan| {
            counted.span() == stretch.span
                && counted.records() <= stretch.span.len()
                && counted.extra_rows < counted.rows.max(1)
        };
        *lane == stretch.lane && is_sound(was) && is_sound(now)
    };
    if recounts.len() != plan.scope.len() || !recounts.iter().zip(&plan.scope).all(fits) {
        return Err(invalid("its counts are not those of its plan's offsets"));
    }
    for kind in TableKind::ALL {
        let count = |span: CountedSpan| u128::from(if kind == TableKind::Rows { span.rows } else { span.dead_letters });
        let was: u128 = recounts.iter().map(|recount| count(recount.was)).sum();
        let now: u128 = recounts.iter().map(|recount| count(recount.now)).sum();
        let read = rows_in(replacement.read_for(kind));
        let kept = rows_in(&replacement.added_to(kind)) - read;
        if read != now || table.records_in(&replacement.removed_from(kind))? != kept + was {
            return Err(invalid("its files do not hold the records that it counts"));
        }
    }
    Ok(())
}
