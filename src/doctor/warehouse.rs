//! Whether this machine can use the warehouse, and sees the same one as the leader.

use std::path::Path;

use stoplog_host::Host;
use stoplog_model::Code;
use stoplog_model::protocol::probe_path;
use stoplog_warehouse::{Error, Warehouse};

use super::cluster::{Reached, hello};
use super::disk;
use super::report::{Check, Finding, Limit, Outcome};
use crate::process::host::System;

const SHARE_IT: &str = "mount one shared directory at that path on every node, or give every node the same endpoint";

/// `planned` comes first. It may be the cluster's own, or one that no cluster has yet.
pub async fn examine(
    planned: Option<&String>,
    cluster: Option<&Reached>,
    is_worker: bool,
    limit: Limit,
) -> Vec<Finding> {
    let Some(given) = planned.or(cluster.map(|cluster| &cluster.warehouse)) else {
        let help = "name it with --warehouse, or run this again once a coordinator answers";
        return vec![Check::of("warehouse", "unknown").skipped("no cluster has said where it is", help)];
    };
    let url = match Warehouse::normalize(given) {
        Ok(url) => url,
        Err(error) => return vec![Check::of("warehouse", "its URL").failed(error, "mend the URL")],
    };
    let (check, cluster) = (Check::of("warehouse", &url), cluster.filter(|cluster| cluster.warehouse == url));
    let warehouse = match open(url.clone(), limit).await {
        Ok(Some(warehouse)) => warehouse,
        Ok(None) if cluster.is_some() => return vec![check.failed("there is no such directory here", SHARE_IT)],
        Ok(None) => {
            return vec![match disk::try_writing(Path::new(&url), limit).await {
                Ok(detail) => check.ok(detail),
                Err(cause) => check.failed(cause, access(&url)),
            }];
        }
        Err(cause) => return vec![check.failed(cause, access(&url))],
    };

    let name = probe_name();
    let mut findings = vec![try_files(check.clone(), &warehouse, &name, limit).await];
    let is_usable = findings[0].outcome == Outcome::Ok;
    if let Some(cluster) = cluster.filter(|_| is_usable) {
        findings.push(ask_leader(check.clone(), cluster, &name, limit).await);
    }
    if let Err(cause) = limit.attempt(warehouse.delete(&[probe_path(&name)])).await
        && is_usable
    {
        let outcome = if is_worker { Outcome::Warning } else { Outcome::Failed };
        findings.push(check.ends(
            outcome,
            cause,
            "allow deleting there; a coordinator needs that, and a worker does not",
        ));
    }
    findings
}

/// None for a directory that does not exist, which opening would create.
async fn open(url: String, limit: Limit) -> Result<Option<Warehouse>, String> {
    let open = move || {
        let exists = url.contains("://") || Path::new(&url).exists();
        exists.then(|| Warehouse::open(&url)).transpose().map_err(|error| error.to_string())
    };
    limit.blocking(open).await
}

pub fn probe_name() -> String {
    format!("{:016x}", System.random())
}

/// Leaves the probe file there.
async fn try_files(check: Check, warehouse: &Warehouse, name: &str, limit: Limit) -> Finding {
    let path = probe_path(name);
    let tries = async {
        warehouse.create(&path, <_>::default()).await?;
        warehouse.get(&path).await?;
        warehouse.list(name, None).await?;
        warehouse.check_not_overwritten(&path).await
    };
    match limit.on(tries).await {
        Ok(Ok(())) => check.ok("it can be written, read and listed, and honours conditional creates"),
        Ok(Err(error)) => check.failed(&error, help(&error, warehouse.url())),
        Err(silence) => check.failed(silence, way_there(warehouse.url())),
    }
}

async fn ask_leader(check: Check, cluster: &Reached, name: &str, limit: Limit) -> Finding {
    let Some(client) = &cluster.as_node else {
        let detail = "only a node's token may ask whether the leader sees the same place";
        return check.skipped(detail, "give --config FILE with a node's config file");
    };
    match hello(client, Some(name.into()), limit).await {
        Ok(_) => check.ok("it is the same place for the leader"),
        Err(error) if error.code() == Some(Code::WrongCluster) => check.failed(error, SHARE_IT),
        Err(error) => check.failed(error, "the leader was there a moment ago; run this again"),
    }
}

pub fn help(error: &Error, url: &str) -> String {
    let text = error.to_string();
    if error.is_bucket_missing() {
        "create the bucket or container, or mend its name".into()
    } else if text.contains("RequestTimeTooSkewed") {
        "set this machine's clock right".into()
    } else if text.contains("ignores conditional puts") {
        "use a store that supports conditional puts, and reach it through no proxy that drops their header".into()
    } else if error.is_denied() || text.contains("the token service") {
        access(url)
    } else {
        way_there(url)
    }
}

/// The variables for a store's credentials and for its address; none for a directory.
fn variables(url: &str) -> Option<(&'static str, &'static str)> {
    match url.split_once("://")?.0 {
        "file" => None,
        "gs" => Some(("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_BASE_URL")),
        "s3" | "s3a" | "s3n" => Some(("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL, AWS_REGION")),
        _ => Some(("AZURE_STORAGE_ACCOUNT_KEY or another Azure login", "AZURE_STORAGE_ENDPOINT")),
    }
}

fn access(url: &str) -> String {
    match variables(url) {
        Some((credentials, _)) => format!("check {credentials}, and that the login may write, read and list there"),
        None => "make it a directory that the node's user may write".into(),
    }
}

pub fn way_there(url: &str) -> String {
    match variables(url) {
        Some((_, address)) => format!("check {address} and the network to the store"),
        None => "check that its disk is mounted, writable and not full".into(),
    }
}
