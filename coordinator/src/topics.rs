//! Looks at a supervisor's topic in Kafka.

use std::sync::Arc;
use std::time::Duration;

use stoplog_config::connection::Connections;
use stoplog_host::Host;
use stoplog_kafka::{Kafka, Snapshot, Topic};
use stoplog_model::observation::Observation;
use stoplog_model::spec::{Position, Spec};
use stoplog_model::state::Supervisor;
use stoplog_model::{Offsets, Seq, Time};
use tracing::debug;

/// Under a size limit, records in this share of a partition that has begun to expire are next to go.
const EXPIRING_SHARE: i64 = 10;

/// What to find out besides the watermarks.
#[derive(Default)]
pub(crate) struct Extras {
    pub position: Option<Position>,
    /// What is near expiry, even where no threshold is set.
    pub expiry: bool,
}

pub(crate) struct Topics {
    pub kafka: Arc<dyn Kafka>,
    pub connections: Connections,
    pub host: Arc<dyn Host>,
}

impl Topics {
    pub fn of(&self, spec: &Spec) -> Result<Topic, String> {
        Topic::of(&spec.source, &self.connections)
    }

    /// `seq` is the head of the state that `supervisor` is from.
    pub async fn look(&self, supervisor: &Supervisor, seq: Seq, extras: Extras) -> Result<Observation, String> {
        let (kafka, time) = (&*self.kafka, self.host.now());
        let topic = self.of(&supervisor.spec)?;
        let snapshot = kafka.look(&topic).await?;
        let mut seen = Observation { subject: supervisor.subject(), seq, ..observation(&snapshot, time) };
        for position in supervisor.positions_to_look_up(time).iter().chain(&extras.position) {
            match position {
                // A group that reads many topics has no offsets in those that have had no records.
                Position::Group(group) if supervisor.parent.is_some() && extras.position.is_none() => {
                    seen.group_offsets = Some(kafka.committed(&topic, group).await?.offsets);
                }
                _ => self.look_up(&topic, &snapshot, position, &mut seen).await?,
            }
        }
        let thresholds = &supervisor.spec.backfill;
        let behind = |most: u64| {
            let cursor = |partition| supervisor.source.cursor.get(partition).copied().unwrap_or(0);
            seen.partitions
                .iter()
                .any(|(partition, marks)| marks.stable.saturating_sub(cursor(partition)) > most.cast_signed())
        };
        let (by_time, by_offsets) =
            (thresholds.lag_time.filter(|_| behind(0)), thresholds.lag_offsets.is_some_and(behind));
        if let Some(lag_time) = by_time {
            seen.overdue_below = kafka.whole_offsets_at(&topic, &snapshot, time - lag_time.0).await?;
        }
        let overdue = !stoplog_model::span::reaches(&supervisor.source.cursor, &seen.overdue_below);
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

    /// Why a new supervisor could not start where `spec` says. An error means that Kafka did not say.
    pub async fn start_problem(&self, spec: &Spec) -> Result<Option<String>, String> {
        let (topic, start) = (self.of(spec)?, &spec.source.start);
        let snapshot = self.kafka.look(&topic).await?;
        let mut seen = observation(&snapshot, self.host.now());
        let looked_up = self.look_up(&topic, &snapshot, start, &mut seen).await;
        Ok(looked_up.and_then(|()| seen.check_start(&topic.name, start)).err())
    }

    /// Adds to `seen` what it needs to turn `position` into offsets.
    async fn look_up(
        &self,
        topic: &Topic,
        snapshot: &Snapshot,
        position: &Position,
        seen: &mut Observation,
    ) -> Result<(), String> {
        match position {
            Position::Earliest | Position::Latest | Position::Offsets(_) => {}
            Position::Time(time) => {
                drop(seen.at_times.insert(*time, self.kafka.whole_offsets_at(topic, snapshot, *time).await?))
            }
            Position::Group(group) => {
                let offsets = self.kafka.committed(topic, group).await?.offsets;
                if offsets.is_empty() {
                    return Err(format!(
                        "`start` names the consumer group {group}, which has no offsets in {}",
                        topic.name
                    ));
                }
                seen.group_offsets = Some(offsets);
            }
        }
        Ok(())
    }
}

fn observation(snapshot: &Snapshot, time: Time) -> Observation {
    let Snapshot { topic_id, partitions, unavailable } = snapshot.clone();
    Observation { time, topic_id, partitions, unavailable, ..Observation::default() }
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
        Some(kept) => kafka.whole_offsets_at(topic, snapshot, now + headroom - kept).await?,
        None => Offsets::new(),
    };
    for (partition, marks) in snapshot.partitions.iter().filter(|(_, marks)| retention.bytes.is_some() && marks.low > 0)
    {
        let offset = below.entry(*partition).or_default();
        *offset = (*offset).max(marks.low + (marks.high - marks.low) / EXPIRING_SHARE);
    }
    Ok(below)
}
