//! Regular expressions, in RE2's syntax. A match takes time in proportion to the text.

use regex::{Regex, RegexBuilder};

use super::{Arguments, Function, Quoted};
use crate::error::Error;
use crate::node::Node;
use crate::types::Type;

pub const FUNCTIONS: &[Function] = &[
    (&["regexp_matches"], 2..=3, |arguments| matches(arguments, false)),
    (&["regexp_full_match"], 2..=3, |arguments| matches(arguments, true)),
    (&["regexp_extract"], 2..=4, extract),
    (&["regexp_replace"], 3..=4, replace),
];

/// Bytes in a compiled pattern.
const COMPILED_BYTES_MAX: usize = 1 << 20;

fn compile(pattern: &Quoted, options: Option<&Quoted>, allowed: &str, whole: bool) -> Result<Regex, Error> {
    if let Some(options) = options.filter(|options| options.text.chars().any(|option| !allowed.contains(option))) {
        return Err(options.error(format!("the options here are the letters `{allowed}`")));
    }
    let has = |option| options.is_some_and(|options| options.text.contains(option));
    let build = |text: &str| {
        let mut builder = RegexBuilder::new(text);
        builder.case_insensitive(has('i')).dot_matches_new_line(has('s')).size_limit(COMPILED_BYTES_MAX);
        builder.build().map_err(|error| {
            // Its last line says what is wrong, and those before it draw the pattern.
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            pattern.error(format!("this regular expression is not valid: {why}"))
        })
    };
    let text = with_ascii_classes(&pattern.text);
    // Built alone first, so that a stray bracket cannot pair with those that anchor it.
    let alone = build(&text)?;
    if whole { build(&format!(r"\A(?:{text})\z")) } else { Ok(alone) }
}

/// In RE2, `\d`, `\s`, `\w` and `\b` know only ASCII, and `\<` is a plain character.
fn with_ascii_classes(pattern: &str) -> String {
    let mut text = String::new();
    let mut chars = pattern.chars();
    while let Some(char) = chars.next() {
        let escaped = if char == '\\' { chars.next() } else { None };
        match escaped {
            Some('d') => text.push_str("[0-9]"),
            Some('D') => text.push_str("[^0-9]"),
            Some('s') => text.push_str(r"[\t\n\f\r\x20]"),
            Some('S') => text.push_str(r"[^\t\n\f\r\x20]"),
            Some('w') => text.push_str("[0-9A-Za-z_]"),
            Some('W') => text.push_str("[^0-9A-Za-z_]"),
            Some('b') => text.push_str(r"(?-u:\b)"),
            Some('B') => text.push_str(r"(?-u:\B)"),
            Some(plain @ ('<' | '>')) => text.push(plain),
            other => text.extend([char].into_iter().chain(other)),
        }
    }
    text
}

fn matches(mut arguments: Arguments, whole: bool) -> Result<Node, Error> {
    let options = arguments.take_quoted_if_given(2, "the options")?;
    let regex = compile(&arguments.take_quoted(1, "the pattern")?, options.as_ref(), "cis", whole)?;
    arguments.of(&[Type::String])?.give(Type::Boolean, move |call| {
        let text = call[0].strings();
        call.test(|row| Ok(regex.is_match(text(row))))
    })
}

/// Gives an empty string where nothing matches.
fn extract(mut arguments: Arguments) -> Result<Node, Error> {
    let options = arguments.take_quoted_if_given(3, "the options")?;
    let regex = compile(&arguments.take_quoted(1, "the pattern")?, options.as_ref(), "cis", false)?;
    let group = match arguments.nodes.split_off(1).first() {
        None => 0,
        Some(node) => {
            let group = node.literal_long().and_then(|group| usize::try_from(group).ok());
            let last = regex.captures_len() - 1;
            let unknown =
                || node.error(format!("expected the number of one of the pattern's groups, from 0 to {last}"));
            group.filter(|group| *group <= last).ok_or_else(unknown)?
        }
    };
    arguments.of(&[Type::String])?.give(Type::String, move |call| {
        let (text, mut groups) = (call[0].strings(), regex.capture_locations());
        call.write(|row, out| {
            let found = regex.captures_read(&mut groups, text(row)).and_then(|_| groups.get(group));
            out.push(found.map_or("", |(start, end)| &text(row)[start..end]))
        })
    })
}

/// A part of a replacement.
enum Piece {
    Char(char),
    Group(usize),
}

/// `\1` stands for a group, and `\\` for a backslash.
fn pieces(replacement: &Quoted, regex: &Regex) -> Result<Vec<Piece>, Error> {
    let mut pieces = Vec::new();
    let mut chars = replacement.text.chars();
    while let Some(char) = chars.next() {
        let escaped = if char == '\\' { chars.next() } else { Some('\\') };
        let group = escaped.and_then(|digit| digit.to_digit(10)).map(|group| group as usize);
        pieces.push(match group {
            Some(group) if group < regex.captures_len() => Piece::Group(group),
            _ if escaped == Some('\\') => Piece::Char(char),
            _ => return Err(replacement.error("after a backslash, expected another, or the number of a group")),
        });
    }
    Ok(pieces)
}

/// Replaces the first match, or with the option `g` every match.
fn replace(mut arguments: Arguments) -> Result<Node, Error> {
    let options = arguments.take_quoted_if_given(3, "the options")?;
    let replacement = arguments.take_quoted(2, "the replacement")?;
    let regex = compile(&arguments.take_quoted(1, "the pattern")?, options.as_ref(), "cgis", false)?;
    let pieces = pieces(&replacement, &regex)?;
    let limit = if options.is_some_and(|options| options.text.contains('g')) { usize::MAX } else { 1 };
    arguments.of(&[Type::String])?.give(Type::String, move |call| {
        let text = call[0].strings();
        call.write(|row, out| {
            let mut copied = 0;
            for groups in regex.captures_iter(text(row)).take(limit) {
                out.push(&text(row)[copied..groups.get_match().start()])?;
                copied = groups.get_match().end();
                pieces.iter().try_for_each(|piece| match piece {
                    Piece::Char(char) => out.push_char(*char),
                    Piece::Group(group) => out.push(groups.get(*group).map_or("", |found| found.as_str())),
                })?;
            }
            out.push(&text(row)[copied..])
        })
    })
}
