//! Decodes records whose spec unpacks or shapes them.
//!
//! Expressions run on batches, so the records in hand are first all written to the table's buffer (`stage`), with the
//! values that the expressions read beside them (`operands`). Then the expressions decide what becomes of each record.
//! Rows that do not stay are left out when the buffer is taken.

mod expressions;
mod key;
mod names;
mod operands;
mod secrets;
mod stage;

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_select::concat::concat;
use arrow_select::filter::filter_record_batch;
use stoplog_model::message::Message;
use stoplog_model::schema::{Field, Origin};
use stoplog_model::spec::{Compression, Envelope, KeyFormat, OnBadRecord, Spec};

use self::expressions::{Expressions, Parsed, Results};
use self::stage::{Run, Staged};
use crate::reader::Reader;
use crate::table::{Candidate, Table};
use crate::unpack::Unpacker;
use crate::{Pushed, Setup, required};

/// What is staged, beyond the first record, to find out which of the records in hand may add fields.
const INFERENCE_BYTES_MAX: usize = 16 << 20;

pub struct Shaper {
    expressions: Expressions,
    /// None if nothing reads into the key.
    pub keys: Option<Reader>,
    /// Some field is dropped or masked.
    pub has_secrets: bool,
    halts_on_bad_record: bool,
    run: Run,
    /// For each buffered row, whether it stays.
    kept: Vec<bool>,
    /// For each computed column, its values in the buffered rows, run by run.
    computed: Vec<Vec<ArrayRef>>,
}

/// What the expressions make of a run's rows.
struct Verdicts {
    kept: Vec<bool>,
    problems: BTreeMap<usize, Pushed>,
    computed: Vec<ArrayRef>,
}

