//! Amazon MSK's token: a URL for the action `kafka-cluster:Connect`, presigned with Signature Version 4. The URL is
//! never requested. A broker checks its signature.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::{DateTime, Utc};
use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::{digest, hmac};
use stoplog_config::Secret;
use stoplog_config::connection::AwsIam;
use tokio::time::{Instant, timeout};

use crate::Token;
use crate::http::install_tls_provider;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const SERVICE: &str = "kafka-cluster";
const ACTION: &str = "kafka-cluster:Connect";
const SIGNATURE_LIFETIME: Duration = Duration::from_secs(900);

/// A token ends with its credentials, which `object_store` renews when they have this long left.
const TOKEN_LIFETIME: Duration = Duration::from_secs(300);

const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(10);
const CREDENTIALS_RETRIES_MAX: usize = 1;

/// All but what RFC 3986 calls unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The node's AWS credentials, from the `AWS_*` variables or its role. They are looked for only once they are needed.
pub fn aws_credentials(region: &str) -> Result<AwsCredentialProvider, String> {
    install_tls_provider();
    // Only a bucket's client gives access to the chain of credentials. No bucket is ever asked.
    let retry = RetryConfig { max_retries: CREDENTIALS_RETRIES_MAX, ..RetryConfig::default() };
    let bucket = AmazonS3Builder::from_env().with_bucket_name("none").with_region(region).with_retry(retry);
    let bucket = bucket.build().map_err(|cause| format!("the AWS_* variables are wrong: {cause}"))?;
    Ok(bucket.credentials().clone())
}

pub(crate) struct Signer {
    region: String,
    credentials: AwsCredentialProvider,
}

impl Signer {
    pub fn new(settings: &AwsIam) -> Result<Self, String> {
        let region = settings.region.trim().to_lowercase();
        if region.is_empty() || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err("the AWS region must be a name such as eu-west-1".into());
        }
        Ok(Self { credentials: aws_credentials(&region)?, region })
    }

    pub async fn issue(&self) -> Result<Token, String> {
        let asked_at = Instant::now();
        let lacking = |cause: &str| {
            format!(
                "there are no AWS credentials for MSK: {cause}; give the node a role, or set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY"
            )
        };
        let found = timeout(CREDENTIALS_TIMEOUT, self.credentials.get_credential()).await;
        let credential = found.map_err(|_| lacking("their source does not answer"))?;
        let credential = credential.map_err(|cause| lacking(&cause.to_string()))?;
        #[expect(clippy::disallowed_methods, reason = "AWS checks the real time, and no simulation logs in")]
        let url = self.presign(&credential, SystemTime::now().into());
        Ok(Token::new(Secret::new(URL_SAFE_NO_PAD.encode(url)), asked_at, TOKEN_LIFETIME))
    }

    fn presign(&self, credential: &AwsCredential, now: DateTime<Utc>) -> String {
        let host = format!("kafka.{}.amazonaws.com", self.region);
        let (day, time) = (now.format("%Y%m%d").to_string(), now.format("%Y%m%dT%H%M%SZ").to_string());
        let scope_parts = [day.as_str(), &self.region, SERVICE, "aws4_request"];
        let scope = scope_parts.join("/");

        // The signature needs them in the order of their names.
        let parameters = [
            ("Action", Some(ACTION.to_owned())),
            ("X-Amz-Algorithm", Some(ALGORITHM.to_owned())),
            ("X-Amz-Credential", Some(format!("{}/{scope}", credential.key_id))),
            ("X-Amz-Date", Some(time.clone())),
            ("X-Amz-Expires", Some(SIGNATURE_LIFETIME.as_secs().to_string())),
            ("X-Amz-Security-Token", credential.token.clone()),
            ("X-Amz-SignedHeaders", Some("host".to_owned())),
        ];
        let pair =
            |(name, value): (&str, Option<String>)| Some(format!("{name}={}", utf8_percent_encode(&value?, ESCAPED)));
        let query = parameters.into_iter().filter_map(pair).collect::<Vec<_>>().join("&");

        let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{}", sha256(""));
        let statement = format!("{ALGORITHM}\n{time}\n{scope}\n{}", sha256(&request));
        let first_key = format!("AWS4{}", credential.secret_key).into_bytes();
        let key = scope_parts.iter().fold(first_key, |key, part| sign(&key, part));
        let signature = hex::encode(sign(&key, &statement));
        // MSK takes the client's name after the signature, which does not cover it.
        let agent = concat!("stoplog%2F", env!("CARGO_PKG_VERSION"));
        format!("https://{host}/?{query}&X-Amz-Signature={signature}&User-Agent={agent}")
    }
}

fn sha256(text: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, text.as_bytes()))
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
}
