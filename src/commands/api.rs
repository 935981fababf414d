//! The cluster as a command sees it: where it is, and how its answers are shown.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Error, Result};
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Command};
use serde::de::DeserializeOwned;
use stoplog_client::{Call, Client, Http, Reply};
use stoplog_config::Secret;
use stoplog_config::trust::Tls;

use crate::output::{self, Page};
use crate::process::host::System;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// Coordinators to ask, separated by commas; any one that lives will do
    #[arg(long, global = true, env = "STOPLOG_SERVER", value_name = "ADDR", default_value = "127.0.0.1:7411")]
    #[arg(value_delimiter = ',', value_parser = Address, hide_env_values = true)]
    pub server: Vec<String>,
    /// Use TLS, and trust the authorities in this PEM file; an https:// server alone trusts the system's
    #[arg(long, global = true, env = "STOPLOG_CA", value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// Print what the API returns
    #[arg(long, global = true)]
    pub json: bool,
}

/// Reads `host:port`, or a URL. Clap's own message would repeat the value, with any password in it.
#[derive(Clone)]
pub struct Address;

impl TypedValueParser for Address {
    type Value = String;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, value: &OsStr) -> Result<String, clap::Error> {
        let text = value.to_str().unwrap_or_default().trim().trim_end_matches('/');
        let known_scheme = text.split_once("://").is_none_or(|(scheme, _)| matches!(scheme, "http" | "https"));
        if text.is_empty() || !known_scheme || text.contains(['@', ' ']) {
            let place = arg.map_or("ADDR".into(), Arg::to_string);
            let advice = "write it as host:port or https://host:port; a token goes in STOPLOG_TOKEN";
            let problem = format!("invalid value for '{place}': {advice}");
            return Err(command.clone().error(ErrorKind::ValueValidation, problem));
        }
        Ok(text.into())
    }
}

pub fn token_from_environment() -> Option<Secret> {
    std::env::var("STOPLOG_TOKEN").ok().filter(|token| !token.trim().is_empty()).map(Secret::new)
}

#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub json: bool,
    pub has_token: bool,
    /// The PEM file of the authorities that it trusts in place of the system's.
    pub ca: Option<PathBuf>,
    tls: bool,
}

impl Api {
    pub fn new(options: &Options) -> Result<Self> {
        Self::at(options.server.clone(), options)
    }

    /// As `options` say, but of other servers.
    pub fn at(servers: Vec<String>, options: &Options) -> Result<Self> {
        let secure = options.ca.is_some() || servers.iter().any(|server| server.starts_with("https://"));
        let tls = secure.then(|| Tls { ca: options.ca.clone(), ..Tls::default() });
        let token = token_from_environment();
        Ok(Self { json: options.json, ..Self::over(servers, tls, token)? })
    }

    pub fn over(servers: Vec<String>, tls: Option<Tls>, token: Option<Secret>) -> Result<Self> {
        let transport = Arc::new(Http::new(tls.as_ref()).map_err(Error::msg)?);
        let has_token = token.is_some();
        let client = Client::new(transport, Arc::new(System), servers, token);
        Ok(Self { client, json: false, has_token, tls: tls.is_some(), ca: tls.and_then(|tls| tls.ca) })
    }

    /// The URL of the server that answered last.
    pub fn url(&self) -> String {
        match self.client.preferred() {
            url if url.contains("://") => url.into(),
            address => format!("{}://{address}", if self.tls { "https" } else { "http" }),
        }
    }

    pub async fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        Ok(self.client.send(call).await?.json()?)
    }

    /// Makes the call, and prints its answer.
    pub async fn show<T: DeserializeOwned>(&self, call: Call, describe: impl FnOnce(T) -> Page) -> Result<()> {
        self.print(&self.client.send(call).await?, describe)
    }

    /// Prints the answer as it came with `--json`, and otherwise as `describe` puts it.
    pub fn print<T: DeserializeOwned>(&self, reply: &Reply, describe: impl FnOnce(T) -> Page) -> Result<()> {
        let answer = reply.json()?;
        if self.json {
            output::write(&[reply.0.body().trim_ascii_end(), b"\n"].concat())
        } else {
            output::print(&describe(answer))
        }
    }
}
