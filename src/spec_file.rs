//! Reads specs and connections from the files that people write.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result};
use serde_json::Value;
use stoplog_model::spec::Spec;
use stoplog_model::{document, text};

pub const STDIN: &str = "-";

pub fn place(path: &Path) -> String {
    if path == STDIN { "standard input".into() } else { path.display().to_string() }
}

fn parse(path: &Path) -> Result<Value> {
    let mut bytes = Vec::new();
    if path == STDIN {
        std::io::stdin().read_to_end(&mut bytes)?;
    } else {
        bytes = std::fs::read(path)?;
    }
    text::decode(&bytes).and_then(|text| document::parse(&text)).map_err(Error::msg)
}

/// Reads a spec, and checks all that can be checked with no network.
pub fn spec(path: &Path) -> Result<Spec> {
    let read = || -> Result<Spec> {
        let spec = Spec::from_document(parse(path)?).map_err(Error::msg)?;
        stoplog_decode::check(&spec).map_err(Error::msg)?;
        Ok(spec)
    };
    read().with_context(|| place(path))
}
