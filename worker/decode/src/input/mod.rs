//! What every format's record looks like to the rest of the crate: nulls, scalars, objects and arrays.

mod key;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use stoplog_model::schema::TimeUnit;

pub use self::key::Key;
use crate::DEPTH_MAX;
use crate::text::Text;

/// Why a record gives no row. It is boxed because every step of the hot loop returns a `Result`.
pub type Stop = Box<Cause>;

#[derive(Debug)]
pub enum Cause {
    /// The reason never quotes the record.
    Bad(String),
    /// The path of a field that the table lacks, under `on_new_field = "halt"`.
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
    /// An integer whose schema says what it counts. That matters only to a column of dates, times or timestamps.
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
    /// It has several, so it reads as an object with one member, which is named after the branch.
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
