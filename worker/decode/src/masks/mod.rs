//! The fields of a record that the table must not see. They are hidden in the input itself, so no column, `_rescued`,
//! reason or inferred name can have them.

mod shown;

use std::collections::HashMap;
use std::sync::Arc;

use stoplog_model::schema::{Field, Type};

pub use self::shown::{Bookmarks, Shown};
use crate::input::{Branches, Input, Scalar, Stop, Token, too_deep};
use crate::{DEPTH_MAX, number};

/// A place in a record, as far as the masks tell places apart. An array's elements have the array's own.
pub type Place = u32;

/// Nothing is hidden at or below it.
pub const CLEAR: Place = 0;
const HIDDEN: Place = 1;
pub const TOP: Place = 2;

/// A *bookmark* says where a member at the top of an item is. It is set while the item's row is filled, so that an
/// expression's operand needs no search of its own.
pub const BOOKMARKS_MAX: usize = 12;

pub struct Masks {
    /// By place.
    objects: Vec<Object>,
    /// The places that stand for two others at once.
    merged: HashMap<(Place, Place), Place>,
    bookmarks: usize,
    /// Members at the top of the open item that are hidden too, since Debezium has left their values out.
    pub unavailable: Vec<String>,
    /// A copy of the last key that [`Shown`] returned, for its caller to borrow.
    key: String,
}

/// The members that matter in an object.
#[derive(Clone, Default)]
struct Object {
    members: Vec<Member>,
    /// A bit for the length of each member's key, which rules out most other keys at once.
    lengths: u64,
}

#[derive(Clone)]
struct Member {
    key: Arc<str>,
    place: Place,
    bookmark: Option<usize>,
}

fn length_bit(key: &str) -> u64 {
    1 << (key.len() % u64::BITS as usize)
}

impl Object {
    #[inline(always)]
    fn position(&self, key: &str) -> Option<usize> {
        if self.lengths & length_bit(key) == 0 {
            return None;
        }
        self.members.iter().position(|member| *member.key == *key)
    }

    fn entry(&mut self, key: &str) -> &mut Member {
        let position = self.position(key).unwrap_or_else(|| {
            self.lengths |= length_bit(key);
            self.members.push(Member { key: key.into(), place: CLEAR, bookmark: None });
            self.members.len() - 1
        });
        &mut self.members[position]
    }
}

impl Default for Masks {
    fn default() -> Self {
        let objects = vec![Object::default(); TOP as usize + 1];
        Self { objects, merged: HashMap::new(), bookmarks: 0, unavailable: Vec::new(), key: String::new() }
    }
}

impl Masks {
    /// Hides what `path` leads to, also where some of its keys are one key with dots, as in `{"card.number": 1}`.
    pub fn hide(&mut self, path: &[String]) {
        // The places of what remains of the path after each key.
        let mut places = vec![HIDDEN; path.len() + 1];
        for start in (0..path.len()).rev() {
            let mut object = Object::default();
            for end in start + 1..=path.len() {
                object.entry(&path[start..end].join(".")).place = places[end];
            }
            places[start] = self.add(object);
        }
        self.absorb(TOP, places[0]);
    }

    /// Where [`Bookmarks`] will have the member with this key at a record's top. None if there is no room.
    pub fn bookmark(&mut self, key: &str) -> Option<usize> {
        let member = self.objects[TOP as usize].entry(key);
        if member.bookmark.is_none() && self.bookmarks < BOOKMARKS_MAX {
            member.bookmark = Some(self.bookmarks);
            self.bookmarks += 1;
        }
        member.bookmark
    }

    fn add(&mut self, object: Object) -> Place {
        self.objects.push(object);
        self.objects.len() as Place - 1
    }

    /// Makes `into` hide what `other` does too.
    fn absorb(&mut self, into: Place, other: Place) {
        for theirs in self.objects[other as usize].members.clone() {
            let own = self.objects[into as usize].entry(&theirs.key).place;
            let place = self.merge(own, theirs.place);
            let member = self.objects[into as usize].entry(&theirs.key);
            (member.place, member.bookmark) = (place, member.bookmark.or(theirs.bookmark));
        }
    }

