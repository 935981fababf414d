//! Reads a supervisor's published spans from Kafka again, and compares each record with its row or dead letter.

use std::collections::BTreeMap;

use anyhow::{Error, Result, bail, ensure};
use stoplog_decode::Pushed;
use stoplog_kafka::{Brokers, Kafka, Snapshot, Topic};
use stoplog_model::message::Message;
use stoplog_model::spec::Source;
use stoplog_model::wording::{count, counted};
use stoplog_model::{Epoch, Offset, Offsets, Span};

use super::Checks;
use super::fingerprint::{self, Prints};
use super::holdings::{Held, Holdings, bits};
use super::ledger::{LaneId, Ledger, Run};
use super::rereading::Rereader;
use crate::scan::{self, Scan, Step};
use crate::{Fault, Meter, Progress};

pub struct Comparison<'a> {
    ledger: &'a Ledger,
    kafka: &'a Brokers,
    topic: Topic,
    /// What Kafka still has of each lane.
    spans: BTreeMap<LaneId, Span>,
    /// For the check of the files to fill.
    pub prints: Prints,
    rereader: Rereader<'a>,
    /// The offsets in files that no record has matched yet.
    unmatched: Holdings,
    /// What has been seen in each run, by its lane and index.
    rowless: BTreeMap<(LaneId, usize), Rowless>,
    matched: u64,
    /// The rows of the matched records, beyond one each.
    extra_rows: u64,
    /// Records whose rows `retain` has dropped.
    dropped: u64,
    /// Records that were removed as doubles, or lie in the gap of a repair.
    excused: u64,
    /// Records that an erase or a discard has removed, whole or in part.
    erased: u64,
}

/// Records that are only counted.
#[derive(Default)]
struct Rowless {
    tombstones: u64,
    filtered: u64,
}

