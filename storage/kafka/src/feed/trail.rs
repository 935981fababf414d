//! Follows one partition's log through a broker's answers, and accepts only batches that continue it.
//!
//! A trail begins by looking back at the batch before its start. That shows whether the log is still the one that was
//! read, and what is stored next. No checksum covers a batch's offset, and a broker passes over a batch whose offset has
//! fallen, so a batch that does not begin where the last one ended is believed only once both of its neighbours agree.

use std::collections::BTreeSet;

use bytes::Bytes;
use stoplog_model::Offset;

use crate::batch::{Batch, first_offset};
use crate::{Cursor, Fault};

/// Asked for beyond a batch, to see how the next one begins.
const GLIMPSE_BYTES: usize = 64;

const NO_EPOCH: i32 = -1;

/// What to ask the broker next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Fetch from the offset before `next`.
    LookBack,
    /// Fetch from `next`.
    Onward,
    /// Ask where the start's leader epoch ends. `differs` if it is known already that the log is another.
    AskEpoch { epoch: i32, differs: bool },
}

/// A broker's answer to a fetch.
#[derive(Clone, Debug, Default)]
pub(super) struct Piece {
    /// Batches, of which the last may be cut short.
    pub bytes: Bytes,
    /// The first offset and the producer of each aborted transaction that reaches into them.
    pub aborted: Vec<(Offset, i64)>,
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
    fn is_all(&self) -> bool {
        self.limit.is_some_and(|limit| self.bytes.len() < limit)
    }
}

pub(super) struct Trail {
    /// Every batch below has been accepted.
    pub next: Offset,
    pub step: Step,
    /// The least that the next fetch must ask for.
    pub room: usize,
    pub last_batch_bytes: usize,
    /// The start, until the log is known to be the same up to there.
    unverified: Option<Cursor>,
    /// Whether a batch is known to end at `next`.
    is_at_boundary: bool,
    /// The first offset of the batch that was seen stored after that one.
    glimpsed: Option<Offset>,
    /// Whether it has looked back with room for a glimpse, since it last moved.
    has_examined: bool,
    checks: bool,
}

