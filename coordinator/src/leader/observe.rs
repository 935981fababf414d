//! Looks at a supervisor's topic, and shows its cursor to Kafka's lag tools.

use std::sync::Arc;
use std::time::Duration;

use stoplog_kafka::{Kafka, Snapshot, Topic};
use stoplog_model::observation::Observation;
use stoplog_model::protocol::Wait;
use stoplog_model::spec::Position;
use stoplog_model::state::Supervisor;
use stoplog_model::{Offsets, Seq, Time};
use tokio::time::sleep;
use tracing::{debug, info, warn};

use super::{Duties, paced};
use crate::Node;

/// Between publishing intervals, so that lag and `complete_through` stay fresh.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const SHOW_EVERY: Duration = Duration::from_secs(1);
const RECORD_TIMES_EVERY: Duration = Duration::from_secs(5);

/// Under a size limit, records in this share of a partition that has begun to expire are next to go.
const EXPIRING_SHARE: i64 = 10;

/// What to find out besides the watermarks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extras {
    pub time: Option<Time>,
    /// What is near expiry, even where no threshold is set.
    pub expiry: bool,
}

impl Node {
    /// `seq` is the head of the state that `supervisor` is from.
    pub(crate) async fn look(&self, supervisor: &Supervisor, seq: Seq, extras: Extras) -> Result<Observation, String> {
        let (kafka, time) = (&*self.parts.kafka, self.now());
        let topic = Topic::of(&supervisor.spec.source, &self.config.connections)?;
        let snapshot = kafka.look(&topic).await?;
        let (topic_id, partitions) = (snapshot.topic_id.clone(), snapshot.partitions.clone());
        let mut seen =
            Observation { subject: supervisor.subject(), time, seq, topic_id, partitions, ..Observation::default() };
        for at in supervisor.times_to_look_up(time).into_iter().chain(extras.time) {
            seen.at_times.insert(at, kafka.offsets_at(&topic, &snapshot, at).await?);
        }
        let thresholds = &supervisor.spec.backfill;
        let behind = |most: u64| {
            let cursor = |partition| supervisor.cursor.get(partition).copied().unwrap_or(0);
            seen.partitions
                .iter()
                .any(|(partition, marks)| marks.stable.saturating_sub(cursor(partition)) > most.cast_signed())
        };
        let (by_time, by_offsets) =
            (thresholds.lag_time.filter(|_| behind(0)), thresholds.lag_offsets.is_some_and(behind));
        if let Some(lag_time) = by_time {
            seen.overdue_below = kafka.offsets_at(&topic, &snapshot, time - lag_time.0).await?;
        }
        let overdue = !stoplog_model::span::reaches(&supervisor.cursor, &seen.overdue_below);
        if extras.expiry || by_offsets || overdue {
            // Where retention cannot be read, all of it may be about to expire, and the skip is withheld.
            seen.expiring_below = expiring(kafka, &topic, &snapshot, time, thresholds.retention_headroom.0)
                .await
                .unwrap_or_else(|error| {
                    debug!(error, "cannot tell what is near expiry");
                    seen.marks(|marks| marks.stable)
                });
        }
        Ok(seen)
    }
}

async fn expiring(
    kafka: &dyn Kafka,
    topic: &Topic,
    snapshot: &Snapshot,
    now: Time,
    headroom: Duration,
) -> Result<Offsets, String> {
    let retention = kafka.retention(topic).await?;
    let mut below = match retention.time {
        Some(kept) => kafka.offsets_at(topic, snapshot, now + headroom - kept).await?,
        None => Offsets::new(),
    };
    for (partition, marks) in snapshot.partitions.iter().filter(|(_, marks)| retention.bytes.is_some() && marks.low > 0)
    {
        let offset = below.entry(*partition).or_default();
        *offset = (*offset).max(marks.low + (marks.high - marks.low) / EXPIRING_SHARE);
    }
    Ok(below)
}

/// Refuses a look that nothing should be decided on. A broker can briefly report less than it has.
fn check(supervisor: &Supervisor, seen: &Observation) -> Result<(), String> {
    if seen.is_recreated(supervisor) {
        return Ok(());
    }
    let source = &supervisor.spec.source;
    let named = [&source.start]
        .into_iter()
        .filter(|_| supervisor.epoch == 0)
        .chain(source.stop.iter().filter(|_| supervisor.stop.is_none()));
    let named = named
        .filter_map(|position| if let Position::Offsets(offsets) = position { Some(offsets.keys()) } else { None });
    if let Some(partition) =
        named.flatten().chain(supervisor.cursor.keys()).find(|partition| !seen.partitions.contains_key(partition))
    {
        return Err(format!("the topic {} has no partition {partition}", source.topic));
    }
    match supervisor.cursor.iter().find(|(partition, cursor)| seen.partitions[partition].high < **cursor) {
        Some((partition, cursor)) => Err(format!(
            "partition {partition} ends at offset {}, below the cursor, {cursor}; waiting for the broker to catch up. If \
             Kafka has lost those records for good, use `stoplog supervisor reset`",
            seen.partitions[partition].high
        )),
        None => Ok(()),
    }
}

impl Duties {
    pub(super) async fn observe(&self) {
        let (mut news, asked) = (self.news.subscribe(), self.node.board().of(&self.name, self.id).look.clone());
        loop {
            let (state, supervisor) = self.state().await;
            let seen = self.node.look(&supervisor, state.head.seq, Extras::default()).await;
            self.record(&supervisor, seen.and_then(|seen| check(&supervisor, &seen).map(|()| seen)));

            let now = self.node.now();
            let until_tick = (supervisor.tick_of(now) + supervisor.spec.tasks.publish_every.0).since(now);
            let outdated = async {
                loop {
                    let (_, current) = self.state().await;
                    if current.subject() != supervisor.subject()
                        || current.look_after > state.head.seq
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
        let mut board = self.node.board();
        let watch = board.of(&self.name, self.id);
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
        self.news.send_replace(());
    }

    /// Neither the consumer group nor the age of the lag is ever decided on, so a failure only makes them late.
    pub(super) async fn show_progress(&self) {
        let (kafka, mut shown, mut timed) = (&self.node.parts.kafka, None, (Offsets::new(), Time(0)));
        loop {
            sleep(paced(&self.node.history.state(), SHOW_EVERY)).await;
            let (_, supervisor) = self.state().await;
            let (broken, older) = {
                let mut board = self.node.board();
                let watch = board.of(&self.name, self.id);
                (watch.troubles.contains_key(&Wait::Broker), watch.timeline.older_than_looks(&supervisor))
            };
            let (Ok(topic), false) = (Topic::of(&supervisor.spec.source, &self.node.config.connections), broken) else {
                continue;
            };
            let (group, now) = (supervisor.spec.consumer_group(), self.node.now());
            let showing = Some((group.clone(), supervisor.cursor.clone()));
            if shown != showing && !supervisor.cursor.is_empty() {
                match kafka.commit(&topic, &group, &supervisor.cursor).await {
                    Ok(()) => shown = showing,
                    Err(error) => debug!(error, group, "cannot show the cursor in its consumer group"),
                }
            }
            if !older.is_empty() && older != timed.0 && now.since(timed.1) >= RECORD_TIMES_EVERY {
                let times = kafka.times_at(&topic, &older).await.unwrap_or_default();
                self.node.board().of(&self.name, self.id).timeline.record_times = times;
                timed = (older, now);
            }
        }
    }
}
