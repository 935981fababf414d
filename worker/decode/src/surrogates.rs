//! Half of a surrogate pair, which JavaScript and Java write when they cut a string inside an emoji.

/// Each is as long as what it replaces, so a reason's byte still counts in the original.
const ESCAPED_REPLACEMENT: &[u8] = br"\ufffd";
const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

/// JSON with U+FFFD for each lone half, escaped or not. None if it has none.
#[cold]
pub fn mended(json: &[u8], header: usize) -> Option<Vec<u8>> {
    let (mut copy, mut at) = (None, header);
    while at < json.len() {
        let (length, replacement) = match &json[at..] {
            rest @ [b'\\', ..] => match (escaped_unit(rest), rest.get(6..).and_then(escaped_unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, None),
                (Some(0xd800..0xe000), _) => (6, Some(ESCAPED_REPLACEMENT)),
                _ => (2, None),
            },
            // A whole pair in this form is a character in another encoding, and is not ours to lose.
            [0xed, 0xa0..0xb0, _, 0xed, 0xb0..0xc0, _, ..] => (6, None),
            [0xed, 0xa0..0xc0, 0x80..0xc0, ..] => (3, Some(REPLACEMENT)),
            _ => (1, None),
        };
        if let Some(replacement) = replacement {
            copy.get_or_insert_with(|| json.to_vec())[at..at + length].copy_from_slice(replacement);
        }
        at += length;
    }
    copy
}

/// The UTF-16 unit whose `\uXXXX` these bytes start with.
fn escaped_unit(bytes: &[u8]) -> Option<u32> {
    let digits = bytes.strip_prefix(br"\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, digit| Some(unit * 16 + char::from(*digit).to_digit(16)?))
}
