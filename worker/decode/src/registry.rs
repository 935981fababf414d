//! A blocking client for a Confluent schema registry.

use std::collections::HashSet;
use std::error::Error;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Certificate, StatusCode, Url};
use serde::Deserialize;
use stoplog_config::connection::Registry;

use crate::Pushed;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_BYTES_MAX: usize = 16 << 20;

/// Schemas that one schema may refer to, directly or not.
const REFERENCES_MAX: usize = 200;

/// The registry's own codes for a missing subject, version and schema. Any other 404 is a wrong URL or a proxy.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

pub struct Client {
    http: reqwest::Client,
    url: Url,
    registry: Registry,
}

pub struct Registered {
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub format: String,
    pub text: String,
    /// Names and texts, each after those that it refers to.
    pub references: Vec<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

impl Client {
    pub fn new(registry: &Registry) -> Result<Self, String> {
        let url = Url::parse(&registry.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the schema registry's `url` is not an http or https URL")?;
        let mut http = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .redirect(Policy::none())
            // A connection would not outlive the runtime of its request.
            .pool_max_idle_per_host(0);
        if let Some(path) = &registry.ca {
            let problem = |cause: &dyn Error| format!("the schema registry's `ca`, {}: {cause}", path.display());
            let pem = std::fs::read(path).map_err(|cause| problem(&cause))?;
            let authorities = Certificate::from_pem_bundle(&pem).map_err(|cause| problem(&cause))?;
            if authorities.is_empty() {
                return Err(format!("the schema registry's `ca`, {}, holds no PEM certificate", path.display()));
            }
            http = http.tls_certs_only(authorities);
        } else if url.scheme() == "http" {
            // The system's authorities need not even exist.
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|cause| format!("no client for the schema registry: {}", explain(&cause)))?;
        Ok(Self { http, url, registry: registry.clone() })
    }

    /// Fails with `Bad` only where the registry itself says that the schema does not exist.
    pub fn schema(&self, id: u32) -> Result<Registered, Pushed> {
        let answer = self.get(&["schemas", "ids", &id.to_string()], None)?;
        let answer = answer.ok_or_else(|| Pushed::Bad(format!("the schema registry has no schema {id}")))?;
        let mut references = Vec::new();
        self.follow(id, answer.references, &mut HashSet::new(), &mut references)?;
        Ok(Registered { format: answer.schema_type.unwrap_or_else(|| "AVRO".into()), text: answer.schema, references })
    }

    fn follow(
        &self,
        id: u32,
        references: Option<Vec<Reference>>,
        seen: &mut HashSet<Reference>,
        found: &mut Vec<(String, String)>,
    ) -> Result<(), Pushed> {
        for reference in references.into_iter().flatten() {
            if !seen.insert(reference.clone()) {
                continue;
            }
            if seen.len() > REFERENCES_MAX {
                return Err(Pushed::Bad(format!("schema {id} refers to more than {REFERENCES_MAX} others")));
            }
            let Reference { name, subject, version } = reference;
            let path = ["subjects", &subject, "versions", &version.to_string()];
            let answer = match self.get(&path, None)? {
                None => self.get(&path, Some("deleted=true"))?,
                live => live,
            };
            let answer = answer.ok_or_else(|| {
                Pushed::Bad(format!("schema {id} refers to version {version} of `{subject}`, which the registry lacks"))
            })?;
            self.follow(id, answer.references, seen, found)?;
            found.push((name, answer.schema));
        }
        Ok(())
    }

    fn get(&self, path: &[&str], query: Option<&str>) -> Result<Option<Answer>, Pushed> {
        let mut url = self.url.clone();
        url.set_query(query);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let place = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let unavailable = |cause: String| Pushed::Unavailable(format!("the schema registry at {place}: {cause}"));
        // Look-ups are rare. With a runtime for each, a decoder owns none, and may be dropped anywhere.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| unavailable(cause.to_string()))?;
        let reply = runtime.block_on(self.request(url));
        runtime.shutdown_background();
        let (status, body) = reply.map_err(unavailable)?;
        let missing =
            serde_json::from_slice(&body).is_ok_and(|refusal: Refusal| NOT_FOUND.contains(&refusal.error_code));
        let help = match status {
            StatusCode::OK if let Ok(answer) = serde_json::from_slice(&body) => return Ok(Some(answer)),
            StatusCode::NOT_FOUND if missing => return Ok(None),
            StatusCode::OK | StatusCode::NOT_FOUND => ", but not as a registry would; check the URL",
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check the connection's `username` and `password`",
            _ => "",
        };
        Err(unavailable(format!("it answered {status}{help}")))
    }

    async fn request(&self, url: Url) -> Result<(StatusCode, Vec<u8>), String> {
        let mut request =
            self.http.get(url).header("accept", "application/vnd.schemaregistry.v1+json, application/json");
        if let Some(username) = &self.registry.username {
            request = request.basic_auth(username, self.registry.password.as_ref().map(|password| password.reveal()));
        }
        let failed = |cause: reqwest::Error| explain(&cause.without_url());
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > ANSWER_BYTES_MAX {
                return Err(format!("its answer is longer than {} MiB", ANSWER_BYTES_MAX >> 20));
            }
        }
        Ok((response.status(), body))
    }
}

/// reqwest's own message says only that a request failed.
fn explain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
