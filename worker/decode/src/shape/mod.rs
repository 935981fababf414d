//! Decodes records whose spec unpacks or shapes them.
//!
//! Expressions run on batches, so the records in hand are first all written to the table's buffer (`stage`), with the
//! values that the expressions read beside them (`operands`). Then the expressions decide what becomes of each record.
//! Rows that do not stay are left out when the buffer is taken.

mod direct;
mod expressions;
mod key;
mod keyed;
mod names;
mod operands;
mod secrets;
mod stage;
mod verdicts;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_select::concat::concat;
use arrow_select::filter::filter_record_batch;
use stoplog_model::message::Message;
use stoplog_model::schema::{Field, Origin};
use stoplog_model::spec::{Compression, Envelope, KeyFormat, OnBadRecord, Spec};

use self::direct::Direct;
use self::expressions::{Expressions, Parsed};
use self::keyed::Keyed;
use self::stage::{Run, Staged};
use self::verdicts::Verdicts;
use crate::columnwise::fill_ahead;
use crate::proposals::Candidate;
use crate::reader::Reader;
use crate::table::Table;
use crate::unpack::Unpacker;
use crate::{Pushed, Setup};

/// What is staged, beyond the first record, to find out which of the records in hand may add fields.
const INFERENCE_BYTES_MAX: usize = 16 << 20;

pub struct Shaper {
    expressions: Expressions,
    /// None if keys are never decoded.
    pub keys: Option<Reader>,
    /// Some column or expression reads into every record's key.
    reads_into_key: bool,
    keyed: Option<Keyed>,
    /// Some field is dropped or masked.
    pub has_secrets: bool,
    halts_on_bad_record: bool,
    run: Run,
    /// For each buffered row, whether it stays.
    stays: Vec<bool>,
    /// For each computed column, its values in the buffered rows, run by run.
    computed: Vec<Vec<ArrayRef>>,
}

/// Whether the spec calls `hmac()`.
pub fn needs_hash_key(spec: &Spec) -> bool {
    Parsed::of(spec).is_ok_and(|parsed| parsed.needs_hash_key())
}

/// Checks a spec's expressions, and what it hides, as [`Shaper::new`] would with no node's config.
pub fn check(spec: &Spec, table: &mut Table) -> Result<(), String> {
    let parsed = Parsed::of(spec)?;
    secrets::hide(spec, &parsed, &mut table.masks)?;
    let expressions = parsed.check(&table.schema, None, table.policy, &mut table.masks)?;
    let reads_into_key = expressions.operands.reads_into_key() || table.rows.reads_into_key();
    let decodes_keys = reads_into_key || Keyed::of(spec).is_some_and(|keyed| keyed.is_auto());
    // Keys that need a registry cannot be checked here if the spec names one, or a connection that may have one.
    let needs_no_registry = matches!(spec.source.format_of_keys(), KeyFormat::String | KeyFormat::Json);
    let has_no_registry = spec.source.connection.is_none() && spec.source.schema_registry.is_none();
    if decodes_keys && (needs_no_registry || has_no_registry) {
        Reader::of_keys(spec, None)?;
    }
    Ok(())
}

impl Shaper {
    /// None if the spec needs none.
    pub fn new(spec: &Spec, table: &mut Table, setup: Setup) -> Result<Option<Self>, String> {
        let (source, parsed) = (&spec.source, Parsed::of(spec)?);
        let unpacks =
            source.envelope != Envelope::None || source.compression != Compression::None || source.split.is_some();
        let shapes = spec.table.filter.is_some() || !spec.table.drop.is_empty() || !parsed.computed.is_empty();
        let has_encodings = spec.table.columns.iter().any(|column| column.encoding.is_some());
        let has_keys = source.key_format.is_some() || table.rows.reads_into_key() || spec.is_keyed();
        if !unpacks && !shapes && !has_encodings && !has_keys {
            return Ok(None);
        }
        if parsed.needs_hash_key() && setup.hash_key.is_none() {
            return Err(
                "the spec calls hmac(), which needs a key; set `hash_key` in the config file of every worker, \
                 and give that file to `preview` and `verify` with --config"
                    .into(),
            );
        }
        let has_secrets = secrets::hide(spec, &parsed, &mut table.masks)?;
        let expressions = parsed.check(&table.schema, setup.hash_key, table.policy, &mut table.masks)?;
        let reads_into_key = expressions.operands.reads_into_key() || table.rows.reads_into_key();
        let keyed = Keyed::of(spec);
        let keys = match &keyed {
            _ if reads_into_key => Some(Reader::of_keys(spec, setup.registry)?),
            Some(keyed) if keyed.is_auto() => Some(Reader::of_keys(spec, setup.registry)?),
            // Without a reader, a tombstone's key is taken for text.
            Some(_) => Reader::of_keys(spec, setup.registry).ok(),
            None => None,
        };
        Ok(Some(Self {
            expressions,
            keys,
            reads_into_key,
            keyed,
            has_secrets,
            halts_on_bad_record: spec.table.on_bad_record == OnBadRecord::Halt,
            run: Run::default(),
            stays: Vec::new(),
            computed: vec![Vec::new(); parsed.computed.len()],
        }))
    }

