//! Conditions, and the choice between branches.

use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_array::cast::AsArray;

use super::{ANY, Arguments, Function, compare};
use crate::convert::{cast, common_type, implicitly};
use crate::error::{Error, Place};
use crate::evaluate::rows_that_are;
use crate::node::{Node, Op};
use crate::types::Type;

pub const FUNCTIONS: &[Function] = &[
    (&["and"], 2..=ANY, |arguments| connect(arguments, Op::And)),
    (&["or"], 2..=ANY, |arguments| connect(arguments, Op::Or)),
    (&["not"], 1..=1, not),
    (&["is null"], 1..=1, is_null),
    (&["is true"], 1..=1, |arguments| is(arguments, true)),
    (&["is false"], 1..=1, |arguments| is(arguments, false)),
    (&["case"], 3..=ANY, case),
    (&["if"], 3..=3, case),
    (&["case of"], 4..=ANY, case_of),
    (&["coalesce"], 1..=ANY, coalesce),
    (&["ifnull"], 2..=2, coalesce),
    (&["try"], 1..=1, |Arguments { place, nodes, .. }| choice(place, Op::Try, nodes, |_, _| true)),
];

fn connect(arguments: Arguments, op: Op) -> Result<Node, Error> {
    let Arguments { place, nodes, .. } = arguments.of(&[Type::Boolean])?;
    Ok(Node::new(place, Type::Boolean, op, nodes))
}

fn not(arguments: Arguments) -> Result<Node, Error> {
    let arguments = arguments.of(&[Type::Boolean])?;
    arguments.give(Type::Boolean, |call| Ok(Arc::new(arrow_arith::boolean::not(call[0].array.as_boolean())?)))
}

/// A field whose value does not fit its type is not null, and that is no failure here.
fn is_null(arguments: Arguments) -> Result<Node, Error> {
    let is_field = matches!(arguments.nodes[0].op, Op::Untyped(_) | Op::Input(_));
    let arguments = if arguments.nodes[0].ty == Type::Untyped { arguments.of(&[Type::String])? } else { arguments };
    if is_field {
        return Ok(Node::new(arguments.place, Type::Boolean, Op::IsMissing, arguments.nodes));
    }
    arguments.give(Type::Boolean, |call| Ok(Arc::new(arrow_arith::boolean::is_null(&call[0].array)?)))
}

fn is(arguments: Arguments, value: bool) -> Result<Node, Error> {
    arguments.of(&[Type::Boolean])?.give(Type::Boolean, move |call| {
        Ok(Arc::new(BooleanArray::from(rows_that_are(value, call[0].array.as_boolean()))))
    })
}

fn coalesce(arguments: Arguments) -> Result<Node, Error> {
    choice(arguments.place, Op::Coalesce, arguments.nodes, |_, _| true)
}

/// Whether the argument at an index, of so many, is one of the results.
type IsResult = fn(usize, usize) -> bool;

fn case(arguments: Arguments) -> Result<Node, Error> {
    let is_result: IsResult = |index, count| index % 2 == 1 || index + 1 == count;
    let nodes = convert_some(arguments.nodes, is_result, false, |node| implicitly(node, &Type::Boolean))?;
    choice(arguments.place, Op::Case, nodes, is_result)
}

fn case_of(arguments: Arguments) -> Result<Node, Error> {
    let is_result: IsResult = |index, count| (index > 0 && index % 2 == 0) || index + 1 == count;
    let ty = compare::comparable_type(some(&arguments.nodes, is_result, false))?;
    let nodes = convert_some(arguments.nodes, is_result, false, |node| implicitly(node, &ty))?;
    choice(arguments.place, Op::CaseOf, nodes, is_result)
}

/// Gives the results one type. If they are all untyped so is the choice, and its own use decides for them.
fn choice(place: &Place, op: Op, nodes: Vec<Node>, is_result: IsResult) -> Result<Node, Error> {
    let ty = common_type(some(&nodes, is_result, true))?;
    if ty != Type::Untyped {
        let nodes = convert_some(nodes, is_result, true, |node| implicitly(node, &ty))?;
        return Ok(Node::new(place, ty, op, nodes));
    }
    let at = place.clone();
    Ok(Node::untyped(place, move |read_type| {
        let nodes = convert_some(nodes.clone(), is_result, true, |node| match &node.op {
            Op::Untyped(read_as) => read_as(read_type),
            _ => cast(node, read_type, &at, false),
        })?;
        Ok(Node::new(&at, Type::of(read_type), op.clone(), nodes))
    }))
}

/// The results, or all but the results.
fn some(nodes: &[Node], is_result: IsResult, results: bool) -> impl Iterator<Item = &Node> + Clone {
    nodes.iter().enumerate().filter(move |(index, _)| is_result(*index, nodes.len()) == results).map(|(_, node)| node)
}

fn convert_some(
    nodes: Vec<Node>,
    is_result: IsResult,
    results: bool,
    convert: impl Fn(Node) -> Result<Node, Error>,
) -> Result<Vec<Node>, Error> {
    let count = nodes.len();
    let nodes = nodes.into_iter().enumerate();
    nodes.map(|(index, node)| if is_result(index, count) == results { convert(node) } else { Ok(node) }).collect()
}
