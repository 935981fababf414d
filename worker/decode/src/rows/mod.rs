//! The buffered rows of one table. The *open* row is the one being filled, which is then committed or rolled back.

mod own;

use std::collections::VecDeque;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use stoplog_model::Epoch;
use stoplog_model::message::Message;
use stoplog_model::schema::{Origin, Schema};

use crate::column::{Column, Group, Values};
use crate::convert::Fit;
use crate::envelope::{Part, path_in_key};
use crate::fill::{Filled, Filler};
use crate::input::{Input, Stop, Token, bad};
use crate::masks::{CLEAR, Masks, Shown};
use crate::required::Required;
use crate::rescued::{Misfit, Rescued, Tally};
use crate::rules::Policy;
use crate::{Rules, path};

pub struct Rows {
    arrow: SchemaRef,
    table: Group,
    /// The `Filled::growth` of each row from `len` on that `columnwise` has filled ahead.
    ahead: VecDeque<usize>,
    /// The columns that Stoplog adds.
    own: Vec<(usize, Origin)>,
    /// The open row's `_rescued`, if the table has that column.
    rescued: Option<Rescued>,
    /// The rescued values that `tally` does not have yet, each with its row.
    uncounted: Vec<(usize, Misfit)>,
    pub tally: Tally,
    /// The columns that come from beside the record's value: `_topic`, and declared ones.
    from_message: Vec<(usize, Part)>,
    /// The declared columns that come from the decoded key, by their paths in it.
    from_key: Vec<(usize, Vec<String>)>,
    /// The places of `_key`, `_headers`, `_item` and `_op`.
    key: Option<usize>,
    headers: Option<usize>,
    item: Option<usize>,
    op: Option<usize>,
    required: Required,
    stores_headers: bool,
    policy: Policy,
    width: usize,
    len: usize,
    bytes: usize,
}

/// How much was buffered at some point.
#[derive(Clone, Copy)]
pub struct Mark {
    len: usize,
    bytes: usize,
}

