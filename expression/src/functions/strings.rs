//! Functions of strings. They count in characters, from 1.

use super::{ANY, Arguments, Function};
use crate::call::{Call, Computed, Output, Problem};
use crate::convert::cast;
use crate::error::Error;
use crate::node::Node;
use crate::types::Type;

pub const FUNCTIONS: &[Function] = &[
    (&["lower", "lcase"], 1..=1, |arguments| rewrite(arguments, push_lower)),
    (&["upper", "ucase"], 1..=1, |arguments| rewrite(arguments, push_upper)),
    (&["trim"], 1..=2, |arguments| trim(arguments, true, true)),
    (&["ltrim"], 1..=2, |arguments| trim(arguments, true, false)),
    (&["rtrim"], 1..=2, |arguments| trim(arguments, false, true)),
    (&["substr", "substring"], 2..=3, substring),
    (&["left"], 2..=2, |arguments| cut(arguments, left)),
    (&["right"], 2..=2, |arguments| cut(arguments, right)),
    (&["strpos", "instr"], 2..=2, position),
    (&["contains"], 2..=2, |arguments| test(arguments, |text, part| text.contains(part))),
    (&["starts_with", "prefix"], 2..=2, |arguments| test(arguments, |text, part| text.starts_with(part))),
    (&["ends_with", "suffix"], 2..=2, |arguments| test(arguments, |text, part| text.ends_with(part))),
    (&["replace"], 3..=3, replace),
    (&["split_part"], 3..=3, split_part),
    (&["lpad"], 3..=3, |arguments| pad(arguments, true)),
    (&["rpad"], 3..=3, |arguments| pad(arguments, false)),
    (&["||"], 2..=ANY, |arguments| {
        printed(arguments)?.give(Type::String, |call| join(call, call.arguments.len(), false))
    }),
    (&["concat"], 1..=ANY, |arguments| printed(arguments)?.give(Type::String, |call| join(call, 0, false))),
    (&["concat_ws"], 2..=ANY, |arguments| printed(arguments)?.give(Type::String, |call| join(call, 1, true))),
    (&["encode"], 1..=1, encode),
    (&["decode"], 1..=1, decode),
];

fn rewrite(arguments: Arguments, write: fn(&str, &mut Output) -> Result<(), Problem>) -> Result<Node, Error> {
    arguments.of(&[Type::String])?.give(Type::String, move |call| {
        let text = call[0].strings();
        call.write(|row, out| write(text(row), out))
    })
}

/// Each character becomes one character, whatever its neighbours.
pub fn lower_char(char: char) -> char {
    char.to_lowercase().next().unwrap_or(char)
}

fn upper_char(char: char) -> char {
    let mut upper = char.to_uppercase();
    match (char, upper.next(), upper.next()) {
        ('ß', ..) => 'ẞ',
        (_, Some(only), None) => only,
        _ => char,
    }
}

fn push_lower(text: &str, out: &mut Output) -> Result<(), Problem> {
    if !text.is_ascii() {
        return text.chars().try_for_each(|char| out.push_char(lower_char(char)));
    }
    out.push(text).map(|()| out.written().make_ascii_lowercase())
}

fn push_upper(text: &str, out: &mut Output) -> Result<(), Problem> {
    if !text.is_ascii() {
        return text.chars().try_for_each(|char| out.push_char(upper_char(char)));
    }
    out.push(text).map(|()| out.written().make_ascii_uppercase())
}

fn trim(mut arguments: Arguments, start: bool, end: bool) -> Result<Node, Error> {
    /// Unicode's spaces, which leave out tabs and line ends.
    const SPACES: &str = " \u{a0}\u{1680}\u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}\u{2007}\u{2008}\
                          \u{2009}\u{200a}\u{202f}\u{205f}\u{3000}";
    if arguments.nodes.len() == 1 {
        arguments.nodes.push(Node::string(arguments.place, SPACES));
    }
    arguments.of(&[Type::String])?.give(Type::String, move |call| {
        let (text, unwanted) = (call[0].strings(), call[1].strings());
        call.write(|row, out| {
            let is_unwanted = |char: char| unwanted(row).contains(char);
            let text = if start { text(row).trim_start_matches(is_unwanted) } else { text(row) };
            out.push(if end { text.trim_end_matches(is_unwanted) } else { text })
        })
    })
}

pub fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The characters from `start` up to `end`, counted from 0. Either may lie outside the text.
fn slice(text: &str, start: i64, end: i64) -> &str {
    let offset = |text: &str, chars: i64| {
        text.char_indices().nth(usize::try_from(chars).unwrap_or(0)).map_or(text.len(), |(offset, _)| offset)
    };
    let text = &text[..offset(text, end)];
    &text[offset(text, start)..]
}

/// A negative start counts from the end, and a negative length takes what lies before the start.
fn substring(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::String, Type::Long])?.give(Type::String, |call| {
        let (text, start) = (call[0].strings(), call[1].values::<i64>());
        let count = call.arguments.get(2).map(|count| count.values::<i64>());
        call.write(|row, out| {
            let start = if start(row) < 0 { length(text(row)) + start(row) } else { start(row) - 1 };
            let end = count.as_ref().map_or(i64::MAX, |count| start.saturating_add(count(row)));
            out.push(slice(text(row), start.min(end), start.max(end)))
        })
    })
}

