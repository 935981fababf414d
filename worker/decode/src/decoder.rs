//! The decoder of one task: it picks the format, and settles what becomes of each record.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use stoplog_config::connection::Registry;
use stoplog_model::Epoch;
use stoplog_model::message::Message;
use stoplog_model::schema::{Field, Schema};
use stoplog_model::spec::{Format, OnNewField, Spec, Tombstones};

use crate::avro::Avro;
use crate::dead_letter::{cut, cut_reason, is_too_large};
use crate::growth::{Growth, lacking};
use crate::infer::Survey;
use crate::input::{Cause, Input, Stop};
use crate::json::{Json, Scratch};
use crate::rows::Rows;
use crate::rules::{Policy, Rules};
use crate::writers::{Encoding, HEADER_BYTES, Writers};
use crate::{RECORD_BYTES_MAX, protobuf, surrogates};

/// Bytes in a reason or a path, either of which may enter the log. They can quote a schema, which may be long.
const REASON_BYTES_MAX: usize = 1 << 10;

/// What became of a record. Only `Row` buffers anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pushed {
    /// One row was buffered. Under `tombstones = "row"` a tombstone is one too.
    Row,
    /// A null value, to be counted.
    Tombstone,
    /// It does not decode: halt, or `reject` it. The reason never quotes the record.
    Bad(String),
    /// Call `infer`, have the leader extend the schema, call `set_schema`, and push it again.
    NewFields,
    /// The path of a field that the table lacks, under `on_new_field = "halt"`. A key that may be data is `[?]`.
    UnknownField(String),
    /// The schema registry did not answer. Wait, and push it again.
    Unavailable(String),
}

impl Pushed {
    #[cold]
    fn shortened(mut self) -> Self {
        if let Self::Bad(text) | Self::UnknownField(text) = &mut self {
            text.truncate(text.floor_char_boundary(REASON_BYTES_MAX));
        }
        self
    }
}

impl From<Stop> for Pushed {
    fn from(stop: Stop) -> Self {
        match *stop {
            Cause::Bad(reason) => Self::Bad(reason),
            Cause::UnknownField(path) => Self::UnknownField(path),
        }
    }
}

enum Reader {
    Json { scratch: Scratch, may_be_framed: bool },
    Typed { writers: Writers, scratch: String },
    Raw,
}

/// Buffers rows and dead letters. It blocks on the schema registry, so drive it from a plain thread.
pub struct Decoder {
    reader: Reader,
    schema: Schema,
    epoch: Epoch,
    topic: String,
    policy: Policy,
    tombstones: Tombstones,
    growth: Growth,
    rows: Rows,
    dead_letters: Rows,
}

/// Checks what only a decoder can, with no network: that an inline schema parses and has its `message`.
pub fn check(spec: &Spec) -> Result<(), String> {
    match spec.source.format {
        Format::Json | Format::Raw => Ok(()),
        Format::Avro | Format::Protobuf => Writers::check(&spec.source),
    }
}

impl Decoder {
    /// `registry` comes from `Connections::resolve`. An error is a message for the user.
    pub fn new(spec: &Spec, schema: &Schema, epoch: Epoch, registry: Option<&Registry>) -> Result<Decoder, String> {
        Self::with_rules(spec, schema, epoch, registry, Rules::Current)
    }

    pub fn with_rules(
        spec: &Spec,
        schema: &Schema,
        epoch: Epoch,
        registry: Option<&Registry>,
        rules: Rules,
    ) -> Result<Decoder, String> {
        let policy = Policy::new(spec, rules);
        let reader = match spec.source.format {
            Format::Json => {
                Reader::Json { scratch: Scratch::default(), may_be_framed: spec.source.framed != Some(false) }
            }
            Format::Avro | Format::Protobuf => {
                Reader::Typed { writers: Writers::new(&spec.source, registry, rules)?, scratch: String::new() }
            }
            Format::Raw => Reader::Raw,
        };
        Ok(Self {
            reader,
            schema: schema.clone(),
            epoch,
            topic: spec.source.topic.clone(),
            policy,
            tombstones: spec.table.tombstones,
            growth: Growth::new(schema),
            rows: Rows::new(schema, policy),
            dead_letters: Rows::new(&schema.of_dead_letters(), policy),
        })
    }

