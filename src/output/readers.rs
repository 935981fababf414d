//! Settings to paste into the engines that read a table. No line is indented, since Python would refuse it.

use std::path::Path;

use stoplog_model::api::SupervisorStatus;
use stoplog_model::segment::TableKind;

use crate::commands::api::Api;
use crate::output::Page;
use crate::output::reader_store::{Store, sql};

/// Stands for a token with the `read` role. The caller's own is never printed.
const TOKEN: &str = "READ_TOKEN";

/// What an engine has to know to reach a table.
struct Access<'a> {
    status: &'a SupervisorStatus,
    catalog: String,
    has_token: bool,
    /// The PEM file of the authority behind the catalog's certificate.
    authority: Option<String>,
    store: Store,
}

pub fn settings(page: &mut Page, status: &SupervisorStatus, api: &Api) {
    let access = Access {
        status,
        catalog: format!("{}/iceberg", api.url()),
        has_token: api.has_token,
        authority: api.ca.as_deref().map(absolute),
        store: Store::of(&status.table),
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
    let login = if access.has_token { format!("TOKEN '{TOKEN}'") } else { "AUTHORIZATION_TYPE 'none'".into() };
    let [rows, letters] = TableKind::ALL.map(|kind| format!("lake.{}.\"{}\"", kind.namespace(), access.status.name));
    lines.push(format!("ATTACH '' AS lake (TYPE iceberg, ENDPOINT {}, {login});", sql(&access.catalog)));
    lines.push(format!("SELECT * FROM {rows};  -- dead letters: {letters}"));
    lines.push(format!("{}  -- also while Stoplog is down", scan(access.status)));
    lines
}

fn pyiceberg(access: &Access) -> Vec<String> {
    let mut properties = vec![format!("\"uri\": {}", python(&access.catalog))];
    if access.has_token {
        properties.push(format!("\"token\": \"{TOKEN}\""));
    }
    if let Some(authority) = &access.authority {
        properties.push(format!("\"ssl\": {{\"cabundle\": {}}}", python(authority)));
    }
    properties
        .extend(access.store.pyiceberg().iter().map(|(key, value)| format!("{}: {}", python(key), python(value))));
    let needs = access.store.pyiceberg_extra().map_or(String::new(), |extra| format!("  # needs pyiceberg[{extra}]"));
    vec![
        format!("from pyiceberg.catalog import load_catalog{needs}"),
        format!("catalog = load_catalog(\"lake\", **{{{}}})", properties.join(", ")),
        format!("table = catalog.load_table((\"{}\", \"{}\"))", TableKind::Rows.namespace(), access.status.name),
    ]
}

fn polars() -> Vec<String> {
    vec!["import polars".into(), "frame = polars.scan_iceberg(table)".into()]
}

fn clickhouse(access: &Access) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(authority) = &access.authority {
        lines.push(format!("-- The server's config needs {authority} as openSSL.client.caConfig"));
    }
    if access.store.is_directory() {
        lines.push("-- The warehouse must lie under the server's user_files_path".into());
    }
    let mut settings = String::from("catalog_type = 'rest', warehouse = 'lake', vended_credentials = false");
    if access.has_token {
        settings += &format!(", auth_header = 'Authorization: Bearer {TOKEN}'");
    }
    if let Some(endpoint) = access.store.clickhouse_endpoint() {
        settings += &format!(", storage_endpoint = {}", sql(&endpoint));
    }
    let by_path = access.store.clickhouse_by_path();
    lines.push("SET allow_experimental_database_iceberg = 1;".into());
    lines.push(format!("CREATE DATABASE lake ENGINE = DataLakeCatalog({}) SETTINGS {settings};", sql(&access.catalog)));
    lines.push(format!("SELECT * FROM lake.`{}.{}`;", TableKind::Rows.namespace(), access.status.name));
    lines.push(format!("SELECT * FROM {by_path};  -- also while Stoplog is down"));
    lines
}

fn spark(access: &Access) -> Vec<String> {
    let for_bucket = access.store.spark_bundle().map_or(String::new(), |bundle| format!(" and {bundle}"));
    let mut lines = vec![format!("# spark.jars.packages needs org.apache.iceberg's iceberg-spark-runtime{for_bucket}")];
    lines.extend(trust_store_note(access));
    lines.push("spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog".into());
    let mut set = |key: &str, value: &str| lines.push(format!("spark.sql.catalog.lake.{key}={value}"));
    set("type", "rest");
    set("uri", &format!("{}/spark", access.catalog));
    if access.has_token {
        set("token", TOKEN);
    }
    for (key, value) in access.store.spark() {
        set(&key, &value);
    }
    lines.push(format!("# SELECT * FROM lake.{}.`{}`", TableKind::Rows.namespace(), access.status.name));
    lines
}

fn trino(access: &Access) -> Vec<String> {
    let mut lines = Vec::from_iter(trust_store_note(access));
    let mut set = |key: &str, value: &str| lines.push(format!("{key}={value}"));
    set("connector.name", "iceberg");
    set("iceberg.catalog.type", "rest");
    set("iceberg.rest-catalog.uri", &access.catalog);
    if access.has_token {
        set("iceberg.rest-catalog.security", "OAUTH2");
        set("iceberg.rest-catalog.oauth2.token", TOKEN);
    }
    for (key, value) in access.store.trino() {
        set(&key, &value);
    }
    lines.push(format!("# SELECT * FROM lake.{}.\"{}\"", TableKind::Rows.namespace(), access.status.name));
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

/// Python reads a JSON string.
fn python(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
