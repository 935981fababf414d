//! Columns that come from the records.

use serde_json::{Value, json};
use stoplog_decode::Pushed;
use stoplog_model::schema::{FIELDS_MAX, Field, NAME_BYTES_MAX, NESTING_MAX, Type};

use crate::task::{Task, columns, message};

#[test]
fn types_follow_the_values_seen_together() {
    let cases: [(&[&str], &str); 16] = [
        (&["true"], "boolean"),
        (&["null", "1"], "long"),
        (&["1", "1.5"], "double"),
        (&["NaN"], "double"),
        (&["1", "18446744073709551615"], "decimal(38,0)"),
        (&["1000000000000000000000000000000000000001"], "string"),
        (&[r#""42""#], "string"),
        (&[r#""2026-03-31""#], "date"),
        (&[r#""2026/3/31""#], "string"),
        (&[r#""2026-03-31""#, r#""2026-03-31 03:17:37+0530""#], "timestamp"),
        (&[r#""2026-03-31T03:17:37Z""#, r#""soon""#], "string"),
        (&["1", r#""x""#, "{}"], "long"),
        (&["[]", "[1,null]", "[2.5]"], "list<double>"),
        (&[r#"[1,"x"]"#], "list<json>"),
        (&[r#"[{"a":1},{"b":[true]}]"#], "list<struct<a:long,b:list<boolean>>>"),
        (&[r#"{"a":null,"b":{},"c":1}"#], "struct<c:long>"),
    ];
    for (values, ty) in cases {
        let mut task = Task::inferring();
        let records: Vec<_> = values.iter().map(|value| format!(r#"{{"v":{value}}}"#)).collect();
        assert!(task.push_together(&records).iter().all(|pushed| *pushed == Pushed::Row));
        assert_eq!((task.columns(), task.round_trips), (vec![format!("v {ty}")], 1), "{values:?}");
    }
}

#[test]
fn a_value_that_does_not_fit_an_inferred_column_is_rescued() {
    let mut task = Task::inferring();
    task.accept(r#"{"n":1,"s":{"l":[1]},"t":"2026-03-31T03:17:37Z"}"#).rows();
    task.accept(r#"{"n":1.5,"s":{"l":[2,"x"]}}"#).accept(r#"{"s":7,"t":"2026-03-31T03:17:37.000000001Z"}"#);
    let first = json!({ "s": { "l": [2, null] }, "_rescued": r#"{"n":1.5,"s.l[1]":"x"}"# });
    let second = json!({ "t": "2026-03-31T03:17:37Z", "_rescued": r#"{"s":7,"t":"2026-03-31T03:17:37.000000001Z"}"# });
    assert_eq!((task.rows(), task.round_trips), (vec![first, second], 1));
}

#[test]
fn a_number_among_inferred_dates_is_not_read_as_days() {
    let rows = Task::inferring().accept(r#"{"d":"2026-03-31"}"#).accept(r#"{"d":2026}"#).rows();
    assert_eq!(rows, [json!({ "d": "2026-03-31" }), json!({ "_rescued": r#"{"d":2026}"# })]);
}

#[test]
fn clashing_names_drop_no_value() {
    let mut task = Task::inferring();
    task.accept(r#"{"id":1,"ID":2,"a":{"b":3},"a.b":4,"a_b":5,"_offset":6,"":7}"#);
    let row = json!({ "id": 1, "ID_2": 2, "a": { "b": 3 }, "a_b": 4, "a_b_2": 5, "_offset_2": 6, "_2": 7 });
    assert_eq!(task.rows(), [row]);
}

#[test]
fn a_column_appears_when_its_type_is_known_and_stays() {
    let mut task = Task::inferring();
    task.accept(r#"{"a":null,"b":{},"c":{"d":null}}"#);
    assert_eq!((task.columns().len(), task.round_trips), (0, 0));
    task.accept(r#"{"a":1,"b":{"x":1},"c":null}"#).accept(r#"{"b":{"y":[{"z":1}]},"c":{"d":"x"}}"#).accept("{}");
    assert_eq!(task.columns(), ["a long", "b struct<x:long,y:list<struct<z:long>>>", "c struct<d:string>"]);
    let rows = [
        json!({ "_rescued": r#"{"b":{},"c":{"d":null}}"# }),
        json!({ "a": 1, "b": { "x": 1 } }),
        json!({ "b": { "y": [{ "z": 1 }] }, "c": { "d": "x" } }),
        json!({}),
    ];
    assert_eq!(task.rows(), rows);
}

#[test]
fn fields_are_added_around_declared_columns() {
    let declared = columns(&["id long after.id", "home struct<zip:int> at.home", "m map<string,struct<a:long>>"]);
    let mut task = Task::new(json!({}), json!({ "columns": declared, "on_new_field": "add" }));
    task.accept(r#"{"after":{"id":1,"name":"x"},"at":{"home":{"zip":2,"city":"y"}},"m":{"k":{"b":true}}}"#);
    let row =
        json!({ "id": 1, "after": { "name": "x" }, "home": { "zip": 2, "city": "y" }, "m": { "k": { "b": true } } });
    assert_eq!(task.rows(), [row]);
    task.refuse(r#"{"after":{"id":"x"}}"#);
}

#[test]
fn a_malformed_record_adds_no_column() {
    let mut task = Task::inferring();
    let pushed = task.push_together(&[r#"{"a":1}"#, r#"{"b":1,"#, r#"{"c":1}x"#, "[1]"]);
    assert!(pushed[1..].iter().all(|pushed| matches!(pushed, Pushed::Bad(_))));
    assert_eq!(task.columns(), ["a long"]);
}

#[test]
fn a_time_partition_takes_epoch_numbers() {
    let mut task = Task::new(json!({}), json!({ "partition_by": ["day(at)"] }));
    assert_eq!(task.accept(r#"{"at":1774927057000}"#).rows(), [json!({ "at": "2026-03-31T03:17:37Z" })]);
}

#[test]
fn any_answer_from_the_leader_lets_the_record_through() {
    for (answer, row) in [
        (vec![], json!({ "_rescued": r#"{"a":"x"}"# })),
        (vec![Field::inferred("a", Type::Long)], json!({ "_rescued": r#"{"a":"x"}"# })),
        (vec![Field::inferred("other", Type::Long)], json!({ "_rescued": r#"{"a":"x"}"# })),
    ] {
        let (mut task, record) = (Task::inferring(), message(5, br#"{"a":"x"}"#));
        assert_eq!(task.decoder.push(&record), Pushed::NewFields);
        assert_eq!(task.decoder.infer(std::slice::from_ref(&record)), [Field::inferred("a", Type::String)]);
        task.schema = task.schema.extend(&answer);
        task.decoder.set_schema(&task.schema);
        assert_eq!(task.decoder.push(&record), Pushed::Row);
        assert_eq!(task.rows(), [row]);
        // Only an answer to some other proposal leaves reason to ask again.
        let asks = answer.first().is_some_and(|field| field.name == "other");
        assert_eq!(task.decoder.push(&message(6, br#"{"a":"y"}"#)) == Pushed::NewFields, asks);
    }
}

#[test]
fn unbounded_keys_stop_costing_round_trips() {
    for value in [json!(1), json!({ "x": 1 }), json!({ "x": { "y": [1] } })] {
        let mut task = Task::inferring();
        let wide: Value = (0..FIELDS_MAX).map(|n| (format!("k{n}x"), value.clone())).collect();
        task.accept(wide.to_string()).rows();
        for n in 0..20 {
            let record = json!({ format!("new{n}x"): value }).to_string();
            assert_eq!(task.accept(&record).rows(), [json!({ "_rescued": record })]);
        }
        assert_eq!(task.round_trips, 1);
    }
}

#[test]
fn long_names_are_rescued_and_deep_values_become_json() {
    let mut task = Task::inferring();
    let long = json!({ "k".repeat(NAME_BYTES_MAX + 1): 1 }).to_string();
    assert_eq!(task.accept(&long).rows(), [json!({ "_rescued": long })]);
    assert_eq!(task.round_trips, 0);
    let nest = |inner, depth| (0..depth).fold(inner, |inner, _| json!({ "a": inner }));
    task.accept(nest(json!(1), NESTING_MAX + 3).to_string());
    assert_eq!(task.rows(), [nest(json!(r#"{"a":{"a":1}}"#), NESTING_MAX + 1)]);
}
