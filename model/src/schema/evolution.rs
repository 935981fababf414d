//! How a schema changes: by a new spec, or by the fields that a task finds in records.
//! Only changes that Iceberg can make are made, so every older file stays readable.

use super::{FIELDS_MAX, Field, NAME_BYTES_MAX, NESTING_MAX, Origin, RESERVED_NAMES, Schema, Type};
use crate::spec::{Format, Include, OnNewField, Spec, Tombstones};

/// Many readers ignore letter case, so two fields may not differ by it alone.
pub(super) fn same_name(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

pub(super) fn number(field: &mut Field, last: &mut i32) {
    *last += 1;
    field.id = *last;
    number_inside(&mut field.ty, last);
}

fn number_inside(ty: &mut Type, last: &mut i32) {
    match ty {
        Type::List { element_id, element } => {
            *last += 1;
            *element_id = *last;
            number_inside(element, last);
        }
        Type::Map { key_id, value_id, value } => {
            *last += 2;
            (*key_id, *value_id) = (*last - 1, *last);
            number_inside(value, last);
        }
        Type::Struct(fields) => fields.iter_mut().for_each(|field| number(field, last)),
        _ => {}
    }
}

/// Whether Iceberg can read values written as `from` as `to`.
fn widens(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Int, Type::Long) | (Type::Float, Type::Double) => true,
        (Type::Decimal { precision, scale }, Type::Decimal { precision: wider, scale: same }) => {
            precision <= wider && scale == same
        }
        _ => from == to,
    }
}

impl Schema {
    /// The schema that `spec` asks for, as a change to this one.
    pub fn declare(&self, spec: &Spec) -> Result<Schema, String> {
        let mut next = self.clone();
        next.rename_partition_column(spec.partition_column())?;
        let wanted = wanted_columns(spec, &next);
        let mut declaring = Declaring { last: &mut next.last_field_id, adding: spec.on_new_field() == OnNewField::Add };
        declaring.fields(&mut next.fields, wanted, "")?;
        if next.last_field_id as usize > FIELDS_MAX + 2 * RESERVED_NAMES.len() {
            return Err(format!("the table would have more than {FIELDS_MAX} fields"));
        }
        Ok(self.succeeded_by(next))
    }

    /// The column keeps its id, so the files that hold it stay as they are.
    fn rename_partition_column(&mut self, name: &str) -> Result<(), String> {
        if self.column(name).is_some_and(|field| field.origin != Origin::Partition) {
            return Err(format!("`partition_column` cannot be `{name}`: the table has such a column"));
        }
        if let Some(field) = self.fields.iter_mut().find(|field| field.origin == Origin::Partition) {
            field.name = name.into();
        }
        Ok(())
    }

    /// This schema with as much of `found` as it can take. What it leaves out belongs in `_rescued`.
    ///
    /// Fields are matched by path. A type is kept once it is set, unless Iceberg can widen it. A name that
    /// is taken, in any letter case, gets the first free suffix of `_2`, `_3` and so on.
    pub fn extend(&self, found: &[Field]) -> Schema {
        let mut next = self.clone();
        extend_fields(&mut next.fields, found, &mut next.last_field_id, 0);
        self.succeeded_by(next)
    }

    /// The columns that differ from those of `earlier`, in words.
    pub fn differences_from(&self, earlier: &Schema) -> Vec<String> {
        let difference = |field: &Field| {
            let Field { name, ty, .. } = field;
            match earlier.fields.iter().find(|was| was.id == field.id) {
                None => Some(format!("add column {name} {ty}")),
                Some(was) if was == field => None,
                Some(_) if field.origin == Origin::Retired => {
                    Some(format!("keep column {name}, but no longer fill it"))
                }
                Some(was) if was.name != *name => Some(format!("rename column {} to {name}", was.name)),
                Some(was) if was.ty.to_string() != ty.to_string() => {
                    Some(format!("change column {name}: {} -> {ty}", was.ty))
                }
                Some(_) => Some(format!("change how column {name} is read")),
            }
        };
        self.fields.iter().filter_map(difference).collect()
    }

    fn succeeded_by(&self, next: Schema) -> Schema {
        Schema { id: self.id + i32::from(next.fields != self.fields), ..next }
    }
}

fn wanted_columns(spec: &Spec, current: &Schema) -> Vec<Field> {
    let table = &spec.table;
    let mut fields: Vec<Field> = table.columns.iter().map(|column| column.field()).collect();
    let adding = spec.on_new_field() == OnNewField::Add;
    if spec.source.format == Format::Raw {
        fields.push(Field::system("value", Type::Binary, Origin::Raw));
    }
    // Left to inference, an epoch number would become a `long`, which no time transform takes.
    for by in table.partition_by.iter().filter(|by| adding && by.transform.is_time()) {
        let named = |name: &str| same_name(name, &by.column);
        let known = fields.iter().chain(&current.fields).any(|field| named(&field.name));
        if !known && !RESERVED_NAMES.into_iter().any(named) {
            fields.push(Field::inferred(&by.column, Type::Timestamp));
        }
    }
    fields.extend(Field::coordinates(spec.partition_column()));
    let optional = [
        (table.include.contains(&Include::Key), Field::key()),
        (table.include.contains(&Include::Headers), Field::headers()),
        (table.tombstones == Tombstones::Row, Field::system("_tombstone", Type::Boolean, Origin::Tombstone)),
        (adding, Field::system("_rescued", Type::Json, Origin::Rescued)),
    ];
    fields.extend(optional.into_iter().filter_map(|(wanted, field)| wanted.then_some(field)));
    fields
}

