//! What does not hold a supervisor up, but may not be what its owner wants.

use std::cmp::Reverse;

use super::Soft;
use crate::schema::Origin;
use crate::state::{State, Supervisor, Table};
use crate::wording::counted;

const RESCUED_COLUMNS_SHOWN: usize = 5;

pub(super) fn of(state: &State, supervisor: &Supervisor, soft: &Soft) -> Vec<String> {
    let mut warnings = soft.warnings.clone();
    warnings.extend(rescued(&supervisor.table));
    warnings.extend(supervisor.table.partition_warnings(&supervisor.spec, state.format));
    if soft.seen.as_ref().is_some_and(|seen| seen.topic_id.is_empty()) {
        warnings.push(
            "the broker gives no topic ids, so a topic that is deleted and made again is noticed only if its offsets or \
             its records differ; suspend the supervisor before you do that, and reset it afterwards"
                .into(),
        );
    }
    warnings
}

fn rescued(table: &Table) -> impl Iterator<Item = String> {
    let mut columns: Vec<_> = table.rescued.iter().collect();
    columns.sort_by_key(|(_, values)| Reverse(**values));
    columns.into_iter().take(RESCUED_COLUMNS_SHOWN).map(|(column, values)| {
        let values = counted(*values, "value");
        let field = table.schema.column(column.split('.').next().unwrap_or(column));
        match field.map(|field| &field.origin) {
            Some(Origin::Value { .. }) => format!(
                "{values} did not fit the column `{column}`, and are in `_rescued`. To keep new ones, declare a column \
                 of a wider type with `from = \"{column}\"`, and set `on_new_field = \"add\"`"
            ),
            _ => format!("{values} {column} are in `_rescued`. To keep new ones, declare columns for them"),
        }
    })
}