/// Checks a spec's expressions, and what it hides, as [`Shaper::new`] would with no node's config.
pub fn check(spec: &Spec, table: &mut Table) -> Result<(), String> {
    let parsed = Parsed::of(spec)?;
    secrets::hide(spec, &parsed, &mut table.masks)?;
    let expressions = parsed.check(&table.schema, None, table.policy, &mut table.masks)?;
    let reads_into_key = expressions.operands.reads_into_key() || table.rows.reads_into_key();
    let needs_no_registry = matches!(spec.source.format_of_keys(), KeyFormat::String | KeyFormat::Json);
    if reads_into_key
        && (needs_no_registry || spec.source.connection.is_none() && spec.source.schema_registry.is_none())
    {
        Reader::of_keys(&spec.source, None)?;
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
        if !unpacks && !shapes && source.key_format.is_none() && !table.rows.reads_into_key() {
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
        Ok(Some(Self {
            expressions,
            keys: reads_into_key.then(|| Reader::of_keys(source, setup.registry)).transpose()?,
            has_secrets,
            halts_on_bad_record: spec.table.on_bad_record == OnBadRecord::Halt,
            run: Run::default(),
            kept: Vec::new(),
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
        for message in messages {
            let may_ask = table.may_ask(message);
            self.stage(table, unpacker, message, may_ask);
            let settled = self.run.records.last().and_then(|staged| staged.settled.as_ref());
            if table.rows.bytes() >= bytes_max || settled.is_some_and(|pushed| self.ends_run(pushed)) {
                break;
            }
        }
        let run = std::mem::take(&mut self.run);
        let Some(first) = run.records.first() else { return };
        match self.evaluate(table, &run) {
            Ok(verdicts) => self.settle((table, unpacker), messages, &run, verdicts, outcomes),
            Err(error) => {
                table.rows.go_back(first.mark);
                self.push_apart((table, unpacker), &messages[..run.records.len()], &error, outcomes);
            }
        }
    }

    /// Finds the record that an expression cannot be run on at all, by halving the run.
    #[cold]
    fn push_apart(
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
            Pushed::NewFields | Pushed::UnknownField(_) | Pushed::Unavailable(_) => true,
        }
    }

    fn evaluate(&mut self, table: &Table, run: &Run) -> Result<Verdicts, String> {
        let Results { filter, computed } = self.expressions.evaluate(run.rows)?;
        let mut kept = vec![true; run.rows];
        if let Some(filter) = &filter {
            kept = filter.is_true().values().iter().collect();
            // A tombstone has no fields, so only a condition that is false without them leaves it out.
            for staged in run.records.iter().filter(|staged| staged.is_tombstone) {
                kept[staged.rows.start] |= filter.array.as_boolean().is_null(staged.rows.start);
            }
            filter.failures.iter().for_each(|failure| kept[failure.row] = true);
        }
        let mut problems = BTreeMap::new();
        let mut note = |row: usize, problem: &dyn Fn() -> Pushed| {
            if kept[row] {
                problems.entry(row).or_insert_with(problem);
            }
        };
        run.problems.iter().for_each(|(row, problem)| note(*row, &|| problem.clone()));
        for (name, result) in self.expressions.computed_names().zip(&computed) {
            for failure in &result.failures {
                note(failure.row, &|| Pushed::Bad(format!("column `{name}`: {}", failure.reason)));
            }
            if table.schema.column(name).is_some_and(|field| table.schema.required.contains(&field.id)) {
                let nulls = (0..run.rows).filter(|row| result.array.is_null(*row));
                nulls.for_each(|row| note(row, &|| required::missing(name).into()));
            }
        }
        for failure in filter.iter().flat_map(|filter| &filter.failures) {
            note(failure.row, &|| Pushed::Bad(format!("`where`: {}", failure.reason)));
        }
        Ok(Verdicts { kept, problems, computed: computed.into_iter().map(|result| result.array).collect() })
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
            let kept = &verdicts.kept[staged.rows.clone()];
            let novel = &run.novel[run.novel.partition_point(|row| *row < staged.rows.start)..];
            let is_novel = novel.iter().take_while(|row| **row < staged.rows.end).any(|row| verdicts.kept[*row]);
            let pushed = match verdicts.outcome(staged, table.split.is_some()) {
                Pushed::Row | Pushed::Split(_)
                    if is_novel && table.wants_fields_in(unpacker, Candidate { message, kept }) =>
                {
                    Pushed::NewFields
                }
                other => other,
            };
            if pushed.rows() == 0 {
                verdicts.kept[staged.rows.clone()].fill(false);
            }
            let ends_run = self.ends_run(&pushed);
            outcomes.push(pushed);
            if ends_run {
                table.rows.go_back(staged.mark);
                rows = staged.rows.start;
                break;
            }
        }
        self.kept.extend(&verdicts.kept[..rows]);
        table.rows.count_rescued(|row| self.kept[row]);
        for (pieces, array) in self.computed.iter_mut().zip(verdicts.computed).filter(|_| rows > 0) {
            table.rows.add_bytes(array.get_array_memory_size());
            pieces.push(array.slice(0, rows));
        }
    }

    /// The fields that the rows of these records have and the table lacks. What `where` leaves out adds none.
    pub fn lacking(&mut self, table: &mut Table, unpacker: &mut Unpacker, messages: &[Message]) -> Vec<Field> {
        let mark = table.rows.mark();
        for message in messages {
            self.stage(table, unpacker, message, false);
            let is_waiting =
                matches!(self.run.records.last(), Some(Staged { settled: Some(Pushed::Unavailable(_)), .. }));
            if is_waiting || table.rows.bytes_since(mark) >= INFERENCE_BYTES_MAX {
                break;
            }
        }
        table.rows.go_back(mark);
        let run = std::mem::take(&mut self.run);
        let Ok(verdicts) = self.evaluate(table, &run) else { return Vec::new() };
        let with_rows =
            messages.iter().zip(&run.records).filter(|(_, staged)| verdicts.outcome(staged, false).rows() > 0);
        let candidates =
            with_rows.map(|(message, staged)| Candidate { message, kept: &verdicts.kept[staged.rows.clone()] });
        table.lacking_in(unpacker, candidates)
    }

    /// The buffered rows that stay, with their computed columns.
    pub fn take_rows(&mut self, table: &mut Table) -> Option<RecordBatch> {
        let (schema, mut columns, _) = table.rows.take()?.into_parts();
        for (name, pieces) in self.expressions.computed_names().zip(&mut self.computed) {
            let pieces = std::mem::take(pieces);
            // A task may outlive its spec, and be given the schema of the next.
            let is_it = |field: &Field| field.origin == Origin::Computed && field.name == name;
            let Some(position) = table.schema.fields.iter().position(is_it) else { continue };
            let whole = concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>());
            let stored = whole.and_then(|whole| arrow_cast::cast(&whole, columns[position].data_type()));
            columns[position] = stored.expect("a column only ever widens, and rows are taken before it holds 2 GiB");
        }
        let staged = RecordBatch::try_new(schema, columns).expect("the columns were built for this schema");
        let kept = BooleanArray::from(std::mem::take(&mut self.kept));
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

impl Verdicts {
    /// A record is whole: one item that cannot be stored makes it a dead letter, with no rows.
    fn outcome(&self, staged: &Staged, is_split: bool) -> Pushed {
        if let Some(settled) = &staged.settled {
            return settled.clone().shortened();
        }
        match self.problems.range(staged.rows.clone()).next() {
            Some((row, problem)) if is_split => problem.clone().in_item(row - staged.rows.start).shortened(),
            Some((_, problem)) => problem.clone().shortened(),
            None => match self.kept[staged.rows.clone()].iter().filter(|is_kept| **is_kept).count() {
                0 => Pushed::Filtered,
                1 => Pushed::Row,
                rows => Pushed::Split(rows),
            },
        }
    }
}
