//! Reads the stretches of one pass from Kafka, one after the other, and uploads its files as they fill.

use std::sync::Arc;

use stoplog_kafka::{Read, Snapshot, SpanReader, Topic};
use stoplog_model::message::Message;
use stoplog_model::protocol::{TaskAsk, Wait};
use stoplog_model::reread::{Output, Rereading, Stretch};
use stoplog_model::schema::Field;
use stoplog_model::segment::{Segment, TableKind};
use stoplog_model::span::Landmarks;
use stoplog_model::{CountedSpan, Offset, Offsets, Span};
use stoplog_warehouse::LocalSegment;

use super::RereadError;
use super::decoding::{Decoding, Interruption};
use super::places::{Held, Places};
use crate::Step;
use crate::block::discard_file;
use crate::task::Task;
use crate::task::jobs::{FETCH_PAUSE, Job, JobStep};
use crate::task::retry::{Failure, REGISTRY_BACKOFF};

/// What all the passes of a reread have come to.
#[derive(Default)]
pub(super) struct PassResults {
    pub segments: Vec<Segment>,
    pub dead_letters: Vec<Segment>,
    /// Of a reprocessing: the records that Kafka gave, and what became of them in each stretch.
    pub read: Places,
    pub counts: Vec<CountedSpan>,
    /// What Kafka dropped after the plan was made.
    pub expired: Vec<Stretch>,
    /// The offsets that the passes went over, and the records that Kafka gave for them.
    pub offsets: u64,
    pub records: u64,
}

struct PassReader {
    duty: Arc<Rereading>,
    pass: usize,
    /// The one that it is reading, by its position in the pass.
    stretch: usize,
    /// The next offset to read there.
    position: Offset,
    /// With its topic.
    kafka: Option<(String, SpanReader)>,
    held: Arc<Held>,
    decoding: Decoding,
    counts: CountedSpan,
    results: PassResults,
}

/// Why the reader leaves the task's thread.
enum Pause {
    /// Its files are to be uploaded before it writes more.
    Full,
    NewFields(Vec<Field>),
    /// Kafka does not have the next offset.
    Missing,
    Impossible(String),
    Done,
}

/// Runs a reader on the task's thread until its next pause, and then hands it back with its finished files.
struct UntilPause(Option<PassReader>);

impl Job for UntilPause {
    type Output = (PassReader, Pause, [Vec<LocalSegment>; 2]);

    fn step(&mut self, task: &Task) -> Result<JobStep<Self::Output>, String> {
        let mut reader = self.0.take().ok_or("a job that has finished was stepped again")?;
        Ok(match reader.step(task)? {
            JobStep::Unfinished(step) => {
                self.0 = Some(reader);
                JobStep::Unfinished(step)
            }
            JobStep::Finished(pause) => {
                let files = reader.finish_files(task)?;
                JobStep::Finished((reader, pause, files))
            }
        })
    }
}

impl Task {
    /// Adds to `results` what the pass at this position of the plan gives.
    pub(super) async fn run_pass(
        self: &Arc<Self>,
        duty: &Arc<Rereading>,
        pass: usize,
        held: &Arc<Held>,
        results: PassResults,
    ) -> Result<PassResults, RereadError> {
        let decoding = Decoding::new(self, duty, &duty.plan.passes[pass], held.clone(), self.download_erased().await?)?;
        let mut reader = PassReader::new(duty, pass, held, decoding, results);
        loop {
            let (returned, pause, [rows, dead_letters]) = self.run_on_thread(UntilPause(Some(reader))).await;
            reader = returned;
            let is_repair = duty.plan.passes[pass].output != Output::Everything;
            let lost = is_repair.then_some(duty.lost.as_slice());
            reader.results.segments.extend(self.upload_wanted(TableKind::Rows, rows, lost).await?);
            reader.results.dead_letters.extend(self.upload_wanted(TableKind::DeadLetters, dead_letters, lost).await?);
            match pause {
                Pause::Full => {}
                Pause::NewFields(fields) => {
                    self.ask_leader(TaskAsk::Propose(fields)).await?;
                    let assignment = self.assignment();
                    reader.decoding.switch_schema(&assignment.schema, &assignment.layout);
                }
                Pause::Missing => {
                    let Some(Stretch { lane, .. }) = reader.current() else { continue };
                    let look = self.look_at(&lane.topic).await?;
                    // The next read waits for a partition that does not answer.
                    if !look.unavailable.contains_key(&lane.partition) {
                        reader.skip_expired(look.partitions.get(&lane.partition).map(|marks| marks.low))?;
                    }
                }
                Pause::Impossible(error) => return Err(RereadError::Impossible(error)),
                Pause::Done => return Ok(reader.results),
            }
        }
    }

