//! What the expressions make of a run's rows.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use stoplog_expression::Evaluated;
use stoplog_model::schema::Origin;

use super::expressions::{Expressions, Reads, Results};
use super::keyed::without;
use super::stage::{Run, Staged};
use crate::table::Table;
use crate::{Pushed, required};

pub struct Verdicts {
    /// The rows that are stored whole. In a keyed table the others are deletes.
    pub kept: Vec<bool>,
    pub computed: Vec<ArrayRef>,
    /// By row, the ids of the columns whose values Debezium left out.
    pub unavailable: BTreeMap<usize, Vec<i32>>,
    /// By row, the first reason why it cannot be stored.
    problems: BTreeMap<usize, Pushed>,
}

impl Verdicts {
    pub fn of(run: &Run, expressions: &mut Expressions, table: &Table) -> Result<Self, String> {
        let Results { filter, computed } = expressions.evaluate(run.rows)?;
        let kept = kept_rows(run, filter.as_ref(), table);
        let mut verdicts = Self { kept, computed: Vec::new(), unavailable: BTreeMap::new(), problems: BTreeMap::new() };
        for (row, problem) in &run.problems {
            verdicts.refuse_if_kept(*row, || problem.clone());
        }
        for (row, problem) in &run.key_problems {
            verdicts.problems.entry(*row).or_insert_with(|| problem.clone());
        }
        for (row, keys) in run.unavailable.iter().filter(|(row, _)| verdicts.kept[**row]) {
            let left_out =
                table.schema.fields.iter().filter(|field| field.path().is_some_and(|path| keys.contains(&path[0])));
            verdicts.unavailable.insert(*row, left_out.map(|field| field.id).collect());
        }
        for ((name, reads), result) in expressions.computed().zip(computed) {
            let array = verdicts.judge_column(run, table, (name, reads), result);
            verdicts.computed.push(array);
        }
        if let Some((filter, reads)) = filter.zip(expressions.filter_reads()) {
            for failure in &filter.failures {
                verdicts.refuse_if_kept(failure.row, || failed("`where`", &failure.reason, run, reads, failure.row));
            }
        }
        Ok(verdicts)
    }

    fn refuse_if_kept(&mut self, row: usize, problem: impl FnOnce() -> Pushed) {
        if self.kept[row] {
            self.problems.entry(row).or_insert_with(problem);
        }
    }

    /// Notes the rows that a computed column fails, and returns its values as they are to be stored.
    fn judge_column(&mut self, run: &Run, table: &Table, (name, reads): (&str, &Reads), result: Evaluated) -> ArrayRef {
        let (fields, identity) = (&table.schema.fields, &table.identity);
        let Some(position) = fields.iter().position(|field| field.origin == Origin::Computed && field.name == name)
        else {
            return result.array;
        };
        let (id, is_of_key) = (fields[position].id, identity.is_of_key(position));
        // A delete needs its key and `order_by`. But its fields are those of the row before it, so it gets no `order_by`
        // that is computed from them.
        let mut is_wanted =
            if is_of_key || identity.is_order(position) { vec![true; run.rows] } else { self.kept.clone() };
        for staged in run.records.iter().filter(|staged| staged.is_delete && !is_of_key && !reads.keys.is_empty()) {
            is_wanted[staged.rows.start] = false;
        }
        // What is computed only from values that have not changed has not changed either.
        for (row, _) in run.unavailable.iter().filter(|(row, keys)| self.kept[**row] && reads.only(keys)) {
            is_wanted[*row] = is_of_key;
            self.unavailable.entry(*row).or_default().push(id);
        }
        for failure in result.failures.iter().filter(|failure| is_wanted[failure.row]) {
            let problem = || failed(&format!("column `{name}`"), &failure.reason, run, reads, failure.row);
            self.problems.entry(failure.row).or_insert_with(problem);
        }
        if table.schema.required.contains(&id) {
            let must_have = |row: &usize| is_of_key || (self.kept[*row] && is_wanted[*row]);
            for row in (0..run.rows).filter(must_have).filter(|row| result.array.is_null(*row)) {
                self.problems.entry(row).or_insert_with(|| required::missing(name).into());
            }
        }
        if !table.is_keyed {
            return result.array;
        }
        let unwanted: BooleanArray = is_wanted.iter().map(|is_wanted| Some(!is_wanted)).collect();
        without(&result.array, &unwanted)
    }

    /// What becomes of a record. One item that cannot be stored makes all of it a dead letter, with no rows.
    pub fn outcome(&self, staged: &Staged, table: &Table) -> Pushed {
        if let Some(settled) = &staged.settled {
            return settled.clone().shortened();
        }
        match self.problems.range(staged.rows.clone()).next() {
            Some((row, problem)) if table.split.is_some() => {
                problem.clone().in_item(row - staged.rows.start).shortened()
            }
            Some((_, problem)) => problem.clone().shortened(),
            None => match self.kept[staged.rows.clone()].iter().filter(|is_kept| **is_kept || table.is_keyed).count() {
                0 => Pushed::Filtered,
                1 => Pushed::Row,
                rows => Pushed::Split(rows),
            },
        }
    }
}

/// A row that `where` fails on counts as kept, so that the failure is not lost.
fn kept_rows(run: &Run, filter: Option<&Evaluated>, table: &Table) -> Vec<bool> {
    let mut kept = filter.map_or_else(|| vec![true; run.rows], |filter| filter.is_true().values().iter().collect());
    filter.iter().flat_map(|filter| &filter.failures).for_each(|failure| kept[failure.row] = true);
    for row in run.records.iter().filter(|staged| staged.is_delete).map(|staged| staged.rows.start) {
        // A delete has few fields or none, so only a condition that is false without them leaves out its row.
        let is_unknown = filter.is_some_and(|filter| filter.array.as_boolean().is_null(row));
        kept[row] = !table.is_keyed && (kept[row] || is_unknown);
    }
    kept
}

fn failed(place: &str, reason: &str, run: &Run, reads: &Reads, row: usize) -> Pushed {
    let left_out = run.unavailable.get(&row).and_then(|keys| reads.keys.iter().find(|key| keys.contains(key)));
    Pushed::Bad(match left_out {
        Some(key) => format!(
            "{place} needs `{key}`, which Debezium left out as unchanged; set the source table's REPLICA IDENTITY to FULL"
        ),
        None => format!("{place}: {reason}"),
    })
}
