//! Reads text files.

/// The text of a file: UTF-8, or whatever its byte order mark says.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(format!("the text is not valid {}; save it as UTF-8", encoding.name())),
    }
}
