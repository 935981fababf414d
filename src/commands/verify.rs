//! `stoplog verify`: checks the log against itself, the files against the log, and the rows against Kafka.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use stoplog_audit::Fault;
use stoplog_audit::verify::{Checks, Verified, verify};
use stoplog_catalog::{Catalogs, Parts};
use stoplog_client::Call;
use stoplog_model::Head;
use stoplog_model::api::Verification;

use super::api::Api;
use crate::input::event_log;
use crate::input::node_config::NodeConfig;
use crate::output::progress::ON_STANDARD_ERROR;
use crate::output::{self, Page, note};
use crate::process::host::System;

/// Check that the log is unaltered, and that every offset is accounted for exactly once
///
/// It checks the hash chain; that published spans, owed spans and gaps tile each partition; and that each file has
/// its checksum and holds the records that were published, none of them twice. It stops at the first fault, with
/// exit status 1.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog verify
  stoplog verify edits --against-kafka --record
  stoplog verify --from events.jsonl.gz --log-only --anchor \"$(cat last-month.anchor)\"")]
pub struct Args {
    /// Check only this supervisor's spans and files
    name: Option<String>,
    /// Only this one of its topics
    #[arg(long, value_name = "TOPIC", requires = "name")]
    topic: Option<String>,
    /// Read an export of `events --json` (- for standard input) or a warehouse's archive, and no cluster
    #[arg(long, value_name = "EXPORT|WAREHOUSE")]
    from: Option<String>,
    /// Read the topics again, and compare their records with the rows
    #[arg(long)]
    against_kafka: bool,
    /// Require this hash of this event, as an earlier `verify` printed it; may be repeated
    #[arg(long, value_name = "SEQ:HASH", value_parser = anchor)]
    anchor: Vec<Head>,
    /// Store the verdict in the cluster's log
    #[arg(long)]
    record: bool,
    /// Read the files from here, and not from where the log says
    #[arg(long, value_name = "URL")]
    warehouse: Option<String>,
    /// Leave the files unchecked
    #[arg(long, conflicts_with_all = ["against_kafka", "warehouse"])]
    log_only: bool,
    /// A node's config file, for its named connections and catalogs, and its `hash_key`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn anchor(text: &str) -> Result<Head, String> {
    let parts =
        text.trim().split_once(':').and_then(|(seq, hash)| Some((seq.parse().ok().filter(|seq| *seq > 0)?, hash)));
    let (seq, hash) = parts.ok_or("write it as SEQ:HASH, the first event being 1")?;
    Ok(Head { seq, hash: hash.parse()? })
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    verdict: Verification,
    findings: Vec<String>,
    /// The supervisors that could not be checked in full, each with the cause.
    unchecked: Vec<String>,
}

impl Args {
    pub async fn run(self, api: &Api) -> Result<()> {
        let log = event_log::open(self.from.as_deref(), api)?;
        let NodeConfig { connections, catalogs, hash_key } = NodeConfig::read(self.config.as_deref())?;
        let checks = Checks {
            supervisor: self.name,
            topic: self.topic,
            anchors: self.anchor,
            files: !self.log_only,
            against_kafka: self.against_kafka,
            warehouse: self.warehouse,
            connections,
            catalogs: Catalogs::new(catalogs, Parts::real(Arc::new(System))),
            hash_key,
        };
        let Verified { head, findings, fault, unchecked } = verify(log, &checks, ON_STANDARD_ERROR).await?;
        let verdict = Verification { head, scope: checks.scope(), fault: fault.as_ref().map(Fault::to_string) };
        let recording = Call::post(&["verifications"]).json(&verdict);
        if api.json {
            output::json(&Report { verdict, findings, unchecked: unchecked.clone() })?;
        } else {
            let mut page = Page::default();
            for finding in &findings {
                page.line(finding);
            }
            if fault.is_none() && unchecked.is_empty() {
                page.line(format!("No fault. To anchor a later check here: {}:{}", head.seq, head.hash));
            }
            output::print(&page)?;
        }
        if fault.is_none() && !unchecked.is_empty() {
            bail!("could not check {}", unchecked.join("; nor "));
        }
        let recorded = match self.record {
            true => api.client.send(recording).await.map(|_| note("the verdict is recorded")),
            false => Ok(()),
        };
        match (fault, recorded.context("cannot record the verdict")) {
            (None, recorded) => recorded,
            (Some(fault), recorded) => {
                recorded.unwrap_or_else(|error| note(format!("warning: {error:#}")));
                Err(fault.into())
            }
        }
    }
}
