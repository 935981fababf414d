//! Reads a message by its plan, in one pass and without copying. It takes what serializers usually write, and gives up on
//! anything else, such as an unknown field or a malformed one. The tree then reads the record, or says what is wrong.

use prost_reflect::prost::encoding::decode_varint;

use super::Node;
use super::plan::{Encoding, Field, Message, Plan, Shape};
use super::tree::{self, Member};
use super::types::WellKnown;
use crate::text::Text;

/// Levels of messages. A deeper record is left to the tree, whose own limit is higher.
const DEPTH_MAX: usize = 32;

/// Wire types.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// The record's top node, and the nodes that it refers to.
pub fn read<'a>(plan: &'a Plan, body: &'a [u8], room: usize) -> Option<(Node<'a>, Vec<Node<'a>>)> {
    let top = &plan.messages[0];
    let mut reading = Reading::new(plan, room);
    let first = reading.fields(top, body, 0)?;
    Some((Node::Message(top, first), reading.nodes))
}

pub(super) struct Reading<'a> {
    plan: &'a Plan,
    pub nodes: Vec<Node<'a>>,
    /// Of the lists and maps that are being read. They move to `nodes` when theirs ends, so that they lie together.
    items: Vec<Node<'a>>,
    /// The bytes that the record may still grow by. This spends at least what the tree would, so it takes no record that
    /// the tree finds too large.
    room: usize,
}

impl<'a> Reading<'a> {
    pub fn new(plan: &'a Plan, room: usize) -> Self {
        Self { plan, nodes: Vec::with_capacity(plan.messages[0].fields.len() + 16), items: Vec::new(), room }
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.room = self.room.checked_sub(bytes)?;
        Some(())
    }

    /// Gives each field a node, and returns the place of the first.
    fn fields(&mut self, message: &'a Message, mut rest: &'a [u8], depth: usize) -> Option<usize> {
        if depth >= DEPTH_MAX {
            return None;
        }
        self.spend(message.room)?;
        let first = self.nodes.len();
        self.nodes.extend(message.fields.iter().map(|field| Node::Default(&field.default)));
        while !rest.is_empty() {
            let key = varint(&mut rest)?;
            let at = message.place_of(key >> 3)?;
            let field = &message.fields[at];
            let is_set = |at: &usize| !matches!(self.nodes[first + at], Node::Default(_));
            if is_set(&at) || field.rivals.iter().any(is_set) {
                return None;
            }
            self.nodes[first + at] = self.field(field, key, &mut rest, depth)?;
        }
        Some(first)
    }

    /// Takes what follows the field's key.
    #[inline(always)]
    pub fn field(&mut self, field: &'a Field, key: u64, rest: &mut &'a [u8], depth: usize) -> Option<Node<'a>> {
        match field.shape {
            Shape::Single => self.value(&field.encoding, key & 7, rest, depth),
            Shape::List | Shape::Map => self.repeated(field, key, rest, depth),
            Shape::Unusual => None,
        }
    }

    /// Takes all the values with this key that follow one another.
    #[inline(never)]
    fn repeated(&mut self, field: &'a Field, key: u64, rest: &mut &'a [u8], depth: usize) -> Option<Node<'a>> {
        let (start, own_wire_type) = (self.items.len(), wire_type_of(&field.encoding));
        loop {
            if key & 7 == DELIMITED && own_wire_type != DELIMITED {
                let mut packed = delimited(rest)?;
                while !packed.is_empty() {
                    self.item(&field.encoding, own_wire_type, &mut packed, depth)?;
                }
            } else {
                self.item(&field.encoding, key & 7, rest, depth)?;
            }
            let mut ahead = *rest;
            if ahead.is_empty() || varint(&mut ahead)? != key {
                break;
            }
            *rest = ahead;
        }
        if field.shape == Shape::Map {
            return self.entries(start);
        }
        let first = self.nodes.len();
        self.nodes.extend(self.items.drain(start..));
        Some(Node::List(first, self.nodes.len()))
    }

    fn item(&mut self, encoding: &'a Encoding, wire_type: u64, rest: &mut &'a [u8], depth: usize) -> Option<()> {
        self.spend(size_of::<Member>())?;
        let item = self.value(encoding, wire_type, rest, depth)?;
        self.items.push(item);
        Some(())
    }

    /// The items from `start` on are messages of a key and a value. They become a map in the order of its keys.
    fn entries(&mut self, start: usize) -> Option<Node<'a>> {
        let pair = |item| match item {
            Node::Message(_, first) => match self.nodes[first..] {
                [_, Node::Default(_), ..] => None,
                [Node::Text(key), value, ..] => Some((key, value)),
                _ => None,
            },
            _ => None,
        };
        let mut pairs = self.items.drain(start..).map(pair).collect::<Option<Vec<_>>>()?;
        pairs.sort_unstable_by_key(|(key, _)| key.bytes());
        if pairs.windows(2).any(|two| two[0].0.bytes() == two[1].0.bytes()) {
            return None;
        }
        let first = self.nodes.len();
        self.nodes.extend(pairs.into_iter().flat_map(|(key, value)| [Node::Text(key), value]));
        Some(Node::Map(first, self.nodes.len()))
    }

    #[inline(always)]
    fn value(&mut self, encoding: &'a Encoding, wire_type: u64, rest: &mut &'a [u8], depth: usize) -> Option<Node<'a>> {
        match (encoding, wire_type) {
            (Encoding::Enum(names), VARINT) => {
                let name = names.get(&(varint(rest)? as i32))?;
                self.spend(name.len())?;
                Some(Node::Symbol(name))
            }
            (Encoding::Message(place), DELIMITED) => self.message(&self.plan.messages[*place], delimited(rest)?, depth),
            _ => scalar(encoding, wire_type, rest),
        }
    }

    #[inline(never)]
    fn message(&mut self, message: &'a Message, body: &'a [u8], depth: usize) -> Option<Node<'a>> {
        let first = self.fields(message, body, depth + 1)?;
        let Some(well_known) = message.well_known else { return Some(Node::Message(message, first)) };
        let simple = match (well_known, &message.fields[..], &self.nodes[first..]) {
            (WellKnown::Timestamp, [seconds, nanos], [whole, part]) if is_time(seconds, nanos) => {
                let (count, unit) = tree::instant(tree::nanos_in(whole.integer()?, part.integer()?)?)?;
                Node::Instant(count, unit)
            }
            (WellKnown::Wrapper, [Field { number: 1, default, .. }], [value])
                if !matches!(default, tree::Tree::Null) =>
            {
                *value
            }
            _ => return None,
        };
        self.nodes.truncate(first);
        Some(simple)
    }
}

