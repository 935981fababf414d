//! The decoder of one task: it settles what becomes of each record, and buffers the rows and dead letters.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use stoplog_config::Secret;
use stoplog_config::connection::Registry;
use stoplog_model::Epoch;
use stoplog_model::message::Message;
use stoplog_model::schema::{Field, Schema};
use stoplog_model::spec::Spec;

use crate::dead_letter::{cut, cut_reason, is_too_large};
use crate::proposals::Candidate;
use crate::reader::Reader;
use crate::rows::Rows;
use crate::rules::Rules;
use crate::shape::{self, Shaper};
use crate::table::Table;
use crate::unpack::Unpacker;
use crate::writers::Writers;
use crate::{Pushed, plain};

/// Buffers rows and dead letters. It blocks on the schema registry, so drive it from a plain thread.
pub struct Decoder {
    unpacker: Unpacker,
    table: Table,
    /// None if each record is simply one row.
    shaper: Option<Shaper>,
    dead_letters: Rows,
}

/// What a decoder needs besides its spec.
#[derive(Clone, Copy, Default)]
pub struct Setup<'a> {
    /// From `Source::resolve`.
    pub registry: Option<&'a Registry>,
    /// The node's key for `hmac()`.
    pub hash_key: Option<&'a Secret>,
    pub rules: Rules,
}

/// Checks what only a decoder can, with no network: an inline schema, and the expressions.
pub fn check(spec: &Spec) -> Result<(), String> {
    Writers::check(&spec.source)?;
    let schema = Schema::default().declare(spec)?;
    let mut table = Table::new(spec, &schema, 1, Rules::Current);
    shape::check(spec, &mut table)
}

impl Decoder {
    /// For a spec that needs no `hash_key`. An error is a message for the user.
    pub fn new(spec: &Spec, schema: &Schema, epoch: Epoch, registry: Option<&Registry>) -> Result<Decoder, String> {
        Self::with(spec, schema, epoch, Setup { registry, ..Setup::default() })
    }

    pub fn with(spec: &Spec, schema: &Schema, epoch: Epoch, setup: Setup) -> Result<Decoder, String> {
        let reader = Reader::of_values(spec, setup.registry, setup.rules)?;
        let mut table = Table::new(spec, schema, epoch, setup.rules);
        Ok(Self {
            unpacker: Unpacker {
                reader,
                compression: spec.source.compression,
                split: table.split.clone(),
                is_debezium: table.is_debezium,
            },
            shaper: Shaper::new(spec, &mut table, setup)?,
            dead_letters: Rows::new(&schema.of_dead_letters(), table.policy),
            table,
        })
    }

    /// Decodes one record. For several, [`Self::push_many`] is much quicker.
    pub fn push(&mut self, message: &Message) -> Pushed {
        if self.shaper.is_none() {
            return plain::push(&mut self.table, &mut self.unpacker, message);
        }
        let mut outcomes = Vec::new();
        self.push_many(std::slice::from_ref(message), usize::MAX, &mut outcomes);
        outcomes.pop().expect("at least one record is taken")
    }

    /// Pushes the first of `messages` and as many more as it can, and appends what became of each to `outcomes`.
    ///
    /// It stops once the rows take `bytes_max`, and after a record that is to be pushed again or halts its supervisor.
    pub fn push_many(&mut self, messages: &[Message], bytes_max: usize, outcomes: &mut Vec<Pushed>) {
        let (table, unpacker) = (&mut self.table, &mut self.unpacker);
        match &mut self.shaper {
            Some(shaper) => shaper.push_many((table, unpacker), messages, bytes_max, outcomes),
            None => plain::push_many(table, unpacker, messages, bytes_max, outcomes),
        }
    }

    /// The fields that these records have and the schema lacks, for `Schema::extend`. Pass the record that gave
    /// `NewFields` first, then any others in hand: `1` and `1.5` give a double only if they are seen together.
    pub fn infer(&mut self, messages: &[Message]) -> Vec<Field> {
        let (table, unpacker) = (&mut self.table, &mut self.unpacker);
        let fields = match &mut self.shaper {
            Some(shaper) => shaper.lacking(table, unpacker, messages),
            None => table.lacking_in(unpacker, messages.iter().map(|message| Candidate { message, kept: &[] })),
        };
        if let Some(prompt) = messages.first() {
            table.proposals.propose(prompt, &fields);
        }
        fields
    }

