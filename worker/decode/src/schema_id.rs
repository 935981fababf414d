//! Where a record says which schema it was written with: before its bytes, or in a Kafka header.

use std::fmt;

use stoplog_model::message::Header;
use uuid::Uuid;

use crate::Pushed;
use crate::avro::zigzag;

/// The Confluent header: a zero, then a schema id.
pub const HEADER_BYTES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Key,
    Value,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SchemaId {
    Number(u32),
    Guid(Uuid),
    /// Apicurio's ids of a version of an artifact, and of its text.
    Global(u64),
    Content(u64),
}

/// Which message of a `.proto` file a record is.
#[derive(Clone, Copy, PartialEq)]
pub enum WhichMessage<'a> {
    /// A count, then that many indexes. With none it is the first.
    At(&'a [u8]),
    Named(&'a str),
}

impl WhichMessage<'_> {
    pub const FIRST: Self = Self::At(&[0]);
}

#[derive(PartialEq)]
pub struct Label<'a> {
    pub id: SchemaId,
    pub message: WhichMessage<'a>,
    /// How many of the record's first bytes it takes.
    pub length: usize,
}

/// The names of the Kafka headers that serializers write.
struct HeaderNames {
    confluent: &'static str,
    global_id: &'static str,
    content_id: &'static str,
    message: &'static str,
}

impl Side {
    /// Where serializers register a topic's schemas by default.
    pub fn subject(self, topic: &str) -> String {
        match self {
            Self::Key => format!("{topic}-key"),
            Self::Value => format!("{topic}-value"),
        }
    }

    fn header_names(self) -> HeaderNames {
        match self {
            Self::Key => HeaderNames {
                confluent: "__key_schema_id",
                global_id: "apicurio.key.globalId",
                content_id: "apicurio.key.contentId",
                message: "apicurio.protobuf.type.key",
            },
            Self::Value => HeaderNames {
                confluent: "__value_schema_id",
                global_id: "apicurio.value.globalId",
                content_id: "apicurio.value.contentId",
                message: "apicurio.protobuf.type",
            },
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => write!(f, "{id}"),
            Self::Guid(guid) => write!(f, "{guid}"),
            Self::Global(id) => write!(f, "with the global id {id}"),
            Self::Content(id) => write!(f, "with the content id {id}"),
        }
    }
}

impl<'a> Label<'a> {
    /// From the start of a record. Only Protobuf `has_indexes`.
    #[inline]
    pub fn before(record: &'a [u8], has_indexes: bool) -> Result<Self, Pushed> {
        let [0, a, b, c, d, ref rest @ ..] = *record else {
            return Err(Pushed::Bad("the record lacks the Confluent header: a zero byte and a schema id".into()));
        };
        let indexes = if has_indexes { message_indexes(rest)? } else { &[] };
        let id = SchemaId::Number(u32::from_be_bytes([a, b, c, d]));
        Ok(Self { id, message: WhichMessage::At(indexes), length: HEADER_BYTES + indexes.len() })
    }

    /// Of a repeated header, the last counts.
    pub fn among(headers: &[Header<'a>], side: Side) -> Result<Option<Self>, Pushed> {
        let names = side.header_names();
        let header = |name: &str| headers.iter().rfind(|header| header.key == name.as_bytes())?.value;
        let malformed = |name: &str| Pushed::Bad(format!("the record's header `{name}` is not a schema id"));
        if let Some(bytes) = header(names.confluent) {
            let (id, indexes) = confluent_id(bytes).ok_or_else(|| malformed(names.confluent))?;
            return Ok(Some(Self { id, message: WhichMessage::At(indexes), length: 0 }));
        }
        let id = match (header(names.global_id), header(names.content_id)) {
            (Some(bytes), _) => SchemaId::Global(big_endian(bytes).ok_or_else(|| malformed(names.global_id))?),
            (_, Some(bytes)) => SchemaId::Content(big_endian(bytes).ok_or_else(|| malformed(names.content_id))?),
            (None, None) => return Ok(None),
        };
        let name = header(names.message).and_then(|name| str::from_utf8(name).ok());
        Ok(Some(Self { id, message: name.map_or(WhichMessage::FIRST, WhichMessage::Named), length: 0 }))
    }
}

/// A zero and a number, or a one and a GUID. Protobuf's indexes follow.
fn confluent_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => rest.split_first_chunk().map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id)), rest)),
        (1, rest) => rest.split_first_chunk().map(|(guid, rest)| (SchemaId::Guid(Uuid::from_bytes(*guid)), rest)),
        _ => None,
    }
}

fn big_endian(bytes: &[u8]) -> Option<u64> {
    let short = || bytes.try_into().ok().map(u32::from_be_bytes).map(u64::from);
    bytes.try_into().ok().map(u64::from_be_bytes).or_else(short)
}

pub fn take_index(bytes: &mut &[u8]) -> Option<usize> {
    let (index, length) = zigzag(bytes)?;
    *bytes = &bytes[length..];
    index.try_into().ok()
}

/// The start of `bytes` that says which message of a file follows: a count, then that many indexes.
fn message_indexes(bytes: &[u8]) -> Result<&[u8], Pushed> {
    let mut rest = bytes;
    take_index(&mut rest)
        .and_then(|count| (0..count).try_for_each(|_| take_index(&mut rest).map(drop)))
        .ok_or_else(|| Pushed::Bad("the record's header has no valid message indexes".into()))?;
    Ok(&bytes[..bytes.len() - rest.len()])
}
