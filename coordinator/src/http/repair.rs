//! The route that checks a table's files, and asks for the damaged ones to be replaced.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::{Extension, Json};
use stoplog_audit::{Looks, Repair, Survey};
use stoplog_model::api::{DamagedFile, RepairRequest, RereadAnswer};
use stoplog_model::command::{Command, TableCommand};
use stoplog_model::reread::{Plan, RereadCommand, offsets_in};
use stoplog_model::segment::{FileKind, Segment, TableKind, file_name};
use stoplog_model::state::{Supervisor, Table};
use stoplog_model::wording::counted;
use stoplog_model::{Code, Hash, Refusal};
use tokio::time::Instant;

use super::Shared;
use super::errors::Answer;
use super::named::Named;
use super::reread::{Planner, optional_body};
use crate::Node;
use crate::decider::Asker;

/// One call begins no further check after this long, and says where the next is to go on.
const CHECKING_MAX: Duration = Duration::from_secs(10);

/// A repair takes the damaged files of one table partition after another, until it has this many.
const LOST_FILES_MAX: usize = 1_000;

/// The damage that one event records.
const NOTED_FILES_MAX: usize = 5_000;

pub(super) async fn repair(
    State(node): Shared,
    Extension(asker): Extension<Asker>,
    Named(name): Named,
    request: Bytes,
) -> Answer<RereadAnswer> {
    let request: RepairRequest = optional_body(&request)?;
    let mut planner = Planner::new(&node, &asker, &name, request.dry_run).await?;
    if let Some(answer) = planner.repeat() {
        return Ok(Json(answer));
    }
    planner.owner.table.check_no_reread()?;
    let (survey, next) = check_files(&node, &planner.owner, &request).await?;
    if !request.dry_run {
        note_findings(&node, &asker, &planner.owner, &survey, next.is_none()).await?;
    }
    // A file that has been replaced and deleted meanwhile is not missing.
    planner.refresh().await?;
    let table = planner.owner.table.clone();
    let damaged: Vec<_> =
        survey.damaged.iter().filter_map(|(path, damage)| Some((table.file(path)?, *damage))).collect();
    planner.answer.damaged =
        damaged.iter().map(|(file, damage)| DamagedFile::of(&planner.state, &table, file, *damage)).collect();
    (planner.answer.checked, planner.answer.next) = (survey.checked, next);
    if planner.answer.next.is_some() || damaged.is_empty() {
        return Ok(Json(planner.answer));
    }
    let (lost, deferred) = files_to_replace(&table, damaged.into_iter().map(|(file, _)| file));
    planner.answer.deferred = deferred;
    Ok(Json(request_repair(&node, planner, &lost, &request).await?))
}

/// Also returns the last path that it checked, if files are left.
async fn check_files(
    node: &Node,
    owner: &Supervisor,
    request: &RepairRequest,
) -> Result<(Survey, Option<String>), Refusal> {
    if owner.outside_table(TableKind::Rows).is_some() != owner.outside_table(TableKind::DeadLetters).is_some() {
        return Err(Code::Conflict.because(format!("{} is moving to its catalog; try again", owner.name())));
    }
    let (table, began) = (&owner.table, Instant::now());
    let names: BTreeSet<_> = request.files.iter().map(|file| file_name(file.trim())).collect();
    let is_suspect =
        |file: &&Segment| names.contains(file_name(&file.path)) || table.repairs.damaged.contains_key(&file.path);
    let (suspects, mut others): (Vec<_>, Vec<_>) = table.all_files().partition(is_suspect);
    match &request.after {
        Some(after) => others.retain(|file| file.path > *after),
        None if names.is_empty() => {}
        None => {
            check_names(owner, &names, &suspects)?;
            others.clear();
        }
    }
    others.sort_by(|one, other| one.path.cmp(&other.path));
    let (files, mut survey) = (node.table_files(owner).await?, Survey::default());
    let done = survey.check(&files, &others, || began.elapsed() < CHECKING_MAX).await?;
    if done < others.len() {
        return Ok((survey, Some(others[done - 1].path.clone())));
    }
    survey.check(&files, &suspects, || true).await?;
    Ok((survey, None))
}

fn check_names(owner: &Supervisor, names: &BTreeSet<&str>, found: &[&Segment]) -> Result<(), Refusal> {
    let found: BTreeSet<_> = found.iter().map(|file| file_name(&file.path)).collect();
    match names.difference(&found).next() {
        Some(file) => Err(Code::NotFound.because(format!("{} has no current file {file:?}", owner.name()))),
        None => Ok(()),
    }
}

