//! The buffered rows of one table: the record's values, and the columns that Stoplog adds to them.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use stoplog_model::Epoch;
use stoplog_model::message::{Header, Message};
use stoplog_model::schema::{Origin, Schema, TimeUnit};
use stoplog_model::spec::OnNewField;

use crate::column::{Column, Group, Values};
use crate::fill::{Filled, Filler};
use crate::input::{Input, Plain, Scalar, Stop};

pub struct Rows {
    arrow: SchemaRef,
    table: Group,
    /// The columns that do not come from the record's value.
    own: Vec<(usize, Origin)>,
    /// The open row's `_rescued`, if the table has that column.
    rescued: Option<Vec<u8>>,
    width: usize,
    len: usize,
    bytes: usize,
}

impl Rows {
    pub fn new(schema: &Schema) -> Self {
        let table = Group::new(&schema.fields, "", &[]);
        let origins = schema.fields.iter().map(|field| field.origin.clone()).enumerate();
        let own: Vec<_> =
            origins.filter(|(_, origin)| !matches!(origin, Origin::Value { .. } | Origin::Retired)).collect();
        let rescued = own.iter().any(|(_, origin)| *origin == Origin::Rescued).then(Vec::new);
        Self { arrow: schema.to_arrow(), width: table.width(), table, own, rescued, len: 0, bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn stores_headers(&self) -> bool {
        self.own.iter().any(|(_, origin)| *origin == Origin::Headers)
    }

    /// Opens a row with a record's values. Either `commit` or `roll_back` must follow, also after an error.
    #[inline]
    pub fn fill<I: Input>(&mut self, input: I, top: I::Node, on_new_field: OnNewField) -> Result<Filled, Stop> {
        Filler::new(input, on_new_field, self.rescued.as_mut()).record(top, &mut self.table, self.len)
    }

    pub fn roll_back(&mut self) {
        self.table.truncate(self.len);
        self.rescued.iter_mut().for_each(Vec::clear);
    }

    /// Completes a row. `growth` is what `fill` reported, and `reason` is for a dead letter.
    pub fn commit(&mut self, message: &Message, epoch: Epoch, growth: usize, reason: &str) {
        let row = self.len;
        self.bytes += self.width + growth + message.value.map_or(0, <[u8]>::len) + reason.len();
        for (column, origin) in &self.own {
            let column = &mut self.table.columns[*column];
            let mut put = |scalar: Option<Scalar>| _ = scalar.map(|scalar| column.put(row, scalar, false));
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
                Origin::Rescued => self.rescued.iter_mut().for_each(|rescued| put_rescued(column, row, rescued)),
                Origin::Value { .. } | Origin::Retired => {}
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

fn put_rescued(column: &mut Column, row: usize, rescued: &mut Vec<u8>) {
    if rescued.is_empty() {
        return;
    }
    column.reach(row);
    let Values::Json(strings) = &mut column.values else { unreachable!("`_rescued` is json") };
    rescued.push(b'}');
    strings.push(rescued);
    rescued.clear();
    column.len = row + 1;
}

/// Returns the bytes that they take.
fn put_headers(column: &mut Column, row: usize, headers: &[Header]) -> usize {
    column.reach(row);
    let Values::List { ends, element } = &mut column.values else { unreachable!("`_headers` is a list") };
    let Values::Struct(pair) = &mut element.values else { unreachable!("a header is a struct") };
    let mut bytes = 0;
    for header in headers {
        pair.columns[0].put(element.len, Scalar::Text(&String::from_utf8_lossy(header.key)), false);
        if let Some(value) = header.value {
            pair.columns[1].put(element.len, Scalar::Bytes(value), false);
        }
        element.len += 1;
        bytes += element.width + header.key.len() + header.value.map_or(0, <[u8]>::len);
    }
    ends.push(element.len);
    column.len = row + 1;
    bytes
}
