//! Which fields a spec keeps out of its table, and the copies of them that a key or a header may hold.

use stoplog_model::schema::Type;
use stoplog_model::spec::{Format, Include, KeyFormat, Spec, Tombstones};

use super::expressions::Parsed;
use super::names::{Meaning, Reading};
use crate::ENVELOPE;
use crate::masks::Masks;
use crate::protobuf::UNKNOWN_FIELDS;

/// A value this long is taken to be in any key or header that contains it. A shorter one must be the whole of it.
const DISTINCTIVE_BYTES_MIN: usize = 6;

/// Hides the fields that are dropped, hashed, or replaced by a computed column. True if any of that is secret.
pub fn hide(spec: &Spec, parsed: &Parsed, masks: &mut Masks) -> Result<bool, String> {
    let is_declared = |path: &[String]| spec.table.columns.iter().any(|column| column.names(path));
    let mut secret = spec.dropped_paths();
    for ((column, replaces), (key, expression)) in parsed.names.computed.iter().zip(&parsed.computed) {
        for named in expression.fields().iter().filter(|named| named.hashed) {
            let Meaning::Read(reading) = parsed.names.meaning(&named.path)? else { continue };
            let is_place = reading.path[0] == ENVELOPE && !matches!(reading.path[1].as_str(), "key" | "header");
            if !is_place && !is_declared(&reading.path) {
                check_is_not_included(spec, &reading.path).map_err(|problem| format!("{key}: {problem}"))?;
                secret.push(reading.path);
            }
        }
        let own = std::slice::from_ref(&column.name);
        if is_declared(own) {
            continue;
        }
        masks.hide(own);
        // Text that is made from a field and takes its place is how a mask is written.
        if *replaces && matches!(column.ty, Type::String | Type::Binary) {
            let read = expression.fields().iter().map(|named| named.path[..1].to_vec());
            secret.extend(read.filter(|path| path[0].to_lowercase() == column.name.to_lowercase()));
        }
    }
    check_no_secret_is_inside(parsed, &secret)?;
    for path in secret.iter().filter(|path| path[0] != ENVELOPE) {
        masks.hide(path);
        // A field that the schema lacks is among the unknown ones of its message.
        if spec.source.format == Format::Protobuf {
            (0..path.len()).for_each(|depth| masks.hide(&[&path[..depth], &[UNKNOWN_FIELDS.into()]].concat()));
        }
    }
    if !secret.is_empty() {
        check_tombstones(spec)?;
    }
    Ok(!secret.is_empty())
}

/// Expressions read the record unmasked, so one that takes a whole object would store a secret that it never names.
fn check_no_secret_is_inside(parsed: &Parsed, secret: &[Vec<String>]) -> Result<(), String> {
    for (key, expression) in &parsed.computed {
        for named in expression.fields().iter().filter(|named| !named.hashed) {
            let Meaning::Read(Reading { path, .. }) = parsed.names.meaning(&named.path)? else { continue };
            if let Some(inner) = secret.iter().find(|inner| inner.len() > path.len() && inner.starts_with(&path)) {
                let (outer, inner) = (path.join("."), inner.join("."));
                return Err(format!(
                    "{key}: it reads `{outer}`, which holds the secret `{inner}`; name the members that it needs"
                ));
            }
        }
    }
    Ok(())
}

fn check_is_not_included(spec: &Spec, path: &[String]) -> Result<(), String> {
    let includes = |part| spec.table.include.contains(&part);
    match path {
        [first, part, ..] if first == ENVELOPE && part == "key" && includes(Include::Key) => {
            Err("it hashes the key, which `include` would store as it is; remove `key` there".into())
        }
        [first, part, ..] if first == ENVELOPE && part == "header" && includes(Include::Headers) => {
            Err("it hashes a header, which `include` would store as it is; remove `headers` there".into())
        }
        _ => Ok(()),
    }
}

/// A tombstone has no fields to compare its key with.
fn check_tombstones(spec: &Spec) -> Result<(), String> {
    let is_opaque = matches!(spec.source.key_format, None | Some(KeyFormat::String));
    if is_opaque && spec.table.tombstones == Tombstones::Row && spec.table.include.contains(&Include::Key) {
        return Err("table.include: a tombstone's `_key` could be a dropped or hashed value; set `source.key_format` \
             so that its fields are dropped too, or declare a column with `from = [\"[kafka]\", \"key\"]` if it holds none"
            .into());
    }
    Ok(())
}

/// What a row's key and headers must not give away.
pub enum Hidden {
    /// The secret values of its record, in lower case.
    Values(Vec<Vec<u8>>),
    /// It has no item to take them from, or is one of several.
    Unknown,
}

impl Hidden {
    pub const NOTHING: Self = Self::Values(Vec::new());

    pub fn values(mut values: Vec<Vec<u8>>) -> Self {
        values.retain(|value| !value.is_empty());
        values.iter_mut().for_each(|value| value.make_ascii_lowercase());
        Self::Values(values)
    }

    /// Whether a key, or a header's value, may give away a secret.
    pub fn may_be_in(&self, bytes: &[u8]) -> bool {
        let Self::Values(values) = self else { return true };
        if values.is_empty() {
            return false;
        }
        let bytes = bytes.to_ascii_lowercase();
        let quoted = bytes.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
        let is_in_it = |value: &Vec<u8>| match value.len() >= DISTINCTIVE_BYTES_MIN {
            true => memchr::memmem::find(&bytes, value).is_some(),
            false => quoted.unwrap_or(&bytes) == value,
        };
        // JSON's escapes spell a value in many ways.
        bytes.contains(&b'\\') || values.iter().any(is_in_it)
    }
}
