//! What follows when a spec renames, removes or converts a column.

use super::Decision;
use crate::schema::{Field, Schema};
use crate::spec::Spec;
use crate::state::Table;
use crate::{Code, Refusal};

impl Spec {
    /// Whether it has any of the keys that ask for such a change.
    pub(crate) fn mends_columns(&self) -> bool {
        !self.table.remove.is_empty() || self.table.columns.iter().any(|column| column.convert || column.was.is_some())
    }
}

fn is_mended(spec: &Spec, before: &Schema, after: &Schema) -> bool {
    spec.mends_columns() && after.mended_from(before).next().is_some()
}

impl Decision<'_> {
    /// Returns the warnings for a spec that gives `table` this schema.
    pub(super) fn check_mends(&self, table: &Table, spec: &Spec, schema: &Schema) -> Result<Vec<String>, Refusal> {
        if !is_mended(spec, &table.schema, schema) {
            return Ok(Vec::new());
        }
        let refuse = |problem: String| Code::IncompatibleChange.because(format!("{}: {problem}", table.name));
        if spec.table.catalog.is_some() {
            return Err(refuse("change the columns of a table in an outside catalog there, with ALTER TABLE".into()));
        }
        table.check_no_erase("change its columns")?;
        let mut sources = table.layouts.iter().flat_map(|layout| &layout.fields);
        if let Some(lost) = sources.find(|field| schema.field_by_id(field.source_id).is_none()) {
            return Err(refuse(format!("files have been partitioned by `{}`, so its column has to stay", lost.name)));
        }
        let gone = schema.mended_from(&table.schema).filter(|was| schema.field_by_id(was.id).is_none());
        let warning = |was: &Field| match schema.has_converted(was.id) {
            true => format!("every file is rewritten for `{}`, which readers find null in each until then", was.name),
            false => format!("the column `{}` and its values leave the table for good", was.name),
        };
        Ok(gone.filter(|_| !table.rows.segments.is_empty()).map(warning).collect())
    }

    /// No task goes on with the former columns, so the rewrite reaches every file that has them.
    pub(super) fn follow_mends(&mut self, spec: &Spec, before: &Schema) -> Result<(), Refusal> {
        let table = self.table(&spec.name);
        if !is_mended(spec, before, &table.schema) {
            return Ok(());
        }
        let reason = "its table's columns have changed";
        for feeder in self.with_children(&spec.name) {
            self.close_all_groups(feeder.name(), reason);
        }
        self.end_job(&table, reason);
        match table.schema.conversions.len() > before.conversions.len() {
            true => self.request_rewrite(&table),
            false => Ok(()),
        }
    }
}