/// `is_whole` says that the files which were known to be damaged have been checked too.
async fn note_findings(
    node: &Node,
    asker: &Asker,
    owner: &Supervisor,
    survey: &Survey,
    is_whole: bool,
) -> Result<(), Refusal> {
    let known = owner.table.damaged_files().map(|(file, _)| &file.path);
    let intact = known.filter(|path| is_whole && !survey.damaged.contains_key(*path)).cloned().collect();
    let damaged = survey.damaged.iter().take(NOTED_FILES_MAX).map(|(path, damage)| (path.clone(), *damage)).collect();
    let command = TableCommand::Reread(RereadCommand::NoteChecked { damaged, intact });
    // The call's key is for the request that follows.
    let keyless = Asker { request: None, ..asker.clone() };
    node.decider.submit(&keyless, Command::Table(owner.name().into(), command)).await.map(drop)
}

/// Also returns how many are left for another repair. A file of rows is lost with its position deletes.
fn files_to_replace<'a>(table: &'a Table, damaged: impl Iterator<Item = &'a Segment>) -> (Vec<String>, u64) {
    let rows_of = |deletes: &Segment| {
        let mut all = table.rows.segments.values().map(|stored| &stored.segment);
        all.find(|file| table.deletes_of(&file.path).is_some_and(|own| own.path == deletes.path))
    };
    let is_deletes = |file: &Segment| FileKind::of(&file.path) == FileKind::PositionDeletes;
    let mut files: Vec<_> =
        damaged.filter_map(|file| if is_deletes(file) { rows_of(file) } else { Some(file) }).collect();
    // Dead letters come first, since the repair of rows reads them.
    let place = |file: &Segment| (TableKind::of(&file.path) == TableKind::Rows, file.partition);
    files.sort_by_key(|file| (place(file), file.path.clone()));
    files.dedup();
    let mut lost = Vec::new();
    for of_one_partition in files.chunk_by(|one, next| place(one) == place(next)) {
        if lost.len() >= LOST_FILES_MAX {
            break;
        }
        lost.extend(of_one_partition.iter().map(|file| file.path.clone()));
    }
    let deferred = (files.len() - lost.len()) as u64;
    (lost, deferred)
}

async fn request_repair(
    node: &Node,
    mut planner: Planner<'_>,
    lost: &[String],
    request: &RepairRequest,
) -> Result<RereadAnswer, Refusal> {
    check_may_repair(&planner.owner, lost, request)?;
    planner.follow_log().await?;
    let mut looks = Looks::new();
    for topic in if request.give_up { BTreeSet::new() } else { planner.lineage.topics_of(lost) } {
        let look = planner.look(&topic).await?;
        looks.extend(look.map(|look| (topic, look)));
    }
    // A warehouse in format 1 has no salt, and gets none.
    let salt = if planner.state.format < 2 { Hash::default() } else { node.salt().await? };
    let repair = Repair { lost, accepts_loss: request.yes, gives_up: request.give_up, salt };
    planner
        .request(|lineage, owner| {
            let plan = lineage.repair_plan(&owner.table, &repair, &looks)?;
            check_loss_is_accepted(owner.name(), &plan, request)?;
            Ok(plan)
        })
        .await
}

fn check_may_repair(owner: &Supervisor, lost: &[String], request: &RepairRequest) -> Result<(), Refusal> {
    let name = owner.name();
    if request.give_up && !request.yes && !request.dry_run {
        let problem = format!("{name}: this gives up all that {} held", counted(lost.len() as u64, "file"));
        return Err(Code::NeedsConfirmation.because(format!("{problem}. Confirm with --yes")));
    }
    let of_rows = lost.iter().find(|path| TableKind::of(path) == TableKind::Rows);
    match of_rows.filter(|_| owner.spec.is_keyed() && !request.give_up) {
        Some(path) => Err(Code::Conflict.because(format!(
            "{name}: {path} is damaged, and the log does not say which keys a keyed table's file held. Put the file \
             back; or take it out with `stoplog repair {name} --give-up --yes`, and have its keys read again with \
             `stoplog supervisor reset {name} --to earliest --reason \"...\" --yes`"
        ))),
        None => Ok(()),
    }
}

fn check_loss_is_accepted(name: &str, plan: &Plan, request: &RepairRequest) -> Result<(), Refusal> {
    match plan.gone.first().filter(|_| !request.yes && !request.dry_run) {
        Some(first) => Err(Code::NeedsConfirmation.because(format!(
            "{name}: Kafka no longer has {} that the damaged files may have held, beginning with {first}. Put the files \
             back, or confirm with --yes that what is lost becomes a gap",
            counted(offsets_in(&plan.gone), "offset")
        ))),
        None => Ok(()),
    }
}
