//! Compares the fields that records have with those of a table.

use stoplog_model::schema::{Field, Origin, Type};

use crate::routes::{has_index, paths_below};

/// The part of `found`, which mirrors a record, that `fields` cannot hold yet, in the form that `extend` takes.
pub fn lacking(fields: &[Field], found: &[Field]) -> Vec<Field> {
    lacking_beside(fields, found, &[])
}

/// `claimed` are the paths in this struct that columns outside it take.
fn lacking_beside(fields: &[Field], found: &[Field], claimed: &[&[String]]) -> Vec<Field> {
    let own = fields.iter().filter_map(Field::path).filter(|path| !has_index(path));
    let paths: Vec<_> = own.chain(claimed.iter().copied()).collect();
    let grown = fields.iter().filter_map(|field| {
        let Origin::Value { path, inferred, .. } = &field.origin else { return None };
        let ty = lacking_in(&field.ty, type_at(found, path)?, *inferred, &paths_below(&paths, path))?;
        Some(Field { id: 0, name: field.name.clone(), ty, origin: field.origin.clone() })
    });
    let new = found.iter().filter_map(|field| {
        let path = field.path().filter(|path| !paths.contains(path))?;
        match paths_below(&paths, path).as_slice() {
            [] => Some(field.clone()),
            inside => {
                let unclaimed = lacking_in(&Type::Struct(Vec::new()), &field.ty, true, inside)?;
                Some(Field::inferred(&field.name, unclaimed))
            }
        }
    });
    grown.chain(new).collect()
}

fn lacking_in(ty: &Type, found: &Type, inferred: bool, claimed: &[&[String]]) -> Option<Type> {
    match (ty, found) {
        (Type::Struct(fields), Type::Struct(found)) => {
            Some(lacking_beside(fields, found, claimed)).filter(|fields| !fields.is_empty()).map(Type::Struct)
        }
        (Type::List { element, .. }, Type::List { element: found, .. }) => {
            lacking_in(element, found, inferred, &[]).map(Type::list)
        }
        (Type::Map { value, .. }, Type::Map { value: found, .. }) => {
            lacking_in(value, found, inferred, &[]).map(Type::map)
        }
        (Type::Int, Type::Long) | (Type::Float, Type::Double) if inferred => Some(found.clone()),
        (Type::Decimal { precision, scale }, Type::Decimal { precision: wider, scale: same }) => {
            (inferred && wider > precision && scale == same).then(|| found.clone())
        }
        _ => None,
    }
}

fn type_at<'a>(found: &'a [Field], path: &[String]) -> Option<&'a Type> {
    let (key, rest) = path.split_first()?;
    match &found.iter().find(|field| field.name == *key)?.ty {
        ty if rest.is_empty() => Some(ty),
        Type::Struct(members) => type_at(members, rest),
        _ => None,
    }
}
