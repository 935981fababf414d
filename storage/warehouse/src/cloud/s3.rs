//! Amazon's S3 and the services that speak its protocol.

use std::sync::Arc;

use object_store::ClientConfigKey;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use url::Url;

use super::overrides::{Properties, Renewable, Vended};
use super::{NO_TIMEOUT, Overrides, Service, Stores, base, endpoint, retries};
use crate::error::Cause;

/// What a catalog can say of S3 alone.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Settings {
    is_from_catalog: bool,
    region: Option<String>,
    is_path_style: Option<bool>,
    encryption: Option<String>,
    encryption_key: Option<String>,
}

pub(super) fn overrides(properties: Properties) -> Result<Overrides, Cause> {
    let region = properties.get("s3.region").or(properties.get("client.region"));
    if region.is_some_and(|region| !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))) {
        return Err("the catalog's s3.region or client.region is not the name of a region".into());
    }
    let settings = Settings {
        is_from_catalog: true,
        region: region.map(Into::into),
        is_path_style: properties.flag("s3.path-style-access"),
        encryption: properties.get("s3.sse.type").map(str::to_ascii_lowercase),
        encryption_key: properties.header("s3.sse.key")?,
    };
    let credential = match (properties.header("s3.access-key-id")?, properties.get("s3.secret-access-key")) {
        (Some(key_id), Some(secret)) => {
            let token = properties.header("s3.session-token")?;
            Some(Vended::S3(Renewable::new(AwsCredential { key_id, secret_key: secret.into(), token })))
        }
        (None, None) => None,
        _ => return Err("the catalog gives only one of s3.access-key-id and s3.secret-access-key".into()),
    };
    Ok(Overrides { endpoint: properties.endpoint("s3.endpoint")?, s3: settings, credential })
}

pub(super) fn connect(bucket: &str, overrides: &Overrides) -> Result<Stores, Cause> {
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retries());
    let own = [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
    let own = own.map(|url| endpoint("AWS_ENDPOINT_URL", &url)).transpose()?;
    if overrides.endpoint.is_some() && overrides.endpoint != own {
        check_no_customer_key(&builder, &overrides.s3)?;
    }
    builder = match (&overrides.endpoint, &own, overrides.s3.is_path_style) {
        (Some(named), _, is_path_style) => at(builder, named, bucket, is_path_style.unwrap_or(true)),
        (None, Some(own), _) => at_own(builder, own, bucket, overrides)?,
        // Amazon's certificate does not cover a bucket with a dot in its name.
        (None, None, Some(is_path_style)) => {
            builder.with_virtual_hosted_style_request(!is_path_style && !bucket.contains('.'))
        }
        (None, None, None) => builder,
    };
    let url = overrides.endpoint.as_ref().or(own.as_ref());
    if url.is_some_and(|url| url.scheme() == "http") {
        builder = builder.with_allow_http(true);
    }
    if let Some(region) = &overrides.s3.region {
        builder = builder.with_region(region);
    }
    if let Some(Vended::S3(credential)) = &overrides.credential {
        builder = builder.with_credentials(credential.clone()).with_skip_signature(false);
    }
    let builder = encrypting(builder, &overrides.s3)?;

    let service = Service { endpoint: url.map(base), region: builder.get_config_value(&Key::Region) };
    let timed = builder.clone().build()?;
    let builder = builder.with_credentials(timed.credentials().clone());
    let untimed = builder.with_config(Key::Client(ClientConfigKey::Timeout), NO_TIMEOUT).build()?;
    Ok(Stores { timed: Arc::new(timed), untimed: Arc::new(untimed), service })
}

/// Unless the bucket is addressed by path, the client expects it in the endpoint's host.
fn at(builder: AmazonS3Builder, endpoint: &Url, bucket: &str, is_path_style: bool) -> AmazonS3Builder {
    let mut url = endpoint.clone();
    let host = endpoint.domain().filter(|_| !is_path_style).map(|domain| format!("{bucket}.{domain}"));
    let is_in_host = host.is_some_and(|host| url.set_host(Some(&host)).is_ok());
    builder.with_config(Key::S3Endpoint, base(&url)).with_virtual_hosted_style_request(is_in_host)
}

/// With a bucket in its host, the node's endpoint would put another bucket's tables into that one.
fn at_own(builder: AmazonS3Builder, own: &Url, bucket: &str, overrides: &Overrides) -> Result<AmazonS3Builder, Cause> {
    let is_in_host = builder.get_config_value(&Key::VirtualHostedStyleRequest).is_some_and(|value| value != "false");
    let is_this_bucket = own.domain().is_some_and(|host| host.starts_with(&format!("{bucket}.")));
    if overrides.s3.is_from_catalog && is_in_host && !is_this_bucket {
        return Err("AWS_ENDPOINT_URL names another bucket in its host; unset AWS_VIRTUAL_HOSTED_STYLE_REQUEST and \
            name the service alone, or have the catalog give s3.endpoint"
            .into());
    }
    Ok(builder.with_config(Key::S3Endpoint, base(own)))
}

/// A signature gives no secret key away, but a key for encryption is itself sent with each request.
fn check_no_customer_key(builder: &AmazonS3Builder, settings: &Settings) -> Result<(), Cause> {
    let has_key = builder.get_config_value(&"aws_sse_customer_key_base64".parse()?).is_some();
    if has_key && matches!(settings.encryption.as_deref(), None | Some("none")) {
        return Err("its catalog names another endpoint than AWS_ENDPOINT_URL, and the key in \
            AWS_SSE_CUSTOMER_KEY_BASE64 is not sent there"
            .into());
    }
    Ok(())
}

fn encrypting(builder: AmazonS3Builder, settings: &Settings) -> Result<AmazonS3Builder, Cause> {
    let kind: Key = "aws_server_side_encryption".parse()?;
    Ok(match (settings.encryption.as_deref(), &settings.encryption_key) {
        (None | Some("none"), _) => builder,
        (Some("s3"), _) => builder.with_config(kind, "AES256"),
        (Some("kms"), None) => builder.with_config(kind, "aws:kms"),
        (Some("kms"), Some(key)) => builder.with_sse_kms_encryption(key),
        (Some("dsse-kms"), None) => builder.with_config(kind, "aws:kms:dsse"),
        (Some("dsse-kms"), Some(key)) => builder.with_dsse_kms_encryption(key),
        (Some("custom"), Some(key)) => builder.with_ssec_encryption(key),
        _ => return Err("the catalog's s3.sse.type is not none, s3, kms, dsse-kms, or custom with a key".into()),
    })
}
