//! What the producers write.

use stoplog_model::{Offset, Partition};

use crate::profile::Changes;
use crate::world::{chance, draw, world};

const SHARE_OF_TRUNCATES: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Its value has an id that no other record has.
    Row(i64),
    Garbage,
    Tombstone,
    /// Debezium's word that the source table was emptied.
    Truncate,
    /// A transaction's marker, or a record of an aborted one.
    Hole,
}

/// The key of the record at this place. There are few, and some come much more often than others.
pub fn key_of(partition: Partition, offset: Offset) -> i64 {
    let first = if world().profile.keyed == Some(Changes::Ordered) { 0 } else { i64::from(partition) * 100 };
    first + offset * offset % 41 % (1 + offset % 23)
}

/// A row's value for `order_by`. No two have the same, and within each 32 rows it falls.
pub fn rank_of(id: i64) -> i64 {
    id ^ 31
}

/// What the `where` of a shaped supervisor leaves out.
pub fn is_filtered(id: i64) -> bool {
    id % 7 == 0
}

impl Content {
    pub fn draw(id: i64) -> Self {
        match (draw(0..60), world().profile.keyed) {
            (0, _) => Self::Garbage,
            (_, Some(Changes::Ordered)) => Self::Row(id),
            (1, _) | (2..10, Some(_)) => Self::Tombstone,
            (_, Some(Changes::Debezium)) if chance(SHARE_OF_TRUNCATES) => Self::Truncate,
            _ => Self::Row(id),
        }
    }

    pub fn value(self, key: i64) -> Option<Vec<u8>> {
        let text = match self {
            Self::Row(id) if world().profile.keyed == Some(Changes::Debezium) => {
                format!(r#"{{"op":"u","before":null,"after":{},"source":{{}}}}"#, row(id, key))
            }
            Self::Row(id) => row(id, key),
            Self::Garbage => "{not json".into(),
            Self::Truncate => r#"{"op":"t","before":null,"after":null,"source":{}}"#.into(),
            Self::Tombstone | Self::Hole => return None,
        };
        Some(text.into())
    }
}

fn row(id: i64, key: i64) -> String {
    let is_ordered = world().profile.keyed == Some(Changes::Ordered);
    let rank = if is_ordered { format!(r#","rank":{}"#, rank_of(id)) } else { String::new() };
    // Now and then a record has a field that the table lacks.
    let rest = if id % 97 == 0 { format!(r#""side":0,"extra{id}":true"#) } else { format!(r#""side":{}"#, id % 2) };
    format!(r#"{{"id":{id},"key":{key}{rank},{rest}}}"#)
}
