//! `stoplog wait`: blocks until a table has caught up, through failovers.

use std::time::Duration;

use anyhow::Result;
use stoplog_client::{Call, Reply};
use stoplog_host::Host;
use stoplog_model::api::{SupervisorState, SupervisorStatus, TopicStatus};
use stoplog_model::spec::Spec;
use stoplog_model::{Period, Time};
use tokio::time::{Instant, sleep, timeout};

use crate::commands::api::Api;
use crate::commands::status;
use crate::commands::topics::Named;
use crate::output::failure::advised;
use crate::output::{Page, count, counted, note};
use crate::process::host::System;

const POLL_EVERY: Duration = Duration::from_millis(200);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_NOTE_AFTER: Duration = Duration::from_secs(1);
const NOTE_EVERY: Duration = Duration::from_secs(5);

/// Time for one look, so that `--timeout 0s` is a check.
const TIMEOUT_MIN: Duration = Duration::from_secs(1);

/// `complete_through` trails `completed`, but not for this long.
const SETTLED_AFTER: Duration = Duration::from_secs(10);

/// Wait until a table has caught up with its topic
///
/// Without --through, a spec that has `stop` is waited on until it is completed, and any other until its table has
/// everything that was in Kafka when this command began. The exit status is 1 when the supervisor halts or the time
/// runs out.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog wait edits
  stoplog wait edits --through 2026-03-31T04:00:00Z --timeout 15m && ./hourly-report")]
pub struct Args {
    #[command(flatten)]
    named: Named,
    /// Wait for everything that was committed in Kafka before this time
    #[arg(long, value_name = "TIME")]
    through: Option<Time>,
    /// Give up after this long, like 60s; by default, never
    #[arg(long, value_name = "PERIOD")]
    timeout: Option<Period>,
}

impl Args {
    pub async fn run(self, api: &Api) -> Result<()> {
        let mut watch = Watch::new(api, &self.named, "an answer from the cluster");
        let limit = self.timeout.map_or(Duration::MAX, |period| period.0.max(TIMEOUT_MIN));
        let Ok(reply) = timeout(limit, self.wait(&mut watch)).await else {
            let help = format!("see `stoplog status {}`", self.named);
            return Err(advised(
                format!("{}: timed out after {} {}", self.named, Period(limit), watch.waiting_for()),
                help,
            ));
        };
        api.print(&reply?, |status: SupervisorStatus| {
            let reached = match status.complete_through {
                Some(time) if status.state != SupervisorState::Completed => format!("complete through {time}"),
                _ => status.state.to_string(),
            };
            Page::of(format!("{}: {reached}, with {}", status.name, counted(status.rows, "row")))
        })
    }

    async fn wait(&self, watch: &mut Watch<'_>) -> Result<Reply> {
        let name = &self.named;
        let first = watch.ask(name.get(&["spec"])).await?;
        let stops = first.json::<Spec>()?.source.stop.is_some();
        let through = self.through.or_else(|| (!stops).then(|| cluster_time(&first)));
        watch.goal = through.map_or("`completed`".into(), |time| format!("everything before {time}"));
        let mut moved = (None, Instant::now());
        let outlook = |status: &SupervisorStatus| {
            let completed = status.state == SupervisorState::Completed;
            if !completed || moved.0 != status.complete_through {
                moved = (status.complete_through, Instant::now());
            }
            if through.map_or(completed, |time| status.complete_through >= Some(time)) {
                Ok(Outlook::Done)
            } else if status.state == SupervisorState::Halted || status.topics.iter().any(is_halted) {
                Err(advised(format!("{name} is {}", status::condition(status)), format!("see `stoplog status {name}`")))
            } else if moved.1.elapsed() > SETTLED_AFTER {
                Err(advised(format!("{name} has completed short of that time"), "move or remove `source.stop`"))
            } else {
                Ok(Outlook::Waiting)
            }
        };
        watch.until(outlook).await
    }
}

fn is_halted(topic: &TopicStatus) -> bool {
    topic.matches && topic.state == SupervisorState::Halted
}

/// A time that is not before `reply` by the cluster's clock. HTTP dates are rounded down to the second.
fn cluster_time(reply: &Reply) -> Time {
    let date = reply.header("date").and_then(|date| chrono::DateTime::parse_from_rfc2822(date).ok());
    date.map_or_else(|| System.now(), |date| Time(date.timestamp_millis()) + Duration::from_secs(1))
}

pub enum Outlook {
    Done,
    Waiting,
}

/// Polls a supervisor, and says now and then what it is waiting on.
pub struct Watch<'a> {
    api: &'a Api,
    name: &'a Named,
    goal: String,
    obstacle: Option<String>,
    next_note: Instant,
}

impl<'a> Watch<'a> {
    pub fn new(api: &'a Api, name: &'a Named, goal: &str) -> Self {
        Self { api, name, goal: goal.into(), obstacle: None, next_note: Instant::now() + FIRST_NOTE_AFTER }
    }

    /// The first status that `outlook` is content with.
    pub async fn until(&mut self, mut outlook: impl FnMut(&SupervisorStatus) -> Result<Outlook>) -> Result<Reply> {
        loop {
            let reply = self.ask(self.name.get(&[])).await?;
            let status = reply.json()?;
            match outlook(&status)? {
                Outlook::Done => return Ok(reply),
                Outlook::Waiting => self.held_up(obstacle(&status)).await,
            }
        }
    }

    async fn ask(&mut self, call: Call) -> Result<Reply> {
        loop {
            match self.api.client.send(call.clone().timeout(ATTEMPT_TIMEOUT).patience(Duration::ZERO)).await {
                Err(error) if error.is_passing() => self.held_up(error.to_string()).await,
                answer => return Ok(answer?),
            }
        }
    }

    async fn held_up(&mut self, obstacle: String) {
        let earlier = self.obstacle.replace(obstacle);
        if Instant::now() >= self.next_note {
            note(format!("{}: {}", self.name, self.waiting_for()));
            let unchanged = earlier == self.obstacle;
            self.next_note = Instant::now() + NOTE_EVERY * if unchanged { 3 } else { 1 };
        }
        sleep(POLL_EVERY).await;
    }

    fn waiting_for(&self) -> String {
        let obstacle = self.obstacle.as_ref().map(|obstacle| format!(": {obstacle}"));
        format!("waiting for {}{}", self.goal, obstacle.unwrap_or_default())
    }
}

fn obstacle(status: &SupervisorStatus) -> String {
    let owed: u64 = status.backfills.iter().map(|backfill| backfill.remaining).sum();
    let facts = [
        Some(status::condition(status)),
        status.lag.map(|lag| format!("lag {}", count(lag))),
        (owed > 0).then(|| format!("{} owed to a backfill", counted(owed, "offset"))),
        status::waits(status).map(|waits| format!("held up by {waits}")),
        status.complete_through.map(|time| format!("complete through {time}")),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
