//! Comparisons, and the functions that are built on them.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_arith::boolean::{and_kleene, or_kleene};
use arrow_array::BooleanArray;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_ord::cmp;
use arrow_schema::ArrowError;
use arrow_select::zip::zip;

use super::{ANY, Arguments, Function};
use crate::call::{Call, Column, Computed};
use crate::convert::common_type;
use crate::error::Error;
use crate::evaluate::rows_that_are;
use crate::node::Node;
use crate::number::{Number, order_of_doubles};
use crate::types::Type;

pub const FUNCTIONS: &[Function] = &[
    (&["="], 2..=2, |arguments| compare(arguments, Comparison::Equal)),
    (&["<>"], 2..=2, |arguments| compare(arguments, Comparison::Unequal)),
    (&["<"], 2..=2, |arguments| compare(arguments, Comparison::Less)),
    (&["<="], 2..=2, |arguments| compare(arguments, Comparison::AtMost)),
    (&[">"], 2..=2, |arguments| compare(arguments, Comparison::Greater)),
    (&[">="], 2..=2, |arguments| compare(arguments, Comparison::AtLeast)),
    (&["is distinct from"], 2..=2, is_distinct),
    (&["between"], 3..=3, between),
    (&["in"], 2..=ANY, is_in),
    (&["nullif"], 2..=2, null_if),
    (&["greatest"], 1..=ANY, |arguments| extreme(arguments, Comparison::Greater)),
    (&["least"], 1..=ANY, |arguments| extreme(arguments, Comparison::Less)),
];

/// A list of more constants than this is searched, rather than compared one by one.
const SHORT_LIST_MAX: usize = 4;

#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }

    /// Compares two columns of type `ty`. Arrow's order is not SQL's for floating numbers.
    pub fn apply(self, ty: &Type, left: &Column, right: &Column, rows: usize) -> Result<BooleanArray, ArrowError> {
        let kernel = match self {
            Self::Equal => cmp::eq,
            Self::Unequal => cmp::neq,
            Self::Less => cmp::lt,
            Self::AtMost => cmp::lt_eq,
            Self::Greater => cmp::gt,
            Self::AtLeast => cmp::gt_eq,
        };
        match ty {
            Type::Float => Ok(self.by(left, right, rows, |a: f32, b| order_of_doubles(a.into(), b.into()))),
            Type::Double => Ok(self.by(left, right, rows, order_of_doubles)),
            Type::Number => Ok(self.by(left, right, rows, |a, b| Number::unpack(a).order(Number::unpack(b)))),
            _ if left.is_scalar && right.is_scalar => kernel(&left.expand(rows)?, right),
            _ => kernel(left, right),
        }
    }

    fn by<T: arrow_buffer::ArrowNativeType>(
        self,
        left: &Column,
        right: &Column,
        rows: usize,
        order: impl Fn(T, T) -> Ordering,
    ) -> BooleanArray {
        let nulls = NullBuffer::new(&left.valid(rows) & &right.valid(rows));
        let (left, right) = (left.values(), right.values());
        BooleanArray::new(
            BooleanBuffer::collect_bool(rows, |row| self.holds(order(left(row), right(row)))),
            Some(nulls),
        )
    }
}

/// The type that `nodes` are compared in.
pub fn comparable_type<'a>(mut nodes: impl Iterator<Item = &'a Node> + Clone) -> Result<Type, Error> {
    let ty = common_type(nodes.clone())?;
    match nodes.find(|node| matches!(node.ty, Type::Nested(_) | Type::Interval)) {
        Some(node) => Err(node.error(format!("{} cannot be compared", node.ty))),
        None if matches!(ty, Type::Null | Type::Untyped) => Ok(Type::String),
        None => Ok(ty),
    }
}

/// Gives all the arguments one type, which `kernel` is told.
fn comparing(
    arguments: Arguments,
    result: Option<Type>,
    kernel: impl Fn(&Call, &Type) -> Computed + Send + Sync + 'static,
) -> Result<Node, Error> {
    let ty = comparable_type(arguments.nodes.iter())?;
    arguments.of(std::slice::from_ref(&ty))?.give(result.unwrap_or(ty.clone()), move |call| kernel(call, &ty))
}

/// Where only untyped fields meet, nothing says whether they are numbers or strings.
fn refuse_all_untyped(arguments: &Arguments) -> Result<(), Error> {
    if arguments.nodes.len() > 1 && common_type(arguments.nodes.iter())? == Type::Untyped {
        return Err(arguments.error("none of these fields has a declared type; cast one, as in `cast(x as double)`"));
    }
    Ok(())
}

fn compare(arguments: Arguments, comparison: Comparison) -> Result<Node, Error> {
    if arguments.nodes.iter().all(|node| node.ty == Type::Untyped) {
        return arguments.of(&[Type::String])?.give(Type::Boolean, move |call| {
            let (left, right) = (call[0].strings(), call[1].strings());
            call.test(|row| Ok(comparison.holds(order_of_untyped(left(row), right(row)))))
        });
    }
    comparing(arguments, Some(Type::Boolean), move |call, ty| {
        Ok(Arc::new(comparison.apply(ty, &call[0], &call[1], call.rows)?))
    })
}

