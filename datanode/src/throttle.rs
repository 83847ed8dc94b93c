//! A limit on bytes a second, shared by whoever draws on it, in the order in which they ask.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Work comes in steps that take about this long, and this much unused time can be made up for.
const STEP: Duration = Duration::from_millis(100);

pub struct Throttle(Mutex<Budget>);

struct Budget {
    /// 0 means no limit.
    bytes_per_second: u64,
    /// When the bytes drawn so far will have been earned.
    earned_at: Instant,
}

impl Throttle {
    pub fn new(bytes_per_second: u64) -> Self {
        Self(Mutex::new(Budget { bytes_per_second, earned_at: Instant::now() }))
    }

    pub fn rate(&self) -> u64 {
        self.0.lock().bytes_per_second
    }

    pub fn set_rate(&self, bytes_per_second: u64) {
        self.0.lock().bytes_per_second = bytes_per_second;
    }

    /// How much to draw at a time, up to `most`, so that a slow transfer never looks like a dead one.
    pub fn step_bytes(&self, most: usize) -> usize {
        match self.0.lock().bytes_per_second {
            0 => most,
            rate => most.min((rate as f64 * STEP.as_secs_f64()) as usize),
        }
    }

    /// Draws `bytes` at `now`, and returns how long to wait for them.
    pub fn draw(&self, bytes: u64, now: Instant) -> Duration {
        let mut budget = self.0.lock();
        if budget.bytes_per_second == 0 {
            return Duration::ZERO;
        }
        let cost = Duration::from_secs_f64(bytes as f64 / budget.bytes_per_second as f64);
        budget.earned_at = budget.earned_at.max(now.checked_sub(STEP).unwrap_or(now)) + cost;
        budget.earned_at.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_share_one_rate_and_idle_time_is_not_saved_up() {
        let throttle = Throttle::new(1000);
        let later = Instant::now() + Duration::from_secs(3600);
        assert_eq!(throttle.draw(1000, later), Duration::from_secs(1) - STEP);
        assert_eq!(throttle.draw(2000, later), Duration::from_secs(3) - STEP);
        assert_eq!(throttle.step_bytes(4096), 100);
        throttle.set_rate(0);
        assert_eq!((throttle.draw(1 << 30, later), throttle.step_bytes(4096)), (Duration::ZERO, 4096));
    }
}
