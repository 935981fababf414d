//! Walks Protobuf's wire form without prost-reflect: to find an edition's features in a descriptor, and to measure a
//! large record before it is decoded.

use prost_reflect::prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{Kind, MessageDescriptor, Value};

/// Levels of messages past which prost refuses a record.
const DEPTH_MAX: usize = 100;

/// What prost-reflect allocates for a value, and for a message with any field set, which is one node of a B-tree.
const VALUE_BYTES: usize = size_of::<Value>();
const MESSAGE_BYTES: usize = 12 * VALUE_BYTES;

pub enum Wire<'a> {
    Varint(u64),
    Fixed,
    Bytes(&'a [u8]),
    StartGroup,
    EndGroup,
}

/// A message's fields by number, up to the first that is malformed.
pub fn fields(mut rest: &[u8]) -> impl Iterator<Item = (u32, Wire<'_>)> {
    std::iter::from_fn(move || {
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        let wire = match wire_type {
            WireType::Varint => Wire::Varint(decode_varint(&mut rest).ok()?),
            WireType::ThirtyTwoBit => rest.split_off(..4).map(|_| Wire::Fixed)?,
            WireType::SixtyFourBit => rest.split_off(..8).map(|_| Wire::Fixed)?,
            WireType::LengthDelimited => {
                let length = usize::try_from(decode_varint(&mut rest).ok()?).ok()?;
                Wire::Bytes(rest.split_off(..length)?)
            }
            WireType::StartGroup => Wire::StartGroup,
            WireType::EndGroup => Wire::EndGroup,
        };
        Some((number, wire))
    })
}

/// The messages in the field with this number.
pub fn children(message: &[u8], wanted: u32) -> impl Iterator<Item = &[u8]> {
    fields(message).filter_map(move |(number, wire)| match wire {
        Wire::Bytes(child) if number == wanted => Some(child),
        _ => None,
    })
}

/// What is left of `room` once prost-reflect has decoded this message, or None if it would not fit.
pub fn room_after(descriptor: &MessageDescriptor, message: &[u8], mut room: usize, depth: usize) -> Option<usize> {
    // The message, then the groups that are open in it. The schema may not know a group.
    let mut open = vec![Some(descriptor.clone())];
    for (number, wire) in fields(message) {
        let Some(inside) = open.last().filter(|_| depth + open.len() <= DEPTH_MAX + 1) else { break };
        let kind = inside.as_ref().and_then(|inside| kind_of(inside, number));
        room = room.checked_sub(VALUE_BYTES)?;
        match (wire, kind) {
            (Wire::Bytes(bytes @ [_, ..]), Some(Kind::Message(inner))) => {
                room = room_after(&inner, bytes, room.checked_sub(MESSAGE_BYTES)?, depth + open.len())?;
            }
            (Wire::Bytes(bytes), Some(kind)) => room = room.checked_sub(VALUE_BYTES * packed_values(bytes, &kind))?,
            (Wire::StartGroup, kind) => {
                room = room.checked_sub(MESSAGE_BYTES)?;
                open.push(kind.and_then(|kind| kind.as_message().cloned()));
            }
            (Wire::EndGroup, _) => drop(open.pop()),
            _ => {}
        }
    }
    Some(room)
}

fn kind_of(message: &MessageDescriptor, number: u32) -> Option<Kind> {
    message.get_field(number).map(|field| field.kind()).or_else(|| Some(message.get_extension(number)?.kind()))
}

fn packed_values(bytes: &[u8], kind: &Kind) -> usize {
    match kind {
        Kind::String | Kind::Bytes | Kind::Message(_) => 0,
        Kind::Float | Kind::Fixed32 | Kind::Sfixed32 => bytes.len() / 4,
        Kind::Double | Kind::Fixed64 | Kind::Sfixed64 => bytes.len() / 8,
        _ => bytes.iter().filter(|byte| **byte < 0x80).count(),
    }
}
