//! What a worker counts. The totals per supervisor are the leader's, since only it knows what was published.

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    pub(crate) records: IntCounter,
    pub(crate) records_ahead: IntCounter,
    pub(crate) dead_letters: IntCounter,
    pub(crate) uploaded_bytes: IntCounter,
    pub(crate) retries: IntCounterVec,
    pub(crate) blocks: IntCounterVec,
    pub(crate) tasks: IntGauge,
    pub(crate) waiting_tasks: IntGauge,
    pub(crate) joined: IntGauge,
}

impl Metrics {
    pub(crate) fn new(slots: u32) -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("stoplog_worker".into()), None)?;
        fn add<M: Collector + Clone + 'static>(
            registry: &Registry,
            metric: prometheus::Result<M>,
        ) -> prometheus::Result<M> {
            let metric = metric?;
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        let labelled = |name, help, label| add(&registry, IntCounterVec::new(Opts::new(name, help), &[label]));
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
        gauge("slots", "Busy tasks that it may run at once.")?.set(slots.into());
        Ok(Self {
            records: counter("records_read_total", "Records read from Kafka, published or not.")?,
            records_ahead: counter("records_read_ahead_total", "Those of them read before their ends were assigned.")?,
            dead_letters: counter("dead_letters_total", "Records that did not decode.")?,
            uploaded_bytes: counter("uploaded_bytes_total", "Bytes of Parquet put in the warehouse.")?,
            retries: labelled("retries_total", "Failed calls that were tried again, by what failed.", "target")?,
            blocks: labelled("blocks_total", "Blocks offered, by verdict.", "verdict")?,
            tasks: gauge("tasks", "Tasks that it runs now.")?,
            waiting_tasks: gauge("waiting_tasks", "Tasks that have work and wait for a share of its memory.")?,
            joined: gauge("joined", "1 while its last poll of the leader was answered.")?,
            registry,
        })
    }

    /// In Prometheus's text format.
    pub fn render(&self) -> String {
        // The default registry has the process's own memory, CPU time and descriptors.
        TextEncoder::new()
            .encode_to_string(&[self.registry.gather(), prometheus::gather()].concat())
            .unwrap_or_default()
    }
}
