//! Protobuf as an `Input`. A record is read by its message's `plan` if it can be, and otherwise into a `tree`.

mod columnwise;
mod editions;
pub mod files;
mod plan;
mod planned;
#[cfg(test)]
mod tests;
mod tokens;
mod tree;
pub mod types;
mod wire;

use std::ops::Range;
use std::slice;

use stoplog_model::schema::TimeUnit;

use crate::Rules;
use crate::input::{Input, Key, Plain, Scalar, Stop, Token};
use crate::text::Text;
pub use columnwise::fill_run;
pub use plan::Plan;
use plan::{Field, Message};
use tree::{Member, Tree};

/// The member that holds, in their wire form, the fields that the schema does not have.
pub const UNKNOWN_FIELDS: &str = "_unknown_fields";

pub struct Protobuf<'a> {
    nodes: Vec<Node<'a>>,
}

/// Places are in [`Protobuf::nodes`]. With a shorter tag a node is copied in unaligned pieces, which stalls its next read.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Node<'a> {
    Boolean(bool),
    Integer(i64),
    Unsigned(u64),
    Float(f32),
    Double(f64),
    Instant(i64, TimeUnit),
    Text(Text<'a>),
    /// An enum's name.
    Symbol(&'a str),
    Bytes(&'a [u8]),
    /// Where its elements start and end.
    List(usize, usize),
    /// The same for its keys and values, which take turns.
    Map(usize, usize),
    /// Where its fields start.
    Message(&'a Message, usize),
    /// A field that the record leaves out.
    Default(&'a Tree),
    Tree(&'a Tree),
}

pub enum Cursor<'a> {
    /// With the place of the next one.
    Fields(&'a [Field], usize),
    Items(Range<usize>),
    Tree(slice::Iter<'a, Member>),
}

impl<'a> Protobuf<'a> {
    /// The input, and its top value. A record that needs a tree leaves it in `spare`.
    pub fn open(
        plan: &'a Plan,
        record: &'a [u8],
        header: usize,
        rules: Rules,
        spare: &'a mut Option<Tree>,
    ) -> Result<(Self, Node<'a>), Stop> {
        let is_ordinary = rules == Rules::Current && record.len() <= tree::UNMEASURED_BYTES_MAX;
        if is_ordinary && let Some((top, nodes)) = planned::read(plan, &record[header..], rules.room(record.len())) {
            return Ok((Self { nodes }, top));
        }
        let tree = spare.insert(tree::decode(&plan.descriptor, record, header, rules)?);
        Ok((Self { nodes: Vec::new() }, Node::Tree(tree)))
    }
}

impl<'a> Node<'a> {
    /// Only for values that take no more room in a column than in the record.
    #[inline(always)]
    fn plain(self) -> Option<Plain<'a>> {
        Some(match self {
            Self::Text(text) => Plain::Text(text),
            Self::Instant(count, unit) => Plain::Instant(count, unit),
            Self::Default(Tree::Text(text)) if text.is_empty() => Plain::Text(Text::new("")),
            Self::Default(Tree::Null) => Plain::Null,
            Self::Boolean(boolean) | Self::Default(&Tree::Plain(Scalar::Boolean(boolean))) => Plain::Boolean(boolean),
            Self::Integer(integer) | Self::Default(&Tree::Plain(Scalar::Integer(integer))) => Plain::Integer(integer),
            Self::Double(double) | Self::Default(&Tree::Plain(Scalar::Double(double))) => Plain::Double(double),
            _ => return None,
        })
    }

    fn integer(&self) -> Option<i64> {
        match self {
            Self::Integer(integer) | Self::Default(Tree::Plain(Scalar::Integer(integer))) => Some(*integer),
            _ => None,
        }
    }
}

fn text_of(text: Text<'_>) -> &str {
    simdutf8::basic::from_utf8(text.bytes()).expect("it was checked as it was read")
}

fn token_of(tree: &Tree) -> Token<'_, Cursor<'_>> {
    match tree {
        Tree::Null => Token::Null,
        Tree::Plain(scalar) => Token::Scalar(*scalar),
        Tree::Text(text) => Token::Scalar(Scalar::Text(text)),
        Tree::Bytes(bytes) => Token::Scalar(Scalar::Bytes(bytes)),
        Tree::Array(elements) => Token::Array(Cursor::Tree(elements.iter())),
        Tree::Object(members) => Token::Object(Cursor::Tree(members.iter())),
    }
}

impl<'a> Input for Protobuf<'a> {
    type Node = Node<'a>;
    type Cursor = Cursor<'a>;

    #[inline]
    fn read(&mut self, node: Node<'a>) -> Result<Token<'_, Cursor<'a>>, Stop> {
        Ok(Token::Scalar(match node {
            Node::Boolean(boolean) => Scalar::Boolean(boolean),
            Node::Integer(integer) => Scalar::Integer(integer),
            Node::Unsigned(integer) => Scalar::Decimal(integer.into(), 0),
            Node::Float(float) => Scalar::Float(float),
            Node::Double(double) => Scalar::Double(double),
            Node::Instant(count, unit) => Scalar::Instant(count, unit),
            Node::Text(text) => Scalar::Text(text_of(text)),
            Node::Symbol(name) => Scalar::Text(name),
            Node::Bytes(bytes) => Scalar::Bytes(bytes),
            Node::List(first, end) => return Ok(Token::Array(Cursor::Items(first..end))),
            Node::Map(first, end) => return Ok(Token::Object(Cursor::Items(first..end))),
            Node::Message(message, first) => return Ok(Token::Object(Cursor::Fields(&message.fields, first))),
            Node::Default(tree) | Node::Tree(tree) => return Ok(token_of(tree)),
        }))
    }

    #[inline(always)]
    fn plain(&mut self, node: Node<'a>) -> Option<Plain<'_>> {
        node.plain()
    }

    fn member(&mut self, object: &mut Cursor<'a>) -> Result<Option<(&str, Node<'a>)>, Stop> {
        Ok(match object {
            Cursor::Fields(fields, at) => fields.split_off_first().map(|field| {
                *at += 1;
                (field.key.text(), self.nodes[*at - 1])
            }),
            Cursor::Items(places) => places.next().zip(places.next()).map(|(key, value)| match self.nodes[key] {
                Node::Text(key) => (text_of(key), self.nodes[value]),
                _ => unreachable!("a map's keys are text"),
            }),
            Cursor::Tree(members) => members.next().map(|member| (member.name(), Node::Tree(&member.value))),
        })
    }

    #[inline(always)]
    fn member_named(&mut self, object: &mut Cursor<'a>, key: &Key) -> Option<Node<'a>> {
        let Cursor::Fields(fields, at) = object else { return None };
        let (_, rest) = fields.split_first().filter(|(next, _)| next.key == *key)?;
        (*fields, *at) = (rest, *at + 1);
        Some(self.nodes[*at - 1])
    }

    fn element(&mut self, array: &mut Cursor<'a>) -> Result<Option<Node<'a>>, Stop> {
        Ok(match array {
            Cursor::Items(places) => places.next().map(|at| self.nodes[at]),
            Cursor::Tree(elements) => elements.next().map(|element| Node::Tree(&element.value)),
            Cursor::Fields(..) => unreachable!("a message is no array"),
        })
    }

    fn skip(&mut self, _node: Node<'a>) -> Result<(), Stop> {
        Ok(())
    }
}
