//! Finds where a part of an expression is in the text.
//!
//! The parser gives places only for names and values. Keywords and brackets are added from the tokens around those.

use sqlparser::ast::Spanned;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use crate::error::Place;

/// The parser finds a part's place by recursion, so it is not asked where the tree may be very deep.
const SPANNED_TOKENS_MAX: usize = 512;

pub struct Places {
    /// For each line, the offset of each character.
    lines: Vec<Vec<usize>>,
    length: usize,
    /// Without spaces and comments.
    tokens: Vec<(Place, Token)>,
}

impl Places {
    pub fn new(text: &str) -> Self {
        let mut lines = Vec::new();
        let mut start = 0;
        for line in text.split_inclusive('\n') {
            lines.push(line.char_indices().map(|(offset, _)| start + offset).collect());
            start += line.len();
        }
        Self { lines, length: text.len(), tokens: Vec::new() }
    }

    pub fn set_tokens(&mut self, tokens: &[TokenWithSpan]) {
        let visible = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
        self.tokens = visible.map(|token| (self.of(token.span), token.token.clone())).collect();
    }

    fn offset(&self, location: Location) -> usize {
        let index = |counted_from_one: u64| usize::try_from(counted_from_one).ok()?.checked_sub(1);
        let found = || self.lines.get(index(location.line)?)?.get(index(location.column)?).copied();
        found().unwrap_or(self.length)
    }

    pub fn of(&self, span: Span) -> Place {
        if span == Span::empty() { self.all() } else { self.offset(span.start)..self.offset(span.end) }
    }

    /// For a part whose depth is not yet checked.
    pub fn of_part(&self, part: &impl Spanned) -> Place {
        if self.tokens.len() > SPANNED_TOKENS_MAX { self.all() } else { self.of(part.span()) }
    }

    pub fn all(&self) -> Place {
        0..self.length
    }

    pub fn end(&self) -> Place {
        self.length..self.length
    }

    pub fn token_at(&self, location: Location) -> Place {
        let start = self.offset(location);
        self.and_next(&(start..start), 1)
    }

    fn before(&self, place: &Place) -> impl Iterator<Item = &(Place, Token)> {
        self.tokens[..self.tokens.partition_point(|(token, _)| token.start < place.start)].iter().rev()
    }

    fn after(&self, place: &Place) -> impl Iterator<Item = &(Place, Token)> {
        self.tokens[self.tokens.partition_point(|(token, _)| token.start < place.end)..].iter()
    }

    /// The token before it.
    pub fn previous(&self, place: &Place) -> Place {
        self.before(place).next().map_or(place, |(token, _)| token).clone()
    }

    /// With the token before it.
    pub fn and_previous(&self, place: &Place) -> Place {
        self.previous(place).start..place.end
    }

    /// With `count` tokens after it.
    pub fn and_next(&self, place: &Place, count: usize) -> Place {
        place.start..self.after(place).take(count).last().map_or(place.end, |(token, _)| token.end)
    }

    /// With the brackets that follow it at once, if any do.
    pub fn and_next_brackets(&self, place: &Place) -> Place {
        match self.after(place).next() {
            Some((open, Token::LParen)) => place.start..self.and_brackets(&(open.end..open.end)).end,
            _ => place.clone(),
        }
    }

    /// With the nearest brackets around it, and all that they hold.
    pub fn and_brackets(&self, place: &Place) -> Place {
        let open = first_unmatched(self.before(place), 1).map_or(place.start, |token| token.start);
        let close = first_unmatched(self.after(place), -1).map_or(place.end, |token| token.end);
        open..close
    }
}

/// The first bracket that has no partner among the tokens before it: an opening one for 1, a closing one for -1.
fn first_unmatched<'a>(mut tokens: impl Iterator<Item = &'a (Place, Token)>, wanted: isize) -> Option<&'a Place> {
    let mut depth = 0;
    let found = tokens.find(|(_, token)| {
        depth += match token {
            Token::LParen | Token::LBracket => 1,
            Token::RParen | Token::RBracket => -1,
            _ => 0,
        };
        depth == wanted
    });
    found.map(|(place, _)| place)
}
