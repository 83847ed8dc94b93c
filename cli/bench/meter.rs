//! Decides whether another operation may start, and times those that did. A part of the run ends only
//! when all its operations have, so that none is left to race with the removal of the directory.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use anyhow::{Error, Result};
use hdrhistogram::Histogram;
use rustix::time::{ClockId, clock_gettime};

const SIGNIFICANT_DIGITS: u8 = 3;

/// Whichever comes first.
#[derive(Clone, Copy)]
pub struct Limit {
    pub time: Duration,
    pub count: u64,
}

impl Limit {
    pub fn time(time: Duration) -> Self {
        Self { time, count: u64::MAX }
    }

    pub fn count(count: u64) -> Self {
        Self { time: Duration::MAX, count }
    }
}

pub struct Meter<'a> {
    limit: Limit,
    interrupted: &'a Cell<bool>,
    began: Instant,
    cpu_before: Duration,
    started: Cell<u64>,
    nanoseconds: RefCell<Histogram<u64>>,
    failure: RefCell<Option<Error>>,
}

pub struct Measured {
    pub elapsed: Duration,
    /// This process's own.
    pub cpu: Duration,
    /// One for each operation.
    pub nanoseconds: Histogram<u64>,
}

impl<'a> Meter<'a> {
    pub fn start(limit: Limit, interrupted: &'a Cell<bool>) -> Self {
        Self {
            limit,
            interrupted,
            nanoseconds: Histogram::new(SIGNIFICANT_DIGITS).expect("at most five digits").into(),
            began: Instant::now(),
            cpu_before: cpu_time(),
            started: 0.into(),
            failure: None.into(),
        }
    }

    /// The number of the operation that may start now, from 0. The first one always may.
    pub fn admit(&self, now: Instant) -> Option<u64> {
        let number = self.started.get();
        let is_over = number >= self.limit.count
            || (number > 0 && now - self.began >= self.limit.time)
            || self.interrupted.get()
            || self.failure.borrow().is_some();
        (!is_over).then(|| self.started.replace(number + 1))
    }

    pub fn record(&self, latency: Duration) {
        self.nanoseconds.borrow_mut().record(latency.as_nanos() as u64).expect("the histogram grows");
    }

    pub fn recorded(&self) -> u64 {
        self.nanoseconds.borrow().len()
    }

    /// Keeps the first failure, and admits nothing more.
    pub fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    pub fn finish(self) -> Result<Measured> {
        let (elapsed, cpu) = (self.began.elapsed(), cpu_time() - self.cpu_before);
        match self.failure.into_inner() {
            Some(error) => Err(error),
            None => Ok(Measured { elapsed, cpu, nanoseconds: self.nanoseconds.into_inner() }),
        }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("CPU time is not negative")
}
