//! Finds the schema that a record was written with: the spec's, or the one in the registry that the record names.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use prost_reflect::FileDescriptor;
use stoplog_config::connection::Registry;
use stoplog_model::message::Header;
use stoplog_model::schema::Type;
use stoplog_model::spec::{Envelope, Format, Source};

use crate::avro::Plan;
use crate::described::{Kind, json_schema};
use crate::protobuf::{self, files, types};
use crate::reader::Typing;
use crate::registry::Client;
use crate::schema_id::{Label, SchemaId, Side, WhichMessage, take_index};
use crate::{Pushed, Rules};

/// Schema ids remembered, usable or not. Past it, they are all forgotten.
const CACHED_IDS_MAX: usize = 1_000;

/// How long an id that is unknown or unusable stays so without the registry being asked again.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(5);

pub struct Writer {
    pub encoding: Encoding,
    pub typing: Typing,
}

pub enum Encoding {
    Avro(Plan),
    Protobuf(protobuf::Plan),
    Json(Kind),
}

/// A schema, ready to read records by.
enum Compiled {
    /// An Avro or JSON schema, or the one Protobuf message that a spec settles on.
    One(Writer),
    /// A `.proto` file, and those of its messages that headers have named.
    File(FileDescriptor, Vec<Writer>),
}

pub struct Writers {
    pub format: Format,
    framed: bool,
    /// Whose headers may name the schema. None if no header may.
    side: Option<Side>,
    origin: Origin,
}

enum Origin {
    Spec(Compiled),
    Registry(Box<Cache>),
}

struct Cache {
    client: Client,
    is_debezium: bool,
    compiled: BTreeMap<SchemaId, Compiled>,
    refused: BTreeMap<SchemaId, (Instant, String)>,
}

impl Writer {
    pub fn new(encoding: Encoding) -> Self {
        let ty = match &encoding {
            Encoding::Avro(plan) => Type::Struct(plan.fields()),
            Encoding::Protobuf(plan) => Type::Struct(types::fields(&plan.descriptor)),
            Encoding::Json(kind) => kind.ty().unwrap_or(Type::Json),
        };
        Self { encoding, typing: Typing { ty, judged: None } }
    }
}

impl Compiled {
    fn new(format: Format, text: &str, references: Vec<(String, String)>, is_debezium: bool) -> Result<Self, String> {
        if format == Format::Protobuf {
            return Ok(Self::File(files::compile(text, references)?, Vec::new()));
        }
        if format == Format::Json {
            return Ok(Self::One(Writer::new(Encoding::Json(json_schema::compile(text, &references)?))));
        }
        let plan = Plan::compile(text, references.iter().map(|(_, text)| text.as_str()), is_debezium)?;
        Ok(Self::One(Writer::new(Encoding::Avro(plan))))
    }

    fn writer(&mut self, which: WhichMessage) -> Option<&mut Writer> {
        let (file, writers) = match self {
            Self::One(writer) => return Some(writer),
            Self::File(file, writers) => (file, writers),
        };
        let message = match which {
            WhichMessage::At(mut rest) => {
                files::message_at(file, std::iter::from_fn(|| take_index(&mut rest)).skip(1))?
            }
            WhichMessage::Named(name) => files::message_named(file, Some(name)).ok()?,
        };
        let is_it =
            |writer: &Writer| matches!(&writer.encoding, Encoding::Protobuf(known) if known.descriptor == message);
        let position = writers.iter().position(is_it).unwrap_or(writers.len());
        if position == writers.len() {
            writers.push(Writer::new(Encoding::Protobuf(protobuf::Plan::new(message))));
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
        if is_framed(source) || source.format == Format::Json {
            return Ok(None);
        }
        return Err("source.framed: without the Confluent header, records need a `schema` in the spec".into());
    };
    let compiled = Compiled::new(source.format, text, Vec::new(), source.envelope == Envelope::Debezium)
        .map_err(|cause| format!("source.schema: {cause}"))?;
    if let Compiled::File(file, _) = &compiled {
        let message = files::message_named(file, source.message.as_deref())?;
        if source.message.is_some() || !is_framed(source) {
            return Ok(Some(Compiled::One(Writer::new(Encoding::Protobuf(protobuf::Plan::new(message))))));
        }
    }
    Ok(Some(compiled))
}

impl Writers {
    pub fn check(source: &Source) -> Result<(), String> {
        let has_schemas = matches!(source.format, Format::Avro | Format::Protobuf) || source.has_json_schema();
        if has_schemas { inline(source).map(drop) } else { Ok(()) }
    }

