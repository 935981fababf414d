//! One table's erases and discards: they remove only what was asked for, and an erase that has ended has left nothing.

use std::collections::{BTreeMap, BTreeSet};

use stoplog_model::erase::{Covered, Target};
use stoplog_model::{Epoch, Offset, Partition, Seq};

use super::table::Row;
use crate::fake::key_of;
use crate::world::{count, require};

#[derive(Default)]
pub struct Erasures {
    requests: BTreeMap<Seq, Request>,
    /// Whether what the current job removes is to stay out.
    pub is_final: bool,
    removed: BTreeSet<(Epoch, Partition, Offset)>,
    /// The records that no epoch may read again.
    barred: BTreeSet<(Partition, Offset)>,
    /// For each erased key of a keyed table, the offset that its records are barred below.
    barred_keys: BTreeMap<i64, Offset>,
}

struct Request {
    condition: Condition,
    covered: Covered,
}

/// The conditions that the operators write.
#[derive(Clone, Copy)]
enum Condition {
    Remainder { divisor: i64, remainder: i64 },
    Key(i64),
    DeadLetters,
}

impl Request {
    fn asks_for(&self, row: &Row, is_letter: bool) -> bool {
        let Covered { epoch, cursor } = &self.covered;
        let is_covered = row.epoch < *epoch || cursor.get(&row.partition).is_some_and(|cursor| row.offset < *cursor);
        let matches = match self.condition {
            Condition::Remainder { divisor, remainder } => row.id.is_some_and(|id| id % divisor == remainder),
            Condition::Key(key) => !is_letter && key_of(row.partition, row.offset) == key,
            Condition::DeadLetters => is_letter,
        };
        is_covered && matches
    }
}

impl Erasures {
    /// `read` gives the text of a file in the bucket.
    pub fn request(&mut self, id: Seq, target: &Target, covered: &Covered, read: impl Fn(&str) -> Vec<u8>) {
        let condition = match target {
            Target::Rows { request, .. } => {
                let request: serde_json::Value = serde_json::from_slice(&read(request)).expect("a request is JSON");
                let words = request["where"].as_str().expect("a condition").split(' ');
                match words.filter_map(|word| word.parse().ok()).collect::<Vec<i64>>()[..] {
                    [divisor, remainder] => Condition::Remainder { divisor, remainder },
                    [key] => Condition::Key(key),
                    _ => panic!("no operator writes {request}"),
                }
            }
            Target::DeadLetters(_) | Target::Expired { .. } => Condition::DeadLetters,
        };
        self.requests.insert(id, Request { condition, covered: covered.clone() });
    }

    /// `gone` are the rows that a file has lost, of which the log counts `counted`. The others were hidden already.
    pub fn remove(&mut self, id: Seq, gone: &[Row], counted: u64, is_letter: bool) {
        let (request, mut rightly) = (&self.requests[&id], 0);
        for row in gone {
            let is_asked_for = request.asks_for(row, is_letter);
            if !is_asked_for && !self.bars(row.partition, row.offset, is_letter) {
                continue;
            }
            rightly += 1;
            self.removed.insert((row.epoch, row.partition, row.offset));
            self.barred.extend(self.is_final.then_some((row.partition, row.offset)));
            if let (Condition::Key(key), true) = (request.condition, is_asked_for) {
                let cursor = request.covered.cursor.get(&row.partition).copied().unwrap_or(0);
                let below = self.barred_keys.entry(key).or_default();
                *below = cursor.max(row.offset + 1).max(*below);
            }
            count(if is_letter { "dead letter discarded" } else { "row erased" });
        }
        require!(rightly >= counted, "erased", "erase {id} removed {counted} of {gone:?}, and asked for {rightly}");
    }

    /// A record that does not decode has no key.
    pub fn bars(&self, partition: Partition, offset: Offset, is_garbage: bool) -> bool {
        let is_of_key = self.barred_keys.get(&key_of(partition, offset)).is_some_and(|below| offset < *below);
        self.barred.contains(&(partition, offset)) || (is_of_key && !is_garbage)
    }

    /// Not even a reprocessing brings such a dead letter back.
    pub fn has_removed(&self, letter: &Row) -> bool {
        self.removed.contains(&(letter.epoch, letter.partition, letter.offset))
    }

    /// `rows` are those of a file that the bucket still has, when erase `id` ends.
    pub fn check_is_gone(&self, id: Seq, path: &str, rows: &[Row]) {
        let request = &self.requests[&id];
        // A later epoch may read what no erase has seen.
        let left = rows.iter().find(|row| row.epoch <= request.covered.epoch && request.asks_for(row, false));
        require!(left.is_none(), "erased", "erase {id} has ended, and {path} holds {left:?}");
    }
}