    /// A place that hides what either of these does.
    fn merge(&mut self, one: Place, other: Place) -> Place {
        match (one.min(other), one.max(other)) {
            (CLEAR, only) => only,
            (HIDDEN, _) => HIDDEN,
            pair if let Some(known) = self.merged.get(&pair) => *known,
            pair => {
                let both = self.add(self.objects[one as usize].clone());
                self.absorb(both, other);
                self.merged.insert(pair, both);
                both
            }
        }
    }

    /// The place of a member of a plain object, and its bookmark.
    #[inline(always)]
    fn member(&self, object: Place, key: &str) -> (Place, Option<usize>) {
        if !self.unavailable.is_empty() && object == TOP && self.unavailable.iter().any(|left_out| left_out == key) {
            return (HIDDEN, None);
        }
        let members = &self.objects[object as usize];
        match members.position(key) {
            Some(position) => (members.members[position].place, members.members[position].bookmark),
            None if object == HIDDEN => (HIDDEN, None),
            None => (CLEAR, None),
        }
    }

    /// The same where the object may stand for an Avro union, whose branch a path may name or leave out.
    fn member_of(&mut self, object: Place, union: Option<&Branches>, key: &str) -> (Place, Option<usize>) {
        let (place, bookmark) = self.member(object, key);
        let other = match union {
            Some(union) if union.several => object,
            Some(union) if let Some(name) = union.names.first() => {
                let (branch, _) = self.member(object, name);
                self.member(branch, key).0
            }
            _ => CLEAR,
        };
        (self.merge(place, other), bookmark)
    }

    /// A writer's fields without the hidden ones.
    pub fn shown_fields(&self, fields: &[Field], object: Place) -> Vec<Field> {
        let shown = |field: &Field| {
            let ty = self.shown_type(&field.ty, self.member(object, &field.name).0)?;
            Some(Field { id: field.id, name: field.name.clone(), ty, origin: field.origin.clone() })
        };
        fields.iter().filter_map(shown).collect()
    }

    fn shown_type(&self, ty: &Type, place: Place) -> Option<Type> {
        match ty {
            _ if place == HIDDEN => None,
            _ if place == CLEAR => Some(ty.clone()),
            Type::List { element, .. } => self.shown_type(element, place).map(Type::list),
            Type::Struct(members) => {
                Some(self.shown_fields(members, place)).filter(|members| !members.is_empty()).map(Type::Struct)
            }
            other => Some(other.clone()),
        }
    }

    /// The strings and numbers that are hidden in the item at `node`, as text.
    pub fn hidden_values<I: Input>(&mut self, input: &mut I, node: I::Node) -> Result<Vec<Vec<u8>>, Stop> {
        let mut values = Vec::new();
        self.collect(input, (node, TOP), 0, &mut values)?;
        Ok(values)
    }

    fn collect<I: Input>(
        &mut self,
        input: &mut I,
        (node, place): (I::Node, Place),
        depth: usize,
        values: &mut Vec<Vec<u8>>,
    ) -> Result<(), Stop> {
        if place == CLEAR {
            return input.skip(node);
        }
        match input.read(node)? {
            Token::Scalar(Scalar::Text(text)) if place == HIDDEN => values.push(text.into()),
            Token::Scalar(Scalar::Bytes(bytes)) if place == HIDDEN => values.push(bytes.into()),
            Token::Scalar(other) if place == HIDDEN => {
                values.extend(number::spell(other).map(|text| text.as_bytes().into()));
            }
            Token::Null | Token::Scalar(_) => {}
            _ if depth >= DEPTH_MAX => return Err(too_deep()),
            Token::Array(mut array) => {
                while let Some(element) = input.element(&mut array)? {
                    self.collect(input, (element, place), depth + 1, values)?;
                }
            }
            Token::Object(mut object) => {
                let union = input.branches(&object).cloned();
                while let Some((key, member)) = input.member(&mut object)? {
                    let (inner, _) = self.member_of(place, union.as_ref(), key);
                    self.collect(input, (member, inner), depth + 1, values)?;
                }
            }
        }
        Ok(())
    }
}
