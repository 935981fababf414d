//! Dead letters read back from their table, to be listed or retried, and what they keep of a record that is too large.

use arrow_array::{
    Array, ArrayRef, BinaryArray, Int32Array, Int64Array, ListArray, RecordBatch, StringArray, StructArray,
    TimestampMicrosecondArray,
};
use stoplog_model::Epoch;
use stoplog_model::message::{Header, Message};
use stoplog_model::schema::TOPIC_COLUMN;

use crate::RECORD_BYTES_MAX;

/// What a dead letter keeps of the value and of the key of a record past `RECORD_BYTES_MAX`.
pub const CUT_BYTES: usize = 64 << 10;

/// The reason is the only stored sign that a dead letter is cut, and the value's size follows these words.
/// They must never change, and no other reason may start with them.
const CUT_REASON: &str = "the record is too large to keep whole: its value has ";

#[derive(Clone, Debug)]
pub struct DeadLetter<'a> {
    pub message: Message<'a>,
    /// In a table of several topics.
    pub topic: Option<&'a str>,
    pub epoch: Epoch,
    pub reason: &'a str,
    /// The size of the record's value in Kafka.
    pub bytes: usize,
    /// `message` holds only the record's first bytes, so it must not be decoded.
    pub is_cut: bool,
    /// `message` holds only the record's place and time, since its spec dropped or masked a field. The stored sign of
    /// that is a null in `_headers`, where any other dead letter has a list.
    pub is_bare: bool,
}

/// The size of a record's value in Kafka. What the reader left out of a huge key or header counts with it.
#[inline]
pub fn value_bytes(message: &Message) -> usize {
    message.value.map_or(0, <[u8]>::len) + message.omitted
}

/// The size of a record's key and value, and perhaps of its headers.
#[inline]
pub(crate) fn whole_bytes(message: &Message, with_headers: bool) -> usize {
    let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    let headers = if with_headers { message.headers.as_slice() } else { &[] };
    let header_bytes: usize = headers.iter().map(|header| header.key.len() + length(header.value)).sum();
    length(message.key) + value_bytes(message) + header_bytes
}

/// Whether a record is past `RECORD_BYTES_MAX`.
#[inline]
pub(crate) fn is_too_large(message: &Message, with_headers: bool) -> bool {
    message.omitted > 0 || whole_bytes(message, with_headers) > RECORD_BYTES_MAX
}

pub(crate) fn cut_reason(message: &Message) -> String {
    let (length, limit) = (value_bytes(message), RECORD_BYTES_MAX >> 20);
    format!("{CUT_REASON}{length} bytes, and the limit with its key and headers is {limit} MiB")
}

/// What a cut dead letter keeps of a record: the start of its key and value, and its first headers.
pub fn cut<'a>(message: &Message<'a>) -> Message<'a> {
    let start = |bytes: &'a [u8]| &bytes[..bytes.len().min(CUT_BYTES)];
    let mut header_bytes = 0;
    let fitting = message.headers.iter().take_while(|header| {
        header_bytes += 1 + header.key.len() + header.value.map_or(0, <[u8]>::len);
        header_bytes <= CUT_BYTES
    });
    let (key, value) = (message.key.map(start), message.value.map(start));
    Message { key, value, headers: fitting.copied().collect(), omitted: 0, ..*message }
}

/// The size of the value that was cut, if this is the reason of a cut dead letter.
fn size_in(reason: &str) -> Option<usize> {
    reason.strip_prefix(CUT_REASON)?.split(' ').next()?.parse().ok()
}

/// Reads a batch that has the schema of `Schema::dead_letters`.
pub fn dead_letters(batch: &RecordBatch) -> Result<Vec<DeadLetter<'_>>, String> {
    let partitions: &Int32Array = column(batch, "_partition")?;
    let offsets: &Int64Array = column(batch, "_offset")?;
    let timestamps: &TimestampMicrosecondArray = column(batch, "_timestamp")?;
    let epochs: &Int32Array = column(batch, "_epoch")?;
    let reasons: &StringArray = column(batch, "reason")?;
    let (keys, values): (&BinaryArray, &BinaryArray) = (column(batch, "_key")?, column(batch, "value")?);
    let headers: &ListArray = column(batch, "_headers")?;
    let topics: Option<&StringArray> = column(batch, TOPIC_COLUMN).ok();
    let pairs: &StructArray = typed(Some(headers.values()), "_headers")?;
    let header_keys: &StringArray = typed(pairs.column_by_name("key"), "_headers.key")?;
    let header_values: &BinaryArray = typed(pairs.column_by_name("value"), "_headers.value")?;
    if partitions.null_count() + offsets.null_count() + epochs.null_count() > 0 {
        return Err("a dead letter lacks its partition, offset or epoch".into());
    }
    let header = |index| Header { key: header_keys.value(index).as_bytes(), value: bytes(header_values, index) };
    let letter = |row| {
        let ends = headers.value_offsets();
        let message = Message {
            partition: partitions.value(row),
            offset: offsets.value(row),
            timestamp: timestamps.is_valid(row).then(|| timestamps.value(row) / 1_000),
            key: bytes(keys, row),
            value: bytes(values, row),
            headers: (ends[row] as usize..ends[row + 1] as usize).map(header).collect(),
            omitted: 0,
        };
        let (reason, kept) = (reasons.value(row), message.value.map_or(0, <[u8]>::len));
        let (epoch, size) = (epochs.value(row).cast_unsigned(), size_in(reason));
        let topic = topics.map(|topics| topics.value(row));
        let (is_cut, is_bare) = (size.is_some(), headers.is_null(row));
        DeadLetter { message, topic, epoch, reason, bytes: size.unwrap_or(kept), is_cut, is_bare }
    };
    Ok((0..batch.num_rows()).map(letter).collect())
}

fn bytes(array: &BinaryArray, row: usize) -> Option<&[u8]> {
    array.is_valid(row).then(|| array.value(row))
}

fn column<'a, T: 'static>(batch: &'a RecordBatch, name: &str) -> Result<&'a T, String> {
    typed(batch.column_by_name(name), name)
}

fn typed<'a, T: 'static>(array: Option<&'a ArrayRef>, name: &str) -> Result<&'a T, String> {
    array
        .and_then(|array| array.as_any().downcast_ref())
        .ok_or_else(|| format!("these are not dead letters: column `{name}` is missing or of another type"))
}
