//! Finds the schema that an Avro or Protobuf record was written with: the spec's, or the one that its header names.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use prost_reflect::{FileDescriptor, MessageDescriptor};
use stoplog_config::connection::Registry;
use stoplog_model::schema::Field;
use stoplog_model::spec::{Format, Source};

use crate::avro::{Plan, zigzag};
use crate::protobuf::{files, types};
use crate::registry::Client;
use crate::{Pushed, Rules};

/// The Confluent header: a zero, then a schema id.
pub const HEADER_BYTES: usize = 5;

/// Schema ids remembered, usable or not. Past it, they are all forgotten.
const CACHED_IDS_MAX: usize = 1_000;

/// How long an id that is unknown or unusable stays so without the registry being asked again.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(5);

pub struct Writer {
    pub encoding: Encoding,
    /// The columns that would hold every record.
    pub fields: Vec<Field>,
    /// The id of the table schema that was last found to need nothing from `fields`.
    pub settled_for: Option<i32>,
}

pub enum Encoding {
    Avro(Plan),
    Protobuf(MessageDescriptor),
}

/// A schema, ready to read records by.
enum Compiled {
    /// An Avro schema, or the one Protobuf message that a spec settles on.
    One(Writer),
    /// A `.proto` file, and those of its messages that headers have named.
    File(FileDescriptor, Vec<Writer>),
}

pub struct Writers {
    format: Format,
    framed: bool,
    origin: Origin,
}

enum Origin {
    Spec(Compiled),
    Registry(Box<Cache>),
}

struct Cache {
    client: Client,
    compiled: BTreeMap<u32, Compiled>,
    refused: BTreeMap<u32, (Instant, String)>,
}

impl Writer {
    fn new(encoding: Encoding) -> Self {
        let fields = match &encoding {
            Encoding::Avro(plan) => plan.fields(),
            Encoding::Protobuf(message) => types::fields(message),
        };
        Self { encoding, fields, settled_for: None }
    }
}

impl Compiled {
    fn new(format: Format, text: &str, references: Vec<(String, String)>) -> Result<Self, String> {
        if format == Format::Protobuf {
            return Ok(Self::File(files::compile(text, references)?, Vec::new()));
        }
        let plan = Plan::compile(text, references.iter().map(|(_, text)| text.as_str()))?;
        Ok(Self::One(Writer::new(Encoding::Avro(plan))))
    }

    fn writer(&mut self, indexes: &[u8]) -> Option<&mut Writer> {
        let (file, writers) = match self {
            Self::One(writer) => return Some(writer),
            Self::File(file, writers) => (file, writers),
        };
        let mut rest = indexes;
        let message = files::message_at(file, std::iter::from_fn(|| take_index(&mut rest)).skip(1))?;
        let is_it = |writer: &Writer| matches!(&writer.encoding, Encoding::Protobuf(known) if *known == message);
        let position = writers.iter().position(is_it).unwrap_or(writers.len());
        if position == writers.len() {
            writers.push(Writer::new(Encoding::Protobuf(message)));
        }
        writers.get_mut(position)
    }
}

fn is_framed(source: &Source) -> bool {
    source.framed.unwrap_or(source.schema.is_none())
}

/// The spec's own schema, if it has one.
fn inline(source: &Source) -> Result<Option<Compiled>, String> {
    if source.message.is_some() && (source.format != Format::Protobuf || source.schema.is_none()) {
        return Err("source.message: it needs format `protobuf` and a `schema` to name a message of".into());
    }
    let Some(text) = &source.schema else {
        let needed = || "source.framed: without the Confluent header, records need a `schema` in the spec".into();
        return is_framed(source).then_some(None).ok_or_else(needed);
    };
    let compiled = Compiled::new(source.format, text, Vec::new()).map_err(|cause| format!("source.schema: {cause}"))?;
    if let Compiled::File(file, _) = &compiled {
        let message = files::message_named(file, source.message.as_deref())?;
        if source.message.is_some() || !is_framed(source) {
            return Ok(Some(Compiled::One(Writer::new(Encoding::Protobuf(message)))));
        }
    }
    Ok(Some(compiled))
}

