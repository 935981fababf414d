//! Follows one partition's log through a broker's answers, and accepts only batches that continue it.
//!
//! A trail begins by looking back at the batch before its start. That shows whether the log is still the one that was
//! read, and what is stored next. No checksum covers a batch's offset, and a broker passes over a batch whose offset has
//! fallen, so a batch that does not begin where the last one ended is believed only once both of its neighbours agree.

use bytes::Bytes;
use stoplog_model::Offset;

use super::piece::{Piece, Transactions};
use crate::batch::{Batch, first_offset};
use crate::{Cursor, Fault};

/// Asked for beyond a batch, to see how the next one begins.
const GLIMPSE_BYTES: usize = 64;

/// Each look further back reaches this many times as far as the one before.
const REACH_GROWTH: Offset = 8;

const NO_EPOCH: i32 = -1;

/// What to ask the broker next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Fetch from an offset before `next`.
    LookBack { from: Offset },
    /// Fetch from `next`.
    Onward,
    /// Ask where the start's leader epoch ends. `differs` if it is known already that the log is another.
    AskEpoch { epoch: i32, differs: bool },
}

pub(super) struct Trail {
    /// Every batch below has been accepted.
    pub next: Offset,
    pub step: Step,
    /// The least that the next fetch must ask for.
    pub room: usize,
    pub last_batch_bytes: usize,
    last_batch_start: Option<Offset>,
    /// The start, until the log is known to be the same up to there.
    unverified: Option<Cursor>,
    /// Whether a batch is known to end at `next`.
    is_at_boundary: bool,
    /// The first offset of the batch that was seen stored after that one.
    glimpsed: Option<Offset>,
    /// Whether it has come to `next` by way of an earlier batch. A broker searches by the offsets that batches claim,
    /// so the first that it sends may be the damaged one.
    is_anchored: bool,
    /// How far back it has looked for such a batch.
    reach: Offset,
    /// Whether it has looked back with room for a glimpse, since it last moved.
    has_examined: bool,
    checks: bool,
}

#[derive(PartialEq)]
enum Verdict {
    Accept,
    /// Leave the rest of the piece, and fetch again.
    Refetch,
}

fn corrupt<T>(cause: String) -> Result<T, Fault> {
    Err(Fault::Corrupt { cause })
}

impl Trail {
    /// Without `checks`, only the order of batches is checked.
    pub fn new(start: Cursor, checks: bool) -> Self {
        let is_first = start.offset <= 0;
        Self {
            next: start.offset,
            step: if is_first { Step::Onward } else { Step::LookBack { from: start.offset - 1 } },
            room: 0,
            last_batch_bytes: 0,
            last_batch_start: None,
            unverified: Some(start).filter(|_| !is_first),
            is_at_boundary: is_first,
            glimpsed: None,
            is_anchored: is_first,
            reach: 1,
            has_examined: false,
            checks,
        }
    }

    pub fn fetch_offset(&self) -> Offset {
        if let Step::LookBack { from } = self.step { from } else { self.next }
    }

    fn is_looking_back(&self) -> bool {
        matches!(self.step, Step::LookBack { .. })
    }

    /// Whether it is looking into something odd, so that the broker should answer at once.
    pub fn is_examining(&self) -> bool {
        self.has_examined
    }

    /// Adds the batches that continue the log to `accepted`, also where a fault follows them.
    pub fn follow(&mut self, piece: &Piece, accepted: &mut impl Extend<Batch>) -> Result<(), Fault> {
        let (mut rest, mut transactions) = (piece.bytes.clone(), Transactions::new(&piece.aborted));
        let began = self.next;
        if self.is_looking_back() && self.look_back(piece, &mut rest, &mut transactions)? == Verdict::Refetch {
            return Ok(());
        }
        while let Some(mut batch) = Batch::split(&mut rest, self.next, self.checks).or_else(corrupt)? {
            if self.judge(&batch, piece, &rest, self.next > began)? == Verdict::Refetch {
                return Ok(());
            }
            batch.is_aborted = transactions.aborts(&batch);
            (self.next, self.step, self.room) = (batch.end, Step::Onward, 0);
            (self.is_anchored, self.has_examined) = (true, false);
            self.note_last_batch(&batch, &rest);
            accepted.extend([batch]);
        }
        // A broker always sends the first batch whole, if it can.
        if rest.len() == piece.bytes.len() && piece.limit.is_some() && self.next < piece.stable {
            return self.on_silence(piece);
        }
        Ok(())
    }

