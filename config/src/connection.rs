//! Named connections from a node's config file. They hold the credentials that a spec may not.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use crate::Secret;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    pub brokers: String,
    /// Any librdkafka properties.
    #[serde(default, deserialize_with = "crate::document::properties")]
    pub properties: BTreeMap<String, String>,
    pub schema_registry: Option<Registry>,
    pub oauth: Option<OAuth>,
    pub aws_iam: Option<AwsIam>,
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("brokers", &self.brokers).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    pub url: String,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// A bearer token, in place of `username` and `password`.
    pub token: Option<Secret>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
}

/// A login with tokens from OAuth 2.0's client credentials grant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    pub audience: Option<String>,
    /// A PEM file of the authorities to trust for `token_url`, in place of the system's.
    pub ca: Option<PathBuf>,
    /// SASL extensions, which go to the broker beside the token.
    #[serde(default)]
    pub extensions: BTreeMap<String, String>,
}

impl OAuth {
    pub fn new(token_url: String, client_id: String, client_secret: Secret) -> Self {
        Self { token_url, client_id, client_secret, scope: None, audience: None, ca: None, extensions: BTreeMap::new() }
    }
}

/// A login to Amazon MSK with the node's AWS credentials.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsIam {
    pub region: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Connections(pub BTreeMap<String, Connection>);
