//! Opens a record's value, or its key, as an input of its format.

use std::borrow::Cow;

use stoplog_config::connection::Registry;
use stoplog_model::message::Header;
use stoplog_model::schema::Type;
use stoplog_model::spec::{Envelope, Format, KeyFormat, Source};

use crate::avro::Avro;
use crate::described::{Connect, Described};
use crate::input::Input;
use crate::json::{Json, Scratch};
use crate::schema_id::{HEADER_BYTES, Side};
use crate::writers::{Encoding, Writer, Writers};
use crate::{Pushed, Rules, protobuf, surrogates};

/// What to do with an opened record, whatever its format.
pub trait Visit {
    type Output;

    /// `typing` comes from the schema that the record was written with, if it has one.
    fn document<I: Input>(self, input: I, top: I::Node, typing: Option<&mut Typing>) -> Result<Self::Output, Pushed>;

    /// The format is `raw`, so there is nothing to open.
    fn raw(self) -> Result<Self::Output, Pushed>;
}

/// The type that a writer's schema gives its records.
pub struct Typing {
    pub ty: Type,
    /// Whether it was worth asking the leader for its fields, and after how many of the leader's answers.
    pub judged: Option<(u64, bool)>,
}

pub enum Reader {
    Raw,
    Json(JsonReader),
    Binary { writers: Writers, scratch: String, rules: Rules },
}

pub struct JsonReader {
    scratch: Scratch,
    may_be_framed: bool,
    side: Side,
    schemas: JsonSchemas,
}

/// Where JSON records have their schema.
enum JsonSchemas {
    Nowhere,
    /// Beside the payload, in Connect's envelope.
    Connect(Connect),
    /// In the spec or the registry.
    Registered(Writers),
}

impl Reader {
    pub fn of_values(source: &Source, registry: Option<&Registry>, rules: Rules) -> Result<Self, String> {
        match source.format {
            Format::Raw => Ok(Self::Raw),
            Format::Avro | Format::Protobuf => Ok(Self::binary(Writers::of_values(source, registry, rules)?, rules)),
            Format::Json => {
                let is_registered = source.has_json_schema() || (source.framed == Some(true) && registry.is_some());
                let schemas = match source.envelope {
                    Envelope::Connect => JsonSchemas::Connect(Connect::default()),
                    Envelope::None if is_registered && rules == Rules::Current => {
                        JsonSchemas::Registered(Writers::of_values(source, registry, rules)?)
                    }
                    Envelope::None => JsonSchemas::Nowhere,
                };
                Ok(Self::json(Side::Value, source.framed != Some(false), schemas))
            }
        }
    }

    pub fn of_keys(source: &Source, registry: Option<&Registry>) -> Result<Self, String> {
        let registered = |format| Ok(Self::binary(Writers::of_keys(format, &source.topic, registry)?, Rules::Current));
        match (source.format_of_keys(), source.envelope) {
            (KeyFormat::String, _) => {
                Err("source.key_format: a key that is a `string` has no fields; set the format of the keys".into())
            }
            (KeyFormat::Avro, _) => registered(Format::Avro),
            (KeyFormat::Protobuf, _) => registered(Format::Protobuf),
            (KeyFormat::Json, Envelope::None) => Ok(Self::json(Side::Key, true, JsonSchemas::Nowhere)),
            (KeyFormat::Json, Envelope::Connect) => {
                Ok(Self::json(Side::Key, true, JsonSchemas::Connect(Connect::default())))
            }
        }
    }

    fn binary(writers: Writers, rules: Rules) -> Self {
        Self::Binary { writers, scratch: String::new(), rules }
    }

    fn json(side: Side, may_be_framed: bool, schemas: JsonSchemas) -> Self {
        Self::Json(JsonReader { scratch: Scratch::default(), may_be_framed, side, schemas })
    }

