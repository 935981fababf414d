//! The way from the top of a record to a value.

use std::fmt::Write;

pub enum Place<'a> {
    Top,
    Member(&'a Place<'a>, &'a str),
    Entry(&'a Place<'a>, &'a [u8]),
    Element(&'a Place<'a>, usize),
}

impl Place<'_> {
    /// Like `a.b[2]["c.d"]`. The keys of a map are the record's contents, and are left out unless `contents`.
    pub fn spell(&self, contents: bool) -> String {
        let (parent, key) = match *self {
            Self::Top => return String::new(),
            Self::Element(parent, index) => return format!("{}[{index}]", parent.spell(contents)),
            Self::Entry(parent, _) if !contents => return format!("{}[]", parent.spell(contents)),
            Self::Entry(parent, key) => (parent, String::from_utf8_lossy(key)),
            Self::Member(parent, key) => (parent, key.into()),
        };
        let mut path = parent.spell(contents);
        if key.is_empty() || key.contains(['.', '[']) {
            let _ = write!(path, "[{}]", serde_json::Value::from(key));
        } else {
            path.extend((!path.is_empty()).then_some('.'));
            path.push_str(&key);
        }
        path
    }
}
