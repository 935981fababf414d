//! What a spec's columns say about JSON that has no schema: which strings are decimals in base64.

use stoplog_model::schema::Type;
use stoplog_model::spec::{Column, Encoding, Envelope, Spec, Split};

use super::{Kind, Members};
use crate::envelope::below_key;
use crate::routes::index_in;

/// For a record's value. None if the spec says nothing.
pub fn of_values(spec: &Spec) -> Option<Kind> {
    let rows = match (spec.source.envelope, spec.source.splitting()) {
        (Envelope::Debezium, _) => vec![vec!["before".into()], vec!["after".into()]],
        (_, Some(Split::Array(path))) => vec![path],
        _ => vec![Vec::new()],
    };
    describe(spec, |path| rows.iter().map(|row| [row, path].concat()).collect())
}

/// For its key, which has some of the same fields.
pub fn of_keys(spec: &Spec) -> Option<Kind> {
    describe(spec, |path| vec![below_key(path).unwrap_or(path).into()])
}

fn describe(spec: &Spec, places_of: impl Fn(&[String]) -> Vec<Vec<String>>) -> Option<Kind> {
    let mut top = None;
    for column in spec.table.columns.iter().filter(|column| column.expr.is_none()) {
        for path in places_of(&column.path()) {
            if let Some(kind) = kind_of(column, spec.source.envelope) {
                // An array's elements have the array's own kind.
                let keys = path.iter().filter(|key| index_in(key).is_none());
                let mut place = top.get_or_insert(Kind::Plain(None));
                for key in keys {
                    place = member(place, key);
                }
                *place = kind;
            }
        }
    }
    top
}

fn kind_of(column: &Column, envelope: Envelope) -> Option<Kind> {
    match (column.encoding, column.ty.innermost()) {
        (Some(Encoding::Base64), ty @ Type::Decimal { scale, .. }) => {
            Some(Kind::Decimal { ty: ty.clone(), scale: (*scale).into() })
        }
        (Some(Encoding::Base64), _) => Some(Kind::VariableDecimal),
        (None, Type::Decimal { .. }) if envelope == Envelope::Debezium => Some(Kind::DoubtfulDecimal),
        (Some(Encoding::Text) | None, _) => None,
    }
}

/// Makes `object` a struct with this member, unless it is one already.
fn member<'a>(object: &'a mut Kind, key: &str) -> &'a mut Kind {
    if !matches!(object, Kind::Struct(_)) {
        *object = Kind::Struct(Members::default());
    }
    let Kind::Struct(members) = object else { unreachable!("it has just been made one") };
    members.add(key.into(), Kind::Plain(None));
    &mut members.in_order[members.by_key[key]].1
}
