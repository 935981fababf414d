//! Settings to paste into the engines that read a table. No line is indented, since Python would refuse it.

use std::path::Path;

use stoplog_model::api::SupervisorStatus;
use stoplog_model::segment::TableKind;
use stoplog_model::spec::Identifier;

use crate::commands::api::Api;
use crate::output::Page;
use crate::output::reader_catalog::Catalog;
use crate::output::reader_store::{Store, sql};

/// What an engine has to know to reach a table.
struct Access<'a> {
    status: &'a SupervisorStatus,
    catalog: Catalog,
    rows: Identifier,
    dead_letters: Identifier,
    /// The PEM file of the authority behind the catalog's certificate.
    authority: Option<String>,
    store: Store,
}

pub fn settings(page: &mut Page, status: &SupervisorStatus, api: &Api) {
    let table = &status.table;
    if let Some(catalog) = table.catalog.as_ref().filter(|catalog| catalog.uri.is_empty() || table.location.is_empty())
    {
        page.gap()
            .line(format!("Settings for readers follow once the leader has the table in catalog {}.", catalog.name));
        return;
    }
    // A leader of release 0.1.0 names no table.
    let named = |given: &Identifier, kind: TableKind| match given.name.as_str() {
        "" => Identifier { namespace: vec![kind.namespace().into()], name: status.name.clone() },
        _ => given.clone(),
    };
    let access = Access {
        status,
        catalog: table.catalog.as_ref().map_or_else(|| Catalog::own(&api.url(), api.has_token), Catalog::outside),
        rows: named(&table.identifier, TableKind::Rows),
        dead_letters: named(&table.dead_letters_identifier, TableKind::DeadLetters),
        authority: api.ca.as_deref().filter(|_| table.catalog.is_none()).map(absolute),
        store: Store::of(table),
    };
    let engines = [
        ("DuckDB", duckdb(&access)),
        ("PyIceberg", pyiceberg(&access)),
        ("polars, after the lines for PyIceberg", polars()),
        ("ClickHouse", clickhouse(&access)),
        ("Spark, in spark-defaults.conf", spark(&access)),
        ("Trino, in etc/catalog/lake.properties", trino(&access)),
    ];
    for (heading, lines) in engines {
        page.gap().line(heading);
        for line in lines {
            page.line(line);
        }
    }
}

/// DuckDB's query of the table through its pointer, which needs no coordinator.
pub fn scan(status: &SupervisorStatus) -> String {
    format!("SELECT * FROM iceberg_scan({});", sql(&status.table.location))
}

fn duckdb(access: &Access) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(authority) = &access.authority {
        lines.push(format!("SET ca_cert_file = {};", sql(authority)));
    }
    lines.extend(access.store.duckdb_secret().map(|secret| format!("CREATE SECRET ({secret});")));
    lines.push(access.catalog.duckdb_attach(access.rows.namespace.len() > 1));
    let (rows, letters) = (in_sql(&access.rows), in_sql(&access.dead_letters));
    lines.push(format!("SELECT * FROM {rows};  -- dead letters: {letters}"));
    if access.catalog.is_own {
        lines.push(format!("{}  -- also while Stoplog is down", scan(access.status)));
    }
    lines
}

fn pyiceberg(access: &Access) -> Vec<String> {
    let entry = |(key, value): (String, String)| format!("{}: {}", python(&key), python(&value));
    let mut properties = vec![format!("\"uri\": {}", python(&access.catalog.uri))];
    properties.extend(access.catalog.iceberg().into_iter().map(entry));
    if let Some(authority) = &access.authority {
        properties.push(format!("\"ssl\": {{\"cabundle\": {}}}", python(authority)));
    }
    properties.extend(access.store.pyiceberg().into_iter().map(entry));
    let needs = access.store.pyiceberg_extra().map_or(String::new(), |extra| format!("  # needs pyiceberg[{extra}]"));
    let parts: Vec<_> = access.rows.namespace.iter().chain([&access.rows.name]).map(|part| python(part)).collect();
    vec![
        format!("from pyiceberg.catalog import load_catalog{needs}"),
        format!("catalog = load_catalog(\"lake\", **{{{}}})", properties.join(", ")),
        format!("table = catalog.load_table(({}))", parts.join(", ")),
    ]
}

