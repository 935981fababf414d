//! A message's descriptor, compiled into what reading its wire form needs.

use std::collections::{BTreeMap, HashMap};

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::tree::{self, Tree};
use super::types::WellKnown;
use crate::input::Key;

/// Fields with a number below this are found without a search.
const LOW_NUMBERS: u32 = 512;

pub struct Plan {
    pub descriptor: MessageDescriptor,
    /// The record's own message, and then those that it leads to.
    pub(super) messages: Vec<Message>,
}

pub struct Message {
    /// In the order of their numbers.
    pub fields: Vec<Field>,
    pub well_known: Option<WellKnown>,
    /// What it takes of a record's room, with its defaults.
    pub room: usize,
    /// The place of each field that has a low number, by that number.
    places: Vec<Option<u16>>,
}

pub struct Field {
    pub number: u32,
    pub key: Key,
    pub shape: Shape,
    /// Of the field, of its elements or of its entries.
    pub encoding: Encoding,
    pub default: Tree,
    /// The places of the other fields of its `oneof`.
    pub rivals: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Single,
    List,
    Map,
    /// A group, or a map whose keys are not strings. Only the tree reads these.
    Unusual,
}

pub enum Encoding {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Float,
    Double,
    String,
    Bytes,
    /// The names, by number.
    Enum(BTreeMap<i32, Box<str>>),
    /// Its place in the plan.
    Message(usize),
}

/// The messages that have been met, in the plan's order.
#[derive(Default)]
struct Compiler {
    descriptors: Vec<MessageDescriptor>,
    places: HashMap<String, usize>,
}

impl Plan {
    pub fn new(descriptor: MessageDescriptor) -> Self {
        let (mut compiler, mut messages) = (Compiler::default(), Vec::new());
        compiler.place_of(&descriptor);
        while let Some(next) = compiler.descriptors.get(messages.len()).cloned() {
            messages.push(compiler.compile(&next));
        }
        Self { descriptor, messages }
    }
}

impl Message {
    #[inline(always)]
    pub fn place_of(&self, number: u64) -> Option<usize> {
        match self.places.get(number as usize) {
            Some(place) => place.map(usize::from),
            None => self.fields.binary_search_by_key(&number, |field| field.number.into()).ok(),
        }
    }
}

impl Compiler {
    fn place_of(&mut self, message: &MessageDescriptor) -> usize {
        *self.places.entry(message.full_name().into()).or_insert_with(|| {
            self.descriptors.push(message.clone());
            self.descriptors.len() - 1
        })
    }

    fn compile(&mut self, message: &MessageDescriptor) -> Message {
        let (defaults, room) = tree::defaults(message);
        let numbers: Vec<_> = message.fields().map(|field| field.number()).collect();
        let field = |(field, default): (FieldDescriptor, tree::Member)| {
            let oneof = field.containing_oneof();
            let rivals = oneof.iter().flat_map(|oneof| oneof.fields()).filter(|rival| *rival != field);
            Field {
                number: field.number(),
                key: Key::new(field.name()),
                shape: shape_of(&field),
                encoding: self.encoding_of(field.kind()),
                default: default.value,
                rivals: rivals.filter_map(|rival| numbers.binary_search(&rival.number()).ok()).collect(),
            }
        };
        let highest = numbers.last().copied().unwrap_or(0).min(LOW_NUMBERS - 1);
        let place = |number| numbers.binary_search(&number).ok().map(|place| place as u16);
        Message {
            places: (0..=highest).map(place).collect(),
            fields: message.fields().zip(defaults).map(field).collect(),
            well_known: WellKnown::of(message),
            room,
        }
    }

    fn encoding_of(&mut self, kind: Kind) -> Encoding {
        match kind {
            Kind::Bool => Encoding::Bool,
            Kind::Int32 => Encoding::Int32,
            Kind::Int64 => Encoding::Int64,
            Kind::Uint32 => Encoding::Uint32,
            Kind::Uint64 => Encoding::Uint64,
            Kind::Sint32 => Encoding::Sint32,
            Kind::Sint64 => Encoding::Sint64,
            Kind::Fixed32 => Encoding::Fixed32,
            Kind::Fixed64 => Encoding::Fixed64,
            Kind::Sfixed32 => Encoding::Sfixed32,
            Kind::Sfixed64 => Encoding::Sfixed64,
            Kind::Float => Encoding::Float,
            Kind::Double => Encoding::Double,
            Kind::String => Encoding::String,
            Kind::Bytes => Encoding::Bytes,
            Kind::Enum(values) => {
                // Of several names for one number, `get_value` gives the one that the tree has.
                let chosen = values.values().filter_map(|value| values.get_value(value.number()));
                Encoding::Enum(chosen.map(|value| (value.number(), value.name().into())).collect())
            }
            Kind::Message(message) => Encoding::Message(self.place_of(&message)),
        }
    }
}

fn shape_of(field: &FieldDescriptor) -> Shape {
    match field.kind() {
        _ if field.is_group() => Shape::Unusual,
        Kind::Message(entry) if field.is_map() && entry.map_entry_key_field().kind() == Kind::String => Shape::Map,
        _ if field.is_map() => Shape::Unusual,
        _ if field.is_list() => Shape::List,
        _ => Shape::Single,
    }
}
