//! Named Iceberg REST catalogs from a node's config file. They hold the credentials that a spec may not.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use crate::Secret;
use crate::connection::OAuth;

/// What Iceberg's own clients ask for.
const DEFAULT_SCOPE: &str = "catalog";

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    pub uri: String,
    pub warehouse: Option<String>,
    /// Where to create tables, for a catalog that does not choose.
    pub location: Option<String>,
    /// A bearer token.
    pub token: Option<Secret>,
    /// An OAuth2 client, as `id:secret`.
    pub credential: Option<Secret>,
    pub scope: Option<String>,
    /// The catalog's own `/v1/oauth/tokens` by default.
    pub oauth2_server_uri: Option<String>,
    pub sigv4: Option<SigV4>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// False keeps the node from asking the catalog for credentials to a table's store.
    pub vended_credentials: Option<bool>,
    /// Iceberg's settings for the tables' stores, such as `s3.endpoint`.
    #[serde(default, deserialize_with = "crate::document::properties")]
    pub properties: BTreeMap<String, String>,
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("warehouse", &self.warehouse).finish_non_exhaustive()
    }
}

/// Requests are signed with the node's AWS credentials.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SigV4 {
    pub region: String,
    /// Such as `glue` or `s3tables`.
    pub service: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Catalogs(pub BTreeMap<String, Catalog>);

impl Catalog {
    /// Without a slash at its end.
    pub fn base_uri(&self) -> &str {
        self.uri.trim().trim_end_matches('/')
    }

    pub fn oauth(&self) -> Option<OAuth> {
        let credential = self.credential.as_ref()?.reveal();
        let (id, secret) = credential.split_once(':').unwrap_or(("", credential));
        let token_url = self.oauth2_server_uri.clone().unwrap_or(format!("{}/v1/oauth/tokens", self.base_uri()));
        Some(OAuth {
            scope: Some(self.scope.clone().unwrap_or(DEFAULT_SCOPE.into())),
            ca: self.ca.clone(),
            ..OAuth::new(token_url, id.into(), Secret::new(secret))
        })
    }

    fn validate(&self) -> Result<(), &'static str> {
        let is_plain_url = |url: &str| {
            let rest = url
                .trim()
                .split_once("://")
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https"));
            rest.is_some_and(|(_, rest)| !rest.is_empty() && !rest.contains(['@', '?', '#', ' ']))
        };
        let logins = [self.token.is_some(), self.credential.is_some(), self.sigv4.is_some()];
        let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !is_plain_url(&self.uri) {
            Err("`uri` must be an http or https URL, with no password and no query")
        } else if !self.oauth2_server_uri.as_deref().is_none_or(is_plain_url) {
            Err("`oauth2_server_uri` must be an http or https URL, with no password and no query")
        } else if logins.into_iter().filter(|is_set| *is_set).count() > 1 {
            Err("set only one of `token`, `credential` and `sigv4`")
        } else if self.credential.is_none() && (self.scope.is_some() || self.oauth2_server_uri.is_some()) {
            Err("`scope` and `oauth2_server_uri` need `credential`")
        } else if self.sigv4.as_ref().is_some_and(|sigv4| !is_word(&sigv4.region) || !is_word(&sigv4.service)) {
            Err("`sigv4` needs a region such as eu-west-1, and a service such as glue")
        } else {
            Ok(())
        }
    }
}

impl Catalogs {
    pub fn validate(&self) -> Result<(), String> {
        let validate = |(name, catalog): (_, &Catalog)| {
            catalog.validate().map_err(|problem| format!("catalogs.{name}: {problem}"))
        };
        self.0.iter().try_for_each(validate)
    }
}
