//! What erases and discards have removed of one topic, which the files and Kafka are checked against.

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::RecordBatch;
use stoplog_erase::{Erased, Verdict};
use stoplog_model::erase::Place;
use stoplog_model::schema::Schema;
use stoplog_model::{Offset, Span};

use super::Audit;
use super::holdings::{bits, coordinates};
use super::ledger::LaneId;
use crate::erased::erased_places;
use crate::{Fault, Log, TableFiles};

#[derive(Default)]
pub struct Erasures {
    /// None if nothing has been removed from the table.
    erased: Option<Arc<Erased>>,
    topic: String,
}

impl Erasures {
    fn place(&self, (epoch, partition): LaneId, offset: Offset) -> Place<'_> {
        Place { topic: &self.topic, epoch, partition, offset }
    }

    /// How many times anything of the span's records was removed from the files.
    pub fn count_within(&self, (epoch, partition): LaneId, span: Span) -> u64 {
        self.erased.as_ref().map_or(0, |erased| erased.removals_within(&self.topic, epoch, partition, bits(span)))
    }

    /// Whether the record was removed, or left out when it was read again.
    pub fn has(&self, lane: LaneId, offset: Offset) -> bool {
        self.erased.as_ref().is_some_and(|erased| erased.removal_at(self.place(lane, offset)).is_some())
    }

    pub fn has_part_of(&self, lane: LaneId, offset: Offset) -> bool {
        self.erased.as_ref().is_some_and(|erased| erased.verdict(self.place(lane, offset)) == Verdict::PartlyErased)
    }

    /// For each row or change, whether an erase keeps it out of the table.
    pub fn among(&self, batch: &RecordBatch, schema: &Schema) -> Result<Vec<bool>> {
        let Some(erased) = &self.erased else { return Ok(vec![false; batch.num_rows()]) };
        Ok(erased.causes(batch, schema, &self.topic)?.iter().map(Option::is_some).collect())
    }

    /// The first row that an erase has removed, and that is back.
    pub fn find_returned(&self, batch: &RecordBatch, schema: &Schema) -> Result<Option<(LaneId, Offset)>> {
        if self.erased.is_none() {
            return Ok(None);
        }
        let was_removed =
            |(lane, offset): &(LaneId, Offset)| self.count_within(*lane, Span { start: *offset, end: offset + 1 }) > 0;
        let erased = coordinates(batch, schema).zip(self.among(batch, schema)?).filter(|(_, is_erased)| *is_erased);
        Ok(erased.map(|(place, _)| place).find(was_removed))
    }
}

impl Audit<'_> {
    /// Tells the ledger of each topic of the table of `name`.
    pub(super) async fn load_erasures(&mut self, name: &str) -> Result<()> {
        loop {
            let Some(owner) = self.state.supervisors.get(name).cloned().filter(|_| self.checks.files) else {
                return Ok(());
            };
            let Some(places) = &owner.table.erasing.places else { return Ok(()) };
            let erased = match erased_places(&TableFiles::Own(self.warehouse()?), &owner.table).await {
                Ok(erased) => Some(Arc::new(erased)),
                // A later erase may have replaced the file since the log was read.
                Err(_) if self.has_replaced_places(name, &places.path).await? => continue,
                Err(refusal) => bail!(Fault(format!("its erased places cannot be read: {refusal}"))),
            };
            for feeder in self.state.feeders(&owner) {
                if let Some(ledger) = self.deleted.get_mut(&feeder.id).or_else(|| self.ledgers.get_mut(feeder.name())) {
                    ledger.erasures = Erasures { erased: erased.clone(), topic: feeder.spec.source.topic.clone() };
                }
            }
            return Ok(());
        }
    }

    async fn has_replaced_places(&mut self, name: &str, path: &str) -> Result<bool> {
        if !matches!(self.log, Log::Export { .. }) {
            self.read_events().await?;
        }
        let places = self.state.supervisors.get(name).and_then(|owner| owner.table.erasing.places.as_ref());
        Ok(places.is_none_or(|places| places.path != path))
    }
}
