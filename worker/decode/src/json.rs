//! JSON as an `Input`. Punctuation, predicted keys, plain strings and small numbers are recognised in place,
//! since they are nearly all of a record. jiter reads everything else.

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};

use crate::input::{Input, Key, Plain, Scalar, Stop, Token, bad};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Digits that always fit an `i64`.
const SMALL_DIGITS_MAX: usize = 18;

/// Digits that a double holds exactly, as it does each of these. Their quotient is then the nearest double.
const EXACT_DIGITS_MAX: usize = 15;
const POWERS_OF_TEN: [f64; EXACT_DIGITS_MAX] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];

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
        let end = start + plain_length(&self.text.as_bytes()[start..]);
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

/// Appends to `value` the digits that `bytes` start with, and gives their number and what follows them.
#[inline(always)]
fn digits<'a>(value: &mut i64, bytes: &'a [u8]) -> (usize, &'a [u8]) {
    let mut rest = bytes;
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        (*value, rest) = (value.wrapping_mul(10).wrapping_add((digit - b'0').into()), after);
    }
    (bytes.len() - rest.len(), rest)
}

/// The number of few digits and no exponent that `bytes` start with, and what follows it.
#[inline(always)]
fn small_number(bytes: &[u8]) -> Option<(Plain<'_>, &[u8])> {
    let negative = bytes.first() == Some(&b'-');
    let (unsigned, mut value) = (&bytes[usize::from(negative)..], 0);
    let (whole, rest) = digits(&mut value, unsigned);
    if !(1..=SMALL_DIGITS_MAX).contains(&whole) || (whole > 1 && unsigned[0] == b'0') {
        return None;
    }
    match rest {
        [b'.', rest @ ..] => {
            let (fraction, rest) = digits(&mut value, rest);
            let is_exact = fraction > 0 && whole + fraction <= EXACT_DIGITS_MAX && !matches!(rest, [b'e' | b'E', ..]);
            let magnitude = is_exact.then(|| value as f64 / POWERS_OF_TEN[fraction])?;
            Some((Plain::Double(if negative { -magnitude } else { magnitude }), rest))
        }
        [b'e' | b'E', ..] => None,
        _ if negative => (value != 0).then_some((Plain::Integer(-value), rest)),
        _ => Some((Plain::Integer(value), rest)),
    }
}

/// The bytes before the first quote, backslash or control character, looking at eight at a time.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES * 0x80);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // A borrow can raise false flags, but only above a true one.
        let special = below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
        if special != 0 {
            return index * 8 + special.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

impl Input for Json<'_> {
    type Node = usize;
    type Cursor = Started;

    const BASE64: bool = true;
    const OPEN: bool = true;

    #[inline(always)]
    fn plain(&mut self, node: usize) -> Option<Plain<'_>> {
        let (plain, rest) = match unspaced(self.text.as_bytes().get(node..)?) {
            [b'"', rest @ ..] => {
                let (text, rest) = rest.split_at_checked(plain_length(rest))?;
                (Plain::Text(text), rest.strip_prefix(b"\"")?)
            }
            rest @ [b'n', ..] => (Plain::Null, rest.strip_prefix(b"null")?),
            rest @ [b't', ..] => (Plain::Boolean(true), rest.strip_prefix(b"true")?),
            rest @ [b'f', ..] => (Plain::Boolean(false), rest.strip_prefix(b"false")?),
            rest => small_number(rest)?,
        };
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
