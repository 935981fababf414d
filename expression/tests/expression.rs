//! What the comparison with DuckDB cannot show: refusals, limits, failures' reasons, and what a program asks for.

#![allow(clippy::unwrap_used)]

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int64Array, StringArray, new_empty_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, TimeUnit};
use stoplog_expression::{
    DEPTH_MAX, Error, Evaluated, Expression, PATTERNS_MAX, Program, Scope, TEXT_BYTES_MAX, Values,
};

fn instant() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

fn scope(open: bool) -> Scope {
    let user = DataType::Struct(vec![Field::new("email", DataType::Utf8, true)].into());
    let known = [("total", DataType::Int64), ("status", DataType::Utf8), ("user", user), ("at", instant())];
    Scope { known: known.map(|(name, ty)| (vec![name.into()], ty)).into(), open, hash_key: None }
}

fn checked(text: &str, scope: &Scope, wanted: &DataType) -> Result<Program, Error> {
    Expression::parse(text)?.check(scope, wanted)
}

fn strings(values: &[Option<&str>]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

/// Each row's value as text, or the reason that it failed.
fn shown(evaluated: &Evaluated) -> Vec<String> {
    let text = arrow_cast::cast(&evaluated.array, &DataType::Utf8).unwrap();
    let mut rows: Vec<String> = text.as_string::<i32>().iter().map(|value| value.unwrap_or("null").into()).collect();
    for failure in &evaluated.failures {
        assert_eq!(rows[failure.row], "null");
        rows[failure.row] = failure.reason.to_string();
    }
    rows
}

/// Evaluates an expression whose one field is undeclared, and holds these texts.
fn on_untyped(text: &str, wanted: DataType, values: &[&str]) -> Vec<String> {
    let program = checked(text, &scope(true), &wanted).unwrap();
    let array: ArrayRef = Arc::new(StringArray::from(values.to_vec()));
    shown(&program.evaluate(values.len(), &[array.into()]).unwrap())
}

#[test]
fn a_mistake_is_shown_at_its_place() {
    let error = checked("\u{feff}status <> 'é'\r\n  AND totl > 0", &scope(false), &DataType::Boolean).unwrap_err();
    let expected = "there is no column `totl`; did you mean `total`?\n    AND totl > 0\n        ^^^^";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn each_kind_of_mistake_has_its_words_and_place() {
    let cases = [
        ("", "", "expected an expression, but the expression ends"),
        ("total >", "", "but the expression ends"),
        ("total > and true", "and", "expected an expression, found `and`"),
        ("total 5", "5", "expected an operator or the end"),
        ("true; drop table t", ";", "expected an operator or the end"),
        ("status = 'open", "", "unterminated string"),
        ("case when true 1 end", "1", "expected THEN"),
        ("total & 1 = 0", "&", "there is no operator `&`"),
        ("total in (select 1)", "total in (select 1", "do not have this part of SQL"),
        ("total + 1", "total + 1", "expected a boolean, but this is an integer"),
        ("(total + 1) * 2 or true", "(total + 1) * 2", "expected a boolean"),
        ("status = total", "total", "does not go with a string"),
        ("total = 'many'", "'many'", "is not a number"),
        ("status + 1 > 0", "status", "join strings with `||`"),
        ("status = \"open\"", "\"open\"", "a string goes in single quotes"),
        ("user.emial = ''", "user.emial", "did you mean `email`?"),
        ("user = user", "user", "a struct cannot be compared"),
        ("total[1] = 1", "total", "expected a list"),
        ("lowr(status) = ''", "lowr(status)", "did you mean `lower`?"),
        ("lower() = ''", "lower()", "takes 1 argument, not 0"),
        ("lower(total is not null) = ''", "total is not null", "expected a string"),
        ("at < now()", "now()", "must give the same row"),
        ("at < current_timestamp", "current_timestamp", "must give the same row"),
        ("random() < 0.5", "random()", "must give the same row"),
        ("cast(total as money) > 0", "cast(total as money)", "there is no type `money`"),
        ("at::decimal(9, 2) > 0", "at::decimal(9, 2)", "a timestamp cannot be made a decimal"),
        ("at > date '2023-02-29'", "date '2023-02-29'", "is not a date"),
        ("regexp_matches(status, '(a')", "'(a'", "unclosed group"),
        ("regexp_matches(status, '(a{999}){999}')", "'(a{999}){999}'", "size limit"),
        ("regexp_matches(status, status)", "status", "must be a string in single quotes"),
        ("strptime(status, '%Y %q') > at", "'%Y %q'", "no specifier `%q`"),
        ("at at time zone 'Mars/Base' > at", "'Mars/Base'", "no such time zone"),
        ("extract(eon from at) > 0", "eon", "expected date/time field"),
        ("at - at > 0", "at - at", "`date_diff`"),
    ];
    let mut wrong = Vec::new();
    for (text, place, words) in cases {
        let error = checked(text, &scope(false), &DataType::Boolean).unwrap_err();
        if !error.message().contains(words) || text[error.place()] != *place {
            wrong.push(format!("{text}: {error}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn what_is_too_long_or_deep_is_refused() {
    let refusal = |text: String| checked(&text, &scope(true), &DataType::Boolean).unwrap_err().message().to_string();
    assert!(refusal(" ".repeat(TEXT_BYTES_MAX) + "true").contains("16384 bytes"));
    assert!(refusal(vec!["x ~ 'a'"; PATTERNS_MAX + 1].join(" or ")).contains("regular expressions"));
    let nested =
        [("(", ")"), ("not ", ""), ("- ", ""), ("", "+1"), ("", "[1]"), ("", ".a"), ("f(", ")"), ("", "::int")];
    for (before, after) in nested {
        for count in [DEPTH_MAX + 1, TEXT_BYTES_MAX / (before.len() + after.len()) - 1] {
            let message = refusal(format!("{}x{}", before.repeat(count), after.repeat(count)));
            assert!(message.contains("nests deeper"), "{before}x{after}: {message}");
        }
    }
    // The parser tries each of these in two ways, or never ends it.
    for (before, after) in
        [("position(", ", 1)"), ("ceil(", ", x, y)"), ("cast(", ")"), ("interval ", ""), ("x::array<", "")]
    {
        for count in [50, 1000] {
            refusal(format!("{}x{}", before.repeat(count), after.repeat(count)));
        }
    }
    refusal(format!("x::int{}", "[]".repeat(8000)));
    refusal(format!("(1{}) collate c", "+1".repeat(8000)));
}

#[test]
fn what_is_just_within_the_limits_is_evaluated() {
    let deep = format!("{}x{}", "coalesce(".repeat(DEPTH_MAX), ")".repeat(DEPTH_MAX));
    assert_eq!(on_untyped(&deep, DataType::Utf8, &["a"]), ["a"]);
    let deep = format!("{}x{}", "abs(".repeat(DEPTH_MAX), ")".repeat(DEPTH_MAX));
    assert_eq!(on_untyped(&deep, DataType::Int64, &["-1"]), ["1"]);
    let long: Vec<_> = (0..1500).map(|number| format!("x={number}")).collect();
    assert_eq!(on_untyped(&long.join(" or "), DataType::Boolean, &["1499", "1500"]), ["true", "false"]);
}

#[test]
fn a_row_fails_alone_and_its_reason_holds_no_value() {
    let program = checked("total * 100", &scope(false), &DataType::Int32).unwrap();
    let totals: ArrayRef = Arc::new(Int64Array::from(vec![Some(1), Some(i64::MAX), None, Some(1 << 30)]));
    let expected = ["100", "`total * 100` overflows its type", "null", "`total * 100` is out of its type's range"];
    assert_eq!(shown(&program.evaluate(4, &[totals.into()]).unwrap()), expected);
    let reason = "`cast(x as long)` is not a number that fits a long";
    assert_eq!(on_untyped("cast(x as long)", DataType::Int64, &["sesame", "7"]), [reason, "7"]);
}

#[test]
fn a_branch_that_a_row_does_not_take_cannot_fail_it() {
    let guarded = [
        "x <> 'n/a' and x > 1",
        "not (x = 'n/a' or x <= 1)",
        "case when x = 'n/a' then false else x > 1 end",
        "case x when 'n/a' then false else x > 1 end",
        "coalesce(if(x = 'n/a', false, null), x > 1)",
        "try(x > 1) is true",
        "x <> 'n/a' and (x > 1 or 9223372036854775807 + 1 > 0)",
    ];
    for text in guarded {
        assert_eq!(on_untyped(text, DataType::Boolean, &["n/a", "2"]), ["false", "true"], "{text}");
    }
    assert_eq!(on_untyped("x > 1 and x <> 'n/a'", DataType::Boolean, &["n/a"]), ["`x` is not a number"]);
}

#[test]
fn a_value_that_did_not_fit_fails_only_where_it_is_needed() {
    let evaluate = |text: &str| {
        let program = checked(text, &scope(true), &DataType::Boolean).unwrap();
        let values = Values { array: strings(&[None, None]), unfit: Some(BooleanBuffer::from(vec![true, false])) };
        program.evaluate(2, &[values]).unwrap()
    };
    assert_eq!(shown(&evaluate("x = 'a'")), ["`x` cannot be read as a string", "null"]);
    assert_eq!(evaluate("x = 'a'").is_true(), vec![false, false].into());
    assert_eq!(shown(&evaluate("x is null")), ["false", "true"]);
    assert_eq!(shown(&evaluate("try_cast(x as int) is null")), ["true", "true"]);
    assert_eq!(shown(&evaluate("true or x = 'a'")), ["true", "true"]);
}

#[test]
fn an_undeclared_number_is_exact_if_it_is_whole() {
    let ids = ["9007199254740993", "9007199254740992", "12.5"];
    assert_eq!(on_untyped("x = 9007199254740993", DataType::Boolean, &ids), ["true", "false", "false"]);
    assert_eq!(on_untyped("x * 100", DataType::Int64, &ids), ["900719925474099300", "900719925474099200", "1250"]);
    assert_eq!(on_untyped("x + 0", DataType::Decimal128(9, 2), &["1.005", "3"]), ["1.01", "3.00"]);
    assert_eq!(on_untyped("x = 18446744073709551615", DataType::Boolean, &["18446744073709551614"]), ["false"]);
}

#[test]
fn an_undeclared_field_is_wanted_as_its_use_suggests() {
    let wanted = |text: &str, ty: DataType| {
        let program = checked(text, &scope(true), &ty).unwrap();
        let empty: Vec<Values> = program.inputs().iter().map(|input| new_empty_array(&input.ty).into()).collect();
        assert_eq!(program.evaluate(0, &empty).unwrap().array.data_type(), &ty);
        let inputs = program.inputs().iter().map(|input| (input.path.join("/"), input.ty.clone(), input.known));
        inputs.collect::<Vec<_>>()
    };
    let undeclared = |path: &str, ty: DataType| (path.to_string(), ty, false);
    let text = "_headers['a.b'] > 1 and seen > at and user.age is null";
    let expected = [
        undeclared("_headers/a.b", DataType::Utf8),
        undeclared("seen", instant()),
        ("at".into(), instant(), true),
        undeclared("user/age", DataType::Utf8),
    ];
    assert_eq!(wanted(text, DataType::Boolean), expected);

    let items = DataType::new_list(DataType::Struct(vec![Field::new("price", DataType::Float32, true)].into()), true);
    assert_eq!(wanted("cart.items[-1].price", DataType::Float32), [undeclared("cart/items", items)]);

    let with_id = HashMap::from([("PARQUET:field_id".to_string(), "7".to_string())]);
    let tags = DataType::List(Field::new("element", DataType::Utf8, true).with_metadata(with_id).into());
    assert_eq!(wanted("coalesce(a, b)", tags.clone()), [undeclared("a", tags.clone()), undeclared("b", tags.clone())]);
    assert_eq!(wanted("string_split(\"A b\", ',')", tags), [undeclared("A b", DataType::Utf8)]);
}

#[test]
fn an_undeclared_fields_length_is_of_a_list_or_a_string() {
    let program = checked("length(x)", &scope(true), &DataType::Int64).unwrap();
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.extend([Some([Some("abc")]), None, None]);
    let lists = Values { array: Arc::new(lists.finish()), unfit: Some(BooleanBuffer::from(vec![false, true, false])) };
    let texts = strings(&[Some(r#"["abc"]"#), Some("abc"), None]);
    assert_eq!(shown(&program.evaluate(3, &[lists, texts.into()]).unwrap()), ["1", "3", "null"]);
}

#[test]
fn a_huge_constant_is_not_copied_for_every_row() {
    let huge = "replace(lpad('', 4096, 'a'), 'a', lpad('', 4096, 'b'))";
    let program = checked(huge, &scope(true), &DataType::Utf8).unwrap();
    assert!(program.evaluate(1000, &[]).unwrap_err().to_string().contains("1 GiB"));
}

#[test]
fn a_tables_columns_are_found_in_any_letter_case() {
    let program = checked("LOWER(User.EMAIL) Like 'a%'", &scope(false), &DataType::Boolean).unwrap();
    assert_eq!(program.inputs()[0].path, ["user"]);
}

#[test]
fn fields_inside_a_hash_are_marked() {
    let expression = Expression::parse("name || sha256(lower(user.email)) || name || hmac(cards[1].number)").unwrap();
    let fields: Vec<_> = expression.fields().iter().map(|field| (field.path.join("/"), field.hashed)).collect();
    assert_eq!(fields, [("name".into(), false), ("user/email".into(), true), ("cards".into(), true)]);
    assert!(expression.needs_hash_key());
}

#[test]
fn the_keyed_hash_is_hmac_sha256_and_needs_its_key() {
    // The second case of RFC 4231.
    let values = [strings(&[Some("what do ya want for nothing?"), None]).into()];
    let keyed = Scope { hash_key: Some(b"Jefe".into()), ..scope(true) };
    let evaluated = checked("hmac(x)", &keyed, &DataType::Utf8).unwrap().evaluate(2, &values).unwrap();
    assert_eq!(shown(&evaluated), ["5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843", "null"]);
    let refused = checked("hmac(x)", &scope(true), &DataType::Utf8).unwrap().evaluate(2, &values).unwrap_err();
    assert!(refused.to_string().contains("no key"));
}

#[test]
fn a_time_is_read_by_a_format_and_a_zone() {
    let read = |text: &str, values: &[&str]| on_untyped(&format!("({text})::string"), DataType::Utf8, values);
    let berlin = "strptime(x, '%d.%m.%Y %H:%M', '%Y%m%d') at time zone 'europe/berlin'";
    assert_eq!(read(berlin, &["01.07.2024 12:00", "20240101"]), ["2024-07-01 10:00:00+00", "2023-12-31 23:00:00+00"]);
    let offsets = ["10 +02", "10 +0200", "10 +02:00", "08 Z"];
    assert_eq!(read("strptime(x, '%H %z')", &offsets), ["1900-01-01 08:00:00+00"; 4]);
    assert_eq!(read("strptime(x, '%Y %Z')", &["2024 Asia/Tokyo"]), ["2023-12-31 15:00:00+00"]);
    assert_eq!(read("strptime(x, '%Y') at time zone '+05:30'", &["2024"]), ["2023-12-31 18:30:00+00"]);
    assert_eq!(read("strptime(x, '%Y-%m-%d %T')", &["9999-12-31 23:59:59"]), ["9999-12-31 23:59:59"]);
}

#[test]
fn values_unlike_the_inputs_are_refused() {
    let program = checked("total > 0", &scope(false), &DataType::Boolean).unwrap();
    assert!(program.evaluate(1, &[]).is_err());
    assert!(program.evaluate(1, &[strings(&[None]).into()]).is_err());
    assert!(program.evaluate(1, &[new_empty_array(&DataType::Int64).into()]).is_err());
}
