//! Reads the types out of a JSON Schema. What it leaves open is inferred from the records.

use serde_json::Value;
use stoplog_model::schema::{FIELDS_MAX, NESTING_MAX, Type};

use super::{Kind, Members, logical};

/// Schemas that are followed from one, and inside one another. A few references can stand for very many.
const SCHEMAS_MAX: usize = 8 * FIELDS_MAX;
const LEVELS_MAX: usize = 4 * NESTING_MAX;

/// `references` are pairs of a document's name and its text.
pub fn compile(text: &str, references: &[(String, String)]) -> Result<Kind, String> {
    let parse = |text: &str| {
        let schema = serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}'));
        schema.map_err(|cause| format!("a JSON Schema is JSON, and this is not: {cause}"))
    };
    let top = parse(text)?;
    if !top.is_object() && !top.is_boolean() {
        return Err("a JSON Schema is an object".into());
    }
    let named = references.iter().map(|(name, text)| Ok((name.as_str(), parse(text)?)));
    let documents = named.collect::<Result<Vec<_>, String>>()?;
    Ok(Compiler { documents: &documents, open: Vec::new(), schemas_left: SCHEMAS_MAX }.kind(&top, &top))
}

struct Compiler<'a> {
    documents: &'a [(&'a str, Value)],
    /// The enclosing schemas.
    open: Vec<&'a Value>,
    schemas_left: usize,
}

impl<'a> Compiler<'a> {
    fn kind(&mut self, schema: &'a Value, document: &'a Value) -> Kind {
        let is_inside_itself = self.open.iter().any(|open| std::ptr::eq(*open, schema));
        if is_inside_itself || self.open.len() >= LEVELS_MAX || self.schemas_left == 0 {
            return Kind::of(Type::Json);
        }
        self.schemas_left -= 1;
        self.open.push(schema);
        let kind = self.kind_of_open(schema, document);
        self.open.pop();
        kind
    }

    fn kind_of_open(&mut self, schema: &'a Value, document: &'a Value) -> Kind {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.referred(reference, document).unwrap_or(Kind::Plain(None));
        }
        if let Some(kind) = schema["title"].as_str().and_then(|name| logical::kind(name, &schema["connect.parameters"]))
        {
            return kind;
        }
        let choices = schema["oneOf"].as_array().or(schema["anyOf"].as_array()).into_iter().flatten();
        let choices: Vec<_> = choices.filter(|choice| choice["type"] != "null").collect();
        let words = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        let words: Vec<_> = words.iter().filter_map(Value::as_str).filter(|word| *word != "null").collect();
        match (words.as_slice(), choices.as_slice()) {
            ([], [only]) => self.kind(only, document),
            ([] | ["object"], _) => self.object(schema, document),
            (["array"], _) => Kind::List(self.kind(&schema["items"], document).into()),
            ([word], _) => simple(word, schema),
            (["integer", "number"] | ["number", "integer"], _) => Kind::of(Type::Double),
            _ => Kind::of(Type::Json),
        }
    }

    fn referred(&mut self, reference: &str, current: &'a Value) -> Option<Kind> {
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let document = match name {
            "" => current,
            _ => &self.documents.iter().find(|(known, _)| *known == name)?.1,
        };
        Some(self.kind(document.pointer(pointer)?, document))
    }

    fn object(&mut self, schema: &'a Value, document: &'a Value) -> Kind {
        let mut members = Members::default();
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            members.add(key.clone(), self.kind(property, document));
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            match self.kind(part, document) {
                Kind::Struct(more) => more.in_order.into_iter().for_each(|(key, kind)| members.add(key, kind)),
                Kind::Plain(None) => {}
                other => return other,
            }
        }
        match &schema["additionalProperties"] {
            _ if !members.in_order.is_empty() => Kind::Struct(members),
            values @ Value::Object(_) => Kind::Map(self.kind(values, document).into()),
            _ => Kind::Plain(None),
        }
    }
}

fn simple(word: &str, schema: &Value) -> Kind {
    let detail = schema["connect.type"].as_str().or(schema["format"].as_str()).unwrap_or_default();
    Kind::of(match (word, detail) {
        ("boolean", _) => Type::Boolean,
        ("integer", "int8" | "int16" | "int32") => Type::Int,
        ("integer", _) => Type::Long,
        ("number", "float32") => Type::Float,
        ("number", _) => Type::Double,
        ("string", "bytes") => return Kind::Base64,
        ("string", "date-time") => Type::Timestamp,
        ("string", "date") => Type::Date,
        ("string", _) => Type::String,
        _ => return Kind::Plain(None),
    })
}
