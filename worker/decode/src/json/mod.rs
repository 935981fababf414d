//! JSON as an `Input`. Punctuation, predicted keys, plain strings and small numbers are recognised in place,
//! since they are nearly all of a record. jiter reads everything else.

mod columnwise;
mod cursor;
mod numbers;

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};

pub use self::columnwise::fill_run;
use self::numbers::small_number;
use crate::input::{Input, Key, Plain, Scalar, Stop, Token, bad};
use crate::text::{Text, unescaped_length};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Buffers for unescaping, kept from one record to the next.
#[derive(Default)]
pub struct Scratch {
    tape: Vec<u8>,
    text: String,
}

pub struct Json<'a> {
    text: &'a str,
    at: usize,
    /// Bytes of the record that precede `text`.
    header: usize,
    scratch: &'a mut Scratch,
}

/// Whether a comma must come before the next member or element.
pub struct Started(bool);

impl<'a> Json<'a> {
    /// The input, and its top value.
    pub fn open(record: &'a [u8], header: usize, scratch: &'a mut Scratch) -> Result<(Self, usize), Stop> {
        let body = &record[header..];
        let text = simdutf8::basic::from_utf8(body)
            .or_else(|_| str::from_utf8(body))
            .map_err(|error| bad(format!("not JSON: invalid UTF-8 at byte {}", header + error.valid_up_to())))?;
        let top = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len_utf8() } else { 0 };
        Ok((Self { text, at: top, header, scratch }, top))
    }

    /// Consumes a value, and gives its bytes' place in the record.
    pub fn skip_to_measure(&mut self, node: usize) -> Result<Range<usize>, Stop> {
        self.at = node;
        self.peek();
        let start = self.at;
        self.skip(start)?;
        Ok(self.header + start..self.header + self.at)
    }

    /// Consumes a value if it is spelled just as this object is.
    pub fn skip_if_spelled(&mut self, node: usize, object: &[u8]) -> bool {
        self.at = node;
        self.peek();
        let is_same = self.rest().starts_with(object);
        self.at += if is_same { object.len() } else { 0 };
        is_same
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[cold]
    fn expected(&self, what: &str) -> Stop {
        let cut = if self.at == self.text.len() { ", where the record ends" } else { "" };
        bad(format!("not JSON: expected {what} at byte {}{cut}", self.header + self.at))
    }

    #[cold]
    fn refused(&self, error: &JiterError) -> Stop {
        bad(format!("not JSON: {} at byte {}", error.error_type, self.header + self.at + error.index))
    }

    /// Lets jiter consume something from here.
    fn with_jiter(
        &mut self,
        consume: impl FnOnce(&mut Jiter, &mut String) -> Result<(), JiterError>,
    ) -> Result<&'a str, Stop> {
        let mut jiter = Jiter::with_tape(self.rest(), std::mem::take(&mut self.scratch.tape)).with_allow_inf_nan();
        let outcome = consume(&mut jiter, &mut self.scratch.text);
        let (start, length) = (self.at, jiter.current_index());
        self.scratch.tape = jiter.into_tape();
        outcome.map_err(|error| self.refused(&error))?;
        self.at += length;
        Ok(&self.text[start..self.at])
    }

    /// Consumes the string that starts here, if it has no escapes.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<&'a str> {
        let start = self.at + 1;
        let end = start + unescaped_length(&self.text.as_bytes()[start..]);
        (self.text.as_bytes().get(end) == Some(&b'"')).then(|| {
            self.at = end + 1;
            &self.text[start..end]
        })
    }

    /// Consumes the string that starts here into the scratch text.
    #[inline(never)]
    fn unescape(&mut self) -> Result<(), Stop> {
        self.with_jiter(|jiter, text| jiter.known_str().map(|unescaped| unescaped.clone_into(text))).map(drop)
    }

    #[inline(never)]
    fn number(&mut self, first: u8) -> Result<&'a str, Stop> {
        self.with_jiter(|jiter, _| jiter.known_number_bytes(Peek::new(first)).map(drop))
    }

    /// Moves past the comma before the next item, or past the closing bracket.
    #[inline]
    fn has_next(&mut self, started: &mut Started, close: u8) -> Result<bool, Stop> {
        if self.eat(close) {
            Ok(false)
        } else if !std::mem::replace(&mut started.0, true) || self.eat(b',') {
            Ok(true)
        } else {
            Err(self.expected(if close == b'}' { "`,` or `}`" } else { "`,` or `]`" }))
        }
    }
}

/// Whether a string holds just one value, in strict JSON.
pub fn is_json(text: &str) -> bool {
    let mut strict = Jiter::new(text.as_bytes());
    strict.next_skip().and_then(|()| strict.finish()).is_ok()
}

/// Skips the one space that many encoders put after a comma or a colon.
#[inline(always)]
fn unspaced(bytes: &[u8]) -> &[u8] {
    match bytes {
        [b' ', rest @ ..] => rest,
        _ => bytes,
    }
}

