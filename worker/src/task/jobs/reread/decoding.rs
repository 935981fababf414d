//! Decodes the records of one pass, and writes what the pass is for.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use stoplog_decode::{Decoder, Pushed};
use stoplog_erase::Erased;
use stoplog_kafka::Topic;
use stoplog_model::CountedSpan;
use stoplog_model::message::Message;
use stoplog_model::reread::{Lane, Output, Pass, Rereading};
use stoplog_model::schema::{Field, Layout, Schema};
use stoplog_model::segment::TableKind;
use stoplog_model::spec::{OnBadRecord, Spec};
use stoplog_warehouse::{LocalSegment, rows_at};

use super::places::{Held, items_of};
use super::writers::Writer;
use crate::block::{BATCH_RECORDS_MAX, DEAD_LETTER_MEMORY_DIVISOR, ErasedFilter, batch_bytes_within};
use crate::task::Task;

pub(super) struct Decoding {
    output: Output,
    held: Arc<Held>,
    /// One for each of the pass's readings, with its schema. A record goes on to the next if it does not decode.
    decoders: Vec<(Decoder, Schema)>,
    /// Records reach the first decoder through this.
    erased_filter: ErasedFilter,
    halts_on_bad_record: bool,
    batch_bytes_max: usize,
    rows: Writer,
    dead_letters: Writer,
}

/// Why the next record cannot be taken.
pub(super) enum Interruption {
    NewFields(Vec<Field>),
    RegistryUnavailable(String),
    /// The spec says to halt at such a record.
    Halt(String),
}

fn new_decoder(task: &Task, spec: &Spec, schema: &Schema) -> Result<(Decoder, Schema), String> {
    // The registry may have moved since an earlier spec named it.
    let former = || Topic::of(&spec.source, &task.worker.config.connections).ok()?.connection.schema_registry;
    let registry = task.topic()?.connection.schema_registry.or_else(former);
    let setup = task.decoder_setup(registry.as_ref());
    Ok((Decoder::with(spec, schema, 0, setup)?, schema.clone()))
}

impl Decoding {
    pub fn new(
        task: &Task,
        duty: &Rereading,
        pass: &Pass,
        held: Arc<Held>,
        erased: Option<Erased>,
    ) -> Result<Self, String> {
        let (assignment, plan, memory) = (task.assignment(), &duty.plan, task.memory_budget().files);
        let mut decoders = Vec::new();
        for reading in &pass.readings {
            decoders.push(new_decoder(task, &plan.specs[reading.spec], &plan.schemas[reading.schema])?);
        }
        if decoders.is_empty() {
            decoders.push(new_decoder(task, &assignment.spec, &assignment.schema)?);
        }
        let layout = match pass.output {
            Output::LostRows { layout } => &duty.layouts[layout as usize],
            Output::LostDeadLetters | Output::Everything => &assignment.layout,
        };
        let dead_letter_memory = memory / DEAD_LETTER_MEMORY_DIVISOR;
        Ok(Self {
            erased_filter: ErasedFilter::new(erased, &assignment),
            output: pass.output,
            held,
            decoders,
            halts_on_bad_record: assignment.spec.table.on_bad_record == OnBadRecord::Halt,
            batch_bytes_max: batch_bytes_within(memory),
            rows: Writer::new(task, TableKind::Rows, layout.clone(), memory),
            dead_letters: Writer::new(task, TableKind::DeadLetters, Layout::default(), dead_letter_memory),
        })
    }

    /// The records that follow are of this lane. Those before have been flushed.
    pub fn begin_lane(&mut self, lane: &Lane) {
        (self.erased_filter.topic, self.erased_filter.epoch) = (lane.topic.clone(), lane.epoch);
        for (decoder, _) in &mut self.decoders {
            decoder.set_topic(&lane.topic);
            decoder.set_epoch(lane.epoch);
        }
    }

    /// Takes records from the front, and counts them. Returns how many, and why not more.
    pub fn take(
        &mut self,
        task: &Task,
        lane: &Lane,
        records: &[Message],
        counts: &mut CountedSpan,
    ) -> Result<(usize, Option<Interruption>), String> {
        let (mut taken, mut outcomes) = (0, Vec::new());
        while taken < records.len() {
            let batch = &records[taken..records.len().min(taken + BATCH_RECORDS_MAX)];
            let (decoder, schema) = &mut self.decoders[0];
            self.erased_filter.push_many(decoder, schema, batch, self.batch_bytes_max, &mut outcomes);
            // Only the last outcome can ask for its record to be pushed again.
            for pushed in outcomes.drain(..) {
                match pushed {
                    Pushed::NewFields if self.output == Output::Everything => {
                        return Ok((taken, Some(Interruption::NewFields(self.decoders[0].0.infer(&records[taken..])))));
                    }
                    Pushed::NewFields => decline_fields(&mut self.decoders[0], &records[taken]),
                    Pushed::Unavailable(error) => return Ok((taken, Some(Interruption::RegistryUnavailable(error)))),
                    pushed => match self.settle(&records[taken], pushed, counts)? {
                        Some(halt) => return Ok((taken, Some(Interruption::Halt(halt)))),
                        None => taken += 1,
                    },
                }
            }
            if self.has_batch() {
                self.flush(task, lane)?;
            }
        }
        Ok((taken, None))
    }

