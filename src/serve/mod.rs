//! The three commands that run nodes.

mod config;
mod host_names;
mod listener;
mod node_file;
mod standalone;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::routing::get;
use stoplog_client::{Http, Transport};
use stoplog_config::trust::{Role, Tls};
use stoplog_coordinator::{Node, authenticate, unauthenticated};
use stoplog_kafka::Brokers;
use stoplog_log::Rocks;
use stoplog_warehouse::Warehouse;
use stoplog_worker::Threads;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::config::{Settings, keys_of};
use self::host_names::HostNames;
use self::listener::Listener;
pub use self::node_file::{NodeFile, NodeKind};
pub use self::standalone::Standalone;
use crate::process::host::System;

/// Run a coordinator: one member of the Raft group that holds the log
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  stoplog coordinator --config coordinator.toml

  # coordinator.toml
  name = \"c1\"
  listen = \"127.0.0.1:7411\"
  data_dir = \"data/c1\"

Any key can come from the environment, as in STOPLOG_DATA_DIR or STOPLOG_TLS__CERT.")]
pub struct Coordinator {
    /// Its config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Run a worker, which reads Kafka and writes Parquet
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  stoplog worker --config worker.toml

  # worker.toml
  name = \"w1\"
  coordinators = [\"127.0.0.1:7411\"]
  data_dir = \"data/w1\"

Any key can come from the environment, as in STOPLOG_SLOTS or STOPLOG_TLS__CA.")]
pub struct Worker {
    /// Its config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(variable, value)| Some((variable.into_string().ok()?, value.into_string().ok()?)))
}

/// Cancelled by SIGTERM or SIGINT.
fn exit_signal() -> Result<CancellationToken> {
    let exit = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, exit) = (signal(kind)?, exit.clone());
        tokio::spawn(async move { signals.recv().await.inspect(|()| exit.cancel()) });
    }
    Ok(exit)
}

fn transport(tls: Option<&Tls>) -> Result<Arc<dyn Transport>> {
    Ok(Arc::new(Http::new(tls).map_err(|problem| anyhow!("tls: {problem}"))?))
}

/// Takes the port first, so that a second start fails before it touches the data directory.
async fn start_coordinator(mut config: stoplog_coordinator::Config) -> Result<(Arc<Node>, Listener)> {
    let names = HostNames::of([&config.listen].into_iter().chain(&config.advertise).chain(&config.host_names));
    let listener = Listener::bind(&config.listen, &config.tokens, config.tls.as_ref(), config.insecure, names).await?;
    if config.listen.ends_with(":0") {
        config.listen = listener.address()?.to_string();
    }
    let disk = Rocks::open(&config.data_dir.join("log")).with_context(|| {
        format!(
            "cannot open the data directory {}: another coordinator is using it, or the disk is full or corrupt",
            config.data_dir.display()
        )
    })?;
    let parts = stoplog_coordinator::Parts {
        host: Arc::new(System),
        disk: Arc::new(disk),
        transport: transport(config.tls.as_ref())?,
        kafka: Arc::new(Brokers::default()),
        open_warehouse: Arc::new(Warehouse::open),
        catalogs: stoplog_catalog::Parts::real(Arc::new(System)),
    };
    Ok((Node::start(config, parts).await?, listener))
}

fn new_worker(config: stoplog_worker::Config, transport: Arc<dyn Transport>) -> Result<stoplog_worker::Worker> {
    let parts = stoplog_worker::Parts {
        host: Arc::new(System),
        transport,
        kafka: Arc::new(Brokers::default()),
        runner: Arc::new(Threads::at_most(config.threads_max())),
        open_warehouse: Arc::new(Warehouse::open),
        catalogs: stoplog_catalog::Parts::real(Arc::new(System)),
    };
    stoplog_worker::Worker::new(config, parts)
}

fn validate_coordinator(config: &stoplog_coordinator::Config) -> Result<(), String> {
    config.validate()?;
    if !config.tokens.0.is_empty() && config.tokens.for_node().is_none() {
        return Err("tokens: one needs `role = \"node\"`, or no worker or peer could call".into());
    }
    Ok(())
}

impl Coordinator {
    pub async fn run(self) -> Result<()> {
        let exit = exit_signal()?;
        let settings = Settings::load(self.config.as_deref(), keys_of::<stoplog_coordinator::Config>(), environment())?;
        let config = settings.read(&[], validate_coordinator)?;
        let name = config.name.clone();
        let (node, listener) = start_coordinator(config).await?;
        info!(coordinator = name, url = listener.url()?, "listening");
        if node.cluster().is_none() {
            info!("in no cluster yet; waiting for `stoplog cluster init`, `restore` or `add`");
        }
        let server = listener.serve(stoplog_coordinator::router(node.clone()))?;
        if let Some(failure) = exit.run_until_cancelled(node.failure()).await {
            return Err(failure);
        }
        node.stop().await;
        server.stop().await
    }
}

impl Worker {
    pub async fn run(self) -> Result<()> {
        let exit = exit_signal()?;
        let settings = Settings::load(self.config.as_deref(), keys_of::<stoplog_worker::Config>(), environment())?;
        let config = settings.read(&[], stoplog_worker::Config::validate)?;
        let worker = new_worker(config.clone(), transport(config.tls.as_ref())?)?;
        if let Some(address) = &config.listen {
            let names = HostNames::of([address].into_iter().chain(&config.host_names));
            let listener = Listener::bind(address, &config.tokens, config.tls.as_ref(), config.insecure, names).await?;
            let (metrics, tokens) = (worker.metrics(), config.tokens);
            let scrape = async move |headers: HeaderMap| match authenticate(&tokens, &headers, Role::Read) {
                Ok(_) => metrics.render().into_response(),
                Err(refusal) => unauthenticated(refusal),
            };
            listener.serve(Router::new().route("/metrics", get(scrape)).route("/health", get(async || "ok")))?;
        }
        worker.run(exit).await
    }
}
