//! A cluster's events, a page at a time.

use anyhow::{Context, Result, ensure};
use serde_json::value::RawValue;
use stoplog_client::{Call, Client, THROUGH};
use stoplog_model::Seq;
use stoplog_model::api::{ClusterStatus, EventQuery};
use stoplog_model::format::export;

const PAGE_EVENTS: usize = 5_000;
const LONG_POLL_MILLIS: u64 = 5_000;

pub struct Pages {
    client: Client,
    query: EventQuery,
    /// The last event to give. Without one, the pages wait for new events and never end.
    pub last: Option<Seq>,
}

impl Pages {
    /// The events that have been committed by now.
    pub async fn to_head(client: &Client, query: EventQuery) -> Result<Self> {
        let cluster: ClusterStatus = client.send(Call::get(&["cluster"])).await?.json()?;
        Ok(Self::new(client, query, Some(cluster.head.seq)))
    }

    pub fn new(client: &Client, query: EventQuery, last: Option<Seq>) -> Self {
        Self { client: client.clone(), query, last }
    }

    /// The next events that match as export lines, which may be none. After an error it may be called again.
    pub async fn next(&mut self) -> Result<Option<Vec<String>>> {
        let (query, after) = (&self.query, self.query.after.unwrap_or(0));
        if self.last.is_some_and(|last| after >= last) {
            return Ok(None);
        }
        let call = Call::get(&["events"])
            .query("after", Some(after))
            .query("limit", Some(PAGE_EVENTS))
            .query("supervisor", query.supervisor.as_ref())
            .query("task", query.task)
            .query("type", query.kind.as_ref())
            .query("since", query.since)
            .query("wait", self.last.is_none().then_some(LONG_POLL_MILLIS));
        let reply = self.client.send(call).await?;
        let events: Vec<Box<RawValue>> = reply.json()?;
        let through = reply.header(THROUGH).and_then(|seq| seq.parse().ok());
        let through: Seq = through.with_context(|| format!("the answer lacks its `{THROUGH}` header"))?;
        ensure!(through > after || self.last.is_none(), "the cluster gives no event after {after}");
        self.query.after = Some(through.max(after));
        let mut lines: Vec<String> = events.into_iter().map(|event| Box::<str>::from(event).into()).collect();
        let is_past_last =
            |line: &mut String| self.last.zip(export::head_of(line).ok()).is_some_and(|(last, head)| head.seq > last);
        while lines.pop_if(is_past_last).is_some() {}
        Ok(Some(lines))
    }
}
