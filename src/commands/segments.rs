//! `stoplog segments`: a table's files.

use anyhow::Result;
use stoplog_model::api::SegmentStatus;

use crate::commands::api::Api;
use crate::commands::topics::Named;
use crate::output::{Page, count, size};

/// List a table's Parquet files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stoplog segments edits --json | jq -r '.[].path'")]
pub struct Segments {
    #[command(flatten)]
    named: Named,
}

impl Segments {
    pub async fn run(self, api: &Api) -> Result<()> {
        let row =
            |segment: SegmentStatus| [segment.seq.to_string(), count(segment.rows), size(segment.bytes), segment.path];
        let describe = |segments: Vec<_>| {
            let none = format!("{} has published no rows.", self.named);
            Page::listing(&["EVENT", "ROWS", "SIZE", "PATH"], segments.into_iter().map(row), none)
        };
        api.show(self.named.get(&["segments"]), describe).await
    }
}
