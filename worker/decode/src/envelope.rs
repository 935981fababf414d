//! Declared columns that come from beside the record's value, by a path like `["[kafka]", "header", "trace"]`.

use stoplog_model::message::Message;
use stoplog_model::schema::TimeUnit;

use crate::input::{Counted, Scalar};
use crate::rules::Policy;

/// The first key of such a path.
pub const ENVELOPE: &str = "[kafka]";

pub enum Part {
    Timestamp,
    Key,
    Topic,
    Partition,
    Offset,
    Header(String),
}

pub fn is_beside_value(path: &[String]) -> bool {
    below_key(path).is_some() || Part::at(path).is_some()
}

/// What remains of a path that leads into the decoded key. Unless the spec gives its format, a whole key is just text.
pub fn path_in_key(path: &[String], policy: Policy) -> Option<&[String]> {
    below_key(path).filter(|rest| policy.decodes_whole_key || !rest.is_empty())
}

pub fn below_key(path: &[String]) -> Option<&[String]> {
    match path {
        [first, second, rest @ ..] if first == ENVELOPE && second == "key" => Some(rest),
        _ => None,
    }
}

impl Part {
    pub fn at(path: &[String]) -> Option<Self> {
        let keys: Vec<_> = path.iter().map(String::as_str).collect();
        Some(match keys.strip_prefix(&[ENVELOPE])? {
            ["timestamp"] => Self::Timestamp,
            ["key"] => Self::Key,
            ["topic"] => Self::Topic,
            ["partition"] => Self::Partition,
            ["offset"] => Self::Offset,
            ["header", name] => Self::Header((*name).into()),
            _ => return None,
        })
    }

    /// Of a repeated header, the last counts.
    pub fn read<'a>(&self, message: &Message<'a>, topic: &'a str) -> Option<Scalar<'a>> {
        let text = |bytes: &'a [u8]| str::from_utf8(bytes).map_or(Scalar::Bytes(bytes), Scalar::Text);
        match self {
            Self::Timestamp => {
                message.timestamp.map(|time| Scalar::Counted(time, Counted::Since1970(TimeUnit::Millis)))
            }
            Self::Key => message.key.map(text),
            Self::Topic => Some(Scalar::Text(topic)),
            Self::Partition => Some(Scalar::Integer(message.partition.into())),
            Self::Offset => Some(Scalar::Integer(message.offset)),
            Self::Header(name) => message.headers.iter().rfind(|header| header.key == name.as_bytes())?.value.map(text),
        }
    }
}
