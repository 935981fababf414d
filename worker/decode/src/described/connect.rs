//! The envelope of Kafka Connect's JSON converter: `{"schema": ..., "payload": ...}`.

use std::ops::Range;

use serde_json::Value;
use stoplog_model::schema::Type;

use super::{Kind, Members, logical};
use crate::input::{Input, Stop, Token, bad};
use crate::json::{Json, Scratch};
use crate::writers::{Encoding, Writer};

/// Schemas remembered. Past it, they are all forgotten.
const SCHEMAS_MAX: usize = 32;
const SCHEMA_BYTES_MAX: usize = 1 << 20;

/// Every record repeats its schema, so each is compiled once and then recognised by its text.
#[derive(Default)]
pub struct Connect {
    known: Vec<(Box<[u8]>, Writer)>,
}

pub struct Payload<'a> {
    /// Its bytes in the record.
    pub place: Range<usize>,
    /// None if the schema is null.
    pub writer: Option<&'a mut Writer>,
}

enum Schema {
    Known(usize),
    New(Range<usize>),
}

impl Connect {
    /// None if the record, which starts after `header`, is JSON of any other shape.
    pub fn open(&mut self, record: &[u8], header: usize, scratch: &mut Scratch) -> Result<Option<Payload<'_>>, Stop> {
        let (mut json, top) = Json::open(record, header, scratch)?;
        let Token::Object(mut envelope) = json.read(top)? else { return Ok(None) };
        let (mut schema, mut payload) = (None, None);
        while let Some((key, node)) = json.member(&mut envelope)? {
            match key {
                "payload" => payload = Some(json.skip_to_measure(node)?),
                "schema" => {
                    schema = Some(match self.known.iter().position(|(text, _)| json.skip_if_spelled(node, text)) {
                        Some(known) => Schema::Known(known),
                        None => Schema::New(json.skip_to_measure(node)?),
                    });
                }
                _ => return Ok(None),
            }
        }
        json.finish()?;
        let Some((schema, place)) = schema.zip(payload) else { return Ok(None) };
        let writer = match schema {
            Schema::Known(known) => Some(&mut self.known[known].1),
            Schema::New(text) if record[text.clone()] == *b"null" => None,
            Schema::New(text) => Some(self.learn(&record[text])?),
        };
        Ok(Some(Payload { place, writer }))
    }

    fn learn(&mut self, text: &[u8]) -> Result<&mut Writer, Stop> {
        if text.len() > SCHEMA_BYTES_MAX {
            return Err(bad(format!("the envelope's schema is longer than {} MiB", SCHEMA_BYTES_MAX >> 20)));
        }
        let kind = serde_json::from_slice(text).ok().and_then(|schema| compile(&schema));
        let kind = kind.ok_or_else(|| bad("the envelope's `schema` is not one of Connect's"))?;
        if self.known.len() >= SCHEMAS_MAX {
            self.known.clear();
        }
        let position = self.known.len();
        self.known.push((text.into(), Writer::new(Encoding::Json(kind))));
        Ok(&mut self.known[position].1)
    }
}

/// The parser has bounded its depth.
fn compile(schema: &Value) -> Option<Kind> {
    let physical = schema["type"].as_str()?;
    if let Some(kind) = schema["name"].as_str().and_then(|name| logical::kind(name, &schema["parameters"])) {
        return Some(kind);
    }
    Some(match physical {
        "boolean" => Kind::of(Type::Boolean),
        "int8" | "int16" | "int32" => Kind::of(Type::Int),
        "int64" => Kind::of(Type::Long),
        "float" | "float32" => Kind::of(Type::Float),
        "double" | "float64" => Kind::of(Type::Double),
        "string" => Kind::of(Type::String),
        "bytes" => Kind::Base64,
        "array" => Kind::List(compile(&schema["items"])?.into()),
        "map" if schema["keys"]["type"] == "string" => Kind::Map(compile(&schema["values"])?.into()),
        // It is written as an array of pairs.
        "map" => Kind::of(Type::Json),
        "struct" => {
            let mut members = Members::default();
            for field in schema["fields"].as_array()? {
                members.add(field["field"].as_str()?.into(), compile(field)?);
            }
            Kind::Struct(members)
        }
        _ => return None,
    })
}
