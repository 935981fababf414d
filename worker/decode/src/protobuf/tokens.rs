//! Splits a `.proto` file into words, strings and punctuation, for what must be known before it is parsed.

/// Each token and where it starts, without comments and white space.
pub fn tokens(source: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let (start, rest) = (at, &source[at..]);
            let first = rest.chars().next()?;
            let is_comment = rest.starts_with("//") || rest.starts_with("/*");
            at += match first {
                '/' if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
                '/' if is_comment => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
                '"' | '\'' => string_length(rest.as_bytes()),
                _ if is_in_word(first) => rest.find(|next| !is_in_word(next)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            if !is_comment && !first.is_whitespace() {
                return Some((start, &source[start..at]));
            }
        }
    })
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// A string ends with its line at the latest.
fn string_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    loop {
        match bytes[at..] {
            [] | [b'\n', ..] => return at,
            [b'\\', next, ..] if next != b'\n' => at += 2,
            [quote, ..] if quote == bytes[0] => return at + 1,
            _ => at += 1,
        }
    }
}
