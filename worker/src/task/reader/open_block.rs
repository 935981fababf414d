//! The block that is being written. It counts what becomes of each record, and applies the spec's rules for bad ones.

use std::collections::BTreeMap;

use stoplog_decode::Pushed;
use stoplog_model::event::Truncate;
use stoplog_model::message::Message;
use stoplog_model::schema::Field;
use stoplog_model::span::Landmarks;
use stoplog_model::spec::{OnBadRecord, Spec};
use stoplog_model::{CountedSpan, Offsets, Partition, Time};

use super::bad_ratio::BadRatio;
use crate::Runner;
use crate::block::{Block, BlockBuilder, BlockNotes};

pub(super) struct OpenBlock {
    pub builder: BlockBuilder,
    start: Offsets,
    /// What became of each partition's records. The offsets are set when the block is sealed.
    counts: BTreeMap<Partition, CountedSpan>,
    /// Empty between calls. It is kept for its memory.
    outcomes: Vec<Pushed>,
    halts_on_bad_record: bool,
    bad_ratio: BadRatio,
}

#[derive(Default)]
pub(super) struct Appended {
    /// How many records were taken, from the front.
    pub records: usize,
    pub interruption: Option<Interruption>,
}

/// Why the reader cannot simply go on to the next record.
pub(super) enum Interruption {
    /// The leader has to add these to the schema first.
    NewFields(Vec<Field>),
    RegistryUnavailable(String),
    /// The spec says to halt at a record like the next one.
    HaltAtRecord(String),
    AtTruncate(Truncate),
    /// The latest records exceed `max_bad_ratio`.
    TooManyBadRecords(String),
}

impl OpenBlock {
    pub fn new(builder: BlockBuilder, spec: &Spec, start: Offsets) -> Self {
        Self {
            builder,
            start,
            counts: BTreeMap::new(),
            outcomes: Vec::new(),
            halts_on_bad_record: spec.table.on_bad_record == OnBadRecord::Halt,
            bad_ratio: BadRatio::new(spec.table.max_bad_ratio),
        }
    }

    pub fn start(&self) -> &Offsets {
        &self.start
    }

    /// Takes up to `records_max` from the front of `messages`, which are all of one partition.
    pub fn append(&mut self, messages: &[Message], records_max: usize) -> Appended {
        let Some(first) = messages.first() else { return Appended::default() };
        let mut added = CountedSpan::default();
        let mut interruption = self.decode(messages, records_max, &mut added);
        self.counts.entry(first.partition).or_default().add_counts(added);
        if let Err(error) = self.bad_ratio.count(added.records(), added.dead_letters, first) {
            interruption = Some(Interruption::TooManyBadRecords(error));
        }
        Appended { records: added.records() as usize, interruption }
    }

    /// It also stops, with no interruption, when a batch is ready to write.
    fn decode(&mut self, messages: &[Message], records_max: usize, counts: &mut CountedSpan) -> Option<Interruption> {
        let (mut taken, end) = (0, messages.len().min(records_max));
        while taken < end && !self.builder.has_batch() {
            self.builder.push_many(&messages[taken..end], &mut self.outcomes);
            // Every record passes through this loop. Only the last outcome can interrupt it.
            for pushed in self.outcomes.drain(..) {
                let message = &messages[taken];
                match pushed {
                    Pushed::Row => counts.rows += 1,
                    Pushed::Split(rows) => {
                        counts.rows += rows as u64;
                        counts.extra_rows += rows as u64 - 1;
                    }
                    Pushed::Filtered => counts.filtered += 1,
                    Pushed::Tombstone => counts.tombstones += 1,
                    Pushed::Bad(reason) if self.halts_on_bad_record => {
                        return Some(halt_at_bad_record(message, &reason));
                    }
                    Pushed::Bad(reason) => {
                        self.builder.push_dead_letter(message, &reason);
                        counts.dead_letters += 1;
                    }
                    Pushed::UnknownField(path) => return Some(halt_at_new_field(message, &path)),
                    Pushed::Truncate => return Some(Interruption::AtTruncate(truncate_at(message))),
                    Pushed::NewFields => {
                        let fields = self.builder.infer_fields(&messages[taken..]);
                        return Some(Interruption::NewFields(fields));
                    }
                    Pushed::Unavailable(error) => return Some(Interruption::RegistryUnavailable(error)),
                }
                taken += 1;
            }
        }
        None
    }

    /// Writes the decoded records to the block's files if they make a batch. True if that has filled the block.
    pub fn write_batch_if_ready(&mut self, runner: &dyn Runner) -> Result<bool, String> {
        if !self.builder.has_batch() {
            return Ok(false);
        }
        self.builder.use_idle_core(runner)?;
        self.builder.flush()?;
        Ok(self.builder.is_full())
    }

    /// Seals the block at `end`, where the next one starts. Records and offsets advance together, so the block's
    /// spans are exactly what it holds.
    pub fn seal(&mut self, end: Offsets, landmarks: Landmarks) -> Result<Block, String> {
        let files = self.builder.finish_files()?;
        let mut spans = BTreeMap::new();
        for (&partition, &start) in &self.start {
            let counts = self.counts.get(&partition).copied().unwrap_or_default();
            spans.insert(partition, CountedSpan { start, end: end[&partition], ..counts });
        }
        self.counts.clear();
        self.bad_ratio.seal_block();
        self.start = end;
        let notes = BlockNotes { landmarks, rescued: files.rescued };
        Ok(Block { notes, spans, rows: files.rows, dead_letters: files.dead_letters, last: false })
    }

    /// Throws away what the block holds, and starts an empty one at `start`.
    pub fn discard_and_restart(&mut self, start: Offsets) -> Result<(), String> {
        self.bad_ratio.discard_block();
        let unwanted = self.seal(self.start.clone(), Landmarks::new())?;
        unwanted.discard();
        self.start = start;
        Ok(())
    }
}

fn halt_at_bad_record(message: &Message, reason: &str) -> Interruption {
    Interruption::HaltAtRecord(format!(
        "the record at partition {}, offset {} does not decode: {reason}; fix the spec, or set \
         `on_bad_record = \"dead-letter\"`",
        message.partition, message.offset
    ))
}

fn truncate_at(&Message { partition, offset, timestamp, .. }: &Message) -> Truncate {
    Truncate { partition, offset, timestamp: timestamp.map(Time) }
}

fn halt_at_new_field(message: &Message, path: &str) -> Interruption {
    Interruption::HaltAtRecord(format!(
        "the record at partition {}, offset {} has the new field `{path}`; declare it, or change `on_new_field`",
        message.partition, message.offset
    ))
}
