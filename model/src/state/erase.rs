//! A table's erases and discards.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};

use super::{State, StoredSegment, Supervisor, Table};
use crate::erase::{Bookmark, Covered, Covers, Receipt, Removed, Rereads, Scrub, Target};
use crate::segment::{Segment, TableKind};
use crate::{Code, Hash, Refusal, Seq, TaskId, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Erasing {
    /// By their ids, which are the events that requested them.
    pub unfinished: OrdMap<Seq, Arc<Erase>>,
    /// The latest, oldest first. The log has all.
    pub ended: Vector<Arc<Ended>>,
    /// The one file that holds every erased place.
    pub places: Option<Segment>,
    pub rereads: Rereads,
    /// No snapshot from before this event is kept.
    pub settled: Seq,
    /// When dead letters were last searched for those past `keep_dead_letters`.
    pub expired_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Erase {
    pub target: Target,
    pub covers: Covers,
    pub requested_at: Time,
    /// The `Idempotency-Key` of its request, by which a repeat finds it.
    pub key: Option<Hash>,
    pub removed: Removed,
    /// The last file that was searched.
    pub bookmark: Option<Bookmark>,
    /// Changes that were published up to this event may match, so they are resolved before the search goes on.
    pub resolved_first: Seq,
    /// The search is to start over once it has come to its end.
    #[serde(rename = "has_new_keys")]
    pub needs_another_pass: bool,
    /// How many dead letters could not be judged, by the path of their file.
    pub undecoded: BTreeMap<String, u64>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Searching,
    /// No current file matches. Tasks up to this one may still hold matching records.
    Searched(TaskId),
    /// Those tasks had ended by this event.
    Settled(Seq),
    Held,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub id: Seq,
    pub key: Option<Hash>,
    pub requested_at: Time,
    pub ended_at: Time,
    pub receipt: Receipt,
}

impl Erasing {
    /// The id of the erase whose request had this `Idempotency-Key`.
    pub fn requested_with(&self, key: Option<Hash>) -> Option<Seq> {
        let unfinished = self.unfinished.iter().map(|(id, erase)| (*id, erase.key));
        let all = unfinished.chain(self.ended.iter().map(|ended| (ended.id, ended.key)));
        all.filter(|(_, own)| *own == key).map(|(id, _)| id).max()
    }

    /// Whether an erase of rows is unfinished.
    pub fn is_under_way(&self) -> bool {
        self.unfinished.values().any(|erase| erase.request().is_some())
    }
}

impl Erase {
    /// The path of its request, unless it is about dead letters alone.
    pub fn request(&self) -> Option<&str> {
        match &self.target {
            Target::Rows { request, .. } => Some(request),
            Target::DeadLetters(_) | Target::Expired { .. } => None,
        }
    }

    pub fn digest(&self) -> Option<Hash> {
        match &self.target {
            Target::Rows { digest, .. } => Some(*digest),
            Target::DeadLetters(_) | Target::Expired { .. } => None,
        }
    }

    /// A search goes on when dead letters that it could not judge have moved, since they may have become rows.
    pub fn has_files_to_search(&self, table: &Table) -> bool {
        let has_moved = |path: &String| !table.dead_letters.segments.contains_key(path);
        self.stage == Stage::Searching || self.undecoded.keys().any(has_moved)
    }

    /// In the order of the search.
    pub fn unsearched<'a>(&self, table: &'a Table) -> Vec<&'a StoredSegment> {
        let deleted_keys = table.keyed.iter().flat_map(|keyed| keyed.deleted_keys.values());
        let of_rows = table.rows.segments.values().chain(deleted_keys).take_while(|_| self.request().is_some());
        let is_unsearched = |stored: &&StoredSegment| {
            self.bookmark.as_ref().is_none_or(|(seq, path)| (stored.seq, &stored.segment.path) > (*seq, path))
        };
        let all = of_rows.chain(table.dead_letters.segments.values()).map(Arc::as_ref);
        let mut files: Vec<_> = all.filter(is_unsearched).collect();
        files.sort_by(|one, other| (one.seq, &one.segment.path).cmp(&(other.seq, &other.segment.path)));
        files
    }
}

impl Table {
    /// Refuses `what` while an erase of rows is unfinished.
    pub fn check_no_erase(&self, what: &str) -> Result<(), Refusal> {
        let name = &self.name;
        match self.erasing.unfinished.iter().find(|(_, erase)| erase.request().is_some()) {
            Some((id, _)) => Err(Code::Conflict.because(format!(
                "{name} cannot {what} while erase {id} is unfinished; wait for it, or run `stoplog erase {name} --cancel {id}`"
            ))),
            None => Ok(()),
        }
    }

    /// A current file of rows, of dead letters or of deleted keys.
    pub fn searchable(&self, path: &str) -> Option<&StoredSegment> {
        let of_deleted_keys = || self.keyed.as_ref()?.deleted_keys.get(path);
        let of_records = self.rows.segments.get(path).or_else(|| self.dead_letters.segments.get(path));
        of_records.or_else(of_deleted_keys).map(Arc::as_ref)
    }
}

impl State {
    /// Those whose records are in the supervisor's table: its children, deleted or not, or else itself.
    pub fn feeders<'a>(&'a self, owner: &'a Supervisor) -> impl Iterator<Item = &'a Supervisor> {
        let children = owner.children.by_topic.values();
        let children = children.filter_map(|child| self.supervisor_or_deleted(&child.name, child.id));
        children.map(Arc::as_ref).chain((!owner.is_parent()).then_some(owner))
    }

    /// What a request about this supervisor covers now.
    pub fn covers(&self, supervisor: &Supervisor) -> Covers {
        let of = |feeder: &Supervisor| {
            let covered = Covered { epoch: feeder.source.epoch, cursor: feeder.source.cursor.clone() };
            (feeder.spec.source.topic.clone(), covered)
        };
        Covers(self.feeders(supervisor).map(of).collect())
    }

    /// What the erase has to wait for before it searches on, in words.
    pub fn erase_obstacle(&self, owner: &Supervisor, erase: &Erase) -> Option<String> {
        let is_searched = |path: &str| erase.request().is_some() || TableKind::of(path) == TableKind::DeadLetters;
        if owner.table.damaged_files().any(|(file, _)| is_searched(&file.path)) {
            return Some(format!("`stoplog repair {}`", owner.name()));
        }
        erase.request()?;
        let owes = |feeder: &&Supervisor| {
            let covered = erase.covers.0.get(&feeder.spec.source.topic);
            let cursor = covered.filter(|covered| covered.epoch == feeder.source.epoch).map(|covered| &covered.cursor);
            let mut owed = feeder.source.owed();
            owed.any(|(partition, span)| cursor.and_then(|cursor| cursor.get(&partition)) > Some(&span.start))
        };
        if let Some(feeder) = self.feeders(owner).find(owes) {
            return Some(format!("the backfill of {}", feeder.name()));
        }
        let oldest = owner.table.keyed.as_ref()?.changes.front()?;
        (oldest.seq <= erase.resolved_first).then(|| "changes to be resolved".into())
    }

    /// The scrubs that a worker has yet to hear of.
    pub fn scrubs_after(&self, seen: Seq) -> Vec<Scrub> {
        self.scrubs.range(seen.saturating_add(1)..).map(|(_, scrub)| *scrub).collect()
    }
}
