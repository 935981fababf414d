//! Avro's binary encoding as an `Input`, read in place by the plan of its writer's schema.

mod plan;
mod units;
mod wire;

use stoplog_model::schema::Type;

use plan::{Kind, Member};
pub use plan::{LONE_FIELD, Plan};
pub use units::connect_counted;
pub use wire::zigzag;

use crate::DEPTH_MAX;
use crate::described::spell_decimal;
use crate::input::{Branches, Input, Key, Plain, Scalar, Stop, Token, too_deep};
use crate::json::is_json;
use crate::text::Text;

/// Nulls and empty records take no bytes, so a record's length alone does not bound the work of reading it.
/// It may hold this many values, and `VALUES_PER_BYTE` more for each of its bytes.
const FREE_VALUES: usize = 1 << 20;
const VALUES_PER_BYTE: usize = 64;

pub struct Avro<'a> {
    kinds: &'a [Kind],
    lone: usize,
    record: &'a [u8],
    at: usize,
    values_left: usize,
    /// For values that are not in the record as they are to be stored.
    text: &'a mut String,
}

#[derive(Clone, Copy)]
pub struct Node {
    kind: usize,
    at: usize,
}

pub enum Cursor<'a> {
    /// The members still to come. A union of several types has one.
    Members { members: &'a [Member], union: Option<&'a Branches> },
    /// An array or a map, with the items left in the current block.
    Blocks { item: usize, left: usize },
}

impl<'a> Avro<'a> {
    /// The input, and its top value, which follows `header` bytes.
    pub fn open(plan: &'a Plan, record: &'a [u8], header: usize, text: &'a mut String) -> (Self, Node) {
        let values_left = FREE_VALUES + VALUES_PER_BYTE * record.len();
        let avro = Self { kinds: &plan.kinds, lone: plan.lone, record, at: header, values_left, text };
        (avro, Node { kind: plan.top, at: header })
    }

    fn skip_within(&mut self, node: Node, depth: usize) -> Result<(), Stop> {
        if self.plain(node).is_some() {
            return Ok(());
        }
        match self.read(node)? {
            Token::Null | Token::Scalar(_) => {}
            _ if depth >= DEPTH_MAX => return Err(too_deep()),
            Token::Object(mut object) => {
                while let Some((_, member)) = self.member(&mut object)? {
                    self.skip_within(member, depth + 1)?;
                }
            }
            Token::Array(mut array) => {
                while let Some(element) = self.element(&mut array)? {
                    self.skip_within(element, depth + 1)?;
                }
            }
        }
        Ok(())
    }
}

impl<'a> Input for Avro<'a> {
    type Node = Node;
    type Cursor = Cursor<'a>;

