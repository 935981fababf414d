//! Members of structs, values of maps and elements of lists.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_buffer::{BooleanBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use arrow_select::nullif::nullif;
use arrow_select::take::take;

use super::compare::{Comparison, comparable_type};
use super::{Arguments, Function, strings, suggestion};
use crate::call::{Call, Column, Computed};
use crate::convert::implicitly;
use crate::error::{Error, Place, shortened};
use crate::evaluate::rows_that_are;
use crate::node::{Node, Op};
use crate::types::{Type, widened};

pub const FUNCTIONS: &[Function] = &[
    (&["[]", "list_extract"], 2..=2, subscript),
    (&["length", "len", "char_length"], 1..=1, length),
    (&["array_length"], 1..=1, list_length),
    (&["list_contains", "array_contains"], 2..=2, list_contains),
    (&["string_split", "str_split"], 2..=2, string_split),
];

fn list_of(element: DataType) -> DataType {
    DataType::new_list(element, true)
}

/// A struct's member, or a map's value. With `any_case`, a member may be named in another letter case.
pub fn member(place: &Place, base: Node, key: &str, any_case: bool) -> Result<Node, Error> {
    if let Op::Untyped(read_as) = base.op {
        let (at, key) = (place.clone(), key.to_string());
        return Ok(Node::untyped(place, move |ty| {
            let parent = DataType::Struct(vec![Field::new(&key, ty.clone(), true)].into());
            member(&at, read_as(&parent)?, &key, false)
        }));
    }
    let members = match &base.ty {
        Type::Nested(DataType::Struct(members)) => members,
        Type::Nested(DataType::Map(..)) => return map_value(place, base, Node::string(place, key)),
        other => return Err(Error::new(place, format!("{other} has no member `{}`", shortened(key)))),
    };
    let names = || members.iter().map(|member| member.name().as_str());
    let in_any_case = || names().position(|name| any_case && name.eq_ignore_ascii_case(key));
    let Some(index) = names().position(|name| name == key).or_else(in_any_case) else {
        let key = shortened(key);
        let hint = suggestion(&key, names()).unwrap_or_default();
        return Err(Error::new(place, format!("the struct has no member `{key}`{hint}")));
    };
    Ok(Node::call(place, Type::of(members[index].data_type()), vec![base], move |call| {
        let member = widened(call[0].array.as_struct().column(index))?;
        nullif(&member, &arrow_arith::boolean::is_null(&call[0].array)?)
    }))
}

fn subscript(mut arguments: Arguments) -> Result<Node, Error> {
    let (index, base) = (arguments.nodes.remove(1), arguments.nodes.remove(0));
    match (&base.ty, index.literal_string()) {
        (Type::Nested(DataType::Map(..)), _) => map_value(arguments.place, base, index),
        (_, Some(key)) => member(arguments.place, base, key, true),
        _ => element(arguments.place, base, implicitly(index, &Type::Long)?),
    }
}

/// Where a row's elements or entries are among those of all rows.
fn range_of(offsets: &OffsetBuffer<i32>, index: usize) -> Range<usize> {
    offsets[index] as usize..offsets[index + 1] as usize
}

/// For each row, the one of `values` that `find` gives the index of.
fn pick(call: &Call, values: &ArrayRef, find: impl Fn(usize) -> Option<usize>) -> Computed {
    let rows = call.rows_with(call.arguments);
    let indexes = (0..call.rows).map(|row| rows.value(row).then(|| find(row))?.map(|index| index as u64));
    widened(&take(values, &indexes.collect::<UInt64Array>(), None)?)
}

/// Null past either end.
fn element(place: &Place, list: Node, position: Node) -> Result<Node, Error> {
    if let Op::Untyped(read_as) = list.op {
        let at = place.clone();
        return Ok(Node::untyped(place, move |ty| element(&at, read_as(&list_of(ty.clone()))?, position.clone())));
    }
    let Type::Nested(DataType::List(element)) = &list.ty else { return Err(not_a_list(&list)) };
    Ok(Node::call(place, Type::of(element.data_type()), vec![list, position], |call| {
        let (lists, position) = (call[0].array.as_list::<i32>(), call[1].values());
        pick(call, lists.values(), |row| {
            let mut range = range_of(lists.offsets(), call[0].index(row));
            range.nth(strings::index_at(position(row), || range.len())?)
        })
    }))
}

fn not_a_list(node: &Node) -> Error {
    node.error(format!("expected a list, but this is {}", node.ty))
}

/// Of a repeated key, the last counts.
fn map_value(place: &Place, map: Node, key: Node) -> Result<Node, Error> {
    let value = match &map.ty {
        Type::Nested(DataType::Map(entry, _))
            if let DataType::Struct(parts) = entry.data_type()
                && let [key, value] = &parts[..]
                && *key.data_type() == DataType::Utf8 =>
        {
            Type::of(value.data_type())
        }
        _ => return Err(map.error("only a map whose keys are strings can be looked into")),
    };
    Ok(Node::call(place, value, vec![map, implicitly(key, &Type::String)?], |call| {
        let (maps, key) = (call[0].array.as_map(), call[1].strings());
        let keys = maps.keys().as_string::<i32>();
        pick(call, maps.values(), |row| {
            range_of(maps.offsets(), call[0].index(row)).rfind(|entry| keys.value(*entry) == key(row))
        })
    }))
}

