//! The other ways that programs print an instant. Each is respelled for `parse`, and none can be read two ways.

use chrono::{Datelike, Month, NaiveDate, Weekday};

use super::{Instant, parse};

/// Bytes in the longest of them, which is JavaScript's with a zone's full name.
const SPELLING_BYTES_MAX: usize = 128;

#[cold]
pub fn parse_other(text: &str) -> Option<Instant> {
    let text = text.trim_ascii();
    if text.len() > SPELLING_BYTES_MAX {
        return None;
    }
    let respellings = [without_brackets, without_zone_name, with_separators, from_common_log, from_words];
    respellings.iter().find_map(|respell| parse(&respell(text)?))
}

/// Java and RFC 9557: `2026-03-31T03:17:37+02:00[Europe/Paris]`. Without an offset, the zone's rules would be needed.
fn without_brackets(text: &str) -> Option<String> {
    let (instant, _) = text.strip_suffix(']')?.split_once('[')?;
    let (_, time) = instant.split_once('T')?;
    time.contains(['Z', '+', '-']).then(|| instant.into())
}

/// Go: `2026-03-31 03:17:37 +0200 CEST`, perhaps with the monotonic clock's `m=+0.5` after it.
fn without_zone_name(text: &str) -> Option<String> {
    let text = text.split_once(" m=").map_or(text, |(instant, _)| instant);
    let [date, time, offset, name] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphabetic()) || offset.starts_with(name);
    (is_offset(offset) && is_name).then(|| format!("{date} {time} {offset}"))
}

/// ISO 8601's basic form: `20260331T031737Z`.
fn with_separators(text: &str) -> Option<String> {
    let (date, rest) = text.split_once('T')?;
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    let (time, zone) = rest.split_at(digits);
    let time = match digits {
        4 => format!("{}:{}", &time[..2], &time[2..]),
        6 => format!("{}:{}:{}", &time[..2], &time[2..4], &time[4..]),
        _ => return None,
    };
    (date.len() == 8 && is_digits(date)).then(|| format!("{}-{}-{}T{time}{zone}", &date[..4], &date[4..6], &date[6..]))
}

/// Web servers: `31/Mar/2026:03:17:37 +0000`, with or without brackets around it.
fn from_common_log(text: &str) -> Option<String> {
    let text = text.strip_prefix('[').and_then(|inside| inside.strip_suffix(']')).unwrap_or(text);
    let (date, time) = text.split_once(':')?;
    from_words(&format!("{} {time}", date.replace('/', " ")))
}

/// A month's name and a year of four digits make the order of the words irrelevant: `Tue, 31 Mar 2026 03:17:37 GMT`,
/// `Tue Mar 31 03:17:37 +0000 2026`, `Tue Mar 31 2026 05:17:37 GMT+0200 (Central European Summer Time)`.
fn from_words(text: &str) -> Option<String> {
    let uncommented = text.strip_suffix(')').and_then(|text| text.split_once(" (")).map(|(instant, _)| instant);
    let mut words = Words::default();
    for word in uncommented.unwrap_or(text).split_whitespace() {
        words.take(word.trim_end_matches(','))?;
    }
    // The comment would be all that names the zone.
    if uncommented.is_some() && words.zone.is_none() {
        return None;
    }
    words.spell()
}

#[derive(Default)]
struct Words<'a> {
    weekday: Option<Weekday>,
    year: Option<i32>,
    month: Option<Month>,
    day: Option<u32>,
    time: Option<&'a str>,
    afternoon: Option<bool>,
    zone: Option<&'a str>,
}

impl<'a> Words<'a> {
    /// None for a word that is unknown, or says what another has said.
    fn take(&mut self, word: &'a str) -> Option<()> {
        let offset = word.strip_prefix("GMT").or(word.strip_prefix("UTC")).unwrap_or(word);
        match word {
            "Z" | "UT" | "UTC" | "GMT" => set(&mut self.zone, "Z"),
            "AM" | "am" | "PM" | "pm" => set(&mut self.afternoon, word.eq_ignore_ascii_case("pm")),
            _ if is_offset(offset) => set(&mut self.zone, offset),
            _ if word.contains(':') => set(&mut self.time, word),
            _ if is_digits(word) && word.len() == 4 => set(&mut self.year, word.parse().ok()?),
            _ if is_digits(word) && word.len() <= 2 => set(&mut self.day, word.parse().ok()?),
            _ if let Ok(month) = word.parse() => set(&mut self.month, month),
            _ if let Ok(weekday) = word.parse() => set(&mut self.weekday, weekday),
            // As in `31-Mar-2026`.
            _ if word.contains('-') => word.split('-').try_for_each(|part| self.take(part)),
            _ => None,
        }
    }

    fn spell(self) -> Option<String> {
        let date = NaiveDate::from_ymd_opt(self.year?, self.month?.number_from_month(), self.day?)?;
        if self.weekday.is_some_and(|weekday| weekday != date.weekday()) {
            return None;
        }
        let Some(time) = self.time else {
            return (self.zone.is_none() && self.afternoon.is_none()).then(|| date.to_string());
        };
        let (hour, rest) = time.split_once(':')?;
        let hour = match (hour.parse::<u32>().ok()?, self.afternoon) {
            (hour, None) => hour,
            (hour @ 1..=12, Some(afternoon)) => hour % 12 + if afternoon { 12 } else { 0 },
            _ => return None,
        };
        Some(format!("{date}T{hour:02}:{rest}{}", self.zone.unwrap_or_default()))
    }
}

fn set<T>(slot: &mut Option<T>, value: T) -> Option<()> {
    slot.replace(value).is_none().then_some(())
}

fn is_offset(word: &str) -> bool {
    word.starts_with(['+', '-'])
}

fn is_digits(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}
