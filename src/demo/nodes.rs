//! The demo's coordinators and workers: child processes of this same binary, on free loopback ports.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::output::failure::advised;

const COORDINATORS: [&str; 3] = ["c1", "c2", "c3"];
pub const WORKERS: [&str; 2] = ["w1", "w2"];

pub struct Nodes {
    pub directory: PathBuf,
    /// The coordinators'.
    pub addresses: Vec<String>,
    running: BTreeMap<&'static str, Child>,
}

impl Nodes {
    /// Writes the config files.
    pub fn new(directory: PathBuf) -> Result<Self> {
        // All are bound at once, so that they differ.
        let ports =
            COORDINATORS.iter().map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).collect::<Result<Vec<_>, _>>()?;
        let addresses = ports.iter().map(|port| Ok(port.local_addr()?.to_string())).collect::<Result<Vec<_>>>()?;
        let nodes = Self { directory, addresses, running: BTreeMap::new() };
        let mut needed = COORDINATORS.iter().chain(&WORKERS).map(|name| nodes.home(name)).chain([nodes.warehouse()]);
        if let Some(taken) = needed.find(|path| path.exists()) {
            return Err(advised(format!("{} exists already", taken.display()), "give --dir a new directory"));
        }
        for (name, address) in COORDINATORS.iter().zip(&nodes.addresses) {
            nodes.configure(name, json!({ "listen": address }))?;
        }
        for name in WORKERS {
            nodes.configure(name, json!({ "coordinators": nodes.addresses }))?;
        }
        Ok(nodes)
    }

    pub fn warehouse(&self) -> PathBuf {
        self.directory.join("warehouse")
    }

    fn home(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    fn configure(&self, name: &str, mut config: Value) -> Result<()> {
        let home = self.home(name);
        (config["name"], config["data_dir"]) = (name.into(), serde_json::to_value(home.join("data"))?);
        let text = toml::to_string(&config)?;
        let written = std::fs::create_dir(&home).and_then(|()| std::fs::write(home.join("config.toml"), text));
        written.with_context(|| format!("cannot write in {}", home.display()))
    }

    /// Starts every node that is not running.
    pub fn start(&mut self) -> Result<()> {
        for (role, names) in [("coordinator", &COORDINATORS[..]), ("worker", &WORKERS[..])] {
            for name in names {
                if !self.running.contains_key(name) {
                    self.running.insert(name, self.spawn(role, name).with_context(|| format!("cannot start {name}"))?);
                }
            }
        }
        Ok(())
    }

    fn spawn(&self, role: &str, name: &str) -> Result<Child> {
        let log = File::options().create(true).append(true).open(self.home(name).join("log"))?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args([role, "--config"]).arg(self.home(name).join("config.toml"));
        // These would override the config files, and could point a node at the user's real cluster.
        for (key, _) in std::env::vars_os() {
            if key.to_str().is_some_and(|key| key.starts_with("STOPLOG_") && key != "STOPLOG_LOG") {
                command.env_remove(key);
            }
        }
        Ok(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).kill_on_drop(true).spawn()?)
    }

    /// With SIGKILL, so that it cannot hand anything over.
    pub async fn kill(&mut self, name: &str) -> Result<()> {
        Ok(self.running.remove(name).with_context(|| format!("{name} is not running"))?.kill().await?)
    }

    pub async fn kill_all(&mut self) {
        for mut child in std::mem::take(&mut self.running).into_values() {
            // It fails only for a process that is gone.
            let _ = child.kill().await;
        }
    }

    /// Fails if a node has exited by itself.
    pub fn check(&mut self) -> Result<()> {
        for (name, child) in &mut self.running {
            if let Some(status) = child.try_wait()? {
                let log = std::fs::read_to_string(self.directory.join(name).join("log")).unwrap_or_default();
                let last = log.lines().rfind(|line| !line.starts_with("help:")).unwrap_or_default();
                bail!("{name} ended unasked, with {status}: {last}");
            }
        }
        Ok(())
    }
}
