//! A block's spans in a manifest. A positional one has room only for the counts of release 0.1.0.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use stoplog_model::{CountedSpan, Offset, Partition};

type Spans = BTreeMap<Partition, CountedSpan>;

/// A span leaves out its newer counts while they are zero, as they are in every positional manifest.
pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Spans, D::Error> {
    if from.is_human_readable() {
        return Spans::deserialize(from);
    }
    let stored = BTreeMap::<Partition, (Offset, Offset, u64, u64, u64)>::deserialize(from)?;
    let counted = |(partition, (start, end, rows, dead_letters, tombstones))| {
        (partition, CountedSpan { start, end, rows, dead_letters, tombstones, ..CountedSpan::default() })
    };
    Ok(stored.into_iter().map(counted).collect())
}
