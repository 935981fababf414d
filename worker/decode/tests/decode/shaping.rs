//! `where`, computed columns and `drop`.

use rand::prelude::*;
use serde_json::{Value, json};
use stoplog_config::Secret;
use stoplog_decode::Pushed::{Filtered, Row};
use stoplog_decode::{Decoder, Pushed, Setup, check, dead_letters};
use stoplog_model::message::{Header, Message};
use stoplog_model::spec::Spec;

use crate::avro::record;
use crate::fuzz::{mutate, setting};
use crate::keyed::push;
use crate::registry::{Mock, framed};
use crate::task::{Task, columns, message, spec};

const SECRET: &str = "hush4711";

fn computed(name: &str, ty: &str, expr: &str) -> Value {
    json!({ "name": name, "type": ty, "expr": expr })
}

fn shaping(table: Value) -> Task {
    Task::new(json!({}), table)
}

fn reason(pushed: &Pushed) -> &str {
    let Pushed::Bad(reason) = pushed else { panic!("{pushed:?}") };
    reason
}

fn refusal(table: Value) -> String {
    let document = json!({ "name": "t", "source": { "brokers": "b:1", "topic": "t" }, "table": table });
    Spec::from_document(document).and_then(|spec| check(&spec)).unwrap_err()
}

#[test]
fn a_filter_reads_fields_that_are_no_column_and_null_is_not_true() {
    let mut task =
        shaping(json!({ "columns": columns(&["id long"]), "where": "status <> 'test' and order.total > 0" }));
    let outcomes = task.push_run(&[
        r#"{"id":1,"status":"paid","order":{"total":2.5}}"#,
        r#"{"id":2,"status":"test","order":{"total":"n/a"}}"#,
        r#"{"id":3,"order":{"total":1}}"#,
        r#"{"order":{"total":"9007199254740993"},"status":"test","id":4,"status":7}"#,
        r#"{"id":5,"status":"paid","order":3}"#,
        r#"{"id":6,"status":"paid","order":{"total":"hush4711"}}"#,
    ]);
    assert_eq!(outcomes[..5], [Row, Filtered, Filtered, Row, Filtered]);
    assert!(reason(&outcomes[5]).starts_with("`where`: ") && !reason(&outcomes[5]).contains(SECRET));
    assert_eq!(task.rows(), [json!({ "id": 1 }), json!({ "id": 4 })]);
}

#[test]
fn a_filtered_record_adds_no_column_and_need_not_fit() {
    let mut task =
        shaping(json!({ "columns": columns(&["n long"]), "on_new_field": "add", "where": "kind = 'order'" }));
    let outcomes = task.push_run(&[
        r#"{"kind":"click","x":1,"n":1}"#,
        r#"{"kind":"order","n":2,"price":1}"#,
        r#"{"n":"many","kind":"click","price":"high"}"#,
        r#"{"kind":"click","price":"high"}"#,
        r#"{"kind":"order","n":"many"}"#,
        r#"{"kind":"click""#,
        "7",
        r#"{"kind":"order","price":2.5}"#,
    ]);
    assert_eq!(outcomes[..4], [Filtered, Row, Filtered, Filtered]);
    assert!(reason(&outcomes[4]).starts_with("column `n`: expected long"));
    assert!(reason(&outcomes[5]).starts_with("not JSON") && reason(&outcomes[6]).contains("expected an object"));
    assert_eq!(task.columns(), ["n long", "kind string", "price double"]);
    assert_eq!(
        task.rows(),
        [json!({ "n": 2, "kind": "order", "price": 1.0 }), json!({ "kind": "order", "price": 2.5 })]
    );
    assert!(task.decoder.take_rescued().is_empty());
}