/// As numbers if JSON would spell a number like each, and else as strings.
fn order_of_untyped(left: &str, right: &str) -> Ordering {
    let number = |text: &str| match text.strip_prefix('-').unwrap_or(text).as_bytes() {
        [b'0', b'0'..=b'9', ..] => None,
        [b'0'..=b'9', ..] => Number::parse(text).filter(|number| number.double().is_finite()),
        _ => None,
    };
    number(left).zip(number(right)).map_or_else(|| left.cmp(right), |(left, right)| left.order(right))
}

fn is_distinct(arguments: Arguments) -> Result<Node, Error> {
    comparing(arguments, Some(Type::Boolean), |call, ty| {
        let unequal = rows_that_are(true, &Comparison::Unequal.apply(ty, &call[0], &call[1], call.rows)?);
        let one_is_null = &call[0].valid(call.rows) ^ &call[1].valid(call.rows);
        Ok(Arc::new(BooleanArray::from(&unequal | &one_is_null)))
    })
}

fn between(arguments: Arguments) -> Result<Node, Error> {
    refuse_all_untyped(&arguments)?;
    comparing(arguments, Some(Type::Boolean), |call, ty| {
        let above = Comparison::AtLeast.apply(ty, &call[0], &call[1], call.rows)?;
        let below = Comparison::AtMost.apply(ty, &call[0], &call[2], call.rows)?;
        Ok(Arc::new(and_kleene(&above, &below)?))
    })
}

fn is_in(arguments: Arguments) -> Result<Node, Error> {
    let ty = comparable_type(arguments.nodes.iter())?;
    let mut arguments = arguments.of(std::slice::from_ref(&ty))?;
    if let Some(keys) = sorted_keys(&arguments.nodes[1..]) {
        arguments.nodes.truncate(1);
        return arguments.give(Type::Boolean, move |call| keys.search(call, &ty));
    }
    arguments.give(Type::Boolean, move |call| {
        let mut found = Comparison::Equal.apply(&ty, &call[0], &call[1], call.rows)?;
        for value in &call.arguments[2..] {
            found = or_kleene(&found, &Comparison::Equal.apply(&ty, &call[0], value, call.rows)?)?;
        }
        Ok(Arc::new(found))
    })
}

/// The constants of a long list.
#[derive(Default)]
struct Keys {
    bytes: BTreeSet<Vec<u8>>,
    wholes: BTreeSet<i128>,
}

fn sorted_keys(nodes: &[Node]) -> Option<Keys> {
    let mut keys = Keys::default();
    for node in nodes {
        let value = Column::rows(node.literal()?.clone());
        match node.ty {
            Type::String | Type::Binary | Type::Uuid => keys.bytes.insert(value.bytes()(0).to_vec()),
            Type::Long => keys.wholes.insert(value.values::<i64>()(0).into()),
            Type::Number => keys.wholes.insert(Number::unpack(value.values()(0)).whole()?),
            _ => return None,
        };
    }
    (nodes.len() > SHORT_LIST_MAX).then_some(keys)
}

impl Keys {
    fn search(&self, call: &Call, ty: &Type) -> Computed {
        match ty {
            Type::Long => {
                let longs = call[0].values::<i64>();
                call.test(|row| Ok(self.wholes.contains(&longs(row).into())))
            }
            Type::Number => {
                let numbers = call[0].values();
                call.test(|row| {
                    Ok(Number::unpack(numbers(row)).whole().is_some_and(|whole| self.wholes.contains(&whole)))
                })
            }
            _ => {
                let bytes = call[0].bytes();
                call.test(|row| Ok(self.bytes.contains(bytes(row))))
            }
        }
    }
}

fn null_if(arguments: Arguments) -> Result<Node, Error> {
    comparing(arguments, None, |call, ty| {
        let equal = Comparison::Equal.apply(ty, &call[0], &call[1], call.rows)?;
        arrow_select::nullif::nullif(&call[0].expand(call.rows)?, &equal)
    })
}

/// The argument that beats the others by `comparison`. Nulls take no part.
fn extreme(arguments: Arguments, comparison: Comparison) -> Result<Node, Error> {
    refuse_all_untyped(&arguments)?;
    comparing(arguments, None, move |call, ty| {
        let mut best = Column::rows(call[0].expand(call.rows)?);
        for value in &call.arguments[1..] {
            let beats = rows_that_are(true, &comparison.apply(ty, value, &best, call.rows)?);
            let replaces = &beats | &!&best.valid(call.rows);
            best = Column::rows(zip(&replaces.into(), value, &best)?);
        }
        Ok(best.array)
    })
}
