//! Directories on this machine. None is created, since it would belong to whoever runs the check.

use std::io::Write;
use std::path::Path;

use super::report::{Check, Finding, Limit};

pub async fn data_directory(path: &Path, limit: Limit) -> Finding {
    let check = Check::of("disk", path.display());
    match try_writing(path, limit).await {
        Ok(detail) => check.ok(detail),
        Err(cause) => check.failed(cause, "set `data_dir` to a directory that the node's user may write, with room"),
    }
}

/// Writes a file in the directory, or where it would have to be created.
pub async fn try_writing(path: &Path, limit: Limit) -> Result<&'static str, String> {
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    let write = move || {
        let nearest = path.ancestors().find(|directory| directory.exists()).unwrap_or(&path);
        let written = tempfile::tempfile_in(nearest).and_then(|mut file| {
            file.write_all(b"probe")?;
            file.sync_all()
        });
        written.map_err(|error| format!("cannot write in {}: {error}", nearest.display()))?;
        Ok(if nearest == path { "it can be written" } else { "it does not exist yet, and can be created" })
    };
    limit.blocking(write).await
}