    pub fn of_values(source: &Source, registry: Option<&Registry>, rules: Rules) -> Result<Self, String> {
        let origin = match inline(source)? {
            Some(compiled) => Origin::Spec(compiled),
            None => {
                let registry = registry.ok_or(
                    "source: this format needs a schema; set `schema` or `schema_registry`, \
                     or give the connection a `schema_registry`",
                )?;
                let subject = (rules == Rules::Current).then(|| Side::Value.subject(&source.topic));
                Origin::registry(source, registry, subject)?
            }
        };
        let side = (rules == Rules::Current && source.schema.is_none()).then_some(Side::Value);
        Ok(Self { format: source.format, framed: is_framed(source), side, origin })
    }

    pub fn of_keys(format: Format, source: &Source, registry: Option<&Registry>) -> Result<Self, String> {
        let registry = registry.ok_or(
            "source.key_format: keys of this format need a registry; set `schema_registry`, \
             give the connection one, or set another `key_format`",
        )?;
        let origin = Origin::registry(source, registry, Some(Side::Key.subject(&source.topic)))?;
        Ok(Self { format, framed: true, side: Some(Side::Key), origin })
    }

    /// Under another subject, the same id may be another schema.
    pub fn set_topic(&mut self, topic: &str) {
        if let (Origin::Registry(cache), Some(side)) = (&mut self.origin, self.side) {
            cache.client.subject = Some(side.subject(topic));
            cache.compiled.clear();
            cache.refused.clear();
        }
    }

    /// A record's writer, and how many of the record's first bytes name it.
    pub fn find(&mut self, record: &[u8], headers: &[Header]) -> Result<(&mut Writer, usize), Pushed> {
        let label = self.label(record, headers)?;
        Ok((self.named_by(&label)?, label.length))
    }

    /// Which schema a record names. An id in a Kafka header counts before one at the start of the record.
    #[inline]
    pub fn label<'a>(&self, record: &'a [u8], headers: &[Header<'a>]) -> Result<Label<'a>, Pushed> {
        let in_header = match self.side {
            Some(side) if !headers.is_empty() => Label::among(headers, side)?,
            _ => None,
        };
        match in_header {
            Some(label) => Ok(label),
            None if self.framed || self.side.is_some() => Label::before(record, self.format == Format::Protobuf),
            None => Ok(Label { id: SchemaId::Number(0), message: WhichMessage::FIRST, length: 0 }),
        }
    }

    #[inline]
    pub fn named_by(&mut self, label: &Label) -> Result<&mut Writer, Pushed> {
        let compiled = match &mut self.origin {
            Origin::Spec(compiled) => compiled,
            Origin::Registry(cache) => cache.get(label.id, self.format)?,
        };
        let lacking = || Pushed::Bad("the record's header names a message that its schema lacks".into());
        compiled.writer(label.message).ok_or_else(lacking)
    }
}

impl Origin {
    fn registry(source: &Source, registry: &Registry, subject: Option<String>) -> Result<Self, String> {
        let client = Client::new(registry, subject)?;
        let is_debezium = source.envelope == Envelope::Debezium;
        Ok(Self::Registry(Box::new(Cache { client, is_debezium, compiled: BTreeMap::new(), refused: BTreeMap::new() })))
    }
}

impl Cache {
    fn get(&mut self, id: SchemaId, format: Format) -> Result<&mut Compiled, Pushed> {
        if !self.compiled.contains_key(&id) {
            self.fetch(id, format)?;
        }
        Ok(self.compiled.get_mut(&id).expect("it was there, or has just been fetched"))
    }

    fn fetch(&mut self, id: SchemaId, format: Format) -> Result<(), Pushed> {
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

    fn compile(&self, id: SchemaId, format: Format) -> Result<Compiled, Pushed> {
        let schema = self.client.schema(id)?;
        let wanted = match format {
            Format::Protobuf => "PROTOBUF",
            Format::Json => "JSON",
            Format::Avro | Format::Raw => "AVRO",
        };
        if let Some(found) = schema.format.filter(|found| !found.eq_ignore_ascii_case(wanted)) {
            return Err(Pushed::Bad(format!("schema {id} is {found}, but the spec's format is {wanted}")));
        }
        Compiled::new(format, &schema.text, schema.references, self.is_debezium)
            .map_err(|cause| Pushed::Bad(format!("schema {id} does not compile: {cause}")))
    }
}

fn remember<T>(cache: &mut BTreeMap<SchemaId, T>, id: SchemaId, value: T) {
    if cache.len() >= CACHED_IDS_MAX {
        cache.clear();
    }
    cache.insert(id, value);
}
