//! Columns that cannot be null. Only a keyed table has any, or one that was there before its supervisor.

use stoplog_model::message::Message;
use stoplog_model::schema::{Field, Origin, Schema, Type};

use crate::column::{Column, Values};
use crate::input::{Stop, bad};

/// What a schema requires of a row.
pub struct Required {
    /// Only the columns that are required, or hold something that is.
    columns: Vec<(usize, Origin, Demand)>,
}

/// What is required of one column, member, element or map value.
struct Demand {
    is_required: bool,
    /// By position in a struct. An element or a map's value has position 0.
    inside: Vec<(usize, Demand)>,
}

impl Demand {
    /// None if it requires nothing.
    fn of(id: i32, ty: &Type, schema: &Schema) -> Option<Self> {
        let children = match ty {
            Type::List { element_id: id, element: ty } | Type::Map { value_id: id, value: ty, .. } => {
                vec![(*id, &**ty)]
            }
            Type::Struct(members) => members.iter().map(|member| (member.id, &member.ty)).collect(),
            _ => Vec::new(),
        };
        let demand = |(position, (id, ty))| Some((position, Self::of(id, ty, schema)?));
        let inside: Vec<_> = children.into_iter().enumerate().filter_map(demand).collect();
        let is_required = schema.required.contains(&id);
        (is_required || !inside.is_empty()).then_some(Self { is_required, inside })
    }

    fn check(&self, column: &Column, row: usize) -> Result<(), Stop> {
        if column.is_null(row) {
            return if self.is_required { Err(missing(&column.name)) } else { Ok(()) };
        }
        for (position, demand) in &self.inside {
            match &column.values {
                Values::Struct(group) => demand.check(&group.columns[*position], row)?,
                Values::List { ends, element: inner } | Values::Map { ends, value: inner, .. } => {
                    ends.of_row(row).try_for_each(|item| demand.check(inner, item))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[cold]
pub fn missing(column: &str) -> Stop {
    bad(format!("column `{column}` is required, but the record has no value that fits it"))
}

impl Required {
    pub fn of(schema: &Schema) -> Self {
        let demand = |(position, field): (usize, &Field)| {
            Some((position, field.origin.clone(), Demand::of(field.id, &field.ty, schema)?))
        };
        Self { columns: schema.fields.iter().enumerate().filter_map(demand).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Checks the open row, which does not have Stoplog's own columns yet. It may lack those at `exempt`.
    #[inline]
    pub fn check(&self, columns: &[Column], row: usize, message: &Message, exempt: &[usize]) -> Result<(), Stop> {
        for (position, origin, demand) in self.columns.iter().filter(|(position, ..)| !exempt.contains(position)) {
            let column = &columns[*position];
            let is_missing = match origin {
                Origin::Value { .. } | Origin::Retired => {
                    demand.check(column, row)?;
                    false
                }
                Origin::Timestamp => message.timestamp.is_none(),
                Origin::Key => message.key.is_none(),
                Origin::Raw => message.value.is_none(),
                _ => false,
            };
            if is_missing && demand.is_required {
                return Err(missing(&column.name));
            }
        }
        Ok(())
    }
}
