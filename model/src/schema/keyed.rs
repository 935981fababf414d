//! The key of a keyed table, and the schemas of the files that it has besides its rows.

use super::{Field, Origin, Schema, Type, excerpt};
use crate::spec::Spec;

/// Far above the id of any column, and below those that Iceberg reserves.
const DELETED_ID: i32 = 2_147_483_000;
const UNAVAILABLE_ID: i32 = 2_147_483_001;
const ORDER_ID: i32 = 2_147_483_002;

/// Iceberg's ids for the two columns of a file of position deletes.
pub const DELETED_FILE_ID: i32 = 2_147_483_546;
const DELETED_POSITION_ID: i32 = 2_147_483_545;

impl Schema {
    /// This schema with the key that `spec` names, once all of its columns are there. A key never changes.
    pub fn with_key(mut self, spec: &Spec) -> Result<Schema, String> {
        self.check_order_column(spec)?;
        if let Some(unfilled) = self.key_columns().find(|column| column.origin == Origin::Retired) {
            return Err(format!("its key column `{}` would no longer be filled", excerpt(&unfilled.name)));
        }
        let Some(names) = spec.key_columns().filter(|_| self.key.is_empty()) else { return Ok(self) };
        let mut key = Vec::new();
        for name in names {
            match self.column(name).filter(|column| column.origin != Origin::Retired) {
                Some(column) if column.ty.can_be_key() => key.push(column.id),
                Some(column) => return Err(format!("its key column `{}` cannot be {}", excerpt(name), column.ty)),
                None if spec.may_gain_columns() => return Ok(self),
                None => return Err(format!("its key names `{}`, which is not among its columns", excerpt(name))),
            }
        }
        self.required.extend(&key);
        Ok(Schema { key, ..self })
    }

    /// Takes the key that a proposal marks, if it has none yet and all of those columns can serve.
    pub(super) fn take_proposed_key(&mut self, proposal: &[Field]) {
        let mut marked: Vec<_> = proposal.iter().filter(|field| field.id < 0).collect();
        marked.sort_by_key(|field| std::cmp::Reverse(field.id));
        let column_for = |proposed: &Field| {
            let column = self.fields.iter().find(|column| column.path().is_some() && column.path() == proposed.path());
            column.filter(|column| column.ty.can_be_key()).map(|column| column.id)
        };
        if let Some(key) =
            marked.into_iter().map(column_for).collect::<Option<Vec<_>>>().filter(|_| self.key.is_empty())
        {
            self.required.extend(&key);
            self.key = key;
        }
    }

    fn check_order_column(&self, spec: &Spec) -> Result<(), String> {
        let Some(name) = &spec.table.order_by else { return Ok(()) };
        match self.column(name).map(|column| &column.ty) {
            Some(Type::Int | Type::Long | Type::Date | Type::Timestamp | Type::LocalTimestamp) => Ok(()),
            Some(other) => Err(format!("`order_by` needs an integer, a date or a timestamp, and `{name}` is {other}")),
            None if spec.may_gain_columns() => Ok(()),
            None => Err(format!("`order_by` names `{}`, which is not among its columns", excerpt(name))),
        }
    }

    /// In the order of the key.
    pub fn key_columns(&self) -> impl Iterator<Item = &Field> {
        self.key.iter().filter_map(|id| self.fields.iter().find(|field| field.id == *id))
    }

    /// The schema of the changes that reading tasks publish: the table's columns, and then two more.
    pub fn of_changes(&self) -> Schema {
        let deleted = Field { id: DELETED_ID, ..Field::system("[deleted]", Type::Boolean, Origin::Deleted) };
        let unavailable =
            Field { id: UNAVAILABLE_ID, ..Field::system("[unavailable]", Type::String, Origin::Unavailable) };
        Schema { fields: [self.fields.clone(), vec![deleted, unavailable]].concat(), ..self.clone() }
    }

    /// What it takes to tell a row's key, and which of two changes is the later: the key's columns, the record's place
    /// and timestamp, and the column `order_by`.
    pub fn of_versions(&self, order_by: Option<&str>) -> Schema {
        let order_id = order_by.and_then(|name| self.column(name)).map(|column| column.id);
        let is_needed = |field: &&Field| {
            let is_place = matches!(
                field.origin,
                Origin::Topic | Origin::Epoch | Origin::Partition | Origin::Offset | Origin::Timestamp
            );
            is_place || self.key.contains(&field.id) || Some(field.id) == order_id
        };
        Schema { fields: self.fields.iter().filter(is_needed).cloned().collect(), ..self.clone() }
    }

    /// The schema of the deletes that a keyed table remembers. The last column has the value of `order_by` that each
    /// counts with.
    pub fn of_deleted_keys(&self) -> Schema {
        let mut schema = self.of_versions(None);
        schema.fields.push(Field { id: ORDER_ID, ..Field::declared("[order]", Type::Long) });
        schema
    }

    pub fn of_position_deletes() -> Schema {
        let file = Field { id: DELETED_FILE_ID, ..Field::declared("file_path", Type::String) };
        let position = Field { id: DELETED_POSITION_ID, ..Field::declared("pos", Type::Long) };
        Schema { fields: vec![file, position], ..Schema::default() }
    }
}

impl Field {
    /// Marks it, in a proposal under `key = "auto"`, as the key's column at this position. The mark is a negative id.
    pub fn propose_for_key(&mut self, position: usize) {
        self.id = -1 - position as i32;
    }
}

impl Type {
    /// Floats have two zeros and many NaNs, and one JSON value has many spellings.
    pub fn can_be_key(&self) -> bool {
        self.nesting() == 0 && !matches!(self, Self::Float | Self::Double | Self::Json)
    }
}
