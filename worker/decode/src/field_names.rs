//! Tells the name of a field from a key that is data, such as a user's id. Names enter the log, and data must not.

/// Words that people number, as in `line2`, `p99` and `sha256`.
const NUMBERED_WORDS: [&str; 44] = [
    "add",
    "addr",
    "address",
    "addressline",
    "alpha",
    "arg",
    "base",
    "col",
    "column",
    "crc",
    "custom",
    "ec",
    "email",
    "f",
    "field",
    "float",
    "h",
    "http",
    "int",
    "ip",
    "ipv",
    "iso",
    "l",
    "lat",
    "level",
    "line",
    "lng",
    "load",
    "lon",
    "md",
    "name",
    "oauth",
    "option",
    "p",
    "param",
    "phone",
    "q",
    "sha",
    "street",
    "utf",
    "v",
    "x",
    "y",
    "z",
];

/// Names with a digit that no rule would tell from an id.
const KNOWN_NAMES: [&str; 7] = ["s3", "m1", "m5", "m15", "co2", "pm10", "pm25"];

/// Digits in the number of such a word.
const NUMBERED_DIGITS_MAX: usize = 4;

/// A key with no letter and this many digits is a number, a date or an address.
const ID_DIGITS_MIN: usize = 5;

/// A word that goes from letters to digits this often is random.
const ID_NUMBERS_MIN: usize = 3;

/// A word of this many hexadecimal digits is a hash or part of a UUID.
const ID_HEX_DIGITS_MIN: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look<'a> {
    Name,
    /// This stem and a number, like `u17` or `404`. It is data if its neighbours are like it.
    Numbered(&'a str),
    /// An address, a URL, a date, a UUID or a long number.
    Data,
}

pub fn look(key: &str) -> Look<'_> {
    if is_data(key) {
        return Look::Data;
    }
    let stem = key.trim_end_matches(|last: char| last.is_ascii_digit());
    let digits = key.len() - stem.len();
    let is_usual = digits <= NUMBERED_DIGITS_MAX && NUMBERED_WORDS.contains(&last_word(stem).as_str());
    if digits == 0 || is_usual || KNOWN_NAMES.contains(&key) { Look::Name } else { Look::Numbered(stem) }
}

/// Whether a message that enters the log may spell this key.
pub fn may_be_logged(key: &str) -> bool {
    look(key) == Look::Name && key.chars().all(|c| c.is_alphanumeric() || "_-.$@".contains(c))
}

fn is_data(key: &str) -> bool {
    let is_address = key.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
    let is_location = key.starts_with('/') || key.contains("://");
    let digits = key.bytes().filter(u8::is_ascii_digit).count();
    let is_number = !key.contains(char::is_alphabetic) && (digits >= ID_DIGITS_MIN || numbers(key) >= ID_NUMBERS_MIN);
    let is_hex = |word: &str| word.len() >= ID_HEX_DIGITS_MIN && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut words = key.split(|c: char| !c.is_alphanumeric());
    let is_random = words.any(|word| is_hex(word) || numbers(word) >= ID_NUMBERS_MIN);
    is_address || is_location || is_number || is_random || starts_with_date(key)
}

fn starts_with_date(key: &str) -> bool {
    matches!(key.as_bytes(), [b'1' | b'2', _, _, b'0'..=b'9', b'-', b'0' | b'1', _, b'-', b'0'..=b'3', ..])
}

/// The runs of digits.
fn numbers(text: &str) -> usize {
    text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count()
}

/// `line`, of `address_line_` or `addressLine`.
fn last_word(stem: &str) -> String {
    let stem = stem.trim_end_matches(|last: char| !last.is_alphabetic());
    let word = stem.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let capital = word.rfind(char::is_uppercase).filter(|_| word.ends_with(char::is_lowercase));
    word[capital.unwrap_or(0)..].to_lowercase()
}