    /// Uploads `files`, or with `lost`, only those in the table partition of a lost file. It removes all local files.
    async fn upload_wanted(
        &self,
        kind: TableKind,
        files: Vec<LocalSegment>,
        lost: Option<&[Segment]>,
    ) -> Result<Vec<Segment>, String> {
        let mut segments = Vec::new();
        for local in &files {
            match lost {
                None => segments.extend(self.upload(kind, std::slice::from_ref(local)).await?),
                Some(lost) => {
                    // Whether a lost file's digest is salted depends on when it was written, and not on today's layout.
                    let digests = [local.partition, local.partition.salted(self.salt().await?)];
                    let is_alike =
                        |file: &&Segment| TableKind::of(&file.path) == kind && digests.contains(&file.partition);
                    if let Some(former) = lost.iter().find(is_alike) {
                        segments.push(self.upload_in_place_of(former, local).await?);
                    }
                }
            }
            discard_file(local);
        }
        Ok(segments)
    }

    fn topic_named(&self, name: &str) -> Result<Topic, String> {
        Ok(Topic { name: name.into(), ..self.topic()? })
    }

    pub(super) async fn look_at(&self, name: &str) -> Result<Snapshot, String> {
        let topic = self.topic_named(name)?;
        let attempt = || async { self.worker.parts.kafka.look(&topic).await.map_err(Failure::Transient) };
        self.with_retries(Wait::Broker, attempt).await
    }
}

impl PassReader {
    fn new(duty: &Arc<Rereading>, pass: usize, held: &Arc<Held>, decoding: Decoding, results: PassResults) -> Self {
        let mut reader = Self {
            duty: duty.clone(),
            pass,
            stretch: 0,
            position: 0,
            kafka: None,
            held: held.clone(),
            decoding,
            counts: CountedSpan::default(),
            results,
        };
        reader.begin_stretch(0);
        reader
    }

    fn current(&self) -> Option<Stretch> {
        self.duty.plan.passes[self.pass].stretches.get(self.stretch).cloned()
    }

    fn begin_stretch(&mut self, stretch: usize) {
        self.stretch = stretch;
        let Some(Stretch { lane, span }) = self.current() else { return };
        self.decoding.begin_lane(&lane);
        self.position = span.start;
        self.counts = CountedSpan { start: span.start, end: span.end, ..CountedSpan::default() };
        self.results.offsets += span.len();
    }

    fn step(&mut self, task: &Task) -> Result<JobStep<Pause>, String> {
        let Some(stretch) = self.current() else { return Ok(JobStep::Finished(Pause::Done)) };
        if self.position >= stretch.span.end {
            self.decoding.flush(task, &stretch.lane)?;
            self.results.counts.push(self.counts);
            self.begin_stretch(self.stretch + 1);
            return Ok(JobStep::Unfinished(Step::Again));
        }
        if self.decoding.is_full() {
            return Ok(JobStep::Finished(Pause::Full));
        }
        let (read, interruption) = self.read(task, &stretch)?;
        if let Some(Interruption::RegistryUnavailable(error)) = interruption {
            task.status.set_obstacle(Wait::Registry, error);
            return Ok(JobStep::Unfinished(Step::Sleep(REGISTRY_BACKOFF)));
        }
        Ok(match (interruption, &read) {
            (Some(Interruption::NewFields(fields)), _) => JobStep::Finished(Pause::NewFields(fields)),
            (Some(Interruption::Halt(error)), _) => JobStep::Finished(Pause::Impossible(error)),
            (_, Read::Starved) => JobStep::Unfinished(Step::Sleep(FETCH_PAUSE)),
            (_, Read::Moved | Read::Reached) => {
                task.status.clear_obstacle(Wait::Registry);
                task.status.count_step();
                JobStep::Unfinished(Step::Again)
            }
            (_, Read::Missing(..)) => JobStep::Finished(Pause::Missing),
            (_, Read::Truncated { .. } | Read::Corrupt { .. }) => {
                JobStep::Finished(Pause::Impossible(read.fault().unwrap_or_default()))
            }
        })
    }

