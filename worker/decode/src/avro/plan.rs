//! Compiles an Avro schema into the plan that its records are read by.
//!
//! Only what decides the bytes is checked. Producers register schemas with invalid defaults and odd names, which a
//! stricter parser would turn into a topic of dead letters.

use std::collections::HashMap;

use serde_json::Value;
use stoplog_model::schema::{FIELDS_MAX, Field, NESTING_MAX, TimeUnit, Type};

use super::units;
use crate::described::logical;
use crate::input::{Branches, Counted, Key};

const DECIMAL_PRECISION_MAX: u8 = 38;

/// The column of a schema that is not a record.
pub const LONE_FIELD: &str = "value";

pub struct Plan {
    /// Kinds refer to each other by their index here, which lets a record contain itself.
    pub kinds: Vec<Kind>,
    pub top: usize,
    /// The schema's own kind, which `top` puts in `LONE_FIELD` unless it is a record.
    pub lone: usize,
    is_debezium: bool,
}

/// `repr(u8)` gives it a tag of its own, which is quicker to test than one folded into a vector's capacity.
#[repr(u8)]
pub enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// With the size of a `fixed`.
    Bytes(Option<usize>),
    Decimal {
        size: Option<usize>,
        precision: u8,
        scale: u8,
    },
    /// A string that holds a timestamp or JSON, according to Debezium's name for its type.
    Spelled(Type),
    /// A record of a scale and digits.
    VariableDecimal,
    Uuid,
    Date,
    Timestamp(TimeUnit),
    Counted {
        counted: Counted,
        is_long: bool,
    },
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Record(Vec<Member>),
    /// With `several` types besides null, it reads as an object with one member.
    Union {
        branches: Vec<Member>,
        several: bool,
        names: Branches,
    },
}

pub struct Member {
    pub key: Key,
    pub kind: usize,
}

impl Plan {
    /// `references` define named types, each after those that it uses. With `is_debezium`, all of Debezium's logical
    /// types count. Without, some stay as release 0.1.0 read them.
    pub fn compile<'a>(
        schema: &str,
        references: impl IntoIterator<Item = &'a str>,
        is_debezium: bool,
    ) -> Result<Self, String> {
        let mut compiler = Compiler { is_debezium, ..Compiler::default() };
        for reference in references {
            compiler.document(reference)?;
        }
        let top = compiler.document(schema)?;
        let mut plan = Self { kinds: compiler.kinds, top, lone: top, is_debezium };
        if !matches!(plan.kinds[top], Kind::Record(_)) && !matches!(plan.top_type(), Some(Type::Struct(_))) {
            plan.top = plan.kinds.len();
            plan.kinds.push(Kind::Record(vec![Member { key: Key::new(LONE_FIELD), kind: top }]));
        }
        Ok(plan)
    }

    /// The columns that would hold every record.
    pub fn fields(&self) -> Vec<Field> {
        match self.top_type() {
            Some(Type::Struct(fields)) => fields,
            _ => Vec::new(),
        }
    }

    fn top_type(&self) -> Option<Type> {
        self.type_of(self.top, &mut Vec::new(), &mut 0)
    }

    /// None for `null`. `open` are the enclosing kinds, and `count` the fields so far.
    fn type_of(&self, kind: usize, open: &mut Vec<usize>, count: &mut usize) -> Option<Type> {
        Some(match &self.kinds[kind] {
            Kind::Null => return None,
            Kind::Boolean => Type::Boolean,
            Kind::Counted { counted: Counted::Days, .. } => Type::Date,
            Kind::Counted { counted: Counted::Since1970(_), .. } => Type::Timestamp,
            Kind::Counted { counted: Counted::SinceMidnight(_), .. } if self.is_debezium => Type::Time,
            Kind::Spelled(ty) => ty.clone(),
            Kind::VariableDecimal => Type::String,
            Kind::Int | Kind::Counted { is_long: false, .. } => Type::Int,
            Kind::Long | Kind::Counted { is_long: true, .. } => Type::Long,
            Kind::Float => Type::Float,
            Kind::Double => Type::Double,
            Kind::Bytes(_) => Type::Binary,
            &Kind::Decimal { precision: precision @ ..=DECIMAL_PRECISION_MAX, scale, .. } => {
                Type::Decimal { precision, scale }
            }
            Kind::String | Kind::Uuid | Kind::Enum(_) | Kind::Decimal { .. } => Type::String,
            Kind::Date => Type::Date,
            Kind::Timestamp(_) => Type::Timestamp,
            Kind::Union { branches, several: false, .. } => {
                return branches.iter().find_map(|branch| self.type_of(branch.kind, open, count));
            }
            _ if open.contains(&kind) || open.len() > NESTING_MAX || *count >= FIELDS_MAX => Type::Json,
            nested => {
                open.push(kind);
                let ty = match nested {
                    Kind::Array(item) => self.type_of(*item, open, count).map(Type::list),
                    Kind::Map(value) => self.type_of(*value, open, count).map(Type::map),
                    Kind::Record(members) | Kind::Union { branches: members, .. } => {
                        self.struct_of(members, open, count)
                    }
                    _ => None,
                };
                open.pop();
                ty.unwrap_or(Type::Json)
            }
        })
    }

    fn struct_of(&self, members: &[Member], open: &mut Vec<usize>, count: &mut usize) -> Option<Type> {
        *count += members.len();
        let field = |member: &Member| Some(Field::inferred(member.key.text(), self.type_of(member.kind, open, count)?));
        let fields: Vec<_> = members.iter().filter_map(field).collect();
        (!fields.is_empty()).then_some(Type::Struct(fields))
    }
}

