//! Works out the plan of a repair, a reprocessing or a removal of doubles from a table's lineage.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use stoplog_kafka::Snapshot;
use stoplog_model::protocol::SEGMENTS_PER_PUBLISH_MAX;
use stoplog_model::reread::{Lane, Output, Pass, Plan, Purpose, Reading};
use stoplog_model::segment::{TableKind, file_name};
use stoplog_model::state::Table;
use stoplog_model::{Code, Hash, Partition, Refusal, Span};

use super::spans::Spans;
use super::{File, LEFT_OVER, Lineage, Origins};

/// A plan is one event, and is in every assignment of its task.
const PLAN_BYTES_MAX: usize = 4 << 20;

/// Each may leave a remnant, and those share one event with the files that are read from Kafka.
const THINNED_FILES_MAX: usize = SEGMENTS_PER_PUBLISH_MAX / 2;

/// What Kafka has now, by topic. A topic that is left out counts as gone.
pub type Looks = BTreeMap<String, Snapshot>;

/// What a repair is asked to do.
pub struct Repair<'a> {
    pub lost: &'a [String],
    pub accepts_loss: bool,
    /// Nothing is read again.
    pub gives_up: bool,
    /// The warehouse's. One table partition may have some files with a salted digest, and some without.
    pub salt: Hash,
}

impl Lineage {
    /// The topics that these files may have records of.
    pub fn topics_of(&self, paths: &[String]) -> BTreeSet<String> {
        let origins = paths.iter().filter_map(|path| self.files.get(path)).flat_map(|file| file.origins.values());
        origins
            .flat_map(Spans::iter)
            .map(|(lane, _)| &lane.topic)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .cloned()
            .collect()
    }

    pub fn repair_plan(&self, table: &Table, repair: &Repair, looks: &Looks) -> Result<Plan, Refusal> {
        let mut plan = Plan { lost: repair.lost.to_vec(), ..Plan::empty(Purpose::Repair) };
        plan.accepts_loss = repair.accepts_loss;
        let mut lost = BTreeMap::new();
        for path in repair.lost {
            match self.files.get(path) {
                // Only a resolver knows where a keyed table's rows are from.
                _ if table.keyed.is_some() && TableKind::of(path) == TableKind::Rows => {}
                Some(file) => drop(lost.insert(path, file)),
                // Another request has had it replaced since it was checked.
                None if table.file(path).is_none() => {
                    return Err(Code::Conflict.because(format!("{}: {path} has left the table; try again", table.name)));
                }
                None => return Err(unknown_file(table, path)),
            }
        }
        let mut outputs = BTreeMap::<Output, Origins>::new();
        let mut scope = Spans::default();
        for (path, file) in &lost {
            let output = match TableKind::of(path) {
                TableKind::Rows => Output::LostRows { layout: file.partition.layout },
                TableKind::DeadLetters => Output::LostDeadLetters,
            };
            let origins = outputs.entry(output).or_default();
            file.add_origins_to(origins);
            origins.remove(LEFT_OVER);
            file.origins.values().for_each(|spans| scope.add_all(spans));
        }
        let mut wanted = Spans::default();
        outputs.values().flat_map(Origins::values).for_each(|spans| wanted.add_all(spans));
        plan.left_over = scope.without(&wanted).stretches();
        let readable = if repair.gives_up { Spans::default() } else { self.in_kafka(&wanted, looks) };
        let gone = wanted.without(&readable);
        for (output, origins) in outputs {
            self.add_passes(&mut plan, output, origins, &gone);
        }
        plan.beside = self.files_beside(table, &lost, &readable, repair.salt)?;
        (plan.scope, plan.gone, plan.topic_ids) = (scope.stretches(), gone.stretches(), topic_ids(looks));
        within_bounds(table, plan)
    }

    /// No offset is in two of them. One that was retried goes with the readings that include the retry.
    fn add_passes(&self, plan: &mut Plan, output: Output, origins: Origins, gone: &Spans) {
        let (mut origins, mut settled) = (Vec::from_iter(origins), gone.clone());
        origins.sort_by_key(|(readings, _)| Reverse(readings.len()));
        for (readings, spans) in origins {
            let stretches = spans.without(&settled).stretches();
            settled.add_all(&spans);
            if !stretches.is_empty() {
                let readings = readings.into_iter().map(|reading| self.copy_reading(plan, reading)).collect();
                plan.passes.push(Pass { stretches, readings, output });
            }
        }
    }

    /// The same reading, by the positions of its spec and its schema in `plan`.
    fn copy_reading(&self, plan: &mut Plan, reading: Reading) -> Reading {
        Reading {
            spec: position_in(&mut plan.specs, &self.specs[reading.spec].0),
            schema: position_in(&mut plan.schemas, &self.schemas[reading.schema]),
        }
    }

    /// The files whose records could be taken for those of the lost ones. A row in another table partition of the same
    /// layout cannot.
    fn files_beside(
        &self,
        table: &Table,
        lost: &BTreeMap<&String, &File>,
        offsets: &Spans,
        salt: Hash,
    ) -> Result<Vec<String>, Refusal> {
        let digests = |file: &File| [file.partition, file.partition.salted(salt)];
        let of_rows = lost.iter().filter(|(path, _)| TableKind::of(path) == TableKind::Rows);
        let partitions: BTreeSet<_> = of_rows.flat_map(|(_, file)| digests(file)).collect();
        let layouts: BTreeSet<_> = partitions.iter().map(|partition| partition.layout).collect();
        let is_alike = |path: &String, file: &File| {
            TableKind::of(path) == TableKind::DeadLetters
                || digests(file).iter().any(|digest| partitions.contains(digest))
                || layouts.iter().any(|layout| *layout != file.partition.layout)
        };
        self.files_holding(table, offsets, |path, file| !lost.contains_key(path) && is_alike(path, file))
    }

