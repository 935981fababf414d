//! The shape of a JSON record, and the paths into it.

use serde_json::json;
use stoplog_decode::{DEPTH_MAX, Pushed, RECORD_BYTES_MAX};

use crate::task::{Task, columns};

#[test]
fn marks_white_space_and_a_confluent_header_change_nothing() {
    let mut task = Task::declaring(&["a long", "b string"]);
    let records = [
        r#"{"a":1,"b":"x"}"#,
        "\u{feff}{\"a\":1,\"b\":\"x\"}\r\n",
        "\n\n{ \"b\" : \"x\" ,\r\n\t\"a\"\t: 1 }  ",
        r#"{"\u0061":1,"other":{"a":2},"b":"\u0078"}"#,
        "\0\0\0\0\x07{\"a\":1,\"b\":\"x\"}",
    ];
    for record in records {
        assert_eq!(task.accept(record).rows(), [json!({ "a": 1, "b": "x" })]);
    }
}

#[test]
fn what_is_not_one_json_object_is_bad() {
    let mut task = Task::declaring(&["a long"]);
    let records = [
        "",
        " ",
        "null",
        "42",
        "[]",
        r#""text""#,
        r#"{"a":1}x"#,
        r#"{"a":1}{"a":2}"#,
        r#"{"a":1,}"#,
        r#"{,"a":1}"#,
        r#"{"a":01}"#,
        r#"{"a":1"#,
        r#"{"a" 1}"#,
        r#"{"a":nul}"#,
        r#"{"a":1 "b":2}"#,
        r#"{"b":[1,]}"#,
        "{\"b\":\"\n\"}",
        r#"{"b":"\ud80"}"#,
        r#"{"a":-}"#,
        r#"{"a":1.}"#,
    ];
    records.iter().for_each(|record| drop(task.refuse(record)));
    assert_eq!(task.refuse(b"{\"b\":\"\xff\"}"), "not JSON: invalid UTF-8 at byte 6");
    assert!(task.decoder.take_rows().is_none());
}

