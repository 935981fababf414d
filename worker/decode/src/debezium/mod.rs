//! Debezium's envelope, in any format.

mod placeholder;

pub use self::placeholder::{is_placeholder_text, unavailable_members};
use crate::input::{Input, Scalar, Stop, Token, bad};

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
    let not_envelope = || bad("the record is not Debezium's envelope, which has `op`, `before` and `after`");
    let Token::Object(mut object) = input.read(envelope)? else { return Err(not_envelope()) };
    let (mut op, mut before, mut after) = (None, None, None);
    let (mut is_metadata, mut has_members, mut has_only_times) = (false, false, true);
    while let Some((key, member)) = input.member(&mut object)? {
        match key {
            "op" => op = Some(member),
            "before" => before = Some(member),
            "after" => after = Some(member),
            _ => is_metadata |= METADATA_KEYS.contains(&key),
        }
        has_members = true;
        has_only_times = has_only_times && HEARTBEAT_KEYS.contains(&key);
        input.skip(member)?;
    }
    input.finish()?;
    let Some(op) = op else {
        let is_heartbeat = has_members && has_only_times;
        return if is_metadata || is_heartbeat { Ok(None) } else { Err(not_envelope()) };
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
