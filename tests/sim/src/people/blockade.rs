//! One lasting fault keeps every supervisor from publishing. None may be shown as healthy for long while it lags.

use stoplog_client::{Call, Client};
use stoplog_model::api::{SupervisorState, SupervisorStatus, TaskStatus};

use super::{read, send};
use crate::fake::{Link, Place};
use crate::world::{Millis, count, is_stormy, now, require, rest, world};

/// Three publishing intervals or ten seconds, and time for the leader to look.
const HEALTHY_MAX: Millis = 14_000;

#[derive(Clone, Copy, Debug)]
pub enum Blockade {
    /// The workers get errors from this place.
    Cut(Place),
    /// They get nothing at all.
    Silent(Place),
    /// No task fails, since none runs.
    AllDrained,
}

impl Blockade {
    pub const ALL: &[Self] = &[
        Self::Cut(Place::Kafka),
        Self::Cut(Place::Bucket),
        Self::Silent(Place::Kafka),
        Self::Silent(Place::Bucket),
        Self::AllDrained,
    ];

    /// A drained worker finishes its tasks, however late their offers are. One of them that reads on is no standstill.
    fn has_let_through(self, before: &SupervisorStatus, status: &SupervisorStatus) -> bool {
        let has_read =
            |task: &TaskStatus| before.tasks.iter().any(|was| was.id == task.id && was.current != task.current);
        before.cursor != status.cursor || (matches!(self, Self::AllDrained) && status.tasks.iter().any(has_read))
    }

    async fn impose(self, client: &Client) {
        for worker in (0..world().profile.workers).map(Place::Worker) {
            let impair = |place, link| world().network.get().impair(worker, place, link, world().profile.storm - now());
            match self {
                Self::Cut(place) => impair(place, Link::Cut),
                Self::Silent(place) => impair(place, Link::Stalled),
                Self::AllDrained => {
                    while send(client, Call::post(&["workers", &worker.to_string(), "drain"])).await.is_err() {
                        rest(50..200).await;
                    }
                }
            }
        }
    }
}

pub async fn watch(client: &Client) {
    let Some(blockade) = world().profile.blockade else { return };
    rest(1_000..4_000).await;
    blockade.impose(client).await;
    let name = world().profile.supervisors[0];
    let mut standstill: Option<(SupervisorStatus, Millis)> = None;
    while is_stormy() {
        rest(200..400).await;
        let Some(status) = read::<SupervisorStatus>(client, &["supervisors", name]).await else { continue };
        // An answer from after the blockade may rightly show tasks that read again.
        if !is_stormy() {
            return;
        }
        if !lags(&status) || standstill.as_ref().is_none_or(|(before, _)| blockade.has_let_through(before, &status)) {
            standstill = Some((status.clone(), now()));
        }
        if standstill.as_ref().is_some_and(|(_, since)| now() - since > HEALTHY_MAX) {
            let says_so = status.state == SupervisorState::Unhealthy && !status.problems.is_empty();
            require!(
                says_so,
                "silent",
                "{name} has published nothing for {HEALTHY_MAX} ms under {blockade:?}: {status:?}"
            );
            count("standstill shown");
        }
    }
}

/// By the topic itself, whatever the status says of its lag.
fn lags(status: &SupervisorStatus) -> bool {
    let topic = world().topic.get();
    status.cursor.iter().any(|(partition, cursor)| *cursor < topic.log(*partition).marks().stable)
}