#[test]
fn computed_columns_stand_beside_inferred_ones_and_fail_only_their_record() {
    let declared = [
        computed("cents", "long", "cast(price as long) * 100"),
        computed("label", "string", "upper(name) || ':' || cents"),
        computed("second", "string", "items[2].sku"),
        computed("size", "int", "size + 1"),
    ];
    let mut task = shaping(json!({ "columns": declared, "where": "name <> 'skip' and cents <> 0" }));
    let outcomes = task.push_run(&[
        r#"{"name":"a","price":2,"items":[{"sku":"x"},{"sku":"y"}],"size":1}"#,
        r#"{"name":"b","price":9223372036854775807}"#,
        r#"{"name":"skip","price":9223372036854775807}"#,
        r#"{"name":"c","price":0}"#,
        r#"{"name":"d","price":3}"#,
    ]);
    assert!(reason(&outcomes[1]).starts_with("column `cents`: ") && !reason(&outcomes[1]).contains("9223"));
    assert_eq!([&outcomes[..1], &outcomes[2..]].concat(), [Row, Filtered, Filtered, Row]);
    let items = json!([{ "sku": "x" }, { "sku": "y" }]);
    let first =
        json!({ "cents": 200, "label": "A:200", "second": "y", "size": 2, "name": "a", "price": 2, "items": items });
    assert_eq!(task.rows(), [first, json!({ "cents": 300, "label": "D:300", "name": "d", "price": 3 })]);
}

