//! The real coordinator and the real worker, put together from simulated parts.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stoplog_client::Transport;
use stoplog_coordinator::{InProcess, Node, router};
use stoplog_worker::{Engine, Runner, Step, Waker, Worker};
use tokio::sync::Notify;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::timeout;

use crate::fake::{Broker, Incoming, Place, Wire, catalog_parts, open_warehouse};
use crate::machine::Hardware;
use crate::run::fail;
use crate::world::{TICK, now, require, say, world};

/// An engine that takes more steps than this in one tick is spinning.
const STEPS_PER_TICK_MAX: u32 = 100_000;

pub async fn coordinator(hardware: Arc<Hardware>) {
    let (place, profile, exit) = (hardware.place, &world().profile, hardware.exit.get().clone());
    let config = json!({
        "name": place.to_string(),
        "listen": place.to_string(),
        "data_dir": hardware.directory,
        "catalogs": { "lake": { "uri": "http://catalog" } },
        "max_concurrent_backfills": 1,
        "lease": profile.lease,
        "archive_every": "1s",
        "index_every": 4,
        "snapshot_every": profile.snapshot_every,
    });
    let parts = stoplog_coordinator::Parts {
        disk: hardware.drive.open(),
        catalogs: catalog_parts(place, hardware.clone()),
        host: hardware,
        transport: Arc::new(Wire(place)),
        kafka: Arc::new(Broker(place)),
        open_warehouse: Arc::new(move |url| Ok(open_warehouse(place, url))),
    };
    let node = Node::start(serde_json::from_value(config).expect("a coordinator's config"), parts).await;
    let node = node.unwrap_or_else(|error| fail("crash", format_args!("{place} cannot start: {error:#}")));
    tokio::spawn(serve(place, node.clone()));
    if let Some(error) = exit.run_until_cancelled(node.failure()).await {
        fail("crash", format_args!("{place}: {error:#}"));
    }
    node.stop().await;
}

async fn serve(place: Place, node: Arc<Node>) {
    let (routes, (listener, mut requests)) = (Arc::new(InProcess(router(node))), unbounded_channel());
    let former = world().network.get().listeners.insert(place, listener);
    drop(former);
    while let Some(Incoming { request, answerer, hung_up }) = requests.recv().await {
        let routes = routes.clone();
        tokio::spawn(async move {
            if let Some(Ok(response)) = hung_up.run_until_cancelled(routes.send("", request)).await {
                answerer.answer(response);
            }
        });
    }
}

pub async fn worker(hardware: Arc<Hardware>) {
    let (place, exit) = (hardware.place, hardware.exit.get().clone());
    let mut coordinators = Place::COORDINATORS.map(|coordinator| coordinator.to_string());
    if let Place::Worker(number) = place {
        coordinators.rotate_left(number);
    }
    let config = json!({
        "name": place.to_string(),
        "coordinators": coordinators,
        "data_dir": hardware.directory,
        "catalogs": { "lake": { "uri": "http://catalog" } },
        // Two workers have room for two replicas of two groups, and for one task more.
        "slots": 3 * world().profile.supervisors.len(),
        // The first worker never reads ahead, and the others always do.
        "read_ahead_min": if matches!(place, Place::Worker(0)) { u64::MAX } else { 1 },
    });
    let parts = stoplog_worker::Parts {
        catalogs: catalog_parts(place, hardware.clone()),
        host: hardware,
        transport: Arc::new(Wire(place)),
        kafka: Arc::new(Broker(place)),
        runner: Arc::new(Tasks),
        open_warehouse: Arc::new(move |url| Ok(open_warehouse(place, url))),
    };
    let worker = Worker::new(serde_json::from_value(config).expect("a worker's config"), parts);
    let worker = worker.unwrap_or_else(|error| fail("crash", format_args!("{place} cannot start: {error:#}")));
    if let Err(error) = worker.run(exit).await {
        // The join of a long-dead incarnation can arrive late, and take the name.
        require!(error.to_string().contains("was replaced"), "crash", "{place}: {error:#}");
        say(format_args!("{place} exits: {error}"));
    }
}

/// Steps each engine in a task, where the product has a thread.
struct Tasks;

impl Runner for Tasks {
    fn spawn(&self, name: String, mut engine: Box<dyn Engine>) -> std::io::Result<Waker> {
        let woken = Arc::new(Notify::new());
        let waker = woken.clone();
        tokio::spawn(async move {
            let (mut tick, mut steps) = (now(), 0);
            loop {
                (tick, steps) = (now(), if tick == now() { steps + 1 } else { 0 });
                require!(steps < STEPS_PER_TICK_MAX, "stall", "the thread of {name} spins");
                match engine.step() {
                    Step::Again => tokio::task::yield_now().await,
                    Step::Sleep(length) => {
                        drop(timeout(length.max(Duration::from_millis(TICK)), woken.notified()).await)
                    }
                    Step::Idle => woken.notified().await,
                    Step::Done => return,
                }
            }
        });
        Ok(Arc::new(move || waker.notify_one()))
    }
}
