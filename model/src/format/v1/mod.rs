//! Format 1, as release 0.1.0 stored and sent it: positional bincode behind the version byte 1.
//!
//! The types here never change, and nothing outside this module names them. They have the field names of today's
//! types, so a value converts through its JSON. They refuse a field that they do not know, so a conversion loses
//! nothing or fails.

mod calls;
mod event;
mod parts;
mod reshape;
mod spec;
mod state;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::FormatError;
use crate::api::NodeStatus;
use crate::protocol::{Answer, WorkerCall};
use crate::state::State;
use crate::{Content, codec};

const VERSION: u8 = 1;

fn convert<T: DeserializeOwned>(value: &impl Serialize) -> Result<T, FormatError> {
    let json = serde_json::to_string(value)?;
    Ok(serde_json::from_str(&json)?)
}

/// One of today's types that format 1 had too.
pub trait InFormat1: Sized {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error>;
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error>;
}

macro_rules! in_format_1 {
    ($today:ty, $frozen:ty, $into:expr, $from:expr) => {
        impl InFormat1 for $today {
            fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                let frozen: $frozen = $into(self).map_err(ser::Error::custom)?;
                frozen.serialize(to)
            }

            fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $from(<$frozen>::deserialize(from)?).map_err(de::Error::custom)
            }
        }
    };
    ($today:ty, $frozen:ty) => {
        in_format_1!($today, $frozen, convert, |frozen| convert(&frozen));
    };
}

in_format_1!(Content, event::Content);
in_format_1!(WorkerCall, calls::WorkerCall);
in_format_1!(Answer, calls::Answer);
in_format_1!(NodeStatus, calls::NodeStatus);
in_format_1!(State, state::State, reshape::state_into_format_1, reshape::state_from_format_1);

struct Writing<'a, T>(&'a T);

impl<T: InFormat1> Serialize for Writing<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.write(to)
    }
}

#[derive(Deserialize)]
struct Reading<T: InFormat1>(#[serde(deserialize_with = "T::read")] T);

pub fn encode<T: InFormat1>(value: &T) -> Result<Vec<u8>, FormatError> {
    codec::try_encode(VERSION, &Writing(value))
}

pub fn decode<T: InFormat1>(bytes: &[u8]) -> Result<T, FormatError> {
    codec::decode(VERSION, bytes).map(|Reading(value)| value)
}

/// Writes an event's stored bytes into a larger frame, where format 1 gives them no version byte and no length.
pub fn write_event<S: Serializer>(stored: &[u8], to: S) -> Result<S::Ok, S::Error> {
    let event: (event::Content, crate::Hash) = codec::decode(VERSION, stored).map_err(ser::Error::custom)?;
    event.serialize(to)
}

/// The inverse of [`write_event`].
pub fn read_event<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    let event = <(event::Content, crate::Hash)>::deserialize(from)?;
    Ok(codec::encode(VERSION, &event))
}