    /// Takes note of the latest batch that lies wholly below `next`.
    fn note_last_batch(&mut self, batch: &Batch, rest: &[u8]) {
        (self.is_at_boundary, self.glimpsed) = (batch.end == self.next, first_offset(rest));
        (self.last_batch_start, self.last_batch_bytes) = (Some(batch.start), batch.bytes);
    }

    /// Takes the batches below `next` off `rest`, and checks the last against the start.
    fn look_back(
        &mut self,
        piece: &Piece,
        rest: &mut Bytes,
        transactions: &mut Transactions,
    ) -> Result<Verdict, Fault> {
        let fetched_from = self.fetch_offset();
        loop {
            let (from, mut after) = (self.fetch_offset(), rest.clone());
            let batch = match Batch::split(&mut after, from, self.checks) {
                Ok(Some(batch)) => batch,
                Ok(None) if from > fetched_from || piece.limit.is_none() || piece.stable <= from => break,
                // The batch before `next` is damaged, but the reader has already moved past it.
                _ => {
                    self.stop_looking_back();
                    break;
                }
            };
            if batch.start >= self.next {
                self.on_hole_behind(&batch, piece);
                break;
            }
            if batch.end >= self.next && !self.is_the_same(&batch)? {
                break;
            }
            if batch.end > self.next {
                self.last_batch_start = Some(batch.start);
                return Ok(Verdict::Accept);
            }
            transactions.aborts(&batch);
            *rest = after;
            if batch.end <= from {
                continue;
            }
            self.is_anchored |= batch.end < self.next;
            self.note_last_batch(&batch, rest);
            if self.has_examined && self.glimpsed.is_none() && !piece.is_all() {
                (self.step, self.room) =
                    (Step::LookBack { from: batch.start.max(piece.low) }, batch.bytes + GLIMPSE_BYTES);
                break;
            }
            if self.is_at_boundary {
                self.step = Step::Onward;
                return Ok(Verdict::Accept);
            }
            self.step = Step::LookBack { from: batch.end };
        }
        Ok(Verdict::Refetch)
    }

    /// Whether the batch that holds the offset before the start is the one that was read.
    fn is_the_same(&mut self, batch: &Batch) -> Result<bool, Fault> {
        let Some(start) = self.unverified else { return Ok(true) };
        let epoch_differs = start.leader_epoch.zip(batch.epoch()).is_some_and(|(was, is)| was != is);
        let time_differs =
            start.record_time.is_some_and(|was| batch.time_at(self.next - 1).is_some_and(|is| was != is));
        match start.leader_epoch {
            _ if !epoch_differs && !time_differs => self.unverified = None,
            Some(epoch) => self.step = Step::AskEpoch { epoch, differs: true },
            None => return Err(Fault::Truncated { diverged_at: None }),
        }
        Ok(self.unverified.is_none())
    }

    /// No batch holds the offset before `next`, and `batch` is the first one after it.
    fn on_hole_behind(&mut self, batch: &Batch, piece: &Piece) {
        if batch.start > self.next && !self.is_anchored {
            return self.look_further_back(piece.low);
        }
        let glimpsed = self.glimpsed;
        self.stop_looking_back();
        self.glimpsed = glimpsed;
    }

    /// There is no batch to look back at, so only the broker's list of epochs can tell whether the log is the same.
    fn stop_looking_back(&mut self) {
        let epoch = self.unverified.take().and_then(|start| start.leader_epoch);
        self.step = epoch.map_or(Step::Onward, |epoch| Step::AskEpoch { epoch, differs: false });
        (self.glimpsed, self.is_anchored, self.has_examined) = (None, true, true);
    }

    /// The broker does not have the offset that was fetched.
    pub fn on_out_of_range(&mut self) -> Result<(), Fault> {
        self.on_refusal(Fault::Missing)
    }

    /// The broker itself finds the batch damaged.
    pub fn on_unreadable(&mut self) -> Result<(), Fault> {
        self.on_refusal(Fault::Corrupt { cause: "the broker cannot read the batch".into() })
    }

    /// The broker fails without saying why, as it does on some damage and for other reasons too. True if looking back
    /// may show which it is.
    pub fn on_failure(&mut self) -> bool {
        self.examine(0) && self.is_looking_back()
    }

    /// A refusal of a look back is no fault, since the records before `next` are not needed.
    fn on_refusal(&mut self, fault: Fault) -> Result<(), Fault> {
        if !self.is_looking_back() {
            return Err(fault);
        }
        self.stop_looking_back();
        Ok(())
    }