    /// See [`crate::Decoder::push_many`].
    pub fn push_many(
        &mut self,
        (table, unpacker): (&mut Table, &mut Unpacker),
        messages: &[Message],
        bytes_max: usize,
        outcomes: &mut Vec<Pushed>,
    ) {
        let direct = if messages.len() > 1 { Direct::of(self, table, unpacker) } else { None };
        self.run.records.reserve(messages.len());
        for (at, message) in messages.iter().enumerate() {
            let is_answered = table.proposals.was_answered(message);
            let is_staged = direct.as_ref().is_some_and(|direct| {
                fill_ahead(table, &mut unpacker.reader, &messages[at..], bytes_max);
                self.stage_directly(direct, (table, unpacker), message, is_answered)
            });
            if !is_staged {
                self.stage(table, unpacker, message, is_answered);
            }
            let settled = self.run.records.last().and_then(|staged| staged.settled.as_ref());
            if table.rows.bytes() >= bytes_max || settled.is_some_and(|pushed| self.ends_run(pushed)) {
                break;
            }
        }
        table.rows.forget_ahead();
        let run = std::mem::take(&mut self.run);
        let Some(first) = run.records.first() else { return };
        match Verdicts::of(&run, &mut self.expressions, table) {
            Ok(verdicts) => self.settle((table, unpacker), messages, &run, verdicts, outcomes),
            Err(error) => {
                table.rows.go_back(first.mark);
                self.push_first_half((table, unpacker), &messages[..run.records.len()], &error, outcomes);
            }
        }
    }

    /// For a run that the expressions fail on as a whole. Halving it again and again finds the record at fault.
    #[cold]
    fn push_first_half(
        &mut self,
        parts: (&mut Table, &mut Unpacker),
        messages: &[Message],
        error: &str,
        outcomes: &mut Vec<Pushed>,
    ) {
        match messages.len() {
            1 => outcomes.push(Pushed::Bad(format!("its expressions cannot be evaluated: {error}")).shortened()),
            several => self.push_many(parts, &messages[..several / 2], usize::MAX, outcomes),
        }
    }

    /// Whether the caller must act before any later record is taken.
    fn ends_run(&self, pushed: &Pushed) -> bool {
        match pushed {
            Pushed::Row | Pushed::Split(_) | Pushed::Filtered | Pushed::Tombstone => false,
            Pushed::Bad(_) => self.halts_on_bad_record,
            Pushed::NewFields | Pushed::UnknownField(_) | Pushed::Truncate | Pushed::Unavailable(_) => true,
        }
    }

    /// Says what became of each record, up to the first that ends the run, and keeps their rows.
    fn settle(
        &mut self,
        (table, unpacker): (&mut Table, &mut Unpacker),
        messages: &[Message],
        run: &Run,
        mut verdicts: Verdicts,
        outcomes: &mut Vec<Pushed>,
    ) {
        let mut rows = run.rows;
        for (message, staged) in messages.iter().zip(&run.records) {
            let mut pushed = verdicts.outcome(staged, table);
            if may_have_rows(&pushed, staged, table) {
                pushed = self.unmet_by_schema((table, unpacker), message, run, staged, &verdicts).unwrap_or(pushed);
            }
            if self.ends_run(&pushed) {
                table.rows.go_back(staged.mark);
                rows = staged.rows.start;
                outcomes.push(pushed);
                break;
            }
            let kept = &mut verdicts.kept[staged.rows.clone()];
            kept.iter_mut().for_each(|is_kept| *is_kept &= pushed.rows() > 0);
            self.stays.extend(kept.iter().map(|is_kept| *is_kept || (table.is_keyed && pushed.rows() > 0)));
            outcomes.push(pushed);
        }
        let first_row = self.stays.len() - rows;
        table.rows.count_rescued(|row| verdicts.kept[row - first_row]);
        if let Some(keyed) = &mut self.keyed {
            keyed.keep_changes(&verdicts, rows);
        }
        for (pieces, array) in self.computed.iter_mut().zip(verdicts.computed).filter(|_| rows > 0) {
            table.rows.add_bytes(array.get_array_memory_size());
            pieces.push(array.slice(0, rows));
        }
    }

