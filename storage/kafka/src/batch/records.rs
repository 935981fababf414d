//! Reads the records of batches into one buffer, a few at a time.

use std::io::{self, Read};
use std::ops::Range;

use stoplog_model::message::{Header, Message};
use stoplog_model::{Offset, Partition};

use super::compression::{Stream, inflate};
use super::{Batch, LOG_APPEND_TIME, legacy};

/// How much is inflated at a time.
const STEP_BYTES: usize = 64 << 10;

/// A value may have this size, and so may a key and its headers together. Of a larger one only the start is kept.
const FIELD_BYTES_MAX: usize = 64 << 20;
const CUT_FIELD_BYTES: usize = 64 << 10;

/// Each header that is kept costs some 80 bytes, however short it is.
const HEADERS_MAX: usize = 1 << 16;

/// A buffer that a large record has grown beyond this is given back.
const BUFFER_BYTES_KEPT: usize = 4 << 20;

const VARINT_BYTES_MAX: usize = 10;

/// A place in the buffer, or a null.
type Field = Option<Range<usize>>;

/// It is valid until [`Records::forget`].
pub(crate) struct Record {
    pub offset: Offset,
    pub timestamp: Option<i64>,
    key: Field,
    value: Field,
    headers: Range<usize>,
    omitted: usize,
}

#[derive(Default)]
pub(crate) struct Records {
    buffer: Vec<u8>,
    /// How much of the buffer has been read.
    at: usize,
    headers: Vec<(Field, Field)>,
    batch: Batch,
    stream: Option<Stream>,
    /// Of the open batch.
    records_left: i32,
    /// The lowest offset that its next record may have.
    next: Offset,
}

impl Records {
    /// Goes on with another batch. The records so far stay valid.
    pub fn open(&mut self, batch: &Batch) -> io::Result<()> {
        self.buffer.truncate(self.at);
        self.batch = if batch.is_legacy { legacy::rewrite(batch)? } else { batch.clone() };
        (self.records_left, self.next) = (self.batch.count, batch.start);
        self.stream =
            (self.records_left > 0).then(|| inflate(self.batch.attributes, self.batch.body.clone())).transpose()?;
        Ok(())
    }

    /// The memory that the records so far take.
    pub fn bytes(&self) -> usize {
        self.at + self.headers.len() * (size_of::<(Field, Field)>() + size_of::<Header>())
    }

    /// Lets go of the records so far.
    pub fn forget(&mut self) {
        self.buffer.drain(..self.at);
        self.buffer.shrink_to(BUFFER_BYTES_KEPT);
        self.headers.clear();
        self.at = 0;
    }

