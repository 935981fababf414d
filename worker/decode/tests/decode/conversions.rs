//! What each type of column makes of a JSON value.

use serde_json::{Value, json};

use crate::task::Task;

#[track_caller]
fn column(declared: Value, takes: &[(&str, Value)], refuses: &[&str]) {
    let mut task = Task::new(json!({}), json!({ "columns": [declared] }));
    for value in refuses {
        let reason = task.refuse(format!(r#"{{"v":{value}}}"#));
        assert!(reason.starts_with("column `v"), "{value}: {reason}");
    }
    for (value, stored) in takes {
        assert_eq!(task.accept(format!(r#"{{"v":{value}}}"#)).rows(), [json!({ "v": stored })], "{value}");
    }
}

#[track_caller]
fn of_type(ty: &str, takes: &[(&str, Value)], refuses: &[&str]) {
    column(json!({ "name": "v", "type": ty }), takes, refuses);
}

#[test]
fn integers_are_exact_or_refused() {
    let takes = [
        ("9007199254740993", json!(9_007_199_254_740_993_i64)),
        ("9223372036854775807", json!(i64::MAX)),
        ("-9223372036854775808", json!(i64::MIN)),
        ("9007199254740993.0", json!(9_007_199_254_740_993_i64)),
        ("1.5e3", json!(1500)),
        ("-0", json!(0)),
        (r#""42""#, json!(42)),
    ];
    let refuses = [
        "9223372036854775808",
        "1.5",
        "1e19",
        "1e-1",
        "1e99999999999",
        "NaN",
        "true",
        "[1]",
        "{}",
        r#""""#,
        r#""007""#,
        r#"" 42""#,
        r#""4 2""#,
        r#""0x10""#,
    ];
    of_type("long", &takes, &refuses);
    of_type("int", &[("-2147483648", json!(i32::MIN))], &["2147483648", r#""4294967297""#]);
}

#[test]
fn floats_keep_nan_and_infinities_and_never_round_an_integer() {
    let takes = [
        ("0.1", json!(0.1)),
        ("3", json!(3.0)),
        ("NaN", json!("NaN")),
        ("Infinity", json!("inf")),
        (r#""-Infinity""#, json!("-inf")),
        (r#""2.5""#, json!(2.5)),
        ("9223372036854775808", json!(2_f64.powi(63))),
        ("12345678901234567000", json!(1.234_567_890_123_456_7e19)),
        ("0e-999", json!(0.0)),
    ];
    of_type("double", &takes, &["9007199254740993", "1e999", "1e-999", r#""abc""#, r#""inf""#, "true"]);
    of_type("float", &[("0.1", json!(0.1_f32)), ("16777216", json!(16_777_216.0))], &["16777217", "1e39", "1e-60"]);
}

#[test]
fn decimals_are_never_rounded() {
    let takes =
        [("12.3", json!("12.30")), ("-1", json!("-1.00")), (r#""999.990""#, json!("999.99")), ("5e-2", json!("0.05"))];
    of_type("decimal(5,2)", &takes, &["1000", "1.005", "-0.001", "NaN", "1e40", "true"]);
    let nines = "9".repeat(38);
    of_type("decimal(38,0)", &[(&nines, json!(nines))], &[&format!("{nines}9"), "1e38"]);
}

#[test]
fn strings_take_numbers_and_booleans_as_they_were_written() {
    let takes = [
        ("42", json!("42")),
        ("1.50e3", json!("1.50e3")),
        ("123456789012345678901234567890", json!("123456789012345678901234567890")),
        ("true", json!("true")),
        (r#""é\n\u00e9\ud83d\ude00\"""#, json!("é\né😀\"")),
    ];
    of_type("string", &takes, &["{}", "[]"]);
}

#[test]
fn booleans_bytes_and_dates() {
    of_type("boolean", &[("true", json!(true)), (r#""False""#, json!(false))], &["1", r#""yes""#]);
    of_type("binary", &[(r#""+/8=""#, json!("fbff")), (r#""-_8""#, json!("fbff"))], &[r#""no such""#, "1"]);
    let day = json!("2026-03-31");
    let takes = [(r#""2026-03-31""#, day.clone()), (r#""2026-03-31T00:00:00Z""#, day.clone()), ("20543", day)];
    of_type("date", &takes, &[r#""2026-03-31T00:00:01Z""#, r#""2026-02-30""#, "20260331", "1.5"]);
}

#[test]
fn every_spelling_of_a_time_gives_the_exact_instant() {
    let (exact, whole) = (json!("2026-03-31T03:17:37.260514Z"), json!("2026-03-31T03:17:37Z"));
    let takes = [
        (r#""2026-03-31T03:17:37.260514+00:00""#, exact.clone()),
        (r#""2026-03-31T03:17:37.260514Z""#, exact.clone()),
        (r#""2026-03-31T08:47:37.260514+0530""#, exact.clone()),
        (r#""2026-03-30 22:17:37,260514 -05""#, exact.clone()),
        (r#""2026-03-31 03:17:37.260514999""#, exact.clone()),
        (r#""2026/3/31 03:17:37 UTC""#, whole.clone()),
        (r#""2026-03-31t03:17z""#, json!("2026-03-31T03:17:00Z")),
        (r#""2026-03-31""#, json!("2026-03-31T00:00:00Z")),
        (r#""1969-12-31T23:59:59.5Z""#, json!("1969-12-31T23:59:59.500Z")),
        (r#""0000-01-01""#, json!("0000-01-01T00:00:00Z")),
        (r#""9999-12-31T23:59:59.999999Z""#, json!("9999-12-31T23:59:59.999999Z")),
        ("1774927057", whole.clone()),
        (r#""1774927057000""#, whole.clone()),
        (r#""2026-03-31 03:17:37 +0000 UTC""#, whole.clone()),
        (r#""2026-03-31 05:17:37.260514 +0200 CEST m=+0.000012""#, exact.clone()),
        (r#""2026-03-31 07:17:37 +0400 +04""#, whole.clone()),
        (r#""2026-03-31T05:17:37+02:00[Europe/Paris]""#, whole.clone()),
        (r#""2026-03-31T03:17:37.260514Z[UTC][u-ca=iso8601]""#, exact.clone()),
        (r#""Tue, 31 Mar 2026 03:17:37 GMT""#, whole.clone()),
        (r#""30 Mar 2026 22:17:37 -0500 (EST)""#, whole.clone()),
        (r#""Tuesday, 31-Mar-2026 03:17:37 GMT""#, whole.clone()),
        (r#""Tue Mar 31 03:17:37 +0000 2026""#, whole.clone()),
        (r#""Tue Mar 31 03:17:37 UTC 2026""#, whole.clone()),
        (r#""Tue Mar 31 2026 05:17:37 GMT+0200 (Central European Summer Time)""#, whole.clone()),
        (r#""March 31, 2026, 3:17:37\u202fAM""#, whole.clone()),
        (r#""Mar 31, 2026 12:00 AM""#, json!("2026-03-31T00:00:00Z")),
        (r#""31/Mar/2026:03:17:37 +0000""#, whole.clone()),
        (r#""[31/Mar/2026:08:47:37 +0530]""#, whole.clone()),
        (r#""20260331T031737Z""#, whole),
        (r#""20260331T051737.260514+0200""#, exact.clone()),
        ("1774927057260", json!("2026-03-31T03:17:37.260Z")),
        ("1774927057260514", exact.clone()),
        ("1774927057260514000", exact.clone()),
        ("1774927057.260514", exact),
        ("-100000000.5", json!("1966-10-31T14:13:19.500Z")),
        ("0", json!("1970-01-01T00:00:00Z")),
    ];
    let refuses = [
        r#""03/04/2026""#,
        r#""2026-02-30""#,
        r#""2026-03-31T24:00:00Z""#,
        r#""2026-03-31T03:17:37+25:00""#,
        r#""2026-03-31T03:17:37 EST""#,
        r#""2026-03-31T03:17:37Zx""#,
        r#""20260331""#,
        r#""2026-03-31T03:17:37[Europe/Paris]""#,
        r#""2026-03-31 03:17:37 CST CST""#,
        r#""Tue Mar 31 03:17:37 CST 2026""#,
        r#""31 Mar 2026 03:17:37 (CST)""#,
        r#""Mon, 31 Mar 2026 03:17:37 GMT""#,
        r#""31 Mar 26 03:17:37 GMT""#,
        r#""31/03/2026:03:17:37 +0000""#,
        r#""Mar 31, 2026 13:00 PM""#,
        r#""""#,
        "1e30",
        "NaN",
        "true",
    ];
    of_type("timestamp", &takes, &refuses);
}

#[test]
fn a_guess_that_lands_around_1970_is_not_made() {
    of_type("timestamp", &[], &["20513", "20260331", "1", "-1", "0.5", "20513.0"]);
    assert!(Task::declaring(&["t timestamp"]).refuse(r#"{"t":20513}"#).ends_with("declare the column's `unit`"));
    let mut task = Task::new(json!({}), json!({ "partition_by": ["month(d)"] }));
    assert_eq!(task.accept(r#"{"d":20513}"#).rows(), [json!({ "_rescued": r#"{"d":20513}"# })]);
}

#[test]
fn a_string_takes_an_array_only_in_a_table_from_druid() {
    let mut task = Task::declaring(&["__time timestamp", "v string"]);
    task.accept(r#"{"v":"a"}"#).accept(r#"{"v":["a","b"]}"#).refuse(r#"{"v":{}}"#);
    assert_eq!(task.rows(), [json!({ "v": "a" }), json!({ "v": r#"["a","b"]"# })]);
    of_type("string", &[], &[r#"["a"]"#]);
}

#[test]
fn a_unit_overrides_the_size_of_an_epoch_number() {
    let in_unit = |unit| json!({ "name": "v", "type": "timestamp", "unit": unit });
    let instant = json!("1970-01-01T00:00:02Z");
    column(in_unit("s"), &[("2", instant.clone())], &["1774927057260", "9223372036854775807"]);
    column(in_unit("ms"), &[("2000", instant.clone()), (r#""2000""#, instant.clone())], &[]);
    column(in_unit("us"), &[("2e6", instant.clone())], &[]);
    column(in_unit("ns"), &[("2000000000", instant), ("-1", json!("1969-12-31T23:59:59.999999Z"))], &[]);
}

#[test]
fn json_columns_keep_the_text_and_hold_only_valid_json() {
    let takes = [
        (r#" {"a": [1.10, 1e400] }"#, json!(r#"{"a": [1.10, 1e400] }"#)),
        (r#""x\n""#, json!(r#""x\n""#)),
        (r#"[NaN, {"a": -Infinity}, []]"#, json!(r#"["NaN",{"a":"-Infinity"},[]]"#)),
    ];
    of_type("json", &takes, &[]);
}

#[test]
fn nested_types_convert_their_parts() {
    of_type("list<long>", &[(r#"[1,null,"3"]"#, json!([1, null, 3])), ("[]", json!([]))], &["[1,2,true]", "1", "{}"]);
    let takes = [(r#"{"a":[1],"":null}"#, json!({ "a": [1], "": null })), ("{}", json!({}))];
    of_type("map<string,list<int>>", &takes, &[r#"{"a":[1],"b":[2,"x"]}"#, "[]"]);
    let takes = [(r#"{"z":0,"b":[{"c":1},null,{}]}"#, json!({ "b": [{ "c": "1" }, null, {}] }))];
    of_type("struct<a:long,b:list<struct<c:string>>>", &takes, &[r#"{"a":1,"b":[{"c":"x"},{"c":[]}]}"#, "1"]);
}
