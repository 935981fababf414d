//! The leader's duties for a source: it looks at the topic, plans the reading, and shows the cursor to lag tools.

use std::sync::Arc;
use std::time::Duration;

use stoplog_model::command::{Command, SourceCommand};
use stoplog_model::observation::Observation;
use stoplog_model::protocol::Wait;
use stoplog_model::spec::Position;
use stoplog_model::state::Supervisor;
use stoplog_model::{Offsets, Time};
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use super::paced;
use super::supervised::Supervised;
use crate::decider::Decider;
use crate::topics::{Extras, Topics};

const PLAN_EVERY: Duration = Duration::from_millis(100);

/// Between publishing intervals, so that lag and `complete_through` stay fresh.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const SHOW_EVERY: Duration = Duration::from_secs(1);
const RECORD_TIMES_EVERY: Duration = Duration::from_secs(5);

/// Refuses a look that nothing should be decided on. A broker can briefly report less than it has.
fn check(supervisor: &Supervisor, seen: &Observation) -> Result<(), String> {
    if seen.is_recreated(supervisor) {
        return Ok(());
    }
    let source = &supervisor.spec.source;
    let named = [&source.start]
        .into_iter()
        .filter(|_| supervisor.source.epoch == 0)
        .chain(source.stop.iter().filter(|_| supervisor.source.stop.is_none()));
    let named = named
        .filter_map(|position| if let Position::Offsets(offsets) = position { Some(offsets.keys()) } else { None });
    if let Some(partition) = named
        .flatten()
        .chain(supervisor.source.cursor.keys())
        .find(|partition| !seen.partitions.contains_key(partition))
    {
        return Err(format!("the topic {} has no partition {partition}", source.topic));
    }
    match supervisor.source.cursor.iter().find(|(partition, cursor)| seen.partitions[partition].high < **cursor) {
        Some((partition, cursor)) => Err(format!(
            "partition {partition} ends at offset {}, below the cursor, {cursor}; waiting for the broker to catch up. If \
             Kafka has lost those records for good, use `stoplog supervisor reset`",
            seen.partitions[partition].high
        )),
        None => Ok(()),
    }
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
        let (mut news, asked) =
            (self.supervised.news.subscribe(), self.supervised.with_soft_state(|soft| soft.look.clone()));
        loop {
            let (state, supervisor) = self.supervised.state().await;
            let seen = self.topics.look(&supervisor, state.head.seq, Extras::default()).await;
            self.record(&supervisor, seen.and_then(|seen| check(&supervisor, &seen).map(|()| seen)));

            let now = self.topics.host.now();
            let until_tick = (supervisor.tick_of(now) + supervisor.spec.tasks.publish_every.0).since(now);
            let outdated = async {
                loop {
                    let (_, current) = self.supervised.state().await;
                    if current.subject() != supervisor.subject()
                        || current.source.look_after > state.head.seq
                        || news.changed().await.is_err()
                    {
                        return;
                    }
                }
            };
            tokio::select! {
                biased;
                () = outdated => {}
                () = asked.notified() => {}
                () = sleep(until_tick.min(paced(&state, LOOK_EVERY))) => {}
            }
        }
    }

    fn record(&self, supervisor: &Supervisor, seen: Result<Observation, String>) {
        let mut board = self.supervised.board.lock();
        let watch = board.of(&self.supervised.name, self.supervised.id);
        match (watch.set_trouble(Wait::Broker, seen.as_ref().err().cloned()), &seen) {
            (true, Err(error)) => warn!(error, "cannot follow its topic; trying on"),
            (true, Ok(_)) => info!("following its topic again"),
            _ => {}
        }
        if let Ok(seen) = seen {
            if !seen.is_recreated(supervisor) {
                watch.timeline.record(supervisor, seen.time, seen.marks(|marks| marks.high));
            }
            watch.seen = Some(Arc::new(seen));
        }
        self.supervised.news.send_replace(());
    }

    /// Neither the consumer group nor the age of the lag is ever decided on, so a failure only makes them late.
    async fn show_progress(&self) {
        let (kafka, mut shown, mut timed) = (&self.topics.kafka, None, (Offsets::new(), Time(0)));
        loop {
            sleep(paced(&self.supervised.history.state(), SHOW_EVERY)).await;
            let (_, supervisor) = self.supervised.state().await;
            let (broken, older) = {
                let mut board = self.supervised.board.lock();
                let watch = board.of(&self.supervised.name, self.supervised.id);
                (watch.troubles.contains_key(&Wait::Broker), watch.timeline.older_than_looks(&supervisor))
            };
            let (Ok(topic), false) = (self.topics.of(&supervisor.spec), broken) else {
                continue;
            };
            let (group, now) = (supervisor.spec.consumer_group(), self.topics.host.now());
            let showing = Some((group.clone(), supervisor.source.cursor.clone()));
            if shown != showing && !supervisor.source.cursor.is_empty() {
                match kafka.commit(&topic, &group, &supervisor.source.cursor).await {
                    Ok(()) => shown = showing,
                    Err(error) => debug!(error, group, "cannot show the cursor in its consumer group"),
                }
            }
            if !older.is_empty() && older != timed.0 && now.since(timed.1) >= RECORD_TIMES_EVERY {
                let times = kafka.times_at(&topic, &older).await.unwrap_or_default();
                self.supervised.with_soft_state(|soft| soft.timeline.record_times = times);
                timed = (older, now);
            }
        }
    }
}
