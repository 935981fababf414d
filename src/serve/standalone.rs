//! One coordinator and one worker in one process.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use stoplog_config::Secret;
use stoplog_config::trust::{Role, Token};
use stoplog_coordinator::{Config as Coordinator, InProcess};
use stoplog_host::Host;
use stoplog_warehouse::Warehouse;
use stoplog_worker::Config as Worker;
use tracing::{error, info};

use super::config::{Settings, keys_of};
use super::{environment, exit_signal, new_worker, start_coordinator};
use crate::process::host::System;

const SLOTS: u32 = 32;

/// Run one coordinator and one worker in one process, with no `cluster init`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog standalone
  stoplog standalone --data-dir /var/lib/stoplog --warehouse s3://lake/stoplog")]
pub struct Standalone {
    /// Where to keep the log [default: stoplog-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where to serve the API and the console [default: 127.0.0.1:7411]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// A directory, or an s3://, gs:// or abfss:// URL, for the tables [default: `warehouse` in the data directory]
    #[arg(long, value_name = "URL")]
    warehouse: Option<String>,
    /// A file with any of a coordinator's and a worker's keys, and `warehouse`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) fn keys() -> Vec<&'static str> {
    [keys_of::<Coordinator>(), keys_of::<Worker>(), &["warehouse"]].concat()
}

/// The coordinator's settings, the worker's, and the warehouse.
pub(super) fn split(mut settings: Settings) -> Result<(Coordinator, Worker, Option<String>)> {
    let (of_coordinator, of_worker) = (keys_of::<Coordinator>(), keys_of::<Worker>());
    for (key, default) in [("name", json!("standalone")), ("data_dir", json!("stoplog-data")), ("slots", json!(SLOTS))]
    {
        settings.keys.entry(key).or_insert(default);
    }
    settings.keys.insert("coordinators".into(), json!(["this process"]));
    let warehouse = match settings.keys.remove("warehouse") {
        Some(Value::String(url)) => Some(Warehouse::normalize(&url)?),
        Some(_) => bail!("warehouse: expected a directory or a bucket's URL, in quotes"),
        None => None,
    };
    let only = |these: &[&'static str], not: &[&str]| {
        these.iter().copied().filter(|key| !not.contains(key)).collect::<Vec<_>>()
    };
    let coordinator = settings.read(&only(of_worker, of_coordinator), Coordinator::validate)?;
    let worker = settings.read(&only(of_coordinator, of_worker), Worker::validate)?;
    Ok((coordinator, worker, warehouse))
}

impl Standalone {
    fn configs(self) -> Result<(Coordinator, Worker, Option<String>)> {
        let mut settings = Settings::load(self.config.as_deref(), &keys(), environment())?;
        let flags =
            [("data_dir", json!(self.data_dir)), ("listen", json!(self.listen)), ("warehouse", json!(self.warehouse))];
        settings
            .keys
            .extend(flags.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value)));
        let (mut coordinator, mut worker, warehouse) = split(settings)?;
        coordinator.standalone = true;
        if !coordinator.tokens.0.is_empty() {
            let secret = Secret::new(format!("{:016x}{:016x}", System.random(), System.random()));
            coordinator.tokens.0.insert("~standalone".into(), Token { role: Role::Worker, secret: secret.clone() });
            worker.token = Some(secret);
        }
        Ok((coordinator, worker, warehouse))
    }

    pub async fn run(self) -> Result<()> {
        let exit = exit_signal()?;
        let (coordinator, worker, warehouse) = self.configs()?;
        let beside = coordinator.data_dir.join("warehouse").to_string_lossy().into_owned();
        let (node, listener) = start_coordinator(coordinator).await?;
        match node.found_alone(warehouse.as_ref().unwrap_or(&beside)).await {
            // It goes on listening, so that the restore which the message asks for can be run.
            Err(refusal) if refusal.code == stoplog_model::Code::AlreadyInitialized => error!("{refusal}"),
            founded => founded.context("cannot create the cluster")?,
        }
        if let Some((asked, used)) = warehouse.zip(node.warehouse_url()).filter(|(asked, used)| asked != used) {
            bail!("this data directory's tables are in the warehouse {used}, and cannot move to {asked}");
        }
        info!(url = listener.url()?, warehouse = node.warehouse_url(), "listening");
        let router = stoplog_coordinator::router(node.clone());
        let worker = new_worker(worker, Arc::new(InProcess(router.clone())))?;
        let server = listener.serve(router)?;
        tokio::select! {
            failure = node.failure() => return Err(failure),
            worked = worker.run(exit) => worked?,
        }
        node.stop().await;
        server.stop().await
    }
}
