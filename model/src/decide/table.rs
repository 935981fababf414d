//! Changes to a table other than publishing: its schema, compaction and retried dead letters.

use super::Decision;
use super::keyed::check_kind;
use super::publish::{invalid, records_with_rows, rows_in};
use crate::event::{Event, Merge, Outcome, Work};
use crate::schema::{Field, Layout, Schema};
use crate::segment::{FileKind, Segment, TableKind};
use crate::state::{Table, Task};
use crate::{Code, Refusal};

impl Decision<'_> {
    /// Takes as much of the fields that a task has found as the table can.
    pub(super) fn take_fields(&mut self, name: &str, fields: &[Field]) -> Result<(), Refusal> {
        let supervisor = self.supervisor(name);
        if supervisor.has_outside_table() && supervisor.lacks(fields) {
            return Err(Code::WarehouseUnavailable.because("the table's catalog has yet to take the new fields"));
        }
        let extended = supervisor.table.schema.extend_for(&supervisor.spec.table.partition_by, fields);
        match extended.with_key(&supervisor.spec) {
            Ok(schema) => self.change_schema(name, supervisor.table.schema.succeeded_by(schema)),
            Err(problem) => {
                self.halt_table(&supervisor.table, &format!("{problem}; declare the column with another type"))
            }
        }
        Ok(())
    }

    /// In an outside catalog the ids are the catalog's to give, so the leader changes the table there first.
    pub(crate) fn change_schema(&mut self, name: &str, schema: Schema) {
        let supervisor = self.supervisor(self.state.supervisors[name].table_owner());
        if !supervisor.has_table() || supervisor.has_outside_table() {
            return;
        }
        let name = supervisor.name();
        let mut partition_by = supervisor.spec.table.partition_by.clone();
        partition_by.retain(|by| !by.awaits_upgrade(&schema, self.state.format));
        let layout = Layout::resolve(&partition_by, &schema, &supervisor.table.layouts);
        if schema != *supervisor.table.schema || layout.id != supervisor.table.layout {
            self.emit(name, Event::SchemaChanged { schema, layout });
        }
    }

    pub(super) fn compacted(&mut self, task: &Task, outputs: &[Segment]) -> Result<(), Refusal> {
        let table = self.table(&task.supervisor);
        let Work::Compact { table: kind, inputs } = &task.work else {
            return Err(invalid("the task is not a compaction"));
        };
        self.check_files(&table, task, *kind, outputs)?;
        check_kind(FileKind::Records, outputs)?;
        let agrees = |(paths, output): (&Vec<String>, &Segment)| {
            table.files(*kind).current(paths).is_some_and(|inputs| {
                inputs.iter().map(|input| table.live_rows_in(input)).sum::<u64>() == output.rows
                    && inputs.iter().all(|input| input.partition == output.partition)
            })
        };
        if inputs.len() != outputs.len() || !inputs.iter().zip(outputs).all(agrees) {
            return Err(invalid("the compacted files do not hold the rows of current segments"));
        }
        let merges =
            inputs.iter().cloned().zip(outputs.to_vec()).map(|(inputs, output)| Merge { inputs, output }).collect();
        self.emit(&task.supervisor, Event::Compacted { task: task.id, table: *kind, merges });
        self.end_task(task.id, Outcome::Succeeded, "its files replaced their inputs");
        Ok(())
    }

    pub(super) fn request_retry(&mut self, table: &Table) {
        if table.dead_letters.segments.is_empty() {
            return;
        }
        // A compaction would make old dead letters look newer than the request, and a retry may use an old spec.
        self.end_job(table, "a retry of dead letters was asked for");
        self.emit(&table.name, Event::RetryRequested {});
    }

    pub(super) fn retried(
        &mut self,
        task: &Task,
        segments: &[Segment],
        dead_letters: &[Segment],
        filtered: u64,
        extra_rows: u64,
    ) -> Result<(), Refusal> {
        let table = self.table(&task.supervisor);
        let Work::Retry { inputs } = &task.work else { return Err(invalid("the task is not a retry")) };
        self.check_files(&table, task, TableKind::Rows, segments)?;
        self.check_files(&table, task, TableKind::DeadLetters, dead_letters)?;
        let records = records_with_rows(rows_in(segments), extra_rows)? + rows_in(dead_letters) + u128::from(filtered);
        if table.dead_letters.current(inputs).is_none_or(|inputs| rows_in(&inputs) != records) {
            return Err(invalid("the retried files do not hold the records of current dead letters"));
        }
        let (inputs, segments, dead_letters) = (inputs.clone(), segments.to_vec(), dead_letters.to_vec());
        let retried = Event::DeadLettersRetried { task: task.id, inputs, segments, dead_letters, filtered, extra_rows };
        self.emit(&task.supervisor, retried);
        self.end_task(task.id, Outcome::Succeeded, "its dead letters were decoded again");
        Ok(())
    }

    pub(super) fn request_rewrite(&mut self, table: &Table) -> Result<(), Refusal> {
        self.require_format(2, "a rewrite")?;
        if !self.supervisor(&table.name).spec.has_upkeep() {
            return Err(Code::Conflict.because(format!("{}: `upkeep = false` leaves its files to others", table.name)));
        }
        if TableKind::ALL.into_iter().any(|kind| !table.files(kind).segments.is_empty()) {
            self.emit(&table.name, Event::RewriteRequested {});
        }
        Ok(())
    }
}
