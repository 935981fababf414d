//! Reads what `stoplog events --json` wrote, or what a JSON tool has made of it.

use anyhow::{Error, Result, anyhow};
use stoplog_model::format::export::{self, ImportError};
use stoplog_model::{Head, Record};

use crate::Fault;

pub struct Line {
    /// From 1, counting blank lines.
    pub number: u64,
    pub text: Vec<u8>,
}

/// Puts each event that a JSON tool has spread over several lines back on one. Such tools give the outermost braces
/// lines of their own.
pub(crate) fn one_event_a_line(mut lines: impl Iterator<Item = Result<Line>>) -> impl Iterator<Item = Result<Line>> {
    std::iter::from_fn(move || {
        let line = lines.next()?;
        Some(line.and_then(|first| if first.text == b"{" { join(first, &mut lines) } else { Ok(first) }))
    })
}

fn join(mut event: Line, lines: &mut impl Iterator<Item = Result<Line>>) -> Result<Line> {
    for line in lines {
        let text = line?.text;
        event.text.extend(&text);
        if text == b"}" {
            break;
        }
    }
    Ok(event)
}

/// The head that a line claims. If it claims none, that is reported where the line itself is imported.
pub(crate) fn head_of(line: &Line) -> Head {
    export::head_of(&String::from_utf8_lossy(&line.text)).unwrap_or_default()
}

/// Reads the event that follows `before`. `place` names the export.
pub(crate) fn import(line: &Line, before: Head, place: &str) -> Result<Record> {
    let at = |problem: &str| format!("{place}, line {}: {problem}", line.number);
    if line.number == 1 && line.text.starts_with(b"[") {
        return Err(anyhow!(at(
            "a JSON tool has made one list of the events; `jq -c '.[]'` puts each on a line again"
        )));
    }
    export::import(&String::from_utf8_lossy(&line.text), before).map_err(|error| match error {
        ImportError::Fault(problem) => Fault(at(&problem)).into(),
        rewritten @ ImportError::Rewritten(_) => Error::msg(at(&rewritten.to_string())),
    })
}
