//! What Debezium sends in place of a value that it does not have.

use crate::input::{Input, Plain, Scalar, Stop, Token};

/// Postgres leaves a large value out of its log if an update has not changed it. Debezium then sends this, or what
/// stands for it in the value's type.
const PLACEHOLDER: &str = "__debezium_unavailable_value";
const PLACEHOLDER_IN_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const PLACEHOLDER_AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
const PLACEHOLDER_AS_HSTORE: &str = r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#;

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
        if consume_member(input, member)? {
            keys.push(key.clone());
        }
    }
    Ok(keys)
}

/// A quicker first pass, which copies no key. Few rows have a placeholder.
fn has_placeholder<I: Input>(input: &mut I, row: I::Node) -> Result<bool, Stop> {
    let Token::Object(mut object) = input.read(row)? else { return Ok(false) };
    while let Some((_, member)) = input.member(&mut object)? {
        if consume_member(input, member)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Consumes a member's value, and returns whether it is a placeholder.
#[inline(always)]
fn consume_member<I: Input>(input: &mut I, member: I::Node) -> Result<bool, Stop> {
    match input.plain(member) {
        Some(Plain::Text(text)) => return Ok(is_placeholder_text(text.bytes())),
        Some(_) => return Ok(false),
        None => {}
    }
    let is_found = is_placeholder(input, member).unwrap_or(false);
    input.skip(member)?;
    Ok(is_found)
}

#[inline]
pub fn is_placeholder_text(text: &[u8]) -> bool {
    [PLACEHOLDER, PLACEHOLDER_IN_BASE64, PLACEHOLDER_AS_UUID, PLACEHOLDER_AS_HSTORE].map(str::as_bytes).contains(&text)
}

/// The value may be left half read.
fn is_placeholder<I: Input>(input: &mut I, node: I::Node) -> Result<bool, Stop> {
    Ok(match input.read(node)? {
        Token::Null => false,
        Token::Scalar(scalar) => is_lone_placeholder(scalar),
        Token::Object(mut object) => input.member(&mut object)?.is_some_and(|(key, _)| key == PLACEHOLDER),
        // The placeholder is the only element, or else each element is one of its bytes.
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
