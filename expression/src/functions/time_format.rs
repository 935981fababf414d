//! Reads and writes a time by a format. DuckDB's specifiers are translated to jiff's once.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;

use super::calendar::{self, SECOND_MICROS};
use super::{ANY, Arguments, Function, Quoted};
use crate::error::Error;
use crate::node::{Node, Op};
use crate::types::Type;

pub const FUNCTIONS: &[Function] =
    &[(&["strftime"], 2..=2, strftime), (&["strptime", "try_strptime"], 2..=ANY, strptime)];

/// jiff has a specifier for each spelling of an offset, where `%z` reads them all.
const OFFSET_SPELLINGS: [&str; 3] = ["%:::z", "%z", "Z"];

/// A format's text and its specifiers, each as `translate` has it.
fn translated(format: &Quoted, translate: impl Fn(char) -> Option<&'static str>) -> Result<String, Error> {
    let mut text = String::new();
    let mut chars = format.text.chars().peekable();
    while let Some(char) = chars.next() {
        if char != '%' {
            text.push(char);
            continue;
        }
        let unpadded = chars.next_if_eq(&'-').map_or("", |_| "-");
        let letter = chars.next().ok_or_else(|| format.error("the format ends in `%`"))?;
        let is_shared = if unpadded.is_empty() { "aAbBdHIjmMpSyY%" } else { "dHIjmMSy" }.contains(letter);
        match translate(letter).filter(|_| unpadded.is_empty()) {
            Some(other) => text.push_str(other),
            None if is_shared => text.push_str(&format!("%{unpadded}{letter}")),
            None => return Err(format.error(format!("this function has no specifier `%{unpadded}{letter}`"))),
        }
    }
    Ok(text)
}

/// The specifiers that stand for several, or for a fraction that jiff reads alike.
fn shorthand(letter: char) -> Option<&'static str> {
    Some(match letter {
        'c' => "%Y-%m-%d %H:%M:%S",
        'x' | 'F' => "%Y-%m-%d",
        'X' | 'T' => "%H:%M:%S",
        'h' => "%b",
        _ => return None,
    })
}

fn strftime(mut arguments: Arguments) -> Result<Node, Error> {
    let format = translated(&arguments.take_quoted(1, "the format")?, |letter| match letter {
        'g' => Some("%3f"),
        'f' => Some("%6f"),
        'n' => Some("%9f"),
        'z' => Some("+00"),
        'G' => Some("%G"),
        'V' => Some("%V"),
        'U' => Some("%U"),
        'W' => Some("%W"),
        'u' => Some("%u"),
        'w' => Some("%w"),
        other => shorthand(other),
    })?;
    arguments.of(&[Type::Timestamp])?.give(Type::String, move |call| {
        let (micros, mut text) = (call[0].values(), String::new());
        call.write(|row, out| {
            text.clear();
            let time = BrokenDownTime::from(calendar::datetime_at(micros(row))?);
            time.format(&format, &mut text).map_err(|_| "cannot be written in its format")?;
            out.push(&text)
        })
    })
}

/// Tries each format in turn. The result is an instant if any of them reads a zone.
fn strptime(mut arguments: Arguments) -> Result<Node, Error> {
    let mut formats = Vec::new();
    let mut ty = Type::LocalTimestamp;
    while let Some(format) = arguments.take_quoted_if_given(1, "the format")? {
        for offset in OFFSET_SPELLINGS {
            let spelled = translated(&format, |letter| match letter {
                'g' | 'f' | 'n' => Some("%f"),
                'z' => Some(offset),
                'Z' => Some("%Q"),
                other => shorthand(other),
            })?;
            if formats.last() != Some(&spelled) {
                formats.push(spelled);
            }
        }
        if format.text.replace("%%", "").replace("%Z", "%z").contains("%z") {
            ty = Type::Timestamp;
        }
    }
    let is_lenient = arguments.name == "try_strptime";
    let mut node = arguments.of(&[Type::String])?.give(ty, move |call| {
        let text = call[0].strings();
        call.map(|row| {
            let text = text(row).trim_ascii();
            formats
                .iter()
                .find_map(|format| parse(format, text))
                .ok_or("is given a string that does not fit its format")
        })
    })?;
    if let Op::Call { lenient, .. } = &mut node.op {
        *lenient = is_lenient;
    }
    Ok(node)
}

/// What the format leaves out is taken from 1900-01-01 00:00:00.
fn parse(format: &str, text: &str) -> Option<i64> {
    let parts = BrokenDownTime::parse(format.trim_ascii(), text).ok()?;
    let date = Date::new(parts.year().unwrap_or(1900), parts.month().unwrap_or(1), parts.day().unwrap_or(1)).ok()?;
    let date = match parts.day_of_year() {
        Some(day) => date.with().day_of_year(day).build().ok()?,
        None => date,
    };
    let [hour, minute, second] = [parts.hour(), parts.minute(), parts.second()].map(Option::unwrap_or_default);
    let time = Time::new(hour, minute, second, parts.subsec_nanosecond().unwrap_or_default()).ok()?;
    let local = calendar::micros_of(date.to_datetime(time));
    match (parts.offset(), parts.iana_time_zone()) {
        (Some(offset), _) => Some(local - i64::from(offset.seconds()) * SECOND_MICROS),
        (None, Some(name)) => calendar::to_instant(local, &calendar::zone_named(name)?).ok(),
        (None, None) => Some(local),
    }
}
