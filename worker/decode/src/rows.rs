//! The buffered rows of one table: the record's values, and the columns that Stoplog adds to them.

use std::collections::VecDeque;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use stoplog_model::Epoch;
use stoplog_model::message::{Header, Message};
use stoplog_model::schema::{Origin, Schema, TimeUnit};

use crate::column::{Column, Group, Values};
use crate::convert::Fit;
use crate::envelope::{Part, path_in_key};
use crate::fill::{Filled, Filler};
use crate::input::{Input, Plain, Scalar, Stop, Token, bad};
use crate::masks::{CLEAR, Masks, Shown};
use crate::required::Required;
use crate::rescued::{Misfit, Rescued, Tally};
use crate::rules::Policy;
use crate::text::Text;
use crate::{Rules, path};

pub struct Rows {
    arrow: SchemaRef,
    table: Group,
    /// The rows from `len` on that have their records' values already, each with its growth. See `columnwise`.
    ahead: VecDeque<usize>,
    /// The columns that do not come from the record's value.
    own: Vec<(usize, Origin)>,
    /// The open row's `_rescued`, if the table has that column.
    rescued: Option<Rescued>,
    /// The rescued values that `tally` does not have yet, each with its row.
    uncounted: Vec<(usize, Misfit)>,
    pub tally: Tally,
    /// The declared columns that come from beside the record's value.
    envelope: Vec<(usize, Part)>,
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
        let (mut envelope, mut from_key) = (Vec::new(), Vec::new());
        for (column, path) in schema.fields.iter().enumerate().filter_map(|(at, field)| Some((at, field.path()?))) {
            match path_in_key(path, policy) {
                Some(inside) => from_key.push((column, inside.into())),
                None => envelope.extend(Part::at(path).map(|part| (column, part))),
            }
        }
        envelope.extend(position(Origin::Topic).map(|column| (column, Part::Topic)));
        let headers = position(Origin::Headers);
        Self {
            arrow: schema.to_arrow(),
            own,
            rescued: position(Origin::Rescued).map(|_| Rescued::default()),
            uncounted: Vec::new(),
            tally: Tally::default(),
            stores_headers: headers.is_some() || envelope.iter().any(|(_, part)| matches!(part, Part::Header(_))),
            envelope,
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

    /// Forgets what was filled in after the rows that have these growths.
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
        self.ahead.pop_front().map(|growth| Filled { growth, novel: false })
    }

    /// For when their records will not be the next to come.
    pub fn forget_ahead(&mut self) {
        if self.is_filled_ahead() {
            self.roll_back();
        }
    }

    /// Adds to the open row what lies beside the record's value, and returns the bytes that it takes.
    #[inline]
    pub fn fill_envelope(&mut self, message: &Message, topic: &str) -> Result<usize, Stop> {
        let mut bytes = 0;
        for (column, part) in &self.envelope {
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
            bytes += filler.one((node, CLEAR), column, self.len).inspect_err(|_| column.truncate(self.len))?.growth;
        }
        Ok(bytes)
    }

    /// Numbers the open row among those of its record.
    pub fn put_item(&mut self, item: usize) {
        if let Some(column) = self.item {
            self.table.columns[column].put_plain(self.len, Plain::Integer(item as i64));
        }
    }

