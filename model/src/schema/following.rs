//! How a schema follows that of a table in an outside catalog, which other writers change too.

use super::{Field, Origin, Schema, Type};

impl Schema {
    /// This schema with the names, types and further fields of `table`, matched by id. Each field keeps its place, and
    /// where its values come from.
    pub fn following(&self, table: &Schema) -> Schema {
        let mut fields = self.fields.clone();
        follow_fields(&mut fields, &table.fields);
        let required = table.required.iter().chain(&self.key).copied().collect();
        self.succeeded_by(Schema { fields, last_field_id: table.last_field_id, required, ..self.clone() })
    }

    /// The column or the member of a struct that has this id, with its dotted name.
    pub fn field_by_id(&self, id: i32) -> Option<(String, &Field)> {
        field_among(&self.fields, id)
    }

    /// The full name of a field that must have a value, and that nothing fills.
    pub fn unfilled_required_field(&self) -> Option<String> {
        self.unfilled_among(&self.fields)
    }

    fn unfilled_among(&self, fields: &[Field]) -> Option<String> {
        fields.iter().find_map(|field| match field.origin {
            Origin::Retired => self.required.contains(&field.id).then(|| field.name.clone()),
            _ => self.unfilled_among(field.ty.members()).map(|member| format!("{}.{member}", field.name)),
        })
    }
}

fn field_among(fields: &[Field], id: i32) -> Option<(String, &Field)> {
    fields.iter().find_map(|field| match &field.ty {
        _ if field.id == id => Some((field.name.clone(), field)),
        Type::Struct(members) => {
            field_among(members, id).map(|(name, member)| (format!("{}.{name}", field.name), member))
        }
        _ => None,
    })
}

fn follow_fields(fields: &mut Vec<Field>, theirs: &[Field]) {
    for field in fields.iter_mut() {
        match theirs.iter().find(|their| their.id == field.id) {
            Some(their) => {
                field.name = their.name.clone();
                follow_type(&mut field.ty, &their.ty);
            }
            None => mark_dropped(field),
        }
    }
    let is_new = |their: &&Field| fields.iter().all(|field| field.id != their.id);
    let new: Vec<_> = theirs.iter().filter(is_new).cloned().collect();
    fields.extend(new);
}

fn follow_type(ty: &mut Type, theirs: &Type) {
    match (ty, theirs) {
        (Type::Struct(fields), Type::Struct(theirs)) => follow_fields(fields, theirs),
        (Type::List { element: inner, .. }, Type::List { element: theirs, .. })
        | (Type::Map { value: inner, .. }, Type::Map { value: theirs, .. }) => follow_type(inner, theirs),
        (Type::Json, Type::String) => {}
        (ty, theirs) => *ty = theirs.clone(),
    }
}

/// Earlier files hold the field, so it stays. It gives up its name, since a new column of that name has another id.
fn mark_dropped(field: &mut Field) {
    field.name = format!("_dropped_{}", field.id);
    field.origin = Origin::Retired;
}
