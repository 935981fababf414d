//! A table in an outside catalog. The leader calls the catalog first, and then has what it found recorded here.

use std::collections::BTreeSet;

use super::{Decision, brief};
use crate::command::OutsideCommand;
use crate::event::Event;
use crate::schema::{Layout, Schema};
use crate::segment::{Segment, TableKind};
use crate::spec::{Mapping, Spec};
use crate::state::{Files, Home, Supervisor, Table, Watermark};
use crate::{Code, Refusal, Time};

fn outdated(name: &str) -> Refusal {
    Code::Conflict.because(format!("{name}: the log has moved on since its catalog was read"))
}

fn paths_of(segments: &[Segment]) -> impl Iterator<Item = String> {
    segments.iter().map(|segment| segment.path.clone())
}

impl Decision<'_> {
    pub(super) fn run_for_outside(&mut self, supervisor: &Supervisor, command: &OutsideCommand) -> Result<(), Refusal> {
        let table = &supervisor.table;
        let is_current = |spec_version: &u32| *spec_version == supervisor.spec_version;
        let is_live = self.deleted_id(table).is_none();
        match command {
            _ if !supervisor.has_outside_table() => return Err(outdated(&table.name)),
            OutsideCommand::Attach { table: kind, home, watermark } if is_live => {
                self.attach(table, *kind, home, watermark)?;
            }
            OutsideCommand::Fit { spec_version, schema, layout } if is_live && is_current(spec_version) => {
                self.fit(table, schema, layout)?;
            }
            OutsideCommand::NoteCommitted { table: kind, watermark, metadata, complete_through } => {
                let of_this_epoch = complete_through.filter(|(epoch, _)| *epoch == supervisor.source.epoch);
                self.note_committed(table, *kind, watermark, metadata, of_this_epoch.map(|(_, time)| time))?;
            }
            OutsideCommand::Release { table: kind, through, paths } if *through == table.files(*kind).projected => {
                self.release(table, *kind, paths.iter().cloned().collect(), BTreeSet::new());
            }
            OutsideCommand::Abandon { table: kind, paths } if table.is_accepted => {
                self.release(table, *kind, BTreeSet::new(), paths.iter().cloned().collect());
            }
            OutsideCommand::Halt { spec_version, error } if is_current(spec_version) => self.halt_table(table, error),
            _ => return Err(outdated(&table.name)),
        }
        Ok(())
    }

    fn attach(
        &mut self,
        table: &Table,
        kind: TableKind,
        home: &Home,
        watermark: &Option<Watermark>,
    ) -> Result<(), Refusal> {
        if table.files(kind).outside.is_some() && !table.is_accepted {
            return Err(outdated(&table.name));
        }
        self.end_job(table, "its table has moved");
        self.emit(&table.name, Event::TableAttached { table: kind, home: home.clone(), watermark: watermark.clone() });
        Ok(())
    }

    fn fit(&mut self, table: &Table, schema: &Schema, layout: &Layout) -> Result<(), Refusal> {
        let is_attached = TableKind::ALL.into_iter().all(|kind| table.files(kind).outside.is_some());
        if !is_attached {
            return Err(outdated(&table.name));
        }
        let schema = table.schema.succeeded_by(schema.clone());
        let layout = Layout::among(layout.fields.clone(), &table.layouts);
        if schema != *table.schema || layout.id != table.layout {
            self.emit(&table.name, Event::SchemaChanged { schema, layout });
        }
        if !table.is_fitted {
            self.emit(&table.name, Event::TableFitted {});
        }
        Ok(())
    }

    fn note_committed(
        &mut self,
        table: &Table,
        kind: TableKind,
        watermark: &Watermark,
        metadata: &str,
        complete_through: Option<Time>,
    ) -> Result<(), Refusal> {
        let files = table.files(kind);
        let is_next = (files.projected + 1..=files.changed).contains(&watermark.event.seq);
        if files.outside.is_none() || !is_next {
            return Err(outdated(&table.name));
        }
        let committed = Event::Committed {
            table: kind,
            watermark: watermark.clone(),
            metadata: metadata.into(),
            complete_through,
            deleted_supervisor: self.deleted_id(table),
        };
        self.emit(&table.name, committed);
        Ok(())
    }

    fn release(&mut self, table: &Table, kind: TableKind, mut paths: BTreeSet<String>, mut unused: BTreeSet<String>) {
        if paths.is_empty() && unused.is_empty() {
            return;
        }
        void_rewrites(table.files(kind), &mut paths, &mut unused);
        self.end_job(table, "another writer has changed its table's files");
        let paths = paths.difference(&unused).cloned().collect();
        let (unused, deleted_supervisor) = (unused.into_iter().collect(), self.deleted_id(table));
        self.emit(&table.name, Event::FilesReleased { table: kind, paths, unused, deleted_supervisor });
    }

    /// What tasks hold is dropped, since the table's location may be gone. The cursor stays, so nothing is lost.
    pub(super) fn halt_table(&mut self, table: &Table, error: &str) {
        if table.halt.is_some() {
            return;
        }
        let deleted_supervisor = self.deleted_id(table);
        self.emit(&table.name, Event::TableHalted { error: brief(error), deleted_supervisor });
        if deleted_supervisor.is_none() {
            for feeder in self.with_children(&table.name) {
                self.close_all_groups(feeder.name(), "its table is halted");
            }
            self.end_job(table, "its table is halted");
        }
    }

    pub(super) fn accept_table(&mut self, table: &Table, reason: &str) -> Result<(), Refusal> {
        let name = &table.name;
        if reason.trim().is_empty() {
            return Err(Code::BadRequest.because("rows may be missing from the table, so give a reason for the log"));
        }
        if table.halt.is_none() || !self.supervisor(name).has_outside_table() {
            return Err(Code::Conflict
                .because(format!("{name}: no outside table has halted it, so there is nothing to accept")));
        }
        self.emit(name, Event::TableAccepted { reason: brief(reason) });
        Ok(())
    }

    /// Refuses a spec whose tables another supervisor writes, or that would leave its catalog.
    pub(super) fn check_catalog(&self, spec: &Spec) -> Result<(), Refusal> {
        let name = &spec.name;
        let was_attached = |supervisor: &Supervisor| supervisor.table.rows.outside.is_some();
        if spec.table.catalog.is_none() && self.state.supervisors.get(name).is_some_and(|own| was_attached(own)) {
            return Err(Code::IncompatibleChange.because(format!(
                "{name}: its table is in an outside catalog, and cannot move to Stoplog's own; keep `table.catalog`"
            )));
        }
        let place = |spec: &Spec| (spec.table.catalog.clone(), spec.table.identifier.clone());
        let stays = self.state.supervisors.get(name).is_some_and(|own| place(&own.spec) == place(spec));
        if spec.mapping() == Mapping::Template || stays {
            return Ok(());
        }
        // Names that differ only by letter case are one table in many catalogs.
        let names = |spec: &Spec| TableKind::ALL.map(|kind| spec.identifier(kind).to_string().to_lowercase());
        let wanted = names(spec);
        let may_clash = |other: &Spec| {
            let is_named = other.table.identifier.is_some() || spec.table.identifier.is_some();
            is_named
                && names_begin_alike(other, spec)
                && other.name != *name
                && other.table.catalog == spec.table.catalog
        };
        let others = self.state.supervisors.values().filter(|other| other.has_table() && may_clash(&other.spec));
        for other in others {
            if let Some(table) = names(&other.spec).into_iter().find(|table| wanted.contains(table)) {
                let other = other.name();
                return Err(Code::Conflict.because(format!(
                    "{name}: another supervisor, {other}, writes the table {table}; choose another `table.identifier`"
                )));
            }
        }
        Ok(())
    }
}

/// A rewrite that has yet to be committed is given up if any of its files is among these. Its inputs stay in the table
/// as they are, and its outputs never enter.
fn void_rewrites(files: &Files, paths: &mut BTreeSet<String>, unused: &mut BTreeSet<String>) {
    let changes = files.unprojected.iter().map(|(_, change)| change);
    for change in changes.filter(|change| !change.removed.is_empty() && !change.added.is_empty()) {
        let mut touched = paths_of(&change.removed).chain(paths_of(&change.added));
        if touched.any(|path| paths.contains(&path) || unused.contains(&path)) {
            paths.extend(paths_of(&change.removed));
            unused.extend(paths_of(&change.added));
        }
    }
}

/// False only if no table of one can be a table of the other. It is quick, since a template asks for each pair of its
/// children.
fn names_begin_alike(one: &Spec, other: &Spec) -> bool {
    let [one, other] = [one, other].map(|spec| {
        let identifier = spec.table.identifier.as_ref().unwrap_or(&spec.name);
        identifier.rsplit('.').next().unwrap_or_default().trim()
    });
    let shared = one.len().min(other.len());
    !one.is_ascii() || !other.is_ascii() || one[..shared].eq_ignore_ascii_case(&other[..shared])
}
