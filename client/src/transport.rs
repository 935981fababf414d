//! Carries one request to one address.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use stoplog_config::trust::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

#[async_trait]
pub trait Transport: Send + Sync {
    /// An error says why there is no answer. The request may have been carried out all the same.
    async fn send(&self, address: &str, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String>;
}

/// HTTP, or HTTPS where TLS is configured.
pub struct Http {
    client: reqwest::Client,
    scheme: &'static str,
}

impl Http {
    pub fn new(tls: Option<&Tls>) -> Result<Self, String> {
        // Nodes talk to each other directly, whatever proxy the environment names for other traffic.
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        match tls.map(|tls| &tls.ca) {
            Some(Some(file)) => {
                let problem = |cause: String| format!("cannot read the authorities in {}: {cause}", file.display());
                let pem = std::fs::read(file).map_err(|cause| problem(cause.to_string()))?;
                let pem = stoplog_config::text::decode(&pem).map_err(problem)?;
                let authorities = reqwest::Certificate::from_pem_bundle(pem.as_bytes())
                    .map_err(|cause| problem(root_cause(&cause)))?;
                if authorities.is_empty() {
                    return Err(problem("it holds no PEM certificate".into()));
                }
                builder = builder.tls_certs_only(authorities);
            }
            Some(None) => {}
            // Loading the system's authorities takes longer than most commands do.
            None => builder = builder.tls_certs_only([]),
        }
        let client = builder.build().map_err(|cause| format!("cannot set up TLS: {}", root_cause(&cause)))?;
        Ok(Self { client, scheme: if tls.is_some() { "https" } else { "http" } })
    }
}

#[async_trait]
impl Transport for Http {
    async fn send(&self, address: &str, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String> {
        let (parts, body) = request.into_parts();
        let base = if address.contains("://") { address.into() } else { format!("{}://{address}", self.scheme) };
        let url = format!("{}{}", base.trim_end_matches('/'), parts.uri);
        let sent = self.client.request(parts.method, url).headers(parts.headers).body(body).send().await;
        let answer = sent.map_err(|cause| root_cause(&cause))?;
        let (status, headers) = (answer.status(), answer.headers().clone());
        let mut response = http::Response::new(answer.bytes().await.map_err(|cause| root_cause(&cause))?);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default()
}
