//! Reads a table as a query engine would, from its metadata down to its live rows.

use std::collections::BTreeSet;

use serde_json::Value;
use stoplog_model::Seq;
use stoplog_model::segment::TableKind;

use super::{Files, directory, pointer};
use crate::check::table::{self, Row};
use crate::world::require;

const POSITION_DELETES: &str = ".deletes.";

impl Files {
    /// The files of every snapshot of this metadata. All must exist.
    pub(super) fn reach(&mut self, metadata: &str) -> BTreeSet<String> {
        let (mut reached, mut next) = (BTreeSet::new(), vec![metadata.to_owned()]);
        while let Some(path) = next.pop() {
            let bytes = self.bytes(&path).clone();
            if reached.insert(path.clone()) {
                next.extend_from_slice(self.links.entry(path).or_insert_with_key(|path| table::links(path, &bytes)));
            }
        }
        reached
    }

    /// The catalog is about to make `metadata` its table's current version.
    pub fn check_commit(&mut self, name: &str, metadata: &Value) {
        let shown = metadata["properties"]["stoplog.event"].as_str().map_or(0, |seq| seq.parse().expect("a number"));
        require!(shown <= self.archived(), "replay", "table {name} shows event {shown}, which is not archived");
        let Some(list) = table::current_list(metadata.to_string().as_bytes()) else { return };
        self.reach(&list);
        let files = self.files_of(&list);
        let distinct: BTreeSet<_> = files.iter().collect();
        require!(distinct.len() == files.len(), "duplicated", "table {name} has a file twice: {files:?}");
        if let Some(fold) = self.folds.get(name) {
            fold.check(shown, &self.live_rows(&files, None), self.erasures(name));
        }
        self.outside.insert(directory(&list), files);
    }

    /// Those of one snapshot, whose manifests have been reached.
    fn files_of(&self, list: &str) -> Vec<String> {
        self.links[list].iter().flat_map(|manifest| self.links[manifest].clone()).collect()
    }

    pub(super) fn current_files(&self, metadata: &str) -> Vec<String> {
        table::current_list(self.bytes(metadata)).map(|list| self.files_of(&list)).unwrap_or_default()
    }

    pub(super) fn live_rows(&self, files: &[String], topic: Option<&str>) -> Vec<Row> {
        let (deletes, segments): (Vec<_>, Vec<_>) = files.iter().partition(|path| path.contains(POSITION_DELETES));
        let deleted: BTreeSet<_> =
            deletes.iter().flat_map(|path| table::deleted_rows(self.bytes(path).clone())).collect();
        let mut live = Vec::new();
        for path in segments {
            let rows = table::rows(self.bytes(path).clone(), topic).into_iter().enumerate();
            live.extend(rows.filter(|(at, _)| !deleted.contains(&(path.clone(), *at))).map(|(_, row)| row));
        }
        live
    }

    /// What a reader finds in the outside catalog, or else by the table's pointer.
    pub(in crate::check) fn read_table(&self, directory: &str, topic: Option<&str>) -> Vec<Row> {
        let table = &self.tables[directory];
        match &table.home {
            Some(home) => self.live_rows(&self.outside[home], topic),
            None => self.live_rows(&self.current_files(&pointer(directory, table.hinted)), topic),
        }
    }

    /// Once it has caught up, a keyed table shows all that was published.
    pub(in crate::check) fn check_folds(&self) {
        for (name, fold) in &self.folds {
            let rows = self.read_table(&TableKind::Rows.directory(name, self.ids[name]), None);
            let erasures = self.erasures(name);
            fold.check(Seq::MAX, &rows, erasures);
            let erased = rows.iter().find(|row| erasures.bars(row.partition, row.offset, false));
            require!(erased.is_none(), "erased", "{name} has {erased:?}, which was erased");
        }
    }
}
