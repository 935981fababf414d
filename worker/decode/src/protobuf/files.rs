//! Compiles `.proto` files. Imports come from the registry's references and from the built-in files, never from disk.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::editions;
use super::tokens::tokens;

/// The name of the file that a spec or a schema id gives. No import is likely to have it.
const TOP: &str = "<schema>";

/// Levels of brackets in a file. The parser recurses on them with no limit of its own.
const BRACKETS_MAX: usize = 32;

/// Files under lines like `# google/type/date.proto`.
const BUILT_IN: &str = include_str!("built_in.protos");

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
    let mut files = BUILT_IN.split("\n# ").skip(1).filter_map(|file| file.split_once('\n'));
    let (path, body) = files.find(|(path, _)| *path == name)?;
    Some(format!("syntax = \"proto3\"; package {}; {body}", path.rsplit_once('/')?.0.replace('/', ".")))
}

fn parse(name: &str, source: &str) -> Result<File, Error> {
    // Serializers register a descriptor in base64, and some registries hand it back as it came.
    if let Ok(encoded) = BASE64_STANDARD.decode(source)
        && let Ok(file) = FileDescriptorProto::decode(&*encoded)
    {
        let file = if file.syntax() == "editions" { editions::lower(file, &encoded) } else { file };
        return Ok(File::from_file_descriptor_proto(FileDescriptorProto { name: Some(name.into()), ..file }));
    }
    let source = source.trim_start_matches('\u{feff}');
    if bracket_depth(source) > BRACKETS_MAX {
        return Err(Error::new(format!("{name} is nested more than {BRACKETS_MAX} deep")));
    }
    let Some(respelled) = editions::respell(source).map_err(Error::new)? else {
        return File::from_source(name, source);
    };
    let parsed = File::from_source(name, &respelled)?;
    Ok(File::from_file_descriptor_proto(editions::lower(parsed.into(), &[])))
}

fn bracket_depth(source: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    for (_, token) in tokens(source) {
        match token {
            "{" | "[" | "<" => depth += 1,
            "}" | "]" | ">" => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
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
