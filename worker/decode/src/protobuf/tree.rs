//! Reads any Protobuf message, slowly. Its fields may come in any order, repeat and merge, so prost-reflect decodes it, and
//! the result becomes a tree.

use prost_reflect::bytes::Bytes;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};
use stoplog_model::schema::TimeUnit;

use super::types::WellKnown;
use super::{UNKNOWN_FIELDS, editions, wire};
use crate::input::{Scalar, Stop, bad};
use crate::render::too_large;
use crate::{Rules, number};

/// A record of up to this many bytes cannot outgrow its room inside prost-reflect, so it is not measured first.
pub const UNMEASURED_BYTES_MAX: usize = 1 << 20;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

pub enum Tree {
    Null,
    Plain(Scalar<'static>),
    Text(String),
    Bytes(Bytes),
    Array(Vec<Member>),
    Object(Vec<Member>),
}

pub struct Member {
    name: Name,
    pub value: Tree,
}

enum Name {
    Element,
    Field(FieldDescriptor),
    Key(String),
}

pub fn decode(descriptor: &MessageDescriptor, record: &[u8], header: usize, rules: Rules) -> Result<Tree, Stop> {
    let (mut rest, room) = (&record[header..], rules.room(record.len()));
    if rules == Rules::Current && rest.len() > UNMEASURED_BYTES_MAX {
        wire::room_after(descriptor, rest, room, 0).ok_or_else(too_large)?;
    }
    let message = DynamicMessage::decode(descriptor.clone(), &mut rest).map_err(|cause| {
        // prost ends some messages with a number from the record.
        let cause = cause.to_string();
        let cause = cause.trim_start_matches("failed to decode Protobuf message: ");
        let cause = cause.trim_end_matches(|last: char| last.is_ascii_digit() || matches!(last, ' ' | ':'));
        bad(format!("not a Protobuf `{}`: {cause}, near byte {}", descriptor.full_name(), record.len() - rest.len()))
    })?;
    Builder { room }.fields(&message)
}

/// What each of a message's fields is when a record leaves it out, and the room that all of them take.
pub fn defaults(descriptor: &MessageDescriptor) -> (Vec<Member>, usize) {
    let mut builder = Builder { room: usize::MAX };
    match builder.fields(&DynamicMessage::new(descriptor.clone())) {
        Ok(Tree::Object(members)) => (members, usize::MAX - builder.room),
        _ => unreachable!("a message with room for its fields is an object"),
    }
}

struct Builder {
    /// Two bytes can stand for a message with thousands of defaults, and one for an enum's long name.
    room: usize,
}

impl Builder {
    fn count(&mut self, members: usize) -> Result<(), Stop> {
        self.spend(members * size_of::<Member>())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Stop> {
        self.room = self.room.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    /// For text that is not in the record.
    fn text(&mut self, text: String) -> Result<Tree, Stop> {
        self.spend(text.len())?;
        Ok(Tree::Text(text))
    }

    fn fields(&mut self, message: &DynamicMessage) -> Result<Tree, Stop> {
        let descriptor = message.descriptor();
        self.count(descriptor.fields().len())?;
        let mut members = Vec::with_capacity(descriptor.fields().len());
        for field in descriptor.fields() {
            let absent = field.supports_presence() && !message.has_field(&field) && !editions::is_implicit(&field);
            let value = if absent { Tree::Null } else { self.value(&message.get_field(&field), &field.kind())? };
            members.push(Member { name: Name::Field(field), value });
        }
        for (extension, value) in message.extensions() {
            let value = self.value(value, &extension.kind())?;
            members.push(Member { name: Name::Key(extension.full_name().into()), value });
        }
        let mut unknown = Vec::new();
        message.unknown_fields().for_each(|field| field.encode(&mut unknown));
        if !unknown.is_empty() {
            members.push(Member { name: Name::Key(UNKNOWN_FIELDS.into()), value: Tree::Bytes(unknown.into()) });
        }
        Ok(Tree::Object(members))
    }

    fn value(&mut self, value: &Value, kind: &Kind) -> Result<Tree, Stop> {
        Ok(match value {
            Value::Bool(boolean) => Tree::Plain(Scalar::Boolean(*boolean)),
            Value::I32(integer) => Tree::Plain(Scalar::Integer((*integer).into())),
            Value::I64(integer) => Tree::Plain(Scalar::Integer(*integer)),
            Value::U32(integer) => Tree::Plain(Scalar::Integer((*integer).into())),
            Value::U64(integer) => Tree::Plain(Scalar::Decimal((*integer).into(), 0)),
            Value::F32(float) => Tree::Plain(Scalar::Float(*float)),
            Value::F64(double) => Tree::Plain(Scalar::Double(*double)),
            Value::String(text) => Tree::Text(text.clone()),
            Value::Bytes(bytes) => Tree::Bytes(bytes.clone()),
            Value::EnumNumber(number) => {
                let known = kind.as_enum().and_then(|values| values.get_value(*number));
                self.text(known.map_or_else(|| number.to_string(), |value| value.name().into()))?
            }
            Value::Message(message) => self.message(message)?,
            Value::List(values) => {
                self.count(values.len())?;
                let element = |value| Ok(Member { name: Name::Element, value: self.value(value, kind)? });
                Tree::Array(values.iter().map(element).collect::<Result<_, Stop>>()?)
            }
            Value::Map(entries) => {
                self.count(entries.len())?;
                let kind = kind.as_message().map_or_else(|| kind.clone(), |entry| entry.map_entry_value_field().kind());
                // Sorted, so that a record always gives the same row.
                let mut entries: Vec<_> = entries.iter().collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                let entry = |(key, value)| Ok(Member { name: Name::Key(spell(key)), value: self.value(value, &kind)? });
                Tree::Object(entries.into_iter().map(entry).collect::<Result<_, Stop>>()?)
            }
        })
    }

    /// A well-known message that is out of its range, or has more to it, stays an object.
    fn message(&mut self, message: &DynamicMessage) -> Result<Tree, Stop> {
        let descriptor = message.descriptor();
        let simple = match WellKnown::of(&descriptor).filter(|_| message.unknown_fields().next().is_none()) {
            None => None,
            Some(WellKnown::Timestamp) => {
                nanos(message).and_then(instant).map(|(count, unit)| Tree::Plain(Scalar::Instant(count, unit)))
            }
            Some(WellKnown::Duration) => nanos(message).map(|nanos| Tree::Plain(Scalar::Decimal(nanos, 9))),
            Some(WellKnown::Decimal) => decimal(message).map(|digits| self.text(digits)).transpose()?,
            Some(WellKnown::Wrapper | WellKnown::JsonContainer) => descriptor
                .get_field(1)
                .map(|field| self.value(&message.get_field(&field), &field.kind()))
                .transpose()?,
            Some(WellKnown::JsonValue) => Some(match message.fields().next() {
                None | Some((_, Value::EnumNumber(_))) => Tree::Null,
                Some((field, value)) => self.value(value, &field.kind())?,
            }),
        };
        simple.map_or_else(|| self.fields(message), Ok)
    }
}

fn spell(key: &MapKey) -> String {
    match key {
        MapKey::Bool(key) => key.to_string(),
        MapKey::I32(key) => key.to_string(),
        MapKey::I64(key) => key.to_string(),
        MapKey::U32(key) => key.to_string(),
        MapKey::U64(key) => key.to_string(),
        MapKey::String(key) => key.clone(),
    }
}

/// The nanoseconds in a `Timestamp` or a `Duration`.
fn nanos(message: &DynamicMessage) -> Option<i128> {
    nanos_in(message.get_field_by_number(1)?.as_i64()?, message.get_field_by_number(2)?.as_i32()?.into())
}

pub fn nanos_in(seconds: i64, nanos: i64) -> Option<i128> {
    (i128::from(nanos).abs() < NANOS_PER_SECOND).then_some(i128::from(seconds) * NANOS_PER_SECOND + i128::from(nanos))
}

/// In microseconds if that loses nothing, and otherwise in nanoseconds. None if the count does not fit a long.
pub fn instant(nanos: i128) -> Option<(i64, TimeUnit)> {
    if let Ok(nanos) = i64::try_from(nanos) {
        return Some(if nanos % 1_000 == 0 { (nanos / 1_000, TimeUnit::Micros) } else { (nanos, TimeUnit::Nanos) });
    }
    Some(((nanos / 1_000).try_into().ok().filter(|_| nanos % 1_000 == 0)?, TimeUnit::Micros))
}

fn decimal(message: &DynamicMessage) -> Option<String> {
    let digits = number::from_twos_complement(message.get_field_by_number(1)?.as_bytes()?)?.to_string();
    let scale = message.get_field_by_number(3)?.as_i32()?;
    Some(number::with_scale(&digits, scale))
}

impl Member {
    pub fn name(&self) -> &str {
        match &self.name {
            Name::Element => "",
            Name::Field(field) => field.name(),
            Name::Key(key) => key,
        }
    }
}