    pub fn put_op(&mut self, letter: &str) {
        if let Some(column) = self.op {
            self.table.columns[column].put_plain(self.len, Plain::Text(Text::new(letter)));
        }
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

    /// Refuses a key that `_key` cannot hold.
    #[inline]
    pub fn check_key(&self, message: &Message) -> Result<(), Stop> {
        let is_text = self.key.is_some_and(|column| matches!(self.table.columns[column].values, Values::String(_)));
        if is_text && message.key.is_some_and(|key| str::from_utf8(key).is_err()) {
            return Err(bad("the key is not UTF-8, as `key_format = \"string\"` expects"));
        }
        Ok(())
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

    /// Completes the rows that were filled ahead for the first of these records, unless each needs more than that.
    /// Returns how many.
    #[inline]
    pub fn commit_filled(&mut self, messages: &[Message], epoch: Epoch) -> usize {
        if !self.is_filled_ahead() || !self.envelope.is_empty() || !self.required.is_empty() {
            return 0;
        }
        let (rows, growth) = (self.ahead.len(), self.ahead.drain(..).sum());
        self.commit_all(&messages[..rows], epoch, growth, "");
        rows
    }

    #[inline(always)]
    fn commit_all(&mut self, messages: &[Message], epoch: Epoch, growth: usize, reason: &str) {
        let own_bytes = |message: &Message| self.width + message.value.map_or(0, <[u8]>::len) + reason.len();
        self.bytes += growth + messages.iter().map(own_bytes).sum::<usize>();
        for (column, origin) in &self.own {
            let (column, rows) = (&mut self.table.columns[*column], messages.iter().zip(self.len..));
            let instant = |millis| Plain::Instant(millis, TimeUnit::Millis);
            match origin {
                Origin::Partition => put_each(column, rows, |message| Plain::Integer(message.partition.into())),
                Origin::Offset => put_each(column, rows, |message| Plain::Integer(message.offset)),
                Origin::Epoch => put_each(column, rows, |_| Plain::Integer(epoch.cast_signed().into())),
                Origin::Timestamp => put_each(column, rows, |message| message.timestamp.map_or(Plain::Null, instant)),
                Origin::Tombstone => put_each(column, rows, |message| Plain::Boolean(message.value.is_none())),
                Origin::Reason => put_each(column, rows, |_| Plain::Text(Text::new(reason))),
                Origin::Raw => rows.for_each(|(message, row)| put_raw(column, row, message.value)),
                Origin::Key => {
                    self.bytes += rows.map(|(message, row)| put_key(column, row, message.key)).sum::<usize>()
                }
                Origin::Headers => {
                    self.bytes += rows.map(|(message, row)| put_headers(column, row, &message.headers)).sum::<usize>();
                }
                // Rows that were filled ahead have none.
                Origin::Rescued => {
                    if let Some(rescued) = self.rescued.as_mut().filter(|rescued| !rescued.is_empty()) {
                        put_rescued(column, self.len, rescued, self.policy.rules, &mut self.uncounted);
                    }
                }
                // These are filled before the row is complete, or when it is taken.
                Origin::Value { .. } | Origin::Topic | Origin::Retired | Origin::Item | Origin::Op => {}
                Origin::Computed | Origin::Deleted | Origin::Unavailable => {}
            }
        }
        self.len += messages.len();
    }

    /// Makes `_headers` null in the last row.
    pub fn clear_last_headers(&mut self) {
        if let Some(column) = self.headers {
            self.table.columns[column].truncate(self.len - 1);
        }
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

#[inline(always)]
fn put_each<'a>(
    column: &mut Column,
    rows: impl Iterator<Item = (&'a Message<'a>, usize)>,
    value_of: impl Fn(&Message) -> Plain<'a>,
) {
    rows.for_each(|(message, row)| _ = column.put_plain(row, value_of(message)));
}

fn put_raw(column: &mut Column, row: usize, value: Option<&[u8]>) {
    if let Some(value) = value {
        column.put(row, Scalar::Bytes(value), false, Rules::Current);
    }
}

/// Returns the bytes that it takes.
fn put_key(column: &mut Column, row: usize, key: Option<&[u8]>) -> usize {
    let Some(key) = key else { return 0 };
    column.reach(row);
    match &mut column.values {
        Values::Json(strings) => {
            strings.push(key);
            column.len = row + 1;
        }
        // A key that a `string` cannot hold has made its record bad, and leaves a null.
        _ => put_raw(column, row, Some(key)),
    }
    key.len()
}

#[inline(never)]
fn put_rescued(
    column: &mut Column,
    row: usize,
    rescued: &mut Rescued,
    rules: Rules,
    uncounted: &mut Vec<(usize, Misfit)>,
) {
    column.reach(row);
    let Values::Json(strings) = &mut column.values else { unreachable!("`_rescued` is json") };
    rescued.finish(rules, |misfit| uncounted.push((row, misfit)), |piece| strings.bytes.extend_from_slice(piece));
    strings.ends.push(strings.bytes.len());
    column.len = row + 1;
}

/// Returns the bytes that they take.
fn put_headers(column: &mut Column, row: usize, headers: &[Header]) -> usize {
    column.reach(row);
    let Values::List { ends, element } = &mut column.values else { unreachable!("`_headers` is a list") };
    let Values::Struct(pair) = &mut element.values else { unreachable!("a header is a struct") };
    let mut bytes = 0;
    for header in headers {
        pair.columns[0].put(element.len, Scalar::Text(&String::from_utf8_lossy(header.key)), false, Rules::Current);
        if let Some(value) = header.value {
            pair.columns[1].put(element.len, Scalar::Bytes(value), false, Rules::Current);
        }
        element.len += 1;
        bytes += element.width + header.key.len() + header.value.map_or(0, <[u8]>::len);
    }
    ends.push(element.len);
    column.len = row + 1;
    bytes
}