    #[inline]
    pub fn message(&self, partition: Partition, record: &Record) -> Message<'_> {
        let bytes = |field: &Field| field.clone().map(|place| &self.buffer[place]);
        let header =
            |(key, value): &(Field, Field)| Header { key: bytes(key).unwrap_or_default(), value: bytes(value) };
        Message {
            partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: bytes(&record.key),
            value: bytes(&record.value),
            headers: match &self.headers[record.headers.clone()] {
                [] => Vec::new(),
                headers => headers.iter().map(header).collect(),
            },
            omitted: record.omitted,
        }
    }

    /// The open batch's next record at or after `from`.
    #[inline]
    pub fn next_from(&mut self, from: Offset) -> io::Result<Option<Record>> {
        while self.records_left > 0 {
            self.records_left -= 1;
            let length = usize::try_from(self.varint()?).map_err(|_| malformed("a record has a negative length"))?;
            self.fill(1 + 2 * VARINT_BYTES_MAX)?;
            let began = self.at;
            let (_attributes, time_delta, offset_delta) = (self.take(1)?, self.varint()?, self.varint()?);
            let offset = self.batch.start.saturating_add(offset_delta);
            if !(self.next..self.batch.end).contains(&offset) {
                return Err(malformed("its records are out of order"));
            }
            self.next = offset + 1;
            if offset >= from {
                return self.record(offset, time_delta).map(Some);
            }
            self.at += length.saturating_sub(self.at - began).min(self.buffer.len() - self.at);
            self.skip(length.saturating_sub(self.at - began))?;
            if began > STEP_BYTES {
                // A caller that holds records has passed `from`.
                self.forget();
            }
        }
        (self.stream, self.batch) = (None, Batch::default());
        Ok(None)
    }

    fn record(&mut self, offset: Offset, time_delta: i64) -> io::Result<Record> {
        let is_append_time = self.batch.attributes & LOG_APPEND_TIME != 0;
        let time = if is_append_time { self.batch.max_time } else { self.batch.base_time.wrapping_add(time_delta) };
        let (mut omitted, mut room, mut value_room) = (0, FIELD_BYTES_MAX + CUT_FIELD_BYTES, FIELD_BYTES_MAX);
        let key = self.field(&mut room, &mut omitted)?;
        let value = self.field(&mut value_room, &mut omitted)?;
        let first_header = self.headers.len();
        for number in 0..usize::try_from(self.varint()?).unwrap_or(0) {
            if number < HEADERS_MAX {
                let header = (self.field(&mut room, &mut omitted)?, self.field(&mut room, &mut omitted)?);
                self.headers.push(header);
            } else {
                omitted += self.skip_field()? + self.skip_field()?;
            }
        }
        let timestamp = Some(time).filter(|time| *time != -1);
        Ok(Record { offset, timestamp, key, value, headers: first_header..self.headers.len(), omitted })
    }

    /// Takes a field out of `room`, or else only its start.
    #[inline(always)]
    fn field(&mut self, room: &mut usize, omitted: &mut usize) -> io::Result<Field> {
        let Ok(length) = usize::try_from(self.varint()?) else { return Ok(None) };
        let kept = if length <= *room { length } else { CUT_FIELD_BYTES.min(*room) };
        let place = self.take(kept)?;
        *room -= kept;
        if kept < length {
            self.skip(length - kept)?;
            *omitted += length - kept;
        }
        Ok(Some(place))
    }

    /// Returns its size, with that of its length.
    fn skip_field(&mut self) -> io::Result<usize> {
        let began = self.at;
        let length = usize::try_from(self.varint()?).unwrap_or(0);
        let size = self.at - began + length;
        self.at = began;
        self.skip(size).map(|()| size)
    }

    #[inline(always)]
    fn varint(&mut self) -> io::Result<i64> {
        match self.buffer[self.at..] {
            // Which of the two lengths it has is not worth a branch.
            [low, high, ..] if low & high < 0x80 => {
                let is_long = low >> 7;
                self.at += 1 + usize::from(is_long);
                Ok(unzigzag(u64::from(low & 0x7f) | u64::from(high * is_long) << 7))
            }
            _ => self.long_varint(),
        }
    }

    fn long_varint(&mut self) -> io::Result<i64> {
        self.fill(VARINT_BYTES_MAX)?;
        let mut zigzag = 0u64;
        for (index, byte) in self.buffer[self.at..].iter().take(VARINT_BYTES_MAX).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte & 0x80 == 0 {
                self.at += index + 1;
                return Ok(unzigzag(zigzag));
            }
        }
        Err(malformed("a number in it has no end"))
    }

    #[inline(always)]
    fn take(&mut self, bytes: usize) -> io::Result<Range<usize>> {
        self.fill(bytes)?;
        if self.buffer.len() - self.at < bytes {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.at += bytes;
        Ok(self.at - bytes..self.at)
    }

    /// Passes bytes without keeping them.
    fn skip(&mut self, bytes: usize) -> io::Result<()> {
        let buffered = bytes.min(self.buffer.len() - self.at);
        self.buffer.drain(self.at..self.at + buffered);
        let rest = (bytes - buffered) as u64;
        let skipped = match &mut self.stream {
            Some(stream) if rest > 0 => io::copy(&mut stream.reader().take(rest), &mut io::sink())?,
            _ => 0,
        };
        if skipped == rest { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Has this many unread bytes in the buffer, or else all that the batch has left.
    #[inline(always)]
    fn fill(&mut self, bytes: usize) -> io::Result<()> {
        let lacking = bytes.saturating_sub(self.buffer.len() - self.at);
        if lacking > 0 { self.inflate_more(lacking) } else { Ok(()) }
    }

    #[cold]
    fn inflate_more(&mut self, lacking: usize) -> io::Result<()> {
        let Some(stream) = &mut self.stream else { return Ok(()) };
        let (asked, before) = (lacking.max(STEP_BYTES), self.buffer.len());
        // With room for what usually follows, so that a large record does not double the buffer.
        if self.buffer.capacity() - self.buffer.len() < asked + STEP_BYTES {
            self.buffer.reserve_exact(asked + (2 * STEP_BYTES).max(self.buffer.len() / 8));
        }
        stream.append_to(&mut self.buffer, asked)?;
        if self.buffer.len() - before < asked {
            self.stream = None;
        }
        Ok(())
    }
}

fn unzigzag(number: u64) -> i64 {
    (number >> 1).cast_signed() ^ -(number & 1).cast_signed()
}

fn malformed(what: &str) -> io::Error {
    io::Error::other(what.to_owned())
}
