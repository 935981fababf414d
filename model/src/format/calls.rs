//! The bytes of a worker's calls and their answers. An answer has the version of its call.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::v1::{self, InFormat1};
use super::{Format, FormatError};
use crate::api::NodeStatus;
use crate::codec;

/// The version of the calls that workers make in a cluster of this format.
pub fn version_in(format: Format) -> u8 {
    if format < 2 { 1 } else { 2 }
}

pub fn encode<T: Serialize + InFormat1>(version: u8, message: &T) -> Result<Vec<u8>, FormatError> {
    match version {
        1 => v1::encode(message),
        _ => codec::try_encode(2, &serde_json::to_string(message)?),
    }
}

pub fn decode<T: DeserializeOwned + InFormat1>(bytes: &[u8]) -> Result<T, FormatError> {
    match codec::version_of(bytes)? {
        1 => v1::decode(bytes),
        _ => Ok(serde_json::from_str(&codec::decode::<String>(2, bytes)?)?),
    }
}

/// What a coordinator says of itself is always in version 1, since it is how any two releases learn of each other.
pub fn encode_node_status(status: &NodeStatus) -> Vec<u8> {
    v1::encode(status).expect("format 1 leaves out what it does not know of a node")
}
