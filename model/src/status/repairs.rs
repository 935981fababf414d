//! What a status says of damaged files, and of a reread that waits or has failed.

use crate::api::{DamagedFile, Problem};
use crate::reread::{Damage, Purpose};
use crate::segment::{FileKind, Segment, TableKind};
use crate::state::{State, Supervisor, Table};
use crate::wording::counted;

impl DamagedFile {
    pub fn of(state: &State, table: &Table, file: &Segment, damage: Damage) -> Self {
        let path = match FileKind::of(&file.path).is_in_snapshots() {
            true => state.segment_location(table.files(TableKind::of(&file.path)), &file.path),
            false => state.location(&file.path),
        };
        Self { path, damage, rows: file.rows }
    }
}

/// A query that needs a damaged file fails, so this makes its supervisor unhealthy.
pub(super) fn damage(state: &State, supervisor: &Supervisor) -> Option<Problem> {
    let (name, table) = (supervisor.name(), &supervisor.table);
    let (file, damage) = table.damaged_files().next().filter(|_| supervisor.has_table())?;
    let more = match table.damaged_files().count() as u64 - 1 {
        0 => String::new(),
        others => format!(", and {} damaged", counted(others, "more file")),
    };
    let help = match &table.repairs.plan {
        _ if table.halt.is_some() => "no repair runs while the table is halted, so see to that first".into(),
        Some(plan) if plan.purpose == Purpose::Repair => "a repair is under way".into(),
        _ => format!("run `stoplog repair {name}`, which also notices a file that you have put back"),
    };
    let cause = format!("{} is {damage}{more}", DamagedFile::of(state, table, file, damage).path);
    Some(Problem { node: None, cause, help })
}

pub(super) fn reread_without_slot(state: &State, supervisor: &Supervisor) -> Option<Problem> {
    let is_waiting = supervisor.has_table() && supervisor.table.job.is_none() && !state.has_spare_slot();
    let plan = supervisor.table.repairs.plan.as_ref().filter(|_| is_waiting)?;
    Some(Problem {
        node: None,
        cause: format!("a {} is due, and no worker has a free slot for it", plan.purpose.noun()),
        help: "start another worker, or raise a worker's `slots`".into(),
    })
}