impl Rows {
    pub fn new(schema: &Schema, policy: Policy) -> Self {
        let table = Group::new(&schema.fields, "", &[]);
        let origins = schema.fields.iter().map(|field| field.origin.clone()).enumerate();
        let is_own = |origin: &Origin| {
            !matches!(origin, Origin::Value { .. } | Origin::Retired | Origin::Computed | Origin::Item)
        };
        let own = origins.filter(|(_, origin)| is_own(origin)).collect();
        let position = |origin: Origin| schema.fields.iter().position(|field| field.origin == origin);
        let (mut from_message, mut from_key) = (Vec::new(), Vec::new());
        for (column, field) in schema.fields.iter().enumerate() {
            let Some(path) = field.path() else { continue };
            match path_in_key(path, policy) {
                Some(inside) => from_key.push((column, inside.into())),
                None => from_message.extend(Part::at(path).map(|part| (column, part))),
            }
        }
        from_message.extend(position(Origin::Topic).map(|column| (column, Part::Topic)));
        let headers = position(Origin::Headers);
        let stores_a_header = from_message.iter().any(|(_, part)| matches!(part, Part::Header(_)));
        Self {
            arrow: schema.to_arrow(),
            own,
            rescued: position(Origin::Rescued).map(|_| Rescued::default()),
            uncounted: Vec::new(),
            tally: Tally::default(),
            stores_headers: headers.is_some() || stores_a_header,
            from_message,
            from_key,
            key: position(Origin::Key),
            headers,
            item: position(Origin::Item),
            op: position(Origin::Op),
            required: Required::of(schema),
            policy,
            width: table.width(),
            table,
            ahead: VecDeque::new(),
            len: 0,
            bytes: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The bytes that every row takes.
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn stores_headers(&self) -> bool {
        self.stores_headers
    }

    pub fn stores_key_or_headers(&self) -> bool {
        self.key.is_some() || self.headers.is_some()
    }

    /// Whether `_key` holds the decoded key, as JSON.
    #[inline]
    pub fn stores_decoded_key(&self) -> bool {
        self.key.is_some_and(|column| matches!(self.table.columns[column].values, Values::Json(_)))
    }

    /// Whether any column needs the key decoded.
    pub fn reads_into_key(&self) -> bool {
        self.stores_decoded_key() || !self.from_key.is_empty()
    }

    pub fn mark(&self) -> Mark {
        Mark { len: self.len, bytes: self.bytes }
    }

    pub fn bytes_since(&self, mark: Mark) -> usize {
        self.bytes - mark.bytes
    }

    /// Counts what is held elsewhere for the buffered rows.
    pub fn add_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// Forgets the rows since `mark`, an open one included.
    pub fn go_back(&mut self, mark: Mark) {
        (self.len, self.bytes) = (mark.len, mark.bytes);
        while self.uncounted.pop_if(|(row, _)| *row >= mark.len).is_some() {}
        self.roll_back();
    }

    /// Opens a row with a record's values. Either `commit` or `roll_back` must follow, also after an error.
    #[inline]
    pub fn fill<I: Input>(&mut self, input: I, top: I::Node, record_bytes: usize) -> Result<Filled, Stop> {
        Filler::new(input, record_bytes, self.policy, self.rescued.as_mut()).record(top, &mut self.table, self.len)
    }

    /// The columns, to fill rows ahead. [`Self::keep_ahead`] must follow.
    pub fn group(&mut self) -> &mut Group {
        &mut self.table
    }

    /// Keeps one row that was filled ahead for each of `growths`, and forgets the rest.
    pub fn keep_ahead(&mut self, growths: Vec<usize>) {
        self.table.truncate(self.len + growths.len());
        self.ahead = growths.into();
    }

    #[inline]
    pub fn is_filled_ahead(&self) -> bool {
        !self.ahead.is_empty()
    }

    /// Opens the next row as `fill` does, if it was filled ahead.
    #[inline]
    pub fn open_filled(&mut self) -> Option<Filled> {
        self.ahead.pop_front().map(|growth| Filled { growth, has_new_field: false })
    }

    /// Forgets the rows that were filled ahead, since their records may not be the next to be pushed.
    pub fn forget_ahead(&mut self) {
        if self.is_filled_ahead() {
            self.roll_back();
        }
    }

    /// Adds to the open row what lies beside the record's value, and returns the bytes that it takes.
    #[inline]
    pub fn fill_from_message(&mut self, message: &Message, topic: &str) -> Result<usize, Stop> {
        let mut bytes = 0;
        for (column, part) in &self.from_message {
            let Some(scalar) = part.read(message, topic) else { continue };
            let column = &mut self.table.columns[*column];
            let before = column.text_bytes();
            if column.put(self.len, scalar, false, Rules::Current) == Fit::No {
                let found = Token::<()>::Scalar(scalar).describe();
                return Err(bad(format!("{}, but what Kafka gives, {found}, does not fit", column.label)));
            }
            bytes += column.text_bytes() - before;
        }
        Ok(bytes)
    }

    /// Adds to the open row the columns that come from a well-formed key, and returns the bytes that they take.
    pub fn fill_from_key<I: Input>(&mut self, input: &mut I, key: I::Node, masks: &mut Masks) -> Result<usize, Stop> {
        let mut bytes = 0;
        for (column, path) in &self.from_key {
            let Some(node) = path::find(input, key, path)? else { continue };
            let filler = Filler::new(Shown::new(input, masks), 0, self.policy.without_new_fields(), None);
            let column = &mut self.table.columns[*column];
            let filled = filler.one((node, CLEAR), column, self.len).inspect_err(|_| column.truncate(self.len))?;
            bytes += filled.growth;
        }
        Ok(bytes)
    }

    /// The columns, and the number of the open row.
    pub fn open_row(&mut self) -> (&mut [Column], usize) {
        (&mut self.table.columns, self.len)
    }

    pub fn has_any_rescued(&self) -> bool {
        self.rescued.as_ref().is_some_and(|rescued| !rescued.is_empty())
    }

    /// Whether the open row has a value that did not fit this column.
    #[inline]
    pub fn has_rescued(&self, column: &str) -> bool {
        self.rescued.as_ref().is_some_and(|rescued| rescued.has_misfit_of(column))
    }

    /// Refuses the open row if it lacks a value that the table requires.
    #[inline]
    pub fn check_required(&self, message: &Message, exempt: &[usize]) -> Result<(), Stop> {
        self.required.check(&self.table.columns, self.len, message, exempt)
    }

    /// Forgets the open row, and any that were filled ahead.
    pub fn roll_back(&mut self) {
        self.ahead.clear();
        self.table.truncate(self.len);
        self.rescued.iter_mut().for_each(|rescued| rescued.truncate(0));
    }

    /// Completes a row. `growth` is what `fill` reported, and `reason` is for a dead letter.
    pub fn commit(&mut self, message: &Message, epoch: Epoch, growth: usize, reason: &str) {
        self.commit_all(std::slice::from_ref(message), epoch, growth, reason);
    }

    /// Completes all the rows that were filled ahead, which are for the first of these records, and returns how many.
    /// It completes none in a table whose rows each need `fill_from_message` or `check_required`.
    #[inline]
    pub fn commit_filled(&mut self, messages: &[Message], epoch: Epoch) -> usize {
        if !self.is_filled_ahead() || !self.from_message.is_empty() || !self.required.is_empty() {
            return 0;
        }
        let rows = self.ahead.len();
        let growth = self.ahead.drain(..).sum();
        self.commit_all(&messages[..rows], epoch, growth, "");
        rows
    }

    /// Adds to `tally` the values that were rescued since the last call, in the rows that stay.
    pub fn count_rescued(&mut self, stays: impl Fn(usize) -> bool) {
        let staying = self.uncounted.drain(..).filter(|(row, _)| stays(*row));
        staying.for_each(|(_, misfit)| self.tally.count(misfit));
    }

    /// A column keeps as much room as its last batch took, so taking an empty one leaves it none.
    pub fn release_buffers(&mut self) {
        assert_eq!(self.len, 0, "rows are taken before their buffers are released");
        self.table.take(self.arrow.fields(), 0);
        self.rescued = self.rescued.as_ref().map(|_| Rescued::default());
    }

    pub fn take(&mut self) -> Option<RecordBatch> {
        self.count_rescued(|_| true);
        let rows = std::mem::take(&mut self.len);
        self.bytes = 0;
        (rows > 0).then(|| {
            let columns = self.table.take(self.arrow.fields(), rows);
            RecordBatch::try_new(self.arrow.clone(), columns).expect("the columns were built from this schema")
        })
    }
}
