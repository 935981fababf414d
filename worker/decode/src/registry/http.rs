//! HTTP clients for registries. Tasks share them, since each holds the authorities that it trusts.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// By the PEM text of its authorities, so that a new task takes up a changed file. None stands for the system's.
static CLIENTS: Mutex<BTreeMap<Option<Vec<u8>>, Client>> = Mutex::new(BTreeMap::new());

/// `ca` is a file of authorities to trust in place of the system's.
pub fn client(is_https: bool, ca: Option<&Path>) -> Result<Client, String> {
    let problem = |cause: &str| format!("the schema registry's `ca`, {}{cause}", ca.unwrap_or(Path::new("")).display());
    let pem = match ca {
        Some(path) => Some(std::fs::read(path).map_err(|cause| problem(&format!(": {cause}")))?),
        // The system's authorities need not even exist.
        None => (!is_https).then(Vec::new),
    };
    let authorities = pem.as_deref().map(Certificate::from_pem_bundle).transpose();
    let authorities = authorities.map_err(|cause| problem(&format!(": {cause}")))?;
    if ca.is_some() && authorities.as_ref().is_some_and(Vec::is_empty) {
        return Err(problem(", holds no PEM certificate"));
    }
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(client) = clients.get(&pem) {
        return Ok(client.clone());
    }
    let client =
        build(authorities).map_err(|cause| format!("no client for the schema registry: {}", explain(&cause)))?;
    clients.insert(pem, client.clone());
    Ok(client)
}

fn build(authorities: Option<Vec<Certificate>>) -> reqwest::Result<Client> {
    let builder = Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(REQUEST_TIMEOUT)
        .redirect(Policy::none())
        // A connection would not outlive the runtime of its request.
        .pool_max_idle_per_host(0);
    match authorities {
        Some(authorities) => builder.tls_certs_only(authorities).build(),
        None => builder.build(),
    }
}

/// reqwest's own message says only that a request failed.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
