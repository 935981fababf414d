//! Reads a supervisor's published spans from Kafka again, and compares each record with its row or dead letter.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Error, Result, bail, ensure};
use stoplog_config::connection::Connections;
use stoplog_decode::{Decoder, Pushed, Rules};
use stoplog_kafka::{Brokers, Kafka, Snapshot, Topic};
use stoplog_model::message::Message;
use stoplog_model::segment::TableKind;
use stoplog_model::spec::Source;
use stoplog_model::wording::{count, counted};
use stoplog_model::{Epoch, Offsets, Span};

use super::files::{Held, Holdings, bits};
use super::fingerprint::{self, Fingerprint, Prints};
use super::ledger::{LaneId, Ledger};
use super::readings::Reading;
use crate::scan::{self, Scan, Step};
use crate::{Fault, Meter, Progress};

pub struct Comparison<'a> {
    ledger: &'a Ledger,
    connections: &'a Connections,
    kafka: &'a Brokers,
    topic: Topic,
    /// What Kafka still has of each lane.
    spans: BTreeMap<LaneId, Span>,
    /// For the check of the files to fill.
    pub prints: Prints,
    decoders: BTreeMap<(Reading, Rules), Decoder>,
    /// The offsets in files that no record has matched yet.
    unmatched: Holdings,
    /// The tombstones seen in each run, by its lane and index.
    tombstones: BTreeMap<(LaneId, usize), u64>,
    matched: u64,
    /// Records whose rows `retain` has dropped.
    dropped: u64,
}

fn still_in_kafka(ledger: &Ledger, seen: &Snapshot) -> Result<BTreeMap<LaneId, Span>, Fault> {
    let mut spans = BTreeMap::new();
    for (id @ (epoch, partition), lane) in &ledger.lanes {
        let topic_id = &ledger.topic_ids[epoch];
        // Without topic ids, an earlier epoch may have read an earlier topic.
        let unknown = topic_id.is_empty() || seen.topic_id.is_empty();
        if if unknown { ledger.topic_ids.contains_key(&(epoch + 1)) } else { *topic_id != seen.topic_id } {
            continue;
        }
        let (marks, Span { start, end }) = (seen.partitions.get(partition).copied().unwrap_or_default(), lane.extent());
        if marks.high < end {
            return Err(Fault(format!(
                "partition {partition} was published to offset {end}, but Kafka's ends at {}",
                marks.high
            )));
        }
        spans.insert(*id, Span { start: marks.low.clamp(start, end), end });
    }
    Ok(spans)
}

impl<'a> Comparison<'a> {
    pub async fn begin(
        ledger: &'a Ledger,
        source: &Source,
        connections: &'a Connections,
        kafka: &'a Brokers,
    ) -> Result<Self> {
        let topic = scan::topic(source, connections)?;
        let spans = still_in_kafka(ledger, &kafka.look(&topic).await.and_then(Snapshot::whole).map_err(Error::msg)?)?;
        Ok(Self {
            ledger,
            connections,
            kafka,
            topic,
            prints: Prints::new(&spans)?,
            spans,
            decoders: BTreeMap::new(),
            unmatched: Holdings::default(),
            tombstones: BTreeMap::new(),
            matched: 0,
            dropped: 0,
        })
    }

    /// Returns its findings.
    pub async fn finish(mut self, holdings: Holdings, progress: Progress) -> Result<Vec<String>> {
        self.unmatched = holdings;
        let mut meter = (progress.meter)("reading Kafka", Some(self.spans.values().map(|span| span.len()).sum()));
        for epoch in self.ledger.topic_ids.keys() {
            self.read_epoch(*epoch, &mut meter).await?;
        }
        // Where the broker will not say, the topic gets the benefit of the doubt.
        let compacts = self.kafka.compacts(&self.topic).await.unwrap_or(true);
        let (mut expired, mut compacted) = (0, 0);
        for (id @ (epoch, partition), Held { rows, dead_letters }) in std::mem::take(&mut self.unmatched.0).iter() {
            let mut left = rows | dead_letters;
            expired += left.remove_range(..self.spans.get(id).map_or(u64::MAX, |span| bits(*span).start));
            if let Some(offset) = left.min().filter(|_| !compacts) {
                bail!(Fault(format!(
                    "the table holds offset {offset} of partition {partition} in epoch {epoch}, \
                     but Kafka has no committed record there"
                )));
            }
            compacted += left.len();
        }
        let tombstones = counted(self.tombstones.values().sum(), "counted tombstone");
        let matched =
            format!("{} in Kafka found equal in the table, and {tombstones}", counted(self.matched, "record"));
        let dropped = match self.ledger.last_release {
            0 => "in Kafka dropped from the table by `retain`",
            _ => "in Kafka no longer in Stoplog's own files, and not compared",
        };
        let others = [
            (expired, "in the table expired from Kafka, and could not be compared"),
            (compacted, "in the table compacted away in Kafka, and could not be compared"),
            (self.dropped, dropped),
        ];
        let others = others.iter().filter(|(n, _)| *n > 0).map(|(n, fate)| format!("{} {fate}", counted(*n, "record")));
        Ok([matched].into_iter().chain(others).collect())
    }