    /// Why a record that has rows cannot be stored under the present schema, if it cannot.
    #[inline]
    fn unmet_by_schema(
        &self,
        (table, unpacker): (&mut Table, &mut Unpacker),
        message: &Message,
        run: &Run,
        staged: &Staged,
        verdicts: &Verdicts,
    ) -> Option<Pushed> {
        if let Some(keyed) = self.keyed.as_ref().filter(|_| table.schema.key.is_empty()) {
            return Some(if staged.is_answered { keyed.keyless_reason() } else { Pushed::NewFields });
        }
        let later = &run.with_new_fields[run.with_new_fields.partition_point(|row| *row < staged.rows.start)..];
        let has_new_field = later.iter().take_while(|row| **row < staged.rows.end).any(|row| verdicts.kept[*row]);
        let kept = &verdicts.kept[staged.rows.clone()];
        (has_new_field && table.wants_fields_in(unpacker, Candidate { message, kept })).then_some(Pushed::NewFields)
    }

    /// The fields that the rows of these records have and the table lacks. What `where` leaves out adds none.
    pub fn lacking(&mut self, table: &mut Table, unpacker: &mut Unpacker, messages: &[Message]) -> Vec<Field> {
        let mark = table.rows.mark();
        for message in messages {
            self.stage(table, unpacker, message, true);
            let is_waiting =
                matches!(self.run.records.last(), Some(Staged { settled: Some(Pushed::Unavailable(_)), .. }));
            if is_waiting || table.rows.bytes_since(mark) >= INFERENCE_BYTES_MAX {
                break;
            }
        }
        table.rows.go_back(mark);
        let run = std::mem::take(&mut self.run);
        let Ok(verdicts) = Verdicts::of(&run, &mut self.expressions, table) else { return Vec::new() };
        let with_rows = messages
            .iter()
            .zip(&run.records)
            .filter(|(_, staged)| may_have_rows(&verdicts.outcome(staged, table), staged, table));
        let candidates: Vec<_> = with_rows
            .map(|(message, staged)| Candidate { message, kept: &verdicts.kept[staged.rows.clone()] })
            .collect();
        let mut fields = table.lacking_in(unpacker, candidates);
        if let Some(keyed) = &self.keyed
            && let Some(prompt) = messages.first()
            && table.schema.key.is_empty()
        {
            keyed.propose_key((table, unpacker, self.keys.as_mut()), prompt, &mut fields);
        }
        fields
    }

    /// The buffered rows that stay, with their computed columns.
    pub fn take_rows(&mut self, table: &mut Table) -> Option<RecordBatch> {
        let (schema, mut columns, _) = table.rows.take()?.into_parts();
        for ((name, _), pieces) in self.expressions.computed().zip(&mut self.computed) {
            let pieces = std::mem::take(pieces);
            // A task may outlive its spec, and be given the schema of the next.
            let is_it = |field: &Field| field.origin == Origin::Computed && field.name == name;
            let Some(position) = table.schema.fields.iter().position(is_it) else { continue };
            let whole = concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>());
            let stored = whole.and_then(|whole| arrow_cast::cast(&whole, columns[position].data_type()));
            columns[position] = stored.expect("a column only ever widens, and rows are taken before it holds 2 GiB");
        }
        if let Some(keyed) = &mut self.keyed {
            keyed.finish(table, &mut columns);
        }
        let staged = RecordBatch::try_new(schema, columns).expect("the columns were built for this schema");
        let kept = BooleanArray::new(BooleanBuffer::collect_bool(self.stays.len(), |row| self.stays[row]), None);
        self.stays.clear();
        let rows = filter_record_batch(&staged, &kept).expect("there is a verdict for each row");
        (rows.num_rows() > 0).then_some(rows)
    }

    /// Call it once the rows are taken.
    pub fn release_buffers(&mut self) {
        self.keys.iter_mut().for_each(Reader::release_buffers);
        self.expressions.operands.release_buffers();
        self.run.records = Vec::new();
    }
}

/// Whether a record has rows, or may have under a wider schema. A value that does not fit a key's column makes its
/// record bad rather than being rescued, but the record's own schema may yet widen that column.
fn may_have_rows(outcome: &Pushed, staged: &Staged, table: &Table) -> bool {
    let may_come_to_fit = matches!(outcome, Pushed::Bad(_)) && staged.settled.is_none() && !table.schema.key.is_empty();
    outcome.rows() > 0 || may_come_to_fit
}
