//! The read loop: reads to each boundary, seals a block there, and pauses after the last.

use std::sync::Arc;
use std::time::Duration;

use stoplog_kafka::{Landmarks, Read, SpanReader};
use stoplog_model::Offsets;
use stoplog_model::protocol::{Assignment, Ending, Reading, Wait};
use stoplog_model::span::reaches;
use tokio::time::Instant;

use super::desk::{Stand, reading};
use super::intake::{Intake, Obstacle};
use super::pace::Pace;
use super::{REGISTRY_RETRY, Signal, Task};
use crate::{Engine, Step};

/// Sealed blocks that may wait for their upload. With that many, reading waits too.
const BLOCKS_WAITING_MAX: usize = 2;

/// A boundary can be hours away for a rate-limited task, so it seals short of it after an interval, or this long.
const LIMITED_HOLD_MIN: Duration = Duration::from_secs(10);

const SHOW_POSITION_EVERY: Duration = Duration::from_millis(50);

/// The client rides out a broker's errors by itself. They are worth showing once nothing has arrived for this long.
const STARVED_MAX: Duration = Duration::from_secs(2);

/// A client polls its brokers even when nothing comes. It is closed after this many idle intervals, and this long.
const IDLE_INTERVALS_MAX: u32 = 3;
const IDLE_MIN: Duration = Duration::from_secs(5);

pub(super) struct Reader {
    task: Arc<Task>,
    spans: SpanReader,
    intake: Intake,
    pace: Pace,
    generation: u64,
    open_start: Offsets,
    /// The boundary that it is reading to, and the assignment that this was chosen under.
    target: Option<(Offsets, Arc<Assignment>)>,
    proposed: bool,
    /// How long a rate-limited task holds rows, and since when it has held these.
    hold_max: Option<Duration>,
    opened_at: Option<Instant>,
    shown_at: Instant,
    moved_at: Instant,
}

/// What the desk held at the start of a step.
struct Orders {
    assignment: Arc<Assignment>,
    restart: Option<(u64, Offsets)>,
    blocks: usize,
    has_last: bool,
    ended: bool,
    proposing: bool,
    standing: bool,
}

impl Engine for Reader {
    fn step(&mut self) -> Step {
        let stepped = match self.task.lifecycle.signalled() {
            None => self.work(),
            Some(Signal::End(Ending::Suspended)) => self.seal_if_open().map(|()| Step::Done),
            Some(_) => Ok(Step::Done),
        };
        stepped.unwrap_or_else(|error| {
            self.task.lifecycle.fail(error);
            Step::Done
        })
    }
}

fn open(task: &Task, start: &Offsets) -> Result<SpanReader, String> {
    Ok(SpanReader::open(&*task.site.parts.kafka, &task.topic()?, start, task.memory().prefetch))
}

impl Reader {
    pub fn new(task: Arc<Task>) -> Result<Self, String> {
        let (generation, open_start) = {
            let desk = task.desk.borrow();
            (desk.generation, desk.open_start.clone())
        };
        let assignment = task.assignment();
        let rate = reading(&assignment).and_then(|reading| assignment.spec.rate_limit(reading.flow));
        Ok(Self {
            intake: Intake::new(task.builder()?, &assignment.spec),
            spans: open(&task, &open_start)?,
            pace: Pace::new(rate),
            hold_max: rate.map(|_| assignment.spec.tasks.publish_every.0.max(LIMITED_HOLD_MIN)),
            opened_at: None,
            task,
            generation,
            open_start,
            target: None,
            proposed: false,
            shown_at: Instant::now(),
            moved_at: Instant::now(),
        })
    }

    fn orders(&self) -> Orders {
        let desk = self.task.desk.borrow();
        Orders {
            assignment: desk.assignment.clone(),
            restart: (desk.generation != self.generation).then(|| (desk.generation, desk.open_start.clone())),
            blocks: desk.blocks.len(),
            has_last: desk.blocks.back().is_some_and(|block| block.last),
            ended: desk.ending.is_some(),
            proposing: desk.proposal.is_some(),
            standing: desk.stand.is_some(),
        }
    }