    /// Reads once, and decodes what arrives.
    fn read(&mut self, task: &Task, stretch: &Stretch) -> Result<(Read, Option<Interruption>), String> {
        let Stretch { lane, span } = stretch;
        let start = Offsets::from([(lane.partition, self.position)]);
        let mut kafka = match self.kafka.take().filter(|(topic, _)| *topic == lane.topic) {
            Some((_, kafka)) => kafka,
            None => {
                let topic = task.topic_named(&lane.topic)?;
                SpanReader::open(&*task.worker.parts.kafka, &topic, &start, task.memory_budget().prefetch)
            }
        };
        if kafka.position() != start {
            kafka.move_to(&start, &Landmarks::new());
        }
        let mut outcome = Ok(None);
        let read = kafka.read(&[(lane.partition, span.end)].into(), &mut |messages| {
            let taken = self.take(task, stretch, messages);
            let count = taken.as_ref().map_or(0, |(count, _)| *count);
            outcome = taken.map(|(_, interruption)| interruption);
            count
        })?;
        match kafka.trouble() {
            Some(error) => task.status.set_broker_obstacle(error),
            None => task.status.clear_obstacle(Wait::Broker),
        }
        self.position = kafka.position()[&lane.partition];
        self.kafka = Some((lane.topic.clone(), kafka));
        Ok((read, outcome?))
    }

    /// Takes `messages` from the front, and passes over those that another file holds.
    fn take(
        &mut self,
        task: &Task,
        Stretch { lane, .. }: &Stretch,
        messages: &[Message],
    ) -> Result<(usize, Option<Interruption>), String> {
        let is_held = |offset| self.held.dead_letters.contains(lane, offset) || self.held.whole.contains(lane, offset);
        let wanted: Vec<_> = messages.iter().filter(|message| !is_held(message.offset)).cloned().collect();
        let (decoded, interruption) = self.decoding.take(task, lane, &wanted, &mut self.counts)?;
        if self.duty.plan.passes[self.pass].output == Output::Everything {
            wanted[..decoded].iter().for_each(|message| _ = self.results.read.insert(lane, message.offset));
        }
        let next = wanted.get(decoded).map_or(Offset::MAX, |message| message.offset);
        let taken = messages.partition_point(|message| message.offset < next);
        self.results.records += taken as u64;
        Ok((taken, interruption))
    }

    /// Goes on from `low`, the first offset that the partition still has.
    fn skip_expired(&mut self, low: Option<Offset>) -> Result<(), String> {
        let Some(Stretch { lane, span }) = self.current() else { return Ok(()) };
        let Some(low) = low.filter(|low| *low > self.position) else {
            return Err(format!("Kafka does not give offset {} of partition {}", self.position, lane.partition));
        };
        let expired = Span { start: self.position, end: low.min(span.end) };
        self.position = expired.end;
        self.results.expired.push(Stretch { lane, span: expired });
        Ok(())
    }

    fn finish_files(&mut self, task: &Task) -> Result<[Vec<LocalSegment>; 2], String> {
        if let Some(stretch) = self.current() {
            self.decoding.flush(task, &stretch.lane)?;
        }
        self.decoding.finish_files()
    }
}
