//! Text that is scanned and copied a *window* at a time.
//!
//! Most strings in a record are short, and their lengths vary. A loop or a copy of the exact length costs more in
//! mispredicted branches than in bytes. A window has a fixed size, so it includes whatever follows the text.

use wide::u8x16;

const WINDOW_BYTES: usize = 32;

type Window = [u8; WINDOW_BYTES];

/// Valid UTF-8, except in a run of JSON, which checks it once it is in its column.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    /// The text, and any of the bytes that follow it in its record.
    pub onwards: &'a [u8],
    pub length: usize,
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn new(text: &'a str) -> Self {
        Self { onwards: text.as_bytes(), length: text.len() }
    }

    /// The first `length` bytes, if there are as many and they are UTF-8.
    #[inline(always)]
    pub fn checked(onwards: &'a [u8], length: usize) -> Option<Self> {
        let text = Self { onwards, length };
        let is_short_ascii = text.window().is_some_and(|window| bytes_before(window, |bytes| bytes) >= length);
        (is_short_ascii || is_utf8(onwards.get(..length)?)).then_some(text)
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.onwards[..self.length]
    }

    #[inline(always)]
    pub fn append_to(self, buffer: &mut Vec<u8>) {
        let Some(window) = self.window() else { return append_long(self.bytes(), buffer) };
        let end = buffer.len() + self.length;
        buffer.extend_from_slice(window);
        buffer.truncate(end);
    }

    /// A window that holds all of the text. None if the text is longer, or too few bytes follow it.
    #[inline(always)]
    fn window(self) -> Option<&'a Window> {
        self.onwards.first_chunk().filter(|_| self.length <= WINDOW_BYTES)
    }
}

/// If this were inlined, the compiler would merge it with the copy of a window into one call of varying length.
#[inline(never)]
fn append_long(bytes: &[u8], buffer: &mut Vec<u8>) {
    buffer.extend_from_slice(bytes);
}

fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
}

/// How many bytes come before the first whose highest bit `flag` sets.
#[inline(always)]
fn bytes_before(window: &Window, flag: impl Fn(u8x16) -> u8x16) -> usize {
    let flags = |half: usize| flag(u8x16::new(window.as_chunks().0[half])).move_mask().cast_unsigned();
    (flags(0) | flags(1) << 16).trailing_zeros() as usize
}

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
pub fn unescaped_length(json: &[u8]) -> usize {
    let is_special = |bytes: u8x16| {
        // This swaps the quote with the space, so that it comes right after the control characters.
        let swapped = bytes ^ u8x16::splat(b'"' ^ b' ');
        swapped.min(u8x16::splat(b' ')).cmp_eq(swapped) | bytes.cmp_eq(u8x16::splat(b'\\'))
    };
    let mut rest = json;
    while let Some((window, after)) = rest.split_first_chunk() {
        let length = bytes_before(window, is_special);
        if length < WINDOW_BYTES {
            return json.len() - rest.len() + length;
        }
        rest = after;
    }
    json.len() - rest.len() + rest.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each has one odd byte or character, at every place of every length up to three windows.
    fn samples() -> impl Iterator<Item = Vec<u8>> {
        let odd: [&[u8]; 9] = [b"\"", b"\\", b"\0", b"\x1f", b" ", b"\x7f", b"\xff", b"\xc3", "é".as_bytes()];
        let sides =
            (0..2 * WINDOW_BYTES + 2).flat_map(|before| (0..WINDOW_BYTES + 2).map(move |after| (before, after)));
        sides.flat_map(move |(before, after)| odd.map(|odd| [&vec![b'a'; before], odd, &vec![b'z'; after]].concat()))
    }

    #[test]
    fn a_window_finds_what_a_loop_finds() {
        for sample in samples() {
            let special = sample.iter().position(|byte| *byte < b' ' || b"\"\\".contains(byte));
            assert_eq!(unescaped_length(&sample), special.unwrap_or(sample.len()), "{sample:?}");
        }
    }

    #[test]
    fn only_the_text_itself_is_checked_and_copied() {
        for sample in samples() {
            for length in [0, 1, WINDOW_BYTES - 1, WINDOW_BYTES, WINDOW_BYTES + 1, sample.len(), sample.len() + 1] {
                let copied = Text::checked(&sample, length).map(|text| {
                    let mut buffer = b"before".to_vec();
                    text.append_to(&mut buffer);
                    buffer
                });
                let valid = sample.get(..length).filter(|bytes| str::from_utf8(bytes).is_ok());
                assert_eq!(copied, valid.map(|bytes| [b"before", bytes].concat()), "{length} of {sample:?}");
            }
        }
    }
}
