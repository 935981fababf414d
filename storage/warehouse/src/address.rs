//! From a warehouse's URL to the object store behind it.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};
use url::Url;

use crate::error::{Cause, Error};

/// Callers retry for ever and report why, so a request gives up soon.
const RETRIES_MAX: usize = 3;
const RETRY_TIME_MAX: Duration = Duration::from_secs(5);

/// The client's timeout cannot be turned off without dropping the other settings from the environment.
const NO_TIMEOUT: &str = "365days";

pub(crate) enum Address {
    /// An absolute path.
    Directory(String),
    Bucket {
        name: String,
        prefix: String,
    },
}

/// One store, with and without a limit on how long a request takes.
pub(crate) struct Stores {
    pub timed: Arc<dyn ObjectStore>,
    pub untimed: Arc<dyn ObjectStore>,
    pub service: Service,
}

/// Where a bucket is, as far as the environment says. It holds no secret.
#[derive(Clone, Debug, Default)]
pub struct Service {
    pub endpoint: Option<String>,
    pub region: Option<String>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Error> {
        let parsed = match url.split_once("://") {
            None => directory(Path::new(url)),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => bucket(rest),
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("file") => file_url(url),
            Some(_) => Err("a warehouse is a directory or an s3://bucket/prefix URL".into()),
        };
        parsed.map_err(|cause| Error::new("use the warehouse", format!("`{}`", without_secrets(url)), cause))
    }

    pub fn url(&self) -> String {
        match self {
            Self::Directory(path) => path.clone(),
            Self::Bucket { name, prefix } if prefix.is_empty() => format!("s3://{name}"),
            Self::Bucket { name, prefix } => format!("s3://{name}/{prefix}"),
        }
    }

    pub fn connect(&self) -> Result<Stores, Cause> {
        match self {
            Self::Directory(path) => {
                std::fs::create_dir_all(path)?;
                let store = Arc::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true));
                Ok(Stores { timed: store.clone(), untimed: store, service: Service::default() })
            }
            Self::Bucket { name, prefix } => {
                // This fails only when the process has a provider already.
                #[allow(deprecated, reason = "the other provider needs aws-lc to be built")]
                let _ = rustls::crypto::ring::default_provider().install_default();
                let builder = configured(AmazonS3Builder::from_env())?.with_bucket_name(name);
                let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
                let service = Service { endpoint: endpoint(&builder), region };
                let timed = builder.clone().build()?;
                let untimed = builder
                    .with_credentials(timed.credentials().clone())
                    .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), NO_TIMEOUT)
                    .build()?;
                let prefix = object_store::path::Path::parse(prefix)?;
                let within = |bucket| Arc::new(PrefixStore::new(bucket, prefix.clone()));
                Ok(Stores { timed: within(timed), untimed: within(untimed), service })
            }
        }
    }
}

fn endpoint(builder: &AmazonS3Builder) -> Option<String> {
    [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint].iter().find_map(|key| builder.get_config_value(key))
}

fn configured(mut builder: AmazonS3Builder) -> Result<AmazonS3Builder, Cause> {
    if let Some(endpoint) = endpoint(&builder) {
        let endpoint = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.ok_or("AWS_ENDPOINT_URL must be a URL that starts with http:// or https://")?;
        if !endpoint.username().is_empty() || endpoint.password().is_some() {
            return Err("AWS_ENDPOINT_URL holds credentials; use AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
        }
        if endpoint.scheme() == "http" {
            builder = builder.with_allow_http(true);
        }
    }
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
    Ok(builder.with_retry(RetryConfig { backoff, max_retries: RETRIES_MAX, retry_timeout: RETRY_TIME_MAX }))
}

fn file_url(url: &str) -> Result<Address, Cause> {
    let path = Url::parse(url)?.to_file_path().map_err(|()| "a file URL is written file:///absolute/path")?;
    directory(&path)
}

fn directory(path: &Path) -> Result<Address, Cause> {
    let mut absolute = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => _ = absolute.pop(),
            component => absolute.push(component),
        }
    }
    Ok(Address::Directory(absolute.to_str().ok_or("the path is not UTF-8")?.into()))
}

fn bucket(rest: &str) -> Result<Address, Cause> {
    let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
        return Err("write it as s3://bucket/prefix; the endpoint and credentials come from AWS_* variables".into());
    }
    let prefix = prefix.trim_end_matches('/');
    let odd_part = !prefix.is_empty() && prefix.split('/').any(|part| matches!(part, "" | "." | ".."));
    // Readers take a location for a URL, and disagree on what these characters mean in one.
    if odd_part || prefix.contains(|c: char| c.is_control() || "?#%\\".contains(c)) {
        return Err("the prefix may not hold an empty part, `.`, `..`, `?`, `#`, `%` or `\\`".into());
    }
    Ok(Address::Bucket { name: name.into(), prefix: prefix.into() })
}

/// A refused URL is echoed, and may have been given with a password or a signed query.
fn without_secrets(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let rest = rest.split_once('?').map_or(rest, |(before, _)| before);
    format!("{scheme}://{}", rest.rsplit_once('@').map_or(rest, |(_, after)| after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_must_be_a_url_without_credentials() {
        let check = |endpoint: &str| configured(AmazonS3Builder::new().with_endpoint(endpoint)).map(drop);
        assert!(check("http://127.0.0.1:9000").is_ok());
        assert!(check("localhost:9000").is_err());
        assert!(check("http://me:sesame@127.0.0.1:9000").is_err_and(|error| !error.to_string().contains("sesame")));
    }
}