    /// Counts what became of a record, and keeps its dead letter. Returns the error if the spec says to halt at it.
    fn settle(&mut self, record: &Message, first: Pushed, counts: &mut CountedSpan) -> Result<Option<String>, String> {
        // What was discarded or erased is not retried, and does not become a dead letter again.
        let stays_out =
            matches!(first, Pushed::Bad(_) | Pushed::UnknownField(_)) && self.erased_filter.was_removed(record);
        let pushed = if stays_out { first } else { self.retry(record, first)? };
        let is_reprocessing = self.output == Output::Everything;
        let place = || format!("the record at partition {}, offset {}", record.partition, record.offset);
        let reason = match pushed {
            Pushed::Bad(reason) if is_reprocessing && self.halts_on_bad_record => {
                return Ok(Some(format!("{} does not decode: {reason}; fix the spec", place())));
            }
            Pushed::UnknownField(path) if is_reprocessing => {
                return Ok(Some(format!(
                    "{} has the new field `{path}`; declare it, or change `on_new_field`",
                    place()
                )));
            }
            _ if stays_out => {
                counts.filtered += 1;
                return Ok(None);
            }
            Pushed::Bad(reason) => reason,
            Pushed::UnknownField(path) => format!("it has the new field `{path}`"),
            other => {
                counts.rows += other.rows() as u64;
                counts.extra_rows += other.rows().saturating_sub(1) as u64;
                counts.filtered += u64::from(other == Pushed::Filtered);
                counts.tombstones += u64::from(other == Pushed::Tombstone);
                return Ok(None);
            }
        };
        counts.dead_letters += 1;
        if let Some((decoder, _)) = self.decoders.last_mut() {
            decoder.reject(record, &reason);
        }
        Ok(None)
    }

    /// Does to a record that did not decode what each retry of dead letters did.
    fn retry(&mut self, record: &Message, mut pushed: Pushed) -> Result<Pushed, String> {
        for retry in &mut self.decoders[1..] {
            if !matches!(pushed, Pushed::Bad(_) | Pushed::UnknownField(_)) {
                break;
            }
            pushed = retry.0.push(record);
            if pushed == Pushed::NewFields {
                decline_fields(retry, record);
                pushed = retry.0.push(record);
            }
            if let Pushed::Unavailable(error) = pushed {
                return Err(error);
            }
        }
        Ok(pushed)
    }

    fn has_batch(&self) -> bool {
        self.decoders.iter().any(|(decoder, _)| {
            decoder.buffered_records() >= BATCH_RECORDS_MAX
                || decoder.buffered_bytes() + self.erased_filter.bytes() >= self.batch_bytes_max
        })
    }

    /// Moves what the decoders hold to the writers. All of it is of `lane`.
    pub fn flush(&mut self, task: &Task, lane: &Lane) -> Result<(), String> {
        let output = self.output;
        let failed = |error: stoplog_warehouse::Error| error.to_string();
        for (decoder, schema) in &mut self.decoders {
            let batches = self.erased_filter.take_rows()?.into_iter().chain(decoder.take_rows());
            for batch in batches.filter(|_| output != Output::LostDeadLetters) {
                let lacking = without_held_items(batch, schema, lane, &self.held).map_err(failed)?;
                self.rows.write(task, &lacking).map_err(failed)?;
            }
            if let Some(batch) = decoder.take_dead_letters().filter(|_| !matches!(output, Output::LostRows { .. })) {
                self.dead_letters.write(task, &batch).map_err(failed)?;
            }
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.rows.is_full() || self.dead_letters.is_full()
    }

    /// Completes the files of rows and of dead letters. Everything has been flushed.
    pub fn finish_files(&mut self) -> Result<[Vec<LocalSegment>; 2], String> {
        let finish = |writer: &mut Writer| writer.finish().map_err(|error| error.to_string());
        Ok([finish(&mut self.rows)?, finish(&mut self.dead_letters)?])
    }

    /// Goes on under the schema that the leader answered a proposal with. The files have been finished.
    pub fn switch_schema(&mut self, schema: &Schema, layout: &Layout) {
        self.rows.change_shape(schema, layout);
        let (decoder, known) = &mut self.decoders[0];
        decoder.set_schema(schema);
        *known = schema.clone();
    }
}

/// The record's new fields go to `_rescued`, as they did when the leader declined them.
fn decline_fields((decoder, schema): &mut (Decoder, Schema), record: &Message) {
    decoder.infer(std::slice::from_ref(record));
    decoder.set_schema(schema);
}

fn without_held_items(
    batch: RecordBatch,
    schema: &Schema,
    lane: &Lane,
    held: &Held,
) -> Result<RecordBatch, stoplog_warehouse::Error> {
    if schema.item_column().is_none() {
        return Ok(batch);
    }
    let offsets = batch["_offset"].as_primitive::<Int64Type>().values().iter();
    let is_held = |(offset, item): (&_, Option<i32>)| item.is_some_and(|item| held.has_item(lane, *offset, item));
    let are_held: Vec<_> = offsets.zip(items_of(&batch, schema)).map(is_held).collect();
    rows_at(&batch, 0, |row| !are_held[row as usize])
}
