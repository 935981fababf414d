//! Watches the bucket: no file that the log or a table's metadata refers to is ever missing or changed.

mod events;
mod snapshots;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use bytes::Bytes;
use stoplog_model::format::decode_events;
use stoplog_model::{Record, Seq};

use super::erasures::Erasures;
use super::fold::Fold;
use crate::run::fail;
use crate::world::{count, require};

const HINT: &str = "/metadata/version-hint.text";
/// What follows from the archive, and may be written over or lost.
const INDEX: &str = "index/";
const ERASE_REQUESTS: &str = "erases/";

#[derive(Default)]
pub struct Files {
    stored: BTreeMap<String, Bytes>,
    /// What each metadata file, manifest list and manifest names.
    links: BTreeMap<String, Vec<String>>,
    segments: BTreeSet<String>,
    /// The segments that a fault has removed or changed.
    harmed: BTreeSet<String>,
    /// Those of them that a late copy of their upload has since put back.
    restored: BTreeSet<String>,
    /// Those that it has removed. `stored` still has their bytes, for the checks of their rows.
    lost: BTreeSet<String>,
    /// Of the supervisors, by name.
    ids: BTreeMap<String, u64>,
    /// By directory.
    tables: BTreeMap<String, Table>,
    /// By the event that condemned each.
    condemned: BTreeMap<String, Seq>,
    archive: Vec<Record>,
    /// The data files of each of the outside catalog's tables, by the table's directory.
    outside: BTreeMap<String, Vec<String>>,
    /// Of the keyed tables, by supervisor.
    folds: BTreeMap<String, Fold>,
    /// By supervisor.
    erasures: BTreeMap<String, Erasures>,
    /// Each supervisor's file of erased places.
    places: BTreeMap<String, String>,
    /// Every file of records or of changes that an event has added, until it is deleted. A late copy of its upload may
    /// put it back after that, which nobody can prevent.
    undeleted: BTreeSet<String>,
}

#[derive(Default)]
struct Table {
    /// The last event that changed its segments, and the last that its metadata shows.
    changed: Seq,
    shown: Seq,
    /// Each committed version's metadata file.
    versions: BTreeMap<u64, String>,
    hinted: u64,
    /// All that the latest metadata leads to, and all that the hint does.
    committed_files: BTreeSet<String>,
    hinted_files: BTreeSet<String>,
    /// Its directory in the outside catalog, once it is there.
    home: Option<String>,
}

/// A table's directory, from the path of any of its files.
fn directory(path: &str) -> String {
    path.split('/').take(2).collect::<Vec<_>>().join("/")
}

fn pointer(directory: &str, version: u64) -> String {
    format!("{directory}/metadata/v{version}.metadata.json")
}

impl Files {
    fn bytes(&self, path: &str) -> &Bytes {
        self.stored.get(path).unwrap_or_else(|| fail("missing file", format_args!("{path} is referred to")))
    }

    fn table(&mut self, path: &str) -> &mut Table {
        self.tables.entry(directory(path)).or_default()
    }

    pub fn written(&mut self, path: &str, bytes: Bytes) {
        let before = self.stored.insert(path.into(), bytes.clone());
        if self.harmed.contains(path) {
            self.lost.remove(path);
            self.restored.insert(path.into());
        }
        if path.ends_with(HINT) {
            self.follow_hint(path, &bytes);
        } else if path.starts_with(INDEX) {
            count("index file written");
        } else if let Some(before) = before {
            require!(before == bytes, "changed file", "{path} was written again, with other bytes");
        } else if path.starts_with("events/") {
            let chunk = zstd::decode_all(&*bytes).expect("a chunk is compressed");
            let events = decode_events(&chunk).expect("a chunk holds events");
            self.archive.extend(events.into_iter().map(|event| Record::open(event).expect("an event")));
        }
    }

    /// A hint never falls, and names only a version that the log has committed.
    fn follow_hint(&mut self, path: &str, hint: &[u8]) {
        let version = String::from_utf8_lossy(hint).parse().expect("a hint is a number");
        let (copy, table) = (pointer(&directory(path), version), self.table(path));
        require!(version >= table.hinted, "pointer", "{path} falls from {} to {version}", table.hinted);
        let committed = table.versions.get(&version).cloned();
        let is_committed = committed.is_some_and(|committed| self.bytes(&committed) == self.bytes(&copy));
        require!(is_committed, "pointer", "{path} names {version}, which is not what the log committed");
        let files = self.reach(&copy);
        let table = self.table(path);
        (table.hinted, table.hinted_files) = (version, files);
    }

    pub fn deleted(&mut self, path: &str) {
        if self.stored.remove(path).is_none()
            || path.ends_with(".probe")
            || path.starts_with(INDEX)
            || path.starts_with(ERASE_REQUESTS)
        {
            return;
        }
        count("file deleted");
        self.undeleted.remove(path);
        let table = self.table(path);
        let is_in_table = table.committed_files.contains(path) || table.hinted_files.contains(path);
        let is_needed = self.segments.contains(path)
            || self.places.values().any(|places| places == path)
            || self.folds.values().any(|fold| fold.needs(path));
        require!(!is_in_table && !is_needed, "missing file", "{path} was deleted while in use");
        let is_archived = self.condemned.get(path).is_some_and(|seq| *seq <= self.archive.len() as Seq);
        require!(is_archived, "missing file", "{path} was deleted, and no archived event condemns it");
    }

    pub(super) fn erasures(&self, name: &str) -> &Erasures {
        static NONE: LazyLock<Erasures> = LazyLock::new(Erasures::default);
        self.erasures.get(name).unwrap_or(&NONE)
    }

    pub(super) fn arrears(&self) -> Option<String> {
        if let Some((name, _)) = self.folds.iter().find(|(_, fold)| !fold.is_resolved()) {
            return Some(format!("{name} has unresolved changes"));
        }
        let is_pointed = |table: &Table| table.home.is_some() || table.versions.keys().last() == Some(&table.hinted);
        let is_behind = |table: &Table| table.shown < table.changed || !is_pointed(table);
        let (directory, _) = self.tables.iter().find(|(_, table)| is_behind(table))?;
        Some(format!("the metadata or the hint of {directory} is behind"))
    }

    pub fn index_files(&self) -> Vec<String> {
        self.stored.keys().filter(|path| path.starts_with(INDEX)).cloned().collect()
    }

    /// The current segments that the metadata has, of both tables whose directories have this name.
    pub fn shown_segments(&self, name: &str) -> Vec<String> {
        let is_shown = |path: &&String| self.tables[&directory(path)].committed_files.contains(*path);
        self.segments.iter().filter(|path| path.contains(&format!("/{name}/"))).filter(is_shown).cloned().collect()
    }

    pub fn note_harmed(&mut self, path: &str, is_removed: bool) {
        self.lost.extend(is_removed.then(|| path.into()));
        self.harmed.insert(path.into());
        self.restored.remove(path);
    }

    pub fn has_harmed(&self, name: &str) -> bool {
        let mut harmed = self.harmed.difference(&self.restored).filter(|path| self.segments.contains(*path));
        harmed.any(|path| path.contains(&format!("/{name}/")))
    }

    pub fn archived(&self) -> Seq {
        self.archive.len() as Seq
    }

    pub(super) fn check_archive(&self, records: &[Record]) {
        require!(records.starts_with(&self.archive), "replay", "the archive is not the start of the history");
    }
}