    /// `end` is where the epoch that was asked about ends, if the broker knows. `current` is the leader's own epoch.
    pub fn on_epoch_end(&mut self, end: Option<Offset>, current: Option<i32>) -> Result<(), Fault> {
        let Step::AskEpoch { epoch, differs } = self.step else { return Ok(()) };
        let diverged_at = end.filter(|end| *end < self.next);
        if differs || diverged_at.is_some() || current.is_some_and(|current| current < epoch) {
            return Err(Fault::Truncated { diverged_at });
        }
        self.step = Step::Onward;
        Ok(())
    }

    /// Looks back at a batch that can be trusted, with room for a glimpse. False if it has done so. The log starts
    /// at `low`.
    fn examine(&mut self, low: Offset) -> bool {
        if !self.is_anchored {
            self.look_further_back(low);
            return true;
        }
        if std::mem::replace(&mut self.has_examined, true) {
            return false;
        }
        if let Some(from) = self.last_batch_start {
            (self.step, self.room) = (Step::LookBack { from }, self.last_batch_bytes + GLIMPSE_BYTES);
        }
        true
    }

    fn look_further_back(&mut self, low: Offset) {
        self.reach = self.reach.saturating_mul(REACH_GROWTH);
        let before_last = self.last_batch_start.map_or(self.next, |start| start.saturating_sub(1));
        let from = before_last.min(self.next.saturating_sub(self.reach)).max(low);
        (self.is_anchored, self.has_examined) = (from == low, true);
        (self.step, self.is_at_boundary, self.glimpsed) = (Step::LookBack { from }, false, None);
    }

    /// The log goes on, but the broker sent no whole batch. It does so when a batch's length reaches beyond its segment.
    fn on_silence(&mut self, piece: &Piece) -> Result<(), Fault> {
        // Compaction may have emptied the offsets before an open transaction, but never takes a log's last batch.
        let must_be_there = self.glimpsed.is_some() || piece.stable == piece.high;
        if !self.examine(piece.low) && piece.is_prompt && must_be_there {
            return corrupt(format!(
                "the broker cannot send the batch, though its log goes on to offset {} (if it is in tiered storage, \
                 that may be throttled: resume the supervisor to try again)",
                piece.stable
            ));
        }
        Ok(())
    }

    /// `rest` follows the batch in the piece.
    fn judge(&mut self, batch: &Batch, piece: &Piece, rest: &[u8], has_moved: bool) -> Result<Verdict, Fault> {
        let (start, epoch) = (batch.start, batch.leader_epoch);
        if self.checks && (epoch < NO_EPOCH || piece.leader_epoch.is_some_and(|current| epoch > current)) {
            return corrupt(format!("the batch claims the leader epoch {epoch}, which the partition has not had"));
        }
        if start == self.next {
            return Ok(Verdict::Accept);
        }
        let misplaced = |why: &str| corrupt(format!("the batch claims to start at offset {start}, {why}"));
        let follows_last = self.glimpsed == Some(start);
        let is_looked_back_at = self.is_looking_back();
        let ends_the_log = batch.end == piece.stable || batch.end == piece.high;
        if is_looked_back_at && (ends_the_log || first_offset(rest) == Some(batch.end)) {
            return Ok(Verdict::Accept);
        }
        if !(self.is_anchored && (follows_last || is_looked_back_at)) && self.examine(piece.low) {
            return Ok(Verdict::Refetch);
        }
        if let Some(glimpsed) = self.glimpsed.filter(|glimpsed| *glimpsed != start && !is_looked_back_at) {
            return corrupt(format!("the broker passes over the batch, which claims to start at offset {glimpsed}"));
        }
        if batch.end <= self.next || (start < self.next && self.is_at_boundary && !is_looked_back_at) {
            return misplaced("which is within the batch before it");
        }
        let is_followed = match first_offset(rest) {
            Some(following) if following < batch.end => return misplaced("which does not fit the batch after it"),
            Some(_) => true,
            None if ends_the_log => true,
            None if batch.end > piece.high => return misplaced("which reaches beyond the end of the log"),
            None if has_moved || !piece.is_all() => {
                self.room = batch.bytes + GLIMPSE_BYTES;
                return Ok(Verdict::Refetch);
            }
            None => false,
        };
        // At the edge of a segment a neighbour cannot be seen.
        if self.checks && start > self.next && !(follows_last && is_followed) && batch.is_keyless() {
            return corrupt(format!(
                "the log goes on at offset {start}, and without keys it cannot have been compacted"
            ));
        }
        Ok(Verdict::Accept)
    }
}
