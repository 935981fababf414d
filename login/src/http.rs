//! HTTP clients for services that are sent a secret.

use std::path::Path;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder};

/// The start of a client for `url`. It trusts `ca` in place of the system's authorities, and has no timeouts yet.
pub fn http_client(url: &str, ca: Option<&Path>) -> Result<ClientBuilder, String> {
    install_tls_provider();
    // A redirect could take the secret elsewhere.
    let client = Client::builder().redirect(Policy::none());
    Ok(match ca {
        Some(path) => client.tls_certs_only(authorities(path)?),
        // The system's authorities need not even exist.
        None if url.trim().to_lowercase().starts_with("http://") => client.tls_certs_only([]),
        None => client,
    })
}

fn authorities(path: &Path) -> Result<Vec<Certificate>, String> {
    let problem = |cause: &dyn std::error::Error| format!("the `ca` file {}: {cause}", path.display());
    let pem = std::fs::read(path).map_err(|cause| problem(&cause))?;
    let authorities = Certificate::from_pem_bundle(&pem).map_err(|cause| problem(&cause))?;
    if authorities.is_empty() {
        return Err(format!("the `ca` file {} holds no PEM certificate", path.display()));
    }
    Ok(authorities)
}

pub(crate) fn install_tls_provider() {
    // This fails only when the process has a provider already.
    #[allow(deprecated, reason = "the other provider needs aws-lc to be built")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