#[derive(Default)]
struct Compiler {
    kinds: Vec<Kind>,
    /// What each kind is called in a union: its type, or its full name.
    names: Vec<String>,
    named: HashMap<String, usize>,
    is_debezium: bool,
}

impl Compiler {
    fn document(&mut self, text: &str) -> Result<usize, String> {
        let schema = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| format!("an Avro schema is JSON, and this is not: {cause}"))?;
        self.schema(&schema, "")
    }

    fn add(&mut self, name: &str, kind: Kind) -> usize {
        self.kinds.push(kind);
        self.names.push(name.into());
        self.kinds.len() - 1
    }

    fn schema(&mut self, schema: &Value, namespace: &str) -> Result<usize, String> {
        let word = match (schema, &schema["type"]) {
            (Value::Array(branches), _) => return self.union(branches, namespace),
            (Value::String(word), _) | (_, Value::String(word)) => word.as_str(),
            (_, Value::Null) => return Err("a schema lacks its `type`".into()),
            (_, inner) => return self.schema(inner, namespace),
        };
        let kind = match (word, schema["logicalType"].as_str().unwrap_or_default().trim_start_matches("local-")) {
            ("int", "date") => Kind::Date,
            ("long", "timestamp-millis") => Kind::Timestamp(TimeUnit::Millis),
            ("long", "timestamp-micros") => Kind::Timestamp(TimeUnit::Micros),
            ("long", "timestamp-nanos") => Kind::Timestamp(TimeUnit::Nanos),
            ("int" | "long", _) if let Some(counted) = units::counted(schema) => {
                Kind::Counted { counted, is_long: word == "long" }
            }
            ("null", _) => Kind::Null,
            ("boolean", _) => Kind::Boolean,
            ("int", _) => Kind::Int,
            ("long", _) => Kind::Long,
            ("float", _) => Kind::Float,
            ("double", _) => Kind::Double,
            ("string", _)
                if self.is_debezium
                    && let Some(ty) = spelled_type(schema) =>
            {
                Kind::Spelled(ty)
            }
            ("string", _) => Kind::String,
            ("bytes", _) => bytes(schema, None),
            ("array", _) => Kind::Array(self.schema(&schema["items"], namespace)?),
            ("map", _) => Kind::Map(self.schema(&schema["values"], namespace)?),
            ("record" | "error" | "enum" | "fixed", _) if schema.is_object() => {
                return self.define(word, schema, namespace);
            }
            _ => {
                let found = self.named.get(&full_name(word, namespace)).or_else(|| self.named.get(word));
                return found.copied().ok_or_else(|| format!("the type `{word}` is not defined"));
            }
        };
        Ok(self.add(word, kind))
    }

    fn define(&mut self, word: &str, schema: &Value, namespace: &str) -> Result<usize, String> {
        let name = schema["name"].as_str().ok_or_else(|| format!("a {word} lacks its `name`"))?;
        let name = full_name(name, schema["namespace"].as_str().unwrap_or(namespace));
        let lacks = |what: &str| format!("the {word} `{name}` lacks its {what}");
        let index = self.add(&name, Kind::Record(Vec::new()));
        self.named.insert(name.clone(), index);
        self.kinds[index] = match word {
            "fixed" => bytes(schema, Some(schema["size"].as_u64().ok_or_else(|| lacks("`size`"))? as usize)),
            "enum" => Kind::Enum(serde_json::from_value(schema["symbols"].clone()).map_err(|_| lacks("`symbols`"))?),
            _ => {
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                let mut members = Vec::new();
                for field in schema["fields"].as_array().ok_or_else(|| lacks("`fields`"))? {
                    let key = field["name"].as_str().ok_or_else(|| lacks("fields' names"))?;
                    let kind = self.schema(&field["type"], namespace).map_err(|cause| format!("`{key}`: {cause}"))?;
                    members.push(Member { key: Key::new(key), kind });
                }
                let kinds: Vec<_> = members.iter().map(|member| &self.kinds[member.kind]).collect();
                let is_decimal =
                    name == logical::VARIABLE_DECIMAL && matches!(kinds[..], [Kind::Int, Kind::Bytes(None)]);
                if self.is_debezium && is_decimal { Kind::VariableDecimal } else { Kind::Record(distinct(members)?) }
            }
        };
        Ok(index)
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Result<usize, String> {
        let kinds = branches.iter().map(|branch| self.schema(branch, namespace)).collect::<Result<Vec<_>, _>>()?;
        if kinds.iter().any(|kind| matches!(self.kinds[*kind], Kind::Union { .. })) {
            return Err("a union is directly inside another".into());
        }
        let short = |kind: usize| self.names[kind].rsplit('.').next().unwrap_or_default();
        let mut uses = HashMap::new();
        kinds.iter().for_each(|kind| *uses.entry(short(*kind)).or_insert(0) += 1);
        let key = |kind: usize| Key::new(if uses[short(kind)] == 1 { short(kind) } else { &self.names[kind] });
        let branches = distinct(kinds.iter().map(|&kind| Member { key: key(kind), kind }).collect())?;
        let several = kinds.iter().filter(|kind| !matches!(self.kinds[**kind], Kind::Null)).count() > 1;
        let named = branches.iter().filter(|branch| self.may_be_named(branch, several));
        let names = Branches::new(named.map(|branch| branch.key.text().into()).collect(), several);
        Ok(self.add("union", Kind::Union { branches, several, names }))
    }

    /// Whether this branch's name, in a path, means the branch. A lone record's own field of that name comes first.
    fn may_be_named(&self, branch: &Member, several: bool) -> bool {
        match &self.kinds[branch.kind] {
            Kind::Null => false,
            Kind::Record(members) if !several => {
                // A record that contains itself has no members yet.
                !members.is_empty() && members.iter().all(|member| member.key != branch.key)
            }
            _ => several,
        }
    }
}

fn spelled_type(schema: &Value) -> Option<Type> {
    let ty = logical::kind(schema["connect.name"].as_str()?, &Value::Null)?.ty()?;
    matches!(ty, Type::Timestamp | Type::Json).then_some(ty)
}

fn distinct(members: Vec<Member>) -> Result<Vec<Member>, String> {
    let mut keys: Vec<_> = members.iter().map(|member| member.key.text()).collect();
    keys.sort_unstable();
    match keys.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("`{}` appears twice in one record or union", pair[0])),
        None => Ok(members),
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.into() } else { format!("{namespace}.{name}") }
}

/// As Avro demands, an invalid logical type leaves the plain one.
fn bytes(schema: &Value, size: Option<usize>) -> Kind {
    let small = |value: &Value| u8::try_from(value.as_u64()?).ok();
    let scale = schema.get("scale").map_or(Some(0), small);
    match (schema["logicalType"].as_str(), small(&schema["precision"]), scale) {
        (Some("decimal"), Some(precision @ 1..), Some(scale)) if scale <= precision => {
            Kind::Decimal { size, precision, scale }
        }
        (Some("uuid"), ..) if size == Some(size_of::<uuid::Bytes>()) => Kind::Uuid,
        _ => Kind::Bytes(size),
    }
}
