//! Avro unions that change between a table's writer schemas.

use serde_json::{Value, json};
use stoplog_decode::Pushed;

use crate::avro::record;
use crate::registry::{Mock, framed};
use crate::task::{Task, columns};

/// A card with `last4` of "42" under schemas 1 and 2, and a bank account under 2. Each has `n` of 3.
const OLD_CARD: (u8, &[u8]) = (1, b"\x02\x0442\x06");
const NEW_CARD: (u8, &[u8]) = (2, b"\x04\x0442\x06");
const BANK: (u8, &[u8]) = (2, b"\x02\x04FR\x06");

fn named(name: &str, field: &str) -> Value {
    json!({ "type": "record", "name": name, "fields": [{ "name": field, "type": "string" }] })
}

fn task(table: Value) -> Task {
    let (mock, card, bank) = (Mock::start("http"), named("Card", "last4"), named("Bank", "iban"));
    mock.register(1, &record(json!({ "pay": ["null", card], "n": "int" })));
    mock.register(2, &record(json!({ "pay": ["null", bank, card], "n": "int" })));
    Task::with_registry(json!({ "format": "avro" }), table, Some(&mock.registry))
}

fn rows(task: &mut Task, records: &[(u8, &[u8])]) -> Vec<Value> {
    records.iter().for_each(|(id, body)| _ = task.accept(framed(*id, body)));
    task.rows()
}

#[test]
fn a_declared_path_holds_with_or_without_the_branchs_name() {
    let declared = ["short string pay.last4", "long string pay.Card.last4", "pay struct<last4:string>", "n int"];
    let card = json!({ "short": "42", "long": "42", "pay": { "last4": "42" }, "n": 3 });
    assert_eq!(
        rows(&mut task(json!({ "columns": columns(&declared) })), &[OLD_CARD, NEW_CARD, BANK, (2, b"\0\x06")]),
        [card.clone(), card, json!({ "pay": {}, "n": 3 }), json!({ "n": 3 })]
    );
}

#[test]
fn an_inferred_column_goes_on_being_filled() {
    let mut task = task(json!({}));
    let both = json!({ "pay": { "last4": "42", "Card": { "last4": "42" } }, "n": 3 });
    let bank = json!({ "pay": { "Bank": { "iban": "FR" } }, "n": 3 });
    assert_eq!(
        rows(&mut task, &[OLD_CARD, NEW_CARD, BANK, OLD_CARD]),
        [json!({ "pay": { "last4": "42" }, "n": 3 }), both.clone(), bank, both]
    );
}

#[test]
fn only_a_branch_that_no_column_reads_is_a_new_field() {
    let mut task = task(json!({ "columns": columns(&["last4 string pay.last4", "n int"]), "on_new_field": "halt" }));
    assert_eq!(rows(&mut task, &[NEW_CARD]), [json!({ "last4": "42", "n": 3 })]);
    assert_eq!(task.push(framed(BANK.0, BANK.1)), Pushed::UnknownField("pay.Bank".into()));
}

#[test]
fn a_whole_schema_or_an_arrays_items_may_become_a_union() {
    let union = json!([named("Card", "last4"), named("Bank", "iban")]);
    let declaring = |schema: Value, column| {
        Task::new(json!({ "format": "avro", "schema": schema.to_string() }), json!({ "columns": columns(&[column]) }))
    };
    assert_eq!(declaring(union.clone(), "last4 string").accept(b"\0\x0442").rows(), [json!({ "last4": "42" })]);
    let mut list = declaring(json!({ "type": "array", "items": union }), "value list<struct<last4:string>>");
    assert_eq!(list.accept(b"\x04\0\x0442\x02\x04FR\0").rows(), [json!({ "value": [{ "last4": "42" }, {}] })]);
}

#[test]
fn a_field_that_is_named_like_a_branch_stays_in_its_own() {
    let schema = record(json!({ "v": [named("Box", "string"), "string"] }));
    let declared = columns(&["v struct<string:string,other:long,Box:struct<string:string>>"]);
    let mut task = Task::new(json!({ "format": "avro", "schema": schema }), json!({ "columns": declared }));
    assert_eq!(task.accept(b"\0\x02x").rows(), [json!({ "v": { "Box": { "string": "x" } } })]);
}
