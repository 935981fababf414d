//! Reads specs from the files that people write.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow};
use serde_json::Value;
use stoplog_config::{document, text};
use stoplog_model::spec::Spec;

use crate::output::failure::InSpec;
use crate::output::{counted, note};

pub const STDIN: &str = "-";

pub fn place(path: &Path) -> String {
    if path == STDIN { "standard input".into() } else { path.display().to_string() }
}

pub(super) fn parse(path: &Path) -> Result<Value> {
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
        let mut document = parse(path)?;
        if stoplog_druid::is_druid(&document) {
            let translation = stoplog_druid::translate(document).map_err(|refusals| untranslatable(path, &refusals))?;
            translation.warnings.iter().for_each(|warning| note(format!("warning: {}: {warning}", place(path))));
            document = translation.document;
        }
        let spec = Spec::from_document(document).map_err(Error::msg)?;
        stoplog_decode::check(&spec).map_err(Error::msg)?;
        Ok(spec)
    };
    read().with_context(|| InSpec(place(path)))
}

fn untranslatable(path: &Path, refusals: &[String]) -> Error {
    refusals.iter().for_each(|refusal| note(format!("error: {}: {refusal}", place(path))));
    anyhow!("this Druid spec has {} that cannot be translated", counted(refusals.len() as u64, "setting"))
}
