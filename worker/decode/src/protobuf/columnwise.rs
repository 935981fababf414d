//! Takes the fields of a run's messages a number at a time. Serializers write them in that order.

use super::plan::{Field, Plan, Shape};
use super::planned::{Reading, scalar, take_key};
use super::tree::UNMEASURED_BYTES_MAX;
use super::{Node, Protobuf};
use crate::column::{Column, Group};
use crate::columnwise::Run;
use crate::routes::Route;
use crate::rules::ROW_BYTES_FREE;

/// None if such messages are never regular.
pub fn fill_run(plan: &Plan, bodies: &[&[u8]], table: &mut Group, run: &mut Run) -> Option<()> {
    let top = &plan.messages[0];
    let has_rivals = top.fields.iter().any(|field| !field.rivals.is_empty());
    if has_rivals || bodies.iter().any(|body| body.len() > UNMEASURED_BYTES_MAX) {
        return None;
    }
    // All the records together get the room that each one has at the least.
    let mut reading = Reading::new(plan, ROW_BYTES_FREE.checked_sub(top.room * bodies.len())?);
    let mut rests = bodies.to_vec();
    for field in &top.fields {
        let route = table.routes.known(field.key.text())?;
        let mut waiting = rests.iter_mut().zip(run.rows());
        loop {
            let next = match route.only.filter(|_| field.shape == Shape::Single) {
                Some(only) => put_while_plain(&mut waiting, field, &mut table.columns[only]),
                None => waiting.next(),
            };
            let Some((rest, row)) = next else { break };
            if fill_field(&mut reading, (field, rest), (route, &mut table.columns), row, run).is_none() {
                run.end_before(row);
                break;
            }
        }
    }
    if let Some((_, row)) = rests.iter().zip(run.rows()).find(|(rest, _)| !rest.is_empty()) {
        run.end_before(row);
    }
    Some(())
}

/// The hot loop. It returns the first record whose field needs more.
#[inline(never)]
fn put_while_plain<'a: 'r, 'r>(
    records: &mut impl Iterator<Item = (&'r mut &'a [u8], usize)>,
    field: &'a Field,
    column: &mut Column,
) -> Option<(&'r mut &'a [u8], usize)> {
    for (rest, row) in records {
        let mut ahead = *rest;
        let plain = match take_key(&mut ahead, field.number) {
            Some(key) => scalar(&field.encoding, key & 7, &mut ahead).and_then(Node::plain),
            None => Node::Default(&field.default).plain(),
        };
        match plain {
            Some(plain) if column.put_plain(row, plain) => *rest = ahead,
            _ => return Some((rest, row)),
        }
    }
    None
}

/// None if the record is irregular.
fn fill_field<'a>(
    reading: &mut Reading<'a>,
    (field, rest): (&'a Field, &mut &'a [u8]),
    (route, columns): (&mut Route, &mut [Column]),
    row: usize,
    run: &mut Run,
) -> Option<()> {
    let node = match take_key(rest, field.number) {
        Some(key) => reading.field(field, key, rest, 0)?,
        None => Node::Default(&field.default),
    };
    if let (Some(only), Some(plain)) = (route.only, node.plain())
        && columns[only].put_plain(row, plain)
    {
        return Some(());
    }
    let input = Protobuf { nodes: std::mem::take(&mut reading.nodes) };
    reading.nodes = run.fill_member((input, node), route, columns, row)?.nodes;
    reading.nodes.clear();
    Some(())
}
