//! The leader's duties for a source: it looks at the topic, plans the reading, and shows the cursor to lag tools.

use std::sync::Arc;
use std::time::Duration;

use stoplog_model::command::{Command, SourceCommand};
use stoplog_model::observation::Observation;
use stoplog_model::protocol::Wait;
use stoplog_model::spec::Position;
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{Offsets, Time};
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use super::consumer_group::ConsumerGroup;
use super::paced;
use super::supervised::Supervised;
use crate::decider::Decider;
use crate::topics::{Extras, Topics};

const PLAN_EVERY: Duration = Duration::from_millis(100);

/// Between publishing intervals, so that lag and `complete_through` stay fresh.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const SHOW_EVERY: Duration = Duration::from_secs(1);
const RECORD_TIMES_EVERY: Duration = Duration::from_secs(5);

/// A broker can briefly report less than it has. For longer than this, the records are gone.
const TRUNCATED_AFTER: Duration = Duration::from_secs(10);

/// Tasks that keep missing their offsets are followed by a look, and so by new tasks, ever later.
const MISSED_BACKOFF_FIRST: Duration = Duration::from_millis(250);
const MISSED_BACKOFF_MAX: Duration = Duration::from_secs(30);

/// Refuses a look that nothing should be decided on.
fn check(supervisor: &Supervisor, seen: &Observation) -> Result<(), String> {
    if seen.is_recreated(supervisor) {
        return Ok(());
    }
    let (spec, source) = (&supervisor.spec.source, &supervisor.source);
    if source.epoch == 0 {
        seen.check_start(&spec.topic, &spec.start)?;
    }
    let stops = match &spec.stop {
        Some(Position::Offsets(stops)) if source.stop.is_none() => stops,
        _ => &Offsets::new(),
    };
    if let Some(partition) = stops.keys().chain(source.cursor.keys()).find(|partition| !seen.has_partition(**partition))
    {
        return Err(format!("the topic {} has no partition {partition}", spec.topic));
    }
    match shortfall(supervisor, seen) {
        Some(shortfall) => Err(format!("{shortfall}; waiting for the broker to catch up")),
        None => Ok(()),
    }
}

/// Names a partition that ends below its cursor.
fn shortfall(supervisor: &Supervisor, seen: &Observation) -> Option<String> {
    supervisor.source.cursor.iter().filter(|_| !seen.is_recreated(supervisor)).find_map(|(partition, cursor)| {
        let end = Some(seen.partitions.get(partition)?.high).filter(|end| end < cursor)?;
        Some(format!("partition {partition} ends at offset {end}, below the cursor, {cursor}"))
    })
}

pub(super) struct SourceDuties {
    pub supervised: Supervised,
    pub decider: Decider,
    pub topics: Arc<Topics>,
    pub max_backfills: usize,
}

impl SourceDuties {
    pub async fn run(self) {
        futures::join!(self.plan(), self.observe(), self.show_progress());
    }

    async fn plan(&self) {
        let mut news = self.supervised.news.subscribe();
        loop {
            news.mark_unchanged();
            let (state, _) = self.supervised.state().await;
            let observation = self.supervised.with_soft_state(|soft| soft.seen.clone());
            let plan = SourceCommand::Plan { observation, max_backfills: self.max_backfills };
            self.decider.act(Command::Source(self.supervised.name.clone(), plan)).await;
            let _ = timeout(paced(&state, PLAN_EVERY), news.changed()).await;
        }
    }

    async fn observe(&self) {
        let mut short_since = None;
        let mut missed_backoff = Duration::ZERO;
        loop {
            let (state, supervisor) = self.supervised.state().await;
            let seen = self.topics.look(&supervisor, state.head.seq, Extras::default()).await;
            let shortfall = seen.as_ref().ok().and_then(|seen| shortfall(&supervisor, seen));
            self.record(&supervisor, seen.and_then(|seen| check(&supervisor, &seen).map(|()| seen)));
            self.halt_if_truncated(&supervisor, shortfall, &mut short_since).await;
            self.await_next_look(&state, &supervisor).await;

            let (_, current) = self.supervised.state().await;
            if current.source.cursor != supervisor.source.cursor
                || current.subject() != supervisor.subject()
                || !supervisor.is_active()
            {
                missed_backoff = Duration::ZERO;
            } else if current.source.look_after > state.head.seq {
                sleep(missed_backoff).await;
                missed_backoff = (missed_backoff * 2).clamp(MISSED_BACKOFF_FIRST, MISSED_BACKOFF_MAX);
            }
        }
    }

