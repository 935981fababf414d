//! Consumes the parts of an instant in RFC 3339: its date, its time and its zone.

use chrono::{Datelike, NaiveDate};

use super::{EPOCH_DAYS_FROM_CE, Instant, MICROS_PER_SECOND};

/// The text that is still to be read.
pub(super) struct Scanner<'a>(pub &'a [u8]);

impl Scanner<'_> {
    #[inline(always)]
    pub(super) fn one_of<const N: usize>(&mut self, bytes: &[u8; N]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| bytes.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(*first)
    }

    #[inline(always)]
    fn digit(&mut self) -> Option<u32> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| first.is_ascii_digit())?;
        self.0 = rest;
        Some(u32::from(first - b'0'))
    }

    #[inline(always)]
    fn two_digits(&mut self) -> Option<u32> {
        Some(self.digit()? * 10 + self.digit()?)
    }

    #[inline(always)]
    fn one_or_two_digits(&mut self) -> Option<u32> {
        let first = self.digit()?;
        Some(self.digit().map_or(first, |second| first * 10 + second))
    }

    #[inline(always)]
    pub(super) fn date(&mut self) -> Option<i32> {
        let year = self.two_digits()? * 100 + self.two_digits()?;
        let separator = self.one_of(b"-/")?;
        let month = self.one_or_two_digits()?;
        self.one_of(&[separator])?;
        let date = NaiveDate::from_ymd_opt(year as i32, month, self.one_or_two_digits()?)?;
        Some(date.num_days_from_ce() - EPOCH_DAYS_FROM_CE)
    }

    /// The time since midnight.
    #[inline(always)]
    pub(super) fn time(&mut self) -> Option<Instant> {
        let hour = self.two_digits().filter(|hour| *hour < 24)?;
        self.one_of(b":")?;
        let minute = self.two_digits().filter(|minute| *minute < 60)?;
        let (mut second, mut fraction) = (0, Instant { micros: 0, exact: true });
        if self.one_of(b":").is_some() {
            // A leap second counts as the one after it, as in Unix time.
            second = self.two_digits().filter(|second| *second <= 60)?;
            if self.one_of(b".,").is_some() {
                fraction = self.fraction()?;
            }
        }
        let seconds = i64::from(hour * 3_600 + minute * 60 + second);
        Some(Instant { micros: seconds * MICROS_PER_SECOND + fraction.micros, ..fraction })
    }

    #[inline(always)]
    fn fraction(&mut self) -> Option<Instant> {
        let mut worth = 100_000;
        let mut fraction = Instant { micros: i64::from(self.digit()? * worth), exact: true };
        while let Some(digit) = self.digit() {
            worth /= 10;
            fraction.micros += i64::from(digit * worth);
            fraction.exact &= worth > 0 || digit == 0;
        }
        Some(fraction)
    }

    /// Seconds east of UTC. Nothing may follow.
    #[inline(always)]
    pub(super) fn zone(&mut self) -> Option<i64> {
        self.one_of(b" ");
        if matches!(self.0, b"Z" | b"" | b"z" | b"UTC" | b"GMT") {
            return Some(0);
        }
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.two_digits().filter(|hours| *hours < 24)?;
        let mut minutes = 0;
        if !self.0.is_empty() {
            self.one_of(b":");
            minutes = self.two_digits().filter(|minutes| *minutes < 60)?;
        }
        self.0.is_empty().then_some(sign * i64::from(hours * 3_600 + minutes * 60))
    }
}