impl Writers {
    pub fn check(source: &Source) -> Result<(), String> {
        inline(source).map(drop)
    }

    pub fn new(source: &Source, registry: Option<&Registry>, rules: Rules) -> Result<Self, String> {
        let origin = match inline(source)? {
            Some(compiled) => Origin::Spec(compiled),
            None => {
                let registry = registry.ok_or(
                    "source: this format needs a schema; set `schema` or `schema_registry`, \
                     or give the connection a `schema_registry`",
                )?;
                let subject = (rules == Rules::Current).then(|| format!("{}-value", source.topic));
                let client = Client::new(registry, subject)?;
                Origin::Registry(Box::new(Cache { client, compiled: BTreeMap::new(), refused: BTreeMap::new() }))
            }
        };
        Ok(Self { format: source.format, framed: is_framed(source), origin })
    }

    /// A record's writer, and the length of its header.
    pub fn find(&mut self, record: &[u8]) -> Result<(&mut Writer, usize), Pushed> {
        let (id, indexes, header) = match *record {
            _ if !self.framed => (0, &[][..], 0),
            [0, a, b, c, d, ref rest @ ..] => {
                let indexes = if self.format == Format::Protobuf { message_indexes(rest)? } else { &[] };
                (u32::from_be_bytes([a, b, c, d]), indexes, HEADER_BYTES + indexes.len())
            }
            _ => return Err(Pushed::Bad("the record lacks the Confluent header: a zero byte and a schema id".into())),
        };
        let compiled = match &mut self.origin {
            Origin::Spec(compiled) => compiled,
            Origin::Registry(cache) => cache.get(id, self.format)?,
        };
        let lacking = || Pushed::Bad("the record's header names a message that its schema lacks".into());
        Ok((compiled.writer(indexes).ok_or_else(lacking)?, header))
    }
}

impl Cache {
    fn get(&mut self, id: u32, format: Format) -> Result<&mut Compiled, Pushed> {
        if !self.compiled.contains_key(&id) {
            self.fetch(id, format)?;
        }
        Ok(self.compiled.get_mut(&id).expect("it was there, or has just been fetched"))
    }

    fn fetch(&mut self, id: u32, format: Format) -> Result<(), Pushed> {
        if let Some((_, reason)) = self.refused.get(&id).filter(|(since, _)| since.elapsed() < REFUSAL_LIFETIME) {
            return Err(Pushed::Bad(reason.clone()));
        }
        match self.compile(id, format) {
            Ok(compiled) => remember(&mut self.compiled, id, compiled),
            Err(Pushed::Bad(reason)) => {
                remember(&mut self.refused, id, (Instant::now(), reason.clone()));
                return Err(Pushed::Bad(reason));
            }
            Err(other) => return Err(other),
        }
        Ok(())
    }

    fn compile(&self, id: u32, format: Format) -> Result<Compiled, Pushed> {
        let schema = self.client.schema(id)?;
        let wanted = if format == Format::Protobuf { "PROTOBUF" } else { "AVRO" };
        if !schema.format.eq_ignore_ascii_case(wanted) {
            return Err(Pushed::Bad(format!("schema {id} is {}, but the spec's format is {wanted}", schema.format)));
        }
        Compiled::new(format, &schema.text, schema.references)
            .map_err(|cause| Pushed::Bad(format!("schema {id} does not compile: {cause}")))
    }
}

fn remember<T>(cache: &mut BTreeMap<u32, T>, id: u32, value: T) {
    if cache.len() >= CACHED_IDS_MAX {
        cache.clear();
    }
    cache.insert(id, value);
}

fn take_index(bytes: &mut &[u8]) -> Option<usize> {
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
