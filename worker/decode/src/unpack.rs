//! Takes a record's value apart into items, each of which gives a row. Without `split`, the value is the one item.

use stoplog_model::message::Header;
use stoplog_model::schema::{Field, Type};
use stoplog_model::spec::{Compression, ITEMS_MAX, Split};

use crate::Pushed;
use crate::debezium::{self, Change};
use crate::input::{Input, Stop, Token, bad};
use crate::path;
use crate::reader::{Reader, Typing, Visit};

pub struct Unpacker {
    pub reader: Reader,
    pub compression: Compression,
    pub split: Option<Split>,
    pub is_debezium: bool,
}

#[derive(Clone, Copy)]
pub struct Item<Node> {
    pub node: Node,
    /// It is the whole document, which nothing has checked yet. Any other is known to be well formed.
    pub is_whole: bool,
    /// The document's size for its first item, and 0 for the others.
    pub bytes: usize,
    /// What Debezium's envelope says of it. If that has no row, `node` is the envelope.
    pub change: Option<Change<Node>>,
}

/// What to do with the items of a record.
pub trait TakeItems {
    /// Comes before the items of each document: the value, or one of its lines.
    fn begin(&mut self, typing: Option<&mut Typing>);

    fn item<I: Input>(&mut self, input: &mut I, item: Item<I::Node>) -> Result<(), Pushed>;

    /// An item of the format `raw`.
    fn raw(&mut self, bytes: &[u8]) -> Result<(), Pushed>;
}

impl Unpacker {
    /// `value` is inflated. Fails with [`Pushed::Tombstone`] for an envelope that holds null.
    pub fn each_item(&mut self, value: &[u8], headers: &[Header], taker: &mut impl TakeItems) -> Result<(), Pushed> {
        let array = match &self.split {
            None => None,
            Some(Split::Array(path)) => Some(path.as_slice()),
            Some(Split::Lines) => return self.each_line(value, headers, taker),
        };
        self.reader.visit(value, headers, Document { bytes: value, array, is_debezium: self.is_debezium, taker })
    }

    fn each_line(&mut self, value: &[u8], headers: &[Header], taker: &mut impl TakeItems) -> Result<(), Pushed> {
        for line in value[self.reader.json_header(value)..].split(|byte| *byte == b'\n') {
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if line.trim_ascii().is_empty() {
                continue;
            }
            let document = Document { bytes: line, array: None, is_debezium: false, taker: &mut *taker };
            match self.reader.visit(line, headers, document) {
                Ok(()) | Err(Pushed::Tombstone) => {}
                Err(other) => return Err(other),
            }
        }
        Ok(())
    }
}

struct Document<'a, T> {
    bytes: &'a [u8],
    /// The path of the array that holds its items.
    array: Option<&'a [String]>,
    is_debezium: bool,
    taker: &'a mut T,
}

impl<T: TakeItems> Visit for Document<'_, T> {
    type Output = ();

    #[inline]
    fn document<I: Input>(self, mut input: I, top: I::Node, typing: Option<&mut Typing>) -> Result<(), Pushed> {
        self.taker.begin(typing);
        let mut bytes = self.bytes.len();
        if self.is_debezium {
            let Some(change) = debezium::open(&mut input, top)? else { return Ok(()) };
            let node = change.row.unwrap_or(top);
            return self.taker.item(&mut input, Item { node, is_whole: false, bytes, change: Some(change) });
        }
        let Some(path) = self.array else {
            return self.taker.item(&mut input, Item { node: top, is_whole: true, bytes, change: None });
        };
        for node in items_at(&mut input, top, path)? {
            let item = Item { node, is_whole: false, bytes: std::mem::take(&mut bytes), change: None };
            self.taker.item(&mut input, item)?;
        }
        Ok(())
    }

    fn raw(self) -> Result<(), Pushed> {
        self.taker.raw(self.bytes)
    }
}

/// An object in the array's place is its one item, since many producers wrap only when they have several.
fn items_at<I: Input>(input: &mut I, top: I::Node, path: &[String]) -> Result<Vec<I::Node>, Stop> {
    input.skip(top)?;
    input.finish()?;
    let start = if path.is_empty() { input.lone(top) } else { top };
    let place = || if path.is_empty() { "the record".into() } else { format!("`{}`", path.join(".")) };
    let node = path::find(input, start, path)?.ok_or_else(|| bad(format!("the record has no {} to split", place())))?;
    match input.read(node)? {
        Token::Object(_) => Ok(vec![node]),
        Token::Array(mut array) => {
            let items = path::elements(input, &mut array, ITEMS_MAX + 1)?;
            if items.len() > ITEMS_MAX { Err(too_many_items()) } else { Ok(items) }
        }
        other => Err(bad(format!("{}: expected an array to split, but it is {}", place(), other.describe()))),
    }
}

pub fn too_many_items() -> Stop {
    bad(format!("the record would be split into more than {ITEMS_MAX} rows"))
}

/// The fields of each item, in a document of this type. Debezium's rows are as if it were split at `after`.
pub fn item_fields<'a>(document: &'a Type, split: Option<&Split>) -> &'a [Field] {
    let member = |ty: &'a Type, key: &String| Some(&ty.members().iter().find(|field| field.name == *key)?.ty);
    match (split, document) {
        // Avro puts a whole schema that is an array in a field.
        (Some(Split::Array(path)), Type::Struct(fields)) if path.is_empty() => match fields.as_slice() {
            [Field { name, ty: ty @ Type::List { .. }, .. }] if name == crate::avro::LONE_FIELD => ty.members(),
            _ => fields,
        },
        (Some(Split::Array(path)), _) => path.iter().try_fold(document, member).map_or(&[], Type::members),
        (_, Type::Struct(fields)) => fields,
        _ => &[],
    }
}