    pub fn push(&mut self, message: &Message) -> Pushed {
        let may_ask = !self.growth.was_answered(message) && self.policy.on_new_field == OnNewField::Add;
        if message.value.is_none() && self.tombstones == Tombstones::Count {
            return Pushed::Tombstone;
        }
        // The first release limited only the value.
        let is_limited = self.policy.rules == Rules::Current || message.omitted > 0;
        if is_limited && is_too_large(message, self.rows.stores_headers()) {
            return Pushed::Bad(cut_reason(message));
        }
        match self.fill_row(message, may_ask) {
            Ok(growth) => {
                self.rows.commit(message, self.epoch, growth, "");
                Pushed::Row
            }
            Err(pushed) => {
                self.rows.roll_back();
                pushed.shortened()
            }
        }
    }

    /// Opens a row, and returns the bytes that it takes beyond the record's own.
    #[inline]
    fn fill_row(&mut self, message: &Message, may_ask: bool) -> Result<usize, Pushed> {
        let growth = match message.value {
            Some(value) => self.fill(value, may_ask).or_else(|refusal| self.fill_mended(value, may_ask, refusal))?,
            None => 0,
        };
        let beside = self.rows.fill_envelope(message, &self.topic)?;
        self.rows.check_required(message)?;
        Ok(growth + beside)
    }

    /// Gives JSON that was refused a second try, if it has lone surrogates. Good records never pay for the search.
    #[cold]
    fn fill_mended(&mut self, value: &[u8], may_ask: bool, refusal: Pushed) -> Result<usize, Pushed> {
        let (Reader::Json { may_be_framed, .. }, Pushed::Bad(_)) = (&self.reader, &refusal) else {
            return Err(refusal);
        };
        let mended = surrogates::mended(value, json_header(value, *may_be_framed)).ok_or(refusal)?;
        self.rows.roll_back();
        self.fill(&mended, may_ask)
    }

    /// Opens a row, and returns `Filled::growth`.
    fn fill(&mut self, value: &[u8], may_ask: bool) -> Result<usize, Pushed> {
        match &mut self.reader {
            Reader::Raw => Ok(0),
            Reader::Json { scratch, may_be_framed } => {
                let (json, top) = Json::open(value, json_header(value, *may_be_framed), scratch)?;
                let filled = self.rows.fill(json, top, value.len())?;
                if filled.novel && may_ask && !self.growth.is_full() {
                    let lacking = self.lacking([value]);
                    if self.growth.is_worth_asking(&lacking) {
                        return Err(Pushed::NewFields);
                    }
                }
                Ok(filled.growth)
            }
            Reader::Typed { writers, scratch } => {
                let (writer, header) = writers.find(value)?;
                if may_ask && writer.settled_for != Some(self.schema.id) {
                    if self.growth.is_worth_asking(&lacking(&self.schema.fields, &writer.fields)) {
                        return Err(Pushed::NewFields);
                    }
                    writer.settled_for = Some(self.schema.id);
                }
                let filled = match &writer.encoding {
                    Encoding::Avro(plan) => {
                        let (avro, top) = Avro::open(plan, value, header, scratch);
                        self.rows.fill(avro, top, value.len())?
                    }
                    Encoding::Protobuf(message) => {
                        let tree = protobuf::decode(message, value, header, self.policy.rules)?;
                        self.rows.fill(&tree, &tree, value.len())?
                    }
                };
                Ok(filled.growth)
            }
        }
    }

    /// The fields that these records have and the schema lacks, for `Schema::extend`. Pass the record that gave
    /// `NewFields` first, then any others in hand: `1` and `1.5` give a double only if they are seen together.
    pub fn infer(&mut self, messages: &[Message]) -> Vec<Field> {
        let values = messages.iter().filter_map(|message| message.value);
        let fields = self.lacking(values.filter(|value| value.len() <= RECORD_BYTES_MAX));
        if let Some(prompt) = messages.first() {
            self.growth.propose(prompt, &fields);
        }
        fields
    }

