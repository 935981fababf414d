//! The span reader on logs with holes, fed in every interleaving that a seed draws.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use stoplog_kafka::{Feed, Fetched, Read, Signal, SpanReader};
use stoplog_model::message::Message;
use stoplog_model::{Offset, Offsets, Partition};

const END: Offset = 60;

struct Holey {
    records: BTreeMap<Partition, Vec<Offset>>,
    low: Offset,
    fetching: Offsets,
    random: StdRng,
}

impl Feed for Holey {
    fn start(&mut self, from: &Offsets) -> Result<(), String> {
        assert!(from.keys().all(|partition| !self.fetching.contains_key(partition)), "a partition is assigned twice");
        self.fetching.extend(from);
        Ok(())
    }

    fn stop(&mut self, partitions: &[Partition]) -> Result<(), String> {
        self.fetching.retain(|partition, _| !partitions.contains(partition));
        Ok(())
    }

    fn poll(&mut self) -> Fetched<'_> {
        let mut fetched = Fetched::default();
        let Some((&partition, next)) = self.fetching.iter_mut().choose(&mut self.random) else { return fetched };
        let due =
            self.records[&partition].iter().filter(|offset| **offset >= *next).take(self.random.random_range(1..9));
        fetched.messages =
            due.map(|offset| Message { partition, offset: *offset, value: Some(b"v"), ..Message::default() }).collect();
        match fetched.messages.last() {
            _ if *next < self.low => {
                return Fetched { messages: Vec::new(), signals: vec![Signal::OutOfRange(partition)] };
            }
            Some(last) => *next = last.offset + 1,
            None => fetched.signals.push(Signal::End(partition, END)),
        }
        fetched
    }
}

fn everywhere(offset: Offset) -> Offsets {
    (0..3).map(|partition| (partition, offset)).collect()
}

#[test]
fn each_span_holds_exactly_its_records_whatever_the_holes() {
    for seed in 0..500 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut log = |density| (0..END).filter(|_| random.random_bool(density)).collect::<Vec<_>>();
        let records = BTreeMap::from([(0, log(1.0)), (1, log(0.3)), (2, log(0.02))]);
        let feed =
            Holey { records: records.clone(), low: 0, fetching: Offsets::new(), random: StdRng::seed_from_u64(seed) };
        let (mut start, kept_bytes_max) = (everywhere(0), random.random_range(0..3_000));
        let mut reader = SpanReader::over(Box::new(feed), &start, kept_bytes_max);
        while start != everywhere(END) {
            let ends: Offsets = start
                .iter()
                .map(|(partition, start)| (*partition, END.min(start + random.random_range(0..20))))
                .collect();
            if random.random_bool(0.1) {
                assert!(reader.skip_to(&ends), "seed {seed}");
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
            }
            assert_eq!(reader.position(), ends, "seed {seed}");
            start = ends;
        }
        assert!(!reader.skip_to(&everywhere(0)), "seed {seed}: it cannot go back");
    }
}

#[test]
fn retention_does_not_look_like_a_hole() {
    let feed = Holey {
        records: [(0, vec![30, 31])].into(),
        low: 30,
        fetching: Offsets::new(),
        random: StdRng::seed_from_u64(0),
    };
    let mut reader = SpanReader::over(Box::new(feed), &[(0, 10)].into(), 0);
    let reads: Vec<_> = (0..2).map(|_| reader.read(&[(0, 32)].into(), &mut |run| run.len())).collect();
    assert_eq!(reads, [Ok(Read::Starved), Ok(Read::Missing(0, 10))]);
    assert_eq!(reader.position(), [(0, 10)].into());
}
