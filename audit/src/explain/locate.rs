//! Finds a published offset in the files that may hold it, or says why none does.

use stoplog_model::api::{Explanation, Fate};
use stoplog_model::segment::TableKind;
use stoplog_model::state::Table;
use stoplog_model::{Record, Refusal};

use super::{FILTERED, Trail};
use crate::TableFiles;
use crate::search::{Found, Place, Search};
use crate::segments::SegmentCopies;

impl Trail {
    /// Once it has followed the log, looks in the files that may hold the offset.
    pub async fn explain(
        mut self,
        table: &Table,
        copies: &SegmentCopies,
        files: &TableFiles,
    ) -> Result<Explanation, Refusal> {
        if self.answer.fate == Fate::NoRecord {
            self.locate(table, copies, files).await?;
        }
        Ok(self.answer)
    }

    async fn locate(&mut self, table: &Table, copies: &SegmentCopies, files: &TableFiles) -> Result<(), Refusal> {
        let answer = &mut self.answer;
        let wanted = Place {
            epoch: answer.epoch,
            partition: answer.partition,
            offset: answer.offset,
            topic: self.topic.clone(),
        };
        let paths: Vec<_> = self.files.keys().collect();
        match (Search { table, files, copies, wanted }).among(&paths).await? {
            Found::InOwnFile(path) => {
                (answer.fate, answer.summary) = fate_in(TableKind::of(&path));
                answer.file = Some(files.location(&path));
                answer.events.extend(self.files[&path].iter().map(|seq| self.moves[seq].to_json()));
            }
            Found::InOtherFile { kind, location, may_be_hidden } => {
                (answer.fate, answer.summary) = fate_in(kind);
                answer.summary += if may_be_hidden {
                    ", unless another writer's equality deletes hide it"
                } else {
                    ", in a file that another writer has written or changed"
                };
                answer.file = Some(location);
            }
            Found::Disturbed => {
                answer.fate = Fate::Deleted;
                answer.summary =
                    "it was published, and is not in the table; another writer has removed rows of its span".into();
                if self.has_expired_files {
                    answer.summary += ", and `retain` has dropped files of it";
                }
            }
            Found::Nowhere => self.explain_absence(),
        }
        Ok(())
    }

    fn explain_absence(&mut self) {
        if let Some(fate) = self.taken_away.take() {
            (self.answer.fate, self.answer.summary) = fate;
            return self.answer.events.extend(self.moves.values().map(Record::to_json));
        }
        let has_filtered = self.has_filtered();
        let answer = &mut self.answer;
        let hole = "a transaction marker, or a record that was aborted or compacted away";
        let has_holes = self.counted.records() < self.counted.span().len();
        (answer.fate, answer.summary) = match (self.has_expired_files, self.counted.tombstones) {
            (true, _) if has_filtered => {
                (Fate::Expired, "it was filtered, or published in files that `retain` has since dropped".into())
            }
            (false, 0) if has_filtered && !has_holes => (Fate::Filtered, FILTERED.into()),
            (false, _) if has_filtered => {
                (Fate::NoRecord, format!("it left no row: it was filtered, or is a counted tombstone, {hole}"))
            }
            (true, _) => (Fate::Expired, "it was published, and `retain` has since dropped files of its span".into()),
            (false, 0) => (Fate::NoRecord, format!("its span was published with no record there: it is {hole}")),
            (false, count) => {
                (Fate::NoRecord, format!("it is one of its span's {count} counted tombstones, or {hole}"))
            }
        };
        answer.events.extend(self.moves.values().filter(|_| self.has_expired_files).map(Record::to_json));
    }
}

fn fate_in(table: TableKind) -> (Fate, String) {
    match table {
        TableKind::Rows => (Fate::Row, "it is a row".into()),
        TableKind::DeadLetters => (Fate::DeadLetter, "it is a dead letter".into()),
    }
}
