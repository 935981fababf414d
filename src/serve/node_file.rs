//! What a config file would make of a node, found out without starting one.

use std::path::{Path, PathBuf};

use anyhow::Result;
use stoplog_config::Secret;
use stoplog_config::catalog::Catalogs;
use stoplog_config::connection::Connections;
use stoplog_config::trust::{Tls, Tokens};
use stoplog_coordinator::Config as Coordinator;
use stoplog_worker::Config as Worker;

use super::config::{Settings, keys_of};
use super::{environment, listener, standalone, validate_coordinator};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeKind {
    Coordinator,
    Worker,
    Standalone,
}

pub struct NodeFile {
    pub kind: NodeKind,
    pub name: String,
    pub data_dir: PathBuf,
    /// A worker's coordinators, or else the node's own address.
    pub servers: Vec<String>,
    /// What it presents to other nodes.
    pub token: Option<Secret>,
    pub tokens: Tokens,
    pub tls: Option<Tls>,
    pub connections: Connections,
    pub catalogs: Catalogs,
    /// Only `standalone` has one in its config.
    pub warehouse: Option<String>,
}

impl NodeFile {
    /// Fails as the node's start would. None if neither a file nor the environment has any setting.
    pub async fn load(file: Option<&Path>) -> Result<Option<Self>> {
        // In a shell, that is more likely the operator's token than the node's.
        let variables = || environment().filter(|(variable, _)| variable != "STOPLOG_TOKEN");
        let load = |keys: &[&str]| Settings::load(file, keys, variables());
        let settings = load(&standalone::keys())?;
        if file.is_none() && settings.keys.is_empty() {
            return Ok(None);
        }
        let has = |key: &str| settings.keys.contains_key(key);
        let is_for_coordinator = |key: &&str| keys_of::<Coordinator>().contains(key);
        let has_other_keys = standalone::keys().iter().any(|key| has(key) && !is_for_coordinator(key));
        Ok(Some(if has("coordinators") {
            Self::of_worker(load(keys_of::<Worker>())?.read(&[], Worker::validate)?).await?
        } else if has("name") && has("data_dir") && !has_other_keys {
            Self::of_coordinator(settings.read(&[], validate_coordinator)?).await?
        } else {
            let (coordinator, _, warehouse) = standalone::split(settings)?;
            Self { kind: NodeKind::Standalone, warehouse, ..Self::of_coordinator(coordinator).await? }
        }))
    }

    async fn of_worker(config: Worker) -> Result<Self> {
        if let Some(address) = &config.listen {
            listener::check(address, &config.tokens, config.tls.as_ref(), config.insecure).await?;
        }
        let Worker { name, coordinators, data_dir, token, tokens, tls, connections, catalogs, .. } = config;
        let token = token.or(tokens.for_worker().cloned());
        let kind = NodeKind::Worker;
        Ok(Self {
            kind,
            name,
            data_dir,
            servers: coordinators,
            token,
            tokens,
            tls,
            connections,
            catalogs,
            warehouse: None,
        })
    }

    async fn of_coordinator(config: Coordinator) -> Result<Self> {
        listener::check(&config.listen, &config.tokens, config.tls.as_ref(), config.insecure).await?;
        let address = config.address().replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:");
        let token = config.node_token().cloned();
        let Coordinator { name, data_dir, tokens, tls, connections, catalogs, .. } = config;
        let kind = NodeKind::Coordinator;
        Ok(Self {
            kind,
            name,
            data_dir,
            servers: vec![address],
            token,
            tokens,
            tls,
            connections,
            catalogs,
            warehouse: None,
        })
    }
}
