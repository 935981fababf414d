//! A keyed table's accounts: each of its snapshots holds the last record of each key, among those resolved by then.

use std::collections::{BTreeMap, BTreeSet};

use stoplog_model::event::Event;
use stoplog_model::segment::Segment;
use stoplog_model::{CountedSpan, Offset, Partition, Record, Seq};

use super::erasures::Erasures;
use super::table::Row;
use crate::fake::{Content, is_filtered, key_of, rank_of};
use crate::profile::Changes;
use crate::world::{count, require, world};

#[derive(Default)]
pub struct Fold {
    /// By the event that published each.
    blocks: BTreeMap<Seq, Block>,
    /// For each resolution's event, the last block that it took.
    resolved: BTreeMap<Seq, Seq>,
    /// The events that emptied the table.
    emptied: BTreeSet<Seq>,
    deleted_keys: BTreeSet<String>,
}

struct Block {
    spans: BTreeMap<Partition, CountedSpan>,
    changes: Vec<Segment>,
}

impl Fold {
    pub fn enter(&mut self, record: &Record) {
        match &record.event {
            Event::Published { spans, segments, .. } => {
                self.blocks.insert(record.seq, Block { spans: spans.clone(), changes: segments.clone() });
            }
            Event::Resolved { through, resolution, merged, expired, .. } => {
                require!(*through > self.resolved_by(Seq::MAX), "duplicated", "block {through} is resolved again");
                self.resolved.insert(record.seq, *through);
                self.deleted_keys.retain(|path| !merged.contains(path) && !expired.contains(path));
                self.deleted_keys.extend(resolution.deleted_keys.iter().map(|file| file.path.clone()));
            }
            Event::TableEmptied {} => {
                self.emptied.insert(record.seq);
                self.resolved.insert(record.seq, record.seq);
                self.deleted_keys.clear();
            }
            Event::FilesSearched { findings, .. } => {
                for removal in &findings.removals {
                    if self.deleted_keys.remove(&removal.input) {
                        self.deleted_keys.extend(removal.output.iter().map(|file| file.path.clone()));
                    }
                }
            }
            _ => {}
        }
    }

    /// The last block that was resolved as of event `seq`.
    fn resolved_by(&self, seq: Seq) -> Seq {
        self.resolved.range(..=seq).next_back().map_or(0, |(_, through)| *through)
    }

    fn unresolved(&self) -> impl Iterator<Item = &Segment> {
        self.blocks.range(self.resolved_by(Seq::MAX) + 1..).flat_map(|(_, block)| &block.changes)
    }

    /// The files that an event is done with, and so condemns. It has yet to be entered.
    pub fn spent_by(&self, event: &Event) -> Vec<String> {
        if let Event::FilesSearched { findings, .. } = event {
            let inputs = findings.removals.iter().map(|removal| removal.input.clone());
            return inputs.filter(|path| self.deleted_keys.contains(path)).collect();
        }
        if let Event::TableEmptied {} = event {
            return self.unresolved().map(|changes| &changes.path).chain(&self.deleted_keys).cloned().collect();
        }
        let Event::Resolved { through, merged, expired, .. } = event else { return Vec::new() };
        let blocks = self.blocks.range(self.resolved_by(Seq::MAX) + 1..).take_while(|(seq, _)| *seq <= through);
        let changes = blocks.flat_map(|(_, block)| &block.changes).map(|changes| &changes.path);
        changes.chain(merged).chain(expired).cloned().collect()
    }

    pub fn is_resolved(&self) -> bool {
        self.unresolved().next().is_none()
    }

    /// Whether a resolver still needs this file, which no snapshot names.
    pub fn needs(&self, path: &str) -> bool {
        self.deleted_keys.contains(path) || self.unresolved().any(|changes| changes.path == path)
    }

    /// `found` are the live rows of a snapshot that shows the events up to `shown`.
    pub fn check(&self, shown: Seq, found: &[Row], erasures: &Erasures) {
        let mut found: Vec<_> = found.iter().map(|row| (row.partition, row.offset, row.id)).collect();
        found.sort_unstable();
        let mut expected = self.rows(self.resolved_by(shown));
        // An erase takes several events to remove a key's versions.
        for rows in [&mut found, &mut expected] {
            rows.retain(|(partition, offset, _)| !erasures.bars(*partition, *offset, false));
        }
        require!(found == expected, "fold", "as of event {shown} the table has {found:?}, and not {expected:?}");
        count("keyed snapshot compared");
    }

    /// A key's last record is the one with the highest rank. Without ranks a key keeps to one partition, so it is the
    /// one with the highest offset, whatever was read again.
    fn rows(&self, through: Seq) -> Vec<(Partition, Offset, Option<i64>)> {
        let (topic, is_ordered) = (world().topic.get(), world().profile.keyed == Some(Changes::Ordered));
        let since = self.emptied.range(..=through).next_back().copied().unwrap_or(0);
        let mut records = Vec::new();
        for (&partition, span) in self.blocks.range(since..=through).flat_map(|(_, block)| &block.spans) {
            let read = topic.log(partition).records(span.start..span.end);
            records.extend(read.map(|(offset, entry)| (partition, offset, entry.content)));
        }
        records.sort_by_key(|(_, offset, content)| match content {
            Content::Row(id) if is_ordered => rank_of(*id),
            _ => *offset,
        });
        let mut rows = BTreeMap::new();
        for (partition, offset, content) in records {
            let key = key_of(partition, offset);
            match content {
                Content::Row(id) if is_ordered && is_filtered(id) => drop(rows.remove(&key)),
                Content::Row(id) => drop(rows.insert(key, (partition, offset, Some(id)))),
                Content::Tombstone => drop(rows.remove(&key)),
                Content::Garbage | Content::Truncate | Content::Hole => {}
            }
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_unstable();
        rows
    }
}
