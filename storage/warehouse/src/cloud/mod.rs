//! Clients for S3, Google Cloud Storage and Azure. Their settings are the node's variables, under a catalog's overrides.

mod azure;
mod azure_deletes;
mod gcs;
mod overrides;
mod s3;

use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use url::Url;

pub use self::overrides::FileIoProperties;
pub(crate) use self::overrides::Overrides;
use crate::address::Bucket;
use crate::error::Cause;

/// Callers retry for ever and report why, so a request gives up soon.
const RETRIES_MAX: usize = 3;
const RETRY_TIME_MAX: Duration = Duration::from_secs(5);

/// The client's timeout cannot be turned off without dropping the other settings from the environment.
const NO_TIMEOUT: &str = "365days";

/// One store, with and without a limit on how long a request takes.
pub(crate) struct Stores {
    pub timed: Arc<dyn ObjectStore>,
    pub untimed: Arc<dyn ObjectStore>,
    pub service: Service,
}

/// Where an S3 bucket is, as far as the settings say. It holds no secret.
#[derive(Clone, Debug, Default)]
pub struct Service {
    pub endpoint: Option<String>,
    pub region: Option<String>,
}

/// Sends no request.
pub(crate) fn connect(bucket: &Bucket, prefix: &str, overrides: &Overrides) -> Result<Stores, Cause> {
    // This fails only when the process has a provider already.
    #[allow(deprecated, reason = "the other provider needs aws-lc to be built")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let Stores { timed, untimed, service } = match bucket {
        Bucket::S3(name) => s3::connect(name, overrides)?,
        Bucket::Gcs(name) => gcs::connect(name, overrides)?,
        Bucket::Azure(container) => azure::connect(container, overrides)?,
    };
    let prefix = Path::parse(prefix)?;
    let within = |bucket| Arc::new(PrefixStore::new(bucket, prefix.clone()));
    Ok(Stores { timed: within(timed), untimed: within(untimed), service })
}

fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: RETRIES_MAX, retry_timeout: RETRY_TIME_MAX }
}

/// The URL in the setting called `name`. Errors and statuses show it, so it may hold no secret.
fn endpoint(name: &str, value: &str) -> Result<Url, Cause> {
    let url = Url::parse(value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| format!("{name} must be a URL that starts with http:// or https://"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(format!("{name} holds credentials or a query; those have settings of their own").into());
    }
    Ok(url)
}

/// The clients add a slash themselves.
fn base(endpoint: &Url) -> String {
    endpoint.as_str().trim_end_matches('/').into()
}

/// A secret that goes into a header. One that was read from a file often ends in a newline.
fn header_text<'a>(name: &str, value: &'a str) -> Result<&'a str, Cause> {
    let value = value.trim();
    if !value.chars().all(|c| c.is_ascii_graphic()) {
        return Err(format!("{name} holds a space, a control character or a letter outside ASCII").into());
    }
    Ok(value)
}

/// For a store whose requests carry a token that whoever gets them could use.
fn needs_vended_credentials(endpoint: &Url, variable: &str) -> Cause {
    format!(
        "its catalog names the endpoint {endpoint} but gives no credentials for it, and this node's own are not sent \
         there; have the catalog vend credentials, or set {variable} to that endpoint"
    )
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_must_be_a_url_without_credentials() {
        assert!(endpoint("X", "http://127.0.0.1:9000").is_ok());
        for wrong in ["localhost:9000", "http://me:sesame@127.0.0.1:9000", "http://127.0.0.1:9000/?sig=sesame"] {
            assert!(endpoint("X", wrong).is_err_and(|error| !error.to_string().contains("sesame")), "{wrong}");
        }
    }
}