fn cut(arguments: Arguments, part: fn(&str, i64) -> &str) -> Result<Node, Error> {
    arguments.of(&[Type::String, Type::Long])?.give(Type::String, move |call| {
        let (text, count) = (call[0].strings(), call[1].values());
        call.write(|row, out| out.push(part(text(row), count(row))))
    })
}

/// A negative count is of the characters to leave out.
fn left(text: &str, count: i64) -> &str {
    slice(text, 0, if count < 0 { length(text) + count } else { count })
}

fn right(text: &str, count: i64) -> &str {
    slice(text, if count < 0 { count.saturating_neg() } else { length(text) - count }, i64::MAX)
}

fn position(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::String])?.give(Type::Long, |call| {
        let (text, part) = (call[0].strings(), call[1].strings());
        call.map(|row| Ok(text(row).find(part(row)).map_or(0, |offset| length(&text(row)[..offset]) + 1)))
    })
}

fn test(arguments: Arguments, holds: fn(&str, &str) -> bool) -> Result<Node, Error> {
    arguments.of(&[Type::String])?.give(Type::Boolean, move |call| {
        let (text, part) = (call[0].strings(), call[1].strings());
        call.test(|row| Ok(holds(text(row), part(row))))
    })
}

fn replace(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::String])?.give(Type::String, |call| {
        let (text, old, new) = (call[0].strings(), call[1].strings(), call[2].strings());
        call.write(|row, out| match old(row) {
            "" => out.push(text(row)),
            old => push_joined(text(row).split(old), new(row), out),
        })
    })
}

fn push_joined<'a>(parts: impl Iterator<Item = &'a str>, separator: &str, out: &mut Output) -> Result<(), Problem> {
    for (index, part) in parts.enumerate() {
        if index > 0 {
            out.push(separator)?;
        }
        out.push(part)?;
    }
    Ok(())
}

/// An empty separator parts every character.
pub fn split<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    let parts = text.split(separator);
    let limit = if separator.is_empty() { text.chars().count().max(1) } else { usize::MAX };
    parts.skip(usize::from(separator.is_empty())).take(limit)
}

/// The index from 0 of a position that counts from 1, or back from -1, among `count` items.
pub fn index_at(position: i64, count: impl FnOnce() -> usize) -> Option<usize> {
    let distance = usize::try_from(position.unsigned_abs()).ok()?;
    if position < 0 { count().checked_sub(distance) } else { distance.checked_sub(1) }
}

fn split_part(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::String, Type::String, Type::Long])?.give(Type::String, |call| {
        let (text, separator, position) = (call[0].strings(), call[1].strings(), call[2].values());
        call.write(|row, out| {
            let parts = || split(text(row), separator(row));
            let index = index_at(position(row), || parts().count());
            out.push(index.and_then(|index| parts().nth(index)).unwrap_or_default())
        })
    })
}

fn pad(arguments: Arguments, at_start: bool) -> Result<Node, Error> {
    /// Characters that a string may be padded to. The length may come from a record.
    const PADDED_MAX: i64 = 4096;
    arguments.of(&[Type::String, Type::Long, Type::String])?.give(Type::String, move |call| {
        let (text, wanted, filler) = (call[0].strings(), call[1].values::<i64>(), call[2].strings());
        call.write(|row, out| {
            let text = slice(text(row), 0, wanted(row));
            let lacking = usize::try_from(wanted(row) - length(text)).unwrap_or(0);
            if lacking > 0 && filler(row).is_empty() {
                return Err("has nothing to pad with");
            }
            if lacking > 0 && wanted(row) > PADDED_MAX {
                return Err("pads to more than 4,096 characters");
            }
            let (before, after) = if at_start { ("", text) } else { (text, "") };
            out.push(before)?;
            filler(row).chars().cycle().take(lacking).try_for_each(|char| out.push_char(char))?;
            out.push(after)
        })
    })
}

/// Casts each argument to a string.
fn printed(arguments: Arguments) -> Result<Arguments, Error> {
    let nodes = arguments.nodes.into_iter().map(|node| {
        let place = node.place.clone();
        cast(node, &Type::String.arrow(), &place, false)
    });
    Ok(Arguments { nodes: nodes.collect::<Result<_, _>>()?, ..arguments })
}

/// A null among the first `required` arguments makes the result null, and any other is left out.
fn join(call: &Call, required: usize, has_separator: bool) -> Computed {
    let separator = call[0].strings();
    let parts = &call.arguments[usize::from(has_separator)..];
    let parts: Vec<_> = parts.iter().map(|part| (part.valid(call.rows), part.strings())).collect();
    call.write_rows(call.rows_with(&call.arguments[..required]), |row, out| {
        let present = parts.iter().filter(|(valid, _)| valid.value(row)).map(|(_, text)| text(row));
        push_joined(present, if has_separator { separator(row) } else { "" }, out)
    })
}

fn encode(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::String])?.give(Type::Binary, |call| arrow_cast::cast(&call[0].array, &Type::Binary.arrow()))
}

fn decode(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::Binary])?.give(Type::String, |call| {
        let bytes = call[0].bytes();
        call.write(|row, out| out.push(str::from_utf8(bytes(row)).map_err(|_| "is given bytes that are not UTF-8")?))
    })
}
