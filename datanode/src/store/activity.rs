//! Counts what has been done to replicas since the start.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use staddle_monitor::Histogram;

#[derive(Default)]
pub struct Activity {
    pub reads: Count,
    pub bytes_read: Count,
    pub bytes_written: Count,
    pub replicas_written: Count,
    pub replicas_removed: Count,
    pub replicas_damaged: Count,
    pub syncs: Histogram,
}

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
