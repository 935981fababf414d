//! Compiles `.proto` files. Imports come from the registry's references and from the built-in files, never from disk.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

/// The name of the file that a spec or a schema id gives. No import is likely to have it.
const TOP: &str = "<schema>";

/// Levels of brackets in a file. The parser recurses on them with no limit of its own.
const BRACKETS_MAX: usize = 32;

/// Files that Confluent's serializers import without registering, besides `google/protobuf/*`.
const BUILT_IN: [(&str, &str); 8] = [
    ("confluent/type/decimal", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"),
    ("google/type/date", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    ("google/type/decimal", "message Decimal { string value = 1; }"),
    ("google/type/fraction", "message Fraction { int64 numerator = 1; int64 denominator = 2; }"),
    ("google/type/latlng", "message LatLng { double latitude = 1; double longitude = 2; }"),
    ("google/type/money", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    (
        "google/type/timeofday",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
    (
        "google/type/dayofweek",
        "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4; \
         FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }",
    ),
];

struct Sources(HashMap<String, String>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        match (GoogleFileResolver::new().open_file(name), self.0.get(name)) {
            (Ok(file), _) => Ok(file),
            (_, Some(source)) => parse(name, source),
            (_, None) => parse(name, &built_in(name).ok_or_else(|| Error::file_not_found(name))?),
        }
    }
}

fn built_in(name: &str) -> Option<String> {
    if name == "confluent/meta.proto" {
        return Some(include_str!("confluent_meta.proto").into());
    }
    let (path, body) = BUILT_IN.into_iter().find(|(path, _)| name.strip_suffix(".proto") == Some(path))?;
    Some(format!("syntax = \"proto3\"; package {}; {body}", path.rsplit_once('/')?.0.replace('/', ".")))
}

fn parse(name: &str, source: &str) -> Result<File, Error> {
    // Serializers register a descriptor in base64, and some registries hand it back as it came.
    let descriptor = BASE64_STANDARD.decode(source).ok().and_then(|bytes| FileDescriptorProto::decode(&*bytes).ok());
    if let Some(descriptor) = descriptor {
        return Ok(File::from_file_descriptor_proto(FileDescriptorProto { name: Some(name.into()), ..descriptor }));
    }
    if bracket_depth(source) > BRACKETS_MAX {
        return Err(Error::new(format!("{name} is nested more than {BRACKETS_MAX} deep")));
    }
    File::from_source(name, source.trim_start_matches('\u{feff}'))
}

/// The deepest nesting outside strings and comments.
fn bracket_depth(source: &str) -> usize {
    let (mut rest, mut depth, mut deepest) = (source.as_bytes(), 0_usize, 0);
    while let Some(byte) = rest.split_off_first() {
        let end: &[u8] = match (byte, rest.first()) {
            (b'/', Some(b'/')) => b"\n",
            (b'/', Some(b'*')) => {
                rest = &rest[1..];
                b"*/"
            }
            (b'"' | b'\'', _) => std::slice::from_ref(byte),
            _ => {
                depth = (depth + usize::from(b"{[<".contains(byte))).saturating_sub(usize::from(b"}]>".contains(byte)));
                deepest = deepest.max(depth);
                continue;
            }
        };
        // A string ends with its line at the latest, and only a string has escapes.
        let string = *byte != b'/';
        while !(rest.is_empty() || rest.starts_with(end) || (string && rest[0] == b'\n')) {
            let escape = string && matches!(rest, [b'\\', next, ..] if *next != b'\n');
            rest = &rest[1 + usize::from(escape)..];
        }
        rest = rest.get(end.len()..).unwrap_or_default();
    }
    deepest
}

/// `imports` are pairs of a file's name and its text.
pub fn compile(source: &str, imports: Vec<(String, String)>) -> Result<FileDescriptor, String> {
    let sources = imports.into_iter().chain([(TOP.into(), source.into())]).collect();
    let mut compiler = Compiler::with_file_resolver(Sources(sources));
    // Only the debug form has the line and column.
    compiler.open_file(TOP).map_err(|error| match error.file() {
        Some(_) => format!("{error:?}"),
        None => error.to_string(),
    })?;
    compiler.descriptor_pool().get_file_by_name(TOP).ok_or_else(|| "the file compiled to nothing".into())
}

/// The message with this name, with or without its package, or else the file's first.
pub fn message_named(file: &FileDescriptor, name: Option<&str>) -> Result<MessageDescriptor, String> {
    let Some(name) = name else {
        return file.messages().next().ok_or_else(|| "source.schema: it has no message".into());
    };
    let find = |name: &str| file.parent_pool().get_message_by_name(name);
    find(&format!("{}.{name}", file.package_name())).or_else(|| find(name)).ok_or_else(|| {
        let known: Vec<_> = file.messages().map(|message| message.full_name().to_owned()).collect();
        format!("source.message: the schema has no message `{name}`; it has: {}", known.join(", "))
    })
}

/// The message that a header's indexes lead to: one into the file, then one for each level of nesting.
pub fn message_at(file: &FileDescriptor, mut indexes: impl Iterator<Item = usize>) -> Option<MessageDescriptor> {
    let outer = file.messages().nth(indexes.next().unwrap_or(0))?;
    indexes.try_fold(outer, |outer, index| outer.child_messages().nth(index)).filter(|message| !message.is_map_entry())
}
