//! Searches some of a table's files for what an erase or a discard removes, and rewrites each file that has a match.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, ensure};
use roaring::RoaringBitmap;
use stoplog_erase::{Cause, Condition, Erased, Found, Letters, Request, Search, Sought, Unjudged, new_salt};
use stoplog_model::erase::{Findings, LetterFilter, Removal, Target};
use stoplog_model::protocol::{Searching, TaskAsk, Wait};
use stoplog_model::segment::{FileKind, Segment, TableKind};
use stoplog_model::{Hash, Seq};
use stoplog_warehouse::{LocalSegment, create_anew, merge_live_rows, read_position_deletes, read_segment};

use crate::task::Task;
use crate::task::lifecycle::Signal;
use crate::task::retry::Failure;

/// Files are downloaded this many at a time, which bounds the disk that a search needs.
const SEARCHED_AT_ONCE: usize = 4;

/// What became of one file.
struct Searched {
    found: Found,
    /// The rest of its rows, if it had a match and others.
    rest: Option<LocalSegment>,
}

impl Task {
    pub(in crate::task) async fn search(self: &Arc<Self>, duty: &Searching) -> Result<Signal, String> {
        let mut search = self.begin_search(duty).await?;
        let mut findings = Findings::default();
        for inputs in duty.inputs.chunks(SEARCHED_AT_ONCE) {
            for (input, copies) in inputs.iter().zip(self.download_inputs(inputs, &duty.deletes).await?) {
                let (id, path) = (duty.erase, input.path.clone());
                let work = move |task: &Task| {
                    let searched = task.search_file(&mut search, &path, copies);
                    Ok((search, searched.map_err(|error| task.explain_failure(id, &error))?))
                };
                let searched;
                (search, searched) = self.run_once(work).await;
                self.record_findings(input, searched, &mut findings).await?;
            }
        }
        if !findings.removals.is_empty() {
            let places = self.run_once(move |task| task.write_places(&search.erased)).await;
            findings.places = self.upload_as(TableKind::Rows, FileKind::ErasedPlaces, &[places]).await?.pop();
        }
        self.submit_output(TaskAsk::Searched(findings)).await
    }

    async fn begin_search(self: &Arc<Self>, duty: &Searching) -> Result<Search, String> {
        let (assignment, id) = (self.assignment(), duty.erase);
        let sought = match &duty.target {
            Target::Rows { request, digest } => {
                let request = self.read_request(id, request, *digest).await?;
                self.seek_rows(&request).map_err(|error| self.explain_failure(id, &error))?
            }
            Target::DeadLetters(filter) if duty.is_final => {
                Sought::DeadLetters(filter.clone(), Cause::DiscardDuringErase(id))
            }
            Target::DeadLetters(filter) => Sought::DeadLetters(filter.clone(), Cause::Discard(id)),
            Target::Expired { before } => {
                let cause = if duty.is_final { Cause::DiscardDuringErase(id) } else { Cause::Expiry };
                Sought::DeadLetters(LetterFilter { before: Some(*before), ..LetterFilter::default() }, cause)
            }
        };
        let nothing_erased = || Erased::new(new_salt(&*self.worker.parts.host), duty.rereads.clone());
        let erased = self.download_erased().await?.unwrap_or_else(nothing_erased);
        let (schema, topic) = (assignment.schema.clone(), assignment.spec.source.topic.clone());
        Ok(Search { id, sought, covers: duty.covers.clone(), schema, topic, erased })
    }

    async fn read_request(&self, id: Seq, path: &str, digest: Hash) -> Result<Request, String> {
        let attempt = || async {
            match self.worker.warehouse.get(path).await {
                Ok(bytes) => Ok(Request::read(&bytes, digest)),
                Err(error) if error.is_not_found() => Ok(None),
                Err(error) => Err(Failure::Transient(error.to_string())),
            }
        };
        let lost = || format!("erase {id}: its request, {path}, is missing or altered; {}", self.way_to_cancel(id));
        self.with_retries(Wait::Warehouse, attempt).await?.ok_or_else(lost)
    }

    fn seek_rows(&self, request: &Request) -> Result<Sought> {
        let assignment = self.assignment();
        let hash_key = self.worker.config.hash_key.as_ref().map(|key| key.reveal().as_bytes());
        let condition = Condition::new(&request.condition, &assignment.schema, hash_key)?;
        let registry = self.topic().map_err(Error::msg)?.connection.schema_registry;
        let letters = Letters::new(&assignment.spec, &assignment.schema, self.decoder_setup(registry.as_ref()))?;
        Ok(Sought::Rows(condition, Box::new(letters)))
    }

    fn way_to_cancel(&self, id: Seq) -> String {
        format!("run `stoplog erase {} --cancel {id}`, and ask again", self.assignment().spec.name)
    }

    fn explain_failure(&self, id: Seq, error: &Error) -> String {
        match error.is::<Unjudged>() {
            true => format!("erase {id}: {error}, and `--dry-run` shows why; {}", self.way_to_cancel(id)),
            false => format!("erase {id}: {error:#}"),
        }
    }

    /// It removes the copies.
    fn search_file(&self, search: &mut Search, path: &str, copies: (PathBuf, Option<PathBuf>)) -> Result<Searched> {
        let (copy, deletes) = copies;
        let mut found = Found::among(deletes.as_deref().map_or(Ok(RoaringBitmap::new()), read_position_deletes)?);
        for batch in read_segment(&copy, &search.columns(path), None)? {
            search.add(path, &batch?, &mut found)?;
            ensure!(self.go_on(), "it was told to stop");
        }
        let has_rest = !found.positions.is_empty() && found.left() > 0;
        let rest = has_rest.then(|| self.write_rest(search, path, &copy, &found)).transpose()?;
        for copy in deletes.into_iter().chain([copy]) {
            std::fs::remove_file(&copy).with_context(|| format!("cannot remove {}", copy.display()))?;
        }
        Ok(Searched { found, rest })
    }

    fn write_rest(&self, search: &Search, path: &str, copy: &Path, found: &Found) -> Result<LocalSegment> {
        let (output, memory) = (self.directory.join("rest.parquet"), self.memory_budget().total());
        let input = [(copy.to_owned(), &found.positions | &found.hidden)];
        let schema = search.schema_of(path);
        Ok(merge_live_rows(&input, &output, &schema, memory, &mut || self.go_on())?)
    }

    /// Uploads the rest of `input`'s rows if it had a match, and adds what became of it to `to`.
    async fn record_findings(&self, input: &Segment, searched: Searched, to: &mut Findings) -> Result<(), String> {
        let Searched { found, rest } = searched;
        to.needs_another_pass |= found.needs_another_pass;
        if found.positions.is_empty() {
            to.undecoded.extend((found.undecoded > 0).then(|| (input.path.clone(), found.undecoded)));
            return Ok(());
        }
        let output = match &rest {
            Some(rest) => Some(self.upload_in_place_of(input, rest).await?),
            None => None,
        };
        to.removals.push(Removal { input: input.path.clone(), removed: found.visible(), output });
        Ok(())
    }

    fn write_places(&self, erased: &Erased) -> Result<LocalSegment, String> {
        let file = self.directory.join("places");
        let bytes = erased.encode().map_err(|error| error.to_string())?;
        let written = create_anew(&file).and_then(|mut created| created.write_all(&bytes));
        written.map_err(|error| format!("cannot write {}: {error}", file.display()))?;
        let (rows, checksum) = (erased.count(), Hash::of(&[&bytes]));
        Ok(LocalSegment { file, rows, bytes: bytes.len() as u64, checksum, partition: <_>::default() })
    }
}
