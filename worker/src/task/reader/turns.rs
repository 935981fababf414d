//! When a reader has a share of the worker's memory. It claims one to read, and gives it up once it has long been
//! idle or another task needs it. Without one it has no Kafka client and no open file, though its block stays open.

use std::time::Duration;

use super::{Reader, offsets_between, open_kafka};
use crate::Step;
use crate::shares::{Claim, MemoryBudget};
use crate::task::status::reading_of;

/// A reader with no more offsets than this ahead of it makes do with a small share, as does one that is limited to this
/// rate.
const SHORT_READ_OFFSETS_MAX: i64 = 10_000;
const SLOW_RECORDS_PER_SECOND_MAX: f64 = 10_000.0;

/// Every column has its own dictionary and open page, so in one share a wide table's row groups would be too short to
/// compress well. Its reader borrows a spare share for every this many fields.
const FIELDS_PER_SPARE_SHARE: usize = 48;
const SPARE_SHARES_MAX: usize = 3;

/// A paused reader keeps a share that no other needs for this many publishing intervals, and at least this long.
const IDLE_INTERVALS_MAX: u32 = 3;
const IDLE_MIN: Duration = Duration::from_secs(5);

impl Reader {
    /// Whether the reader has a share. If not, it is woken once it does.
    pub(super) fn claim_share(&mut self) -> Result<bool, String> {
        if self.claim.as_ref().is_some_and(Claim::is_taken_up) {
            return Ok(true);
        }
        let mut claim = self.claim.take().unwrap_or_else(|| self.new_claim());
        let (is_granted, budget) = (claim.take_up(), claim.budget());
        self.claim = Some(claim);
        let waited = self.task.status.borrow().awaits_share_since.map(|since| since.elapsed());
        self.task.status.set_awaiting_share(!is_granted);
        if is_granted {
            self.rate_limit.credit(waited.unwrap_or_default());
            self.borrow_spare_shares();
            self.reopen_kafka(budget)?;
        }
        Ok(is_granted)
    }

    fn new_claim(&self) -> Claim {
        let (shares, wake) = (&self.task.worker.shares, self.task.waker());
        if self.needs_little() { shares.claim_any(wake) } else { shares.claim_full(wake) }
    }

    fn needs_little(&self) -> bool {
        if self.rate_limit.is_at_most(SLOW_RECORDS_PER_SECOND_MAX) {
            return true;
        }
        let (assignment, position) = (self.task.assignment(), self.kafka.position());
        let ends = reading_of(&assignment).and_then(|reading| reading.boundaries.last());
        ends.is_none_or(|ends| offsets_between(&position, ends) <= SHORT_READ_OFFSETS_MAX)
    }

    /// They serve the files that it opens from now on.
    pub(super) fn borrow_spare_shares(&mut self) {
        let Some(claim) = self.claim.as_ref().filter(|claim| claim.is_taken_up()) else { return };
        let fields = self.task.assignment().schema.last_field_id as usize;
        let wanted = if self.needs_little() { 0 } else { SPARE_SHARES_MAX.min(fields / FIELDS_PER_SPARE_SHARE) };
        let more = std::iter::from_fn(|| self.task.worker.shares.claim_spare(self.task.waker()));
        self.spares.extend(more.take(wanted.saturating_sub(self.spares.len())));
        let borrowed: usize = self.spares.iter().map(|spare| spare.budget().total()).sum();
        self.open_block.builder.set_memory(claim.budget().files + borrowed);
    }

    /// A task that has become busy claims a full share in place of a small one.
    pub(super) fn give_up_outgrown_share(&mut self) -> Result<(), String> {
        let is_small = self.claim.as_ref().is_some_and(|claim| self.task.worker.shares.is_small(claim));
        if is_small && !self.needs_little() { self.give_up_share() } else { Ok(()) }
    }

    /// A paused reader keeps its share until another task needs it, or it has been idle for too long.
    pub(super) fn keep_share_while_idle(&mut self) -> Result<Step, String> {
        let Some(claim) = &self.claim else { return Ok(Step::Idle) };
        let publish_every = self.task.assignment().spec.tasks.publish_every.0;
        let idle_max = publish_every.saturating_mul(IDLE_INTERVALS_MAX).max(IDLE_MIN);
        let time_left = idle_max.saturating_sub(self.progress.time_since_moved());
        if claim.is_taken_up() && !claim.is_contended() && !time_left.is_zero() {
            return Ok(Step::Sleep(time_left));
        }
        self.give_up_share()?;
        Ok(Step::Idle)
    }

    /// Ends the reader's turn if that is due. Otherwise it shortens `step`, so that the reader is awake when it is.
    pub(super) fn keep_to_turn(&mut self, step: Step) -> Result<Step, String> {
        if !matches!(step, Step::Done) && self.spares.iter().any(Claim::is_contended) {
            self.give_up_share()?;
            return Ok(Step::Again);
        }
        let Some(claim) = &mut self.claim else { return Ok(step) };
        if !claim.is_taken_up() {
            // Something else may keep it from reading, and a share that it has been granted must not lie unused.
            if !self.claim_share()? {
                return Ok(step);
            }
            return Ok(Step::Again);
        }
        let (shares, time_left) = (&self.task.worker.shares, claim.turn_left());
        let could_have_more = shares.is_small(claim) && shares.has_free_full_share();
        if !claim.is_contended() && !could_have_more {
            return Ok(step);
        }
        Ok(match step {
            _ if time_left.is_zero() => {
                self.give_up_share()?;
                Step::Again
            }
            Step::Sleep(length) => Step::Sleep(length.min(time_left)),
            Step::Idle => Step::Sleep(time_left),
            Step::Again | Step::Done => step,
        })
    }

    fn give_up_share(&mut self) -> Result<(), String> {
        let Some(claim) = self.claim.take() else { return Ok(()) };
        self.drop_read_ahead()?;
        self.task.status.set_awaiting_share(false);
        self.task.status.set_position(self.rewinds, self.kafka.position());
        self.open_block.builder.release_memory()?;
        self.spares.clear();
        self.reopen_kafka(claim.budget())
    }

    /// A new span reader holds nothing until it is read.
    fn reopen_kafka(&mut self, budget: MemoryBudget) -> Result<(), String> {
        self.kafka = open_kafka(&self.task, &self.kafka.position(), &self.kafka.landmarks(), budget)?;
        Ok(())
    }
}
