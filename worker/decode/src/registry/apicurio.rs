//! Apicurio's own API, which alone knows the ids that its serializers put in headers.

use std::collections::HashSet;

use reqwest::{StatusCode, Url};
use serde::Deserialize;

use super::{Client, REFERENCES_MAX, Registered, too_many_references};
use crate::Pushed;
use crate::schema_id::SchemaId;

/// Where Apicurio serves Confluent's API, and its own.
const CONFLUENT_API: &str = "/apis/ccompat/";
const OWN_API: &str = "/apis/registry/v2";

/// Its names for what it does not have. Any other 404 is a wrong URL or a proxy.
const NOT_FOUND: [&str; 3] = ["ArtifactNotFoundException", "ContentNotFoundException", "VersionNotFoundException"];

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    name: String,
    group_id: Option<String>,
    artifact_id: String,
    version: String,
}

#[derive(Deserialize)]
struct ErrorBody {
    name: String,
}

pub struct Apicurio<'a> {
    client: &'a Client,
    url: Url,
    /// The schema that is wanted.
    id: SchemaId,
    seen: HashSet<Reference>,
    references: Vec<(String, String)>,
}

impl<'a> Apicurio<'a> {
    /// None if the registry's URL is not one of Apicurio's.
    pub fn behind(client: &'a Client, id: SchemaId) -> Option<Self> {
        let (prefix, _) = client.url.path().split_once(CONFLUENT_API)?;
        let mut url = client.url.clone();
        url.set_path(&format!("{prefix}{OWN_API}"));
        Some(Self { client, url, id, seen: HashSet::new(), references: Vec::new() })
    }

    /// `kind` is `globalIds` or `contentIds`.
    pub fn schema(mut self, kind: &str, number: u64) -> Result<Registered, Pushed> {
        let text = self.with_references(&["ids", kind, &number.to_string()])?;
        Ok(Registered { format: None, text, references: self.references })
    }

    /// The text at `path`, after noting all that it refers to.
    fn with_references(&mut self, path: &[&str]) -> Result<String, Pushed> {
        let lacking = || Pushed::Bad(format!("the schema registry has no schema {}, or not all its parts", self.id));
        let text = self.get(path)?.ok_or_else(lacking)?;
        let listed = self.get(&[path, &["references"]].concat())?.unwrap_or_default();
        for reference in serde_json::from_str::<Vec<Reference>>(&listed).unwrap_or_default() {
            if !self.seen.insert(reference.clone()) {
                continue;
            }
            if self.seen.len() > REFERENCES_MAX {
                return Err(too_many_references(self.id));
            }
            let Reference { name, group_id, artifact_id, version } = reference;
            let group = group_id.as_deref().unwrap_or("default");
            let text = self.with_references(&["groups", group, "artifacts", &artifact_id, "versions", &version])?;
            self.references.push((name, text));
        }
        Ok(text)
    }

    fn get(&self, path: &[&str]) -> Result<Option<String>, Pushed> {
        let answer = self.client.ask(&self.url, path, None, "*/*")?;
        let is_missing = || {
            serde_json::from_slice(&answer.body).is_ok_and(|error: ErrorBody| NOT_FOUND.contains(&error.name.as_str()))
        };
        match answer.status {
            StatusCode::OK => Ok(Some(String::from_utf8_lossy(&answer.body).into())),
            StatusCode::NOT_FOUND if is_missing() || path.ends_with(&["references"]) => Ok(None),
            _ => Err(self.client.refusal(&answer)),
        }
    }
}
