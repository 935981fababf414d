//! Skips to the head of a lagging topic and records the skipped spans as owed, unless a breaker is open.

use std::collections::BTreeMap;

use super::{ends, partition_sets};
use crate::decide::Decision;
use crate::event::{Breaker, Event, Flow};
use crate::observation::Observation;
use crate::state::{State, Supervisor};
use crate::{Code, Offsets, Partition, Refusal, Span};

type Spans = BTreeMap<Partition, Span>;

/// The spans from the cursors of `set` to the head.
fn unread(supervisor: &Supervisor, set: &Offsets, seen: &Observation) -> Spans {
    let span = |(partition, cursor): (&Partition, &_)| {
        let stable = seen.partitions.get(partition)?.stable;
        let end = supervisor.source.limit_of(Flow::Live, *partition).map_or(stable, |limit| limit.min(stable));
        Some((*partition, Span { start: *cursor, end })).filter(|(_, span)| !span.is_empty())
    };
    set.iter().filter_map(span).collect()
}

fn starts_below(spans: &Spans, offsets: &Offsets) -> bool {
    spans.iter().any(|(partition, span)| offsets.get(partition).is_some_and(|offset| span.start < *offset))
}

pub(super) fn skip_if_behind(decision: &mut Decision, name: &str, seen: &Observation, max_backfills: usize) {
    let supervisor = decision.supervisor(name);
    let thresholds = &supervisor.spec.backfill;
    let (mut spans, mut due) = (Spans::new(), false);
    let enabled = thresholds.lag_offsets.is_some() || thresholds.lag_time.is_some();
    for set in if enabled { partition_sets(&supervisor, Flow::Live) } else { Vec::new() } {
        let groups: Vec<_> =
            supervisor.source.groups_of(Flow::Live).filter(|group| group.shares_partitions(&set)).collect();
        let unread = unread(&supervisor, &set, seen);
        let too_many = thresholds.lag_offsets.is_some_and(|most| unread.values().any(|span| span.len() > most));
        let left_alone = groups.iter().any(|group| decision.is_steered(group) || decision.is_stopping(group));
        if (too_many || starts_below(&unread, &seen.overdue_below)) && !left_alone {
            due |= groups.last().is_none_or(|group| ends::is_due(&supervisor, group, seen, decision.now()));
            spans.extend(unread);
        }
    }
    if due && supervisor.source.backfill.is_some() && !supervisor.source.backfill_paused {
        decision.emit(name, Event::BackfillPaused { retriggered: true });
    }
    let open = |decision: &Decision, spans: &Spans| {
        open_breakers(&decision.state, &decision.supervisor(name), spans, seen, max_backfills)
    };
    if due && open(decision, &spans).is_empty() {
        skip(decision, name, std::mem::take(&mut spans));
    }
    let shown = if enabled || supervisor.source.backfill_paused { open(decision, &spans) } else { Vec::new() };
    decision.set_breakers(name, shown);
}

pub(crate) fn skip_by_hand(
    decision: &mut Decision,
    name: &str,
    seen: &Observation,
    max_backfills: usize,
) -> Result<(), Refusal> {
    let supervisor = decision.supervisor(name);
    if supervisor.source.epoch == 0 || seen.subject != supervisor.subject() || seen.is_recreated(&supervisor) {
        return Err(Code::Conflict.because(format!("{name} is not reading its topic; see `stoplog status {name}`")));
    }
    let spans = unread(&supervisor, &supervisor.source.cursor, seen);
    let open = open_breakers(&decision.state, &supervisor, &spans, seen, max_backfills);
    if !open.is_empty() {
        let open: Vec<_> = open.iter().map(|breaker| format!("{breaker} ({})", breaker.meaning())).collect();
        return Err(
            Code::BreakerOpen.because(format!("{name}: the skip is withheld by an open breaker: {}", open.join(", ")))
        );
    }
    if !spans.is_empty() {
        skip(decision, name, spans);
    }
    Ok(())
}

/// Concurrency and retention count only against a pending skip, or each backfill would be an event for every supervisor.
fn open_breakers(
    state: &State,
    supervisor: &Supervisor,
    spans: &Spans,
    seen: &Observation,
    max_backfills: usize,
) -> Vec<Breaker> {
    let is_open = |breaker: &Breaker| match breaker {
        Breaker::Pause => supervisor.source.backfill_paused,
        Breaker::OneAtATime => supervisor.source.backfill.is_some(),
        Breaker::SegmentCount => supervisor.table.rows.segments.len() as u64 >= supervisor.spec.backfill.max_segments,
        Breaker::Concurrency => {
            !spans.is_empty() && supervisor.source.backfill.is_none() && state.backfilling.len() >= max_backfills
        }
        Breaker::Retention => starts_below(spans, &seen.expiring_below),
    };
    Breaker::ALL.iter().copied().filter(is_open).collect()
}

fn skip(decision: &mut Decision, name: &str, spans: Spans) {
    let partitions = spans.iter().map(|(partition, span)| (*partition, span.start)).collect();
    decision.close_groups(name, Flow::Live, &partitions, "its supervisor skipped to the head");
    decision.emit(name, Event::Skipped { spans });
}

impl Breaker {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Pause => "skips are paused until `stoplog backfill resume`",
            Self::OneAtATime => "it already has a backfill",
            Self::SegmentCount => "the table has `max_segments` or more",
            Self::Concurrency => "the cluster runs `max_concurrent_backfills`",
            Self::Retention => "the skipped records would expire within `retention_headroom`",
        }
    }
}
