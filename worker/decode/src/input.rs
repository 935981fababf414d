//! What every format's record looks like to the rest of the crate: nulls, scalars, objects and arrays.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use stoplog_model::schema::TimeUnit;

use crate::DEPTH_MAX;
use crate::text::Text;

/// Why a record gives no row. It is boxed because every step of the hot loop returns a `Result`.
pub type Stop = Box<Cause>;

#[derive(Debug)]
pub enum Cause {
    /// The reason never quotes the record.
    Bad(String),
    UnknownField(String),
}

#[cold]
pub fn bad(reason: impl Into<String>) -> Stop {
    Box::new(Cause::Bad(reason.into()))
}

pub fn too_deep() -> Stop {
    bad(format!("the record is nested more than {DEPTH_MAX} deep"))
}

#[derive(Clone, Copy, Debug)]
pub enum Scalar<'a> {
    Boolean(bool),
    Integer(i64),
    /// A number in JSON's spelling, `NaN` and the infinities included. Its column decides how to read it.
    Number(&'a str),
    Float(f32),
    Double(f64),
    /// The unscaled value and the scale.
    Decimal(i128, u8),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Days since the Unix epoch.
    Date(i32),
    Instant(i64, TimeUnit),
    /// An integer to every column but a date, a time or a timestamp, which need not guess what it counts.
    Counted(i64, Counted),
}

#[derive(Clone, Copy, Debug)]
pub enum Counted {
    /// Since the Unix epoch.
    Days,
    Since1970(TimeUnit),
    SinceMidnight(TimeUnit),
    /// Something else, like a duration.
    Other,
}

/// The names of a union's branches, without null.
#[derive(Clone)]
pub struct Branches {
    pub names: Arc<[String]>,
    /// It reads as an object with one member, which is named after the branch.
    pub several: bool,
    /// Equal for unions with equal names.
    pub id: u64,
}

impl Branches {
    pub fn new(names: Vec<String>, several: bool) -> Self {
        let mut hasher = DefaultHasher::new();
        names.hash(&mut hasher);
        Self { names: names.into(), several, id: hasher.finish() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }
}

/// The values that most records consist of, in a form that stays in registers.
#[derive(Clone, Copy)]
pub enum Plain<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Double(f64),
    Instant(i64, TimeUnit),
    Text(Text<'a>),
}

pub enum Token<'a, Cursor> {
    Null,
    Scalar(Scalar<'a>),
    Object(Cursor),
    Array(Cursor),
}

impl<Cursor> Token<'_, Cursor> {
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Object(_) => "an object",
            Self::Array(_) => "an array",
            Self::Scalar(Scalar::Boolean(_)) => "a boolean",
            Self::Scalar(Scalar::Text(_)) => "a string",
            Self::Scalar(Scalar::Bytes(_)) => "bytes",
            Self::Scalar(Scalar::Date(_)) => "a date",
            Self::Scalar(Scalar::Instant(..)) => "a timestamp",
            Self::Scalar(_) => "a number",
        }
    }
}

/// One record, read front to back. Each member or element must be read to its end, or skipped, before the next
/// one is asked for. Reading a node again goes back to it, which is how two columns share a value.
pub trait Input {
    /// Where a value starts.
    type Node: Copy;
    /// How far an object or an array has been read.
    type Cursor;

    /// Whether the format has no bytes of its own, and spells them in base64.
    const BASE64: bool = false;

    /// Whether a record may have fields that no schema gives it.
    const OPEN: bool = false;

    fn read(&mut self, node: Self::Node) -> Result<Token<'_, Self::Cursor>, Stop>;

    fn member(&mut self, object: &mut Self::Cursor) -> Result<Option<(&str, Self::Node)>, Stop>;

    fn element(&mut self, array: &mut Self::Cursor) -> Result<Option<Self::Node>, Stop>;

    fn skip(&mut self, node: Self::Node) -> Result<(), Stop>;

    /// A shortcut for `read`. On None the value is of another kind, or malformed, and `read` will say which.
    fn plain(&mut self, _node: Self::Node) -> Option<Plain<'_>> {
        None
    }

    /// A shortcut for `member` where the next key is likely to be `key`. On None nothing has been consumed.
    fn member_named(&mut self, _object: &mut Self::Cursor, _key: &Key) -> Option<Self::Node> {
        None
    }

    /// Consumes a value that is valid JSON as it stands.
    fn verbatim(&mut self, _node: Self::Node) -> Option<&str> {
        None
    }

    /// The chosen value, if this object stands for a union.
    fn branch(&self, _object: &Self::Cursor) -> Option<Self::Node> {
        None
    }

    /// The union that this object is, or is the only branch of.
    fn branches<'c>(&self, _object: &'c Self::Cursor) -> Option<&'c Branches> {
        None
    }

    /// The record's own value, where the format has put that in an object to give it a column.
    fn lone(&self, top: Self::Node) -> Self::Node {
        top
    }

    /// The value's offset in the record, where the format can tell.
    fn position(&self, _node: Self::Node) -> Option<usize> {
        None
    }

    /// Refuses anything that follows the record's one value.
    fn finish(&mut self) -> Result<(), Stop> {
        Ok(())
    }
}

const HEAD_BYTES: usize = 24;

type Head = [u64; HEAD_BYTES / 8];

#[inline(always)]
fn words(bytes: &[u8; HEAD_BYTES]) -> Head {
    std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]))
}

/// A member's name, prepared so that most comparisons are of a few integers.
#[derive(Clone, Debug)]
pub struct Key {
    text: Box<str>,
    /// `"text":`, as JSON usually spells it.
    spelled: Box<[u8]>,
    /// The first bytes of `spelled`, and the bits that they occupy.
    head: Head,
    mask: Head,
}

impl Key {
    pub fn new(text: &str) -> Self {
        let spelled = format!("{}:", serde_json::Value::from(text)).into_bytes();
        let head = words(&std::array::from_fn(|index| spelled.get(index).copied().unwrap_or(0)));
        let mask = words(&std::array::from_fn(|index| if index < spelled.len() { 0xff } else { 0 }));
        Self { text: text.into(), spelled: spelled.into(), head, mask }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The length of this key and its colon, if `json` starts with them.
    #[inline(always)]
    pub fn opens(&self, json: &[u8]) -> Option<usize> {
        let found = match json.first_chunk().map(words) {
            Some(head) if self.spelled.len() <= HEAD_BYTES => self.has_head(head),
            _ => json.starts_with(&self.spelled),
        };
        found.then_some(self.spelled.len())
    }

    #[inline(always)]
    fn has_head(&self, head: Head) -> bool {
        (0..head.len()).fold(0, |differing, word| differing | (head[word] & self.mask[word]) ^ self.head[word]) == 0
    }
}

impl PartialEq for Key {
    /// No key's spelling is the start of another's, since its closing quote is the only one unescaped.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.has_head(other.head) && (self.spelled.len() <= HEAD_BYTES || self.text == other.text)
    }
}
