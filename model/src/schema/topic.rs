//! The column that tells apart the topics which feed one table.

use super::{Field, Origin, Schema, Type, evolution};

/// Only a table of several topics reserves this name.
pub const TOPIC_COLUMN: &str = "_topic";

impl Field {
    pub(super) fn topic() -> Self {
        Self::system(TOPIC_COLUMN, Type::String, Origin::Topic)
    }
}

impl Schema {
    pub fn has_topic_column(&self) -> bool {
        self.fields.iter().any(|field| field.origin == Origin::Topic)
    }

    /// The schema of this table's dead letters.
    pub fn of_dead_letters(&self) -> Self {
        let mut schema = Self::dead_letters();
        if self.has_topic_column() {
            let mut topic = Field::topic();
            evolution::number(&mut topic, &mut schema.last_field_id);
            schema.fields.push(topic);
        }
        schema
    }

    /// The coordinate columns, and then `_topic` if there is one.
    pub fn place_columns(&self) -> Vec<&str> {
        self.coordinate_columns().into_iter().chain(self.has_topic_column().then_some(TOPIC_COLUMN)).collect()
    }
}