struct Declaring<'a> {
    last: &'a mut i32,
    /// New fields are added, so one that the spec does not name goes on being filled.
    adding: bool,
}

impl Declaring<'_> {
    fn fields(&mut self, fields: &mut Vec<Field>, wanted: Vec<Field>, parent: &str) -> Result<(), String> {
        for field in fields.iter_mut().filter(|field| !wanted.iter().any(|want| same_name(&want.name, &field.name))) {
            match &mut field.origin {
                Origin::Value { inferred, .. } if self.adding => *inferred = true,
                origin => *origin = Origin::Retired,
            }
        }
        for mut want in wanted {
            match fields.iter_mut().find(|field| same_name(&field.name, &want.name)) {
                Some(field) => {
                    self.ty(&mut field.ty, want.ty, &format!("{parent}{}", want.name))?;
                    (field.name, field.origin) = (want.name, want.origin);
                }
                None => {
                    number(&mut want, self.last);
                    fields.push(want);
                }
            }
        }
        Ok(())
    }

    fn ty(&mut self, ty: &mut Type, wanted: Type, place: &str) -> Result<(), String> {
        match (ty, wanted) {
            (Type::Struct(fields), Type::Struct(wanted)) => self.fields(fields, wanted, &format!("{place}.")),
            (Type::List { element: inner, .. }, Type::List { element: wanted, .. })
            | (Type::Map { value: inner, .. }, Type::Map { value: wanted, .. }) => self.ty(inner, *wanted, place),
            // Iceberg stores both as strings.
            (ty, wanted) if widens(ty, &wanted) || (*ty == Type::Json && wanted == Type::String) => {
                *ty = wanted;
                Ok(())
            }
            (ty, wanted) => Err(format!(
                "column `{place}` is {ty}, which Iceberg cannot change to {wanted}; \
                 add a column under another name, with `from = \"{place}\"`"
            )),
        }
    }
}

fn extend_fields(fields: &mut Vec<Field>, found: &[Field], last: &mut i32, depth: usize) {
    for new in found.iter().filter(|new| new.path().is_some()) {
        if let Some(field) = fields.iter_mut().find(|field| field.path() == new.path()) {
            let inferred = matches!(field.origin, Origin::Value { inferred: true, .. });
            extend_type(&mut field.ty, &new.ty, inferred, last, depth);
        } else if let Some(field) =
            fields.iter_mut().find(|field| field.origin == Origin::Retired && field.name == new.name)
            && !RESERVED_NAMES.contains(&new.name.as_str())
        {
            field.origin = new.origin.clone();
            extend_type(&mut field.ty, &new.ty, true, last, depth);
        } else if let Some(field) = admit(new, fields, last, depth) {
            fields.push(field);
        }
    }
}

fn extend_type(ty: &mut Type, found: &Type, inferred: bool, last: &mut i32, depth: usize) {
    match (ty, found) {
        (Type::Struct(fields), Type::Struct(found)) => extend_fields(fields, found, last, depth + 1),
        (Type::List { element: inner, .. }, Type::List { element: found, .. })
        | (Type::Map { value: inner, .. }, Type::Map { value: found, .. }) => {
            extend_type(inner, found, inferred, last, depth + 1);
        }
        (ty, found) if inferred && widens(ty, found) => *ty = found.clone(),
        _ => {}
    }
}

/// Numbers and names as much of a new field as the limits allow.
fn admit(new: &Field, siblings: &[Field], last: &mut i32, depth: usize) -> Option<Field> {
    if new.name.len() > NAME_BYTES_MAX || *last as usize >= FIELDS_MAX {
        return None;
    }
    let before = *last;
    *last += 1;
    let Some(ty) = admit_type(&new.ty, last, depth) else {
        *last = before;
        return None;
    };
    let taken = |name: &String| {
        let reserved = depth == 0 && RESERVED_NAMES.iter().any(|reserved| same_name(reserved, name));
        reserved || name.is_empty() || siblings.iter().any(|field| same_name(&field.name, name))
    };
    // A dot in a name would clash with the path of a nested field.
    let base = new.name.replace('.', "_");
    let name = std::iter::once(base.clone()).chain((2..).map(|n| format!("{base}_{n}"))).find(|name| !taken(name))?;
    Some(Field { id: before + 1, name, ty, origin: new.origin.clone() })
}

fn admit_type(ty: &Type, last: &mut i32, depth: usize) -> Option<Type> {
    let first = *last + 1;
    match ty {
        Type::List { .. } | Type::Map { .. } | Type::Struct(_) if depth >= NESTING_MAX => Some(Type::Json),
        Type::List { element, .. } => {
            *last += 1;
            Some(Type::List { element_id: first, element: Box::new(admit_type(element, last, depth + 1)?) })
        }
        Type::Map { value, .. } => {
            *last += 2;
            Some(Type::Map { key_id: first, value_id: first + 1, value: Box::new(admit_type(value, last, depth + 1)?) })
        }
        Type::Struct(found) => {
            let mut fields = Vec::new();
            extend_fields(&mut fields, found, last, depth + 1);
            (!fields.is_empty()).then_some(Type::Struct(fields))
        }
        simple => Some(simple.clone()),
    }
}