    fn work(&mut self) -> Result<Step, String> {
        let orders = self.orders();
        let reading = reading(&orders.assignment).ok_or("the task was not assigned any reading")?;
        if let Some((generation, start)) = orders.restart {
            self.generation = generation;
            return self.restart(start);
        }
        if orders.ended {
            return Ok(Step::Idle);
        }
        if reading.stop {
            if !orders.has_last {
                self.seal(true)?;
            }
            return self.stand(Stand::Through);
        }
        if let Some(request) = reading.pause {
            return self.stand(Stand::Paused(request));
        }
        let target = match self.target.take().filter(|(_, under)| Arc::ptr_eq(under, &orders.assignment)) {
            Some((target, _)) => target,
            None => match self.choose_target(reading)? {
                Ok(target) => target,
                Err(step) => return Ok(step),
            },
        };
        if orders.standing {
            self.moved_at = Instant::now();
            self.task.desk.send_modify(|desk| desk.stand = None);
        }
        if orders.proposing || orders.blocks >= BLOCKS_WAITING_MAX {
            return Ok(Step::Idle);
        }
        if std::mem::take(&mut self.proposed) {
            self.intake.builder.adopt_schema(&orders.assignment).map_err(|error| error.to_string())?;
        }
        self.read(target, orders.assignment)
    }

    /// The nearest boundary ahead, or else what to do instead of reading.
    fn choose_target(&mut self, reading: &Reading) -> Result<Result<Offsets, Step>, String> {
        let position = self.spans.position();
        let is_open = position != self.open_start;
        // An operator has lowered the ends while this replica read on.
        if is_open && reading.boundaries.last().is_some_and(|ends| !reaches(ends, &position)) {
            return self.restart(self.open_start.clone()).map(Err);
        }
        if reading.boundaries.iter().any(|ends| reaches(&position, ends) && !reaches(&self.open_start, ends)) {
            return self.seal(false).map(|()| Err(Step::Again));
        }
        Ok(match reading.boundaries.iter().find(|ends| !reaches(&position, ends)) {
            Some(ends) => Ok(ends.clone()),
            None => Err(self.stand(Stand::Through)?),
        })
    }

    fn read(&mut self, target: Offsets, assignment: Arc<Assignment>) -> Result<Step, String> {
        let allowance = match self.pace.allowance() {
            Ok(allowance) => allowance,
            Err(wait) => return Ok(Step::Sleep(wait)),
        };
        let (intake, mut total, mut obstacle) = (&mut self.intake, 0, None);
        let read = self.spans.read(&target, &mut |run| {
            let (taken, met) = if obstacle.is_none() { intake.take(run, allowance - total) } else { (0, None) };
            (total, obstacle) = (total + taken, obstacle.take().or(met));
            taken
        })?;
        self.pace.spend(total);
        self.task.site.metrics.records.inc_by(total as u64);
        if self.intake.builder.has_batch() {
            self.intake.builder.flush().map_err(|error| error.to_string())?;
            if self.intake.builder.is_full() && obstacle.is_none() {
                self.seal(false)?;
            }
        }
        if total > 0
            && obstacle.is_none()
            && self.hold_max.is_some_and(|most| self.opened_at.get_or_insert_with(Instant::now).elapsed() > most)
        {
            self.seal(false)?;
        }
        match (obstacle, &read) {
            (Some(obstacle), _) => return self.meet(obstacle),
            (None, Read::Missing(partition, offset)) => {
                self.seal_if_open()?;
                return Ok(self.end(Ending::OffsetsMissing(format!(
                    "Kafka does not have offset {offset} of partition {partition}"
                ))));
            }
            (None, Read::Truncated { .. } | Read::Corrupt { .. }) => {
                self.seal_if_open()?;
                return Ok(self.end(Ending::Halt(read.fault().unwrap_or_default())));
            }
            (None, Read::Reached) => {}
            (None, Read::Moved | Read::Starved) => self.target = Some((target, assignment)),
        }
        self.show_progress(read != Read::Starved);
        // The feed has waited already. The sleep only lets a simulated clock move.
        Ok(if read == Read::Starved { Step::Sleep(Duration::from_micros(100)) } else { Step::Again })
    }