    fn lacking<'a>(&mut self, values: impl IntoIterator<Item = &'a [u8]>) -> Vec<Field> {
        match &mut self.reader {
            Reader::Raw => Vec::new(),
            Reader::Json { scratch, may_be_framed } => {
                let mut survey = Survey::new(&self.schema.fields);
                for value in values {
                    let header = json_header(value, *may_be_framed);
                    let mended = surrogates::mended(value, header);
                    // A malformed record adds no column. Its own push will report it.
                    let _ =
                        Json::open(mended.as_deref().unwrap_or(value), header, scratch).and_then(|(mut json, top)| {
                            json.skip(top)?;
                            json.finish()?;
                            survey.record(&mut json, top)
                        });
                }
                lacking(&self.schema.fields, &survey.fields())
            }
            // A writer schema types its fields by itself. Later records' schemas ask when their turn comes.
            Reader::Typed { writers, .. } => {
                let writer = values.into_iter().next().and_then(|value| writers.find(value).ok());
                writer.map_or_else(Vec::new, |(writer, _)| lacking(&self.schema.fields, &writer.fields))
            }
        }
    }

    /// Takes the leader's answer, whatever it is. The record that asked does not ask again: what the schema did
    /// not take goes to `_rescued`.
    ///
    /// # Panics
    /// If the schema changes while rows are buffered.
    pub fn set_schema(&mut self, schema: &Schema) {
        let changed = *schema != self.schema;
        self.growth.answer(schema, changed);
        if changed {
            assert_eq!(self.rows.len(), 0, "rows are taken before their schema changes");
            let former = std::mem::replace(&mut self.rows, Rows::new(schema, self.policy));
            (self.schema, self.rows.tally) = (schema.clone(), former.tally);
        }
    }

    /// Sets the `_epoch` of later rows and dead letters.
    pub fn set_epoch(&mut self, epoch: Epoch) {
        self.epoch = epoch;
    }

    /// Buffers a dead letter. Of a record that is too large it keeps only the start, whatever the reason was.
    pub fn reject(&mut self, message: &Message, reason: &str) {
        // A dead letter's only such column is the topic, which always fits.
        let beside = self.dead_letters.fill_envelope(message, &self.topic).unwrap_or_default();
        if is_too_large(message, true) {
            self.dead_letters.commit(&cut(message), self.epoch, beside, &cut_reason(message));
        } else {
            self.dead_letters.commit(message, self.epoch, beside, reason);
        }
    }

    /// How many values went to `_rescued` in the rows since the last call, by the dotted name of the column that
    /// they did not fit. See `NO_COLUMN` and `OTHER_COLUMNS` for the rest. No key comes from a record.
    pub fn take_rescued(&mut self) -> BTreeMap<String, u64> {
        self.rows.tally.take()
    }

    /// The buffered rows, under `Schema::to_arrow`. Take them before `buffered_bytes` reaches 1 GiB.
    pub fn take_rows(&mut self) -> Option<RecordBatch> {
        self.rows.take()
    }

    /// The buffered dead letters, under `Schema::dead_letters`.
    pub fn take_dead_letters(&mut self) -> Option<RecordBatch> {
        self.dead_letters.take()
    }

    /// An estimate, for rows and dead letters together.
    pub fn buffered_bytes(&self) -> usize {
        self.rows.bytes() + self.dead_letters.bytes()
    }

    /// Rows and dead letters together.
    pub fn buffered_records(&self) -> usize {
        self.rows.len() + self.dead_letters.len()
    }

    /// Whether rows store headers. If not, only `reject` needs `Message::headers`.
    pub fn wants_headers(&self) -> bool {
        self.rows.stores_headers()
    }
}

/// Confluent's JSON Schema serializer writes its header too. No JSON starts with a zero byte.
fn json_header(value: &[u8], may_be_framed: bool) -> usize {
    if may_be_framed && value.len() > HEADER_BYTES && value[0] == 0 { HEADER_BYTES } else { 0 }
}
