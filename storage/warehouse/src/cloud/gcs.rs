//! Google Cloud Storage, through its XML API.

use std::sync::Arc;

use object_store::ClientConfigKey;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::overrides::{Properties, Renewable, Vended};
use super::{NO_TIMEOUT, Overrides, Service, Stores, base, endpoint, header_text, needs_vended_credentials, retries};
use crate::error::Cause;

const GOOGLE: &str = "https://storage.googleapis.com";
const ENDPOINT_VARIABLE: &str = "GOOGLE_BASE_URL";

pub(super) fn overrides(properties: Properties) -> Result<Overrides, Cause> {
    let credential = match properties.header("gcs.oauth2.token")? {
        Some(bearer) => Some(Vended::Gcs(Renewable::new(GcpCredential { bearer }))),
        None => (properties.flag("gcs.no-auth") == Some(true)).then_some(Vended::Anonymous),
    };
    Ok(Overrides { endpoint: properties.endpoint("gcs.service.host")?, credential, ..Overrides::default() })
}

pub(super) fn connect(bucket: &str, overrides: &Overrides) -> Result<Stores, Cause> {
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(retries());
    check_service_account(&builder)?;
    let own = builder.get_config_value(&Key::BaseUrl).map(|url| endpoint(ENDPOINT_VARIABLE, &url)).transpose()?;
    if let Some(url) = overrides.endpoint.as_ref().or(own.as_ref()) {
        if overrides.credential.is_none() && Some(url) != own.as_ref() && base(url) != GOOGLE {
            return Err(needs_vended_credentials(url, ENDPOINT_VARIABLE));
        }
        builder = builder.with_base_url(&base(url));
    }
    builder = match (&overrides.credential, builder.get_config_value(&Key::BearerToken)) {
        (Some(Vended::Gcs(credential)), _) => builder.with_credentials(credential.clone()).with_skip_signature(false),
        // The client sends its token with a write even when it is told to sign nothing.
        (Some(_), _) => builder.with_bearer_token("").with_skip_signature(true),
        (None, Some(token)) => builder.with_bearer_token(header_text("GOOGLE_BEARER_TOKEN", &token)?),
        (None, None) => builder,
    };

    let timed = builder.clone().build()?;
    let builder = builder.with_credentials(timed.credentials().clone());
    let untimed = builder.with_config(Key::Client(ClientConfigKey::Timeout), NO_TIMEOUT).build()?;
    Ok(Stores { timed: Arc::new(timed), untimed: Arc::new(untimed), service: Service::default() })
}

/// The client's own errors would quote the private key.
fn check_service_account(builder: &GoogleCloudStorageBuilder) -> Result<(), Cause> {
    let mut paths = [Key::ServiceAccount, Key::ApplicationCredentials].into_iter();
    if paths.any(|key| builder.get_config_value(&key).is_some_and(|path| path.contains('{'))) {
        return Err("GOOGLE_APPLICATION_CREDENTIALS and GOOGLE_SERVICE_ACCOUNT name a file; the JSON itself goes in \
            GOOGLE_SERVICE_ACCOUNT_KEY"
            .into());
    }
    let is_object = |key: &str| serde_json::from_str::<serde_json::Value>(key).is_ok_and(|key| key.is_object());
    if builder.get_config_value(&Key::ServiceAccountKey).is_some_and(|key| !is_object(&key)) {
        return Err("GOOGLE_SERVICE_ACCOUNT_KEY must hold the JSON object of a service account's key file".into());
    }
    Ok(())
}
