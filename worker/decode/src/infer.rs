//! Infers the types of the fields that JSON records have and a schema lacks.

use std::collections::HashMap;

use stoplog_model::schema::{FIELDS_MAX, Field, NAME_BYTES_MAX, NESTING_MAX, Type};

use crate::input::{Input, Scalar, Stop, Token};
use crate::{number, time};

const HUGE_DIGITS_MAX: u8 = 38;

/// For integers that a `long` cannot hold.
const HUGE: Type = Type::Decimal { precision: HUGE_DIGITS_MAX, scale: 0 };

/// New keys, with or without a type, that one survey keeps track of.
const KEYS_MAX: usize = 4 * FIELDS_MAX;

/// What has been seen at one place in the records.
#[derive(Default)]
enum Shape {
    /// Only nulls.
    #[default]
    Unknown,
    /// The schema has it, and nothing can be added to it.
    Settled,
    Simple(Type),
    List(Box<Shape>),
    Map(Box<Shape>),
    Object(Members),
}

/// In the order of their first appearance.
#[derive(Default)]
struct Members {
    shapes: Vec<(String, Shape)>,
    by_key: HashMap<String, usize>,
}

pub struct Survey {
    top: Shape,
    keys_left: usize,
}

impl Survey {
    pub fn new(fields: &[Field]) -> Self {
        Self { top: Shape::Object(Members::of(fields)), keys_left: KEYS_MAX }
    }

    /// The caller has checked that the record is well formed.
    pub fn record<I: Input>(&mut self, input: &mut I, top: I::Node) -> Result<(), Stop> {
        self.top.observe(input, top, 0, &mut self.keys_left).map(drop)
    }

    pub fn fields(self) -> Vec<Field> {
        match self.top.into_type() {
            Some(Type::Struct(fields)) => fields,
            _ => Vec::new(),
        }
    }
}

impl Members {
    fn of(fields: &[Field]) -> Self {
        let mut members = Self::default();
        fields.iter().for_each(|field| members.settle(field.path().unwrap_or_default(), &field.ty));
        members
    }

    fn settle(&mut self, path: &[String], ty: &Type) {
        let Some((key, rest)) = path.split_first() else { return };
        let shape = self.entry(key);
        if matches!(shape, Shape::Unknown) {
            *shape = if rest.is_empty() { Shape::of(ty) } else { Shape::Object(Self::default()) };
        }
        if let Shape::Object(members) = shape {
            members.settle(rest, ty);
        }
    }

    fn entry(&mut self, key: &str) -> &mut Shape {
        let index = self.by_key.get(key).copied().unwrap_or_else(|| {
            self.by_key.insert(key.into(), self.shapes.len());
            self.shapes.push((key.into(), Shape::Unknown));
            self.shapes.len() - 1
        });
        &mut self.shapes[index].1
    }

    /// None for a new key that is too long, or one too many.
    fn admit(&mut self, key: &str, keys_left: &mut usize) -> Option<&mut Shape> {
        if !self.by_key.contains_key(key) {
            *keys_left = keys_left.checked_sub(1).filter(|_| key.len() <= NAME_BYTES_MAX)?;
        }
        Some(self.entry(key))
    }
}

impl Shape {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::List { element, .. } => Self::List(Box::new(Self::of(element))),
            Type::Map { value, .. } => Self::Map(Box::new(Self::of(value))),
            Type::Struct(fields) => Self::Object(Members::of(fields)),
            _ => Self::Settled,
        }
    }

    /// Takes in one value. False if it is of another kind than the first, which sets the shape.
    fn observe<I: Input>(
        &mut self,
        input: &mut I,
        node: I::Node,
        depth: usize,
        keys_left: &mut usize,
    ) -> Result<bool, Stop> {
        let token = input.read(node)?;
        if matches!(self, Self::Unknown) {
            *self = match &token {
                Token::Null => Self::Unknown,
                Token::Scalar(scalar) => Self::Simple(simple_type(*scalar)),
                _ if depth > NESTING_MAX => Self::Simple(Type::Json),
                Token::Array(_) => Self::List(Box::default()),
                Token::Object(_) => Self::Object(Members::default()),
            };
        }
        match (token, self) {
            (Token::Null, _) => {}
            (_, Self::Settled | Self::Simple(Type::Json)) => input.skip(node)?,
            (Token::Scalar(scalar), Self::Simple(ty)) => return Ok(unify(ty, simple_type(scalar))),
            (Token::Array(mut array), Self::List(element)) => {
                let (mut agreed, mut differed) = (false, false);
                while let Some(node) = input.element(&mut array)? {
                    if !matches!(input.read(node)?, Token::Null) {
                        let agrees = element.observe(input, node, depth + 1, keys_left)?;
                        (agreed, differed) = (agreed || agrees, differed || !agrees);
                    }
                }
                if agreed && differed {
                    **element = Self::Simple(Type::Json);
                }
            }
            (Token::Object(mut object), Self::Map(value)) => {
                while let Some((_, node)) = input.member(&mut object)? {
                    value.observe(input, node, depth + 1, keys_left)?;
                }
            }
            (Token::Object(mut object), Self::Object(members)) => {
                while let Some((key, node)) = input.member(&mut object)? {
                    match members.admit(key, keys_left) {
                        Some(shape) => drop(shape.observe(input, node, depth + 1, keys_left)?),
                        None => input.skip(node)?,
                    }
                }
            }
            _ => return input.skip(node).map(|()| false),
        }
        Ok(true)
    }

    fn into_type(self) -> Option<Type> {
        match self {
            Self::Unknown | Self::Settled => None,
            Self::Simple(ty) => Some(ty),
            Self::List(element) => element.into_type().map(Type::list),
            Self::Map(value) => value.into_type().map(Type::map),
            Self::Object(members) => {
                let typed = |(key, shape): (String, Shape)| Some(Field::inferred(&key, shape.into_type()?));
                let fields: Vec<_> = members.shapes.into_iter().filter_map(typed).take(FIELDS_MAX).collect();
                (!fields.is_empty()).then_some(Type::Struct(fields))
            }
        }
    }
}

fn simple_type(scalar: Scalar) -> Type {
    match scalar {
        Scalar::Boolean(_) => Type::Boolean,
        Scalar::Integer(_) => Type::Long,
        Scalar::Number(spelled) if number::is_integer(spelled) => match number::long(scalar) {
            Some(_) => Type::Long,
            None if spelled.trim_start_matches('-').len() <= HUGE_DIGITS_MAX.into() => HUGE,
            None => Type::String,
        },
        Scalar::Number(_) if number::double(scalar).is_some() => Type::Double,
        Scalar::Text(text) if is_iso_date(text) && time::parse(text).is_some() => {
            if text.contains(':') {
                Type::Timestamp
            } else {
                Type::Date
            }
        }
        _ => Type::String,
    }
}

/// A declared column takes looser spellings, but to inference `2026/3/1` may as well be a path or an id.
fn is_iso_date(text: &str) -> bool {
    matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', ..])
}

/// Widens `ty` to take `other` too, if they are both numbers or both strings.
fn unify(ty: &mut Type, other: Type) -> bool {
    for widening in [[Type::Long, HUGE, Type::Double], [Type::Date, Type::Timestamp, Type::String]] {
        let rank = |ty: &Type| widening.iter().position(|step| step == ty);
        if let (Some(own), Some(theirs)) = (rank(ty), rank(&other)) {
            *ty = widening[own.max(theirs)].clone();
            return true;
        }
    }
    *ty == other
}
