//! Opens a record's value, or its key, as an input of its format.

use std::borrow::Cow;

use stoplog_config::connection::Registry;
use stoplog_model::message::Header;
use stoplog_model::schema::Type;
use stoplog_model::spec::{Envelope, Format, KeyFormat, Spec};

use crate::avro::Avro;
use crate::described::{Connect, Described, Kind, declared};
use crate::input::Input;
use crate::json::{Json, Scratch};
use crate::protobuf::Protobuf;
use crate::schema_id::HEADER_BYTES;
use crate::writers::{Encoding, Writer, Writers};
use crate::{Pushed, Rules, surrogates};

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
    /// A cache for `Table::wants_fields_of`: how often the leader had answered, and the result at that time.
    pub judged: Option<(u64, bool)>,
}

/// A record that was refused, as it is to be read once more.
pub struct SecondTry<'a> {
    pub value: Cow<'a, [u8]>,
    pub headers: &'a [Header<'a>],
    /// Its value was changed, so the first try's reason no longer holds. Otherwise it has only lost its headers.
    pub is_mended: bool,
}

pub enum Reader {
    Raw,
    Json(JsonReader),
    Binary { writers: Writers, scratch: String, rules: Rules },
}

/// It takes a record's schema from the first of `connect`, `registered` and `declared` that has one.
pub struct JsonReader {
    pub scratch: Scratch,
    may_be_framed: bool,
    /// Set if records may be in Connect's envelope.
    connect: Option<Connect>,
    needs_connect: bool,
    /// JSON Schemas, in the spec or the registry.
    registered: Option<Writers>,
    declared: Option<Kind>,
}

impl Reader {
    pub fn of_values(spec: &Spec, registry: Option<&Registry>, rules: Rules) -> Result<Self, String> {
        let source = &spec.source;
        let writers = || Writers::of_values(source, registry, rules);
        match source.format {
            Format::Raw => Ok(Self::Raw),
            Format::Avro | Format::Protobuf => Ok(Self::binary(writers()?, rules)),
            Format::Json => {
                let is_registered = source.has_json_schema() || (source.framed == Some(true) && registry.is_some());
                Ok(Self::Json(JsonReader {
                    scratch: Scratch::default(),
                    may_be_framed: source.framed != Some(false),
                    connect: (source.envelope != Envelope::None).then(Connect::default),
                    needs_connect: source.envelope == Envelope::Connect,
                    registered: (is_registered && rules == Rules::Current).then(writers).transpose()?,
                    declared: declared::of_values(spec),
                }))
            }
        }
    }

    pub fn of_keys(spec: &Spec, registry: Option<&Registry>) -> Result<Self, String> {
        let registered = |format| Ok(Self::binary(Writers::of_keys(format, &spec.source, registry)?, Rules::Current));
        match spec.source.format_of_keys() {
            KeyFormat::String => {
                Err("source.key_format: a key that is a `string` has no fields; set the format of the keys".into())
            }
            KeyFormat::Avro => registered(Format::Avro),
            KeyFormat::Protobuf => registered(Format::Protobuf),
            // Connect's converter for keys is set apart from that for values, so any key may be in its envelope.
            KeyFormat::Json => Ok(Self::Json(JsonReader {
                scratch: Scratch::default(),
                may_be_framed: true,
                connect: Some(Connect::default()),
                needs_connect: false,
                registered: None,
                declared: declared::of_keys(spec),
            })),
        }
    }

    fn binary(writers: Writers, rules: Rules) -> Self {
        Self::Binary { writers, scratch: String::new(), rules }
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
                    Encoding::Protobuf(plan) => {
                        let mut tree = None;
                        let (protobuf, top) = Protobuf::open(plan, bytes, header, *rules, &mut tree)?;
                        visitor.document(protobuf, top, Some(typing))
                    }
                    Encoding::Json(_) => unreachable!("a writer has the spec's format"),
                }
            }
        }
    }

    /// Sets the topic whose subject the registry is asked under.
    pub fn set_topic(&mut self, topic: &str) {
        if let Self::Binary { writers, .. } | Self::Json(JsonReader { registered: Some(writers), .. }) = self {
            writers.set_topic(topic);
        }
    }

    /// The length of the Confluent header that JSON starts with, if it does.
    pub fn json_header(&self, bytes: &[u8]) -> usize {
        if let Self::Json(reader) = self { reader.header(bytes) } else { 0 }
    }

    /// JSON is tried again without lone surrogates. A binary value that has its own schema id is tried again without
    /// the headers, whose id may have been copied from another topic. None if neither applies.
    #[cold]
    pub fn second_try<'a>(&self, bytes: &'a [u8], headers: &'a [Header]) -> Option<SecondTry<'a>> {
        match self {
            Self::Json(reader) => {
                let mended = surrogates::mended(bytes, reader.header(bytes))?;
                Some(SecondTry { value: mended.into(), headers, is_mended: true })
            }
            Self::Binary { .. } if !headers.is_empty() && bytes.first() == Some(&0) => {
                Some(SecondTry { value: bytes.into(), headers: &[], is_mended: false })
            }
            Self::Binary { .. } | Self::Raw => None,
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
    pub fn has_no_schemas(&self) -> bool {
        self.connect.is_none() && self.registered.is_none() && self.declared.is_none()
    }

    /// The length of the Confluent header, which the JSON Schema serializer writes. No JSON starts with a zero byte.
    pub fn header(&self, bytes: &[u8]) -> usize {
        if self.may_be_framed && bytes.len() > HEADER_BYTES && bytes[0] == 0 { HEADER_BYTES } else { 0 }
    }

    #[inline]
    fn visit<V: Visit>(&mut self, bytes: &[u8], headers: &[Header], visitor: V) -> Result<V::Output, Pushed> {
        let (mut body, mut writer) = (self.header(bytes)..bytes.len(), None);
        if let Some(connect) = &mut self.connect {
            match connect.open(bytes, body.start, &mut self.scratch)? {
                Some(payload) if bytes[payload.place.clone()] == *b"null" => return Err(Pushed::Tombstone),
                Some(payload) => (body, writer) = (payload.place, payload.writer),
                None if self.needs_connect => {
                    return Err(Pushed::Bad("the record is not Connect's envelope of `schema` and `payload`".into()));
                }
                None => {}
            }
        }
        if let (None, Some(registered)) = (&writer, &mut self.registered) {
            match registered.find(bytes, headers) {
                Ok((found, _)) => writer = Some(found),
                // JSON can be read without its schema.
                Err(Pushed::Bad(_)) => {}
                Err(other) => return Err(other),
            }
        }
        let (json, top) = Json::open(&bytes[..body.end], body.start, &mut self.scratch)?;
        let (kind, typing) = match (writer, &self.declared) {
            (Some(Writer { encoding: Encoding::Json(kind), typing }), _) => (&*kind, Some(typing)),
            (_, Some(declared)) => (declared, None),
            _ => return visitor.document(json, top, None),
        };
        visitor.document(Described::new(json), (top, kind), typing)
    }
}
