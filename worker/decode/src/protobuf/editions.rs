//! Lowers a file of Protobuf Editions to proto2, since protox and prost-reflect know no editions.
//!
//! Two features change how a record is read: whether a field tracks presence, and whether a message is written as a
//! group. Both can be set on a file or on a field. The others only steer generated code, or what a writer may do.

use prost_reflect::FieldDescriptor;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, UninterpretedOption,
};

use super::tokens::tokens;
use super::wire::{self, Wire};

/// The editions whose features all default as they do here.
const EDITIONS: [&str; 2] = ["2023", "2024"];

/// Field numbers in `descriptor.proto`, whose copy in prost predates editions.
mod number {
    pub const FILE_MESSAGES: u32 = 4;
    pub const FILE_EXTENSIONS: u32 = 7;
    pub const MESSAGE_FIELDS: u32 = 2;
    pub const MESSAGE_MESSAGES: u32 = 3;
    pub const MESSAGE_EXTENSIONS: u32 = 6;
    /// In a file and in a field alike.
    pub const OPTIONS: u32 = 8;
    pub const FILE_FEATURES: u32 = 50;
    pub const FIELD_FEATURES: u32 = 21;
    pub const FIELD_PRESENCE: u32 = 1;
    pub const MESSAGE_ENCODING: u32 = 5;
    /// The values of those two.
    pub const IMPLICIT: u64 = 2;
    pub const DELIMITED: u64 = 2;
}

/// Whether a field that is absent has its zero value, although proto2 would say that it is null.
/// `lower` marks it with a `proto3_optional` that is set and false, which no compiler writes.
pub fn is_implicit(field: &FieldDescriptor) -> bool {
    let is_marked = field.field_descriptor_proto().proto3_optional == Some(false);
    is_marked && field.kind().as_message().is_none() && field.parent_file().file_descriptor_proto().syntax.is_none()
}

/// The text of an edition's file in a form that parses as proto3, line for line. None for any other file.
pub fn respell(source: &str) -> Result<Option<String>, String> {
    let tokens: Vec<_> = tokens(source).collect();
    let [(_, "edition"), (_, "="), (_, edition), ..] = tokens[..] else { return Ok(None) };
    if !EDITIONS.contains(&edition.trim_matches(['"', '\''])) {
        return Err(format!("edition {edition} is not known; Stoplog reads {}", EDITIONS.join(" and ")));
    }
    let word = |index: usize| tokens.get(index).map_or("", |(_, token)| *token);
    let (mut text, mut copied, mut statement) = (String::new(), 0, 0);
    for (index, &(start, token)) in tokens.iter().enumerate() {
        let (before, after) = (word(index.wrapping_sub(1)), word(index + 1));
        let is_name = token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        let replacement = match (before, token, after) {
            _ if index == 0 => "syntax".into(),
            _ if index == 2 => "\"proto3\"".into(),
            // A field with a default tracks presence, so the default is never read. `lower` drops the option.
            ("[" | ",", "default", "=") => "features.default".into(),
            ("reserved" | ",", _, "," | ";") if is_name && word(statement) == "reserved" => format!("\"{token}\""),
            (_, "export" | "local", "message" | "enum") if index == statement && word(index + 2) != "=" => {
                String::new()
            }
            // Only options use such an import, and they are dropped.
            _ if (word(statement), word(statement + 1)) == ("import", "option") => String::new(),
            _ => token.into(),
        };
        text.extend([&source[copied..start], &replacement]);
        copied = start + token.len();
        if matches!(token, ";" | "{" | "}") {
            statement = index + 1;
        }
    }
    Ok(Some(text))
}

#[derive(Clone, Copy, Default)]
struct Features {
    implicit: bool,
    delimited: bool,
}

impl Features {
    /// As they are overridden in a parsed file, by `features.a = B` or `features = { a: B }`.
    fn with_parsed(mut self, options: &[UninterpretedOption]) -> Self {
        for option in options.iter().filter(|option| option.name.first().is_some_and(|it| it.name_part == "features")) {
            let inner = tokens(option.aggregate_value()).map(|(_, token)| token);
            for value in inner.chain([option.identifier_value()]) {
                match value {
                    "IMPLICIT" | "EXPLICIT" | "LEGACY_REQUIRED" => self.implicit = value == "IMPLICIT",
                    "DELIMITED" | "LENGTH_PREFIXED" => self.delimited = value == "DELIMITED",
                    _ => {}
                }
            }
        }
        self
    }

