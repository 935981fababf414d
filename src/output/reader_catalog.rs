//! What each engine needs in order to reach a table's catalog, Stoplog's own or another. Capitals stand for secrets.

use stoplog_model::api::{CatalogLogin, CatalogStatus};

use crate::output::reader_store::{Properties, present, sql};

const CLIENT: &str = "CLIENT_ID:CLIENT_SECRET";

pub struct Catalog {
    pub uri: String,
    pub is_own: bool,
    warehouse: Option<String>,
    login: CatalogLogin,
}

impl Catalog {
    pub fn own(server_url: &str, has_token: bool) -> Self {
        let login = if has_token { CatalogLogin::Token } else { CatalogLogin::None };
        Self { uri: format!("{server_url}/iceberg"), is_own: true, warehouse: None, login }
    }

    pub fn outside(status: &CatalogStatus) -> Self {
        let CatalogStatus { uri, warehouse, login, .. } = status.clone();
        Self { uri, is_own: false, warehouse, login }
    }

    /// The caller's own token is never printed.
    fn token(&self) -> &'static str {
        if self.is_own { "READ_TOKEN" } else { "CATALOG_TOKEN" }
    }

    pub fn duckdb_attach(&self, is_nested: bool) -> String {
        let login = match &self.login {
            CatalogLogin::None => "AUTHORIZATION_TYPE 'none'".into(),
            CatalogLogin::Token => format!("TOKEN '{}'", self.token()),
            CatalogLogin::OAuth2 { server_uri, scope } => format!(
                "CLIENT_ID 'CLIENT_ID', CLIENT_SECRET 'CLIENT_SECRET', OAUTH2_SERVER_URI {}, OAUTH2_SCOPE {}",
                sql(server_uri),
                sql(scope)
            ),
            CatalogLogin::SigV4 { .. } => "AUTHORIZATION_TYPE 'sigv4'".into(),
        };
        let warehouse = sql(self.warehouse.as_deref().unwrap_or_default());
        let nested = if is_nested { ", SUPPORT_NESTED_NAMESPACES true" } else { "" };
        format!("ATTACH {warehouse} AS lake (TYPE iceberg, ENDPOINT {}, {login}{nested});", sql(&self.uri))
    }

    /// For Iceberg's own clients, in Python and in Java.
    pub fn iceberg(&self) -> Properties {
        let mut properties = present([("warehouse", self.warehouse.as_deref())]);
        properties.extend(match &self.login {
            CatalogLogin::None => Vec::new(),
            CatalogLogin::Token => present([("token", Some(self.token()))]),
            CatalogLogin::OAuth2 { server_uri, scope } => {
                present([("credential", Some(CLIENT)), ("oauth2-server-uri", Some(server_uri)), ("scope", Some(scope))])
            }
            CatalogLogin::SigV4 { region, service } => present([
                ("rest.sigv4-enabled", Some("true")),
                ("rest.signing-region", Some(region)),
                ("rest.signing-name", Some(service)),
            ]),
        });
        properties
    }

    /// The settings of `DataLakeCatalog`. None for SigV4, which its REST client lacks.
    pub fn clickhouse(&self) -> Option<String> {
        let login = match &self.login {
            CatalogLogin::None => String::new(),
            CatalogLogin::Token => format!(", auth_header = 'Authorization: Bearer {}'", self.token()),
            CatalogLogin::OAuth2 { server_uri, scope } => {
                let (server, scope) = (sql(server_uri), sql(scope));
                format!(", catalog_credential = '{CLIENT}', oauth_server_uri = {server}, auth_scope = {scope}")
            }
            CatalogLogin::SigV4 { .. } => return None,
        };
        let warehouse = sql(&self.warehouse.as_deref().unwrap_or("lake").replace('\\', "\\\\"));
        Some(format!("catalog_type = 'rest', warehouse = {warehouse}, vended_credentials = {}{login}", !self.is_own))
    }

    /// Each key follows `iceberg.rest-catalog.`.
    pub fn trino(&self, is_nested: bool) -> Properties {
        let mut properties = present([
            ("uri", Some(&self.uri)),
            ("warehouse", self.warehouse.as_deref()),
            ("nested-namespace-enabled", is_nested.then_some("true")),
        ]);
        properties.extend(match &self.login {
            CatalogLogin::None => Vec::new(),
            CatalogLogin::Token => present([("security", Some("OAUTH2")), ("oauth2.token", Some(self.token()))]),
            CatalogLogin::OAuth2 { server_uri, scope } => present([
                ("security", Some("OAUTH2")),
                ("oauth2.credential", Some(CLIENT)),
                ("oauth2.server-uri", Some(server_uri)),
                ("oauth2.scope", Some(scope)),
            ]),
            CatalogLogin::SigV4 { service, .. } => {
                present([("security", Some("SIGV4")), ("signing-name", Some(service))])
            }
        });
        properties
    }
}
