//! What is wrong with an expression, and where.

use std::fmt;
use std::ops::Range;

use arrow_schema::ArrowError;

/// Bytes of an expression's text.
pub type Place = Range<usize>;

/// Characters that are shown before a mistake, and from its start on.
const SHOWN_CHARS_MAX: usize = 60;

/// A mistake in an expression. It is displayed as its message, then the line, then carets under the place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    message: String,
    place: Place,
    excerpt: String,
}

impl Error {
    pub(crate) fn new(place: &Place, message: impl Into<String>) -> Self {
        Self { message: message.into(), place: place.clone(), excerpt: String::new() }
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// The bytes of the text that are at fault.
    pub fn place(&self) -> Range<usize> {
        self.place.clone()
    }

    /// Adds the line of `text` that holds the place.
    pub(crate) fn within(self, text: &str) -> Self {
        let (before, rest) = text.split_at_checked(self.place.start).unwrap_or((text, ""));
        let before = before.rsplit('\n').next().unwrap_or_default();
        let hidden = before.chars().count().saturating_sub(SHOWN_CHARS_MAX);
        let mut line = String::from(if hidden > 0 { "..." } else { "" });
        line.extend(before.chars().skip(hidden));
        let indent = " ".repeat(line.chars().count());

        let rest = shortened(rest.lines().next().unwrap_or_default());
        let marked = rest.char_indices().take_while(|(at, _)| *at < self.place.len()).count();
        let carets = "^".repeat(marked.max(1));
        line.push_str(&rest);
        let line = line.replace(char::is_control, " ");
        Self { excerpt: format!("\n  {line}\n  {indent}{carets}"), ..self }
    }
}

/// The start of `text`, on one line.
pub fn shortened(text: &str) -> String {
    let start = text.chars().take(SHOWN_CHARS_MAX);
    let mut shown: String = start.map(|char| if char.is_control() { ' ' } else { char }).collect();
    if text.chars().nth(SHOWN_CHARS_MAX).is_some() {
        shown.push_str("...");
    }
    shown
}

impl fmt::Display for Error {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "{}{}", self.message, self.excerpt)
    }
}

impl std::error::Error for Error {}

/// Why a whole batch could not be evaluated. A fault of one row is a [`Failure`](crate::Failure) instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvaluateError(pub(crate) String);

impl From<ArrowError> for EvaluateError {
    fn from(error: ArrowError) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for EvaluateError {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "cannot evaluate an expression: {}", self.0)
    }
}

impl std::error::Error for EvaluateError {}
