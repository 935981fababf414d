//! What every change of a schema shares: new field ids, the types that may widen, and how one schema follows another.
//! Only changes that Iceberg can make are made, so every older file stays readable.

use super::names::untangle;
use super::{Field, Origin, Schema, Type};

/// Gives `field`, and all that lies inside it, the ids after `last`.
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
pub(super) fn widens(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Int, Type::Long) | (Type::Float, Type::Double) => true,
        (Type::Decimal { precision, scale }, Type::Decimal { precision: wider, scale: same }) => {
            precision <= wider && scale == same
        }
        _ => from == to,
    }
}

impl Schema {
    /// This schema with one of two fields renamed wherever they share a full name, as release 0.1.0 let them.
    pub fn untangled(&self) -> Schema {
        let mut next = self.clone();
        untangle(&mut next.fields);
        self.succeeded_by(next)
    }

    /// The columns that differ from those of `earlier`, in words.
    pub fn differences_from(&self, earlier: &Schema) -> Vec<String> {
        let difference = |field: &Field| {
            let Field { name, ty, .. } = field;
            match earlier.fields.iter().find(|was| was.id == field.id) {
                None => Some(match self.conversions.iter().find(|conversion| conversion.to.id == field.id) {
                    Some(conversion) => format!("convert column {name}: {} -> {ty}", conversion.from.ty),
                    None => format!("add column {name} {ty}"),
                }),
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
        let is_removed = |was: &&Field| self.field_by_id(was.id).is_none() && !self.has_converted(was.id);
        let removed = earlier.fields.iter().filter(is_removed).map(|was| format!("remove column {}", was.name));
        self.fields.iter().filter_map(difference).chain(removed).collect()
    }

    pub(crate) fn succeeded_by(&self, next: Schema) -> Schema {
        let is_changed = next.fields != self.fields || next.required != self.required || next.key != self.key;
        Schema { id: self.id + i32::from(is_changed), ..next }
    }
}
