//! Which scalars a column takes. A conversion is made only where it loses nothing.

use std::io::Write;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use uuid::Uuid;

use crate::column::{Column, Strings, Values};
use crate::input::{Counted, Plain, Scalar};
use crate::{Rules, number, time};

const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
static BASE64: [GeneralPurpose; 2] =
    [GeneralPurpose::new(&STANDARD, ANY_PADDING), GeneralPurpose::new(&URL_SAFE, ANY_PADDING)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Exact,
    /// An instant was stored without its digits below a microsecond.
    Cut,
    /// Nothing was stored.
    No,
}

impl Column {
    /// Stores a value as row `row`, if it needs no conversion.
    #[inline(always)]
    pub fn put_plain(&mut self, row: usize, plain: Plain) -> bool {
        // Each kind has an arm of its own, which the compiler joins to the code that has just read that kind.
        match plain {
            Plain::Null => return true,
            Plain::Text(text) => match self.values_at(row) {
                Values::String(strings) => strings.push_text(text),
                Values::Timestamp(values, _) if let Some(at) = time::exact_text(text.bytes()) => values.push(at),
                _ => return false,
            },
            Plain::Integer(integer) => match self.values_at(row) {
                Values::Long(values) => values.push(integer),
                Values::Int(values) if let Ok(int) = i32::try_from(integer) => values.push(int),
                Values::Double(values) if let Ok(int) = i32::try_from(integer) => values.push(int.into()),
                _ => return false,
            },
            Plain::Boolean(boolean) => match self.values_at(row) {
                Values::Boolean(values) => values.push(boolean),
                _ => return false,
            },
            Plain::Double(double) => match self.values_at(row) {
                Values::Double(values) => values.push(double),
                _ => return false,
            },
            Plain::Instant(count, unit) => match self.values_at(row) {
                Values::Timestamp(values, _) if let Some(at) = time::exact_count(count, unit) => values.push(at),
                _ => return false,
            },
        }
        self.len = row + 1;
        true
    }

    /// The values, to which `row` is the next to be pushed.
    #[inline(always)]
    fn values_at(&mut self, row: usize) -> &mut Values {
        self.reach(row);
        &mut self.values
    }

    /// Stores a scalar as row `row`. With `base64`, that is how text spells bytes.
    pub fn put(&mut self, row: usize, scalar: Scalar, base64: bool, rules: Rules) -> Fit {
        if let Scalar::Counted(count, counted) = scalar {
            return self.put_counted(row, count, counted, rules);
        }
        self.reach(row);
        let mut fit = Fit::Exact;
        let stored = match &mut self.values {
            Values::Boolean(values) => boolean(scalar).map(|value| values.push(value)),
            Values::Int(values) => {
                number::long(scalar).and_then(|long| long.try_into().ok()).map(|int| values.push(int))
            }
            Values::Long(values) => number::long(scalar).map(|value| values.push(value)),
            Values::Float(values) => number::float(scalar).map(|value| values.push(value)),
            Values::Double(values) => number::double(scalar).map(|value| values.push(value)),
            Values::Decimal { values, scale, limit } => number::unscaled(scalar, *scale)
                .filter(|value| value.unsigned_abs() < *limit)
                .map(|value| values.push(value)),
            // Nothing says that a number among inferred dates counts days.
            Values::Date(_) if self.inferred && matches!(scalar, Scalar::Integer(_)) => None,
            Values::Date(values) => time::date(scalar, rules).map(|value| values.push(value)),
            Values::Timestamp(values, unit) => time::instant(scalar, *unit, rules).map(|instant| {
                fit = if instant.exact { Fit::Exact } else { Fit::Cut };
                values.push(instant.micros);
            }),
            Values::Time(values, unit) => time::of_day(scalar, *unit).map(|time| {
                fit = if time.exact { Fit::Exact } else { Fit::Cut };
                values.push(time.micros);
            }),
            Values::Uuid(values) => uuid_in(scalar).map(|uuid| values.push(uuid.into_bytes())),
            Values::String(strings) => push_text(strings, scalar),
            Values::Binary(strings) => push_bytes(strings, scalar, base64),
            Values::Json(_) | Values::List { .. } | Values::Map { .. } | Values::Struct(_) => None,
        };
        stored.map_or(Fit::No, |()| {
            self.len += 1;
            fit
        })
    }

    /// The unit in the writer's schema is used where the column would guess one. A `unit` in the spec comes first.
    #[inline(never)]
    fn put_counted(&mut self, row: usize, count: i64, counted: Counted, rules: Rules) -> Fit {
        let is_time = matches!(self.values, Values::Time(_, None));
        let would_guess =
            rules == Rules::Current && matches!(self.values, Values::Date(_) | Values::Timestamp(_, None));
        let scalar = match counted {
            Counted::SinceMidnight(unit) if is_time => Scalar::Instant(count, unit),
            _ if !would_guess => Scalar::Integer(count),
            Counted::Since1970(unit) => Scalar::Instant(count, unit),
            Counted::Days if let Ok(days) = count.try_into() => Scalar::Date(days),
            Counted::Days | Counted::SinceMidnight(_) | Counted::Other => {
                self.reach(row);
                return Fit::No;
            }
        };
        self.put(row, scalar, false, rules)
    }
}

fn boolean(scalar: Scalar) -> Option<bool> {
    match scalar {
        Scalar::Boolean(boolean) => Some(boolean),
        Scalar::Text(text) if text.eq_ignore_ascii_case("true") => Some(true),
        Scalar::Text(text) if text.eq_ignore_ascii_case("false") => Some(false),
        _ => None,
    }
}

fn uuid_in(scalar: Scalar) -> Option<Uuid> {
    match scalar {
        Scalar::Text(text) => Uuid::try_parse(text).ok(),
        Scalar::Bytes(bytes) => Uuid::from_slice(bytes).ok(),
        _ => None,
    }
}

fn push_text(strings: &mut Strings, scalar: Scalar) -> Option<()> {
    let out = &mut strings.bytes;
    match scalar {
        Scalar::Text(text) => out.extend(text.as_bytes()),
        Scalar::Bytes(bytes) => out.extend(str::from_utf8(bytes).ok()?.as_bytes()),
        Scalar::Boolean(boolean) => write!(out, "{boolean}").ok()?,
        Scalar::Integer(integer) => write!(out, "{integer}").ok()?,
        Scalar::Date(_) | Scalar::Instant(..) => out.extend(time::spell(scalar)?.as_bytes()),
        number => out.extend(number::spell(number)?.as_bytes()),
    }
    strings.ends.push(out.len());
    Some(())
}

fn push_bytes(strings: &mut Strings, scalar: Scalar, base64: bool) -> Option<()> {
    let out = &mut strings.bytes;
    match scalar {
        Scalar::Bytes(bytes) => out.extend(bytes),
        Scalar::Text(text) if !base64 => out.extend(text.as_bytes()),
        Scalar::Text(text) => append_base64(text, out)?,
        _ => return None,
    }
    strings.ends.push(out.len());
    Some(())
}

/// Decodes text in either alphabet. On None, `out` is as it was.
fn append_base64(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    for engine in &BASE64 {
        if engine.decode_vec(text, out).is_ok() {
            return Some(());
        }
        out.truncate(start);
    }
    None
}
