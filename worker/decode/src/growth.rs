//! When to ask the leader for more columns, and for which.

use stoplog_model::message::Message;
use stoplog_model::schema::{FIELDS_MAX, Field, NESTING_MAX, Origin, Schema, Type};
use stoplog_model::{Offset, Partition};

use crate::routes::{has_index, paths_below};

/// The most field ids that it can take to reach one new value.
const IDS_PER_VALUE_MAX: usize = 2 * NESTING_MAX + 1;

pub struct Growth {
    /// The table's schema, plus whatever the leader was asked for and left out. Nothing in it is asked for again.
    asked: Schema,
    full: bool,
    /// The record that prompted the open proposal, and the proposal.
    proposal: Option<((Partition, Offset), Vec<Field>)>,
    /// A record that has had its answer, and gets no second one.
    answered: Option<(Partition, Offset)>,
    answers: u64,
}

impl Growth {
    pub fn new(schema: &Schema) -> Self {
        Self { asked: schema.clone(), full: false, proposal: None, answered: None, answers: 0 }
    }

    /// Whether this record is the one that was just answered. It is so only once.
    #[inline]
    pub fn was_answered(&mut self, message: &Message) -> bool {
        self.answered.take_if(|answered| *answered == (message.partition, message.offset)).is_some()
    }

    /// How often the leader has answered. What is worth asking changes only then.
    pub fn answers(&self) -> u64 {
        self.answers
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    /// Whether the leader would take any of these. It runs the same `extend`, so a futile round trip is foreseen.
    pub fn is_worth_asking(&mut self, lacking: &[Field]) -> bool {
        let worth = !lacking.is_empty() && self.asked.extend(lacking).id != self.asked.id;
        self.full |= !worth && self.asked.last_field_id as usize + IDS_PER_VALUE_MAX > FIELDS_MAX;
        worth
    }

    pub fn propose(&mut self, prompt: &Message, fields: &[Field]) {
        self.proposal = Some(((prompt.partition, prompt.offset), fields.to_vec()));
    }

    /// With `changed`, `schema` differs from the one that the proposal was made against.
    pub fn answer(&mut self, schema: &Schema, changed: bool) {
        let (prompt, fields) = self.proposal.take().unzip();
        if changed {
            (self.asked, self.full) = (schema.clone(), false);
        } else {
            self.asked = self.asked.extend(&fields.unwrap_or_default());
        }
        self.answered = prompt.or(self.answered);
        self.answers += 1;
    }
}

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
                Some(Field::inferred(&field.name, lacking_in(&Type::Struct(Vec::new()), &field.ty, true, inside)?))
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
