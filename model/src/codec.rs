//! The frame of stored and sent bytes: a version byte, and then bincode.
//!
//! Each kind of value has versions of its own. Bincode is positional, so a type that passes through here never changes
//! once it is released. What has to grow travels inside the frame as JSON; see [`crate::format`].

use bincode::config::{Configuration, Limit, LittleEndian, Varint, standard};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::format::FormatError;

/// Keeps a corrupt length from being allocated.
const DECODED_BYTES_MAX: usize = 1 << 31;

const CONFIG: Configuration<LittleEndian, Varint, Limit<DECODED_BYTES_MAX>> = standard().with_limit();

pub fn version_of(bytes: &[u8]) -> Result<u8, FormatError> {
    bytes.first().copied().ok_or_else(|| FormatError::Corrupt("there are none".into()))
}

/// For a value that every version of its kind can hold.
pub fn encode<T: Serialize + ?Sized>(version: u8, value: &T) -> Vec<u8> {
    try_encode(version, value).expect("every stored type encodes")
}

pub fn try_encode<T: Serialize + ?Sized>(version: u8, value: &T) -> Result<Vec<u8>, FormatError> {
    let mut bytes = vec![version];
    bincode::serde::encode_into_std_write(value, &mut bytes, CONFIG)
        .map_err(|cause| FormatError::TooNew(cause.to_string()))?;
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(version: u8, bytes: &[u8]) -> Result<T, FormatError> {
    let found = version_of(bytes)?;
    if found != version {
        return Err(FormatError::Version(found));
    }
    let body = &bytes[1..];
    match bincode::serde::decode_from_slice(body, CONFIG) {
        Ok((value, used)) if used == body.len() => Ok(value),
        Ok((_, used)) => Err(FormatError::Corrupt(format!("{} are left over", body.len() - used))),
        Err(cause) => Err(FormatError::Corrupt(cause.to_string())),
    }
}
