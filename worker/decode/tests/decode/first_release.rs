//! Rows that release 0.1.0 wrote, and that today's rules would write differently. `verify` must still accept them.

use serde_json::{Value, json};
use stoplog_decode::{Decoder, Rules, Setup};

use crate::avro::record;
use crate::task::{Task, columns, spec};

/// The row of `record` under the first rules, in a table that has seen `earlier`.
fn first_row(source: Value, table: Value, earlier: &[&str], record: &[u8]) -> Value {
    let mut task = Task::new(source.clone(), table.clone());
    earlier.iter().for_each(|record| _ = task.accept(record));
    task.rows();
    task.decoder =
        Decoder::with(&spec(source, table), &task.schema, 1, Setup { rules: Rules::First, ..Setup::default() })
            .unwrap();
    task.accept(record).rows().remove(0)
}

#[test]
fn json_rows_come_out_as_they_were_written() {
    let row =
        |record: &str| first_row(json!({}), json!({}), &[r#"{"n":1,"t":"2026-03-31T03:17:37Z"}"#], record.as_bytes());
    assert_eq!(row(r#"{"n":"x","n":"y"}"#), json!({ "_rescued": r#"{"n":"x","n":"y"}"# }));
    assert_eq!(row(r#"{"t":"20260331T031737Z"}"#), json!({ "_rescued": r#"{"t":"20260331T031737Z"}"# }));
    assert_eq!(row(r#"{"t":20513}"#), json!({ "t": "1970-01-01T05:41:53Z" }));
}

#[test]
fn avro_rows_come_out_as_they_were_written() {
    let card = json!({ "type": "record", "name": "Card", "fields": [{ "name": "last4", "type": "string" }] });
    let schema =
        record(json!({ "d": { "type": "int", "connect.name": "io.debezium.time.Date" }, "pay": [card, "int"] }));
    let table = json!({ "columns": columns(&["d timestamp", "last4 string pay.last4"]) });
    let row = first_row(json!({ "format": "avro", "schema": schema }), table, &[], b"\x02\0\x0442");
    assert_eq!(row, json!({ "d": "1970-01-01T00:00:01Z" }));
}