    /// Fails with [`Pushed::Tombstone`] for an envelope that holds null.
    #[inline]
    pub fn visit<V: Visit>(&mut self, bytes: &[u8], headers: &[Header], visitor: V) -> Result<V::Output, Pushed> {
        match self {
            Self::Raw => visitor.raw(),
            Self::Json(reader) => reader.visit(bytes, headers, visitor),
            Self::Binary { writers, scratch, rules } => {
                let (Writer { encoding, typing }, header) = writers.find(bytes, headers)?;
                match encoding {
                    Encoding::Avro(plan) => {
                        let (avro, top) = Avro::open(plan, bytes, header, scratch);
                        visitor.document(avro, top, Some(typing))
                    }
                    Encoding::Protobuf(message) => {
                        let tree = protobuf::decode(message, bytes, header, *rules)?;
                        visitor.document(&tree, &tree, Some(typing))
                    }
                    Encoding::Json(_) => unreachable!("a writer has the spec's format"),
                }
            }
        }
    }

    /// Sets the topic whose subject the registry is asked under.
    pub fn set_topic(&mut self, topic: &str) {
        if let Self::Binary { writers, .. } | Self::Json(JsonReader { schemas: JsonSchemas::Registered(writers), .. }) =
            self
        {
            writers.set_topic(topic);
        }
    }

    /// The length of the Confluent header that JSON starts with, if it does.
    pub fn json_header(&self, bytes: &[u8]) -> usize {
        if let Self::Json(reader) = self { reader.header(bytes) } else { 0 }
    }

    /// The same record, as it should be read if it was refused: JSON without lone surrogates, or a value that has its
    /// own schema id without the headers, whose id may have been copied from another topic.
    #[cold]
    pub fn second_try<'a>(&self, bytes: &'a [u8], headers: &'a [Header]) -> Option<(Cow<'a, [u8]>, &'a [Header<'a>])> {
        match self {
            Self::Raw => None,
            Self::Json(reader) => Some((surrogates::mended(bytes, reader.header(bytes))?.into(), headers)),
            Self::Binary { .. } => (!headers.is_empty() && bytes.first() == Some(&0)).then_some((bytes.into(), &[])),
        }
    }

    /// Frees the room that its largest record took.
    pub fn release_buffers(&mut self) {
        match self {
            Self::Raw => {}
            Self::Json(reader) => reader.scratch = Scratch::default(),
            Self::Binary { scratch, .. } => *scratch = String::new(),
        }
    }
}

impl JsonReader {
    /// Confluent's JSON Schema serializer writes its header too. No JSON starts with a zero byte.
    fn header(&self, bytes: &[u8]) -> usize {
        if self.may_be_framed && bytes.len() > HEADER_BYTES && bytes[0] == 0 { HEADER_BYTES } else { 0 }
    }

    #[inline]
    fn visit<V: Visit>(&mut self, bytes: &[u8], headers: &[Header], visitor: V) -> Result<V::Output, Pushed> {
        let whole = self.header(bytes)..bytes.len();
        let (body, writer) = match &mut self.schemas {
            JsonSchemas::Nowhere => (whole, None),
            JsonSchemas::Connect(connect) => match connect.open(bytes, whole.start, &mut self.scratch)? {
                Some(payload) if bytes[payload.place.clone()] == *b"null" => return Err(Pushed::Tombstone),
                Some(payload) => (payload.place, payload.writer),
                // Connect's converter for keys is set apart from that for values.
                None if self.side == Side::Key => (whole, None),
                None => {
                    return Err(Pushed::Bad("the record is not Connect's envelope of `schema` and `payload`".into()));
                }
            },
            JsonSchemas::Registered(writers) => match writers.find(bytes, headers) {
                Ok((writer, _)) => (whole, Some(writer)),
                // JSON can be read without its schema.
                Err(Pushed::Bad(_)) => (whole, None),
                Err(other) => return Err(other),
            },
        };
        let (json, top) = Json::open(&bytes[..body.end], body.start, &mut self.scratch)?;
        match writer {
            Some(Writer { encoding: Encoding::Json(kind), typing }) => {
                visitor.document(Described::new(json), (top, &*kind), Some(typing))
            }
            _ => visitor.document(json, top, None),
        }
    }
}
