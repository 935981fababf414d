//! Decodes dead letters, to see whether an erase's condition matches them.

use anyhow::{Error, Result, bail};
use stoplog_decode::{DeadLetter, Decoder, Pushed, Setup};
use stoplog_model::schema::Schema;
use stoplog_model::spec::Spec;

use crate::Condition;

/// The default has no decoder, and so cannot tell whether any dead letter matches.
#[derive(Default)]
pub struct Letters {
    decoder: Option<Decoder>,
    schema: Schema,
}

impl Letters {
    pub fn new(spec: &Spec, schema: &Schema, setup: Setup) -> Result<Self> {
        // A dead letter holds its record, whether or not `where` would keep it.
        let mut spec = spec.clone();
        spec.table.filter = None;
        let decoder = Decoder::with(&spec, schema, 1, setup).map_err(Error::msg)?;
        Ok(Self { decoder: Some(decoder), schema: schema.clone() })
    }

    /// Whether the condition matches the letter's record. None if that cannot be told, or if only some of its rows
    /// match. It is also None for a letter that does not hold its whole record, which may still be in Kafka.
    pub(crate) fn matches(&mut self, letter: &DeadLetter, condition: &Condition) -> Result<Option<bool>> {
        let Some(decoder) = self.decoder.as_mut().filter(|_| !letter.is_bare && !letter.is_cut) else {
            return Ok(None);
        };
        decoder.set_epoch(letter.epoch);
        if let Some(topic) = letter.topic {
            decoder.set_topic(topic);
        }
        let mut pushed = decoder.push(&letter.message);
        if pushed == Pushed::NewFields {
            // The condition names none of them.
            decoder.infer(std::slice::from_ref(&letter.message));
            decoder.set_schema(&self.schema);
            pushed = decoder.push(&letter.message);
        }
        if let Pushed::Unavailable(cause) = pushed {
            bail!(cause);
        }
        let Some(rows) = decoder.take_rows().filter(|rows| rows.num_rows() > 0) else { return Ok(None) };
        let Ok(matches) = condition.matches(&rows, |_| true) else { return Ok(None) };
        Ok(match matches.true_count() {
            0 => Some(false),
            count => (count == rows.num_rows()).then_some(true),
        })
    }
}