    #[inline(always)]
    fn plain(&mut self, node: Node) -> Option<Plain<'_>> {
        let long = |bytes: &'a [u8]| zigzag(bytes).and_then(|(long, length)| Some((long, bytes.get(length..)?)));
        let (mut kind, mut rest) = (self.kinds.get(node.kind)?, self.record.get(node.at..)?);
        if let Kind::Union { branches, several: false, .. } = kind {
            let (branch, after) = long(rest)?;
            (kind, rest) = (self.kinds.get(branches.get(usize::try_from(branch).ok()?)?.kind)?, after);
        }
        let (plain, rest) = match kind {
            Kind::Null => (Plain::Null, rest),
            Kind::Boolean => rest
                .split_first()
                .filter(|(byte, _)| **byte <= 1)
                .map(|(byte, rest)| (Plain::Boolean(*byte == 1), rest))?,
            Kind::Int => {
                long(rest).and_then(|(int, rest)| Some((Plain::Integer(i32::try_from(int).ok()?.into()), rest)))?
            }
            Kind::Long => long(rest).map(|(long, rest)| (Plain::Integer(long), rest))?,
            Kind::Double => {
                rest.split_first_chunk().map(|(bytes, rest)| (Plain::Double(f64::from_le_bytes(*bytes)), rest))?
            }
            Kind::String => {
                let (length, rest) = long(rest)?;
                let text = Text::checked(rest, length.try_into().ok()?)?;
                (Plain::Text(text), &rest[text.length..])
            }
            Kind::Timestamp(unit) => long(rest).map(|(count, rest)| (Plain::Instant(count, *unit), rest))?,
            _ => return None,
        };
        self.at = self.record.len() - rest.len();
        Some(plain)
    }

    #[inline]
    fn read(&mut self, node: Node) -> Result<Token<'_, Cursor<'a>>, Stop> {
        self.at = node.at;
        let kinds = self.kinds;
        let mut kind = &kinds[node.kind];
        let mut union = None;
        if let Kind::Union { branches, several, names } = kind {
            union = Some(names);
            let branch = branches.get(self.size()?).ok_or_else(|| self.malformed("a union has no such branch"))?;
            kind = &kinds[branch.kind];
            if *several && !matches!(kind, Kind::Null) {
                return Ok(Token::Object(Cursor::Members { members: std::slice::from_ref(branch), union }));
            }
        }
        Ok(Token::Scalar(match kind {
            Kind::Null => return Ok(Token::Null),
            Kind::Boolean => match self.array()? {
                [byte @ (0 | 1)] => Scalar::Boolean(byte == 1),
                _ => return Err(self.malformed("a boolean is neither 0 nor 1")),
            },
            Kind::Int => Scalar::Integer(self.int()?.into()),
            Kind::Long => Scalar::Integer(self.long()?),
            Kind::Float => Scalar::Float(f32::from_le_bytes(self.array()?)),
            Kind::Double => Scalar::Double(f64::from_le_bytes(self.array()?)),
            Kind::String | Kind::Spelled(_) => Scalar::Text(self.string()?),
            Kind::VariableDecimal => {
                let scale = self.int()?;
                *self.text = spell_decimal(self.bytes(None)?, scale)?;
                Scalar::Number(self.text)
            }
            Kind::Bytes(size) => Scalar::Bytes(self.bytes(*size)?),
            Kind::Decimal { size, scale, .. } => self.decimal(*size, *scale)?,
            Kind::Uuid => Scalar::Text(self.uuid()?),
            Kind::Date => Scalar::Date(self.int()?),
            Kind::Timestamp(unit) => Scalar::Instant(self.long()?, *unit),
            Kind::Counted { counted, is_long: true } => Scalar::Counted(self.long()?, *counted),
            Kind::Counted { counted, is_long: false } => Scalar::Counted(self.int()?.into(), *counted),
            Kind::Enum(symbols) => {
                Scalar::Text(symbols.get(self.size()?).ok_or_else(|| self.malformed("an enum has no such symbol"))?)
            }
            Kind::Array(item) => return Ok(Token::Array(Cursor::Blocks { item: *item, left: 0 })),
            Kind::Map(item) => return Ok(Token::Object(Cursor::Blocks { item: *item, left: 0 })),
            Kind::Record(members) => {
                self.count_values(members.len())?;
                return Ok(Token::Object(Cursor::Members { members, union }));
            }
            Kind::Union { .. } => unreachable!("a plan has no union directly inside another"),
        }))
    }

    #[inline]
    fn member(&mut self, object: &mut Cursor<'a>) -> Result<Option<(&str, Node)>, Stop> {
        let (key, kind) = match object {
            Cursor::Members { members, .. } => match members.split_off_first() {
                Some(member) => (member.key.text(), member.kind),
                None => return Ok(None),
            },
            Cursor::Blocks { item, left } => match self.has_next_item(left)? {
                true => (self.string()?, *item),
                false => return Ok(None),
            },
        };
        Ok(Some((key, Node { kind, at: self.at })))
    }

    #[inline(always)]
    fn member_named(&mut self, object: &mut Cursor<'a>, key: &Key) -> Option<Node> {
        let Cursor::Members { members, .. } = object else { return None };
        let (member, rest) = members.split_first().filter(|(member, _)| member.key == *key)?;
        *members = rest;
        Some(Node { kind: member.kind, at: self.at })
    }

    #[inline]
    fn element(&mut self, array: &mut Cursor<'a>) -> Result<Option<Node>, Stop> {
        let Cursor::Blocks { item, left } = array else { return Ok(None) };
        Ok(self.has_next_item(left)?.then_some(Node { kind: *item, at: self.at }))
    }

    fn skip(&mut self, node: Node) -> Result<(), Stop> {
        self.skip_within(node, 0)
    }

    fn verbatim(&mut self, node: Node) -> Option<&str> {
        let is_json_text = |kind: usize| matches!(self.kinds[kind], Kind::Spelled(Type::Json));
        let may_be_json = match &self.kinds[node.kind] {
            Kind::Union { branches, several: false, .. } => branches.iter().any(|branch| is_json_text(branch.kind)),
            _ => is_json_text(node.kind),
        };
        if !may_be_json {
            return None;
        }
        match self.read(node) {
            Ok(Token::Scalar(Scalar::Text(text))) if is_json(text) => Some(text),
            _ => None,
        }
    }

    fn branch(&self, object: &Cursor<'a>) -> Option<Node> {
        match object {
            Cursor::Members { members: [branch], union: Some(union) } if union.several => {
                Some(Node { kind: branch.kind, at: self.at })
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn branches<'c>(&self, object: &'c Cursor<'a>) -> Option<&'c Branches> {
        match object {
            Cursor::Members { union, .. } => *union,
            Cursor::Blocks { .. } => None,
        }
    }

    fn lone(&self, top: Node) -> Node {
        Node { kind: self.lone, ..top }
    }

    fn position(&self, node: Node) -> Option<usize> {
        Some(node.at)
    }

    fn finish(&mut self) -> Result<(), Stop> {
        if self.at == self.record.len() { Ok(()) } else { Err(self.malformed("bytes follow the last field")) }
    }
}
