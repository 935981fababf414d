//! Runs a tree of nodes on a batch.
//!
//! Each node is told which rows *need* it. A row that does not take a branch does not need it, so it cannot fail there,
//! and its value there means nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_arith::boolean::{and_kleene, or_kleene};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::ArrowError;
use arrow_select::nullif::nullif;
use arrow_select::zip::zip;

use crate::BATCH_BYTES_MAX;
use crate::call::{Call, Column, Computed, batch_too_large};
use crate::error::shortened;
use crate::functions::compare::Comparison;
use crate::node::{Kernel, Node, Op};
use crate::program::{Input, Values};
use crate::types::{Type, widened};

pub struct Evaluation<'a> {
    text: &'a str,
    inputs: &'a [Input],
    values: &'a [Values],
    rows: usize,
    /// The first reason of each row that has failed.
    pub failures: BTreeMap<usize, Arc<str>>,
}

impl<'a> Evaluation<'a> {
    pub fn new(text: &'a str, inputs: &'a [Input], values: &'a [Values], rows: usize) -> Self {
        Self { text, inputs, values, rows, failures: BTreeMap::new() }
    }

    /// The node's value for each needed row, and null for those that fail.
    pub fn run(&mut self, node: &Node, needed: &BooleanBuffer) -> Computed {
        let array = self.array(node, needed)?;
        if self.failures.is_empty() {
            return Ok(array);
        }
        nullif(&array, &self.failed().into())
    }

