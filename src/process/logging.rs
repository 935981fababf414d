//! Logs, which go to standard error.

use std::io::{IsTerminal, stderr};

use anyhow::{Result, anyhow};
use tracing_subscriber::EnvFilter;

/// These libraries log each failed attempt. Stoplog says once what that means.
const QUIET: &str = "openraft=off,librdkafka=off,rdkafka=off,rustls_platform_verifier=off,object_store=warn";

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The form of log lines
    #[arg(long, global = true, env = "STOPLOG_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    #[arg(ignore_case = true)]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn start(options: &Options) -> Result<()> {
    // Of two directives for one target the later wins, so STOPLOG_LOG can wake a quiet library by naming it.
    let asked = std::env::var("STOPLOG_LOG").unwrap_or_default();
    let filter = EnvFilter::builder()
        .parse(format!("info,{QUIET},{asked}"))
        .map_err(|cause| anyhow!("STOPLOG_LOG: `{asked}` is not a filter like `debug` or `openraft=info`: {cause}"))?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).log_internal_errors(false);
    match options.log_format {
        Format::Text => logs.with_ansi(stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init(),
        Format::Json => logs.json().flatten_event(true).init(),
    }
    Ok(())
}
