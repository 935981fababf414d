//! A blocking client for a Confluent schema registry.

mod apicurio;
mod http;

use std::collections::HashSet;

use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use stoplog_config::connection::Registry;

use self::apicurio::Apicurio;
use self::http::explain;
use crate::Pushed;
use crate::schema_id::{SchemaId, Side};

const ANSWER_BYTES_MAX: usize = 16 << 20;
const MEDIA_TYPES: &str = "application/vnd.schemaregistry.v1+json, application/json";

/// Schemas that one schema may refer to, directly or not.
const REFERENCES_MAX: usize = 200;

/// An id that is found in no other way is looked for in every context, unless there are more than this.
const CONTEXTS_MAX: usize = 32;

/// The registry's own codes for a missing subject, version and schema. Any other 404 is a wrong URL or a proxy.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

pub struct Client {
    http: reqwest::Client,
    url: Url,
    registry: Registry,
    /// The subject of the topic's values or keys. Without it, only the registry's default context is asked.
    pub subject: Option<String>,
}

type Query<'a> = Option<(&'a str, &'a str)>;

enum Reply<T> {
    Found(T),
    /// The registry itself says so.
    Missing,
    /// It does not allow the request, or does not know it.
    Refused(Pushed),
}

struct Response {
    /// The URL that was asked, for messages.
    place: String,
    status: StatusCode,
    body: Vec<u8>,
}

