//! What people read: lines and tables on standard output, notes on standard error.
//!
//! Topics, errors and records hold other people's text, so every control character is escaped on the way out.

pub mod failure;
pub mod progress;
mod reader_catalog;
mod reader_store;
pub mod readers;

use std::fmt::Display;
use std::io::{ErrorKind, Write, stderr, stdout};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, Table};
use stoplog_model::Period;
pub use stoplog_model::wording::{count, counted, list, shorten};

const ABSENT: &str = "-";

static CLOSED: AtomicBool = AtomicBool::new(false);

/// A reader that has gone away is no error: `apply DIR | head -1` must still apply every file.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut out = stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => CLOSED.store(true, Ordering::Relaxed),
        other => other.context("cannot write to standard output")?,
    }
    Ok(())
}

/// Whether nobody reads standard output any more, which ends a command that only streams.
pub fn is_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

pub fn print(page: &Page) -> Result<()> {
    write(page.0.as_bytes())
}

pub fn say(line: impl Display) -> Result<()> {
    print(&Page::of(line))
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    write(format!("{}\n", serde_json::to_string(value)?).as_bytes())
}

pub fn note(line: impl Display) {
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(stderr(), "{}", escape(&line.to_string()));
}

/// Spells out the characters that move a terminal's cursor, or reorder what it shows.
pub fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Text that is safe to show.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn of(line: impl Display) -> Self {
        let mut page = Self::default();
        page.line(line);
        page
    }

    pub fn line(&mut self, line: impl Display) -> &mut Self {
        self.0 += &escape(&line.to_string());
        self.0.push('\n');
        self
    }

    /// Starts a paragraph, unless one has just been started.
    pub fn gap(&mut self) -> &mut Self {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
        self
    }

    /// Labels and their values. Those without a value are left out.
    pub fn facts<'a>(&mut self, facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> &mut Self {
        let facts: Vec<_> = facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect();
        let width = facts.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        for (label, value) in facts {
            self.line(format!("{label:width$}  {value}"));
        }
        self
    }

    /// A table as a paragraph of its own, or nothing where there are no rows. Numbers are aligned right.
    pub fn table<Row: AsRef<[String]>>(&mut self, header: &[&str], rows: impl IntoIterator<Item = Row>) -> &mut Self {
        let rows: Vec<Row> = rows.into_iter().collect();
        if rows.is_empty() {
            return self;
        }
        let mut table = Table::new();
        table.load_preset(NOTHING).set_header(header.iter().map(|title| escape(title)));
        table.add_rows(rows.iter().map(|row| row.as_ref().iter().map(|cell| escape(cell))));
        for (index, column) in table.column_iter_mut().enumerate() {
            let mut cells = rows.iter().filter_map(|row| row.as_ref().get(index)).filter(|cell| *cell != ABSENT);
            let is_number = |cell: &String| cell.replace(',', "").parse::<f64>().is_ok();
            if cells.next().is_some_and(is_number) && cells.all(is_number) {
                column.set_cell_alignment(CellAlignment::Right);
            }
            column.set_padding((0, 2));
        }
        self.gap().0 += &(table.trim_fmt() + "\n");
        self
    }

    /// A table, or `otherwise` where there are no rows.
    pub fn listing<Row: AsRef<[String]>>(
        header: &[&str],
        rows: impl IntoIterator<Item = Row>,
        otherwise: impl Display,
    ) -> Self {
        let mut page = Self::default();
        if page.table(header, rows).0.is_empty() { Self::of(otherwise) } else { page }
    }
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| ABSENT.into(), |value| value.to_string())
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// To the second: `2m 5s`.
pub fn seconds(seconds: f64) -> String {
    Period(Duration::from_secs(seconds.round() as u64)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_steer_the_terminal_or_forge_a_row() {
        let page = Page::listing(&["N", "TEXT"], [[count(1_002_003), "é\x1b[2J\n\u{9b}\u{202e}".into()]], "");
        assert_eq!(page.0, "        N  TEXT\n1,002,003  é\\u{1b}[2J\\n\\u{9b}\\u{202e}\n");
    }
}
