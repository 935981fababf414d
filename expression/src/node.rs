//! An expression whose types are checked, as a tree that can be evaluated.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, StringArray, new_null_array};
use arrow_schema::DataType;

use crate::call::{Call, Computed};
use crate::error::{Error, Place};
use crate::program::Input;
use crate::types::Type;

pub type Kernel = Arc<dyn Fn(&Call) -> Computed + Send + Sync>;

/// Builds the node that reads an untyped field as the given type.
pub type Reader = Arc<dyn Fn(&DataType) -> Result<Node, Error> + Send + Sync>;

#[derive(Clone)]
pub struct Node {
    pub place: Place,
    pub ty: Type,
    pub op: Op,
    pub arguments: Vec<Node>,
}

#[derive(Clone)]
pub enum Op {
    Input(Input),
    /// An array of one value.
    Constant(ArrayRef),
    /// Has no value until its use gives it a type, so a finished tree holds none.
    Untyped(Reader),
    /// With `lenient`, a row that the kernel fails is null instead.
    Call {
        kernel: Kernel,
        lenient: bool,
    },
    And,
    Or,
    Coalesce,
    /// The arguments are each condition and its result, and then the result for all other rows.
    Case,
    /// As `Case`, but a subject comes first, and values to compare it with stand for the conditions.
    CaseOf,
    /// Null for a row that its argument fails.
    Try,
    /// Whether its argument is null without having failed.
    IsMissing,
}

impl Node {
    pub fn new(place: &Place, ty: Type, op: Op, arguments: Vec<Node>) -> Self {
        Self { place: place.clone(), ty, op, arguments }
    }

    pub fn constant(place: &Place, ty: Type, value: ArrayRef) -> Self {
        Self::new(place, ty, Op::Constant(value), Vec::new())
    }

    pub fn null(place: &Place, ty: Type) -> Self {
        let value = new_null_array(&ty.arrow(), 1);
        Self::constant(place, ty, value)
    }

    pub fn string(place: &Place, text: &str) -> Self {
        Self::constant(place, Type::String, Arc::new(StringArray::from(vec![text])))
    }

    pub fn untyped(place: &Place, reader: impl Fn(&DataType) -> Result<Node, Error> + Send + Sync + 'static) -> Self {
        Self::new(place, Type::Untyped, Op::Untyped(Arc::new(reader)), Vec::new())
    }

    pub fn call(
        place: &Place,
        ty: Type,
        arguments: Vec<Node>,
        kernel: impl Fn(&Call) -> Computed + Send + Sync + 'static,
    ) -> Self {
        Self::new(place, ty, Op::Call { kernel: Arc::new(kernel), lenient: false }, arguments)
    }

    /// Its value, if it is a constant other than null.
    pub fn literal(&self) -> Option<&ArrayRef> {
        match &self.op {
            Op::Constant(value) if value.logical_null_count() == 0 => Some(value),
            _ => None,
        }
    }

    pub fn literal_string(&self) -> Option<&str> {
        Some(self.literal()?.as_string_opt::<i32>()?.value(0))
    }

    pub fn literal_long(&self) -> Option<i64> {
        Some(self.literal()?.as_primitive_opt::<Int64Type>()?.value(0))
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::new(&self.place, message)
    }

    /// Adds the inputs that it reads, each once.
    pub fn collect_inputs(&self, inputs: &mut Vec<Input>) {
        if let Op::Input(input) = &self.op
            && !inputs.contains(input)
        {
            inputs.push(input.clone());
        }
        for argument in &self.arguments {
            argument.collect_inputs(inputs);
        }
    }
}