    /// Takes the leader's answer, whatever it is. The record that asked does not ask again: what the schema did
    /// not take goes to `_rescued`.
    ///
    /// # Panics
    /// If the schema changes while rows are buffered.
    pub fn set_schema(&mut self, schema: &Schema) {
        let table = &mut self.table;
        let changed = *schema != table.schema;
        table.proposals.answer(schema, changed);
        if changed {
            table.change_schema(schema);
        }
    }

    /// Frees the room that it keeps for the next batch. Call it once the rows and the dead letters are taken.
    pub fn release_buffers(&mut self) {
        self.table.rows.release_buffers();
        self.dead_letters.release_buffers();
        self.unpacker.reader.release_buffers();
        self.shaper.iter_mut().for_each(Shaper::release_buffers);
    }

    /// Sets the `_epoch` of later rows and dead letters.
    pub fn set_epoch(&mut self, epoch: Epoch) {
        self.table.epoch = epoch;
    }

    /// Sets the topic that later records are from.
    pub fn set_topic(&mut self, topic: &str) {
        if self.table.topic != topic {
            self.table.topic = topic.into();
            self.unpacker.reader.set_topic(topic);
            if let Some(keys) = self.shaper.as_mut().and_then(|shaper| shaper.keys.as_mut()) {
                keys.set_topic(topic);
            }
        }
    }

    /// Whether the spec drops or masks a field. Its dead letters then hold nothing of their records.
    pub fn has_secrets(&self) -> bool {
        self.shaper.as_ref().is_some_and(|shaper| shaper.has_secrets)
    }

    /// Buffers a dead letter. Of a record that is too large it keeps only the start, whatever the reason was.
    pub fn reject(&mut self, message: &Message, reason: &str) {
        if self.has_secrets() {
            self.reject_bare(message, reason);
        } else if is_too_large(message, true) {
            self.commit_dead_letter(&cut(message), &cut_reason(message));
        } else {
            self.commit_dead_letter(message, reason);
        }
    }

    /// Buffers a dead letter that holds only the record's place and the reason.
    pub fn reject_bare(&mut self, message: &Message, reason: &str) {
        let Message { partition, offset, timestamp, .. } = *message;
        self.commit_dead_letter(&Message { partition, offset, timestamp, ..Message::default() }, reason);
        self.dead_letters.clear_last_headers();
    }

    fn commit_dead_letter(&mut self, kept: &Message, reason: &str) {
        // This fills only a dead letter's topic, which always fits.
        let beside = self.dead_letters.fill_from_message(kept, &self.table.topic).unwrap_or_default();
        self.dead_letters.commit(kept, self.table.epoch, beside, reason);
    }

    /// How many values went to `_rescued` in the rows since the last call, by the dotted name of the column that
    /// they did not fit. See `NO_COLUMN` and `OTHER_COLUMNS` for the rest. No key comes from a record.
    pub fn take_rescued(&mut self) -> BTreeMap<String, u64> {
        self.table.rows.count_rescued(|_| true);
        self.table.rows.tally.take()
    }

    /// The buffered rows, under `Schema::to_arrow`, or a keyed table's changes, under `Schema::of_changes`.
    /// Take them before `buffered_bytes` reaches 1 GiB.
    pub fn take_rows(&mut self) -> Option<RecordBatch> {
        match &mut self.shaper {
            Some(shaper) => shaper.take_rows(&mut self.table),
            None => self.table.rows.take(),
        }
    }

    /// The buffered dead letters, under `Schema::dead_letters`.
    pub fn take_dead_letters(&mut self) -> Option<RecordBatch> {
        self.dead_letters.take()
    }

    /// An estimate, for rows and dead letters together.
    pub fn buffered_bytes(&self) -> usize {
        self.table.rows.bytes() + self.dead_letters.bytes()
    }

    /// Rows and dead letters together. Rows that `where` has left out count until the others are taken.
    pub fn buffered_records(&self) -> usize {
        self.table.rows.len() + self.dead_letters.len()
    }

    /// Whether rows store headers.
    pub fn wants_headers(&self) -> bool {
        self.table.rows.stores_headers()
    }
}
