//! Sets of offsets, lane by lane.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use stoplog_model::Span;
use stoplog_model::reread::{Lane, Stretch};

/// Each lane's spans are in order, and neither overlap nor adjoin. No lane is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spans(BTreeMap<Lane, Vec<Span>>);

impl Spans {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Lane, Span)> {
        self.0.iter().flat_map(|(lane, spans)| spans.iter().map(move |span| (lane, *span)))
    }

    pub fn stretches(&self) -> Vec<Stretch> {
        self.iter().map(|(lane, span)| Stretch { lane: lane.clone(), span }).collect()
    }

    pub fn add(&mut self, lane: &Lane, mut span: Span) {
        if span.is_empty() {
            return;
        }
        let spans = self.0.entry(lane.clone()).or_default();
        let first = spans.partition_point(|other| other.end < span.start);
        let past = spans.partition_point(|other| other.start <= span.end);
        for other in &spans[first..past] {
            span = Span { start: span.start.min(other.start), end: span.end.max(other.end) };
        }
        spans.splice(first..past, [span]);
    }

    pub fn add_all(&mut self, more: &Self) {
        more.iter().for_each(|(lane, span)| self.add(lane, span));
    }

    /// Its parts that lie within `span` of `lane`.
    pub fn within(&self, lane: &Lane, span: Span) -> impl Iterator<Item = Span> {
        let spans = self.0.get(lane).map_or(&[][..], Vec::as_slice);
        let later = &spans[spans.partition_point(|other| other.end <= span.start)..];
        let overlapping = later.iter().take_while(move |other| other.start < span.end);
        overlapping.map(move |other| Span { start: other.start.max(span.start), end: other.end.min(span.end) })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.iter().any(|(lane, span)| other.within(lane, span).next().is_some())
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for (lane, span) in self.iter() {
            let mut start = span.start;
            for taken in other.within(lane, span) {
                rest.add(lane, Span { start, end: taken.start });
                start = taken.end;
            }
            rest.add(lane, Span { start, end: span.end });
        }
        rest
    }

    /// The part of each lane that lies within the span that `bounds` gives for it.
    pub fn clipped(&self, bounds: impl Fn(&Lane) -> Option<Span>) -> Self {
        let mut inside = Self::default();
        for lane in self.0.keys() {
            self.within(lane, bounds(lane).unwrap_or_default()).for_each(|span| inside.add(lane, span));
        }
        inside
    }
}

/// As a list, since a lane cannot be a key in JSON.
impl Serialize for Spans {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(&self.0)
    }
}

impl<'de> Deserialize<'de> for Spans {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Vec::<(Lane, Vec<Span>)>::deserialize(from).map(BTreeMap::from_iter).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(ends: &[(i64, i64)]) -> Spans {
        let (lane, mut spans) = (Lane { topic: "t".into(), epoch: 1, partition: 0 }, Spans::default());
        ends.iter().for_each(|&(start, end)| spans.add(&lane, Span { start, end }));
        spans
    }

    #[test]
    fn spans_join_and_part() {
        assert_eq!(spans(&[(5, 8), (0, 2), (2, 5), (9, 9)]), spans(&[(0, 8)]));
        assert_eq!(spans(&[(0, 10)]).without(&spans(&[(2, 4), (8, 12)])), spans(&[(0, 2), (4, 8)]));
        assert_eq!(spans(&[(0, 3), (5, 9)]).clipped(|_| Some(Span { start: 2, end: 6 })), spans(&[(2, 3), (5, 6)]));
        assert!(spans(&[(0, 3)]).overlaps(&spans(&[(2, 4)])) && !spans(&[(0, 3)]).overlaps(&spans(&[(3, 4)])));
    }
}
