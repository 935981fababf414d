//! Seals new events into the warehouse's archive, and trims this node's copy of what is there.

use std::ops::ControlFlow;

use stoplog_model::{Code, Head, Refusal};
use tokio::time::sleep;
use tracing::{info, warn};

use crate::Node;
use crate::node::warehouse_unavailable;

const CHUNK_EVENTS_MAX: usize = 20_000;

pub(super) async fn keep(node: &Node) {
    let mut archived = None;
    loop {
        let error = catch_up(node, &mut archived).await.err().map(|refusal| refusal.message);
        match (std::mem::replace(&mut node.board().archive_error, error.clone()), &error) {
            (None, Some(error)) => warn!(error, "cannot archive events; trying on"),
            (Some(_), None) => info!("archiving events again"),
            _ => {}
        }
        sleep(node.config.archive_every.0.min(if error.is_some() {
            super::RETRY_AFTER * 4
        } else {
            std::time::Duration::MAX
        }))
        .await;
    }
}

/// `archived` is the archive's head, or None where that has to be found out.
async fn catch_up(node: &Node, archived: &mut Option<Head>) -> Result<(), Refusal> {
    let (archive, head) = (&node.store()?.archive, node.history.state().head.seq);
    loop {
        let known = match archived.take() {
            Some(known) => known,
            None => check_ours(node, archive.head().await.map_err(warehouse_unavailable)?).await?,
        };
        node.board().archived = known.seq;
        node.history.trim(known.seq).map_err(|error| Code::Internal.because(error.to_string()))?;
        let mut chunk = Vec::new();
        let collect = |record| {
            chunk.push(record);
            if chunk.len() < CHUNK_EVENTS_MAX { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        node.scan(known.seq, head, collect).await?;
        let Some(last) = chunk.last() else {
            *archived = Some(known);
            return Ok(());
        };
        // Where a chunk starts there already, a former leader was first.
        *archived = archive.append(&chunk).await.map_err(warehouse_unavailable)?.then(|| last.head());
    }
}

/// Nothing is trimmed or deleted on the strength of an archive that another cluster has carried on.
async fn check_ours(node: &Node, archived: Head) -> Result<Head, Refusal> {
    let state = node.current().await?;
    let local = node.history.events(archived.seq).map_err(|error| Code::Internal.because(error.to_string()))?;
    let ours = archived == state.head || local.first().is_some_and(|next| next.check_follows(archived).is_ok());
    ours.then_some(archived).ok_or_else(|| {
        Code::WrongCluster.because(format!(
            "the warehouse's archive ends at event {}, which this cluster's history does not go on from: chunks were \
             removed, or another cluster writes to this warehouse",
            archived.seq
        ))
    })
}
