//! Specs as people write them, and how they change a schema.

use stoplog_config::text;
use stoplog_model::schema::{FIELDS_MAX, Field, Origin, Schema, Type};
use stoplog_model::spec::Spec;

const MINIMAL: &str = "name = \"edits\"\n[source]\nbrokers = \"k:1\"\ntopic = \"edits\"\n";

fn spec(more: &str) -> Result<Spec, String> {
    Spec::parse(&format!("{MINIMAL}{more}"))
}

fn columns(columns: &[(&str, &str)]) -> Spec {
    let columns: Vec<_> = columns.iter().map(|(name, ty)| format!("{{ name = '{name}', type = '{ty}' }}")).collect();
    spec(&format!("[table]\ncolumns = [{}]", columns.join(", "))).expect("a valid spec")
}

#[test]
fn a_spec_reads_the_same_however_it_is_saved_or_spelled() {
    let clean = spec("format = \"json\"\nstart = \"2026-03-31T00:00:00Z\"\non_data_loss = \"record-gap\"\n").unwrap();
    for start in ["2026-03-31T00:00:00Z", "2026-03-31", "\"2026-03-31 02:00:00+02:00\"", "'2026/03/31'"] {
        let typed = format!("\u{feff}\n{MINIMAL}format = \"JSON\"\n\nstart = {start}\non_data_loss = \"Record_Gap\"")
            .replace('\n', "\r\n");
        assert_eq!(Spec::parse(&text::decode(typed.as_bytes()).unwrap()), Ok(clean.clone()), "{start}");
    }
    assert_eq!(Spec::parse(&serde_json::to_string_pretty(&clean).unwrap()), Ok(clean));
}

#[test]
fn a_wrong_spec_says_where_and_why() {
    for (more, expected) in [
        ("[tasks]\nreplica = 2", "tasks.replica: unknown key `replica`; did you mean `replicas`?"),
        ("format = 'jsn'", "source.format: unknown value `jsn`; did you mean `json`?"),
        ("[table]\ncolumns = [{ name = 'a', type = 'lng' }]", "table.columns[0].type: `lng` is not a type"),
        ("[table]\ncolumns = [{ name = '_offset', type = 'long' }]", "is one of Stoplog's own columns"),
        (
            "[table]\ncolumns = [{ name = 'a', type = 'long' }]\npartition_by = ['day(a)']",
            "cannot partition by day(a): the column is long",
        ),
        ("[tasks]\ncount = 0", "tasks.count: must be from 1 to 1024"),
        ("[tasks]\npublish_every = '30'", "tasks.publish_every: `30` is not a length of time"),
        ("start = '03/04/2026'", "a time is year first"),
        ("properties.'plugin.library.paths' = 'x'", "`plugin.library.paths` is not allowed in a spec"),
        ("connection = 'prod'", "set either `brokers` or `connection`"),
        ("[table]\npartition_by = ['day(t)']\nretain = '6M'", "table.retain: `6M` is ambiguous"),
        ("[table]\nkeep_snapshots = '1y 2 M'", "table.keep_snapshots: `1y 2 M` is ambiguous"),
        ("stop = { group = 'g' }", "source.stop: cannot be a consumer group"),
        ("topic = 'twice'", "invalid TOML at line 5"),
    ] {
        let error = spec(more).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_long_value_is_refused_and_only_its_start_is_quoted() {
    let long = "x".repeat(900_000);
    for setting in ["consumer_group = '@'", "properties.'client.id' = '@'", "start = '@'", "format = '@'", "@ = 1"] {
        let error = spec(&setting.replace('@', &long)).unwrap_err();
        assert!(error.starts_with("source.") && error.len() < 1_500, "{setting}: {} bytes", error.len());
    }
}

#[test]
fn a_name_cannot_leave_the_warehouse() {
    for name in ["..", "../x", "a/b", "/etc", "a..b", "", ".hidden", "a b", "a%2fb"] {
        assert!(
            Spec::parse(&MINIMAL.replacen("edits", name, 1)).is_err_and(|error| error.starts_with("name:")),
            "{name}"
        );
    }
}

#[test]
fn a_new_spec_widens_and_adds_columns_and_keeps_their_ids() {
    let first =
        Schema::default().declare(&columns(&[("a", "int"), ("b", "struct<x:float>"), ("c", "string")])).unwrap();
    let second = first.declare(&columns(&[("b", "struct<y:date,x:double>"), ("a", "long")])).unwrap();
    let described =
        |name| second.column(name).map(|field| (field.id, field.ty.to_string(), field.origin == Origin::Retired));
    assert_eq!(described("a"), Some((1, "long".into(), false)));
    assert_eq!(described("b"), Some((2, "struct<x:double,y:date>".into(), false)));
    assert_eq!(described("c"), Some((4, "string".into(), true)));
    assert!(
        second
            .declare(&columns(&[("a", "double")]))
            .unwrap_err()
            .contains("column `a` is long, which Iceberg cannot change to double")
    );
}

#[test]
fn inferred_names_never_clash_and_inference_has_a_limit() {
    let found = |names: &[String]| names.iter().map(|name| Field::inferred(name, Type::Long)).collect::<Vec<_>>();
    let empty = Schema::default().declare(&spec("").unwrap()).unwrap();
    let schema = empty.extend(&found(&["id", "ID", "_offset", "a.b", "a_b"].map(String::from)));
    let names: Vec<_> = schema.fields[empty.fields.len()..].iter().map(|field| field.name.as_str()).collect();
    assert_eq!(names, ["id", "ID_2", "_offset_2", "a_b", "a_b_2"]);
    assert_eq!(schema.extend(&[Field::inferred("id", Type::String)]), schema);
    assert_eq!(
        schema.extend(&found(&(0..FIELDS_MAX + 9).map(|n| format!("k{n}")).collect::<Vec<_>>())).fields.len(),
        FIELDS_MAX
    );
}
