//! Follows one path into a record, where `routes` follows all of a table's at once.

use crate::input::{Input, Stop, Token};
use crate::routes::index_in;

/// The value that `path` leads to from `node`, if it leads anywhere. The record must be well formed.
#[inline]
pub fn find<I: Input>(input: &mut I, mut node: I::Node, path: &[String]) -> Result<Option<I::Node>, Stop> {
    for key in path {
        let Some(inner) = child(input, node, key)? else { return Ok(None) };
        node = inner;
    }
    Ok(Some(node))
}

/// Of a repeated key, the last counts. The name of an Avro union's branch may be in a path or left out.
fn child<I: Input>(input: &mut I, node: I::Node, key: &str) -> Result<Option<I::Node>, Stop> {
    match input.read(node)? {
        Token::Object(mut object) => {
            let (mut found, mut last) = (None, None);
            while let Some((name, member)) = input.member(&mut object)? {
                last = Some(member);
                if name == key {
                    found = Some(member);
                }
                input.skip(member)?;
            }
            match (input.branches(&object).filter(|_| found.is_none()), last) {
                (Some(union), Some(branch)) if union.several && !union.has(key) => child(input, branch, key),
                (Some(union), _) if !union.several && union.has(key) => Ok(Some(node)),
                _ => Ok(found),
            }
        }
        Token::Array(mut array) => {
            let Some(index) = index_in(key) else { return Ok(None) };
            let elements = elements(input, &mut array, usize::MAX)?;
            let position = if index < 0 { index + elements.len() as i64 } else { index };
            Ok(usize::try_from(position).ok().and_then(|position| elements.get(position).copied()))
        }
        Token::Null | Token::Scalar(_) => Ok(None),
    }
}

/// The first elements of an array, up to `limit`.
pub fn elements<I: Input>(input: &mut I, array: &mut I::Cursor, limit: usize) -> Result<Vec<I::Node>, Stop> {
    let mut elements = Vec::new();
    while elements.len() < limit
        && let Some(element) = input.element(array)?
    {
        input.skip(element)?;
        elements.push(element);
    }
    Ok(elements)
}
