//! Follows what each event does to the tables' files, and holds that against the bucket.

use std::collections::BTreeSet;

use bytes::Bytes;
use stoplog_model::erase::{EraseState, Removal};
use stoplog_model::event::{Event, Work};
use stoplog_model::segment::{FileKind, Segment, TableKind, file_name};
use stoplog_model::spec::Mapping;
use stoplog_model::{Hash, Record, Seq};

use super::{Files, Table, directory};
use crate::check::fold::Fold;
use crate::check::table::{self, Row};
use crate::run::fail;
use crate::world::require;

impl Files {
    pub fn follow(&mut self, record: &Record) {
        let name = record.supervisor.as_deref().unwrap_or_default();
        let is_keyed = self.folds.contains_key(name);
        if let Some(fold) = self.folds.get_mut(name) {
            self.condemned.extend(fold.spent_by(&record.event).into_iter().map(|path| (path, record.seq)));
            fold.enter(record);
        }
        self.follow_erases(name, record);
        let mut swap = |removed: &[String], added: &[&[Segment]]| self.swap(record.seq, removed, &added.concat());
        match &record.event {
            Event::Published { dead_letters, .. } if is_keyed => swap(&[], &[dead_letters]),
            Event::Resolved { resolution, .. } => {
                swap(&resolution.emptied, &[&resolution.segments]);
                resolution.deletes.keys().for_each(|path| self.table(path).changed = record.seq);
            }
            Event::Published { segments, dead_letters, .. } => swap(&[], &[segments, dead_letters]),
            Event::DeadLettersRetried { inputs, segments, dead_letters, .. } => swap(inputs, &[segments, dead_letters]),
            Event::RereadFinished { replacement, .. } => {
                let added = TableKind::ALL.map(|kind| replacement.added_to(kind));
                swap(&replacement.removed, &[&added[0], &added[1]]);
            }
            Event::FilesSearched { findings, .. } => {
                for removal in findings.removals.iter().filter(|one| FileKind::of(&one.input) == FileKind::Records) {
                    swap(std::slice::from_ref(&removal.input), &[removal.output.as_slice()]);
                }
            }
            Event::TableEmptied {} => {
                let table = TableKind::Rows.directory(name, self.ids[name]);
                let all: Vec<_> = self.segments.iter().filter(|path| directory(path) == table).cloned().collect();
                self.swap(record.seq, &all, &[]);
            }
            Event::FilesChecked { damaged, .. } => {
                let sound = damaged.keys().find(|path| !self.harmed.contains(*path));
                require!(sound.is_none(), "missing file", "{sound:?} is taken for damaged, and no one harmed it");
            }
            Event::Compacted { merges, .. } => {
                merges.iter().for_each(|merge| swap(&merge.inputs, &[std::slice::from_ref(&merge.output)]));
            }
            // Neither a template nor a fan-in's child has a table.
            Event::SupervisorCreated { spec, .. } if spec.mapping() == Mapping::Template => {}
            Event::SupervisorCreated { parent: Some(parent), .. } if self.ids.contains_key(parent) => {}
            Event::SupervisorCreated { id, spec, .. } => {
                self.ids.insert(spec.name.clone(), *id);
                self.folds.extend(spec.is_keyed().then(|| (spec.name.clone(), Fold::default())));
                for kind in TableKind::ALL {
                    self.table(&kind.directory(&spec.name, *id)).changed = record.seq;
                }
            }
            Event::Projected { table: kind, version, metadata, through, .. } => {
                let files = self.reach(metadata);
                let doomed = files.iter().find(|path| self.condemned.contains_key(*path));
                require!(doomed.is_none(), "missing file", "{metadata} uses the condemned {doomed:?}");
                if is_keyed && *kind == TableKind::Rows {
                    let rows = self.live_rows(&self.current_files(metadata), None);
                    self.folds[name].check(*through, &rows, self.erasures(name));
                }
                let table = self.table(metadata);
                table.versions.insert(*version, metadata.clone());
                (table.shown, table.committed_files) = (*through, files);
            }
            Event::TableAttached { table: kind, home, .. } => {
                let table = self.table_of(record, *kind);
                (table.home, table.changed) = (Some(table::path(&home.location)), record.seq);
            }
            Event::Committed { table: kind, watermark, .. } => self.table_of(record, *kind).shown = watermark.event.seq,
            Event::TableHalted { error, .. } => fail("halt", format_args!("no one harmed the table, and yet: {error}")),
            Event::FilesCondemned { paths, .. } => {
                for path in paths {
                    self.condemned.entry(path.clone()).or_insert(record.seq);
                }
            }
            _ => {}
        }
    }

