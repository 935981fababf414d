//! Identifiers. None is ever reused within a cluster.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::readable_as_text;

/// An event's place in the log. The first event is 1.
pub type Seq = u64;

/// Counts a supervisor's runs over its topic, from 1.
pub type Epoch = u32;

fn hexadecimal(digits: &str) -> Result<u64, std::num::ParseIntError> {
    u64::from_str_radix(digits, 16)
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $format:literal, $prefix:literal, $read:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let number = text.strip_prefix($prefix).and_then(|digits| $read(digits).ok());
                number.map(Self).ok_or_else(|| format!("`{text}` is not an id like `{}`", Self(12)))
            }
        }

        readable_as_text!($name, u64);
    };
}

id!(
    /// Drawn by `cluster init`, and again by a restore. It scopes every other id.
    ClusterId, "{:016x}", "", hexadecimal
);
id!(
    /// Names a task, and is its fencing token.
    TaskId, "t{}", "t", u64::from_str
);
id!(
    /// Names a group. A successor's id is higher than its predecessor's.
    GroupId, "g{}", "g", u64::from_str
);
id!(
    /// Drawn by a worker each time it starts.
    Incarnation, "{:016x}", "", hexadecimal
);
