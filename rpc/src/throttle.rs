//! Keeps strangers from filling a log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const LINES_PER_PERIOD: u32 = 10;
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Throttle(Mutex<Window>);

#[derive(Default)]
struct Window {
    start: Option<Instant>,
    passed: u32,
    skipped: u64,
}

impl Throttle {
    pub const fn new() -> Self {
        Self(Mutex::new(Window { start: None, passed: 0, skipped: 0 }))
    }

    /// If a line may be written now, how many were held back since the last one.
    pub fn pass(&self) -> Option<u64> {
        self.pass_at(Instant::now())
    }

    /// Logs a warning, unless there have been too many.
    pub fn warn(&self, line: std::fmt::Arguments<'_>) {
        match self.pass() {
            Some(0) => tracing::warn!("{line}"),
            Some(skipped) => tracing::warn!("{line} (and {skipped} more like it)"),
            None => {}
        }
    }

    fn pass_at(&self, now: Instant) -> Option<u64> {
        let mut window = self.0.lock();
        if window.start.is_none_or(|start| now.duration_since(start) >= PERIOD) {
            (window.start, window.passed) = (Some(now), 0);
        }
        if window.passed == LINES_PER_PERIOD {
            window.skipped += 1;
            return None;
        }
        window.passed += 1;
        Some(std::mem::take(&mut window.skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_line_counts_those_held_back() {
        let (throttle, start) = (Throttle::new(), Instant::now());
        assert_eq!((0..25).filter_map(|_| throttle.pass_at(start)).count(), 10);
        assert_eq!(throttle.pass_at(start + PERIOD), Some(15));
        assert_eq!(throttle.pass_at(start + PERIOD), Some(0));
    }
}