    /// As they are overridden in the descriptor of a file or a field.
    fn with_encoded(mut self, descriptor: &[u8], features: u32) -> Self {
        let sets = wire::children(descriptor, number::OPTIONS).flat_map(|options| wire::children(options, features));
        for feature in sets.flat_map(wire::fields) {
            match feature {
                (number::FIELD_PRESENCE, Wire::Varint(value)) => self.implicit = value == number::IMPLICIT,
                (number::MESSAGE_ENCODING, Wire::Varint(value)) => self.delimited = value == number::DELIMITED,
                _ => {}
            }
        }
        self
    }
}

/// `encoded` is the descriptor that `file` was decoded from, or empty if it was parsed from `respell`'s text.
pub fn lower(mut file: FileDescriptorProto, encoded: &[u8]) -> FileDescriptorProto {
    let options = file.options.take().unwrap_or_default().uninterpreted_option;
    let features = Features::default().with_parsed(&options).with_encoded(encoded, number::FILE_FEATURES);
    (file.syntax, file.source_code_info, file.service) = (None, None, Vec::new());
    lower_messages(&mut file.message_type, wire::children(encoded, number::FILE_MESSAGES), features);
    lower_fields(&mut file.extension, wire::children(encoded, number::FILE_EXTENSIONS), features, &[]);
    file.enum_type.iter_mut().for_each(drop_enum_options);
    file
}

fn lower_messages<'a>(messages: &mut [DescriptorProto], mut encoded: impl Iterator<Item = &'a [u8]>, file: Features) {
    for message in messages {
        let encoded = encoded.next().unwrap_or_default();
        // No feature applies to a map.
        if is_map_entry(message) {
            continue;
        }
        let entries = message.nested_type.iter().filter(|nested| is_map_entry(nested));
        let maps: Vec<_> = entries.map(DescriptorProto::name).collect();
        lower_fields(&mut message.field, wire::children(encoded, number::MESSAGE_FIELDS), file, &maps);
        lower_fields(&mut message.extension, wire::children(encoded, number::MESSAGE_EXTENSIONS), file, &[]);
        lower_messages(&mut message.nested_type, wire::children(encoded, number::MESSAGE_MESSAGES), file);
        message.options = None;
        message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
        message.extension_range.iter_mut().for_each(|range| range.options = None);
        message.enum_type.iter_mut().for_each(drop_enum_options);
    }
}

fn lower_fields<'a>(
    fields: &mut [FieldDescriptorProto],
    mut encoded: impl Iterator<Item = &'a [u8]>,
    file: Features,
    maps: &[&str],
) {
    for field in fields {
        let options = field.options.take().unwrap_or_default().uninterpreted_option;
        let features = file.with_parsed(&options);
        let features = features.with_encoded(encoded.next().unwrap_or_default(), number::FIELD_FEATURES);
        let is_map = maps.contains(&field.type_name().rsplit('.').next().unwrap_or_default());
        // A parsed field's type may yet turn out to be an enum, which is read alike either way.
        if features.delimited && !is_map && (field.r#type.is_none() || field.r#type() == Type::Message) {
            field.set_type(Type::Group);
        }
        if features.implicit && field.oneof_index.is_none() && field.label() != Label::Repeated {
            field.proto3_optional = Some(false);
        }
    }
}

fn is_map_entry(message: &DescriptorProto) -> bool {
    message.options.as_ref().is_some_and(|options| options.map_entry())
}

/// Keeps `allow_alias`, without which an enum may not compile.
fn drop_enum_options(values: &mut EnumDescriptorProto) {
    let is_alias = |option: &UninterpretedOption| option.name.iter().all(|part| part.name_part == "allow_alias");
    values.options.iter_mut().for_each(|options| options.uninterpreted_option.retain(is_alias));
    values.value.iter_mut().for_each(|value| value.options = None);
}
