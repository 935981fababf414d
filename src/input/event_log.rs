//! Finds the event log that `--from` names.

use std::path::Path;

use anyhow::Result;
use stoplog_audit::{Log, existing_warehouse};

use super::lines::Lines;
use super::spec_file::place;
use crate::commands::api::Api;

/// A warehouse's archive, an export, or without `from` the cluster's own log.
pub fn open(from: Option<&str>, api: &Api) -> Result<Log> {
    Ok(match from {
        None => Log::Cluster(api.client.clone()),
        Some(url) if url.contains("://") || Path::new(url).is_dir() => Log::Archive(existing_warehouse(url)?),
        Some(file) => {
            let file = Path::new(file);
            Log::Export { place: place(file), lines: Some(Box::new(Lines::open(file)?)) }
        }
    })
}
