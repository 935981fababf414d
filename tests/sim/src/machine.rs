//! A machine that can crash, freeze and have the wrong time.
//!
//! Each is the one host of a turmoil simulation of its own. Turmoil steps all the hosts of a simulation together,
//! so that is the way to freeze one while the others run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use stoplog_host::Host;
use stoplog_model::Time;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::fake::{Drive, Place};
use crate::world::{Alone, Millis, TICK, chance, draw, now, true_time};
use crate::{people, process};

const HOST: &str = "host";

/// What outlasts a process.
pub struct Hardware {
    pub place: Place,
    pub drive: Arc<Drive>,
    pub directory: PathBuf,
    /// How many milliseconds its time of day is ahead.
    pub skew: AtomicI64,
    /// The running process's SIGTERM.
    pub exit: Alone<CancellationToken>,
    /// Moves the running process's monotonic clock.
    jump: Alone<Option<UnboundedSender<Duration>>>,
}

impl Host for Hardware {
    fn now(&self) -> Time {
        Time(true_time().0 + self.skew.load(Relaxed))
    }

    fn random(&self) -> u64 {
        draw(0..u64::MAX)
    }
}

pub struct Machine {
    pub hardware: Arc<Hardware>,
    sim: turmoil::Sim<'static>,
    is_up: bool,
    /// It is down or frozen until then.
    idle_until: Millis,
}

async fn boot(hardware: Arc<Hardware>) -> turmoil::Result {
    let (jump, mut jumps) = unbounded_channel();
    (*hardware.jump.get(), *hardware.exit.get()) = (Some(jump), CancellationToken::new());
    tokio::spawn(async move {
        while let Some(length) = jumps.recv().await {
            tokio::time::advance(length).await;
        }
    });
    match hardware.place {
        Place::Coordinator(_) => process::coordinator(hardware).await,
        Place::Worker(_) => process::worker(hardware).await,
        _ => people::operate(hardware).await,
    }
    Ok(())
}

impl Machine {
    pub fn new(place: Place, scratch: &Path) -> Self {
        let hardware = Arc::new(Hardware {
            place,
            drive: Arc::default(),
            directory: scratch.join(place.to_string()),
            skew: 0.into(),
            exit: Alone::default(),
            jump: Alone::default(),
        });
        let mut sim = turmoil::Builder::new()
            .epoch(UNIX_EPOCH)
            .rng_seed(0)
            .tick_duration(Duration::from_millis(TICK))
            .simulation_duration(Duration::MAX)
            .build();
        let booted = hardware.clone();
        sim.host(HOST, move || boot(booted.clone()));
        Self { hardware, sim, is_up: true, idle_until: 0 }
    }

    /// Runs for one tick, and says whether its process has exited. One that has is started again.
    pub fn step(&mut self) -> bool {
        if now() < self.idle_until {
            return false;
        }
        if !std::mem::replace(&mut self.is_up, true) {
            self.sim.bounce(HOST);
        }
        self.sim.step().expect("a process ends without an error");
        let has_exited = !self.sim.is_host_running(HOST);
        if has_exited {
            // Turmoil keeps the tasks of a host that has returned, until it is started again.
            self.sim.bounce(HOST);
            self.kill(draw(0..2_000));
        }
        has_exited
    }

    /// As `kill -9`: its writes still reach the disk.
    pub fn kill(&mut self, downtime: Millis) {
        self.sim.crash(HOST);
        (self.is_up, self.idle_until) = (false, now() + downtime);
    }

    pub fn lose_power(&mut self, downtime: Millis) {
        self.kill(downtime);
        self.hardware.drive.lose_power();
    }

    pub fn wipe(&mut self, downtime: Millis) {
        self.kill(downtime);
        self.hardware.drive.wipe();
        drop(std::fs::remove_dir_all(&self.hardware.directory));
    }

    /// Its monotonic clock runs on, as under SIGSTOP, or stands still, as in a suspended virtual machine.
    pub fn freeze(&mut self, length: Millis) {
        self.idle_until = self.idle_until.max(now() + length);
        if let Some(jump) = self.hardware.jump.get().as_ref().filter(|_| chance(0.7)) {
            let _ = jump.send(Duration::from_millis(length));
        }
    }

    pub fn heal(&mut self) {
        self.idle_until = 0;
        self.hardware.skew.store(0, Relaxed);
    }
}
