//! Stored and sent bytes: bincode behind a version byte.
//!
//! Bincode is positional. A type that passes through here never changes once released, and never uses
//! serde's `flatten`, `untagged` or `skip_serializing_if`; an enum gains variants at its end only.

use bincode::config::{Configuration, Limit, LittleEndian, Varint, standard};
use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: u8 = 1;

/// Keeps a corrupt length from being allocated.
const DECODED_BYTES_MAX: usize = 1 << 31;

const CONFIG: Configuration<LittleEndian, Varint, Limit<DECODED_BYTES_MAX>> = standard().with_limit();

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the bytes have version {0}, and this release reads version {VERSION}")]
    Version(u8),
    #[error("the bytes are corrupt: {0}")]
    Corrupt(String),
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = vec![VERSION];
    bincode::serde::encode_into_std_write(value, &mut bytes, CONFIG).expect("every stored type encodes");
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    match bytes.split_first() {
        None => Err(DecodeError::Corrupt("there are none".into())),
        Some((&VERSION, body)) => match bincode::serde::decode_from_slice(body, CONFIG) {
            Ok((value, used)) if used == body.len() => Ok(value),
            Ok((_, used)) => Err(DecodeError::Corrupt(format!("{} are left over", body.len() - used))),
            Err(cause) => Err(DecodeError::Corrupt(cause.to_string())),
        },
        Some((&version, _)) => Err(DecodeError::Version(version)),
    }
}
