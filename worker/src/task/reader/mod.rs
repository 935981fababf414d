//! The read loop, on the task's thread: reads to each boundary, seals a block there, and pauses after the last.

mod ahead;
mod bad_ratio;
mod boundary;
mod open_block;
mod progress;
mod rate_limit;
mod sealing;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use stoplog_erase::Erased;
use stoplog_kafka::{Read, SpanReader};
use stoplog_model::Offsets;
use stoplog_model::protocol::{Assignment, Ending, Wait};
use stoplog_model::span::Landmarks;

use self::ahead::Ahead;
use self::boundary::{NextMove, next_move};
use self::open_block::{Appended, Interruption, OpenBlock};
use self::progress::ReadProgress;
use self::rate_limit::{Allowance, RateLimit, SealTimer};
use super::Task;
use super::lifecycle::Signal;
use super::retry::REGISTRY_BACKOFF;
use super::status::{AheadLimit, ReaderState, Rewinds, Status, reading_of};
use crate::shares::{Claim, MemoryBudget};
use crate::{Engine, Step};

/// Sealed blocks that may wait for their upload. With that many, reading waits too.
const BLOCKS_WAITING_MAX: usize = 2;

/// The pause after a read that brought nothing. It is short because the Kafka client does its own waiting, and only
/// keeps the loop from spinning on one that answers at once.
const EMPTY_READ_PAUSE: Duration = Duration::from_micros(100);

pub(super) struct Reader {
    task: Arc<Task>,
    kafka: SpanReader,
    open_block: OpenBlock,
    /// The rewinds that it has carried out.
    rewinds: Rewinds,
    /// Kept between steps, so that most steps need not look at the boundaries.
    target: Option<Target>,
    ahead: Ahead,
    /// It has proposed fields, and has yet to take the schema that the leader answers with.
    expects_schema: bool,
    rate_limit: RateLimit,
    seal_timer: SealTimer,
    progress: ReadProgress,
    /// On a share of memory, and on the spare ones that it has borrowed. They are last, so that the reader has freed the
    /// memory when they are dropped.
    claim: Option<Claim>,
    spares: Vec<Claim>,
}

/// The boundary that the reader is reading to.
struct Target {
    ends: Offsets,
    chosen_under: Arc<Assignment>,
}

/// What a step needs of the status, copied at one instant.
struct StatusCopy {
    assignment: Arc<Assignment>,
    rewinds: Rewinds,
    /// Where to go on from, if there is a rewind that the reader has not carried out.
    rewind_to: Option<Offsets>,
    state: ReaderState,
    ahead: Option<Arc<AheadLimit>>,
    has_ended: bool,
    has_sealed_last_block: bool,
    /// The leader has yet to answer a proposal, or the publisher has fallen behind.
    must_wait: bool,
}

impl StatusCopy {
    fn of(status: &Status, rewinds_done: Rewinds) -> Self {
        Self {
            assignment: status.assignment.clone(),
            rewinds: status.rewinds,
            rewind_to: (status.rewinds != rewinds_done).then(|| status.open_block_start.clone()),
            state: status.reader,
            ahead: status.ahead.clone(),
            has_ended: status.ending.is_some(),
            has_sealed_last_block: status.blocks.back().is_some_and(|block| block.last),
            must_wait: status.proposed_fields.is_some() || status.blocks.len() >= BLOCKS_WAITING_MAX,
        }
    }
}

impl Engine for Reader {
    fn step(&mut self) -> Step {
        self.try_step().unwrap_or_else(|error| {
            self.task.lifecycle.fail(error);
            Step::Done
        })
    }
}

