//! `stoplog doctor`: tries each thing that a node or a spec depends on, from where it runs, and says what to mend.

mod catalog;
mod cluster;
mod coordinators;
mod disk;
mod kafka;
mod report;
mod warehouse;

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;
use stoplog_model::Period;

use self::coordinators::Coordinators;
use self::report::{Check, Finding, Limit, Outcome};
use crate::commands::api::Options;
use crate::input::spec_file;
use crate::output::{self, counted};
use crate::serve::{NodeFile, NodeKind};

/// Try each thing that a node or a spec depends on, and say what to mend
///
/// Run it where the node runs, as its user and in its environment. It changes nothing, except that it writes and deletes
/// empty files in the data directory and the warehouse.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog doctor --config worker.toml
  stoplog doctor edits.toml --config worker.toml
  stoplog doctor --config coordinator.toml --warehouse s3://lake/stoplog")]
pub struct Args {
    /// A spec whose brokers, topics, ACLs, registry and catalog to try, or - for standard input
    spec: Option<PathBuf>,
    /// The config file of a worker, a coordinator or `standalone`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The warehouse to try, before there is a cluster [default: the cluster's]
    #[arg(long, value_name = "URL")]
    warehouse: Option<String>,
    /// How long each try may take
    #[arg(long, value_name = "PERIOD", default_value = "15s")]
    timeout: Period,
}

impl Args {
    pub async fn run(self, options: &Options) -> Result<()> {
        let findings = self.examine(options).await;
        let failures = findings.iter().filter(|finding| finding.outcome == Outcome::Failed).count();
        if options.json {
            output::json(&json!({ "ok": failures == 0, "checks": findings }))?;
        } else {
            output::print(&report::describe(&findings))?;
        }
        if failures > 0 {
            bail!("{} failed", counted(failures as u64, "check"));
        }
        Ok(())
    }

    async fn examine(&self, options: &Options) -> Vec<Finding> {
        let (limit, mut findings) = (Limit(self.timeout.0), Vec::new());
        let check = Check::of("config", self.config.as_deref().map_or("the environment".into(), spec_file::place));
        let node = match NodeFile::load(self.config.as_deref()).await {
            Ok(node) => node,
            // Every other check would go by settings that no node can have.
            Err(error) => return vec![check.failed(format!("{error:#}"), "mend that; no node starts with it")],
        };
        if let Some(node) = &node {
            findings.push(check.ok(kind_of(node)));
            findings.push(disk::data_directory(&node.data_dir, limit).await);
        }
        let spec = self.spec.as_deref().and_then(|path| {
            let (check, spec) = (Check::of("spec", spec_file::place(path)), spec_file::spec(path));
            findings.push(match &spec {
                Ok(spec) => check.ok(format!("a valid spec for {}", spec.name)),
                Err(error) => check.failed(error.root_cause(), "mend that; `stoplog apply` would refuse it"),
            });
            spec.ok()
        });
        let (of_cluster, of_kafka, of_catalogs) = tokio::join!(
            self.examine_cluster(node.as_ref(), options, limit),
            kafka::examine(node.as_ref(), spec.as_ref(), limit),
            catalog::examine(node.as_ref(), spec.as_ref(), limit),
        );
        findings.into_iter().chain(of_cluster).chain(of_kafka).chain(of_catalogs).collect()
    }

    /// The coordinators, what they say of the cluster, and its warehouse.
    async fn examine_cluster(&self, node: Option<&NodeFile>, options: &Options, limit: Limit) -> Vec<Finding> {
        let is_all_there_is = node.is_none() && self.spec.is_none() && self.warehouse.is_none();
        let (mut findings, reached) = match Coordinators::new(node, options, is_all_there_is, limit) {
            Ok(coordinators) => coordinators.examine().await,
            Err(finding) => (vec![finding], None),
        };
        let planned = self.warehouse.as_ref().or(node.and_then(|node| node.warehouse.as_ref()));
        let is_worker = node.is_some_and(|node| node.kind == NodeKind::Worker);
        findings.extend(warehouse::examine(planned, reached.as_ref(), is_worker, limit).await);
        findings
    }
}

fn kind_of(node: &NodeFile) -> String {
    match node.kind {
        NodeKind::Coordinator => format!("valid for the coordinator {}", node.name),
        NodeKind::Worker => format!("valid for the worker {}", node.name),
        NodeKind::Standalone => "valid for `stoplog standalone`".into(),
    }
}