    /// Until the next publishing interval at most. `state` is what the last look was taken for.
    async fn await_next_look(&self, state: &State, supervisor: &Supervisor) {
        let mut news = self.supervised.news.subscribe();
        let asked = self.supervised.with_soft_state(|soft| soft.look.clone());
        let now = self.topics.host.now();
        let until_tick = (supervisor.tick_of(now) + supervisor.spec.tasks.publish_every.0).since(now);
        let outdated = async {
            loop {
                let (_, current) = self.supervised.state().await;
                let is_outdated =
                    current.subject() != supervisor.subject() || current.source.look_after > state.head.seq;
                if is_outdated || news.changed().await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            () = outdated => {}
            () = asked.notified() => {}
            () = sleep(until_tick.min(paced(state, LOOK_EVERY))) => {}
        }
    }

    /// `short_since` is the leader's uptime at the first of the looks in a row that had a shortfall.
    async fn halt_if_truncated(
        &self,
        supervisor: &Supervisor,
        shortfall: Option<String>,
        short_since: &mut Option<Duration>,
    ) {
        let Some(error) = shortfall else { return *short_since = None };
        let uptime = self.supervised.uptime();
        if uptime - *short_since.get_or_insert(uptime) >= TRUNCATED_AFTER {
            let truncated = SourceCommand::NoteTruncated { subject: supervisor.subject(), error };
            self.decider.act(Command::Source(self.supervised.name.clone(), truncated)).await;
        }
    }

    fn record(&self, supervisor: &Supervisor, seen: Result<Observation, String>) {
        let is_news =
            self.supervised.with_soft_state(|soft| soft.set_trouble(Wait::Broker, seen.as_ref().err().cloned()));
        match (is_news, &seen) {
            (true, Err(error)) => warn!(error, "cannot follow its topic; trying on"),
            (true, Ok(_)) => info!("following its topic again"),
            (false, _) => {}
        }
        if let Ok(seen) = seen {
            let uptime = self.supervised.uptime();
            self.supervised.with_soft_state(|soft| soft.record(supervisor, seen, uptime));
        }
        self.supervised.news.send_replace(());
    }

    /// Neither the consumer group nor the age of the lag is ever decided on, so a failure only makes them late.
    async fn show_progress(&self) {
        let mut group = ConsumerGroup::default();
        let mut timed = (Offsets::new(), Time(0));
        loop {
            sleep(paced(&self.supervised.history.state(), SHOW_EVERY)).await;
            let (_, supervisor) = self.supervised.state().await;
            let is_broken = self.supervised.with_soft_state(|soft| soft.troubles.contains_key(&Wait::Broker));
            let (Ok(topic), false) = (self.topics.of(&supervisor.spec), is_broken) else { continue };
            match group.show_cursor(&*self.topics.kafka, &topic, &supervisor).await {
                Ok(warning) => self.supervised.with_soft_state(|soft| soft.group_warning = warning),
                Err(error) => debug!(error, "cannot show the cursor in its consumer group"),
            }
            let older = self.supervised.with_soft_state(|soft| soft.timeline.older_than_looks(&supervisor));
            let now = self.topics.host.now();
            if !older.is_empty() && older != timed.0 && now.since(timed.1) >= RECORD_TIMES_EVERY {
                let times = self.topics.kafka.times_at(&topic, &older).await.unwrap_or_default();
                self.supervised.with_soft_state(|soft| soft.timeline.record_times = times);
                timed = (older, now);
            }
        }
    }
}