/// Choosing what to do.
impl Reader {
    pub fn new(task: Arc<Task>, erased: Option<Erased>) -> Result<Self, String> {
        let status = task.status.borrow();
        let assignment = status.assignment.clone();
        let rewinds = status.rewinds;
        let start = status.open_block_start.clone();
        let landmarks = status.landmarks_at(&start);
        drop(status);

        let spec = &assignment.spec;
        let records_per_second = reading_of(&assignment).and_then(|reading| spec.rate_limit(reading.flow));
        let builder = task.new_block_builder(erased)?;
        Ok(Self {
            kafka: open_kafka(&task, &start, &landmarks, task.memory_budget())?,
            open_block: OpenBlock::new(builder, spec, start),
            rewinds,
            target: None,
            ahead: Ahead::NotBegun,
            expects_schema: false,
            rate_limit: RateLimit::new(records_per_second),
            seal_timer: SealTimer::new(records_per_second, spec.tasks.publish_every.0),
            progress: ReadProgress::new(),
            claim: None,
            spares: Vec::new(),
            task,
        })
    }

    fn try_step(&mut self) -> Result<Step, String> {
        match self.task.lifecycle.current_signal() {
            None => {
                let step = self.follow_assignment()?;
                self.keep_to_turn(step)
            }
            Some(Signal::End(Ending::Suspended)) => {
                self.drop_read_ahead()?;
                self.seal_unless_empty()?;
                Ok(Step::Done)
            }
            Some(_) => Ok(Step::Done),
        }
    }

    fn follow_assignment(&mut self) -> Result<Step, String> {
        let status = StatusCopy::of(&self.task.status.borrow(), self.rewinds);
        let reading = reading_of(&status.assignment).ok_or("the task was not assigned any reading")?;
        if let Some(floor) = status.rewind_to {
            self.rewinds = status.rewinds;
            return self.rewind(floor);
        }
        if status.has_ended {
            return Ok(Step::Idle);
        }
        if let Some(step) = self.read_ahead(reading, &status)? {
            return Ok(step);
        }
        if reading.stop {
            if !status.has_sealed_last_block {
                self.seal_last()?;
            }
            return self.pause(ReaderState::AllSealed);
        }
        if let Some(request) = reading.pause {
            return self.pause(ReaderState::Paused(request));
        }
        if let Some(target) = self.take_target_chosen_under(&status.assignment) {
            return self.read_when_ready(target, &status);
        }
        self.learn_landmarks();
        match next_move(&reading.boundaries, self.open_block.start(), &self.kafka.position()) {
            NextMove::ReadTo(ends) => {
                self.give_up_outgrown_share()?;
                self.borrow_spare_shares();
                let target = Target { ends, chosen_under: status.assignment.clone() };
                self.read_when_ready(target, &status)
            }
            NextMove::Seal => {
                self.seal()?;
                Ok(Step::Again)
            }
            NextMove::ReadAgain => self.rewind(self.open_block.start().clone()),
            NextMove::Pause => self.pause(ReaderState::AllSealed),
        }
    }

    /// A successor starts without landmarks. The log has them once its predecessors have published.
    fn learn_landmarks(&mut self) {
        let position = self.kafka.position();
        let mut landmarks = self.task.status.borrow().landmarks_at(&position);
        landmarks.extend(self.kafka.landmarks());
        self.kafka.move_to(&position, &landmarks);
    }

    /// Another assignment may have other boundaries.
    fn take_target_chosen_under(&mut self, assignment: &Arc<Assignment>) -> Option<Target> {
        self.target.take().filter(|target| Arc::ptr_eq(&target.chosen_under, assignment))
    }
}

/// Reading.
impl Reader {
    fn read_when_ready(&mut self, target: Target, status: &StatusCopy) -> Result<Step, String> {
        if status.state != ReaderState::Reading {
            self.progress.mark_moved();
            self.task.status.resume_reader();
        }
        if status.must_wait || !self.claim_share()? {
            return Ok(Step::Idle);
        }
        self.take_expected_schema(status)?;
        match self.rate_limit.allowance() {
            Allowance::Records(records_max) => self.read(target, records_max),
            Allowance::NoneFor(wait) => Ok(Step::Sleep(wait)),
        }
    }

