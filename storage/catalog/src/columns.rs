//! A table's columns, between Iceberg's JSON and Stoplog's schema.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stoplog_model::schema::{Field, NESTING_MAX, Schema, Type};
use stoplog_model::wording::shorten;

use crate::Metadata;

const TYPE_CHARS_MAX: usize = 60;

impl Metadata {
    /// Its columns, each filled from the key of its name. One of a type that Stoplog cannot write is left out, and is a
    /// misfit if it is required.
    pub fn columns(&self) -> Result<Schema, String> {
        let mut reading = Reading::default();
        let fields = reading.fields(self.current_schema(), "", 0)?;
        Ok(Schema { fields, last_field_id: self.last_column_id, required: reading.required, ..Schema::default() })
    }

    /// The names of its columns of types that Stoplog cannot write.
    pub(crate) fn unwritable_columns(&self, writable: &Schema) -> impl Iterator<Item = &str> {
        let columns = members(self.current_schema()).iter();
        let unwritable = columns.filter(|column| writable.fields.iter().all(|field| column["id"] != field.id));
        unwritable.filter_map(|column| column["name"].as_str()).collect::<Vec<_>>().into_iter()
    }

    /// Its schema with the fields, wider types and new names of `wanted`, unless it has them all.
    pub(crate) fn schema_with(&self, wanted: &Schema) -> Option<Value> {
        let mut schema = self.current_schema().clone();
        extend_struct(&mut schema, &wanted.fields, self.last_column_id);
        (schema != *self.current_schema()).then_some(schema)
    }
}

fn members(ty: &Value) -> &[Value] {
    ty["fields"].as_array().map_or(&[], Vec::as_slice)
}

fn id_in(value: &Value) -> i32 {
    value.as_i64().and_then(|id| id.try_into().ok()).unwrap_or(0)
}

#[derive(Default)]
struct Reading {
    required: BTreeSet<i32>,
}

impl Reading {
    fn fields(&mut self, ty: &Value, parent: &str, depth: usize) -> Result<Vec<Field>, String> {
        let mut fields = Vec::new();
        for member in members(ty) {
            let (id, name) = (id_in(&member["id"]), member["name"].as_str().unwrap_or_default());
            let (place, is_required) = (format!("{parent}{name}"), member["required"] == true);
            match self.ty(&member["type"], &place, depth)? {
                Some(ty) => fields.push(Field { id, ..Field::declared(name, ty) }),
                None if is_required => {
                    let ty = shorten(&member["type"].to_string(), TYPE_CHARS_MAX);
                    return Err(format!("its column `{place}` is required, and Stoplog cannot write its type, {ty}"));
                }
                None => {}
            }
            self.required.extend(is_required.then_some(id));
        }
        Ok(fields)
    }

    fn ty(&mut self, ty: &Value, place: &str, depth: usize) -> Result<Option<Type>, String> {
        if let Some(name) = ty.as_str() {
            return Ok(primitive(name));
        }
        let mut inner = |part: &str| {
            let id = id_in(&ty[format!("{part}-id")]);
            self.required.extend((ty[format!("{part}-required")] == true).then_some(id));
            Ok::<_, String>(self.ty(&ty[part], place, depth + 1)?.map(|inner| (id, Box::new(inner))))
        };
        Ok(match ty["type"].as_str().filter(|_| depth < NESTING_MAX) {
            Some("list") => inner("element")?.map(|(element_id, element)| Type::List { element_id, element }),
            Some("map") if ty["key"] == "string" => {
                inner("value")?.map(|(value_id, value)| Type::Map { key_id: id_in(&ty["key-id"]), value_id, value })
            }
            Some("struct") => {
                let fields = self.fields(ty, &format!("{place}."), depth + 1)?;
                (!fields.is_empty()).then_some(Type::Struct(fields))
            }
            _ => None,
        })
    }
}

fn primitive(name: &str) -> Option<Type> {
    match name {
        "timestamptz" => Some(Type::Timestamp),
        "timestamp" => Some(Type::LocalTimestamp),
        // A spec spells the others as Iceberg does.
        other => other.parse().ok(),
    }
}

pub(crate) fn struct_to_json(fields: &[Field]) -> Value {
    json!({ "type": "struct", "fields": fields.iter().map(field_to_json).collect::<Vec<_>>() })
}

fn field_to_json(field: &Field) -> Value {
    json!({ "id": field.id, "name": field.name, "required": false, "type": type_to_json(&field.ty) })
}

fn type_to_json(ty: &Type) -> Value {
    match ty {
        Type::Timestamp => "timestamptz".into(),
        Type::LocalTimestamp => "timestamp".into(),
        Type::Json => "string".into(),
        Type::Decimal { precision, scale } => format!("decimal({precision}, {scale})").into(),
        Type::List { element_id, element } => json!({
            "type": "list", "element-id": element_id, "element": type_to_json(element), "element-required": false,
        }),
        Type::Map { key_id, value_id, value } => json!({
            "type": "map", "key-id": key_id, "key": "string",
            "value-id": value_id, "value": type_to_json(value), "value-required": false,
        }),
        Type::Struct(fields) => struct_to_json(fields),
        simple => simple.to_string().into(),
    }
}

fn has_name(member: &Value, name: &str) -> bool {
    member["name"].as_str().is_some_and(|own| own.to_lowercase() == name.to_lowercase())
}

/// A wanted field that the struct lacks is new if its id is above `last_id`. Otherwise another writer has dropped it.
fn extend_struct(ty: &mut Value, wanted: &[Field], last_id: i32) {
    let Some(members) = ty.get_mut("fields").and_then(Value::as_array_mut) else { return };
    for field in wanted {
        if let Some(member) = members.iter_mut().find(|member| member["id"] == field.id) {
            if !has_name(member, &field.name) {
                member["name"] = field.name.as_str().into();
            }
            extend_type(&mut member["type"], &field.ty, last_id);
        } else if field.id > last_id {
            // The name may be that of a column which Stoplog cannot write.
            let names =
                std::iter::once(field.name.clone()).chain((2..).map(|number| format!("{}_{number}", field.name)));
            let name = names.into_iter().find(|name| members.iter().all(|member| !has_name(member, name)));
            members.push(field_to_json(&Field { name: name.unwrap_or_default(), ..field.clone() }));
        }
    }
}

fn extend_type(ty: &mut Value, wanted: &Type, last_id: i32) {
    match wanted {
        Type::Struct(fields) => extend_struct(ty, fields, last_id),
        Type::List { element, .. } if ty.is_object() => extend_type(&mut ty["element"], element, last_id),
        Type::Map { value, .. } if ty.is_object() => extend_type(&mut ty["value"], value, last_id),
        Type::Long | Type::Double | Type::Decimal { .. }
            if ty.as_str().and_then(primitive).as_ref() != Some(wanted) =>
        {
            *ty = type_to_json(wanted);
        }
        _ => {}
    }
}
