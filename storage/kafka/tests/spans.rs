//! The span reader on logs with holes, fed in every interleaving that a seed draws.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use stoplog_kafka::{Cursors, Fault, Feed, Fetched, Read, Run, SpanReader};
use stoplog_model::message::Message;
use stoplog_model::{Offset, Offsets, Partition};

const END: Offset = 60;

/// Each leader writes this many offsets.
const EPOCH_OFFSETS: Offset = 10;

struct Holey {
    records: BTreeMap<Partition, Vec<Offset>>,
    low: Offset,
    leaderless: Option<Partition>,
    random: StdRng,
}

fn epoch_at(offset: Offset) -> i32 {
    (offset / EPOCH_OFFSETS) as i32
}

fn time_at(offset: Offset) -> i64 {
    1_000 + offset
}

impl Feed for Holey {
    fn poll(&mut self, cursors: &Cursors, ends: &Offsets) -> Result<Fetched<'_>, String> {
        let short = cursors.iter().filter(|(partition, cursor)| cursor.offset < ends[partition]);
        let led = short.filter(|(partition, _)| Some(**partition) != self.leaderless);
        let Some((&partition, cursor)) = led.choose(&mut self.random) else { return Ok(Fetched::Nothing) };
        let start = cursor.offset;
        if start < self.low {
            return Ok(Fetched::Fault(partition, Fault::Missing));
        }
        let end = (start + self.random.random_range(1..9)).min((start / EPOCH_OFFSETS + 1) * EPOCH_OFFSETS);
        let message =
            |&offset: &Offset| Message { partition, offset, timestamp: Some(time_at(offset)), ..Message::default() };
        let messages =
            self.records[&partition].iter().filter(|offset| (start..end).contains(offset)).map(message).collect();
        Ok(Fetched::Run(Run {
            partition,
            messages,
            start,
            end,
            leader_epoch: Some(epoch_at(start)),
            marker_time: None,
        }))
    }

    fn trouble(&self, partition: Partition) -> Option<&str> {
        (Some(partition) == self.leaderless).then_some("no leader")
    }
}

fn everywhere(offset: Offset) -> Offsets {
    (0..3).map(|partition| (partition, offset)).collect()
}

fn full_logs() -> Holey {
    let records = (0..3).map(|partition| (partition, (0..END).collect())).collect();
    Holey { records, low: 0, leaderless: None, random: StdRng::seed_from_u64(0) }
}

#[test]
fn each_span_holds_exactly_its_records_whatever_the_holes() {
    for seed in 0..500 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut log = |density| (0..END).filter(|_| random.random_bool(density)).collect::<Vec<_>>();
        let records = BTreeMap::from([(0, log(1.0)), (1, log(0.3)), (2, log(0.02))]);
        let feed = Holey { records: records.clone(), random: StdRng::seed_from_u64(seed), ..full_logs() };
        let mut start = everywhere(0);
        let mut reader = SpanReader::over(Box::new(feed), &start);
        while start != everywhere(END) {
            let ends: Offsets = start
                .iter()
                .map(|(partition, start)| (*partition, END.min(start + random.random_range(0..20))))
                .collect();
            if random.random_bool(0.1) {
                reader.move_to(&ends, &<_>::default());
            } else {
                let mut taken = Vec::new();
                let mut take = |run: &[Message]| {
                    let count = random.random_range(0..=run.len());
                    taken.extend(run[..count].iter().map(|message| (message.partition, message.offset)));
                    count
                };
                while reader.read(&ends, &mut take) != Ok(Read::Reached) {}
                taken.sort_by_key(|(partition, _)| *partition);
                let all =
                    records.iter().flat_map(|(partition, offsets)| offsets.iter().map(|offset| (*partition, *offset)));
                let expected: Vec<_> =
                    all.filter(|(partition, offset)| (start[partition]..ends[partition]).contains(offset)).collect();
                assert_eq!(taken, expected, "seed {seed}");
                for (partition, end) in ends.iter().filter(|(partition, end)| **end > start[partition]) {
                    assert_eq!(reader.landmarks()[partition].leader_epoch, Some(epoch_at(end - 1)), "seed {seed}");
                    let time = records[partition].contains(&(end - 1)).then(|| time_at(end - 1));
                    assert_eq!(reader.landmarks()[partition].timestamp, time, "seed {seed}");
                }
            }
            assert_eq!(reader.position(), ends, "seed {seed}");
            start = ends;
        }
    }
}

#[test]
fn retention_does_not_look_like_a_hole() {
    let mut reader = SpanReader::over(Box::new(Holey { low: 30, ..full_logs() }), &[(0, 10)].into());
    assert_eq!(reader.read(&[(0, 32)].into(), &mut |run| run.len()), Ok(Read::Missing(0, 10)));
    assert_eq!(reader.position(), [(0, 10)].into());
}

#[test]
fn a_partition_without_a_leader_holds_up_only_itself() {
    let mut reader = SpanReader::over(Box::new(Holey { leaderless: Some(1), ..full_logs() }), &everywhere(0));
    while reader.read(&everywhere(END), &mut |run| run.len()) != Ok(Read::Starved) {}
    assert_eq!(reader.position(), [(0, END), (1, 0), (2, END)].into());
    assert_eq!(reader.starved(&everywhere(END)), [(1, "no leader".into())].into());
}
