//! JSON that comes with a schema: Connect's, or a JSON Schema. The schema gives the types of new columns, and says
//! which values stand for others, like a decimal in base64. It is not enforced.

mod connect;
pub mod declared;
pub mod json_schema;
pub mod logical;

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use stoplog_model::schema::{Field, Type};

pub use self::connect::Connect;
use crate::input::{Counted, Input, Key, Plain, Scalar, Stop, Token, bad};
use crate::json::{Json, Started, is_json};
use crate::number;

/// What a schema says of a value.
pub enum Kind {
    /// It is what it seems. Without a type, that is inferred.
    Plain(Option<Type>),
    Base64,
    /// A number, or its digits as big-endian bytes in base64.
    Decimal {
        ty: Type,
        scale: i32,
    },
    /// An object of such a `value` and its `scale`.
    VariableDecimal,
    /// A decimal that Debezium may have written in base64 or as digits. `"1234"` could be either.
    DoubtfulDecimal,
    Counted(Counted),
    /// A string that holds JSON.
    JsonText,
    List(Box<Kind>),
    Map(Box<Kind>),
    Struct(Members),
}

static UNKNOWN: Kind = Kind::Plain(None);

#[derive(Default)]
pub struct Members {
    in_order: Vec<(String, Kind)>,
    by_key: HashMap<String, usize>,
}

impl Members {
    /// Of a repeated key, the first counts.
    fn add(&mut self, key: String, kind: Kind) {
        if !self.by_key.contains_key(&key) {
            self.by_key.insert(key.clone(), self.in_order.len());
            self.in_order.push((key, kind));
        }
    }
}

impl Kind {
    fn of(ty: Type) -> Self {
        Self::Plain(Some(ty))
    }

    /// The type of its column, if the schema tells.
    pub fn ty(&self) -> Option<Type> {
        Some(match self {
            Self::Plain(ty) => return ty.clone(),
            Self::Base64 => Type::Binary,
            Self::Decimal { ty, .. } => ty.clone(),
            // Each value has a scale of its own.
            Self::VariableDecimal | Self::DoubtfulDecimal => Type::String,
            Self::Counted(Counted::Days) => Type::Date,
            Self::Counted(Counted::Since1970(_)) => Type::Timestamp,
            Self::Counted(Counted::SinceMidnight(_)) => Type::Time,
            Self::Counted(Counted::Other) => Type::Long,
            Self::JsonText => Type::Json,
            Self::List(element) => Type::list(element.ty()?),
            Self::Map(value) => Type::map(value.ty()?),
            Self::Struct(members) => {
                let field = |(key, kind): &(String, Kind)| Some(Field::inferred(key, kind.ty()?));
                let fields: Vec<_> = members.in_order.iter().filter_map(field).collect();
                return (!fields.is_empty()).then_some(Type::Struct(fields));
            }
        })
    }
}

pub struct Described<'a> {
    json: Json<'a>,
    /// For values that are not in the record as they are to be stored.
    bytes: Vec<u8>,
    text: String,
}

pub struct Cursor<'a> {
    started: Started,
    kind: &'a Kind,
    /// The member that follows the last one in the schema.
    next: usize,
}

impl<'a> Cursor<'a> {
    fn member(&mut self, key: &str) -> &'a Kind {
        match self.kind {
            Kind::Map(value) => value,
            Kind::Struct(members) => {
                let is_next = members.in_order.get(self.next).is_some_and(|(next, _)| next == key);
                let position = if is_next { Some(self.next) } else { members.by_key.get(key).copied() };
                let Some(position) = position else { return &UNKNOWN };
                self.next = position + 1;
                &members.in_order[position].1
            }
            _ => &UNKNOWN,
        }
    }
}

impl<'a> Described<'a> {
    pub fn new(json: Json<'a>) -> Self {
        Self { json, bytes: Vec::new(), text: String::new() }
    }

    /// Consumes a variable-scale decimal into `text`. False if the value is anything else.
    fn read_variable_decimal(&mut self, node: usize) -> Result<bool, Stop> {
        let Token::Object(mut object) = self.json.read(node)? else { return Ok(false) };
        let (mut scale, mut digits) = (None, None);
        while let Some((key, member)) = self.json.member(&mut object)? {
            let (is_scale, is_value) = (key == "scale", key == "value");
            match self.json.read(member)? {
                Token::Scalar(Scalar::Integer(integer)) if is_scale => scale = i32::try_from(integer).ok(),
                Token::Scalar(Scalar::Text(text)) if is_value => digits = BASE64_STANDARD.decode(text).ok(),
                _ => return Ok(false),
            }
        }
        let Some((digits, scale)) = digits.zip(scale) else { return Ok(false) };
        self.text = spell_decimal(&digits, scale)?;
        Ok(true)
    }
}