fn polars() -> Vec<String> {
    vec!["import polars".into(), "frame = polars.scan_iceberg(table)".into()]
}

fn clickhouse(access: &Access) -> Vec<String> {
    let Some(mut settings) = access.catalog.clickhouse() else {
        return vec!["-- Its REST client cannot sign requests; for Glue, use catalog_type = 'glue'".into()];
    };
    let mut lines = Vec::new();
    if let Some(authority) = &access.authority {
        lines.push(format!("-- The server's config needs {authority} as openSSL.client.caConfig"));
    }
    if access.store.is_directory() {
        lines.push("-- The warehouse must lie under the server's user_files_path".into());
    }
    if let Some(endpoint) = access.store.clickhouse_endpoint() {
        settings += &format!(", storage_endpoint = {}", sql(&endpoint));
    }
    let catalog = sql(&access.catalog.uri);
    lines.push("SET allow_experimental_database_iceberg = 1;".into());
    lines.push(format!("CREATE DATABASE lake ENGINE = DataLakeCatalog({catalog}) SETTINGS {settings};"));
    lines.push(format!("SELECT * FROM lake.{};", quoted(&access.rows.to_string(), '`')));
    if access.catalog.is_own {
        lines.push(format!("SELECT * FROM {};  -- also while Stoplog is down", access.store.clickhouse_by_path()));
    }
    lines
}

fn spark(access: &Access) -> Vec<String> {
    let for_bucket = access.store.spark_bundle().map_or(String::new(), |bundle| format!(" and {bundle}"));
    let mut lines = vec![format!("# spark.jars.packages needs org.apache.iceberg's iceberg-spark-runtime{for_bucket}")];
    lines.extend(trust_store_note(access));
    lines.push("spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog".into());
    lines.push("spark.sql.catalog.lake.type=rest".into());
    let uri = format!("{}{}", access.catalog.uri, if access.catalog.is_own { "/spark" } else { "" });
    let properties = [("uri".into(), uri)].into_iter().chain(access.catalog.iceberg()).chain(access.store.spark());
    lines.extend(properties.map(|pair| java_property("spark.sql.catalog.lake.", pair)));
    let levels: Vec<_> = access.rows.namespace.iter().map(|level| namespace(level, '`')).collect();
    lines.push(format!("# SELECT * FROM lake.{}.{}", levels.join("."), quoted(&access.rows.name, '`')));
    lines
}

fn trino(access: &Access) -> Vec<String> {
    let mut lines = Vec::from_iter(trust_store_note(access));
    lines.extend(["connector.name=iceberg".into(), "iceberg.catalog.type=rest".into()]);
    let of_catalog = access.catalog.trino(access.rows.namespace.len() > 1);
    lines.extend(of_catalog.into_iter().map(|pair| java_property("iceberg.rest-catalog.", pair)));
    lines.extend(access.store.trino().into_iter().map(|pair| java_property("", pair)));
    lines.push(format!("# SELECT * FROM {}", in_sql(&access.rows)));
    lines
}

fn trust_store_note(access: &Access) -> Option<String> {
    let authority = access.authority.as_ref()?;
    Some(format!("# Java must trust the catalog: keytool -importcert -cacerts -alias stoplog -file {authority}"))
}

/// The engine may run in another directory.
fn absolute(path: &Path) -> String {
    std::path::absolute(path).unwrap_or(path.into()).display().to_string()
}

/// To DuckDB and Trino, a nested namespace is one schema with dots in its name.
fn in_sql(table: &Identifier) -> String {
    format!("lake.{}.{}", namespace(&table.namespace.join("."), '"'), quoted(&table.name, '"'))
}

/// Stoplog's own need no quotes.
fn namespace(name: &str, quote: char) -> String {
    if TableKind::ALL.iter().any(|kind| kind.namespace() == name) { name.into() } else { quoted(name, quote) }
}

fn quoted(name: &str, quote: char) -> String {
    format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
}

fn java_property(prefix: &str, (key, value): (String, String)) -> String {
    format!("{prefix}{key}={}", value.replace('\\', "\\\\"))
}

/// Python reads a JSON string.
fn python(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