/// A value that takes none of the record's room.
#[inline(always)]
pub(super) fn scalar<'a>(encoding: &Encoding, wire_type: u64, rest: &mut &'a [u8]) -> Option<Node<'a>> {
    let unzigzag = |number: u64| (number >> 1).cast_signed() ^ -(number & 1).cast_signed();
    Some(match (encoding, wire_type) {
        (Encoding::Bool, VARINT) => Node::Boolean(varint(rest)? != 0),
        (Encoding::Int32, VARINT) => Node::Integer((varint(rest)? as i32).into()),
        (Encoding::Int64, VARINT) => Node::Integer(varint(rest)?.cast_signed()),
        (Encoding::Uint32, VARINT) => Node::Integer((varint(rest)? as u32).into()),
        (Encoding::Uint64, VARINT) => Node::Unsigned(varint(rest)?),
        (Encoding::Sint32, VARINT) => Node::Integer(unzigzag((varint(rest)? as u32).into())),
        (Encoding::Sint64, VARINT) => Node::Integer(unzigzag(varint(rest)?)),
        (Encoding::Fixed32, FIXED_32) => Node::Integer(u32::from_le_bytes(fixed(rest)?).into()),
        (Encoding::Sfixed32, FIXED_32) => Node::Integer(i32::from_le_bytes(fixed(rest)?).into()),
        (Encoding::Float, FIXED_32) => Node::Float(f32::from_le_bytes(fixed(rest)?)),
        (Encoding::Fixed64, FIXED_64) => Node::Unsigned(u64::from_le_bytes(fixed(rest)?)),
        (Encoding::Sfixed64, FIXED_64) => Node::Integer(i64::from_le_bytes(fixed(rest)?)),
        (Encoding::Double, FIXED_64) => Node::Double(f64::from_le_bytes(fixed(rest)?)),
        (Encoding::String, DELIMITED) => Node::Text(text(rest)?),
        (Encoding::Bytes, DELIMITED) => Node::Bytes(delimited(rest)?),
        _ => return None,
    })
}

/// Whether these are the fields of Google's `Timestamp`. A schema may define another message with that name.
fn is_time(seconds: &Field, nanos: &Field) -> bool {
    matches!(
        (seconds.number, &seconds.encoding, nanos.number, &nanos.encoding),
        (1, Encoding::Int64, 2, Encoding::Int32)
    )
}

fn wire_type_of(encoding: &Encoding) -> u64 {
    match encoding {
        Encoding::Fixed32 | Encoding::Sfixed32 | Encoding::Float => FIXED_32,
        Encoding::Fixed64 | Encoding::Sfixed64 | Encoding::Double => FIXED_64,
        Encoding::String | Encoding::Bytes | Encoding::Message(_) => DELIMITED,
        _ => VARINT,
    }
}

/// Takes the next key, if it has this field number.
#[inline(always)]
pub(super) fn take_key(rest: &mut &[u8], number: u32) -> Option<u64> {
    let mut ahead = Some(*rest).filter(|rest| !rest.is_empty())?;
    let key = varint(&mut ahead).filter(|key| key >> 3 == u64::from(number))?;
    *rest = ahead;
    Some(key)
}

#[inline(always)]
fn text<'a>(rest: &mut &'a [u8]) -> Option<Text<'a>> {
    let length = usize::try_from(varint(rest)?).ok()?;
    let text = Text::checked(rest, length)?;
    *rest = &rest[length..];
    Some(text)
}

#[inline(always)]
fn varint(rest: &mut &[u8]) -> Option<u64> {
    let (number, after) = match **rest {
        [low @ ..0x80, ref after @ ..] => (low.into(), after),
        [low, high @ ..0x80, ref after @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, after),
        _ => long_varint(rest)?,
    };
    *rest = after;
    Some(number)
}

/// It takes the bytes by value, so that its caller's can stay in registers.
#[inline(never)]
fn long_varint(mut bytes: &[u8]) -> Option<(u64, &[u8])> {
    Some((decode_varint(&mut bytes).ok()?, bytes))
}

#[inline(always)]
fn fixed<const BYTES: usize>(rest: &mut &[u8]) -> Option<[u8; BYTES]> {
    let (bytes, after) = rest.split_first_chunk()?;
    *rest = after;
    Some(*bytes)
}

#[inline(always)]
fn delimited<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(varint(rest)?).ok()?;
    rest.split_off(..length)
}
