//! Writes the archive of a cluster that has ingested for a long time, by putting commands to `decide`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use stoplog_model::command::{Command, Context, FilesCommand, Projected, SourceCommand, TableCommand, WorkerCommand};
use stoplog_model::event::{PauseReason, Work};
use stoplog_model::format::{FORMAT, Format, FramedState, worker_version};
use stoplog_model::observation::{Observation, Watermarks};
use stoplog_model::protocol::{Offer, Report, TaskAsk};
use stoplog_model::segment::{Segment, TableKind, TablePartition, Writer};
use stoplog_model::span::Landmark;
use stoplog_model::spec::Spec;
use stoplog_model::state::{Phase, State, Task};
use stoplog_model::{ClusterId, CountedSpan, Hash, Incarnation, Record, TaskId, Time, codec, decide};
use stoplog_warehouse::{Archive, Warehouse};

const CLUSTER: ClusterId = ClusterId(1);
const SUPERVISORS: u32 = 10;
const PARTITIONS: i32 = 8;
const ROWS_PER_SPAN: i64 = 100;
const BYTES_PER_ROW: u64 = 50;
const PUBLISH_EVERY: Duration = Duration::from_secs(30);
const CHUNK_EVENTS: usize = 20_000;

#[derive(clap::Args)]
pub struct Args {
    /// An empty directory
    warehouse: String,
    /// Write at least this many
    #[arg(long)]
    events: u64,
    #[arg(long, default_value_t = FORMAT)]
    format: Format,
}

struct Story {
    state: State,
    now: Time,
    unarchived: Vec<Record>,
}

impl Args {
    pub async fn run(self) -> Result<Value> {
        let archive = Archive::new(Warehouse::open(&self.warehouse)?);
        let mut story = Story { state: State::default(), now: Time(1_774_915_200_000), unarchived: Vec::new() };
        story.ask(Command::Found { cluster: CLUSTER, warehouse: self.warehouse, format: self.format })?;
        story.as_worker(WorkerCommand::Join {
            slots: 4 * SUPERVISORS,
            version: worker_version(),
            again: false,
            fault: None,
        })?;
        let names: Vec<_> = (0..SUPERVISORS).map(|number| format!("topic_{number}")).collect();
        for name in &names {
            let document = json!({ "name": name, "source": { "brokers": "localhost:9092", "topic": name } });
            let spec = Spec::from_document(document).map_err(anyhow::Error::msg)?;
            story.ask(Command::Apply { spec: Box::new(spec), dry_run: false })?;
        }
        let mut end = 0;
        while story.state.head.seq < self.events {
            (story.now, end) = (story.now + PUBLISH_EVERY, end + ROWS_PER_SPAN);
            names.iter().try_for_each(|name| story.interval(name, end))?;
            if story.unarchived.len() >= CHUNK_EVENTS || story.state.head.seq >= self.events {
                ensure!(archive.append(&story.unarchived).await?, "the warehouse has an archive already");
                story.unarchived.clear();
            }
        }
        let state = story.state;
        let rows: u64 = state.supervisors.values().map(|supervisor| supervisor.table.counts.rows).sum();
        let state_bytes = codec::encode(2, &FramedState::<2>(Arc::new(state.clone()))).len();
        Ok(json!({ "events": state.head.seq, "digest": state.digest(), "rows": rows, "state_bytes": state_bytes }))
    }
}

impl Story {
    /// One publish interval of one supervisor, whose partitions have grown to `end`.
    fn interval(&mut self, name: &str, end: i64) -> Result<()> {
        let observation = Observation {
            subject: self.state.supervisors[name].subject(),
            time: self.now,
            seq: self.state.head.seq,
            partitions: (0..PARTITIONS).map(|number| (number, Watermarks { low: 0, stable: end, high: end })).collect(),
            ..Observation::default()
        };
        self.ask(Command::Source(
            name.into(),
            SourceCommand::Plan { observation: Some(Arc::new(observation)), max_backfills: 0 },
        ))?;
        for group in self.state.supervisors[name].source.groups.clone().values() {
            group.tasks.iter().try_for_each(|task| self.read(&self.state.tasks[task].clone()))?;
        }
        self.for_table(name, TableCommand::Upkeep { steady_now: self.now })?;
        if let Some(job) = self.state.supervisors[name].table.job {
            self.compact(&self.state.tasks[&job].clone())?;
        }
        let supervisor = &self.state.supervisors[name];
        let version = supervisor.table.rows.version + 1;
        let prefix = Writer::Projection(CLUSTER, version).prefix(&supervisor.table.directory(TableKind::Rows));
        let projected = Projected {
            table: TableKind::Rows,
            version,
            parent: supervisor.table.rows.metadata.clone(),
            metadata: format!("{prefix}{:016x}.metadata.json", self.state.head.hash.short()),
            through: self.state.head.seq,
            epoch: supervisor.source.epoch,
            complete_through: Some(self.now),
            next_expiry: None,
        };
        self.ask(Command::Files(name.into(), supervisor.id, FilesCommand::Project(projected)))
    }

