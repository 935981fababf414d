//! Any value as JSON text, for `json` columns and `_rescued`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::input::{Input, Scalar, Stop, Token, bad, too_deep};
use crate::rules::{ROW_BYTES_FREE, ROW_BYTES_PER_BYTE};
use crate::{DEPTH_MAX, ROW_BYTES_MAX, number, time};

pub fn too_large() -> Stop {
    let (free, most) = (ROW_BYTES_FREE >> 20, ROW_BYTES_MAX >> 20);
    bad(format!(
        "the record would be too large as a row: the limit is {free} MiB plus {ROW_BYTES_PER_BYTE} times its size, \
         up to {most} MiB"
    ))
}

/// Appends the value to `out`, unless that takes more than `room` bytes.
pub fn render<I: Input>(input: &mut I, node: I::Node, out: &mut Vec<u8>, room: usize) -> Result<(), Stop> {
    match input.verbatim(node) {
        Some(json) => out.extend(json.as_bytes()),
        None => value(input, node, out, out.len() + room, 0)?,
    }
    Ok(())
}

pub fn quote(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector takes any write");
}

fn value<I: Input>(input: &mut I, node: I::Node, out: &mut Vec<u8>, limit: usize, depth: usize) -> Result<(), Stop> {
    if depth > DEPTH_MAX {
        return Err(too_deep());
    }
    let start = out.len();
    let separate = |out: &mut Vec<u8>| out.extend((out.len() > start + 1).then_some(b','));
    match input.read(node)? {
        Token::Null => out.extend(b"null"),
        Token::Scalar(found) => scalar(found, out),
        Token::Array(mut array) => {
            out.push(b'[');
            while let Some(element) = input.element(&mut array)? {
                separate(out);
                value(input, element, out, limit, depth + 1)?;
            }
            out.push(b']');
        }
        Token::Object(mut object) => {
            out.push(b'{');
            while let Some((key, member)) = input.member(&mut object)? {
                separate(out);
                quote(key, out);
                out.push(b':');
                value(input, member, out, limit, depth + 1)?;
            }
            out.push(b'}');
        }
    }
    if out.len() > limit { Err(too_large()) } else { Ok(()) }
}

fn scalar(scalar: Scalar, out: &mut Vec<u8>) {
    match scalar {
        Scalar::Boolean(boolean) => out.extend(if boolean { "true" } else { "false" }.as_bytes()),
        Scalar::Text(text) => quote(text, out),
        Scalar::Bytes(bytes) => quote(&BASE64_STANDARD.encode(bytes), out),
        Scalar::Date(_) | Scalar::Instant(..) if let Some(text) = time::spell(scalar) => quote(&text, out),
        Scalar::Date(days) => out.extend(days.to_string().as_bytes()),
        Scalar::Instant(count, _) => out.extend(count.to_string().as_bytes()),
        number => match number::spell(number).unwrap_or_default() {
            finite if finite.ends_with(|last: char| last.is_ascii_digit()) => out.extend(finite.as_bytes()),
            // JSON has no NaN or infinity.
            word => quote(&word, out),
        },
    }
}