pub(super) fn still_in_kafka(ledger: &Ledger, seen: &Snapshot) -> Result<BTreeMap<LaneId, Span>, Fault> {
    let mut spans = BTreeMap::new();
    for (id @ (epoch, partition), lane) in &ledger.lanes {
        let topic_id = &ledger.topic_ids[epoch];
        // Without topic ids, an earlier epoch may have read an earlier topic.
        let lacks_ids = topic_id.is_empty() || seen.topic_id.is_empty();
        let may_be_another_topic =
            if lacks_ids { ledger.topic_ids.contains_key(&(epoch + 1)) } else { *topic_id != seen.topic_id };
        if may_be_another_topic {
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

/// Where to start and end reading each partition that has offsets in `epoch`.
pub(super) fn bounds_in_epoch(spans: &BTreeMap<LaneId, Span>, epoch: Epoch) -> (Offsets, Offsets) {
    let wanted = spans.iter().filter(|((of, _), span)| *of == epoch && !span.is_empty());
    wanted.map(|((_, partition), span)| ((*partition, span.start), (*partition, span.end))).unzip()
}

impl<'a> Comparison<'a> {
    pub async fn begin(ledger: &'a Ledger, source: &Source, checks: &'a Checks, kafka: &'a Brokers) -> Result<Self> {
        let topic = scan::topic(source, &checks.connections)?;
        let spans = still_in_kafka(ledger, &kafka.look(&topic).await.and_then(Snapshot::whole).map_err(Error::msg)?)?;
        Ok(Self {
            ledger,
            kafka,
            topic,
            prints: Prints::new(&spans)?,
            spans,
            rereader: Rereader::new(&ledger.readings, checks),
            unmatched: Holdings::default(),
            rowless: BTreeMap::new(),
            matched: 0,
            extra_rows: 0,
            dropped: 0,
            excused: 0,
            erased: 0,
        })
    }

    /// Returns its findings.
    pub async fn finish(mut self, holdings: Holdings, progress: Progress) -> Result<Vec<String>> {
        self.unmatched = holdings;
        let mut meter = (progress.meter)("reading Kafka", Some(self.spans.values().map(|span| span.len()).sum()));
        for epoch in self.ledger.topic_ids.keys() {
            self.read_epoch(*epoch, &mut meter).await?;
        }
        // If the broker does not say, the topic may be compacted.
        let compacts = self.kafka.compacts(&self.topic).await.unwrap_or(true);
        let (mut expired, mut compacted) = (0, 0);
        for (id @ (epoch, partition), Held { rows, dead_letters, .. }) in std::mem::take(&mut self.unmatched.0).iter() {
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
        let tombstones = counted(self.rowless.values().map(|seen| seen.tombstones).sum(), "counted tombstone");
        let matched =
            format!("{} in Kafka found equal in the table, and {tombstones}", counted(self.matched, "record"));
        let dropped = match self.ledger.last_release {
            0 => "in Kafka dropped from the table by `retain`",
            _ => "in Kafka no longer in Stoplog's own files, and not compared",
        };
        let split =
            (self.extra_rows > 0).then(|| format!("split records gave {}", counted(self.extra_rows, "extra row")));
        let others = [
            (self.rowless.values().map(|seen| seen.filtered).sum(), "in Kafka filtered, as counted"),
            (expired, "in the table expired from Kafka, and could not be compared"),
            (compacted, "in the table compacted away in Kafka, and could not be compared"),
            (self.dropped, dropped),
            (self.erased, "in Kafka erased or discarded"),
            (self.excused, "in Kafka removed from the table as doubles, or lost in a recorded gap"),
        ];
        let others = others.iter().filter(|(n, _)| *n > 0).map(|(n, fate)| format!("{} {fate}", counted(*n, "record")));
        Ok([matched].into_iter().chain(split).chain(others).collect())
    }

    async fn read_epoch(&mut self, epoch: Epoch, meter: &mut Meter) -> Result<()> {
        let (start, ends) = bounds_in_epoch(&self.spans, epoch);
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
            let (with_rows, without_rows) = self.sort(id, index, messages)?;
            self.compare_rows(id, &lane.runs[index], with_rows)?;
            self.account_for(id, index, without_rows)?;
        }
        ensure!(
            self.dropped <= ledger.expired_rows + ledger.shared.released_records,
            Fault(format!("more records lack a row than the {} that `retain` dropped", count(ledger.expired_rows)))
        );
        Ok(())
    }

    /// Settles a run's dead letters and tombstones. Returns the records that have rows, and the others.
    fn sort<'m>(&mut self, id: LaneId, index: usize, messages: &[Message<'m>]) -> Result<(Records<'m>, Records<'m>)> {
        let run = &self.ledger.lanes[&id].runs[index];
        let (held, seen) = (self.unmatched.0.entry(id).or_default(), self.rowless.entry((id, index)).or_default());
        let (mut with_rows, mut without_rows) = (Vec::new(), Vec::new());
        for message in messages {
            let offset = message.offset;
            if held.rows.remove(offset.cast_unsigned()) {
                match self.ledger.erasures.has_part_of(id, offset) {
                    true => self.erased += 1,
                    false => with_rows.push(message.clone()),
                }
            } else if held.dead_letters.remove(offset.cast_unsigned()) {
                let same = fingerprint::is_of_dead_letter(self.prints.get(id, offset)?, message);
                ensure!(same, fault(id, run, offset, "differs from its dead letter"));
                self.matched += 1;
            } else if self.ledger.erasures.has(id, offset) {
                self.erased += 1;
            } else if self.ledger.absences.excuses(id, offset) {
                self.excused += 1;
            } else if message.value.is_none() && seen.tombstones < run.counted.tombstones {
                seen.tombstones += 1;
            } else {
                without_rows.push(message.clone());
            }
        }
        Ok((with_rows, without_rows))
    }

    fn compare_rows(&mut self, id: LaneId, run: &Run, records: Records) -> Result<()> {
        let (held, may_have_expired) = (&self.unmatched.0[&id], self.ledger.last_removal() > run.events.0);
        let differing = self.rereader.unexplained(run.reading, id.0, records, |record, pushed, print| {
            let is_equal = pushed.rows() > 0 && print == self.prints.get(id, record.offset)?;
            // The rows of one record may lie in table partitions of different ages.
            let has_lost_rows =
                !is_equal && may_have_expired && (1..pushed.rows()).contains(&held.items_at(record.offset));
            self.matched += u64::from(is_equal);
            self.extra_rows += if is_equal { pushed.rows() as u64 - 1 } else { 0 };
            self.dropped += u64::from(has_lost_rows);
            Ok(is_equal || has_lost_rows)
        })?;
        match differing.first() {
            Some(record) => bail!(fault(id, run, record.offset, "does not decode to the row that the table holds")),
            None => Ok(()),
        }
    }

    /// Each of these must be filtered, an envelope that stands for a tombstone, or dropped by `retain`.
    fn account_for(&mut self, id: LaneId, index: usize, mut records: Records) -> Result<()> {
        let (ledger, seen) = (self.ledger, self.rowless.entry((id, index)).or_default());
        let run = &ledger.lanes[&id].runs[index];
        let filtered_max = run.counted.filtered + run.counted.dead_letters.min(ledger.retry_filtered);
        if seen.filtered < filtered_max || seen.tombstones < run.counted.tombstones {
            records = self.rereader.unexplained(run.reading, id.0, records, |_, pushed, _| {
                let (count, counted) = match pushed {
                    Pushed::Filtered => (&mut seen.filtered, filtered_max),
                    Pushed::Tombstone => (&mut seen.tombstones, run.counted.tombstones),
                    _ => return Ok(false),
                };
                let is_counted = *count < counted;
                *count += u64::from(is_counted);
                Ok(is_counted)
            })?;
        }
        if let Some(record) = records.first().filter(|_| ledger.last_removal() <= run.events.0) {
            bail!(fault(id, run, record.offset, "is no row, dead letter or counted tombstone, and was not filtered"));
        }
        self.dropped += records.len() as u64;
        Ok(())
    }
}

type Records<'m> = Vec<Message<'m>>;

fn fault(id: LaneId, run: &Run, offset: Offset, problem: &str) -> Fault {
    Fault(format!("Kafka's record at offset {offset} {problem} ({})", run.place(id)))
}