/// `true` or `false`, and what follows it. It does not branch on which, since the processor cannot predict that.
#[inline(always)]
fn boolean(bytes: &[u8]) -> Option<(Plain<'_>, &[u8])> {
    let is_false = *bytes.first()? == b'f';
    let (word, rest) = bytes[usize::from(is_false)..].split_first_chunk()?;
    (*word == [*b"true", *b"alse"][usize::from(is_false)]).then_some((Plain::Boolean(!is_false), rest))
}

/// A string with no escapes, and what follows it.
#[inline(always)]
fn plain_text(bytes: &[u8]) -> Option<(Plain<'_>, &[u8])> {
    let onwards = bytes.strip_prefix(b"\"")?;
    let length = unescaped_length(onwards);
    Some((Plain::Text(Text { onwards, length }), onwards.get(length..)?.strip_prefix(b"\"")?))
}

/// The value that `bytes` start with, and what follows it. Text is UTF-8 only if they are.
#[inline(always)]
fn plain_value(bytes: &[u8]) -> Option<(Plain<'_>, &[u8])> {
    match bytes {
        [b'"', ..] => plain_text(bytes),
        [..=b'9', ..] => small_number(bytes),
        [b'n', ..] => Some((Plain::Null, bytes.strip_prefix(b"null")?)),
        _ => boolean(bytes),
    }
}

impl Input for Json<'_> {
    type Node = usize;
    type Cursor = Started;

    const BASE64: bool = true;
    const OPEN: bool = true;

    #[inline(always)]
    fn plain(&mut self, node: usize) -> Option<Plain<'_>> {
        let (plain, rest) = plain_value(unspaced(self.text.as_bytes().get(node..)?))?;
        self.at = self.text.len() - rest.len();
        Some(plain)
    }

    #[inline]
    fn read(&mut self, node: usize) -> Result<Token<'_, Started>, Stop> {
        self.at = node;
        let (first, start) = (self.peek(), self.at);
        let scalar = match first {
            Some(b'"') => match self.plain_string() {
                Some(text) => Scalar::Text(text),
                None => {
                    self.unescape()?;
                    Scalar::Text(&self.scratch.text)
                }
            },
            Some(first @ (b'n' | b't' | b'f' | b'0'..=b'9' | b'-' | b'N' | b'I')) => match self.plain(start) {
                Some(Plain::Null) => return Ok(Token::Null),
                Some(Plain::Boolean(boolean)) => Scalar::Boolean(boolean),
                Some(Plain::Integer(integer)) => Scalar::Integer(integer),
                _ if first.is_ascii_lowercase() => return Err(self.expected("a value")),
                _ => {
                    // A fraction stays as it is spelled, for the columns that are not doubles.
                    self.at = start;
                    Scalar::Number(self.number(first)?)
                }
            },
            Some(bracket @ (b'{' | b'[')) => {
                self.at += 1;
                return Ok(if bracket == b'{' { Token::Object(Started(false)) } else { Token::Array(Started(false)) });
            }
            _ => return Err(self.expected("a value")),
        };
        Ok(Token::Scalar(scalar))
    }

    fn member(&mut self, object: &mut Started) -> Result<Option<(&str, usize)>, Stop> {
        if !self.has_next(object, b'}')? {
            return Ok(None);
        }
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key"));
        }
        let plain = self.plain_string();
        if plain.is_none() {
            self.unescape()?;
        }
        if !self.eat(b':') {
            return Err(self.expected("`:`"));
        }
        Ok(Some((plain.unwrap_or(&self.scratch.text), self.at)))
    }

    #[inline(always)]
    fn member_named(&mut self, object: &mut Started, key: &Key) -> Option<usize> {
        let rest = self.text.as_bytes().get(self.at..)?;
        let rest = unspaced(if object.0 { rest.strip_prefix(b",")? } else { rest });
        let length = key.opens(rest)?;
        object.0 = true;
        Some(self.text.len() - rest.len() + length)
    }

    #[inline]
    fn element(&mut self, array: &mut Started) -> Result<Option<usize>, Stop> {
        Ok(self.has_next(array, b']')?.then_some(self.at))
    }

    fn skip(&mut self, node: usize) -> Result<(), Stop> {
        if self.plain(node).is_none() && matches!(self.read(node)?, Token::Object(_) | Token::Array(_)) {
            self.at = node;
            self.with_jiter(|jiter, _| jiter.next_skip())?;
        }
        Ok(())
    }

    fn verbatim(&mut self, node: usize) -> Option<&str> {
        self.at = node;
        self.peek()?;
        let (start, mut strict) = (self.at, Jiter::new(self.rest()));
        strict.next_skip().ok()?;
        self.at += strict.current_index();
        Some(&self.text[start..self.at])
    }

    fn position(&self, node: usize) -> Option<usize> {
        Some(self.header + self.text.len() - self.text[node..].trim_ascii_start().len())
    }

    fn finish(&mut self) -> Result<(), Stop> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("the end of the record")))
    }
}
