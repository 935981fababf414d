//! One partition's part of a broker's answer to a fetch, and which of its batches belong to aborted transactions.

use std::collections::BTreeSet;

use bytes::Bytes;
use stoplog_model::Offset;

use crate::batch::Batch;

#[derive(Clone, Debug, Default)]
pub(super) struct Piece {
    /// Batches, of which the last may be cut short.
    pub bytes: Bytes,
    /// The first offset and the producer of each aborted transaction that reaches into them.
    pub aborted: Vec<(Offset, i64)>,
    pub low: Offset,
    pub stable: Offset,
    pub high: Offset,
    /// How much the broker was free to send. None if other partitions came first, and may have left it no room.
    pub limit: Option<usize>,
    /// Whether it came so soon that the broker cannot have given up on remote storage.
    pub is_prompt: bool,
    pub leader_epoch: Option<i32>,
}

impl Piece {
    /// Whether it ends because the segment or the log does.
    pub fn is_all(&self) -> bool {
        self.limit.is_some_and(|limit| self.bytes.len() < limit)
    }
}

/// Tells which batches of a piece belong to aborted transactions.
pub(super) struct Transactions {
    /// Those that have not begun yet, the earliest last.
    ahead: Vec<(Offset, i64)>,
    aborting: BTreeSet<i64>,
}

impl Transactions {
    pub fn new(aborted: &[(Offset, i64)]) -> Self {
        let mut ahead = aborted.to_vec();
        ahead.sort_unstable_by(|one, other| other.cmp(one));
        Self { ahead, aborting: BTreeSet::new() }
    }

    /// It must see every batch, in order.
    pub fn aborts(&mut self, batch: &Batch) -> bool {
        while let Some((_, producer)) = self.ahead.pop_if(|(first, _)| *first < batch.end) {
            self.aborting.insert(producer);
        }
        let is_aborted = batch.is_transactional() && self.aborting.contains(&batch.producer);
        if is_aborted && batch.is_abort_marker() {
            self.aborting.remove(&batch.producer);
        }
        is_aborted
    }
}
