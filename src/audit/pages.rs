//! A cluster's events, a page at a time.

use anyhow::{Context, Error, Result, ensure};
use serde_json::Value;
use stoplog_client::{Call, THROUGH};
use stoplog_model::api::{ClusterStatus, EventQuery};
use stoplog_model::{Record, Seq};

use crate::api::Api;

const PAGE_EVENTS: usize = 5_000;
const LONG_POLL_MILLIS: u64 = 5_000;

pub struct Pages {
    api: Api,
    query: EventQuery,
    /// The last event to give. Without one, the pages wait for new events and never end.
    pub last: Option<Seq>,
}

impl Pages {
    /// The events that have been committed by now.
    pub async fn to_head(api: &Api, query: EventQuery) -> Result<Self> {
        let cluster: ClusterStatus = api.ask(Call::get(&["cluster"])).await?;
        Ok(Self::new(api, query, Some(cluster.head.seq)))
    }

    pub fn new(api: &Api, query: EventQuery, last: Option<Seq>) -> Self {
        Self { api: api.clone(), query, last }
    }

    /// The next events that match, which may be none. After an error it may be called again.
    pub async fn next(&mut self) -> Result<Option<Vec<Value>>> {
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
        let reply = self.api.client.send(call).await?;
        let mut events: Vec<Value> = reply.json()?;
        let through = reply.header(THROUGH).and_then(|seq| seq.parse().ok());
        let through: Seq = through.with_context(|| format!("the answer lacks its `{THROUGH}` header"))?;
        ensure!(through > after || self.last.is_none(), "the cluster gives no event after {after}");
        self.query.after = Some(through.max(after));
        events.retain(|event| self.last.is_none() || event["seq"].as_u64() <= self.last);
        Ok(Some(events))
    }

    pub async fn next_records(&mut self) -> Result<Option<Vec<Record>>> {
        let read = |events: Vec<Value>| events.iter().map(Record::from_json).collect::<Result<_, _>>();
        self.next().await?.map(read).transpose().map_err(Error::msg)
    }
}
