//! What each engine needs in order to open the files in a table's store. Secrets are left to the engine's environment,
//! or to a placeholder in capitals.

use stoplog_model::api::TableStatus;

/// What the nodes' own client assumes.
const DEFAULT_REGION: &str = "us-east-1";
const GOOGLE: &str = "https://storage.googleapis.com";

pub type Properties = Vec<(String, String)>;

pub struct Store {
    kind: Kind,
    /// The bucket or container; empty for a directory.
    bucket: String,
    /// The table's directory in it.
    path: String,
    /// Of a service other than the cloud's own. Those are addressed by path.
    endpoint: Option<String>,
}

enum Kind {
    Directory,
    S3 { region: String },
    Gcs,
    Azure { account: String, host: String },
}

impl Store {
    /// The caller's own variables come first, since the nodes may know the store by a name that only they resolve.
    pub fn of(table: &TableStatus) -> Self {
        let own = |name| std::env::var(name).ok().filter(|value| !value.is_empty() && !value.contains(['@', '?']));
        let (scheme, rest) = table.location.split_once("://").unwrap_or_default();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (bucket, host) = authority.split_once('@').unwrap_or((authority, ""));
        let (kind, endpoint) = match scheme {
            "s3" | "s3a" | "s3n" => {
                let region = table.s3_region.clone().or(own("AWS_REGION")).unwrap_or(DEFAULT_REGION.into());
                (Kind::S3 { region }, own("AWS_ENDPOINT_URL").or(table.s3_endpoint.clone()))
            }
            "gs" => (Kind::Gcs, own("GOOGLE_BASE_URL")),
            "abfss" | "abfs" | "wasbs" | "wasb" => {
                let account = host.split('.').next().unwrap_or_default().into();
                (Kind::Azure { account, host: host.into() }, own("AZURE_STORAGE_ENDPOINT"))
            }
            _ => {
                let path = if scheme == "file" { rest } else { table.location.trim_start_matches("file:") };
                return Self { kind: Kind::Directory, bucket: String::new(), path: path.into(), endpoint: None };
            }
        };
        let endpoint = endpoint.map(|url| url.trim_end_matches('/').into());
        Self { kind, bucket: bucket.into(), path: path.into(), endpoint }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.kind, Kind::Directory)
    }

    /// The options of DuckDB's `CREATE SECRET`.
    pub fn duckdb_secret(&self) -> Option<String> {
        let at = self.endpoint.as_ref().and_then(|url| url.split_once("://"));
        let at = at.map_or(String::new(), |(scheme, host)| {
            format!(", ENDPOINT {}, URL_STYLE 'path', USE_SSL {}", sql(host), scheme == "https")
        });
        Some(match &self.kind {
            Kind::Directory => return None,
            Kind::S3 { region } => format!("TYPE s3, PROVIDER credential_chain, REGION {}{at}", sql(region)),
            Kind::Gcs => format!("TYPE gcs, KEY_ID 'HMAC_KEY_ID', SECRET 'HMAC_SECRET'{at}"),
            Kind::Azure { account, .. } => match self.azure_connection(account) {
                Some(connection) => format!("TYPE azure, CONNECTION_STRING {}", sql(&connection)),
                None => format!("TYPE azure, PROVIDER credential_chain, ACCOUNT_NAME {}", sql(account)),
            },
        })
    }

    /// What to install beside PyIceberg.
    pub fn pyiceberg_extra(&self) -> Option<&str> {
        matches!(self.kind, Kind::Azure { .. }).then_some("adlfs")
    }

    pub fn pyiceberg(&self) -> Properties {
        let endpoint = self.endpoint.as_deref();
        match &self.kind {
            Kind::Directory => Vec::new(),
            Kind::S3 { region } => present([("s3.region", Some(region)), ("s3.endpoint", endpoint)]),
            Kind::Gcs => present([("gcs.service.host", endpoint)]),
            Kind::Azure { account, .. } => {
                let connection = self.azure_connection(account);
                present([("adls.account-name", Some(account)), ("adls.connection-string", connection.as_deref())])
            }
        }
    }

    /// The `storage_endpoint` of ClickHouse's catalog.
    pub fn clickhouse_endpoint(&self) -> Option<String> {
        let service = self.service_url().filter(|_| !matches!(self.kind, Kind::Azure { .. }))?;
        Some(format!("{service}/{}", self.bucket))
    }

    /// ClickHouse's table function for the table's directory.
    pub fn clickhouse_by_path(&self) -> String {
        let service = self.service_url().unwrap_or_default();
        let url = sql(&format!("{service}/{}/{}", self.bucket, self.path));
        match &self.kind {
            Kind::Directory => format!("icebergLocal({})", sql(&self.path)),
            Kind::S3 { .. } => format!("icebergS3({url})"),
            Kind::Gcs => format!("icebergS3({url}, 'HMAC_KEY_ID', 'HMAC_SECRET')"),
            Kind::Azure { account, .. } => {
                let arguments = [service.as_str(), &self.bucket, &self.path, account, "ACCOUNT_KEY"];
                format!("icebergAzure({})", arguments.map(sql).join(", "))
            }
        }
    }

    /// The package of Iceberg's that holds the store's client.
    pub fn spark_bundle(&self) -> Option<&str> {
        match self.kind {
            Kind::Directory => None,
            Kind::S3 { .. } => Some("iceberg-aws-bundle"),
            Kind::Gcs => Some("iceberg-gcp-bundle"),
            Kind::Azure { .. } => Some("iceberg-azure-bundle"),
        }
    }

    pub fn spark(&self) -> Properties {
        let endpoint = self.endpoint.as_deref();
        match &self.kind {
            Kind::Directory => Vec::new(),
            Kind::S3 { region } => present([
                ("io-impl", Some("org.apache.iceberg.aws.s3.S3FileIO")),
                ("client.region", Some(region)),
                ("s3.endpoint", endpoint),
                ("s3.path-style-access", endpoint.and(Some("true"))),
            ]),
            Kind::Gcs => {
                present([("io-impl", Some("org.apache.iceberg.gcp.gcs.GCSFileIO")), ("gcs.service.host", endpoint)])
            }
            Kind::Azure { host, .. } => present([
                ("io-impl", Some("org.apache.iceberg.azure.adlsv2.ADLSFileIO")),
                (&format!("adls.connection-string.{host}"), endpoint),
            ]),
        }
    }

    pub fn trino(&self) -> Properties {
        let endpoint = self.endpoint.as_deref();
        match &self.kind {
            Kind::Directory => present([("fs.hadoop.enabled", Some("true"))]),
            Kind::S3 { region } => present([
                ("fs.native-s3.enabled", Some("true")),
                ("s3.region", Some(region)),
                ("s3.endpoint", endpoint),
                ("s3.path-style-access", endpoint.and(Some("true"))),
            ]),
            Kind::Gcs => present([("fs.native-gcs.enabled", Some("true")), ("gcs.endpoint", endpoint)]),
            Kind::Azure { .. } => present([("fs.native-azure.enabled", Some("true"))]),
        }
    }

    fn service_url(&self) -> Option<String> {
        self.endpoint.clone().or(match &self.kind {
            Kind::Directory => None,
            Kind::S3 { region } => Some(format!("https://s3.{region}.amazonaws.com")),
            Kind::Gcs => Some(GOOGLE.into()),
            Kind::Azure { host, .. } => Some(format!("https://{}", host.replacen(".dfs.", ".blob.", 1))),
        })
    }

    /// Azure's clients take another endpoint only in this form.
    fn azure_connection(&self, account: &str) -> Option<String> {
        Some(format!("AccountName={account};AccountKey=ACCOUNT_KEY;BlobEndpoint={}", self.endpoint.as_ref()?))
    }
}

/// Those of the properties that have a value.
pub fn present<const N: usize>(properties: [(&str, Option<&str>); N]) -> Properties {
    properties.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect()
}

pub fn sql(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