#[test]
fn a_name_is_a_declared_column_or_a_part_of_the_kafka_record() {
    let all = "concat_ws('|', _topic, _partition, _offset, _key.id, _headers['trace'], year(_timestamp), year(AT))";
    let at = json!({ "name": "at", "type": "timestamp", "from": "meta.t", "unit": "s" });
    let mut task = shaping(json!({ "columns": [at, computed("all", "string", all)] }));
    let headers = vec![Header { key: b"trace", value: Some(b"t1") }];
    let value = message(7, br#"{"meta":{"t":5}}"#);
    let record =
        Message { partition: 2, timestamp: Some(1_774_927_057_000), key: Some(br#"{"id":9}"#), headers, ..value };
    assert_eq!(task.push_messages(&[record]), [Row]);
    assert_eq!(task.rows()[0]["all"], "topic|2|7|9|t1|2026|1970");
}

#[test]
fn a_run_ends_at_the_record_that_halts() {
    let declared = json!([computed("n", "int", "m"), { "name": "id", "type": "int" }]);
    let mut task = shaping(json!({ "columns": declared, "on_bad_record": "halt" }));
    let records = [message(0, br#"{"m":1}"#), message(1, br#"{"m":"x"}"#), message(2, br#"{"m":3}"#)];
    let mut outcomes = Vec::new();
    task.decoder.push_many(&records, usize::MAX, &mut outcomes);
    assert!(matches!(outcomes[..], [Row, Pushed::Bad(_)]), "{outcomes:?}");
    assert_eq!(task.rows(), [json!({ "n": 1 })]);
}

#[test]
fn a_tombstones_row_is_left_out_only_by_a_false_condition() {
    let mut task = shaping(json!({ "tombstones": "row", "where": "n > 0 and _key <> 'other'" }));
    let tombstone = |key: &'static [u8]| Message { key: Some(key), ..Message::default() };
    assert_eq!(task.push_messages(&[tombstone(b"mine"), tombstone(b"other")]), [Row, Filtered]);
    assert_eq!(task.rows(), [json!({ "_tombstone": true })]);
}

#[test]
fn a_dropped_or_hashed_field_is_in_no_column_of_any_kind() {
    let declared = json!([
        computed("email_hash", "string", "left(sha256(lower(email)), 8)"),
        computed("last4", "string", "right(card.number, 4)"),
        { "name": "whole", "type": "json", "from": "card" },
        { "name": "labels", "type": "map<string,string>" },
    ]);
    let drop = ["card.number", "labels.owner", "items[].note"];
    let mut task = shaping(json!({ "columns": declared, "on_new_field": "add", "drop": drop }));
    let first = json!({
        "email": "A", "card": { "number": SECRET, "brand": "v" }, "card.number": SECRET,
        "labels": { "owner": SECRET, "team": "x" }, "items": [{ "note": SECRET, "n": 1 }],
    });
    let misfit = r#"{"items":{"n\u006fte":"hush4711","n":2},"email":{"at":"hush4711"}}"#;
    let in_a_string = json!({ "card": json!({ "number": SECRET }).to_string() });
    let outcomes = task.push_run(&[first.to_string(), misfit.into(), in_a_string.to_string()]);
    assert_eq!(outcomes[..2], [Row, Row]);
    assert!(reason(&outcomes[2]).contains("a string that holds JSON"));
    let rows = task.rows();
    let kept = json!({
        "email_hash": "ca978112", "last4": "4711", "whole": r#"{"brand":"v"}"#, "labels": { "team": "x" },
        "items": [{ "n": 1 }],
    });
    assert_eq!((&rows[0], &rows[1]["_rescued"]), (&kept, &json!(r#"{"items":{"n":2}}"#)));
    assert_eq!(task.columns(), ["whole json", "labels map<string,string>", "items list<struct<n:long>>"]);
}

#[test]
fn a_dropped_field_of_a_union_is_dropped_under_either_path() {
    let card = json!({ "type": "record", "name": "Card", "fields": [{ "name": "pan", "type": "string" }, { "name": "n", "type": "int" }] });
    let mock = Mock::start("http");
    mock.register(1, &record(json!({ "pay": ["null", card] })));
    mock.register(2, &record(json!({ "pay": ["null", card, "int"] })));
    for path in ["pay.pan", "pay.Card.pan"] {
        let table = json!({ "drop": [path], "columns": [computed("size", "int", &format!("length({path})"))] });
        let mut task = Task::with_registry(json!({ "format": "avro" }), table, Some(&mock.registry));
        assert_eq!(task.push_run(&[1, 2].map(|id| framed(id, b"\x02\x10hush4711\x06"))), [Row, Row]);
        let both = json!({ "size": 8, "pay": { "n": 3, "Card": { "n": 3 } } });
        assert_eq!(task.rows(), [json!({ "size": 8, "pay": { "n": 3 } }), both], "{path}");
    }
}

#[test]
fn a_key_or_header_that_repeats_a_secret_is_withheld_and_a_dead_letter_holds_only_its_place() {
    let table = json!({ "drop": ["email"], "include": ["key", "headers"] });
    let headers = vec![Header { key: b"from", value: Some(b"<hush4711>") }, Header { key: b"via", value: Some(b"x") }];
    let record = |key: &'static [u8]| Message {
        key: Some(key),
        headers: headers.clone(),
        ..message(3, br#"{"email":"hush4711"}"#)
    };
    let kept_headers = json!([{ "key": "from" }, { "key": "via", "value": "78" }]);

    let mut task = shaping(table.clone());
    assert_eq!(task.push_messages(&[record(b"user:hush4711"), record(b"7")]), [Row, Row]);
    assert_eq!(task.rows(), [json!({ "_headers": kept_headers }), json!({ "_key": "37", "_headers": kept_headers })]);

    let mut task = Task::new(json!({ "key_format": "json" }), table);
    assert_eq!(task.push_messages(&[record(br#"{"email":"hush4711","id":1}"#)]), [Row]);
    assert_eq!(task.rows()[0]["_key"], r#"{"id":1}"#);

    task.decoder.reject(&record(b"hush4711"), "why");
    let batch = task.decoder.take_dead_letters().unwrap();
    let [letter] = &dead_letters(&batch).unwrap()[..] else { panic!() };
    assert!(letter.is_bare && letter.message.headers.is_empty());
    assert_eq!(
        (letter.message.offset, letter.message.key, letter.message.value, letter.reason),
        (3, None, None, "why")
    );
}

#[test]
fn a_key_is_withheld_wherever_it_may_be_a_secret() {
    let stored_keys = |source: Value, records: &[(&str, &str)]| {
        let tombstones = if source["key_format"].is_null() { "count" } else { "row" };
        let mut task = Task::new(source, json!({ "drop": ["$.email"], "include": ["key"], "tombstones": tombstones }));
        push(&mut task, records);
        task.rows().iter().map(|row| row["_key"].as_str().unwrap_or("none").to_owned()).collect::<Vec<_>>()
    };
    let spellings = [("al@x.yz", r#"{"email":"Al@x.yz"}"#), (r"jos\u00e9@x", r#"{"email":"josé@x"}"#)];
    assert_eq!(stored_keys(json!({}), &spellings), ["none", "none"]);
    let tombstones = [(r#""al@x.yz""#, ""), (r#"{"email":"al@x.yz","id":1}"#, "")];
    assert_eq!(stored_keys(json!({ "key_format": "json" }), &tombstones), ["none", r#"{"id":1}"#]);
    let items = [("al@x.yz", r#"[{"n":1},{"email":"al@x.yz"}]"#)];
    assert_eq!(stored_keys(json!({ "split": "array" }), &items), ["none", "none"]);
    let bare_delete = [("al@x.yz", r#"{"op":"d","before":null}"#)];
    assert_eq!(stored_keys(json!({ "envelope": "debezium" }), &bare_delete), ["none"]);
}

#[test]
fn the_keyed_hash_needs_the_nodes_key() {
    let spec = spec(json!({}), json!({ "columns": [computed("mac", "string", "hmac(text)")] }));
    let mut task = Task::declaring(&["n long"]);
    task.schema = stoplog_model::schema::Schema::default().declare(&spec).unwrap();
    assert!(Decoder::new(&spec, &task.schema, 1, None).err().unwrap().contains("set `hash_key`"));
    let key = Secret::new("Jefe");
    task.decoder = Decoder::with(&spec, &task.schema, 1, Setup { hash_key: Some(&key), ..Setup::default() }).unwrap();
    // The second case of RFC 4231.
    let mac = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    assert_eq!(task.accept(r#"{"text":"what do ya want for nothing?"}"#).rows(), [json!({ "mac": mac })]);
}

#[test]
fn a_spec_that_could_not_work_or_would_leak_is_refused() {
    let error = refusal(
        json!({ "columns": [{ "name": "n", "type": "long" }, computed("e", "string", "sha256(lowr(email))")] }),
    );
    assert!(
        error.starts_with("table.columns[1].expr: ") && error.contains("\n  sha256(lowr(email))\n         ^^^"),
        "{error}"
    );
    let cases = [
        (json!({ "where": "a >" }), "table.where: "),
        (json!({ "where": "n like 'a%'", "columns": columns(&["n date"]) }), "table.where: "),
        (json!({ "columns": [computed("a", "long", "b"), computed("b", "long", "1")] }), "declare it before"),
        (json!({ "columns": [{ "name": "a", "type": "long", "expr": "1", "from": "b" }] }), "both `expr` and `from`"),
        (json!({ "drop": ["a.b"], "columns": columns(&["a struct<b:long>"]) }), "the column `a` stores `a.b`"),
        (json!({ "drop": ["at"], "partition_by": ["day(at)"] }), "`partition_by` needs `at`"),
        (json!({ "drop": ["card.number"], "columns": [computed("c", "string", "card")] }), "the secret `card.number`"),
        (json!({ "drop": ["items[0]"] }), "is not a path"),
        (json!({ "columns": [computed("k", "string", "sha256(_key)")], "include": ["key"] }), "hashes the key"),
        (json!({ "drop": ["a"], "include": ["key"], "tombstones": "row" }), "a tombstone's `_key`"),
    ];
    for (table, words) in cases {
        let error = refusal(table);
        assert!(error.contains(words), "{error}");
    }
}

/// Replicas, retries and `verify` cut the same records into different runs.
#[test]
fn mutated_records_give_the_same_in_one_run_as_one_by_one_and_never_a_secret_in_a_reason() {
    let sample = br#"{"Records":[{"id":1,"pin":"hush4711","tags":["a"],"n":2},{"id":2,"n":0},{"id":3,"n":"5"}]}"#;
    let declared = json!([{ "name": "id", "type": "long" }, { "name": "tags", "type": "list<string>" }, computed("m", "int", "n * 1000000 + length(pin)")]);
    let table = json!({ "columns": declared, "where": "n > 0", "drop": ["pin"] });
    let seed = setting("STOPLOG_SEED", 0);
    println!("seed {seed}");
    let mut random = StdRng::seed_from_u64(seed);
    let mut records = vec![sample.to_vec(); 400 * setting("STOPLOG_FUZZ_ROUNDS", 5) as usize];
    records.iter_mut().skip(1).for_each(|record| mutate(&mut random, record));
    let [mut together, mut apart] = [(); 2].map(|()| Task::new(json!({ "split": "Records" }), table.clone()));
    let outcomes = together.push_run(&records);
    assert_eq!(outcomes, records.iter().flat_map(|record| apart.push_run(&[record])).collect::<Vec<_>>());
    assert!(!format!("{outcomes:?}").contains("hush"));
    let rows = together.rows();
    assert_eq!((outcomes[0].rows(), rows.len()), (2, outcomes.iter().map(Pushed::rows).sum()));
    assert_eq!(rows, apart.rows());
}

/// A run takes a shortcut for its usual records, and a lone record never does.
#[test]
fn a_run_gives_what_its_records_give_one_by_one() {
    let sample = br#"{"id":7,"name":"ann","at":"2026-03-31T03:17:37Z","total":2.5,"paid":true}"#;
    let mut columns = columns(&["id long", "name string", "at timestamp", "total double", "paid boolean"]);
    let computed = json!({ "name": "label", "type": "string", "expr": "upper(name) || cast(total * id as string)" });
    columns.as_array_mut().unwrap().push(computed);
    let table = json!({ "columns": columns, "where": "paid or at < timestamp '2026-01-01' or name is null" });
    let mut random = StdRng::seed_from_u64(setting("STOPLOG_SEED", 0));
    let mut records = vec![sample.to_vec(); 400 * setting("STOPLOG_FUZZ_ROUNDS", 5) as usize];
    records.iter_mut().step_by(2).for_each(|record| mutate(&mut random, record));
    for odd in [r#""name":"__debezium_unavailable_value","paid":true"#, r#""paid":false"#, r#""name":"a","name":null"#]
    {
        records.push(format!(r#"{{"id":1,{odd}}}"#).into());
    }
    for (key, value) in [("on_new_field", json!("ignore")), ("on_new_field", json!("halt")), ("key", json!(["id"]))] {
        let mut table = table.clone();
        table[key] = value;
        let [mut together, mut apart] = [(); 2].map(|()| Task::new(json!({}), table.clone()));
        let expected: Vec<_> = records.iter().map(|record| apart.push(record)).collect();
        assert_eq!(together.push_run(&records), expected);
        assert_eq!(together.rows(), apart.rows());
    }
}

#[test]
fn a_field_that_a_computed_column_replaces_is_never_rescued() {
    let declared = json!([{ "name": "a", "type": "long" }, computed("total", "long", "a + 1")]);
    let mut task = shaping(json!({ "columns": declared, "on_new_field": "add" }));
    assert_eq!(task.push_run(&[r#"{"a":1,"total":[]}"#; 3]), [Row, Row, Row]);
    assert_eq!(task.rows(), vec![json!({ "a": 1, "total": 2 }); 3]);
}

#[test]
fn an_expression_cannot_name_what_only_from_can() {
    for expr in [r#"sha256("[kafka]")"#, r#""[kafka]".key"#] {
        let refusal = refusal(json!({ "columns": [computed("text", "string", expr)] }));
        assert!(refusal.contains("is only for `from`"), "{refusal}");
    }
}