    fn failed(&self) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.rows, |row| self.failures.contains_key(&row))
    }

    fn array(&mut self, node: &Node, needed: &BooleanBuffer) -> Computed {
        self.column(node, needed)?.expand(self.rows)
    }

    fn column(&mut self, node: &Node, needed: &BooleanBuffer) -> Result<Column, ArrowError> {
        if needed.count_set_bits() == 0 {
            return Ok(Column { array: new_null_array(&node.ty.arrow(), 1), is_scalar: true });
        }
        let arguments = node.arguments.as_slice();
        let array = match &node.op {
            Op::Constant(value) => return Ok(Column { array: value.clone(), is_scalar: true }),
            Op::Call { kernel, lenient } => return self.call(node, kernel, *lenient, needed),
            Op::Input(input) => self.input(node, input, needed)?,
            Op::And => self.connect(arguments, false, needed)?,
            Op::Or => self.connect(arguments, true, needed)?,
            Op::Coalesce => self.coalesce(node, needed)?,
            Op::Case => self.case(None, arguments, needed)?,
            Op::CaseOf => self.case(Some(&arguments[0]), &arguments[1..], needed)?,
            Op::Try => self.apart().run(&arguments[0], needed)?,
            Op::IsMissing => {
                let mut apart = self.apart();
                let valid = apart.column(&arguments[0], needed)?.valid(self.rows);
                Arc::new(BooleanArray::from(!&(&valid | &apart.failed())))
            }
            Op::Untyped(_) => return Err(ArrowError::ComputeError("a field was given no type".into())),
        };
        Ok(Column::rows(array))
    }

    /// An evaluation whose failures are its own.
    fn apart(&self) -> Self {
        Self::new(self.text, self.inputs, self.values, self.rows)
    }

    fn fail(&mut self, node: &Node, problem: &str, rows: impl Iterator<Item = usize>) {
        let part = shortened(self.text.get(node.place.clone()).unwrap_or(self.text));
        let reason: Arc<str> = format!("`{part}` {problem}").into();
        for row in rows {
            self.failures.entry(row).or_insert_with(|| reason.clone());
        }
    }

    fn input(&mut self, node: &Node, input: &Input, needed: &BooleanBuffer) -> Computed {
        let mut given = self.inputs.iter().zip(self.values);
        let Some((_, values)) = given.find(|(given, _)| *given == input) else {
            return Err(ArrowError::ComputeError("a field was given no values".into()));
        };
        if let Some(unfit) = &values.unfit {
            let problem = format!("cannot be read as {}", node.ty);
            self.fail(node, &problem, (unfit & needed).set_indices());
        }
        widened(&values.array)
    }

    fn call(
        &mut self,
        node: &Node,
        kernel: &Kernel,
        lenient: bool,
        needed: &BooleanBuffer,
    ) -> Result<Column, ArrowError> {
        let arguments = node.arguments.iter().map(|argument| self.column(argument, needed));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let is_scalar = arguments.iter().all(|argument| argument.is_scalar);
        let one_row = BooleanBuffer::new_set(1);
        let call = Call::new(&node.ty, &arguments, if is_scalar { &one_row } else { needed });
        let array = kernel(&call)?;
        // One value may yet be copied for every row.
        if is_scalar && array.to_data().get_slice_memory_size()?.saturating_mul(self.rows) > BATCH_BYTES_MAX {
            return Err(batch_too_large());
        }
        let failed = if lenient { Vec::new() } else { call.into_failed() };
        for alike in failed.chunk_by(|(_, left), (_, right)| left == right) {
            let (_, problem) = alike[0];
            match is_scalar {
                true => self.fail(node, problem, needed.set_indices()),
                false => self.fail(node, problem, alike.iter().map(|(row, _)| *row)),
            }
        }
        Ok(Column { array, is_scalar })
    }

    /// `or` if `deciding` is true, else `and`. A row goes from left to right until an operand decides it.
    fn connect(&mut self, operands: &[Node], deciding: bool, needed: &BooleanBuffer) -> Computed {
        let mut result = self.array(&operands[0], needed)?.as_boolean().clone();
        for operand in &operands[1..] {
            let undecided = needed & &!&rows_that_are(deciding, &result);
            let next = self.array(operand, &undecided)?;
            let connective = if deciding { or_kleene } else { and_kleene };
            result = connective(&result, next.as_boolean())?;
        }
        Ok(Arc::new(result))
    }

    fn coalesce(&mut self, node: &Node, needed: &BooleanBuffer) -> Computed {
        let mut result = Column::rows(self.array(&node.arguments[0], needed)?);
        for argument in &node.arguments[1..] {
            let lacking = needed & &!&result.valid(self.rows);
            result = self.overlay(result, argument, lacking)?;
        }
        Ok(result.array)
    }

    fn case(&mut self, subject: Option<&Node>, branches: &[Node], needed: &BooleanBuffer) -> Computed {
        let subject = subject.map(|subject| self.column(subject, needed)).transpose()?;
        let ty = branches.last().map_or(&Type::Null, |result| &result.ty);
        let mut result = Column::rows(new_null_array(&ty.arrow(), self.rows));
        let mut undecided = needed.clone();
        for branch in branches.chunks(2) {
            let taken = match branch {
                [condition, _] => &undecided & &self.matching(subject.as_ref(), condition, &undecided)?,
                _ => undecided.clone(),
            };
            undecided = &undecided & &!&taken;
            result = self.overlay(result, &branch[branch.len() - 1], taken)?;
        }
        Ok(result.array)
    }

    /// The rows for which `when` is true, or equals the subject.
    fn matching(
        &mut self,
        subject: Option<&Column>,
        when: &Node,
        needed: &BooleanBuffer,
    ) -> Result<BooleanBuffer, ArrowError> {
        let value = self.column(when, needed)?;
        let matches: ArrayRef = match subject {
            Some(subject) => Arc::new(Comparison::Equal.apply(&when.ty, subject, &value, self.rows)?),
            None => value.expand(self.rows)?,
        };
        Ok(rows_that_are(true, matches.as_boolean()))
    }

    /// `base`, with the node's values in `rows`.
    fn overlay(&mut self, base: Column, node: &Node, rows: BooleanBuffer) -> Result<Column, ArrowError> {
        if rows.count_set_bits() == 0 {
            return Ok(base);
        }
        let values = self.column(node, &rows)?;
        zip(&rows.into(), &values, &base).map(Column::rows)
    }
}

/// A null is neither true nor false.
pub fn rows_that_are(value: bool, array: &BooleanArray) -> BooleanBuffer {
    let rows = if value { array.values().clone() } else { !array.values() };
    array.nulls().map_or_else(|| rows.clone(), |nulls| &rows & nulls.inner())
}