/// What to do with one batch.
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
        Self {
            next: start.offset,
            step: if start.offset > 0 { Step::LookBack } else { Step::Onward },
            room: 0,
            last_batch_bytes: 0,
            unverified: Some(start).filter(|start| start.offset > 0),
            is_at_boundary: start.offset == 0,
            glimpsed: None,
            has_examined: false,
            checks,
        }
    }

    pub fn fetch_offset(&self) -> Offset {
        self.next - Offset::from(self.step == Step::LookBack)
    }

    /// Whether it is looking into something odd, so that the broker should answer at once.
    pub fn is_examining(&self) -> bool {
        self.has_examined
    }

    /// Adds the batches that continue the log to `accepted`, also where a fault follows them.
    pub fn follow(&mut self, piece: &Piece, accepted: &mut impl Extend<Batch>) -> Result<(), Fault> {
        let (mut rest, mut transactions) = (piece.bytes.clone(), Transactions::new(&piece.aborted));
        let began = self.next;
        if self.step == Step::LookBack {
            let Some(batch) = self.look_back(piece, &mut rest)? else { return Ok(()) };
            if batch.end > self.next {
                rest = piece.bytes.clone();
            } else {
                transactions.aborts(&batch);
                self.pass(&batch, &rest);
                if self.has_examined && self.glimpsed.is_none() && !piece.is_all() {
                    self.room = batch.bytes + GLIMPSE_BYTES;
                    return Ok(());
                }
                self.step = Step::Onward;
            }
        }
        while let Some(mut batch) = Batch::split(&mut rest, self.next, self.checks).or_else(corrupt)? {
            if let Verdict::Refetch = self.judge(&batch, piece, &rest, self.next > began)? {
                return Ok(());
            }
            batch.is_aborted = transactions.aborts(&batch);
            (self.next, self.step, self.room, self.has_examined) = (batch.end, Step::Onward, 0, false);
            self.pass(&batch, &rest);
            accepted.extend([batch]);
        }
        // A broker always sends the first batch whole, if it can.
        if rest.len() == piece.bytes.len() && piece.limit.is_some() && self.next < piece.stable {
            return self.meet_silence(piece);
        }
        Ok(())
    }

    /// Takes note of the batch that ends at `next`.
    fn pass(&mut self, batch: &Batch, rest: &[u8]) {
        (self.is_at_boundary, self.glimpsed, self.last_batch_bytes) = (true, first_offset(rest), batch.bytes);
    }

    /// The batch that holds the offset before `next`, if it is there and is the one that was read.
    fn look_back(&mut self, piece: &Piece, rest: &mut Bytes) -> Result<Option<Batch>, Fault> {
        let before = self.next - 1;
        let batch = match Batch::split(rest, before, self.checks) {
            Ok(Some(batch)) if (batch.start..batch.end).contains(&before) => batch,
            Ok(None) if piece.limit.is_none() || piece.stable <= before => return Ok(None),
            // It has been compacted, or is damaged and has been passed on purpose.
            _ => {
                self.go_on_unseen();
                return Ok(None);
            }
        };
        let Some(start) = self.unverified else { return Ok(Some(batch)) };
        let epoch_differs = start.leader_epoch.zip(batch.epoch()).is_some_and(|(was, is)| was != is);
        let time_differs = start.record_time.is_some_and(|was| batch.time_at(before).is_some_and(|is| was != is));
        match start.leader_epoch {
            _ if !epoch_differs && !time_differs => self.unverified = None,
            Some(epoch) => self.step = Step::AskEpoch { epoch, differs: true },
            None => return Err(Fault::Truncated { diverged_at: None }),
        }
        Ok(self.unverified.is_none().then_some(batch))
    }

    /// There is no batch to look back at, so only the broker's list of epochs can tell whether the log is the same.
    fn go_on_unseen(&mut self) {
        let epoch = self.unverified.take().and_then(|start| start.leader_epoch);
        self.step = epoch.map_or(Step::Onward, |epoch| Step::AskEpoch { epoch, differs: false });
        (self.glimpsed, self.has_examined) = (None, true);
    }

    /// The broker does not have the offset that was fetched.
    pub fn meet_out_of_range(&mut self) -> Result<(), Fault> {
        self.meet_refusal(Fault::Missing)
    }

    /// The broker itself finds the batch damaged.
    pub fn meet_unreadable(&mut self) -> Result<(), Fault> {
        self.meet_refusal(Fault::Corrupt { cause: "the broker cannot read the batch".into() })
    }

    /// What lies before `next` is not needed.
    fn meet_refusal(&mut self, fault: Fault) -> Result<(), Fault> {
        if self.step != Step::LookBack {
            return Err(fault);
        }
        self.go_on_unseen();
        Ok(())
    }

    /// `end` is where the epoch that was asked about ends, if the broker knows. `current` is the leader's own epoch.
    pub fn meet_epoch_end(&mut self, end: Option<Offset>, current: Option<i32>) -> Result<(), Fault> {
        let Step::AskEpoch { epoch, differs } = self.step else { return Ok(()) };
        let diverged_at = end.filter(|end| *end < self.next);
        if differs || diverged_at.is_some() || current.is_some_and(|current| current < epoch) {
            return Err(Fault::Truncated { diverged_at });
        }
        self.step = Step::Onward;
        Ok(())
    }

    /// Looks back with room for a glimpse, unless it has done so.
    fn examine(&mut self) -> bool {
        if std::mem::replace(&mut self.has_examined, true) {
            return false;
        }
        self.room = self.last_batch_bytes + GLIMPSE_BYTES;
        if self.next > 0 {
            self.step = Step::LookBack;
        }
        true
    }

    /// The log goes on, but the broker sent no whole batch. It does so when a batch's length reaches beyond its segment.
    fn meet_silence(&mut self, piece: &Piece) -> Result<(), Fault> {
        // Compaction may have emptied the offsets before an open transaction, but never takes a log's last batch.
        let must_be_there = self.glimpsed.is_some() || piece.stable == piece.high;
        if !self.examine() && piece.is_prompt && must_be_there {
            return corrupt(format!(
                "the broker cannot send the batch, though its log goes on to offset {}",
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
        let is_looked_back_at = self.step == Step::LookBack;
        if !follows_last && !is_looked_back_at && self.examine() {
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
            None if batch.end == piece.stable || batch.end == piece.high => true,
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

/// Tells which batches of a piece belong to aborted transactions.
struct Transactions {
    /// Those that have not begun yet, the earliest last.
    ahead: Vec<(Offset, i64)>,
    aborting: BTreeSet<i64>,
}

impl Transactions {
    fn new(aborted: &[(Offset, i64)]) -> Self {
        let mut ahead = aborted.to_vec();
        ahead.sort_unstable_by(|one, other| other.cmp(one));
        Self { ahead, aborting: BTreeSet::new() }
    }

    /// It must see every batch, in order.
    fn aborts(&mut self, batch: &Batch) -> bool {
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
