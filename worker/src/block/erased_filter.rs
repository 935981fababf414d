//! Keeps what has been erased out of a block, when its records are read again. They count as filtered.

use std::sync::Arc;

use arrow_array::RecordBatch;
use stoplog_decode::{Decoder, Pushed};
use stoplog_erase::{Erased, Verdict};
use stoplog_model::Epoch;
use stoplog_model::erase::Place;
use stoplog_model::message::Message;
use stoplog_model::protocol::Assignment;
use stoplog_model::schema::Schema;
use stoplog_warehouse::rows_at;

/// A decoder may take only the first of the records that it is given, so no more than this are judged ahead.
const JUDGED_AT_ONCE: usize = 1_024;

pub(crate) struct ErasedFilter {
    erased: Option<Arc<Erased>>,
    pub topic: String,
    pub epoch: Epoch,
    /// The rows that it has taken out of the decoder and kept, which come before those that are still there.
    kept: Vec<RecordBatch>,
    kept_bytes: usize,
    /// Why it could not tell which rows are erased. Once set, [`Self::take_rows`] always fails.
    failure: Option<String>,
}

impl ErasedFilter {
    pub fn new(erased: Option<Erased>, assignment: &Assignment) -> Self {
        Self {
            erased: erased.map(Arc::new),
            topic: assignment.spec.source.topic.clone(),
            epoch: assignment.epoch,
            kept: Vec::new(),
            kept_bytes: 0,
            failure: None,
        }
    }

    pub fn bytes(&self) -> usize {
        self.kept_bytes
    }

    pub fn take_rows(&mut self) -> Result<Vec<RecordBatch>, String> {
        self.kept_bytes = 0;
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        Ok(std::mem::take(&mut self.kept))
    }

    /// Whether the record's dead letter was discarded or has expired in this epoch, or anything of it was erased.
    pub fn was_removed(&self, message: &Message) -> bool {
        self.erased.as_ref().is_some_and(|erased| erased.removal_at(self.place_of(message)).is_some())
    }

    fn place_of(&self, message: &Message) -> Place<'_> {
        Place { topic: &self.topic, epoch: self.epoch, partition: message.partition, offset: message.offset }
    }

    /// As [`Decoder::push_many`].
    #[inline]
    pub fn push_many(
        &mut self,
        decoder: &mut Decoder,
        schema: &Schema,
        messages: &[Message],
        bytes_max: usize,
        outcomes: &mut Vec<Pushed>,
    ) {
        let (Some(erased), Some(first)) = (self.erased.clone(), messages.first()) else {
            return decoder.push_many(messages, bytes_max, outcomes);
        };
        let verdict_on = |message| erased.verdict(self.place_of(message));
        let verdict = verdict_on(first);
        let alike = messages.iter().take(JUDGED_AT_ONCE).take_while(|message| verdict_on(message) == verdict).count();
        match verdict {
            Verdict::Kept => decoder.push_many(&messages[..alike], bytes_max, outcomes),
            Verdict::Erased => outcomes.extend(std::iter::repeat_n(Pushed::Filtered, alike)),
            Verdict::PartlyErased | Verdict::DependsOnKey => {
                self.keep(decoder.take_rows());
                let before = outcomes.len();
                decoder.push_many(&messages[..alike], bytes_max, outcomes);
                let outcomes = &mut outcomes[before..];
                if let Err(error) = self.keep_unerased(&erased, decoder.take_rows(), schema, outcomes) {
                    self.failure = Some(format!("cannot leave out what is erased: {error}"));
                }
                // A dead letter would hold the erased rows too.
                if verdict == Verdict::PartlyErased {
                    let bad = outcomes.iter_mut().filter(|pushed| matches!(pushed, Pushed::Bad(_)));
                    bad.for_each(|pushed| *pushed = Pushed::Filtered);
                }
            }
        }
    }

    /// Keeps the rows that are not erased, and corrects `outcomes`, which count `rows`, to match.
    fn keep_unerased(
        &mut self,
        erased: &Erased,
        rows: Option<RecordBatch>,
        schema: &Schema,
        outcomes: &mut [Pushed],
    ) -> anyhow::Result<()> {
        let Some(rows) = rows else { return Ok(()) };
        let causes = erased.causes(&rows, schema, &self.topic)?;
        let mut of_later_records = causes.iter();
        for pushed in outcomes.iter_mut().filter(|pushed| pushed.rows() > 0) {
            *pushed = match of_later_records.by_ref().take(pushed.rows()).filter(|cause| cause.is_none()).count() {
                0 => Pushed::Filtered,
                1 => Pushed::Row,
                rows => Pushed::Split(rows),
            };
        }
        self.keep(Some(rows_at(&rows, 0, |row| causes[row as usize].is_none())?));
        Ok(())
    }

    fn keep(&mut self, rows: Option<RecordBatch>) {
        if let Some(rows) = rows.filter(|rows| rows.num_rows() > 0) {
            self.kept_bytes += rows.get_array_memory_size();
            self.kept.push(rows);
        }
    }
}