    fn take_expected_schema(&mut self, status: &StatusCopy) -> Result<(), String> {
        if std::mem::take(&mut self.expects_schema) {
            self.open_block.builder.switch_schema(&status.assignment)?;
        }
        Ok(())
    }

    fn read(&mut self, target: Target, records_max: usize) -> Result<Step, String> {
        let (read, appended) = self.append_from_kafka(&target.ends, records_max)?;
        self.rate_limit.spend(appended.records);
        let is_full = self.write_batch_if_ready()?;
        if let Some(interruption) = appended.interruption {
            return self.handle_interruption(interruption);
        }
        if is_full {
            self.seal()?;
        }
        if appended.records > 0 && self.seal_timer.start_or_check() {
            self.seal()?;
        }
        self.finish_read(read, target)
    }

    /// Reads once, and appends what arrives to the open block until something interrupts that.
    fn append_from_kafka(&mut self, ends: &Offsets, records_max: usize) -> Result<(Read, Appended), String> {
        let mut total = Appended::default();
        let read = self.kafka.read(ends, &mut |messages| {
            if total.interruption.is_some() {
                return 0;
            }
            let appended = self.open_block.append(messages, records_max - total.records);
            total.records += appended.records;
            total.interruption = appended.interruption;
            appended.records
        })?;
        self.task.worker.metrics.records.inc_by(total.records as u64);
        Ok((read, total))
    }

    /// True if that has filled the block.
    fn write_batch_if_ready(&mut self) -> Result<bool, String> {
        self.open_block.write_batch_if_ready(&*self.task.worker.parts.runner)
    }

    fn finish_read(&mut self, read: Read, target: Target) -> Result<Step, String> {
        let fault = read.fault().unwrap_or_default();
        let step = match read {
            Read::Missing(..) => return self.seal_and_end(Ending::OffsetsMissing(fault)),
            Read::Truncated { .. } => return self.seal_and_end(Ending::Truncated(fault)),
            Read::Corrupt { .. } => {
                let help = "mend the partition on its broker and resume, or move past the batch with `stoplog supervisor reset`";
                return self.seal_and_end(Ending::Halt(format!("{fault}; {help}")));
            }
            Read::Reached => {
                self.progress.mark_moved();
                Step::Again
            }
            Read::Moved => {
                self.target = Some(target);
                self.progress.mark_moved();
                Step::Again
            }
            Read::Starved => {
                self.target = Some(target);
                Step::Sleep(EMPTY_READ_PAUSE)
            }
        };
        self.progress.show_if_due(&self.task.status, self.rewinds, &self.kafka);
        Ok(step)
    }

    fn handle_interruption(&mut self, interruption: Interruption) -> Result<Step, String> {
        match interruption {
            Interruption::NewFields(fields) => {
                self.expects_schema = true;
                self.task.status.propose_fields(fields);
                Ok(Step::Idle)
            }
            Interruption::RegistryUnavailable(error) => {
                self.task.status.set_obstacle(Wait::Registry, error);
                Ok(Step::Sleep(REGISTRY_BACKOFF))
            }
            Interruption::HaltAtRecord(error) => self.seal_and_end(Ending::Halt(error)),
            Interruption::AtTruncate(truncate) => self.seal_and_end(Ending::AtTruncate(truncate)),
            // The open block is never published, since many of its dead letters should have been rows.
            Interruption::TooManyBadRecords(error) => Ok(self.end(Ending::Halt(error))),
        }
    }
}

fn open_kafka(task: &Task, start: &Offsets, landmarks: &Landmarks, budget: MemoryBudget) -> Result<SpanReader, String> {
    let topic = task.topic()?;
    Ok(SpanReader::resume(&*task.worker.parts.kafka, &topic, start, landmarks, budget.prefetch))
}

pub(super) fn offsets_between(position: &Offsets, ends: &Offsets) -> i64 {
    let ahead = |(partition, offset)| ends.get(partition).map_or(0, |end| end.saturating_sub(offset).max(0));
    position.iter().map(|(partition, offset)| ahead((partition, *offset))).fold(0, i64::saturating_add)
}
