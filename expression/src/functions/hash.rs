//! Hashes that mask a value, in hexadecimal.

use ring::{digest, hmac};

use super::{Arguments, Function};
use crate::call::{Output, Problem};
use crate::error::Error;
use crate::node::Node;
use crate::types::Type;

pub const KEYED_HASH: &str = "hmac";

/// The functions whose arguments count as masked.
pub const HASHES: [&str; 2] = ["sha256", KEYED_HASH];

pub const FUNCTIONS: &[Function] =
    &[(&["sha256"], 1..=1, sha256), (&[KEYED_HASH], 1..=1, keyed), (&["hex"], 1..=1, to_hex)];

fn sha256(arguments: Arguments) -> Result<Node, Error> {
    of_bytes(arguments, |bytes, out| push_hex(digest::digest(&digest::SHA256, bytes).as_ref(), out))
}

/// A program that was checked without the key refuses to be evaluated.
fn keyed(arguments: Arguments) -> Result<Node, Error> {
    let key = arguments.hash_key.map(|key| hmac::Key::new(hmac::HMAC_SHA256, key));
    of_bytes(arguments, move |bytes, out| push_hex(hmac::sign(key.as_ref().ok_or("has no key")?, bytes).as_ref(), out))
}

fn to_hex(arguments: Arguments) -> Result<Node, Error> {
    of_bytes(arguments, |bytes, out| push_hex(bytes, out).map(|()| out.written().make_ascii_uppercase()))
}

fn of_bytes(
    arguments: Arguments,
    write: impl Fn(&[u8], &mut Output) -> Result<(), Problem> + Send + Sync + 'static,
) -> Result<Node, Error> {
    let ty = if arguments.nodes[0].ty == Type::Binary { Type::Binary } else { Type::String };
    arguments.of(&[ty])?.give(Type::String, move |call| {
        let bytes = call[0].bytes();
        call.write(|row, out| write(bytes(row), out))
    })
}

fn push_hex(bytes: &[u8], out: &mut Output) -> Result<(), Problem> {
    out.push(hex::encode(bytes))
}
