//! The crate's interface: an expression is parsed, checked against types, and evaluated.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use crate::check::Checker;
use crate::error::{Error, EvaluateError};
use crate::evaluate::{Evaluation, rows_that_are};
use crate::functions::hash::{HASHES, KEYED_HASH};
use crate::node::Node;
use crate::syntax::{self, Kind, Syntax};

/// An expression that parses. Its functions and types are not yet checked.
#[derive(Clone, Debug)]
pub struct Expression {
    text: Arc<str>,
    syntax: Syntax,
    fields: Vec<Named>,
    needs_hash_key: bool,
}

/// A field that an expression names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// Its keys, up to the first list index.
    pub path: Vec<String>,
    /// Whether it is anywhere inside the argument of a hash.
    pub hashed: bool,
}

/// What the names in an expression stand for.
#[derive(Clone, Default)]
pub struct Scope {
    /// Fields and their types. A name takes the longest of these paths that it starts with.
    pub known: Vec<(Vec<String>, DataType)>,
    /// Whether any other name is a field too, to be read as its use suggests.
    pub open: bool,
    /// The key of `hmac`. Only evaluating needs it.
    pub hash_key: Option<Vec<u8>>,
}

/// A field that a program reads. One path may be read as several types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub path: Vec<String>,
    pub ty: DataType,
    /// Whether it is one of the scope's known fields. Any other is wanted as text if it is used as a number.
    pub known: bool,
}

/// An input's values for a batch.
#[derive(Clone, Debug)]
pub struct Values {
    pub array: ArrayRef,
    /// Rows that are null because their value does not fit the type. Each fails if it needs the value.
    pub unfit: Option<BooleanBuffer>,
}

impl From<ArrayRef> for Values {
    fn from(array: ArrayRef) -> Self {
        Self { array, unfit: None }
    }
}

/// An expression that is ready to be evaluated.
#[derive(Clone)]
pub struct Program {
    text: Arc<str>,
    root: Arc<Node>,
    inputs: Vec<Input>,
    wanted: DataType,
    lacks_hash_key: bool,
}

#[derive(Clone, Debug)]
pub struct Evaluated {
    /// Of the wanted type, and null where a row failed.
    pub array: ArrayRef,
    /// In the order of their rows, and one for each.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub row: usize,
    /// It quotes the expression, and never a value.
    pub reason: Arc<str>,
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}').trim_end();
        let syntax = syntax::parse(text).map_err(|error| error.within(text))?;
        let mut fields = Vec::new();
        collect_fields(&syntax, false, &mut fields);
        let needs_hash_key = calls(&syntax, KEYED_HASH);
        Ok(Self { text: text.into(), syntax, fields, needs_hash_key })
    }

    /// Each field once, in the order of the text.
    pub fn fields(&self) -> &[Named] {
        &self.fields
    }

    pub fn needs_hash_key(&self) -> bool {
        self.needs_hash_key
    }

    /// Checks its types. The result is converted to `wanted` as by `cast`, but only a condition gives a boolean.
    pub fn check(&self, scope: &Scope, wanted: &DataType) -> Result<Program, Error> {
        let root = Checker::new(scope).result(&self.syntax, wanted).map_err(|error| error.within(&self.text))?;
        let mut inputs = Vec::new();
        root.collect_inputs(&mut inputs);
        let lacks_hash_key = self.needs_hash_key && scope.hash_key.is_none();
        Ok(Program { text: self.text.clone(), root: Arc::new(root), inputs, wanted: wanted.clone(), lacks_hash_key })
    }
}

fn collect_fields(syntax: &Syntax, hashed: bool, fields: &mut Vec<Named>) {
    if let Kind::Field(path) = &syntax.kind {
        match fields.iter_mut().find(|field| field.path == *path) {
            Some(field) => field.hashed |= hashed,
            None => fields.push(Named { path: path.clone(), hashed }),
        }
    }
    let is_hash = matches!(&syntax.kind, Kind::Call(name) if HASHES.contains(&name.as_str()));
    for argument in &syntax.arguments {
        collect_fields(argument, hashed || is_hash, fields);
    }
}

fn calls(syntax: &Syntax, function: &str) -> bool {
    matches!(&syntax.kind, Kind::Call(name) if name == function)
        || syntax.arguments.iter().any(|argument| calls(argument, function))
}

impl Program {
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// Evaluates a batch of `rows` rows, given the values of each input in order.
    pub fn evaluate(&self, rows: usize, values: &[Values]) -> Result<Evaluated, EvaluateError> {
        if self.lacks_hash_key {
            return Err(EvaluateError(format!("it calls `{KEYED_HASH}`, and this node's config has no key for that")));
        }
        self.check_values(rows, values)?;
        let mut evaluation = Evaluation::new(&self.text, &self.inputs, values, rows);
        let array = evaluation.run(&self.root, &BooleanBuffer::new_set(rows))?;
        let failures = evaluation.failures.into_iter().map(|(row, reason)| Failure { row, reason }).collect();
        Ok(Evaluated { array: arrow_cast::cast(&array, &self.wanted)?, failures })
    }

    fn check_values(&self, rows: usize, values: &[Values]) -> Result<(), EvaluateError> {
        if values.len() != self.inputs.len() {
            return Err(EvaluateError(format!("it has {} inputs, and was given {}", self.inputs.len(), values.len())));
        }
        for (input, Values { array, unfit }) in self.inputs.iter().zip(values) {
            let has_all_rows = array.len() == rows && unfit.as_ref().is_none_or(|unfit| unfit.len() == rows);
            if !has_all_rows || !array.data_type().equals_datatype(&input.ty) {
                let name = input.path.join(".");
                return Err(EvaluateError(format!("`{name}` was not given as {rows} rows of {}", input.ty)));
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        to.debug_tuple("Program").field(&self.text).finish()
    }
}

impl Evaluated {
    /// The rows that pass a condition: not those that are null, or failed. None pass unless a boolean was wanted.
    pub fn is_true(&self) -> BooleanArray {
        let none = || BooleanBuffer::new_unset(self.array.len());
        self.array.as_boolean_opt().map_or_else(none, |array| rows_that_are(true, array)).into()
    }
}
