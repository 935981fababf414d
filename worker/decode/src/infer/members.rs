//! The keys that have been seen in one object, and whether they are a struct's names or a map's data.

use std::collections::HashMap;

use stoplog_model::schema::{FIELDS_MAX, Field, NAME_BYTES_MAX, Type};

use super::Shape;
use crate::field_names::{Look, look};
use crate::routes::has_index;

/// A new object with this many keys, few of which come together, is a map whatever they look like. It is also how
/// many numbered keys a struct takes when they come few at a time.
const SPARSE_KEYS_MAX: usize = 64;

/// Keys come few at a time if no object has more than one in this many of them.
const SPARSE_RATIO: usize = 4;

/// A new object with this many keys and values of one kind is a map, and a struct like that takes no more keys that
/// come few at a time.
const ALIKE_KEYS_MAX: usize = 256;

/// This many numbered keys are data even if their stems differ. Fewer may be names, like `u1` and `w1`.
const STEMS_MAX: usize = 8;

/// In the order of their first appearance.
#[derive(Default)]
pub(super) struct Members {
    shapes: Vec<(String, Shape)>,
    by_key: HashMap<String, usize>,
    /// How many of `shapes` come from the schema. With any, the object is a struct for good.
    known: usize,
    /// The most keys in one object.
    widest: usize,
}

impl Members {
    pub fn of(fields: &[Field]) -> Self {
        let mut members = Self::default();
        let paths = fields.iter().filter_map(|field| Some((field.path()?, &field.ty)));
        paths.filter(|(path, _)| !has_index(path)).for_each(|(path, ty)| members.settle(path, ty));
        members
    }

    fn settle(&mut self, path: &[String], ty: &Type) {
        let Some((key, rest)) = path.split_first() else { return };
        let shape = self.entry(key);
        if matches!(shape, Shape::Unknown) {
            *shape = if rest.is_empty() { Shape::of(ty) } else { Shape::Object(Self::default()) };
        }
        if let Shape::Object(members) = shape {
            members.settle(rest, ty);
        }
        self.known = self.shapes.len();
    }

    fn entry(&mut self, key: &str) -> &mut Shape {
        let index = self.by_key.get(key).copied().unwrap_or_else(|| {
            self.by_key.insert(key.into(), self.shapes.len());
            self.shapes.push((key.into(), Shape::Unknown));
            self.shapes.len() - 1
        });
        &mut self.shapes[index].1
    }

    /// None for a new key that is too long, or one too many.
    pub fn admit(&mut self, key: &str, keys_left: &mut usize) -> Option<&mut Shape> {
        if !self.by_key.contains_key(key) {
            if key.len() > NAME_BYTES_MAX {
                return None;
            }
            *keys_left = keys_left.checked_sub(1)?;
        }
        Some(self.entry(key))
    }

    pub fn saw_object_of(&mut self, keys: usize) {
        self.widest = self.widest.max(keys);
    }

    pub fn merge(&mut self, other: Self) {
        self.saw_object_of(other.widest);
        other.shapes.into_iter().for_each(|(key, shape)| self.entry(&key).merge(shape));
    }

    /// The type of an object inside a record.
    pub fn into_type(self) -> Option<Type> {
        let are_alike = self.are_alike();
        if self.known == 0 && self.is_map(are_alike) {
            let mut value = if are_alike { Shape::Unknown } else { Shape::Simple(Type::Json) };
            self.shapes.into_iter().for_each(|(_, shape)| value.merge(shape));
            return value.into_type().map(Type::map);
        }
        let keys_max = if are_alike && self.is_sparse() { ALIKE_KEYS_MAX } else { usize::MAX };
        let fields = self.into_fields(keys_max);
        (!fields.is_empty()).then_some(Type::Struct(fields))
    }

    /// Leaves out the new keys that are data, and those past the first `keys_max`.
    pub fn into_fields(self, keys_max: usize) -> Vec<Field> {
        let numbered_max = if self.is_sparse() { SPARSE_KEYS_MAX } else { usize::MAX };
        let (mut fields, mut numbered) = (Vec::new(), 0);
        for (index, (key, shape)) in self.shapes.into_iter().enumerate() {
            let is_name = match look(&key) {
                Look::Name => true,
                Look::Numbered(_) => {
                    numbered += 1;
                    numbered <= numbered_max
                }
                Look::Data => false,
            };
            if index < self.known || (is_name && index < keys_max) {
                fields.extend(shape.into_type().map(|ty| Field::inferred(&key, ty)));
            }
        }
        fields.truncate(FIELDS_MAX);
        fields
    }

    fn is_map(&self, are_alike: bool) -> bool {
        let (keys, mut data, mut stems) = (self.shapes.len(), 0, Vec::new());
        for (key, _) in &self.shapes {
            match look(key) {
                Look::Name => {}
                Look::Numbered(stem) => stems.push(stem),
                Look::Data => data += 1,
            }
        }
        let is_family = stems.len() >= STEMS_MAX || stems.iter().all(|stem| *stem == stems[0]);
        let numbered = if are_alike && is_family { stems.len() } else { 0 };
        let are_many = keys >= ALIKE_KEYS_MAX || (keys >= SPARSE_KEYS_MAX && self.is_sparse());
        2 * (data + numbered) > keys || (are_alike && are_many)
    }

    fn is_sparse(&self) -> bool {
        self.widest * SPARSE_RATIO <= self.shapes.len()
    }

    /// Whether the values are of one kind.
    fn are_alike(&self) -> bool {
        let mut kinds = self.shapes.iter().filter_map(|(_, shape)| shape.kind());
        let first = kinds.next();
        kinds.all(|kind| Some(kind) == first)
    }
}
