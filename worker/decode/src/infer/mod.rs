//! Infers the types of the fields that JSON records have and a schema lacks.

mod members;

use stoplog_model::schema::{FIELDS_MAX, Field, NESTING_MAX, Type};

use crate::input::{Input, Scalar, Stop, Token};
use crate::{number, time};
use members::Members;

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
    Settled(Kind),
    Simple(Type),
    List(Box<Shape>),
    Map(Box<Shape>),
    Object(Members),
}

/// What JSON calls a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::Boolean => Self::Boolean,
            Type::Int | Type::Long | Type::Float | Type::Double | Type::Decimal { .. } => Self::Number,
            Type::String | Type::Binary | Type::Uuid => Self::String,
            Type::Date | Type::Time | Type::Timestamp | Type::LocalTimestamp => Self::String,
            Type::List { .. } => Self::Array,
            Type::Json | Type::Map { .. } | Type::Struct(_) => Self::Object,
        }
    }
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
        match self.top {
            Shape::Object(members) => members.into_fields(usize::MAX),
            _ => Vec::new(),
        }
    }
}

impl Shape {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::List { element, .. } => Self::List(Box::new(Self::of(element))),
            Type::Map { value, .. } => Self::Map(Box::new(Self::of(value))),
            Type::Struct(fields) => Self::Object(Members::of(fields)),
            simple => Self::Settled(Kind::of(simple)),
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
            (_, Self::Settled(_) | Self::Simple(Type::Json)) => input.skip(node)?,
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
                let mut keys = 0;
                while let Some((key, node)) = input.member(&mut object)? {
                    keys += 1;
                    match members.admit(key, keys_left) {
                        Some(shape) => drop(shape.observe(input, node, depth + 1, keys_left)?),
                        None => input.skip(node)?,
                    }
                }
                members.saw_object_of(keys);
            }
            _ => return input.skip(node).map(|()| false),
        }
        Ok(true)
    }

    fn into_type(self) -> Option<Type> {
        match self {
            Self::Unknown | Self::Settled(_) => None,
            Self::Simple(ty) => Some(ty),
            Self::List(element) => element.into_type().map(Type::list),
            Self::Map(value) => value.into_type().map(Type::map),
            Self::Object(members) => members.into_type(),
        }
    }

    /// None while it is unknown.
    fn kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Unknown => return None,
            Self::Settled(kind) => *kind,
            Self::Simple(ty) => Kind::of(ty),
            Self::List(_) => Kind::Array,
            Self::Map(_) | Self::Object(_) => Kind::Object,
        })
    }

    /// Takes in what was seen at another place, when both turn out to be values of one map. The first kind stays.
    fn merge(&mut self, other: Self) {
        match (self, other) {
            (own @ Self::Unknown, other) => *own = other,
            (Self::Simple(own), Self::Simple(other)) => _ = unify(own, other),
            (Self::List(own), Self::List(other)) => own.merge(*other),
            (Self::Object(own), Self::Object(other)) => own.merge(other),
            _ => {}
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
