//! A ledger's files. Each event that replaces some must account for all of their records.

use stoplog_model::Seq;
use stoplog_model::erase::Removal;
use stoplog_model::event::Resolution;
use stoplog_model::segment::{FileKind, Segment, TableKind};

use super::{Ledger, require};

pub struct File {
    pub segment: Segment,
    pub table: TableKind,
    pub added: Seq,
    /// Its position deletes, and the event that added them.
    pub deletes: Option<(Segment, Seq)>,
}

impl File {
    pub fn live_rows(&self) -> u64 {
        self.segment.rows.saturating_sub(self.deletes.as_ref().map_or(0, |(deletes, _)| deletes.rows))
    }
}

pub fn rows_in(segments: &[Segment]) -> u128 {
    segments.iter().map(|segment| u128::from(segment.rows)).sum()
}

impl Ledger {
    pub fn add_files(&mut self, table: TableKind, segments: &[Segment], rows: u128, added: Seq) -> Result<(), String> {
        let held = rows_in(segments);
        require(held == rows, || format!("its new files hold {held} records, and should hold {rows}"))?;
        for segment in segments {
            let known =
                self.files.insert(segment.path.clone(), File { segment: segment.clone(), table, added, deletes: None });
            require(known.is_none(), || format!("{} is added twice", segment.path))?;
        }
        Ok(())
    }

    /// Returns the live rows that they held.
    pub fn remove_files(&mut self, table: TableKind, paths: &[String], seq: Seq) -> Result<u128, String> {
        self.shared.note_replaced(paths, seq);
        let remove = |path: &String| match self.files.remove(path) {
            Some(file) if file.table == table => Ok(u128::from(file.live_rows())),
            _ => Err(format!("{path} is not in the table")),
        };
        paths.iter().map(remove).sum()
    }

    pub(super) fn remove_matches(
        &mut self,
        Removal { input, removed, output }: &Removal,
        seq: Seq,
    ) -> Result<(), String> {
        // A keyed table's deleted keys are in no ledger.
        if FileKind::of(input) != FileKind::Records {
            return Ok(());
        }
        let table = TableKind::of(input);
        let left = self.remove_files(table, std::slice::from_ref(input), seq)?.checked_sub((*removed).into());
        self.add_files(table, output.as_slice(), left.ok_or("it removes more records than the file held")?, seq)
    }

    pub(super) fn resolve(&mut self, resolution: &Resolution, seq: Seq) -> Result<(), String> {
        self.remove_files(TableKind::Rows, &resolution.emptied, seq)?;
        for (path, deletes) in &resolution.deletes {
            let file = self.files.get_mut(path).ok_or_else(|| format!("{path} is not in the table"))?;
            let grows = file.live_rows() > file.segment.rows.saturating_sub(deletes.rows);
            require(grows, || format!("the position deletes of {path} do not grow"))?;
            file.deletes = Some((deletes.clone(), seq));
        }
        self.add_files(TableKind::Rows, &resolution.segments, rows_in(&resolution.segments), seq)
    }

    /// Another table has none of the files of the one before.
    pub(super) fn attach(&mut self, table: TableKind, uuid: &str, seq: Seq) {
        let former = self.shared.uuids.insert(table, uuid.into());
        if former.is_some_and(|former| former != uuid) {
            let lost = self.paths_in(table);
            self.release_files(&lost, seq);
        }
    }

    /// From here on, any record that was published before may be missing from the ledger's files.
    pub(super) fn release_files(&mut self, paths: &[String], seq: Seq) {
        for path in paths {
            let released = self.files.remove(path).filter(|_| !self.shared.disturbed.remove(path));
            self.shared.released_records += released.map_or(0, |file| file.segment.rows);
        }
        self.last_release = self.last_release.max(seq);
    }

    /// Leaves out of the checks these files, which the log has yet to release.
    pub fn excuse_files(&mut self, paths: Vec<String>) {
        for path in paths {
            let rows = self.files[&path].segment.rows;
            if self.shared.disturbed.insert(path) {
                self.shared.released_records += rows;
                self.last_release = Seq::MAX;
            }
        }
    }

    pub fn has_file(&self, path: &str) -> bool {
        let mut deletes = self.files.values().filter_map(|file| file.deletes.as_ref());
        self.files.contains_key(path) || deletes.any(|(deletes, _)| deletes.path == path)
    }

    pub fn files_to_check(&self) -> Vec<&File> {
        self.files.iter().filter(|(path, _)| !self.shared.disturbed.contains(*path)).map(|(_, file)| file).collect()
    }

    pub(super) fn paths_in(&self, table: TableKind) -> Vec<String> {
        self.files.iter().filter(|(_, file)| file.table == table).map(|(path, _)| path.clone()).collect()
    }
}