    fn follow_erases(&mut self, name: &str, record: &Record) {
        let mut erasures = self.erasures.remove(name).unwrap_or_default();
        match &record.event {
            Event::Published { segments, .. } => self.undeleted.extend(segments.iter().map(|file| file.path.clone())),
            Event::EraseRequested { target, covers } => {
                erasures.request(record.seq, target, &covers.0["topic"], |path| self.bytes(path).to_vec());
            }
            Event::Assigned { work: Work::Erase { is_final, .. }, .. } => erasures.is_final = *is_final,
            Event::FilesSearched { erase, findings, .. } => {
                for Removal { input, removed, output } in &findings.removals {
                    let kept: BTreeSet<_> = output.iter().flat_map(|output| self.rows_in(&output.path)).collect();
                    let gone: Vec<_> = self.rows_in(input).into_iter().filter(|row| !kept.contains(row)).collect();
                    erasures.remove(*erase, &gone, *removed, TableKind::of(input) == TableKind::DeadLetters);
                }
                let former = findings.places.as_ref().and_then(|new| self.places.insert(name.into(), new.path.clone()));
                self.condemned.extend(former.map(|path| (path, record.seq)));
            }
            Event::EraseEnded { erase, receipt } if receipt.outcome == EraseState::Erased => {
                let directory = format!("{}/", TableKind::Rows.directory(name, self.ids[name]));
                let left = self
                    .undeleted
                    .iter()
                    .filter(|path| path.starts_with(&directory))
                    .filter(|path| self.stored.contains_key(*path) && !self.lost.contains(*path));
                left.for_each(|path| erasures.check_is_gone(*erase, path, &self.rows_in(path)));
            }
            _ => {}
        }
        self.erasures.insert(name.into(), erasures);
    }

    fn rows_in(&self, path: &str) -> Vec<Row> {
        table::rows(self.segment_bytes(path).clone(), None)
    }

    /// A task puts a file where its table was when the task last heard.
    fn segment_bytes(&self, path: &str) -> &Bytes {
        let home = self.tables.get(&directory(path)).and_then(|table| table.home.as_ref());
        let moved = home.and_then(|home| self.stored.get(&format!("{home}/data/{}", file_name(path))));
        moved.unwrap_or_else(|| self.bytes(path))
    }

    fn table_of(&mut self, record: &Record, kind: TableKind) -> &mut Table {
        let name = record.supervisor.as_deref().expect("a supervisor's event");
        self.table(&kind.directory(name, self.ids[name]))
    }

    fn swap(&mut self, seq: Seq, removed: &[String], added: &[Segment]) {
        for path in removed {
            require!(self.segments.remove(path), "duplicated", "{path} was replaced, and was not in the table");
            self.table(path).changed = seq;
        }
        for Segment { path, checksum, .. } in added {
            require!(
                Hash::of(&[self.segment_bytes(path)]) == *checksum,
                "changed file",
                "{path} does not match its checksum"
            );
            require!(!self.condemned.contains_key(path), "missing file", "{path} is published, and is to be deleted");
            require!(self.segments.insert(path.clone()), "duplicated", "{path} is added twice");
            self.undeleted.insert(path.clone());
            self.table(path).changed = seq;
        }
    }
}