    /// `range` has the offsets to read again, for each partition of `topic`.
    pub fn reprocess_plan(
        &self,
        table: &Table,
        topic: &str,
        range: &BTreeMap<Partition, Span>,
        looks: &Looks,
    ) -> Result<Plan, Refusal> {
        let wanted = self.published.clipped(|lane| range.get(&lane.partition).copied().filter(|_| lane.topic == topic));
        let scope = self.in_kafka(&wanted, looks);
        let mut plan =
            Plan { scope: scope.stretches(), topic_ids: topic_ids(looks), ..Plan::empty(Purpose::Reprocess) };
        plan.gone = wanted.without(&scope).stretches();
        plan.passes = vec![Pass { stretches: scope.stretches(), readings: Vec::new(), output: Output::Everything }];
        plan.thinned = self.files_holding(table, &scope, |_, _| true)?;
        within_bounds(table, plan)
    }

    pub fn deduplicate_plan(&self, table: &Table) -> Result<Plan, Refusal> {
        let (mut earlier, mut later) = (Spans::default(), Spans::default());
        let epochs: BTreeSet<_> = self.published.iter().map(|(lane, _)| lane.epoch).collect();
        for (lane, span) in self.published.without(&self.overwritten).iter() {
            for epoch in epochs.range(lane.epoch + 1..) {
                let again = Lane { epoch: *epoch, ..lane.clone() };
                for doubled in self.published.within(&again, span) {
                    earlier.add(lane, doubled);
                    later.add(&again, doubled);
                }
            }
        }
        let mut plan = Plan { scope: earlier.stretches(), ..Plan::empty(Purpose::Deduplicate) };
        plan.beside = self.files_holding(table, &later, |_, _| true)?;
        plan.thinned = self.files_holding(table, &earlier, |_, _| true)?;
        within_bounds(table, plan)
    }

    /// The part of `offsets` where Kafka still has the log that was read.
    fn in_kafka(&self, offsets: &Spans, looks: &Looks) -> Spans {
        offsets.without(&self.overwritten).clipped(|lane| {
            let source = self.sources.values().find(|source| source.topic == lane.topic)?;
            let look = looks.get(&lane.topic)?;
            let is_same = look.topic_id.is_empty() || source.topic_id.is_empty() || look.topic_id == source.topic_id;
            let marks = look.partitions.get(&lane.partition).filter(|_| is_same)?;
            Some(Span { start: marks.low, end: marks.stable })
        })
    }

    /// The wanted files that may hold any of `offsets`. Each has to be intact, and still Stoplog's own.
    fn files_holding(
        &self,
        table: &Table,
        offsets: &Spans,
        is_wanted: impl Fn(&String, &File) -> bool,
    ) -> Result<Vec<String>, Refusal> {
        let name = &table.name;
        let is_unknown = |path: &&String| table.keyed.is_none() && !self.files.contains_key(*path);
        if let Some(path) = table.all_files().map(|file| &file.path).find(is_unknown) {
            return Err(unknown_file(table, path));
        }
        let holding = self.files.iter().filter(|(path, file)| is_wanted(path, file) && file.may_hold(offsets));
        let paths: Vec<_> = holding.map(|(path, _)| path.clone()).collect();
        if let Some(path) = paths.iter().find(|path| table.file(path).is_none()) {
            return Err(Code::Conflict.because(format!(
                "{name}: another writer has changed {}, which had records of the same offsets, so some might end up in \
                 the table twice",
                file_name(path)
            )));
        }
        if let Some(path) = paths.iter().find(|path| table.is_damaged(path)) {
            return Err(Code::Conflict.because(format!("{name}: {path} is damaged; run `stoplog repair {name}` first")));
        }
        Ok(paths)
    }
}

/// Appends `item` unless `items` has it.
fn position_in<T: Clone + PartialEq>(items: &mut Vec<T>, item: &T) -> usize {
    items.iter().position(|known| known == item).unwrap_or_else(|| {
        items.push(item.clone());
        items.len() - 1
    })
}

fn topic_ids(looks: &Looks) -> BTreeMap<String, String> {
    looks.iter().map(|(topic, look)| (topic.clone(), look.topic_id.clone())).collect()
}

fn unknown_file(table: &Table, path: &str) -> Refusal {
    Code::Internal.because(format!("{}: the log does not say what {path} holds; run `stoplog verify`", table.name))
}

fn within_bounds(table: &Table, plan: Plan) -> Result<Plan, Refusal> {
    let bytes = serde_json::to_vec(&plan).map_or(usize::MAX, |json| json.len());
    if bytes <= PLAN_BYTES_MAX && plan.thinned.len() <= THINNED_FILES_MAX {
        return Ok(plan);
    }
    let way_on = match plan.purpose {
        Purpose::Repair => "give the files up with `--give-up --yes`, and reprocess the gaps a range at a time",
        Purpose::Reprocess => "take a shorter range",
        Purpose::Deduplicate => "wait until compaction has made the files fewer",
    };
    Err(Code::TooLarge.because(format!(
        "{}: the {} concerns {} files and {} spans, which is too much for one event; {way_on}",
        table.name,
        plan.purpose.noun(),
        plan.inputs().count() + plan.lost.len(),
        plan.scope.len()
    )))
}