    fn meet(&mut self, obstacle: Obstacle) -> Result<Step, String> {
        Ok(match obstacle {
            Obstacle::NewFields(fields) => {
                self.proposed = true;
                self.task.desk.send_modify(|desk| desk.proposal = Some(fields));
                Step::Idle
            }
            Obstacle::Registry(error) => {
                self.task.note(|desk| desk.set_trouble(Wait::Registry, Some(error)));
                Step::Sleep(REGISTRY_RETRY)
            }
            Obstacle::Halt(error) => {
                self.seal_if_open()?;
                self.end(Ending::Halt(error))
            }
            Obstacle::Flood(error) => self.end(Ending::Halt(error)),
        })
    }

    fn show_progress(&mut self, moved: bool) {
        let now = Instant::now();
        if moved {
            self.moved_at = now;
        }
        if now - self.shown_at < SHOW_POSITION_EVERY {
            return;
        }
        let moved_lately = self.moved_at > std::mem::replace(&mut self.shown_at, now);
        let trouble = self.spans.trouble().filter(|_| now - self.moved_at > STARVED_MAX);
        self.task.note(|desk| {
            if desk.generation == self.generation {
                desk.position = self.spans.position();
            }
            desk.steps += u64::from(moved_lately);
            desk.set_trouble(Wait::Registry, None);
            desk.set_trouble(Wait::Broker, trouble.map(|error| format!("cannot read from the Kafka broker: {error}")));
        });
    }

    /// Drops the open block, and goes on from `start`.
    fn restart(&mut self, start: Offsets) -> Result<Step, String> {
        self.intake.seal(&self.open_start, &self.open_start)?.discard();
        self.spans.move_to(&start, &Landmarks::default());
        (self.open_start, self.target, self.opened_at) = (start, None, None);
        Ok(Step::Again)
    }

    fn seal_if_open(&mut self) -> Result<(), String> {
        let ended = self.task.desk.borrow().ending.is_some();
        if ended || self.spans.position() == self.open_start { Ok(()) } else { self.seal(false) }
    }

    fn seal(&mut self, last: bool) -> Result<(), String> {
        let end = self.spans.position();
        let mut block = self.intake.seal(&self.open_start, &end)?;
        block.last = last;
        self.task.site.metrics.dead_letters.inc_by(block.spans.values().map(|span| span.dead_letters).sum());
        self.task.desk.send_modify(|desk| {
            if desk.generation == self.generation {
                (desk.open_start, desk.position) = (end.clone(), end.clone());
                desk.blocks.push_back(Arc::new(block));
                desk.steps += 1;
            } else {
                block.discard();
            }
        });
        (self.open_start, self.target, self.opened_at) = (end, None, None);
        Ok(())
    }

    fn stand(&mut self, stand: Stand) -> Result<Step, String> {
        let position = self.spans.position();
        self.task.desk.send_if_modified(|desk| {
            let news = desk.generation == self.generation && (desk.stand, &desk.position) != (Some(stand), &position);
            if news {
                (desk.stand, desk.position) = (Some(stand), position);
                desk.troubles.retain(|wait, _| *wait == Wait::Warehouse || !desk.blocks.is_empty());
            }
            news
        });
        self.rest()
    }

    fn rest(&mut self) -> Result<Step, String> {
        if self.spans.is_fetching() {
            let idle_max = self.task.assignment().spec.tasks.publish_every.0.saturating_mul(IDLE_INTERVALS_MAX);
            let left = idle_max.max(IDLE_MIN).saturating_sub(self.moved_at.elapsed());
            if !left.is_zero() {
                return Ok(Step::Sleep(left));
            }
            self.spans = open(&self.task, &self.spans.position())?;
        }
        Ok(Step::Idle)
    }

    fn end(&mut self, ending: Ending) -> Step {
        self.task.desk.send_modify(|desk| desk.ending = (desk.generation == self.generation).then_some(ending));
        Step::Idle
    }
}
