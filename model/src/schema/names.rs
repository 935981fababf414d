//! Keeps the full names of a schema's fields apart.
//!
//! Iceberg knows a field by the names that lead to it, joined with dots, and refuses a schema in which two fields
//! have the same one. So a column `meta.ts` clashes with the member `ts` of a column `meta`.

use std::collections::BTreeSet;

use super::{Field, Origin, RESERVED_NAMES, Type};

/// Many readers ignore letter case, so two names may not differ by it alone.
pub(super) fn same_name(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

/// Equal for two names that are the [`same_name`].
pub(super) fn folded(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}

/// `name` without dots, and then with the suffixes `_2`, `_3` and so on.
pub(super) fn candidates(name: &str) -> impl Iterator<Item = String> + use<> {
    let base = name.replace('.', "_");
    std::iter::once(base.clone()).chain((2..).map(move |number| format!("{base}_{number}")))
}

/// How good a field's right to its name is, the best first. A member's is no better than its struct's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    Declared,
    Inferred,
    /// Not declared, and with a dot in it. Release 0.1.0 made such a column for `day(meta.ts)`.
    Dotted,
}

impl Claim {
    fn of(field: &Field) -> Self {
        match field.origin {
            Origin::Value { inferred: true, .. } | Origin::Retired if field.name.contains('.') => Self::Dotted,
            Origin::Value { inferred: true, .. } | Origin::Retired => Self::Inferred,
            _ => Self::Declared,
        }
    }
}

/// Renames the field with the worse claim in each clash. Returns those fields' claims and former full names.
pub(super) fn untangle(fields: &mut [Field]) -> Vec<(Claim, String)> {
    let mut names = FullNames::default();
    if has_dot(fields) {
        for turn in [Claim::Declared, Claim::Inferred, Claim::Dotted] {
            names.give_out(fields, "", Claim::Declared, turn);
        }
    }
    names.renamed
}

fn has_dot(fields: &[Field]) -> bool {
    fields.iter().any(|field| field.name.contains('.') || has_dot(field.ty.members()))
}

#[derive(Default)]
struct FullNames {
    taken: BTreeSet<String>,
    renamed: Vec<(Claim, String)>,
}

impl FullNames {
    /// Gives their names to the fields whose claim is `turn`.
    fn give_out(&mut self, fields: &mut [Field], prefix: &str, outer: Claim, turn: Claim) {
        for field in fields {
            let claim = Claim::of(field).max(outer);
            if claim == turn {
                self.give(field, prefix, claim);
            }
            if claim <= turn {
                self.give_out_inside(&mut field.ty, &format!("{prefix}{}", field.name), claim, turn);
            }
        }
    }

    fn give_out_inside(&mut self, ty: &mut Type, name: &str, outer: Claim, turn: Claim) {
        match ty {
            Type::List { element, .. } => self.give_out_inside(element, &format!("{name}.element"), outer, turn),
            Type::Map { value, .. } => self.give_out_inside(value, &format!("{name}.value"), outer, turn),
            Type::Struct(members) => self.give_out(members, &format!("{name}."), outer, turn),
            _ => {}
        }
    }

    fn give(&mut self, field: &mut Field, prefix: &str, claim: Claim) {
        let needed = |name: &str| needed_by(&field.ty, folded(&format!("{prefix}{name}")));
        let is_free = |name: &str| needed(name).iter().all(|full| !self.taken.contains(full));
        if !is_free(&field.name) {
            let is_reserved = |name: &str| RESERVED_NAMES.iter().any(|reserved| same_name(reserved, name));
            let free = candidates(&field.name).find(|name| is_free(name) && !is_reserved(name)).unwrap_or_default();
            let former = std::mem::replace(&mut field.name, free);
            self.renamed.push((claim, format!("{prefix}{former}")));
        }
        self.taken.extend(needed(&field.name));
    }
}

/// A field's full name, and those of the elements, keys and values in it, which cannot be called anything else.
fn needed_by(ty: &Type, name: String) -> Vec<String> {
    let mut names = match ty {
        Type::List { element, .. } => needed_by(element, format!("{name}.element")),
        Type::Map { value, .. } => [vec![format!("{name}.key")], needed_by(value, format!("{name}.value"))].concat(),
        _ => Vec::new(),
    };
    names.push(name);
    names
}