    fn read(&mut self, task: &Task) -> Result<()> {
        let Some(group) = self.state.group_of(task).cloned() else { return Ok(()) };
        let cursor = self.state.supervisors[&task.supervisor].source.cursor.clone();
        let begun = if task.phase == Phase::NotStarted { Report::Started(cursor.clone()) } else { Report::Reading };
        self.as_task(task.id, TaskAsk::Report { number: task.last_report + 1, report: begun })?;
        let span = |(partition, &end): (&i32, &i64)| {
            let start = cursor[partition];
            (*partition, CountedSpan { start, end, rows: (end - start).cast_unsigned(), ..CountedSpan::default() })
        };
        let landmark = Landmark { leader_epoch: Some(0), timestamp: Some(self.now.0) };
        let mut offer = Offer {
            number: task.last_block + 1,
            spans: group.ends.iter().map(span).collect(),
            landmarks: group
                .ends
                .keys()
                .map(|partition| (*partition, landmark))
                .filter(|_| self.state.format > 1)
                .collect(),
            ..Offer::default()
        };
        let rows = offer.spans.values().map(|span| span.rows).sum();
        if rows > 0 {
            offer.segments.push(self.segment(task, offer.number, rows));
            self.as_task(task.id, TaskAsk::Publish(offer))?;
        }
        if self.state.live_task(task.id).is_ok() {
            let report = Report::Paused { reason: PauseReason::AfterRead, offsets: group.ends.clone(), obeys: None };
            self.as_task(task.id, TaskAsk::Report { number: task.last_report + 2, report })?;
        }
        Ok(())
    }

    fn compact(&mut self, job: &Task) -> Result<()> {
        let Work::Compact { inputs, .. } = &job.work else { unreachable!("no retry was asked for") };
        let segments = &self.state.supervisors[&job.supervisor].table.rows.segments;
        let rows = |paths: &Vec<String>| paths.iter().map(|path| segments[path].segment.rows).sum();
        let outputs = (0..).zip(inputs).map(|(number, paths)| self.segment(job, number, rows(paths))).collect();
        self.as_task(job.id, TaskAsk::Compacted(outputs))
    }

    fn segment(&self, task: &Task, number: u64, rows: u64) -> Segment {
        let directory = self.state.supervisors[&task.supervisor].table.directory(TableKind::Rows);
        let path = format!("{}{number}.parquet", Writer::Task(CLUSTER, task.id).prefix(&directory));
        let checksum = Hash::of(&[path.as_bytes()]);
        Segment { path, rows, bytes: rows * BYTES_PER_ROW, checksum, partition: TablePartition::default() }
    }

    fn for_table(&mut self, name: &str, command: TableCommand) -> Result<()> {
        self.ask(Command::Table(name.into(), command))
    }

    fn as_task(&mut self, task: TaskId, ask: TaskAsk) -> Result<()> {
        self.as_worker(WorkerCommand::Task(task, ask))
    }

    fn as_worker(&mut self, command: WorkerCommand) -> Result<()> {
        self.ask(Command::Worker { name: "w1".into(), incarnation: Incarnation(1), command })
    }

    fn ask(&mut self, command: Command) -> Result<()> {
        let context = Context { now: self.now, actor: "bench".into(), request: None };
        let decided = decide(&self.state, &context, &command).map_err(|why| anyhow!("{command:?}: {why:?}"))?;
        self.state = decided.state;
        self.unarchived.extend(decided.records);
        Ok(())
    }
}
