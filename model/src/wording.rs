//! Counts, lists and long values, as messages spell them.

use std::fmt::Display;

/// `a, b, c`, or None.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> Option<String> {
    items.into_iter().map(|item| item.to_string()).reduce(|all, item| all + ", " + &item)
}

/// `1,234,567`. Offsets and sequence numbers go without commas, so that they can be pasted.
pub fn count(number: u64) -> String {
    match number {
        0..1_000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1_000), number % 1_000),
    }
}

/// `1 row`, `2 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// At most `most` characters.
pub fn shorten(text: &str, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.into(),
    }
}

/// A message with only the start of each long value in it.
pub fn abridge(message: &str) -> String {
    const WORD_CHARS_MAX: usize = 400;
    const MESSAGE_CHARS_MAX: usize = 4_000;
    let words: Vec<_> = message.split(' ').take(MESSAGE_CHARS_MAX).map(|word| shorten(word, WORD_CHARS_MAX)).collect();
    shorten(&words.join(" "), MESSAGE_CHARS_MAX)
}
