//! Settings to paste into the engines that read a table. No line is indented, since Python would refuse it.

use std::path::Path;

use stoplog_model::api::SupervisorStatus;
use stoplog_model::segment::TableKind;

use crate::commands::api::Api;
use crate::output::Page;

/// Stands for a token with the `read` role. The caller's own is never printed.
const TOKEN: &str = "READ_TOKEN";

/// What the nodes' own client assumes.
const DEFAULT_REGION: &str = "us-east-1";

/// What an engine has to know to reach a table.
struct Access<'a> {
    status: &'a SupervisorStatus,
    catalog: String,
    has_token: bool,
    /// The PEM file of the authority behind the catalog's certificate.
    authority: Option<String>,
    bucket: Option<Bucket>,
}

struct Bucket {
    /// The bucket's name, and the table's directory in it.
    path: String,
    /// Of a service other than Amazon's. Those are addressed by path.
    endpoint: Option<String>,
    region: String,
}

pub fn settings(page: &mut Page, status: &SupervisorStatus, api: &Api) {
    let access = Access {
        status,
        catalog: format!("{}/iceberg", api.url()),
        has_token: api.has_token,
        authority: api.ca.as_deref().map(absolute),
        bucket: Bucket::of(status),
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

impl Bucket {
    /// The caller's own variables come first, since the nodes may know the store by a name that only they resolve.
    fn of(status: &SupervisorStatus) -> Option<Self> {
        let table = &status.table;
        let own = |name| std::env::var(name).ok().filter(|value| !value.is_empty() && !value.contains('@'));
        let endpoint = own("AWS_ENDPOINT_URL").or(table.s3_endpoint.clone());
        Some(Self {
            path: table.location.strip_prefix("s3://")?.into(),
            endpoint: endpoint.map(|url| url.trim_end_matches('/').into()),
            region: table.s3_region.clone().or(own("AWS_REGION")).unwrap_or(DEFAULT_REGION.into()),
        })
    }

    fn service_url(&self) -> String {
        self.endpoint.clone().unwrap_or(format!("https://s3.{}.amazonaws.com", self.region))
    }
}

fn duckdb(access: &Access) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(authority) = &access.authority {
        lines.push(format!("SET ca_cert_file = {};", sql(authority)));
    }
    if let Some(bucket) = &access.bucket {
        let mut secret = format!("TYPE s3, PROVIDER credential_chain, REGION {}", sql(&bucket.region));
        if let Some((scheme, host)) = bucket.endpoint.as_ref().and_then(|url| url.split_once("://")) {
            secret += &format!(", ENDPOINT {}, URL_STYLE 'path', USE_SSL {}", sql(host), scheme == "https");
        }
        lines.push(format!("CREATE SECRET ({secret});"));
    }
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
    if let Some(bucket) = &access.bucket {
        properties.push(format!("\"s3.region\": {}", python(&bucket.region)));
        properties.extend(bucket.endpoint.iter().map(|url| format!("\"s3.endpoint\": {}", python(url))));
    }
    vec![
        "from pyiceberg.catalog import load_catalog".into(),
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
    if access.bucket.is_none() {
        lines.push("-- The warehouse must lie under the server's user_files_path".into());
    }
    let mut settings = String::from("catalog_type = 'rest', warehouse = 'lake', vended_credentials = false");
    if access.has_token {
        settings += &format!(", auth_header = 'Authorization: Bearer {TOKEN}'");
    }
    let by_path = match &access.bucket {
        Some(bucket) => {
            let name = bucket.path.split('/').next().unwrap_or_default();
            settings += &format!(", storage_endpoint = {}", sql(&format!("{}/{name}", bucket.service_url())));
            format!("icebergS3({})", sql(&format!("{}/{}", bucket.service_url(), bucket.path)))
        }
        None => format!("icebergLocal({})", sql(&access.status.table.location)),
    };
    lines.push("SET allow_experimental_database_iceberg = 1;".into());
    lines.push(format!("CREATE DATABASE lake ENGINE = DataLakeCatalog({}) SETTINGS {settings};", sql(&access.catalog)));
    lines.push(format!("SELECT * FROM lake.`{}.{}`;", TableKind::Rows.namespace(), access.status.name));
    lines.push(format!("SELECT * FROM {by_path};  -- also while Stoplog is down"));
    lines
}

fn spark(access: &Access) -> Vec<String> {
    let for_bucket = if access.bucket.is_some() { " and iceberg-aws-bundle" } else { "" };
    let mut lines = vec![format!("# spark.jars.packages needs org.apache.iceberg's iceberg-spark-runtime{for_bucket}")];
    lines.extend(trust_store_note(access));
    lines.push("spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog".into());
    let mut set = |key: &str, value: &str| lines.push(format!("spark.sql.catalog.lake.{key}={value}"));
    set("type", "rest");
    set("uri", &format!("{}/spark", access.catalog));
    if access.has_token {
        set("token", TOKEN);
    }
    if let Some(bucket) = &access.bucket {
        set("io-impl", "org.apache.iceberg.aws.s3.S3FileIO");
        set("client.region", &bucket.region);
        if let Some(endpoint) = &bucket.endpoint {
            set("s3.endpoint", endpoint);
            set("s3.path-style-access", "true");
        }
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
    match &access.bucket {
        Some(bucket) => {
            set("fs.native-s3.enabled", "true");
            set("s3.region", &bucket.region);
            if let Some(endpoint) = &bucket.endpoint {
                set("s3.endpoint", endpoint);
                set("s3.path-style-access", "true");
            }
        }
        None => set("fs.hadoop.enabled", "true"),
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

fn sql(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Python reads a JSON string.
fn python(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
