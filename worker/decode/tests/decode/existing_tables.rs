//! What only a table that was there before its supervisor is likely to have.

use serde_json::json;
use stoplog_decode::Decoder;
use stoplog_model::schema::Type;

use crate::avro::record;
use crate::task::{Task, columns, spec};

#[test]
fn uuids_times_of_day_and_zoneless_timestamps() {
    let declared = ["id uuid", "at time", "local timestamp_ntz"];
    let mut task = Task::declaring(&declared);
    task.accept(r#"{"id":"123E4567-e89b-12d3-a456-426614174000","at":"03:17:37.26","local":"2026-03-31 03:17:37"}"#);
    let row = json!({ "id": "123e4567e89b12d3a456426614174000", "at": "03:17:37.260", "local": "2026-03-31T03:17:37" });
    assert_eq!(task.rows(), [row]);
    for misfit in [r#"{"id":"123"}"#, r#"{"at":"24:00"}"#, r#"{"at":"03:17+02:00"}"#, r#"{"at":1500}"#] {
        assert!(task.refuse(misfit).contains("does not fit"));
    }
    let schema = record(json!({ "at": { "type": "int", "logicalType": "time-millis" } }));
    let mut task = Task::new(json!({ "format": "avro", "schema": schema }), json!({ "columns": columns(&declared) }));
    assert_eq!(task.accept(b"\xb8\x17").rows(), [json!({ "at": "00:00:01.500" })]);
}

#[test]
fn a_required_value_that_is_missing_makes_a_dead_letter() {
    let mut declared = columns(&["id long", "items list<struct<sku:string>>"]);
    declared.as_array_mut().unwrap().push(json!({ "name": "twice", "type": "long", "expr": "n * 2" }));
    let table = json!({ "columns": declared });
    let mut task = Task::new(json!({}), table.clone());
    let [id, items, twice, ..] = &task.schema.fields[..] else { panic!() };
    let Type::List { element_id, element } = &items.ty else { panic!() };
    task.schema.required = [id.id, *element_id, element.members()[0].id, twice.id].into();
    task.decoder = Decoder::new(&spec(json!({}), table), &task.schema, 1, None).unwrap();

    task.accept(r#"{"id":1,"n":1}"#).accept(r#"{"id":2,"n":2,"items":[{"sku":"a"}]}"#);
    let cases = [
        (r#"{"id":null,"n":1}"#, "id"),
        (r#"{"id":3,"n":1,"items":[{"sku":"a"},null]}"#, "items"),
        (r#"{"id":3,"n":1,"items":[{},{"sku":"a"}]}"#, "items.sku"),
        (r#"{"id":3}"#, "twice"),
    ];
    for (record, column) in cases {
        assert_eq!(
            task.refuse(record),
            format!("column `{column}` is required, but the record has no value that fits it")
        );
    }
    assert_eq!(task.rows().len(), 2);
}