pub struct Registered {
    /// `AVRO`, `PROTOBUF` or `JSON`, if the registry says.
    pub format: Option<String>,
    pub text: String,
    /// Names and texts, each after those that it refers to.
    pub references: Vec<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaBody {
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

/// A subject that has a schema among its versions.
#[derive(Deserialize)]
struct Use {
    subject: String,
}

#[derive(Deserialize)]
struct ErrorBody {
    error_code: u32,
}

impl Client {
    pub fn new(registry: &Registry, subject: Option<String>) -> Result<Self, String> {
        let url = Url::parse(&registry.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the schema registry's `url` is not an http or https URL")?;
        let http = http::client(url.scheme() == "https", registry.ca.as_deref())?;
        Ok(Self { http, url, registry: registry.clone(), subject })
    }

    /// Fails with `Bad` only where the registry itself says that the schema does not exist.
    pub fn schema(&self, id: SchemaId) -> Result<Registered, Pushed> {
        match (id, Apicurio::behind(self, id)) {
            (SchemaId::Number(number), _) => self.numbered(number.into(), id),
            (SchemaId::Global(number), Some(apicurio)) => apicurio.schema("globalIds", number),
            (SchemaId::Content(number), Some(apicurio)) => apicurio.schema("contentIds", number),
            // Apicurio's serializers also work with registries that have only one kind of id.
            (SchemaId::Global(number) | SchemaId::Content(number), None) => self.numbered(number, id),
            (SchemaId::Guid(guid), _) => {
                let answer = self.get(&["schemas", "guids", &guid.to_string()], None)?;
                self.with_references(id, answer.ok_or_else(|| missing(id))?, "")
            }
        }
    }

    fn numbered(&self, number: u64, id: SchemaId) -> Result<Registered, Pushed> {
        let (answer, subject) = self.find(number)?;
        let has_references = answer.references.as_ref().is_some_and(|references| !references.is_empty());
        let context = match subject {
            Some(subject) if has_references => self.context_of(number, &subject)?,
            _ => String::new(),
        };
        self.with_references(id, answer, &context)
    }

    fn with_references(&self, id: SchemaId, answer: SchemaBody, context: &str) -> Result<Registered, Pushed> {
        let mut references = Vec::new();
        self.follow(id, answer.references, context, &mut HashSet::new(), &mut references)?;
        let format = answer.schema_type.unwrap_or_else(|| "AVRO".into());
        Ok(Registered { format: Some(format), text: answer.schema, references })
    }

    /// The schema, and the subject that it was found under.
    ///
    /// Each context numbers its schemas by itself, so the topic's subject comes first: the registry then looks in
    /// the context that has it. It is also what a registry with permissions by subject demands.
    fn find(&self, id: u64) -> Result<(SchemaBody, Option<String>), Pushed> {
        let path = ["schemas", "ids", &id.to_string()];
        let under = |subject: &str| self.get_optional::<SchemaBody>(&path, Some(("subject", subject)));
        let missing = || missing(id);
        let Some(subject) = &self.subject else { return Ok((self.get(&path, None)?.ok_or_else(missing)?, None)) };
        let refusal = match self.reply(&path, Some(("subject", subject)))? {
            Reply::Found(answer) => return Ok((answer, Some(subject.clone()))),
            Reply::Missing => None,
            Reply::Refused(refusal) => Some(refusal),
        };
        if let Some(answer) = self.get(&path, None)? {
            return Ok((answer, None));
        }
        // Subjects may be named after records. Then the id is taken only if just one context has it.
        let contexts: Vec<String> = self.get_optional(&["contexts"], None)?.unwrap_or_default();
        let mut found = Vec::new();
        if contexts.len() <= CONTEXTS_MAX {
            for context in contexts.iter().filter(|context| *context != ".") {
                let subject = format!(":{context}:");
                found.extend(under(&subject)?.map(|answer| (answer, Some(subject))));
            }
        }
        if found.len() > 1 {
            return Err(Pushed::Bad(format!(
                "several of the registry's contexts have a schema {id}; add `/contexts/.NAME` to its URL"
            )));
        }
        found.pop().ok_or_else(|| refusal.unwrap_or_else(missing))
    }

    /// The context of a schema that was found under `subject`, as a prefix like `:.sales:`. The default has none.
    fn context_of(&self, id: u64, subject: &str) -> Result<String, Pushed> {
        let path = ["schemas", "ids", &id.to_string(), "versions"];
        let uses: Vec<Use> = self.get_optional(&path, Some(("subject", subject)))?.unwrap_or_default();
        Ok(context_in(uses.first().map_or(subject, |first| &first.subject)).into())
    }

    /// A reference that names no context lies in that of the schema that has it.
    fn follow(
        &self,
        id: SchemaId,
        references: Option<Vec<Reference>>,
        context: &str,
        seen: &mut HashSet<Reference>,
        found: &mut Vec<(String, String)>,
    ) -> Result<(), Pushed> {
        for mut reference in references.into_iter().flatten() {
            if context_in(&reference.subject).is_empty() {
                reference.subject.insert_str(0, context);
            }
            if !seen.insert(reference.clone()) {
                continue;
            }
            if seen.len() > REFERENCES_MAX {
                return Err(too_many_references(id));
            }
            let Reference { name, subject, version } = reference;
            let path = ["subjects", &subject, "versions", &version.to_string()];
            let answer = match self.get(&path, None)? {
                None => self.get(&path, Some(("deleted", "true")))?,
                live => live,
            };
            let answer = answer.ok_or_else(|| {
                Pushed::Bad(format!("schema {id} refers to version {version} of `{subject}`, which the registry lacks"))
            })?;
            self.follow(id, answer.references, context_in(&subject), seen, found)?;
            found.push((name, answer.schema));
        }
        Ok(())
    }

    fn get(&self, path: &[&str], query: Query) -> Result<Option<SchemaBody>, Pushed> {
        match self.reply(path, query)? {
            Reply::Found(answer) => Ok(Some(answer)),
            Reply::Missing => Ok(None),
            Reply::Refused(refusal) => Err(refusal),
        }
    }

    /// For what not every registry offers, or allows.
    fn get_optional<T: DeserializeOwned>(&self, path: &[&str], query: Query) -> Result<Option<T>, Pushed> {
        Ok(match self.reply(path, query)? {
            Reply::Found(answer) => Some(answer),
            Reply::Missing | Reply::Refused(_) => None,
        })
    }

    /// Fails where asking again may get another reply.
    fn reply<T: DeserializeOwned>(&self, path: &[&str], query: Query) -> Result<Reply<T>, Pushed> {
        let response = self.ask(&self.url, path, query, MEDIA_TYPES)?;
        let (status, body) = (response.status, &response.body);
        let is_missing =
            serde_json::from_slice(body).is_ok_and(|error: ErrorBody| NOT_FOUND.contains(&error.error_code));
        let is_transient = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        match status {
            StatusCode::OK if let Ok(answer) = serde_json::from_slice(body) => Ok(Reply::Found(answer)),
            StatusCode::NOT_FOUND if is_missing => Ok(Reply::Missing),
            _ if is_transient && status != StatusCode::NOT_IMPLEMENTED => Err(self.refusal(&response)),
            _ => Ok(Reply::Refused(self.refusal(&response))),
        }
    }

    /// Says what is wrong with a response that is of no use.
    fn refusal(&self, Response { place, status, .. }: &Response) -> Pushed {
        let help = match *status {
            StatusCode::OK | StatusCode::NOT_FOUND => ", but not as a registry would; check the URL",
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.registry.token.is_some() => {
                "; check the connection's `token`"
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check the connection's `username` and `password`",
            _ => "",
        };
        Pushed::Unavailable(format!("the schema registry at {place}: it answered {status}{help}"))
    }

    fn ask(&self, base: &Url, path: &[&str], query: Query, accept: &str) -> Result<Response, Pushed> {
        let mut url = base.clone();
        url.set_query(None);
        if let Some((key, value)) = query {
            url.query_pairs_mut().append_pair(key, value);
        }
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let place = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let unavailable = |cause: String| Pushed::Unavailable(format!("the schema registry at {place}: {cause}"));
        // Look-ups are rare. With a runtime for each, a decoder owns none, and may be dropped anywhere.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| unavailable(cause.to_string()))?;
        let reply = runtime.block_on(self.request(url, accept));
        runtime.shutdown_background();
        let (status, body) = reply.map_err(unavailable)?;
        Ok(Response { place, status, body })
    }

    async fn request(&self, url: Url, accept: &str) -> Result<(StatusCode, Vec<u8>), String> {
        let mut request = self.http.get(url).header("accept", accept);
        if let Some(username) = &self.registry.username {
            request = request.basic_auth(username, self.registry.password.as_ref().map(|password| password.reveal()));
        }
        if let Some(token) = &self.registry.token {
            request = request.bearer_auth(token.reveal());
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

fn missing(id: impl std::fmt::Display) -> Pushed {
    Pushed::Bad(format!("the schema registry has no schema {id}"))
}

fn too_many_references(id: SchemaId) -> Pushed {
    Pushed::Bad(format!("schema {id} refers to more than {REFERENCES_MAX} others"))
}

/// Asks for the newest schema of a topic's values, or else for the first schema of all, and says whether there is one.
pub fn try_registry(registry: &Registry, topic: Option<&str>) -> Result<bool, String> {
    let subject = topic.map(|topic| Side::Value.subject(topic));
    let path = match &subject {
        Some(subject) => vec!["subjects", subject, "versions", "latest"],
        None => vec!["schemas", "ids", "1"],
    };
    match Client::new(registry, None)?.get(&path, None) {
        Ok(answer) => Ok(answer.is_some()),
        Err(Pushed::Unavailable(cause) | Pushed::Bad(cause)) => Err(cause),
        Err(_) => Err("the schema registry gave no schema".into()),
    }
}

/// The prefix of a subject like `:.sales:orders-value`, or nothing.
fn context_in(subject: &str) -> &str {
    let length = subject.strip_prefix(":.").and_then(|rest| rest.find(':')).map_or(0, |name| name + ":.:".len());
    &subject[..length]
}
