//! Extends a schema by the fields that a task finds in records.

use std::collections::{BTreeMap, BTreeSet};

use super::evolution::{number, widens};
use super::layout::member_among;
use super::names::{candidates, folded, same_name, untangle};
use super::{FIELDS_MAX, Field, NAME_BYTES_MAX, NESTING_MAX, Origin, PartitionBy, RESERVED_NAMES, Schema, Type};

impl Schema {
    /// This schema with as much of `found` as it can take. What it leaves out belongs in `_rescued`.
    ///
    /// Fields are matched by path. A type is kept once it is set, unless Iceberg can widen it. A name that
    /// is taken, in any letter case, gets the first free suffix of `_2`, `_3` and so on.
    pub fn extend(&self, found: &[Field]) -> Schema {
        self.extend_for(&[], found)
    }

    /// Like [`Self::extend`], but a new field that a dotted entry of `partition_by` takes for a time is a timestamp.
    /// Only a record can say whether `meta.ts` is a member of a struct, or a key with a dot in it.
    pub fn extend_for(&self, partition_by: &[PartitionBy], found: &[Field]) -> Schema {
        let (mut next, mut found) = (self.clone(), found.to_vec());
        for by in partition_by.iter().filter(|by| by.transform.is_time() && by.column.contains('.')) {
            next.expect_time(&by.column, &mut found);
        }
        extend_fields(&mut next.fields, &found, &mut next.last_field_id, 0);
        next.take_proposed_key(&found);
        untangle(&mut next.fields);
        self.succeeded_by(next)
    }

    fn expect_time(&mut self, name: &str, found: &mut [Field]) {
        if member_among(&self.fields, name).is_some() {
            return;
        }
        let is_key = |field: &Field| field.path().is_some_and(|path| path == [name]);
        let is_known = self.column(name).is_some() || self.fields.iter().any(is_key);
        let has_room = name.len() <= NAME_BYTES_MAX && (self.last_field_id as usize) < FIELDS_MAX;
        if found.iter().any(is_key) && !is_known && has_room {
            let mut column = Field::inferred(name, Type::Timestamp);
            number(&mut column, &mut self.last_field_id);
            self.fields.push(column);
        }
        make_timestamp(found, name);
    }
}

/// Gives the type `timestamp` to the member of a struct that the dotted `name` leads to, if it holds single values.
fn make_timestamp(fields: &mut [Field], name: &str) {
    let (first, rest) = name.split_once('.').map_or((name, None), |(first, rest)| (first, Some(rest)));
    let Some(field) = fields.iter_mut().find(|field| same_name(&field.name, first)) else { return };
    match (&mut field.ty, rest) {
        (Type::Struct(members), Some(rest)) => make_timestamp(members, rest),
        (ty, None) if ty.nesting() == 0 => *ty = Type::Timestamp,
        _ => {}
    }
}

/// The fields of one struct, by what a found field is matched with.
#[derive(Default)]
struct Siblings {
    by_path: BTreeMap<Vec<String>, usize>,
    retired_by_name: BTreeMap<String, usize>,
    folded_names: BTreeSet<String>,
}

impl Siblings {
    fn note(&mut self, position: usize, field: &Field) {
        self.folded_names.insert(folded(&field.name));
        if let Some(path) = field.path() {
            self.by_path.entry(path.into()).or_insert(position);
        } else if field.origin == Origin::Retired && !RESERVED_NAMES.contains(&field.name.as_str()) {
            self.retired_by_name.insert(field.name.clone(), position);
        }
    }
}

fn extend_fields(fields: &mut Vec<Field>, found: &[Field], last: &mut i32, depth: usize) {
    let mut siblings = Siblings::default();
    fields.iter().enumerate().for_each(|(position, field)| siblings.note(position, field));
    for new in found {
        let Some(path) = new.path() else { continue };
        if let Some(position) = siblings.by_path.get(path) {
            let field = &mut fields[*position];
            let inferred = matches!(field.origin, Origin::Value { inferred: true, .. });
            extend_type(&mut field.ty, &new.ty, inferred, last, depth);
        } else if let Some(position) = siblings.retired_by_name.remove(&new.name) {
            let field = &mut fields[position];
            field.origin = new.origin.clone();
            extend_type(&mut field.ty, &new.ty, true, last, depth);
            siblings.note(position, field);
        } else if let Some(field) = admit(new, &siblings.folded_names, last, depth) {
            siblings.note(fields.len(), &field);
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
fn admit(new: &Field, siblings: &BTreeSet<String>, last: &mut i32, depth: usize) -> Option<Field> {
    if new.name.len() > NAME_BYTES_MAX || *last as usize >= FIELDS_MAX {
        return None;
    }
    let before = *last;
    *last += 1;
    let Some(ty) = admit_type(&new.ty, last, depth) else {
        *last = before;
        return None;
    };
    let is_taken = |name: &str| {
        let is_reserved = depth == 0 && RESERVED_NAMES.contains(&name);
        is_reserved || name.is_empty() || siblings.contains(name)
    };
    let name = candidates(&new.name).find(|name| !is_taken(&folded(name)))?;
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
