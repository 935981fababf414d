//! `stoplog preview`: what a spec makes of its topic, with no cluster and no side effect.

pub mod topics;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Error, Result, ensure};
use stoplog_audit::sample::{Findings, Sample};
use stoplog_audit::scan::{self, Scan, Step};
use stoplog_decode::Setup;
use stoplog_kafka::{Brokers, Kafka, Snapshot, Topic};
use stoplog_model::spec::{OnBadRecord, Position, Spec};
use stoplog_model::{Offsets, Partition};

use crate::commands::supervisor;
use crate::input::node_config::NodeConfig;
use crate::input::spec_file;
use crate::output::{self, Page, count, counted, note, shorten};

const ROW_WIDTH: usize = 600;
const VALUE_WIDTH: usize = 60;

/// Sample a spec's topic, and show the schema, some rows and what would be rejected; it needs no cluster
///
/// The sample begins at the spec's `start`. Where that is `latest`, it is the newest records.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stoplog preview edits.toml
  stoplog preview edits.toml --config worker.toml --sample 100000 --rows 20
  stoplog preview druid-supervisor.json --print-spec > edits.toml")]
pub struct Args {
    /// A TOML or JSON spec, a Druid Kafka supervisor spec, or - for standard input
    spec: PathBuf,
    /// How many rows, and how many rejected records, to show
    #[arg(long, value_name = "N", default_value_t = 5)]
    rows: usize,
    /// How many records to read
    #[arg(long, value_name = "N", default_value_t = 5_000, value_parser = clap::value_parser!(u32).range(1..))]
    sample: u32,
    /// A node's config file, for its named connections and its `hash_key`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Which topic to try, of a spec that has `topics` or `pattern`
    #[arg(long, value_name = "TOPIC")]
    topic: Option<String>,
    /// Only print the spec as Stoplog understands it, with every default
    #[arg(long)]
    print_spec: bool,
}

impl Args {
    pub async fn run(self, json: bool) -> Result<()> {
        let spec = spec_file::spec(&self.spec)?;
        if self.print_spec {
            return if json { output::json(&spec) } else { supervisor::print_toml(serde_json::to_value(spec)?) };
        }
        let NodeConfig { connections, hash_key, .. } = NodeConfig::read(self.config.as_deref())?;
        let spec = topics::narrow(spec, self.topic.as_deref(), &connections).await?;
        let topic = scan::topic(&spec.source, &connections)?;
        let registry = topic.connection.schema_registry.as_ref();
        let setup = Setup { registry, hash_key: hash_key.as_ref(), ..Setup::default() };
        let mut sample = tokio::task::block_in_place(|| Sample::new(&spec, setup, self.rows))?;
        self.read(&spec, &topic, &mut sample).await?;
        let findings = tokio::task::block_in_place(|| sample.finish());
        findings.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
        if json { output::json(&findings) } else { output::print(&describe(&spec, &findings)) }
    }

    /// Reads an equal share from each partition that has records.
    async fn read(&self, spec: &Spec, topic: &Topic, sample: &mut Sample) -> Result<()> {
        let kafka = Brokers::default();
        let seen = kafka.look(topic).await.and_then(Snapshot::whole).map_err(Error::msg)?;
        let filled = seen.partitions.values().filter(|marks| marks.low < marks.stable).count();
        let share = (self.sample as usize).max(self.rows).div_ceil(filled.max(1));
        let named = match &spec.source.start {
            Position::Earliest => Offsets::new(),
            Position::Latest => seen.partitions.iter().map(|(p, marks)| (*p, marks.stable - share as i64)).collect(),
            Position::Time(time) => kafka.whole_offsets_at(topic, &seen, *time).await.map_err(Error::msg)?,
            Position::Offsets(offsets) => offsets.clone(),
            Position::Group(group) => kafka.committed(topic, group).await.map_err(Error::msg)?.offsets,
        };
        for partition in named.keys() {
            ensure!(
                seen.partitions.contains_key(partition),
                "source.start: {} has no partition {partition}",
                topic.name
            );
        }
        let from = |partition: &Partition| named.get(partition).copied().unwrap_or(0);
        let start = seen.partitions.iter().map(|(p, marks)| (*p, from(p).max(marks.low))).collect();
        let mut ends: Offsets = seen.partitions.iter().map(|(p, marks)| (*p, marks.stable)).collect();
        let mut wanted: BTreeMap<_, _> = ends.keys().map(|partition| (*partition, share)).collect();
        let mut scan = Scan::open(&kafka, topic, &start);
        loop {
            let step = scan.step(&ends, |messages| {
                let Some(left) = messages.first().and_then(|first| wanted.get_mut(&first.partition)) else {
                    return Ok(());
                };
                let taken = messages.len().min(*left);
                *left -= taken;
                sample.add(&messages[..taken])
            });
            match step? {
                Step::Reading => ends.retain(|partition, _| wanted[partition] > 0),
                Step::Expired(partition) => _ = scan.pass_expired(&kafka, topic, partition).await?,
                Step::Done => return Ok(()),
            }
        }
    }
}

fn describe(spec: &Spec, found: &Findings) -> Page {
    let can_filter = spec.table.filter.is_some() || found.filtered > 0;
    let filtered = if can_filter { format!(", {} filtered", count(found.filtered)) } else { String::new() };
    let mut page = Page::of(format!(
        "Sampled {} of {}: {}{filtered}, {} rejected, {}.",
        counted(found.records, "record"),
        spec.source.topic,
        counted(found.row_count, "row"),
        count(found.rejected_count),
        counted(found.tombstones, "tombstone"),
    ));
    let columns = found.columns.iter().map(|column| [column.name.clone(), column.ty.clone(), count(column.filled)]);
    page.table(&["COLUMN", "TYPE", "NOT NULL"], columns).gap();
    if !found.key.is_empty() {
        page.line(format!(
            "Keyed by {}. Each row here is a change, which replaces or deletes its key's row.",
            found.key.join(", ")
        ));
    }
    for row in &found.rows {
        page.line(shorten(&row.to_string(), ROW_WIDTH));
    }
    if found.rejected_count > 0 {
        let halts = spec.table.on_bad_record == OnBadRecord::Halt;
        page.gap().line(if halts { "Rejected, which would halt the supervisor:" } else { "Rejected:" });
    }
    let rejected = found.rejected.iter().map(|record| {
        let value = shorten(&record.value, VALUE_WIDTH);
        [record.partition.to_string(), record.offset.to_string(), record.reason.clone(), value]
    });
    page.table(&["PARTITION", "OFFSET", "REASON", "VALUE"], rejected);
    page
}
