//! Outside catalogs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An Iceberg REST catalog as the leader reaches it, without its secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CatalogStatus {
    /// Its name in the nodes' config files.
    pub name: String,
    /// Empty if the leader's config file lacks it.
    pub uri: String,
    pub warehouse: Option<String>,
    pub login: CatalogLogin,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum CatalogLogin {
    #[default]
    None,
    Token,
    OAuth2 {
        server_uri: String,
        scope: String,
    },
    SigV4 {
        region: String,
        service: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AcceptRequest {
    /// For the log.
    pub reason: String,
}
