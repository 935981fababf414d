//! The leader's duties for a source: it looks at the topic, plans the reading, and shows the cursor to lag tools.

use std::sync::Arc;
use std::time::Duration;

use stoplog_model::command::{Command, SourceCommand};
use stoplog_model::load::{Gauge, Sample};
use stoplog_model::observation::Observation;
use stoplog_model::protocol::Wait;
use stoplog_model::span::reaches;
use stoplog_model::spec::Position;
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{Offsets, Time};
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use super::consumer_group::ConsumerGroup;
use super::lookout::{Lookouts, Watching};
use super::paced;
use super::supervised::Supervised;
use crate::decider::Decider;
use crate::topics::{Extras, Topics};

const PLAN_EVERY: Duration = Duration::from_millis(100);

/// With many supervisors, a plan with nothing to wait for is made again after this long, in case the clock has leapt.
const PLAN_REST_MAX: Duration = Duration::from_secs(60);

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

/// Whether a source would learn nothing from its looks for as long as its topic stays as `seen`.
fn is_idle(state: &State, supervisor: &Supervisor, seen: &Observation) -> bool {
    let source = &supervisor.source;
    let has_read_all = reaches(&source.cursor, &seen.marks(|marks| marks.stable)) && source.backfill.is_none();
    let is_resolved = source.epoch > 0 && source.stop.is_some() == supervisor.spec.source.stop.is_some();
    (has_read_all || !supervisor.is_active() || source.has_read_to_stop())
        && is_resolved
        && !seen.is_recreated(supervisor)
        && seen.unavailable.is_empty()
        && Gauge::is_settled(state, supervisor)
}

pub(super) struct SourceDuties {
    pub supervised: Supervised,
    pub decider: Decider,
    pub topics: Arc<Topics>,
    pub lookouts: Arc<Lookouts>,
    pub max_backfills: usize,
}

impl SourceDuties {
    pub async fn run(self) {
        futures::join!(self.plan(), self.observe(), self.show_progress());
    }

    async fn act(&self, command: SourceCommand) {
        self.decider.act(Command::Source(self.supervised.name.clone(), command)).await;
    }

    async fn plan(&self) {
        let mut news = self.supervised.news.subscribe();
        loop {
            news.mark_unchanged();
            let observation = self.supervised.with_soft_state(|soft| soft.seen.clone());
            let plan = SourceCommand::Plan { observation, max_backfills: self.max_backfills };
            self.act(plan).await;
            let (state, supervisor) = self.supervised.state().await;
            let rest = supervisor.rest(&state, self.topics.host.now()).filter(|_| state.is_crowded());
            let wait = rest.unwrap_or_default().min(PLAN_REST_MAX).max(paced(&state, PLAN_EVERY));
            let _ = timeout(wait, news.changed()).await;
        }
    }

    async fn observe(&self) {
        let mut short_since = None;
        let mut missed_backoff = Duration::ZERO;
        let mut gauge = Gauge::default();
        loop {
            let (state, supervisor) = self.supervised.state().await;
            let seen = self.topics.look(&supervisor, state.head.seq, Extras::default()).await;
            let shortfall = seen.as_ref().ok().and_then(|seen| shortfall(&supervisor, seen));
            let seen = seen.and_then(|seen| check(&supervisor, &seen).map(|()| seen));
            let quiet = seen.as_ref().ok().filter(|seen| state.is_crowded() && self.is_as_before(seen)).cloned();
            // Before the plan hears of the look, so that a first task takes no more of a slot than it needs.
            if let Ok(seen) = &seen {
                self.measure(&mut gauge, seen).await;
            }
            self.record(&supervisor, seen);
            self.halt_if_truncated(&supervisor, shortfall, &mut short_since).await;
            self.await_next_look(&state, &supervisor, quiet.as_ref()).await;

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

    fn is_as_before(&self, seen: &Observation) -> bool {
        self.supervised
            .with_soft_state(|soft| soft.seen.as_ref().is_some_and(|last| last.partitions == seen.partitions))
    }

    async fn measure(&self, gauge: &mut Gauge, seen: &Observation) {
        let (state, supervisor) = self.supervised.state().await;
        if seen.subject != supervisor.subject() {
            return;
        }
        let (positions, is_troubled) = self.supervised.soft_state.lock().positions(&supervisor);
        let at = self.supervised.uptime();
        let sample = Sample { state: &state, supervisor: &supervisor, seen, positions, is_troubled, at };
        for adjustment in gauge.read(&sample) {
            self.act(SourceCommand::Adjust(adjustment)).await;
        }
    }

    fn leave_to_lookout(&self, supervisor: &Supervisor) -> Option<Watching> {
        let (source, topic) = ((supervisor.name().into(), supervisor.id), self.topics.of(&supervisor.spec).ok()?);
        Some(self.lookouts.watch(source, topic, supervisor.spec.tasks.publish_every.0))
    }

    /// Until the next publishing interval at most, unless the lookout takes over. `state` is what the last look was
    /// taken for, and `quiet` is that look if it found the topic unchanged.
    async fn await_next_look(&self, state: &State, supervisor: &Supervisor, quiet: Option<&Observation>) {
        let quiet = quiet.filter(|seen| is_idle(state, supervisor, seen));
        let watching = quiet.and_then(|_| self.leave_to_lookout(supervisor));
        let mut news = self.supervised.news.subscribe();
        let asked = self.supervised.with_soft_state(|soft| soft.look.clone());
        let now = self.topics.host.now();
        let until_tick = (supervisor.tick_of(now) + supervisor.spec.tasks.publish_every.0).since(now);
        let outdated = async {
            loop {
                let (latest, current) = self.supervised.state().await;
                let is_outdated = current.subject() != supervisor.subject()
                    || current.source.look_after > state.head.seq
                    || quiet.is_some_and(|seen| !is_idle(&latest, &current, seen));
                if is_outdated || news.changed().await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            () = outdated => {}
            () = asked.notified() => {}
            () = sleep(until_tick.min(paced(state, LOOK_EVERY))), if watching.is_none() => {}
        }
    }

    /// `short_since` is the leader's uptime at the first of the looks in a row that had a shortfall.
    async fn halt_if_truncated(
        &self,
        supervisor: &Supervisor,
        shortfall: Option<String>,
        short_since: &mut Option<Duration>,
    ) {
        let Some(error) = shortfall else {
            *short_since = None;
            return;
        };
        let uptime = self.supervised.uptime();
        if uptime - *short_since.get_or_insert(uptime) >= TRUNCATED_AFTER {
            let truncated = SourceCommand::NoteTruncated { subject: supervisor.subject(), error };
            self.act(truncated).await;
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
        let mut news = self.supervised.news.subscribe();
        loop {
            // A source that the lookout watches has no news, and so nothing new to show.
            if group.is_shown() && news.changed().await.is_err() {
                return;
            }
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
