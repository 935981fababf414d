//! `like` and `ilike`. Arrow's kernels take a backslash for an escape, and compile a pattern again for each batch.

use std::borrow::Cow;

use super::strings::lower_char;
use super::{Arguments, Function};
use crate::call::Problem;
use crate::error::Error;
use crate::node::Node;
use crate::types::Type;

pub const FUNCTIONS: &[Function] =
    &[(&["like"], 2..=3, |arguments| like(arguments, false)), (&["ilike"], 2..=3, |arguments| like(arguments, true))];

fn like(mut arguments: Arguments, any_case: bool) -> Result<Node, Error> {
    let escape = match arguments.take_quoted_if_given(2, "the escape character")? {
        Some(escape) if escape.text.chars().count() > 1 => return Err(escape.error("expected one character")),
        escape => escape.and_then(|escape| escape.text.chars().next()),
    };
    let arguments = arguments.of(&[Type::String])?;
    let given = &arguments.nodes[1];
    let constant = given.literal_string().map(|pattern| Pattern::new(pattern, escape, any_case)).transpose();
    let constant = constant.map_err(|problem| given.error(format!("this {problem}")))?;
    arguments.give(Type::Boolean, move |call| {
        let (text, pattern) = (call[0].strings(), call[1].strings());
        call.test(|row| {
            let text: Cow<str> = if any_case { text(row).chars().map(lower_char).collect() } else { text(row).into() };
            Ok(match &constant {
                Some(constant) => constant.matches(&text),
                None => Pattern::new(pattern(row), escape, any_case)?.matches(&text),
            })
        })
    })
}

/// The runs between a pattern's `%` signs. There is at least one.
struct Pattern(Vec<Run>);

/// The texts between a run's `_` signs. There is at least one.
struct Run(Vec<String>);

impl Pattern {
    fn new(pattern: &str, escape: Option<char>, any_case: bool) -> Result<Self, Problem> {
        let (mut runs, mut texts, mut text) = (Vec::new(), Vec::new(), String::new());
        let folded = |char| if any_case { lower_char(char) } else { char };
        let mut chars = pattern.chars();
        while let Some(char) = chars.next() {
            match char {
                _ if Some(char) == escape => text.push(folded(chars.next().ok_or("ends in its escape character")?)),
                '_' | '%' => texts.push(std::mem::take(&mut text)),
                _ => text.push(folded(char)),
            }
            if char == '%' && escape != Some('%') {
                runs.push(Run(std::mem::take(&mut texts)));
            }
        }
        texts.push(text);
        runs.push(Run(texts));
        Ok(Self(runs))
    }

    /// The first run must start the text and the last must end it. Each other is taken where it first fits.
    fn matches(&self, text: &str) -> bool {
        match self.0.as_slice() {
            [first, middle @ .., last] => {
                let between = first.strip_start(text).and_then(|rest| last.strip_end(rest));
                between.and_then(|between| middle.iter().try_fold(between, |rest, run| run.skip_past(rest))).is_some()
            }
            only => only[0].strip_start(text) == Some(""),
        }
    }
}

impl Run {
    fn strip_start<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.0[1..].iter().try_fold(text.strip_prefix(&self.0[0])?, |rest, part| {
            rest.strip_prefix(|_: char| true)?.strip_prefix(part)
        })
    }

    fn strip_end<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest =
            self.0[1..].iter().try_rfold(text, |rest, part| rest.strip_suffix(part)?.strip_suffix(|_: char| true));
        rest?.strip_suffix(&self.0[0])
    }

    /// What follows its first match.
    fn skip_past<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        loop {
            text = &text[text.find(&self.0[0])?..];
            if let Some(rest) = self.strip_start(text) {
                return Some(rest);
            }
            text = text.strip_prefix(|_: char| true)?;
        }
    }
}
