//! Settings to paste into the engines that read a table.

use stoplog_model::api::SupervisorStatus;
use stoplog_model::segment::TableKind;

use crate::commands::api::Api;
use crate::output::Page;

/// Stands for a token with the `read` role. The caller's own is never printed.
const TOKEN: &str = "READ_TOKEN";

pub fn settings(page: &mut Page, status: &SupervisorStatus, api: &Api) {
    let (name, uri) = (&status.name, format!("{}/iceberg", api.url()));
    let (rows, letters) = (TableKind::Rows.namespace(), TableKind::DeadLetters.namespace());
    let secured = |setting: String| api.has_token.then_some(setting);
    let on_s3 = |setting: &str| status.table.location.starts_with("s3://").then(|| setting.to_owned());
    let mut engine = |engine: &str, lines: &[Option<String>]| {
        page.gap().line(engine);
        for line in lines.iter().flatten() {
            page.line(format!("  {line}"));
        }
    };
    let access = secured(format!("TOKEN '{TOKEN}'")).unwrap_or("AUTHORIZATION_TYPE 'none'".into());
    engine(
        "DuckDB",
        &[
            on_s3("CREATE SECRET (TYPE s3, PROVIDER credential_chain);"),
            Some(format!("ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{uri}', {access});")),
            Some(format!("SELECT * FROM lake.{rows}.\"{name}\";  -- dead letters: lake.{letters}.\"{name}\"")),
            Some(format!("{}  -- also while Stoplog is down", scan(status))),
        ],
    );
    let token = secured(format!(", token=\"{TOKEN}\"")).unwrap_or_default();
    engine(
        "PyIceberg",
        &[
            Some("from pyiceberg.catalog import load_catalog".into()),
            Some(format!("table = load_catalog(\"lake\", uri=\"{uri}\"{token}).load_table((\"{rows}\", \"{name}\"))")),
        ],
    );
    engine(
        "Spark, in spark-defaults.conf",
        &[
            Some("spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog".into()),
            Some("spark.sql.catalog.lake.type=rest".into()),
            Some(format!("spark.sql.catalog.lake.uri={uri}/spark")),
            secured(format!("spark.sql.catalog.lake.token={TOKEN}")),
            Some(format!("# SELECT * FROM lake.{rows}.`{name}`")),
        ],
    );
    engine(
        "Trino, in etc/catalog/lake.properties",
        &[
            Some("connector.name=iceberg".into()),
            Some("iceberg.catalog.type=rest".into()),
            Some(format!("iceberg.rest-catalog.uri={uri}")),
            secured("iceberg.rest-catalog.security=OAUTH2".into()),
            secured(format!("iceberg.rest-catalog.oauth2.token={TOKEN}")),
            on_s3("fs.native-s3.enabled=true").or(Some("fs.hadoop.enabled=true".into())),
            Some(format!("# SELECT * FROM lake.{rows}.\"{name}\"")),
        ],
    );
}

/// DuckDB's query of the table through its pointer, which needs no coordinator.
pub fn scan(status: &SupervisorStatus) -> String {
    format!("SELECT * FROM iceberg_scan('{}');", status.table.location.replace('\'', "''"))
}
