//! Tokens and TLS files, as a node's config gives them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::Secret;

const SECRET_BYTES_MIN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Read,
    Admin,
    /// A coordinator's. It speaks Raft, and so can rewrite the log.
    Node,
    Worker,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Role {
    /// An admin may also read. A node's token opens only the routes between nodes, and a worker's only its own.
    pub fn allows(self, needed: Role) -> bool {
        self == needed || matches!((self, needed), (Role::Admin, Role::Read) | (Role::Node, Role::Worker))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub role: Role,
    pub secret: Secret,
}

/// Tokens by name. Events record the name.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Tokens(pub BTreeMap<String, Token>);

impl Tokens {
    /// Compares hashes, so that the time it takes says nothing about a secret.
    pub fn find(&self, presented: &str) -> Option<(&str, Role)> {
        let presented = digest(&SHA256, presented.as_ref());
        let mut tokens = self.0.iter();
        let (name, token) = tokens
            .find(|(_, token)| digest(&SHA256, token.secret.reveal().as_bytes()).as_ref() == presented.as_ref())?;
        Some((name, token.role))
    }

    /// The first token with the `node` role, which a node presents unless its config names another.
    pub fn for_node(&self) -> Option<&Secret> {
        self.first_with(Role::Node)
    }

    /// What a worker presents unless its config names another: the first `worker` token, or else the first `node` one.
    pub fn for_worker(&self) -> Option<&Secret> {
        self.first_with(Role::Worker).or(self.for_node())
    }

    fn first_with(&self, role: Role) -> Option<&Secret> {
        self.0.values().find(|token| token.role == role).map(|token| &token.secret)
    }

    pub fn validate(&self) -> Result<(), String> {
        for (name, token) in &self.0 {
            let secret = token.secret.reveal();
            if secret.len() < SECRET_BYTES_MIN || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!(
                    "tokens.{name}.secret: needs {SECRET_BYTES_MIN} or more ASCII characters, and no space"
                ));
            }
            if let Some((first, _)) = self.find(secret).filter(|(first, _)| first != name) {
                return Err(format!("tokens.{name}.secret: it is the same as that of `{first}`"));
            }
        }
        Ok(())
    }
}

/// PEM files.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The certificate chain and key that this node serves with.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// The authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
}
