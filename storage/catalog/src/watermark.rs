//! The watermark in a table's properties, and whether the table still has the snapshot that it names.

use std::collections::BTreeMap;

use stoplog_model::Head;
use stoplog_model::state::Watermark;

use crate::Metadata;

const SUPERVISOR: &str = "stoplog.supervisor";
const EVENT: &str = "stoplog.event";
const EVENT_HASH: &str = "stoplog.event-hash";
const SNAPSHOT_ID: &str = "stoplog.snapshot-id";
const SEQUENCE_NUMBER: &str = "stoplog.sequence-number";

/// How a table's current snapshot relates to that of a watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lineage {
    /// It is that snapshot or follows it, as far as the snapshots that have not expired can tell.
    Descends,
    RolledBack,
    /// Its history begins anew.
    Replaced,
}

pub(crate) fn properties(watermark: &Watermark) -> BTreeMap<&'static str, String> {
    BTreeMap::from([
        (SUPERVISOR, watermark.supervisor.clone()),
        (EVENT, watermark.event.seq.to_string()),
        (EVENT_HASH, watermark.event.hash.to_string()),
        (SNAPSHOT_ID, watermark.snapshot_id.to_string()),
        (SEQUENCE_NUMBER, watermark.sequence_number.to_string()),
    ])
}

impl Metadata {
    /// None unless the table has all of it.
    pub fn watermark(&self) -> Option<Watermark> {
        let property = |key: &str| self.properties.get(key);
        Some(Watermark {
            supervisor: property(SUPERVISOR)?.clone(),
            event: Head { seq: property(EVENT)?.parse().ok()?, hash: property(EVENT_HASH)?.parse().ok()? },
            snapshot_id: property(SNAPSHOT_ID)?.parse().ok()?,
            sequence_number: property(SEQUENCE_NUMBER)?.parse().ok()?,
        })
    }

    pub fn lineage(&self, watermark: &Watermark) -> Lineage {
        let Some(mut snapshot) = self.main() else { return Lineage::Replaced };
        // The bound is for a history that loops.
        for _ in 0..self.snapshots.len() {
            if snapshot.snapshot_id == watermark.snapshot_id {
                return Lineage::Descends;
            }
            if snapshot.sequence_number < watermark.sequence_number {
                return Lineage::RolledBack;
            }
            match snapshot.parent_snapshot_id.and_then(|parent| self.snapshot(parent)) {
                Some(parent) => snapshot = parent,
                None => break,
            }
        }
        // Some writers forget a snapshot's parent when that expires. It would not have expired before an older one.
        let is_first = snapshot.parent_snapshot_id.is_none();
        if is_first && self.snapshot(watermark.snapshot_id).is_some() { Lineage::Replaced } else { Lineage::Descends }
    }
}