    async fn read_epoch(&mut self, epoch: Epoch, meter: &mut Meter) -> Result<()> {
        let spans = self.spans.iter().filter(|((of, _), span)| *of == epoch && !span.is_empty());
        let (start, ends): (Offsets, Offsets) = spans.map(|((_, p), span)| ((*p, span.start), (*p, span.end))).unzip();
        if start.is_empty() {
            return Ok(());
        }
        let mut scan = Scan::open(self.kafka, &self.topic, &start);
        loop {
            let compare = |messages: &[Message]| {
                meter(messages.len() as u64);
                self.compare(epoch, messages)
            };
            match scan.step(&ends, compare)? {
                Step::Reading => {}
                Step::Done => return Ok(()),
                Step::Expired(partition) => {
                    let low = scan.pass_expired(self.kafka, &self.topic, partition).await?;
                    self.spans.entry((epoch, partition)).and_modify(|span| span.start = low);
                }
            }
        }
    }

    /// `messages` are of one partition.
    fn compare(&mut self, epoch: Epoch, messages: &[Message]) -> Result<()> {
        let Some(first) = messages.first() else { return Ok(()) };
        let (id, ledger) = ((epoch, first.partition), self.ledger);
        let lane = &ledger.lanes[&id];
        for messages in messages.chunk_by(|one, next| lane.find(one.offset) == lane.find(next.offset)) {
            // Gaps and owed spans lie between the runs.
            let Some(index) = lane.find(messages[0].offset) else { continue };
            let (run, held) = (&lane.runs[index], self.unmatched.0.entry(id).or_default());
            let fault =
                |offset, problem| Fault(format!("Kafka's record at offset {offset} {problem} ({})", run.place(id)));
            let mut rows = Vec::new();
            for message in messages {
                let (offset, tombstones) = (message.offset, self.tombstones.entry((id, index)).or_default());
                if held.rows.remove(offset.cast_unsigned()) {
                    rows.push((message, self.prints.get(id, offset)?));
                } else if held.dead_letters.remove(offset.cast_unsigned()) {
                    let same = fingerprint::is_of_dead_letter(self.prints.get(id, offset)?, message);
                    ensure!(same, fault(offset, "differs from its dead letter"));
                    self.matched += 1;
                } else if message.value.is_none() && *tombstones < run.counted.tombstones {
                    *tombstones += 1;
                } else {
                    ensure!(
                        ledger.last_expiry.max(ledger.last_release) > run.events.0,
                        fault(offset, "is no row, dead letter or counted tombstone")
                    );
                    self.dropped += 1;
                }
            }
            self.matched += rows.len() as u64;
            for reading in ledger.readings.candidates(run.reading) {
                // The log does not say which release wrote a row.
                for rules in [Rules::Current, Rules::First] {
                    if !rows.is_empty() {
                        rows = self.differing(reading, rules, epoch, rows)?;
                    }
                }
            }
            if let Some((message, _)) = rows.first() {
                bail!(fault(message.offset, "does not decode to the row that the table holds"));
            }
        }
        ensure!(
            self.dropped <= ledger.expired_rows + ledger.shared.released_records,
            Fault(format!("more records lack a row than the {} that `retain` dropped", count(ledger.expired_rows)))
        );
        Ok(())
    }

    /// Those of `rows` whose record does not give their fingerprint under `reading`.
    fn differing<'m>(
        &mut self,
        reading: Reading,
        rules: Rules,
        epoch: Epoch,
        rows: Vec<Row<'m>>,
    ) -> Result<Vec<Row<'m>>> {
        let (spec, schema) = self.ledger.readings.get(reading);
        let decoder = match self.decoders.entry((reading, rules)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let registry = scan::topic(&spec.source, self.connections)?.connection.schema_registry;
                new.insert(Decoder::with_rules(spec, schema, epoch, registry.as_ref(), rules).map_err(Error::msg)?)
            }
        };
        decoder.set_epoch(epoch);
        let mut decoded = Vec::with_capacity(rows.len());
        for (message, _) in &rows {
            let mut pushed = decoder.push(message);
            if pushed == Pushed::NewFields {
                // Declining them sends the values to `_rescued`, as the leader's refusal would have.
                decoder.infer(std::slice::from_ref(message));
                decoder.set_schema(schema);
                pushed = decoder.push(message);
            }
            if let Pushed::Unavailable(cause) = pushed {
                bail!(cause);
            }
            decoded.push(pushed == Pushed::Row);
        }
        let prints = decoder.take_rows().map(|batch| fingerprint::of_batch(&batch, TableKind::Rows)).transpose()?;
        let mut prints = prints.into_iter().flatten();
        let differs = |((_, print), decoded): &(Row, bool)| !decoded || prints.next() != Some(*print);
        Ok(rows.into_iter().zip(decoded).filter(differs).map(|(row, _)| row).collect())
    }
}

/// A record, and the fingerprint of its row.
type Row<'m> = (&'m Message<'m>, Fingerprint);
