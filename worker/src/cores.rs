//! Counts the threads that are at work, so that a task can tell when a core is idle.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone)]
pub(crate) struct Cores {
    count: usize,
    busy: Arc<AtomicUsize>,
}

/// Counts one thread as at work, until it is dropped.
pub struct BusyCore(Cores);

impl Cores {
    pub fn new(count: usize) -> Self {
        Self { count, busy: Arc::default() }
    }

    pub fn occupy(&self) -> BusyCore {
        self.busy.fetch_add(1, Ordering::Relaxed);
        BusyCore(self.clone())
    }

    pub fn occupy_if_idle(&self) -> Option<BusyCore> {
        Some(self.occupy()).filter(|core| !core.is_contended())
    }
}

impl BusyCore {
    /// Whether more threads are at work than there are cores.
    pub fn is_contended(&self) -> bool {
        self.0.busy.load(Ordering::Relaxed) > self.0.count
    }
}

impl Drop for BusyCore {
    fn drop(&mut self) {
        self.0.busy.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_is_lent_only_while_it_is_idle() {
        let cores = Cores::new(2);
        let _first_task = cores.occupy();
        let lent = cores.occupy_if_idle().unwrap();
        assert!(cores.occupy_if_idle().is_none() && !lent.is_contended());

        let second_task = cores.occupy();
        assert!(lent.is_contended());
        drop(lent);
        assert!(cores.occupy_if_idle().is_none());
        drop(second_task);
        assert!(cores.occupy_if_idle().is_some());
    }
}
