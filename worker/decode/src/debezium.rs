//! Debezium's envelope, in any format, and what it sends in place of a value that it does not have.

use crate::input::{Input, Plain, Scalar, Stop, Token, bad};

/// Postgres leaves a large value out of its log if an update has not changed it. Debezium then sends this, or what
/// stands for it in the value's type.
const PLACEHOLDER: &str = "__debezium_unavailable_value";
const PLACEHOLDER_IN_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const PLACEHOLDER_AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
const PLACEHOLDER_AS_HSTORE: &str = r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#;

/// The headers that hold the other key of a row whose key has changed.
pub const KEY_HEADERS: [&[u8]; 2] = [b"__debezium.oldkey", b"__debezium.newkey"];

/// A record with no `op` and one of these marks a transaction's end or a change of schema.
const METADATA_KEYS: [&str; 3] = ["event_count", "ddl", "tableChanges"];

/// One with no `op` and only these is a heartbeat.
const HEARTBEAT_KEYS: [&str; 3] = ["ts_ms", "ts_us", "ts_ns"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    /// A row of a snapshot.
    Read,
    Create,
    Update,
    Delete,
    Truncate,
}

#[derive(Clone, Copy)]
pub struct Change<Node> {
    pub op: Op,
    pub envelope: Node,
    /// The row after the change, or before a delete. A truncate has none, and a delete may not.
    pub row: Option<Node>,
    pub before: Option<Node>,
}

impl Op {
    pub fn letter(self) -> &'static str {
        match self {
            Self::Read => "r",
            Self::Create => "c",
            Self::Update => "u",
            Self::Delete => "d",
            Self::Truncate => "t",
        }
    }
}

/// Checks that the record is well formed. None if it changes no row, as a heartbeat or a message.
pub fn open<I: Input>(input: &mut I, envelope: I::Node) -> Result<Option<Change<I::Node>>, Stop> {
    let foreign = || bad("the record is not Debezium's envelope, which has `op`, `before` and `after`");
    let Token::Object(mut object) = input.read(envelope)? else { return Err(foreign()) };
    let (mut op, mut before, mut after) = (None, None, None);
    let (mut is_metadata, mut is_heartbeat) = (false, None);
    while let Some((key, member)) = input.member(&mut object)? {
        match key {
            "op" => op = Some(member),
            "before" => before = Some(member),
            "after" => after = Some(member),
            _ => is_metadata |= METADATA_KEYS.contains(&key),
        }
        is_heartbeat = Some(is_heartbeat.unwrap_or(true) && HEARTBEAT_KEYS.contains(&key));
        input.skip(member)?;
    }
    input.finish()?;
    let Some(op) = op else {
        return if is_metadata || is_heartbeat == Some(true) { Ok(None) } else { Err(foreign()) };
    };
    let (op, row) = match input.read(op)? {
        Token::Scalar(Scalar::Text("r")) => (Op::Read, after),
        Token::Scalar(Scalar::Text("c")) => (Op::Create, after),
        Token::Scalar(Scalar::Text("u")) => (Op::Update, after),
        Token::Scalar(Scalar::Text("d")) => (Op::Delete, before),
        Token::Scalar(Scalar::Text("t")) => (Op::Truncate, None),
        Token::Scalar(Scalar::Text("m")) => return Ok(None),
        _ => return Err(bad("the record's `op` is none of Debezium's: r, c, u, d, t and m")),
    };
    let row = row.filter(|row| !matches!(input.read(*row), Ok(Token::Null)));
    if row.is_none() && !matches!(op, Op::Delete | Op::Truncate) {
        return Err(bad("the record's `after` is null, though it deletes nothing"));
    }
    Ok(Some(Change { op, envelope, row, before }))
}

/// The keys of the row's members whose values are unavailable.
pub fn unavailable_members<I: Input>(input: &mut I, row: I::Node) -> Result<Vec<String>, Stop> {
    let mut keys = Vec::new();
    if !has_placeholder(input, row)? {
        return Ok(keys);
    }
    let Token::Object(mut object) = input.read(row)? else { return Ok(keys) };
    let mut key = String::new();
    while let Some((name, member)) = input.member(&mut object)? {
        name.clone_into(&mut key);
        if is_placeholder(input, member).unwrap_or(false) {
            keys.push(key.clone());
        }
        input.skip(member)?;
    }
    Ok(keys)
}

/// Few rows have one, and saying so needs no copy of their keys.
fn has_placeholder<I: Input>(input: &mut I, row: I::Node) -> Result<bool, Stop> {
    let Token::Object(mut object) = input.read(row)? else { return Ok(false) };
    while let Some((_, member)) = input.member(&mut object)? {
        match input.plain(member) {
            Some(Plain::Text(text)) if is_placeholder_text(text.bytes()) => return Ok(true),
            Some(_) => continue,
            None => {}
        }
        if is_placeholder(input, member).unwrap_or(false) {
            return Ok(true);
        }
        input.skip(member)?;
    }
    Ok(false)
}

#[inline]
pub fn is_placeholder_text(text: &[u8]) -> bool {
    [PLACEHOLDER, PLACEHOLDER_IN_BASE64, PLACEHOLDER_AS_UUID, PLACEHOLDER_AS_HSTORE].map(str::as_bytes).contains(&text)
}

/// It may be left half read.
fn is_placeholder<I: Input>(input: &mut I, node: I::Node) -> Result<bool, Stop> {
    Ok(match input.read(node)? {
        Token::Null => false,
        Token::Scalar(scalar) => is_lone_placeholder(scalar),
        Token::Object(mut object) => input.member(&mut object)?.is_some_and(|(key, _)| key == PLACEHOLDER),
        // It is the one element, or else each element is one of its bytes.
        Token::Array(mut array) => {
            for (position, byte) in PLACEHOLDER.bytes().enumerate() {
                let Some(element) = input.element(&mut array)? else { return Ok(false) };
                let Token::Scalar(scalar) = input.read(element)? else { return Ok(false) };
                if position == 0 && is_lone_placeholder(scalar) {
                    break;
                }
                if whole_number(scalar) != Some(byte.into()) {
                    return Ok(false);
                }
            }
            input.element(&mut array)?.is_none()
        }
    })
}

fn is_lone_placeholder(scalar: Scalar) -> bool {
    match scalar {
        Scalar::Text(text) => is_placeholder_text(text.as_bytes()),
        Scalar::Bytes(bytes) => bytes == PLACEHOLDER.as_bytes(),
        _ => false,
    }
}

fn whole_number(scalar: Scalar) -> Option<i64> {
    if let Scalar::Counted(count, _) = scalar { Some(count) } else { crate::number::long(scalar) }
}