/// A string's characters, or a list's elements. An untyped field is tried as a list, and else read as a string.
fn length(arguments: Arguments) -> Result<Node, Error> {
    let place = arguments.place;
    match arguments.nodes[0].ty {
        Type::Nested(_) => list_length(arguments),
        Type::Untyped => {
            let of_list = list_length(Arguments { nodes: arguments.nodes.clone(), ..arguments })?;
            // Both readings hold the argument, so such lengths inside each other would double at each level.
            if has_try(&of_list) {
                return Err(arguments.error("cast this argument to a string, or use `array_length` for a list"));
            }
            let of_list = Node::new(place, Type::Long, Op::Try, vec![of_list]);
            Ok(Node::new(place, Type::Long, Op::Coalesce, vec![of_list, string_length(arguments)?]))
        }
        _ => string_length(arguments),
    }
}

fn has_try(node: &Node) -> bool {
    matches!(node.op, Op::Try) || node.arguments.iter().any(has_try)
}

fn string_length(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::String])?.give(Type::Long, |call| {
        let text = call[0].strings();
        call.map(|row| Ok(strings::length(text(row))))
    })
}

/// The first argument as a list, with its elements' type. An untyped list's elements are read as strings.
fn take_list(arguments: &mut Arguments) -> Result<(Node, Type), Error> {
    let list = arguments.nodes.remove(0);
    match &list.ty {
        Type::Untyped | Type::Null => Ok((implicitly(list, &Type::Nested(list_of(DataType::Utf8)))?, Type::String)),
        Type::Nested(DataType::List(element)) => Ok((list.clone(), Type::of(element.data_type()))),
        _ => Err(not_a_list(&list)),
    }
}

fn list_length(mut arguments: Arguments) -> Result<Node, Error> {
    let (list, _) = take_list(&mut arguments)?;
    Ok(Node::call(arguments.place, Type::Long, vec![list], |call| {
        let lists = call[0].array.as_list::<i32>();
        call.map(|row| Ok(i64::from(lists.value_length(call[0].index(row)))))
    }))
}

fn list_contains(mut arguments: Arguments) -> Result<Node, Error> {
    let is_untyped = arguments.nodes[0].ty == Type::Untyped;
    let (list, ty) = take_list(&mut arguments)?;
    comparable_type([&Node::null(&list.place, ty.clone())].into_iter())?;
    let value = arguments.nodes.remove(0);
    let value = match is_untyped {
        true => crate::convert::cast(value, &DataType::Utf8, arguments.place, false)?,
        false => implicitly(value, &ty)?,
    };
    Ok(Node::call(arguments.place, Type::Boolean, vec![list, value], move |call| {
        let lists = call[0].expand(call.rows)?;
        let lists = lists.as_list::<i32>();
        let equal = elements_equal(&ty, lists, &call[1])?;
        call.test(|row| Ok(range_of(lists.offsets(), row).any(|element| equal.value(element))))
    }))
}

/// For each element of all the lists, whether it equals its row's value.
fn elements_equal(
    ty: &Type,
    lists: &arrow_array::ListArray,
    value: &Column,
) -> Result<BooleanBuffer, arrow_schema::ArrowError> {
    let elements = Column::rows(widened(lists.values())?);
    let count = elements.array.len();
    if value.is_scalar {
        return Ok(rows_that_are(true, &Comparison::Equal.apply(ty, &elements, value, count)?));
    }
    let mut rows = vec![0; count];
    for row in 0..lists.len() {
        rows[range_of(lists.offsets(), row)].fill(row as u64);
    }
    let beside = Column::rows(take(&value.array, &UInt64Array::from(rows), None)?);
    Ok(rows_that_are(true, &Comparison::Equal.apply(ty, &elements, &beside, count)?))
}

/// A null separator parts nothing.
fn string_split(arguments: Arguments) -> Result<Node, Error> {
    arguments.of(&[Type::String])?.give(Type::Nested(list_of(DataType::Utf8)), |call| {
        let (text, separator) = (call[0].strings(), call[1].strings());
        let (rows, has_separator) = (call.rows_with(&call.arguments[..1]), call[1].valid(call.rows));
        let mut lists = ListBuilder::new(StringBuilder::new());
        for row in 0..call.rows {
            match (rows.value(row), has_separator.value(row)) {
                (true, true) => lists.append_value(strings::split(text(row), separator(row)).map(Some)),
                (true, false) => lists.append_value([Some(text(row))]),
                (false, _) => lists.append_null(),
            }
        }
        Ok(Arc::new(lists.finish()))
    })
}
