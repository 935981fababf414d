//! Reads the numbers that most records have: few digits, and no exponent.

use crate::input::Plain;

/// Digits that always fit an `i64`.
const SMALL_DIGITS_MAX: usize = 18;

/// Digits that a double holds exactly, as it does each of these. Their quotient is then the nearest double.
const EXACT_DIGITS_MAX: usize = 15;
const POWERS_OF_TEN: [f64; EXACT_DIGITS_MAX] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];

const WORD_BYTES: usize = 8;
const WHOLE_POWERS_OF_TEN: [i64; WORD_BYTES + 1] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// The number that `bytes` start with, and what follows it.
#[inline(always)]
pub fn small_number(bytes: &[u8]) -> Option<(Plain<'_>, &[u8])> {
    let negative = bytes.first() == Some(&b'-');
    let (unsigned, mut value) = (&bytes[usize::from(negative)..], 0);
    let (whole, rest) = digits(&mut value, unsigned);
    if !(1..=SMALL_DIGITS_MAX).contains(&whole) {
        return None;
    }
    // This is whether a zero leads other digits, with no branch on the length.
    if usize::from(unsigned[0] == b'0') * whole > 1 {
        return None;
    }
    match rest {
        [b'.', rest @ ..] => {
            let (fraction, rest) = digits(&mut value, rest);
            let is_exact = fraction > 0 && whole + fraction <= EXACT_DIGITS_MAX && !matches!(rest, [b'e' | b'E', ..]);
            let magnitude = is_exact.then(|| value as f64 / POWERS_OF_TEN[fraction])?;
            Some((Plain::Double(if negative { -magnitude } else { magnitude }), rest))
        }
        [b'e' | b'E', ..] => None,
        _ if negative && value == 0 => None,
        _ => Some((Plain::Integer(if negative { -value } else { value }), rest)),
    }
}

/// Appends to `value` the digits that `bytes` start with, and gives their number and what follows them.
#[inline(always)]
fn digits<'a>(value: &mut i64, bytes: &'a [u8]) -> (usize, &'a [u8]) {
    let mut rest = bytes;
    while let Some(word) = rest.first_chunk() {
        let (count, number) = leading_digits(*word);
        *value = value.wrapping_mul(WHOLE_POWERS_OF_TEN[count]).wrapping_add(number);
        rest = &rest[count..];
        if count < WORD_BYTES {
            return (bytes.len() - rest.len(), rest);
        }
    }
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        (*value, rest) = (value.wrapping_mul(10).wrapping_add((digit - b'0').into()), after);
    }
    (bytes.len() - rest.len(), rest)
}

/// How many digits a word starts with, and the number that they spell. It has no branch.
#[inline(always)]
fn leading_digits(word: [u8; WORD_BYTES]) -> (usize, i64) {
    const ONES: u64 = u64::MAX / 0xff;
    let values = u64::from_le_bytes(word) ^ (ONES * u64::from(b'0'));
    // A byte of ten or more gets its highest bit. A carry can raise false flags, but only above a true one.
    let others = (values | values.wrapping_add(ONES * (0x80 - 10))) & (ONES * 0x80);
    let count = others.trailing_zeros() / 8;
    // With zeros in front, there are always eight digits. Neighbours join into twos, fours and then one number.
    let ones = values.unbounded_shl(u64::BITS - 8 * count);
    let twos = (ones.wrapping_mul(10) + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos.wrapping_mul(100) + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    let number = fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32;
    (count as usize, number.into())
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn digits_by_the_word_are_those_of_the_standard_library() {
        let mut random = StdRng::seed_from_u64(0);
        for follower in (0..=u8::MAX).filter(|byte| !byte.is_ascii_digit()) {
            for length in 1..=SMALL_DIGITS_MAX {
                let spelled: String = (0..length).map(|_| random.random_range('0'..='9')).collect();
                let mut after = vec![follower];
                after.extend((0..random.random_range(0..10)).map(|_| random.random::<u8>()));
                let (bytes, mut value) = ([spelled.as_bytes(), &after].concat(), 0);
                assert_eq!(digits(&mut value, &bytes), (length, &after[..]), "{bytes:?}");
                assert_eq!(value, spelled.parse::<i64>().unwrap(), "{bytes:?}");
            }
        }
    }
}
