//! A state, a clock and a topic, with nothing else: what a test needs to put commands to `decide`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stoplog_model::command::{Command, Context, Reply, SourceCommand, SupervisorCommand, WorkerCommand};
use stoplog_model::format::{Format, worker_version};
use stoplog_model::observation::{Observation, Watermarks};
use stoplog_model::protocol::{Offer, TaskAsk};
use stoplog_model::segment::{Segment, TableKind, Writer};
use stoplog_model::spec::Spec;
use stoplog_model::state::State;
use stoplog_model::{
    ClusterId, CountedSpan, Hash, Incarnation, Offsets, Partition, Record, Refusal, RequestKey, Span, TaskId, Time,
    decide,
};

pub const CLUSTER: ClusterId = ClusterId(1);

#[derive(Default)]
pub struct World {
    pub state: State,
    pub log: Vec<Record>,
    pub now: Time,
    pub topic: BTreeMap<Partition, Watermarks>,
    pub topic_id: String,
    pub expiring_below: Offsets,
    /// The partitions that have not answered for a while.
    pub unavailable: BTreeSet<Partition>,
    /// For the next command only.
    pub request: Option<RequestKey>,
    pub numbers: u64,
}

pub type Outcome = Result<Reply, Refusal>;

impl World {
    pub fn new(format: Format) -> Self {
        let mut world = Self { now: Time(1_767_225_600_000), topic_id: "A".into(), ..Self::default() };
        world
            .run(Command::Found { cluster: CLUSTER, warehouse: "/lake".into(), format })
            .expect("a cluster is founded");
        world
    }

    pub fn run(&mut self, command: Command) -> Outcome {
        let context = Context { now: self.now, actor: "test".into(), request: self.request.take() };
        let decided = decide(&self.state, &context, &command)?;
        self.state = decided.state;
        self.log.extend(decided.records);
        Ok(decided.reply)
    }

    pub fn number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    /// `settings` are lines of TOML with dotted keys.
    pub fn apply(&mut self, name: &str, settings: &str) -> Outcome {
        let topic = if settings.contains("source.topic") || settings.contains("source.pattern") {
            ""
        } else {
            "source.topic = 't'"
        };
        let spec = Spec::parse(&format!("name = '{name}'\nsource.brokers = 'k:1'\n{topic}\n{settings}"))
            .expect("a valid spec");
        self.run(Command::Apply { spec: Box::new(spec), dry_run: false })
    }

    pub fn look(&self, name: &str) -> Arc<Observation> {
        Arc::new(Observation {
            subject: self.state.supervisors.get(name).map(|supervisor| supervisor.subject()).unwrap_or_default(),
            time: self.now,
            seq: self.state.head.seq,
            topic_id: self.topic_id.clone(),
            partitions: self
                .topic
                .clone()
                .into_iter()
                .filter(|(partition, _)| !self.unavailable.contains(partition))
                .collect(),
            unavailable: self.unavailable.iter().map(|partition| (*partition, "it has no leader".into())).collect(),
            long_unavailable: self.unavailable.clone(),
            expiring_below: self.expiring_below.clone(),
            ..Observation::default()
        })
    }

    pub fn supervisor(&mut self, name: &str, command: SupervisorCommand) -> Outcome {
        self.run(Command::Supervisor(name.into(), command))
    }

    pub fn source(&mut self, name: &str, command: SourceCommand) -> Outcome {
        self.run(Command::Source(name.into(), command))
    }

    pub fn plan(&mut self, name: &str) -> Outcome {
        self.source(name, SourceCommand::Plan { observation: Some(self.look(name)), max_backfills: 1 })
    }

    pub fn join(&mut self, name: &str, slots: u32) -> Outcome {
        self.join_as(name, slots, worker_version())
    }

    pub fn join_as(&mut self, name: &str, slots: u32, version: String) -> Outcome {
        let (incarnation, command) =
            (Incarnation(self.number()), WorkerCommand::Join { slots, version, again: false, fault: None });
        self.run(Command::Worker { name: name.into(), incarnation, command })
    }

    pub fn worker(&mut self, name: &str, command: WorkerCommand) -> Outcome {
        let incarnation = self.state.workers.get(name).map(|worker| worker.incarnation).unwrap_or_default();
        self.run(Command::Worker { name: name.into(), incarnation, command })
    }

    pub fn ask(&mut self, task: TaskId, ask: TaskAsk) -> Outcome {
        let worker = self.state.tasks.get(&task).map(|task| task.worker.clone()).unwrap_or_default();
        self.worker(&worker, WorkerCommand::Task(task, ask))
    }

    /// A new file of `task`, unless there are no rows for it.
    pub fn segment(&mut self, task: TaskId, table: TableKind, rows: u64) -> Vec<Segment> {
        let supervisor = self.state.tasks.get(&task).and_then(|task| self.state.supervisors.get(&task.supervisor));
        let supervisor = supervisor.map(|supervisor| self.state.with_table(supervisor));
        let prefix = Writer::Task(CLUSTER, task)
            .prefix(&supervisor.map(|supervisor| supervisor.table.directory(table)).unwrap_or_default());
        let path = format!("{prefix}{}.parquet", self.number());
        (rows > 0)
            .then(|| Segment { path, rows, bytes: rows, checksum: Hash::default(), partition: <_>::default() })
            .into_iter()
            .collect()
    }

    /// A block in which every offset is a row, but for `bad` dead letters in each span.
    pub fn offer(&mut self, task: TaskId, spans: &BTreeMap<Partition, Span>, bad: u64, last: bool) -> Offer {
        let count = |span: &Span| CountedSpan {
            start: span.start,
            end: span.end,
            rows: span.len() - bad,
            dead_letters: bad,
            ..CountedSpan::default()
        };
        let spans: BTreeMap<_, _> = spans.iter().map(|(partition, span)| (*partition, count(span))).collect();
        let segments = self.segment(task, TableKind::Rows, spans.values().map(|span| span.rows).sum());
        let dead_letters = self.segment(task, TableKind::DeadLetters, bad * spans.len() as u64);
        Offer { number: self.number(), spans, segments, dead_letters, last, ..Offer::default() }
    }
}