#[test]
fn a_reason_says_where_and_quotes_nothing() {
    let mut task = Task::declaring(&["m map<string,struct<n:int>>"]);
    assert_eq!(
        task.refuse(r#"{"m":{"secret":{"n": "secret"}}}"#),
        "column `m[].n`: expected int, but a string at byte 21 does not fit"
    );
    assert_eq!(task.refuse(r#"{"m":secret}"#), "not JSON: expected a value at byte 5");
}

#[test]
fn the_last_of_a_repeated_key_counts() {
    let mut task = Task::declaring(&["a long", "s struct<x:long,y:long>", "m map<string,list<long>>", "id long p.id"]);
    task.accept(r#"{"a":1,"a":2,"s":{"x":1},"s":{"y":2},"m":{"k":[1],"j":[2],"k":[3]},"p":{"id":1},"p":{}}"#);
    task.accept(r#"{"a":1,"a":null}"#);
    let many: Vec<_> = (0..50).map(|n| format!(r#""k{}":[{n}]"#, n % 2)).collect();
    task.accept(format!(r#"{{"m":{{{}}}}}"#, many.join(",")));
    let first = json!({ "a": 2, "s": { "y": 2 }, "m": { "j": [2], "k": [3] } });
    assert_eq!(task.rows(), [first, json!({}), json!({ "m": { "k0": [48], "k1": [49] } })]);
}

#[test]
fn columns_may_share_a_prefix_a_path_or_a_whole_value() {
    let declared = [
        "id long after.id",
        "text string after.id",
        "city string after.home.city",
        "after json",
        "home struct<zip:int> after.home",
    ];
    let mut task = Task::declaring(&declared);
    task.accept(r#"{"after":{"home":{"city":"Oslo","zip":1},"id":7}}"#).accept(r#"{"after":null}"#);
    let whole = r#"{"home":{"city":"Oslo","zip":1},"id":7}"#;
    assert_eq!(
        task.rows(),
        [json!({ "id": 7, "text": "7", "city": "Oslo", "after": whole, "home": { "zip": 1 } }), json!({})]
    );
    assert!(task.refuse(r#"{"after":5}"#).contains("`after`, which a `from` leads into: expected an object"));
}

#[test]
fn half_of_a_surrogate_pair_becomes_the_replacement_character() {
    let mut task = Task::declaring(&["id long", "note string", "m map<string,long>", "j json"]);
    task.accept(r#"{"id":1,"skipped":{"a":["\ud83d"]},"\udc00":1}"#);
    task.accept(r#"{"note":"\ud83d\ud83d\ude00\ude00 \\ud83d \uD83D\n","m":{"\ud83d":1},"j":["\ud83d"]}"#);
    task.accept(b"{\"note\":\"cut \xed\xa0\xbd\"}");
    let mended =
        json!({ "note": "\u{fffd}😀\u{fffd} \\ud83d \u{fffd}\n", "m": { "\u{fffd}": 1 }, "j": r#"["\ufffd"]"# });
    assert_eq!(task.rows(), [json!({ "id": 1 }), mended, json!({ "note": "cut \u{fffd}" })]);
    assert!(task.refuse(r#"{"note":"\ud83d","id":"x"}"#).contains("a string at byte 22"));

    let rows = Task::inferring().accept(r#"{"id": 1, "note": "cut \ud83d"}"#).rows();
    assert_eq!(rows, [json!({ "id": 1, "note": "cut \u{fffd}" })]);
}

#[test]
fn a_path_may_pick_an_element() {
    let declared = ["first string s.[0].city", "last string s.[-1].city", "cell long g.[1].[0]", "n long"];
    let mut task = Task::declaring(&declared);
    task.accept(r#"{"s":[{"city":"a"},7,{"city":"c","x":1}],"g":[[1],[2,3]],"n":4}"#);
    task.accept(r#"{"s":[{"city":"a"}],"g":[[1]]}"#).accept(r#"{"s":[{"city":"a"}],"s":[],"g":null}"#);
    task.accept(r#"{"s":{"[0]":{"city":"a key"}}}"#).refuse(r#"{"s":[7]}"#);
    let rows = [
        json!({ "first": "a", "last": "c", "cell": 2, "n": 4 }),
        json!({ "first": "a", "last": "a" }),
        json!({}),
        json!({ "first": "a key" }),
    ];
    assert_eq!(task.rows(), rows);

    let mut task = Task::new(json!({}), json!({ "columns": columns(&["top long a.l.[0]"]), "on_new_field": "add" }));
    assert_eq!(task.accept(r#"{"a":{"l":[1,2]}}"#).rows(), [json!({ "top": 1, "a": { "l": [1, 2] } })]);
}

#[test]
fn a_new_field_can_halt() {
    let declared = columns(&["id long after.id", "s struct<a:long>", "b long s.b", "j json", "k long j.k"]);
    let mut task = Task::new(json!({}), json!({ "columns": declared, "on_new_field": "halt" }));
    task.accept(r#"{"after":{"id":1},"s":{"a":1,"b":2},"j":{"k":1,"any":2},"unset":null}"#);
    for (record, path) in
        [(r#"{"x":1}"#, "x"), (r#"{"after":{"id":1,"x":1}}"#, "after.x"), (r#"{"s":{"a.b":1}}"#, r#"s["a.b"]"#)]
    {
        assert_eq!(task.push(record), Pushed::UnknownField(path.into()));
    }
    assert_eq!(task.rows().len(), 1);
}

#[test]
fn size_and_nesting_are_limited() {
    let nested = |depth| format!(r#"{{"v":{}1{}}}"#, "[".repeat(depth), "]".repeat(depth));
    for mut task in [Task::declaring(&["v json"]), Task::declaring(&["other long"]), Task::inferring()] {
        task.accept(nested(DEPTH_MAX - 1));
        task.refuse(nested(100_000));
        assert!(task.refuse(vec![b' '; RECORD_BYTES_MAX + 1]).contains("64 MiB"));
    }
    let members: Vec<_> = (0..1_000).map(|n| format!("m{n}:decimal(38,0)")).collect();
    let mut task = Task::declaring(&[&format!("v list<struct<{}>>", members.join(","))]);
    assert!(task.refuse(format!(r#"{{"v":[{}{{}}]}}"#, "{},".repeat(20_000))).contains("too large as a row"));
}
