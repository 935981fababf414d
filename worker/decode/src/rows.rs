//! The buffered rows of one table: the record's values, and the columns that Stoplog adds to them.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use stoplog_model::Epoch;
use stoplog_model::message::{Header, Message};
use stoplog_model::schema::{Origin, Schema, TimeUnit};

use crate::Rules;
use crate::column::{Column, Group, Values};
use crate::convert::Fit;
use crate::envelope::Part;
use crate::fill::{Filled, Filler};
use crate::input::{Input, Plain, Scalar, Stop, Token, bad};
use crate::required::Required;
use crate::rescued::{Rescued, Tally};
use crate::rules::Policy;

pub struct Rows {
    arrow: SchemaRef,
    table: Group,
    /// The columns that do not come from the record's value.
    own: Vec<(usize, Origin)>,
    /// The open row's `_rescued`, if the table has that column.
    rescued: Option<Rescued>,
    pub tally: Tally,
    /// The declared columns that come from beside the record's value.
    envelope: Vec<(usize, Part)>,
    required: Required,
    stores_headers: bool,
    policy: Policy,
    width: usize,
    len: usize,
    bytes: usize,
}

impl Rows {
    pub fn new(schema: &Schema, policy: Policy) -> Self {
        let table = Group::new(&schema.fields, "", &[]);
        let origins = schema.fields.iter().map(|field| field.origin.clone()).enumerate();
        let own: Vec<_> =
            origins.filter(|(_, origin)| !matches!(origin, Origin::Value { .. } | Origin::Retired)).collect();
        let rescued = own.iter().any(|(_, origin)| *origin == Origin::Rescued).then(Rescued::default);
        let parts = schema.fields.iter().map(Part::of).enumerate();
        let envelope: Vec<_> = parts.filter_map(|(column, part)| Some((column, part?))).collect();
        let stores_headers = own.iter().any(|(_, origin)| *origin == Origin::Headers)
            || envelope.iter().any(|(_, part)| matches!(part, Part::Header(_)));
        let (arrow, width, tally) = (schema.to_arrow(), table.width(), Tally::default());
        let required = Required::of(schema);
        Self { arrow, table, own, rescued, tally, envelope, required, stores_headers, policy, width, len: 0, bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn stores_headers(&self) -> bool {
        self.stores_headers
    }

    /// Opens a row with a record's values. Either `commit` or `roll_back` must follow, also after an error.
    #[inline]
    pub fn fill<I: Input>(&mut self, input: I, top: I::Node, record_bytes: usize) -> Result<Filled, Stop> {
        Filler::new(input, record_bytes, self.policy, self.rescued.as_mut()).record(top, &mut self.table, self.len)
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

    /// Refuses the open row if it lacks a value that the table requires.
    #[inline]
    pub fn check_required(&self, message: &Message) -> Result<(), Stop> {
        self.required.check(&self.table.columns, self.len, message)
    }

    pub fn roll_back(&mut self) {
        self.table.truncate(self.len);
        self.rescued.iter_mut().for_each(|rescued| rescued.truncate(0));
    }

    /// Completes a row. `growth` is what `fill` reported, and `reason` is for a dead letter.
    pub fn commit(&mut self, message: &Message, epoch: Epoch, growth: usize, reason: &str) {
        let row = self.len;
        self.bytes += self.width + growth + message.value.map_or(0, <[u8]>::len) + reason.len();
        for (column, origin) in &self.own {
            let column = &mut self.table.columns[*column];
            let mut put =
                |scalar: Option<Scalar>| _ = scalar.map(|scalar| column.put(row, scalar, false, Rules::Current));
            match origin {
                Origin::Partition => _ = column.put_plain(row, Plain::Integer(message.partition.into())),
                Origin::Offset => _ = column.put_plain(row, Plain::Integer(message.offset)),
                Origin::Epoch => _ = column.put_plain(row, Plain::Integer(epoch.cast_signed().into())),
                Origin::Timestamp => put(message.timestamp.map(|millis| Scalar::Instant(millis, TimeUnit::Millis))),
                Origin::Tombstone => put(Some(Scalar::Boolean(message.value.is_none()))),
                Origin::Reason => put(Some(Scalar::Text(reason))),
                Origin::Raw => put(message.value.map(Scalar::Bytes)),
                Origin::Key => {
                    self.bytes += message.key.map_or(0, <[u8]>::len);
                    put(message.key.map(Scalar::Bytes));
                }
                Origin::Headers => self.bytes += put_headers(column, row, &message.headers),
                Origin::Rescued => {
                    if let Some(rescued) = self.rescued.as_mut().filter(|rescued| !rescued.is_empty()) {
                        put_rescued(column, row, rescued, self.policy.rules, &mut self.tally);
                    }
                }
                Origin::Value { .. } | Origin::Topic | Origin::Retired => {}
            }
        }
        self.len += 1;
    }

    pub fn take(&mut self) -> Option<RecordBatch> {
        let rows = std::mem::take(&mut self.len);
        self.bytes = 0;
        (rows > 0).then(|| {
            let columns = self.table.take(self.arrow.fields(), rows);
            RecordBatch::try_new(self.arrow.clone(), columns).expect("the columns were built from this schema")
        })
    }
}

#[inline(never)]
fn put_rescued(column: &mut Column, row: usize, rescued: &mut Rescued, rules: Rules, tally: &mut Tally) {
    column.reach(row);
    let Values::Json(strings) = &mut column.values else { unreachable!("`_rescued` is json") };
    rescued.finish(rules, tally, |piece| strings.bytes.extend_from_slice(piece));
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
