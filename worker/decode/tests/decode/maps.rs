//! Objects whose keys are data.

use serde_json::{Value, json};
use stoplog_decode::Pushed;

use crate::task::{Task, columns};

/// A word of letters, which looks like any name.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'k')).collect()
}

#[test]
fn keys_that_arrive_one_at_a_time_make_one_map() {
    let mut task = Task::inferring();
    (1..=2_500).for_each(|n| _ = task.accept(json!({ "scores": { format!("u{n}"): n } }).to_string()));
    let rows = task.accept(r#"{"country":"FR"}"#).rows();
    assert_eq!(
        (task.columns(), task.round_trips),
        (vec!["scores map<string,long>".into(), "country string".into()], 2)
    );
    assert_eq!(rows[2_499..], [json!({ "scores": { "u2500": 2_500 } }), json!({ "country": "FR" })]);
}

#[test]
fn the_look_of_its_keys_tells_a_map_from_a_struct() {
    let type_of = |object: Value| Task::inferring().accept(json!({ "v": object }).to_string()).columns().remove(0);
    let data = [
        "17",
        "user_17",
        "SKU-1042",
        "2026-03-31",
        "2026-03-31T03:00:00Z",
        "10.0.0.1",
        "+44 20 7946 0000",
        "ann@example.com",
        "/checkout/pay",
        "https://example.com/",
        "7c9e6679-7425-40de-944b-e07fc1f90ae7",
        "cus_9s6XKzk4iz8",
    ];
    for key in data {
        assert_eq!(type_of(json!({ key: 1 })), "v map<string,long>", "{key}");
    }
    let names: [&[&str]; 7] = [
        &["line1", "line2"],
        &["addressLine1"],
        &["p50", "p99"],
        &["ipv4", "sha256", "s3"],
        &["u1", "w1"],
        &["@timestamp", "2fa", "i18n"],
        &["total", "u1"],
    ];
    for keys in names {
        assert!(type_of(keys.iter().map(|key| (*key, 1)).collect()).starts_with("v struct"), "{keys:?}");
    }
    assert_eq!(type_of(json!({ "u1": 1, "u2": "x" })), "v struct<u1:long,u2:string>");
    assert_eq!(type_of(json!({ "a@b.c": 1, "d@e.f": "x" })), "v map<string,json>");
    assert_eq!(type_of(json!({ "u1": 1, "u2": 1.5, "u3": null })), "v map<string,double>");
    assert_eq!(
        type_of(json!({ "u1": { "a": 1 }, "u2": { "b": [true] } })),
        "v map<string,struct<a:long,b:list<boolean>>>"
    );
    assert_eq!(type_of(json!([{ "u1": { "17": 1 } }])), "v list<map<string,map<string,long>>>");
}

#[test]
fn many_words_that_seldom_come_together_are_data_too() {
    let mut task = Task::inferring();
    let records: Vec<_> = (0..2_500).map(|n| json!({ "scores": { word(n): n } }).to_string()).collect();
    task.push_together(&records);
    assert_eq!(task.columns(), ["scores map<string,long>"]);

    let wide: Value = (0..100).map(|n| (word(n), n)).collect();
    assert!(Task::inferring().accept(json!({ "v": wide }).to_string()).columns()[0].starts_with("v struct"));
}

#[test]
fn an_object_that_cannot_become_a_map_stops_growing() {
    let mut task = Task::inferring();
    task.accept(r#"{"mixed":{"label":"x"}}"#);
    for n in 0..300 {
        task.accept(
            json!({ "words": { word(n): 1 }, "mixed": { format!("u{n}"): 1 }, format!("k{n}"): 1 }).to_string(),
        );
    }
    let members = |column: usize| task.schema.fields.iter().filter(|it| it.path().is_some()).nth(column).unwrap();
    assert_eq!((members(0).ty.inner_fields(), members(1).ty.inner_fields(), task.columns().len()), (65, 256, 66));
    let last = json!({ format!("words.{}", word(299)): 1, "mixed.u299": 1, "k299": 1 });
    assert_eq!(task.rows()[300]["_rescued"], last.to_string());
    assert_eq!(task.accept(r#"{"country":"FR"}"#).rows(), [json!({ "country": "FR" })]);
}

#[test]
fn a_key_that_is_plainly_data_reaches_neither_a_schema_nor_a_halt() {
    let record = r#"{"id":1,"s":{"a":1,"b":2,"ann@example.com":3},"4111111111111111":4}"#;
    let mut task = Task::inferring();
    let rescued = r#"{"s[\"ann@example.com\"]":3,"4111111111111111":4}"#;
    assert_eq!(task.accept(record).rows(), [json!({ "id": 1, "s": { "a": 1, "b": 2 }, "_rescued": rescued })]);
    assert_eq!(task.columns(), ["id long", "s struct<a:long,b:long>"]);

    let mut task = Task::new(json!({}), json!({ "columns": columns(&["s struct<a:long>"]), "on_new_field": "halt" }));
    for key in ["ann@example.com", "u17", "Ann Smith"] {
        assert_eq!(task.push(json!({ "s": { key: 1 } }).to_string()), Pushed::UnknownField("s[?]".into()));
    }
}
