//! What `_rescued` holds, and how its values are counted.

use serde_json::{Value, json};
use stoplog_decode::{NO_COLUMN, OTHER_COLUMNS, RESCUED_COLUMNS_MAX};

use crate::task::{Task, columns};

fn counts(task: &mut Task) -> Value {
    json!(task.decoder.take_rescued())
}

#[test]
fn each_key_is_there_once_with_its_last_value() {
    let mut task = Task::inferring();
    task.accept(r#"{"n":1,"s":{"a":1},"l":[1]}"#).rows();
    let cases = [
        (r#"{"n":"x","n":"y"}"#, r#"{"n":"y"}"#, json!({ "n": 1 })),
        (r#"{"n":"x","l":"{\",","n":"y","\u006e":"z"}"#, r#"{"l":"{\",","n":"z"}"#, json!({ "n": 1, "l": 1 })),
        (r#"{"s":{"a":"x"},"s":{"a":"y","a":"z"}}"#, r#"{"s.a":"z"}"#, json!({ "s.a": 1 })),
        (r#"{"l":["x","y"],"l":["z"]}"#, r#"{"l[1]":"y","l[0]":"z"}"#, json!({ "l": 2 })),
        (r#"{"new":{},"new":[]}"#, r#"{"new":[]}"#, json!({ NO_COLUMN: 1 })),
        (r#"{"n":[{"a":1, "\u0061":2},{"a":"a"}]}"#, r#"{"n":[{ "\u0061":2},{"a":"a"}]}"#, json!({ "n": 1 })),
        (r#"{"n":{"a":1,"a":2},"n":{"b":1,"b":2}}"#, r#"{"n":{"b":2}}"#, json!({ "n": 1 })),
    ];
    for (record, rescued, counted) in cases {
        assert_eq!(task.accept(record).rows()[0]["_rescued"], rescued, "{record}");
        assert_eq!(counts(&mut task), counted, "{record}");
    }
}

#[test]
fn values_are_counted_by_column_and_never_by_a_records_key() {
    let mut task = Task::new(json!({}), json!({ "columns": columns(&["id long"]), "on_new_field": "add" }));
    task.accept(r#"{"n":1,"items":[{"price":1}],"scores":{"u1":1},"a.b":1}"#);
    assert_eq!(counts(&mut task), json!({}));

    task.accept(r#"{"n":1.5,"items":[{"price":1.5},{"price":2.5}],"scores":{"u2":"x"},"a.b":[],"ann@example.com":1}"#);
    // Neither a bad record nor the first push of one that changes the schema counts.
    task.refuse(r#"{"n":1.5,"id":"x"}"#);
    task.accept(r#"{"n":1.5,"later":true}"#);
    // Nor does the entry of a map that a later one replaces.
    task.accept(r#"{"scores":{"u3":"x","u3":3}}"#);
    assert_eq!(counts(&mut task), json!({ "n": 2, "items.price": 2, "scores": 1, "a_b": 1, NO_COLUMN: 1 }));
    assert_eq!(counts(&mut task), json!({}));
}

#[test]
fn the_counts_name_only_the_worst_columns() {
    let record = |value: Value| (0..100).map(|n| (format!("col{n}"), value.clone())).collect::<Value>().to_string();
    let mut task = Task::inferring();
    task.accept(record(json!(1))).accept(record(json!(1.5))).accept(r#"{"col99":1.5,"new":{}}"#);
    let counts = task.decoder.take_rescued();
    assert_eq!((counts.len(), counts.values().sum()), (RESCUED_COLUMNS_MAX, 102));
    assert_eq!((counts["col99"], counts[NO_COLUMN], counts[OTHER_COLUMNS]), (2, 1, 70));
}