pub fn spell_decimal(digits: &[u8], scale: i32) -> Result<String, Stop> {
    let unscaled =
        number::from_twos_complement(digits).ok_or_else(|| bad("a decimal is empty or longer than 256 bits"))?;
    Ok(number::with_scale(&unscaled.to_string(), scale))
}

fn decode_base64(text: &str, bytes: &mut Vec<u8>) -> bool {
    bytes.clear();
    BASE64_STANDARD.decode_vec(text, bytes).is_ok()
}

fn counted(count: i64, counted: Counted) -> Scalar<'static> {
    match counted {
        Counted::Days if let Ok(days) = count.try_into() => Scalar::Date(days),
        Counted::Since1970(unit) => Scalar::Instant(count, unit),
        other => Scalar::Counted(count, other),
    }
}

impl<'a> Input for Described<'a> {
    type Node = (usize, &'a Kind);
    type Cursor = Cursor<'a>;

    const BASE64: bool = true;
    const OPEN: bool = true;

    fn read(&mut self, (node, kind): Self::Node) -> Result<Token<'_, Cursor<'a>>, Stop> {
        let is_decimal = matches!(kind, Kind::Decimal { .. } | Kind::VariableDecimal | Kind::DoubtfulDecimal);
        if is_decimal && self.read_variable_decimal(node)? {
            return Ok(Token::Scalar(Scalar::Number(&self.text)));
        }
        let scalar = match self.json.read(node)? {
            Token::Null => return Ok(Token::Null),
            Token::Object(started) => return Ok(Token::Object(Cursor { started, kind, next: 0 })),
            Token::Array(started) => return Ok(Token::Array(Cursor { started, kind, next: 0 })),
            Token::Scalar(scalar) => scalar,
        };
        Ok(Token::Scalar(match (kind, scalar) {
            (Kind::Base64, Scalar::Text(text)) if decode_base64(text, &mut self.bytes) => Scalar::Bytes(&self.bytes),
            (Kind::Decimal { scale, .. }, Scalar::Text(text)) if decode_base64(text, &mut self.bytes) => {
                self.text = spell_decimal(&self.bytes, *scale)?;
                Scalar::Number(&self.text)
            }
            (Kind::DoubtfulDecimal, Scalar::Text(text)) if decode_base64(text, &mut self.bytes) => {
                return Err(bad("a decimal may be in base64; give its column `encoding = \"base64\"` or `\"text\"`"));
            }
            (Kind::Counted(what), Scalar::Integer(count)) => counted(count, *what),
            (Kind::Counted(what), Scalar::Number(spelled)) if let Ok(count) = spelled.parse() => counted(count, *what),
            _ => scalar,
        }))
    }

    fn member(&mut self, object: &mut Cursor<'a>) -> Result<Option<(&str, Self::Node)>, Stop> {
        Ok(self.json.member(&mut object.started)?.map(|(key, node)| (key, (node, object.member(key)))))
    }

    #[inline]
    fn member_named(&mut self, object: &mut Cursor<'a>, key: &Key) -> Option<Self::Node> {
        let node = self.json.member_named(&mut object.started, key)?;
        Some((node, object.member(key.text())))
    }

    fn element(&mut self, array: &mut Cursor<'a>) -> Result<Option<Self::Node>, Stop> {
        let kind = if let Kind::List(element) = array.kind { &**element } else { array.kind };
        Ok(self.json.element(&mut array.started)?.map(|node| (node, kind)))
    }

    fn skip(&mut self, (node, _): Self::Node) -> Result<(), Stop> {
        self.json.skip(node)
    }

    #[inline]
    fn plain(&mut self, (node, kind): Self::Node) -> Option<Plain<'_>> {
        if matches!(kind, Kind::Plain(_)) { self.json.plain(node) } else { None }
    }

    fn verbatim(&mut self, (node, kind): Self::Node) -> Option<&str> {
        match kind {
            Kind::Plain(_) => self.json.verbatim(node),
            Kind::JsonText => {
                let Token::Scalar(Scalar::Text(text)) = self.json.read(node).ok()? else { return None };
                is_json(text).then_some(text)
            }
            _ => None,
        }
    }

    fn position(&self, (node, _): Self::Node) -> Option<usize> {
        self.json.position(node)
    }

    fn finish(&mut self) -> Result<(), Stop> {
        self.json.finish()
    }
}
