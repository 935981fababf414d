//! Which columns the keys of an object lead to, and which key is likely to come next.

use std::collections::HashMap;

use stoplog_model::schema::{Field, NAME_BYTES_MAX};

use crate::column::Column;
use crate::envelope::is_beside_value;
use crate::input::Key;

/// Routes up to which one object also remembers keys that lead nowhere, so as to predict them too.
const LEARNED_ROUTES_MAX: usize = 256;

/// No object's number.
const NO_VISIT: u64 = u64::MAX;

#[derive(Default)]
pub struct Routes {
    pub routes: Vec<Route>,
    by_key: HashMap<Box<str>, usize>,
    /// The route that the last object began with.
    pub first: usize,
    /// The routes of the objects so far, in an order that agrees with the last one's. See [`Self::learn_order`].
    pub order: Vec<usize>,
    /// Counts the objects read, so that a route can tell a repeated key.
    pub visit: u64,
    /// The keys that can be an array's index, and their routes.
    pub indexes: Vec<(i64, usize)>,
    /// The id of the union that was last read here, and whether some column expects it in another shape.
    pub last_union: Option<(u64, bool)>,
}

pub struct Route {
    pub key: Key,
    /// The route that followed this one last time. It may lie past the end.
    pub next: usize,
    pub visit: u64,
    /// The columns that take the whole value.
    pub columns: Vec<usize>,
    /// The only column that takes any of the value, if there is just one and it takes it all.
    pub only: Option<usize>,
    /// Some column takes the whole value, here or in an enclosing group.
    pub kept: bool,
    /// For columns that come `from` inside the value.
    pub inner: Option<Box<Routes>>,
}

/// What remains of the paths that go on past `prefix`.
pub fn paths_below<'a>(paths: &[&'a [String]], prefix: &[String]) -> Vec<&'a [String]> {
    paths.iter().filter_map(|path| path.strip_prefix(prefix)).filter(|rest| !rest.is_empty()).collect()
}

/// The index in a key like `[0]`. A negative one counts from the end.
pub fn index_in(key: &str) -> Option<i64> {
    key.strip_prefix('[')?.strip_suffix(']').filter(|index| !index.starts_with('+'))?.parse().ok()
}

/// Whether a path picks an element of an array. The array as a whole then still lacks a column.
pub fn has_index(path: &[String]) -> bool {
    path.iter().skip(1).any(|key| index_in(key).is_some())
}

impl Routes {
    pub fn new(fields: &[Field], claimed: &[&[String]]) -> Self {
        let mut routes = Self::default();
        for (column, field) in fields.iter().enumerate() {
            let path = field.path().filter(|path| !is_beside_value(path));
            routes.insert(path.unwrap_or_default(), Some(column));
        }
        claimed.iter().for_each(|path| routes.insert(path, None));
        routes
    }

    fn insert(&mut self, path: &[String], column: Option<usize>) {
        let Some((key, rest)) = path.split_first() else { return };
        let index = self.by_key.get(key.as_str()).copied().unwrap_or_else(|| self.add(key));
        let route = &mut self.routes[index];
        if !route.is_taken() {
            self.indexes.extend(index_in(key).map(|position| (position, index)));
        }
        if rest.is_empty() {
            route.columns.extend(column);
            route.kept = true;
        } else {
            route.inner.get_or_insert_default().insert(rest, column);
        }
        route.only = route.columns.first().copied().filter(|_| route.columns.len() == 1 && route.inner.is_none());
    }

    fn add(&mut self, key: &str) -> usize {
        let index = self.routes.len();
        let route = Route {
            key: Key::new(key),
            next: index + 1,
            visit: 0,
            columns: Vec::new(),
            only: None,
            kept: false,
            inner: None,
        };
        self.routes.push(route);
        self.by_key.insert(key.into(), index);
        index
    }

    /// The route of a key that some column takes.
    pub fn taken(&self, key: &str) -> Option<usize> {
        self.by_key.get(key).copied().filter(|index| self.routes[*index].is_taken())
    }

    /// The route of a key that some column takes, or that was seen before.
    pub fn known(&mut self, key: &str) -> Option<&mut Route> {
        self.by_key.get(key).map(|index| &mut self.routes[*index])
    }

    /// Makes `order` agree with the last object. The keys that it lacked keep their places, since they may be optional.
    pub fn learn_order(&mut self) {
        let (mut index, mut settled) = (self.first, 0);
        while let Some(route) = self.routes.get_mut(index).filter(|route| route.visit == self.visit) {
            route.visit = NO_VISIT;
            if let Some(skipped) = self.order[settled..].iter().position(|other| *other == index) {
                settled += skipped;
            } else {
                let earlier = self.order.iter().position(|other| *other == index);
                settled -= usize::from(earlier.map(|earlier| self.order.remove(earlier)).is_some());
                self.order.insert(settled, index);
            }
            (index, settled) = (route.next, settled + 1);
        }
    }

    /// The route of a key that was not predicted. It becomes the prediction after `previous`.
    pub fn find(&mut self, key: &str, previous: Option<usize>) -> Option<usize> {
        let learnable = self.routes.len() < LEARNED_ROUTES_MAX && key.len() <= NAME_BYTES_MAX;
        let index = self.by_key.get(key).copied().or_else(|| learnable.then(|| self.add(key)))?;
        match previous {
            Some(previous) => self.routes[previous].next = index,
            None => self.first = index,
        }
        Some(index)
    }
}

impl Route {
    /// Whether some column takes any of its value. Other routes only help to predict.
    pub fn is_taken(&self) -> bool {
        self.kept || self.inner.is_some()
    }

    /// Forgets what this key has put in `row`.
    #[cold]
    pub fn clear(&self, columns: &mut [Column], row: usize) {
        self.columns.iter().for_each(|column| columns[*column].truncate(row));
        self.inner.iter().flat_map(|inner| &inner.routes).for_each(|route| route.clear(columns, row));
    }
}
